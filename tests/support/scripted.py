"""A chat model that says what it is told to. It keeps no position, so it also serves forks and other processes."""

import json
from collections.abc import Callable
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import Field


def create_call(name, /, **args):
    """One tool call of the model's."""
    return {"name": name, "args": args}


def create_cell(code, **arguments):
    return create_call("js_eval", code=code, **arguments)


def create_script(*steps):
    """A user message that carries the model's next moves. A step is a call, a list of parallel calls, or text."""
    return json.dumps(steps)


def follow_script(messages):
    """The next step of the script in the last user message; "done" once there is none."""
    start = max(index for index, message in enumerate(messages) if isinstance(message, HumanMessage))
    # A forked subagent's task comes after a preamble.
    text = messages[start].text.rpartition("\n\n")[2]
    if not text.startswith("["):
        return f"echo: {text}"
    steps = json.loads(text)
    captured = sum(isinstance(message, AIMessage) for message in messages[start:])
    return steps[captured] if captured < len(steps) else "done"


class ScriptedModel(BaseChatModel):
    """`respond(messages)` gives a step, as in `create_script`.

    `prompts` and `offered` record what the model was shown.
    """

    respond: Callable[[list[Any]], Any] = follow_script
    prompts: list[Any] = Field(default_factory=list)
    offered: list[Any] = Field(default_factory=list)

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        self.offered[:] = [tool["name"] if isinstance(tool, dict) else tool.name for tool in tools]
        return self

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        self.prompts.append(messages)
        step = self.respond(messages)
        if isinstance(step, str):
            message = AIMessage(step)
        else:
            calls = step if isinstance(step, list) else [step]
            numbered = [{"id": f"call_{len(messages)}_{index}", **call} for index, call in enumerate(calls)]
            message = AIMessage("", tool_calls=numbered)
        return ChatResult(generations=[ChatGeneration(message=message)])

    async def _agenerate(self, messages, stop=None, run_manager=None, **kwargs):
        return self._generate(messages)
