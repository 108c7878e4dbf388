"""The spec of a LangChain tool: what the runtime's tool layer needs to know of it."""

import typing
import weakref
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, Tool
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph.types import Command
from pydantic import AliasPath, BaseModel, PydanticUserError

from jsrepl.middleware.compat.mcp_tools import get_mcp_origin
from jsrepl.middleware.compat.search_text import RESULT_TYPES
from jsrepl.middleware.compat.tool_kinds import is_file_tool
from jsrepl.middleware.compat.tool_parts import get_tool_function
from jsrepl.runtime.tools.dropped_keys import get_input_keys
from jsrepl.runtime.tools.schemas.annotations import build_schema, read_signature, resolve_annotation
from jsrepl.runtime.tools.spec import ToolSpec

_READING_FILE_TOOLS = frozenset({"ls", "read_file", "glob", "grep"})
# For tools that are made again for each request out of a function and a JSON Schema that stay.
_MAX_CACHE_SIZE = 20_000

# Middleware copies tools for each request, so a tool is known by what a copy shares with its original: its schema and
# its function. An entry goes when either does, since the id may then be used again.
_cache: dict[tuple[object, ...], tuple[ToolSpec, list[object]]] = {}


def get_spec(tool: BaseTool) -> ToolSpec:
    """Returns the same object for a tool and for its copies, unless their name, description or schema differ.

    Never raises.
    """
    fields = vars(tool)
    schema, function = fields.get("args_schema"), fields.get("func") or fields.get("coroutine") or type(tool)
    key = tool.name, tool.description, id(schema), id(function)
    if (entry := _cache.get(key)) is None:
        if len(_cache) >= _MAX_CACHE_SIZE:
            _cache.clear()
        entry = _cache[key] = _create_spec(tool), [_watch_lifetime(schema, key), _watch_lifetime(function, key)]
    return entry[0]


def _watch_lifetime(part: object, key: tuple[object, ...]) -> object:
    """Returns a weak reference to `part` where possible, since a function may hold a client or a sandbox."""
    try:
        return weakref.ref(part, lambda _, forget=_cache.pop: forget(key, None))  # type: ignore[misc]
    except TypeError:
        return part


def _create_spec(tool: BaseTool) -> ToolSpec:
    if origin := get_mcp_origin(tool):
        # An adapter drops the server's output schema, and its own annotation describes content blocks.
        return ToolSpec(
            tool.name, tool.description, _build_parameter_schema(tool), None, origin.server, origin.read_only
        )
    is_builtin_file_tool = is_file_tool(tool)
    result_type = RESULT_TYPES.get(tool.name) if is_builtin_file_tool else None
    return ToolSpec(
        tool.name,
        tool.description,
        _build_parameter_schema(tool),
        None if result_type else _build_return_schema(tool),
        read_only=is_builtin_file_tool and tool.name in _READING_FILE_TOOLS,
        is_python=not isinstance(tool.args_schema, Mapping),
        result_type=result_type,
    )


def _build_parameter_schema(tool: BaseTool) -> Mapping[str, Any]:
    if isinstance(tool.args_schema, Mapping):
        return tool.args_schema
    if isinstance(tool, Tool) and not tool.args_schema:  # It takes one string, which its own schema does not say.
        return dict(convert_to_openai_function(tool)["parameters"])
    try:
        model: Any = tool.tool_call_schema
        if not issubclass(model, BaseModel):  # Pydantic 1.
            return dict(model.schema())
    except TypeError, ValueError, NameError, PydanticUserError:
        return {"additionalProperties": True}
    schema = build_schema(model, "validation") or {"additionalProperties": True}
    args_model = tool.args_schema
    return (
        _apply_model_config(schema, args_model)
        if args_model and issubclass(args_model, BaseModel)
        else _apply_var_keywords(schema, tool)
    )


def _apply_model_config(schema: dict[str, Any], model: type[BaseModel]) -> dict[str, Any]:
    """Adds the aliases and `extra` of `model`, which LangChain leaves out of its schema."""
    config = model.model_config
    if config.get("extra") == "allow":
        schema = {**schema, "additionalProperties": True}
    keys = {name: get_input_keys(name, field) for name, field in model.model_fields.items()}
    aliases = {name: accepted[0] for name, accepted in keys.items() if name not in accepted}
    if not aliases or config.get("populate_by_name") or config.get("validate_by_name"):
        return schema
    # The key that starts a path holds more than the field.
    nested = {name for name, field in model.model_fields.items() if isinstance(field.validation_alias, AliasPath)}
    properties = schema.get("properties", {}).items()
    return {
        **schema,
        "properties": {aliases.get(name, name): {} if name in nested else field for name, field in properties},
        "required": [aliases.get(name, name) for name in schema.get("required", ())],
    }


def _apply_var_keywords(schema: dict[str, Any], tool: BaseTool) -> dict[str, Any]:
    """Allows any key if a tool without `args_schema` takes `**kwargs`."""
    parameters = read_signature(get_tool_function(tool)).parameters.values()
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return schema
    named = {name: field for name, field in schema.get("properties", {}).items() if name not in ("args", "kwargs")}
    return {**schema, "properties": named, "additionalProperties": True}


def _build_return_schema(tool: BaseTool) -> dict[str, Any] | None:
    function = get_tool_function(tool)
    annotation = resolve_annotation(read_signature(function).return_annotation, function)
    if tool.response_format == "content_and_artifact":
        annotation = next(iter(typing.get_args(annotation)), Any)
    members = [typing.get_origin(item) or item for item in (annotation, *typing.get_args(annotation))]
    if Command in members or ToolMessage in members:
        return {"type": "string"}
    return build_schema(annotation, "serialization") or None
