"""The private parts of LangChain's tools and of its tool node."""

import functools
from collections.abc import Callable
from typing import Any, get_type_hints

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest

from jsrepl.middleware.compat.probing import UnsupportedReleaseError
from jsrepl.runtime.operations.driver import Operation, perform
from jsrepl.runtime.tools.dropped_keys import refuse_dropped_keys
from jsrepl.runtime.tools.schemas.annotations import read_signature

_PARTS = ("_run", "_arun", "_to_args_and_kwargs", "_injected_args_keys")


def execute_tool(node: ToolNode, request: ToolCallRequest, config: RunnableConfig) -> Operation[Any]:
    """Injects arguments, validates them and calls the tool, as the tool node does inside the wrappers."""
    if not (hasattr(node, "_execute_tool_sync") and hasattr(node, "_execute_tool_async")):
        raise UnsupportedReleaseError("how the tool node runs a tool")
    return perform(node._execute_tool_sync, node._execute_tool_async, request, "tool_calls", config)


def get_tool_function(tool: BaseTool) -> Callable[..., Any]:
    """Returns the function that does the tool's work."""
    return getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run


def is_blocking(tool: BaseTool) -> bool:
    """Returns whether the tool has no async form of its own, and so needs a thread."""
    return getattr(tool, "coroutine", True) is None or type(tool)._arun is BaseTool._arun


def instrument_tool(tool: BaseTool, convert: Callable[[Any], Any], on_refusal: Callable[[Exception], None]) -> BaseTool:
    """Returns a copy of `tool` with two callbacks.

    What it returns goes through `convert` before LangChain makes a message of it. `on_refusal` is called when its
    arguments fail validation. Raises UnsupportedReleaseError if LangChain's tools are no longer built that way.
    """
    if missing := [name for name in _PARTS if not hasattr(tool, name)]:
        raise UnsupportedReleaseError(f"a tool that has no {missing[0]}")

    def validate(tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            positional, named = tool._to_args_and_kwargs(tool_input, *args, **kwargs)
            refuse_dropped_keys(tool_input, named)
            return positional, named
        except Exception as error:
            on_refusal(error)
            raise

    @functools.wraps(tool._run)
    def run(*args: Any, **kwargs: Any) -> Any:
        return convert(tool._run(*args, **kwargs))

    @functools.wraps(tool._arun)
    async def arun(*args: Any, **kwargs: Any) -> Any:
        return convert(await tool._arun(*args, **kwargs))

    # LangChain works these out on every call, which costs more than most calls do.
    for wrapper, method in ((run, tool._run), (arun, tool._arun)):
        wrapper.__annotations__ = _resolve_annotations(getattr(method, "__func__", method))
        vars(wrapper)["__signature__"] = read_signature(method)
    tool_copy = tool.model_copy()
    vars(tool_copy).update(
        _run=run, _arun=arun, _to_args_and_kwargs=validate, _injected_args_keys=tool._injected_args_keys
    )
    _cache_argument_filter(tool, tool_copy)
    return tool_copy


def _cache_argument_filter(tool: BaseTool, tool_copy: BaseTool) -> None:
    """Caches which keys `tool_copy` keeps out of traces, for which LangChain reads the schema on every call."""
    name = "_filter_injected_args"
    # An override may depend on the values.
    if hasattr(BaseTool, name) and getattr(type(tool), name) is getattr(BaseTool, name):
        select_keys = functools.lru_cache(16)(lambda keys: tool._filter_injected_args(dict.fromkeys(keys)))
        vars(tool_copy)[name] = lambda args: {key: args[key] for key in select_keys(tuple(args))}


def override_traced_arguments(tool: BaseTool, **traced: object) -> BaseTool:
    """Returns a copy of `tool` whose callbacks get the `traced` arguments, while its function gets the call's own."""
    tool_copy = tool.model_copy()
    vars(tool_copy)["_filter_injected_args"] = lambda args: tool._filter_injected_args({**args, **traced})
    return tool_copy


@functools.lru_cache(maxsize=256)
def _resolve_annotations(function: Callable[..., Any]) -> dict[str, Any]:
    try:
        return get_type_hints(function, include_extras=True)
    except NameError, TypeError:
        return {}
