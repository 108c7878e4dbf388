"""The REPL as a pydantic-ai capability. It needs the `pydantic-ai` extra."""

from jsrepl.adapters.pydantic_ai.capability import CodeInterpreter

__all__ = ["CodeInterpreter"]
