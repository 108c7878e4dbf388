"""Recognises the tools of the two MCP adapters, `langchain.mcp` and langchain-mcp-adapters."""

import functools
import inspect
import types
from collections.abc import Mapping
from typing import Any, NamedTuple

from langchain_core.tools import BaseTool

from jsrepl.middleware.compat.probing import UnsupportedReleaseError, get_closure_variables
from jsrepl.middleware.compat.tool_parts import get_tool_function
from jsrepl.runtime.tools.mcp import convert_mcp_block, extract_mcp_error

_ADAPTERS = ("langchain.mcp.", "langchain_mcp_adapters.")
_CONVERTER_NAME = "_convert_call_tool_result"
_ERROR_CLASS_NAMES = ("_MCPToolError", "_MCPToolExecutionError")


class McpOrigin(NamedTuple):
    """What an adapter kept of a tool's server. If a release moves either, it reads as not known."""

    server: str
    read_only: bool


def get_mcp_origin(tool: BaseTool) -> McpOrigin | None:
    """Returns the origin of an MCP tool, or None for any other tool."""
    metadata = tool.metadata or {}
    function = inspect.unwrap(get_tool_function(tool))
    if "mcp" not in metadata and not _is_from_adapter(function):
        return None
    if not isinstance(tool.args_schema, Mapping):
        return None
    server = _get_nested(metadata, "mcp", "server", "name") or get_closure_variables(function).get("server_name")
    read_only = _get_nested(metadata, "mcp", "tool", "annotations", "read_only_hint") or metadata.get("readOnlyHint")
    return McpOrigin(server if isinstance(server, str) else "", read_only is True)


def may_change_arguments(tool: BaseTool) -> bool:
    """Returns whether an interceptor or a wrapper stands between the tool and its server, and may fill in what is
    missing.
    """
    function = get_tool_function(tool)
    if get_mcp_origin(tool) is None:
        return False
    is_the_adapters_own = _is_from_adapter(function) and not hasattr(function, "__wrapped__")
    return not is_the_adapters_own or any(
        value for name, value in get_closure_variables(function).items() if "intercept" in name
    )


def preserve_mcp_content(tool: BaseTool) -> BaseTool:
    """Returns a copy of an adapter's tool whose results keep what the adapter drops, or else `tool` itself.

    The adapters drop a resource's URI, a link's name and an error's structured content, and raise for audio. The copy
    runs the adapter's own code with another converter among its globals, so direct calls of `tool` are unaffected.
    """
    function = getattr(tool, "coroutine", None)
    if not (isinstance(function, types.FunctionType) and _is_from_adapter(function)):
        return tool
    namespace = function.__globals__
    error_class = next((namespace[name] for name in _ERROR_CLASS_NAMES if name in namespace), None)
    if (
        error_class is None or _CONVERTER_NAME not in namespace
    ):  # Another module's wrapper, which must see the usual blocks.
        return tool
    converter = functools.partial(_convert_result, namespace[_CONVERTER_NAME], error_class)
    function_copy = types.FunctionType(
        function.__code__,
        {**namespace, _CONVERTER_NAME: converter},
        argdefs=function.__defaults__,
        closure=function.__closure__,
        kwdefaults=function.__kwdefaults__,
    )
    return tool.model_copy(update={"coroutine": functools.update_wrapper(function_copy, function)})


def _convert_result(original_converter: Any, error_class: Any, result: Any) -> Any:
    """Returns the content and the artifact for a `CallToolResult` of either SDK. Raises `error_class` for an error."""
    fields = vars(result)
    is_error = fields.get("is_error", fields.get("isError"))
    if is_error is None:  # A ToolMessage or a Command, from an interceptor.
        return original_converter(result)
    structured = fields.get("structured_content", fields.get("structuredContent"))
    blocks = [convert_mcp_block(block.model_dump(by_alias=True, exclude_none=True)) for block in result.content]
    if is_error:
        message, media = extract_mcp_error(structured, blocks)
        raise error_class([{"type": "text", "text": message}, *media])
    return blocks, None if structured is None else {"structured_content": structured}


def get_structured_content(artifact: object) -> Any:
    """Returns a result's `structuredContent`, out of its artifact, or None.

    Raises UnsupportedReleaseError if an adapter has moved it, since code would get the summary in its place.
    """
    if isinstance(artifact, Mapping) and artifact and "structured_content" not in artifact:
        raise UnsupportedReleaseError("the artifact of an MCP tool")
    return _get_nested(artifact, "structured_content")


def _is_from_adapter(function: object) -> bool:
    return str(getattr(function, "__module__", "")).startswith(_ADAPTERS)


def _get_nested(value: Any, *keys: str) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value
