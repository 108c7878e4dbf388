"""One call of the model, with our changes made after all the other middleware has made its own.

Others must see every tool, so that they can hide any of them. So `code_only` tools stay in the request until the end,
and the tools that a tool search takes out are put back behind it. Then, just before the model is called, we note what
is left, take those tools out, and add the prompt.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from langchain.agents.middleware.types import ModelRequest, ModelResponse
from langchain_core.tools import BaseTool

from jsrepl.middleware.compat.model_requests import Handler, intercept_handler
from jsrepl.middleware.compat.tool_search import ToolSearch, find_tool_searches, find_tools_in_messages
from jsrepl.middleware.model.displayed import adapt_displayed_blocks
from jsrepl.middleware.model.prompt import append_to_system_message
from jsrepl.middleware.model.request_builder import ModelRequestBuilder, ToolSearchState, ToolView
from jsrepl.middleware.model.request_limits import limit_displayed_blocks
from jsrepl.middleware.tools.access_policy import ToolAccessPolicy
from jsrepl.runtime.operations.driver import Operation, perform

_SEARCH_IS_FIRST = (
    "Code cannot call the tools that ToolSearchMiddleware defers, because other middleware before "
    "CodeInterpreterMiddleware might be hiding them. List CodeInterpreterMiddleware before ToolSearchMiddleware."
)
_SEARCH_IS_CHANGED = (
    "Code cannot call the tools that {} leaves out, because it changes how ToolSearchMiddleware shapes requests, and "
    "so might be hiding them. Make those changes in a middleware of their own."
)


class ModelCall:
    """Serves one call. `registered` is the agent's tools, by name."""

    def __init__(
        self, request_builder: ModelRequestBuilder, policy: ToolAccessPolicy, registered: Mapping[str, BaseTool]
    ) -> None:
        self._request_builder = request_builder
        self._access_policy = policy
        self._registered = registered
        self._searches: list[tuple[ToolSearch, Sequence[BaseTool]]] = []
        self._deferred: frozenset[str] = frozenset()
        self._removed: frozenset[str] = frozenset()
        self._latest: ModelRequest[Any]
        self._tool_view: ToolView | None = None

    def prepare_tool_searches(
        self,
        request: ModelRequest[Any],
        wrappers: Sequence[object],
        own_middleware: object,
        warn: Callable[[str], None],
    ) -> Operation[ModelRequest[Any]]:
        """Prepares for the tool searches among the agent's model `wrappers`. Returns the request to continue."""
        earlier = wrappers[: wrappers.index(own_middleware)] if own_middleware in wrappers else wrappers
        for search in find_tool_searches(wrappers):
            if search.only_defers and search.middleware not in earlier:
                self._searches.append((search, (yield from search.get_supplied_tools(request))))
            elif search.only_defers and len(earlier) == 1:  # It was given all of the agent's tools.
                supplied = yield from search.get_supplied_tools(request)
                request = self._restore_deferred_tools(search, supplied, list(self._registered.values()), request)
            elif self._access_policy.has_tools:
                name = type(search.middleware).__name__
                warn(_SEARCH_IS_FIRST if search.only_defers else _SEARCH_IS_CHANGED.format(name))
        return request

    def get_tool_names(self, request: ModelRequest[Any]) -> list[str]:
        """Returns the names of the request's tools, and of those that a later search supplies."""
        return [
            *_index_tools_by_name(request.tools),
            *(tool.name for _, supplied in self._searches for tool in supplied),
        ]

    def send(self, handler: Handler, request: ModelRequest[Any]) -> Operation[tuple[ModelResponse[Any], ToolView]]:
        """Returns the model's response, and what it was presented with."""
        messages = yield from limit_displayed_blocks(request.messages, self._access_policy.own_name)
        self._latest = request = request if messages is request.messages else request.override(messages=messages)
        next_handler = intercept_handler(handler, self._after_wrapper, self._finalize_request)
        response = yield from perform(next_handler, next_handler, request)
        # Later middleware, such as a cache, may have answered in the model's place.
        return response, self._tool_view or self._build_tool_view(self._latest)

    def _after_wrapper(
        self, middleware: object, received: ModelRequest[Any], outgoing: ModelRequest[Any]
    ) -> ModelRequest[Any]:
        for search, supplied in self._searches:
            if search.middleware is middleware:
                outgoing = self._restore_deferred_tools(search, supplied, received.tools, outgoing)
        self._latest, self._tool_view = outgoing, None
        return outgoing

    def _restore_deferred_tools(
        self, search: ToolSearch, supplied: Sequence[BaseTool], received: Sequence[Any], outgoing: ModelRequest[Any]
    ) -> ModelRequest[Any]:
        """Returns `out` with the tools that the search took from `got`, and those that it supplies itself."""
        before, after = _index_tools_by_name(received), _index_tools_by_name(outgoing.tools)
        deferred = search.get_deferred_tools(received, supplied)
        restored = {
            name: before.get(name, tool)
            for name, tool in deferred.items()
            # One of the agent's that the search never got was hidden before it.
            if name not in after and (name in before or name not in self._registered)
            if self._access_policy.is_relevant(name, tool)
        }
        self._deferred, self._removed = frozenset(deferred), frozenset(restored)
        # They go first, because prompt caching marks the last tool.
        return outgoing.override(tools=[*restored.values(), *outgoing.tools])

    def _build_tool_view(self, request: ModelRequest[Any]) -> ToolView:
        search_state = ToolSearchState(self._deferred, self._removed, list(find_tools_in_messages(request.messages)))
        return self._request_builder.build_tool_view(self._registered, request.tools, search_state)

    def _finalize_request(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        self._tool_view = tool_view = self._build_tool_view(request)
        message, prompt = request.system_message, tool_view.prompt
        return request.override(
            messages=adapt_displayed_blocks(request.model, request.messages, self._access_policy.own_name),
            tools=[request.tools[index] for index in tool_view.positions],
            system_message=append_to_system_message(message, prompt) if prompt else message,
        )


def _index_tools_by_name(tools: Sequence[Any]) -> dict[str, BaseTool]:
    return {tool.name: tool for tool in tools if not isinstance(tool, dict)}
