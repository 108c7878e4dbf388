"""Tells a tool that is only deferred from one that is hidden.

`ToolSearchMiddleware` takes tools out of a request, as middleware that forbids them does, so we ask it for its
catalogue. Provider search only marks them. On some models, a skill's tools come in a message and not as tools.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from langchain.agents.middleware import ToolSearchMiddleware
from langchain.agents.middleware.types import ModelRequest
from langchain_core.messages import AnyMessage, SystemMessage
from langchain_core.tools import BaseTool

from jsrepl.middleware.compat.probing import UnsupportedReleaseError
from jsrepl.middleware.compat.tool_parts import get_tool_function
from jsrepl.runtime.operations.driver import Operation, perform


class ToolSearch:
    """An agent's `ToolSearchMiddleware`. Raises UnsupportedReleaseError if it is not as expected."""

    def __init__(self, middleware: Any) -> None:
        if not all(hasattr(middleware, name) for name in ("_catalog", "_supplied", "_asupplied", "prepare_request")):
            raise UnsupportedReleaseError("ToolSearchMiddleware")
        self.middleware = middleware

    @property
    def only_defers(self) -> bool:
        """False for a subclass that shapes requests itself, and so might also forbid tools."""
        methods = ("prepare_request", "wrap_model_call", "awrap_model_call")
        return all(getattr(type(self.middleware), name) is getattr(ToolSearchMiddleware, name) for name in methods)

    def get_supplied_tools(self, request: ModelRequest[Any]) -> Operation[Sequence[BaseTool]]:
        """Returns what its `searchable_tools` function gives for this request, if it has one."""
        return perform(self.middleware._supplied, self.middleware._asupplied, request.state, request.runtime)

    def get_deferred_tools(self, tools: Sequence[Any], supplied: Sequence[BaseTool]) -> dict[str, BaseTool]:
        """Returns the tools that it defers in a request that has `tools`, by name."""
        return dict(self.middleware._catalog(tools, supplied))


def find_tool_searches(middleware: Sequence[object]) -> list[ToolSearch]:
    """Returns those of `middleware` that take deferred tools out of requests."""
    searches: list[Any] = [instance for instance in middleware if isinstance(instance, ToolSearchMiddleware)]
    return [ToolSearch(search) for search in searches if getattr(search, "loading", None) != "native"]


def is_search_tool(tool: BaseTool | None) -> bool:
    """Returns whether it is the `tool_search` or `call_tool` of a ToolSearchMiddleware, which are the model's alone."""
    return bool(tool and getattr(get_tool_function(tool), "__module__", "") == ToolSearchMiddleware.__module__)


def is_marked_deferred(tool: BaseTool) -> bool:
    """Returns whether the provider is to keep it from the model until the model searches for it."""
    return bool(tool.extras and tool.extras.get("defer_loading"))


def find_tools_in_messages(messages: Sequence[AnyMessage]) -> Iterator[dict[str, Any]]:
    """Yields the name, description and parameters of each tool that deepagents disclosed in mid-conversation.

    A block of another form is skipped, so code cannot call its tool.
    """
    for message in messages:
        if type(message) is SystemMessage and isinstance(message.content, list):
            for block in message.content:
                for item in _get_tool_definitions(block) if isinstance(block, dict) else ():
                    if isinstance(item, dict) and isinstance(item.get("name"), str):
                        schema = item.get("input_schema") or item.get("parameters") or {}
                        yield {
                            "name": item["name"],
                            "description": item.get("description") or "",
                            "args_schema": schema,
                        }


def _get_tool_definitions(block: Mapping[str, Any]) -> Sequence[object]:
    if block.get("type") == "tool_addition" and isinstance(block.get("tool"), dict):  # Anthropic's form.
        return [block["tool"].get("definition")]
    return (block.get("tools") or ()) if block.get("type") == "additional_tools" else ()  # OpenAI's.
