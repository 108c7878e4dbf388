"""What lets the examples run without an API key: a model that sends prepared cells. All else in them is real."""

import argparse
import re
import sys
import textwrap
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from jsrepl.cli.models import open_model
from jsrepl.cli.terminal import escape_controls

type Subagent = Callable[[str], dict[str, Any]]


class ScriptedModel(BaseChatModel):
    """Sends each of `cells` to js_eval, then repeats the results. As a subagent, it answers `subagent(task)`."""

    cells: Sequence[str]
    subagent: Subagent | None = None
    tools: Sequence[str] = ()

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> ScriptedModel:
        return self.model_copy(update={"tools": [tool.name for tool in tools]})

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        replies = [message.text for message in messages if isinstance(message, ToolMessage)]
        if self.subagent and "js_eval" not in self.tools:
            message = _create_tool_call("subagent_response", self.subagent(messages[-1].text), len(replies))
        elif len(replies) < len(self.cells):
            message = _create_tool_call("js_eval", {"code": self.cells[len(replies)].strip()}, len(replies))
        else:
            message = AIMessage(" ".join(re.sub("</?result>", "", reply) for reply in replies))
        return ChatResult(generations=[ChatGeneration(message=message)])


def _create_tool_call(name: str, args: dict[str, Any], number: int) -> AIMessage:
    return AIMessage("", tool_calls=[{"name": name, "args": args, "id": f"call_{number}"}])


def choose_model(*cells: str, subagent: Subagent | None = None) -> AbstractContextManager[BaseChatModel]:
    """The model that `--model` names, or else the scripted one."""
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("--model", metavar="ID", help="a real model, such as anthropic:claude-sonnet-4-6")
    model_id = parser.parse_args().model
    return nullcontext(ScriptedModel(cells=cells, subagent=subagent)) if model_id is None else open_model(model_id)


def show(messages: Sequence[BaseMessage]) -> None:
    """Prints a conversation: all that the model wrote, and all that it read."""
    for message in messages:
        if message.text:
            _print_section({"human": "User", "ai": "Model"}.get(message.type, f"{message.name} replies"), message.text)
        for call in getattr(message, "tool_calls", ()):
            _print_section(f"Model calls {call['name']}", str(call["args"].get("code", call["args"])))


def _print_section(title: str, text: str) -> None:
    print(escape_controls(f"{title}:\n{textwrap.indent(text, '    ')}\n"))
