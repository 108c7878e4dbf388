"""The REPL as a tool of the OpenAI Agents SDK. It needs the `openai-agents` extra."""

from jsrepl.adapters.openai_agents.interpreter import create_interpreter_tool

__all__ = ["create_interpreter_tool"]
