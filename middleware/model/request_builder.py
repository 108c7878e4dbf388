"""Computes, from the tools in a final model request, what the model is sent and what its code may call.

That takes time in proportion to the number of tools, and most requests have the same tools as an earlier one. So
recent results are cached, and a request is matched to one without a Python loop.
"""

from collections.abc import Mapping, Sequence
from itertools import compress
from operator import is_not
from typing import Any, NamedTuple

from langchain_core.tools import BaseTool, StructuredTool

from jsrepl.middleware.compat.tool_search import is_marked_deferred
from jsrepl.middleware.model.prompt import build_prompt
from jsrepl.middleware.settings import Settings
from jsrepl.middleware.tools.access_policy import ToolChanges
from jsrepl.middleware.tools.catalogue import Catalogue

_CACHE_SIZE = 16


class ToolSearchState(NamedTuple):
    """The inputs of a `ToolView`, besides the request's tools."""

    # Names of the tools that a tool search defers, and of those among them that it took out of this request.
    deferred: frozenset[str]
    removed: frozenset[str]
    # The definitions of tools that came in messages.
    inline: list[dict[str, Any]]


class ToolView(NamedTuple):
    """What the model is sent, and what code may call, for one list of tools."""

    positions: list[int]  # Of the tools that the model is sent.
    prompt: str  # Empty if the model is not sent the REPL.
    catalogue: Catalogue
    changes: ToolChanges


class _CacheEntry(NamedTuple):
    """A cached `ToolView` and its inputs."""

    registered: Mapping[str, BaseTool]
    tools: tuple[Any, ...]
    search_state: ToolSearchState
    tool_view: ToolView


class ModelRequestBuilder:
    """Builds and caches the tool views of one middleware. It is thread-safe."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._entries: list[_CacheEntry] = []  # Replaced, never changed. The newest comes first.
        self._counted: tuple[Sequence[Any], list[int]] = (), []

    def build_tool_view(
        self, registered: Mapping[str, BaseTool], tools: Sequence[Any], search_state: ToolSearchState
    ) -> ToolView:
        """Raises ValueError if two tools would have one name in code."""
        for entry in self._entries:
            if (
                entry.registered is registered
                and entry.search_state == search_state
                and _are_equivalent(entry.tools, tools)
            ):
                return entry.tool_view
        tool_view = self._compute_tool_view(registered, tools, search_state)
        self._entries = [
            _CacheEntry(registered, tuple(tools), search_state, tool_view),
            *self._entries[: _CACHE_SIZE - 1],
        ]
        return tool_view

    def filter_sent_tools(self, tools: Sequence[Any]) -> list[Any]:
        """Returns those of an unfinished request's tools that are not `code_only`."""
        known, positions = self._counted
        if not _are_equivalent(known, tools):
            is_code_only = self._settings.access_policy.is_code_only
            positions = [
                index for index, tool in enumerate(tools) if isinstance(tool, dict) or not is_code_only(tool.name, tool)
            ]
            self._counted = tuple(tools), positions
        return [tools[index] for index in positions]

    def _compute_tool_view(
        self, registered: Mapping[str, BaseTool], tools: Sequence[Any], search_state: ToolSearchState
    ) -> ToolView:
        policy = self._settings.access_policy
        requested = {tool.name: tool for tool in tools if not isinstance(tool, dict)}
        inline = {
            item["name"]: StructuredTool.model_construct(**item)
            for item in search_state.inline
            # A registered tool that is no longer in the request was hidden after it was disclosed.
            if item["name"] not in registered and item["name"] not in requested
        }
        permitted = {**requested, **inline}
        catalogue = policy.build_catalogue(registered, permitted)
        sent = {
            name
            for name, tool in requested.items()
            if name not in search_state.removed and not policy.is_code_only(name, registered.get(name, tool))
        }
        prompt = ""
        if self._settings.tool_name in sent:
            versions = (*requested.values(), *registered.values(), *policy.own_tools.tools_by_name.values())
            deferred = search_state.deferred | {tool.name for tool in versions if is_marked_deferred(tool)}
            prompt = build_prompt(self._settings, catalogue, sent=sent, deferred=deferred, inline=inline)
        positions = [index for index, tool in enumerate(tools) if isinstance(tool, dict) or tool.name in sent]
        return ToolView(positions, prompt, catalogue, policy.compute_changes(registered, permitted))


def _are_equivalent(known: Sequence[Any], tools: Sequence[Any]) -> bool:
    """Compares two tool lists by identity, or by traits for tools that middleware copies on each request."""
    if len(known) != len(tools):
        return False
    differing = compress(range(len(tools)), map(is_not, known, tools, strict=False))
    return all(_get_tool_traits(known[index]) == _get_tool_traits(tools[index]) for index in differing)


def _get_tool_traits(tool: Any) -> tuple[object, ...] | None:
    """Returns all that a `ToolView` depends on. None for a provider's own tool, which is passed through."""
    if isinstance(tool, dict):
        return None
    functions = vars(tool).get("func"), vars(tool).get("coroutine")
    return tool.name, tool.description, tool.args_schema, tool.return_direct, is_marked_deferred(tool), *functions
