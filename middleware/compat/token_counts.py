"""Keeps `code_only` tools out of the token count by which deepagents decides that the context is full.

Its summariser runs before a user's middleware, and counts the schema of every tool in the request. With some hundreds
of tools it would summarise at every step, or refuse the first request, over text that the model is never sent. We get
no turn before it, so we wrap its counting method. That changes nothing for a request without one of our tools.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from deepagents.middleware.summarization import SummarizationMiddleware
from langchain_core.tools import StructuredTool

from jsrepl.middleware.compat.probing import UnsupportedReleaseError

type ToolFilter = Callable[[Sequence[Any]], list[Any]]

# By the function of each REPL tool, which copies of the tool share.
_FILTERS: WeakKeyDictionary[Any, ToolFilter] = WeakKeyDictionary()


def register_tool_filter(sent_tools: ToolFilter, *, in_requests_with: StructuredTool) -> None:
    """Makes the summariser count just what `filter_sent_tools` keeps. Raises UnsupportedReleaseError."""
    _wrap_counting_method()
    _FILTERS[in_requests_with.func] = sent_tools


@functools.cache
def _wrap_counting_method() -> None:
    count: Any = getattr(SummarizationMiddleware, "_count_tokens", None)
    code = getattr(count, "__code__", None)
    if code is None or code.co_varnames[: code.co_argcount] != ("self", "messages", "system_message", "tools"):
        raise UnsupportedReleaseError("how the summariser counts tools")

    @functools.wraps(count)
    def count_sent(self: Any, messages: Any, system_message: Any, tools: Any) -> Any:
        functions = (tool.func for tool in tools or () if isinstance(tool, StructuredTool))
        own = next((function for function in functions if function in _FILTERS), None)
        return count(self, messages, system_message, _FILTERS[own](tools) if own else tools)

    SummarizationMiddleware._count_tokens = count_sent  # type: ignore[method-assign]
