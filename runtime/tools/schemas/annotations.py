"""JSON Schemas for Python annotations. Common ones need no Pydantic, which is slow to import."""

__lazy_modules__ = ["pydantic", "pydantic.json_schema"]

import annotationlib
import inspect
import types
import typing
from collections.abc import Callable
from typing import Any, Literal

from pydantic import ConfigDict, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

_PLAIN: dict[object, dict[str, Any]] = {
    Any: {},
    object: {},
    str: {"type": "string"},
    int: {"type": "integer"},
    float: {"type": "number"},
    bool: {"type": "boolean"},
    bytes: {"type": "string", "format": "binary"},
    None: {"type": "null"},
    type(None): {"type": "null"},
    list: {"type": "array"},
    dict: {"type": "object", "additionalProperties": True},
}
# By the name of a class that Pydantic does not know. values.py converts these.
_TABLES: dict[str, dict[str, Any]] = {
    "DataFrame": {"type": "array", "items": _PLAIN[dict]},
    "ndarray": _PLAIN[list],
}


def read_signature(function: Callable[..., Any]) -> inspect.Signature:
    """Returns the signature, in which a name imported only under `TYPE_CHECKING` is a `ForwardRef`."""
    return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)


def resolve_annotation(annotation: object, function: Callable[..., Any]) -> Any:
    """Returns one of the function's annotations as a type. Any if it has none, or if it names what is not imported."""
    if annotation is inspect.Parameter.empty:
        return Any
    if type(annotation) is type:  # Most are, and a TypedDict is not.
        return annotation
    while hasattr(function := inspect.unwrap(function), "func"):  # A partial.
        function = function.func
    names = getattr(function, "__globals__", None) or getattr(inspect.getmodule(function), "__dict__", {})
    container = types.SimpleNamespace(__annotations__={"it": annotation})
    try:
        return typing.get_type_hints(container, names, include_extras=True)["it"]
    except NameError, AttributeError, TypeError, SyntaxError:
        return Any


def build_plain_schema(annotation: Any) -> dict[str, Any] | None:
    """Returns the schema of a built-in type, or of lists, dicts and unions of them. None for anything else."""
    origin, members = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is None:
        return _PLAIN.get(annotation) if isinstance(annotation, type | None) else None
    if origin not in (list, dict, typing.Union) or not members:
        return None
    if None in (inner := [build_plain_schema(member) for member in members]):
        return None
    if origin is list:
        return {"type": "array", "items": inner[0]}
    return {"type": "object", "additionalProperties": inner[-1] or True} if origin is dict else {"anyOf": inner}


def build_schema(annotation: Any, mode: Literal["validation", "serialization"]) -> dict[str, Any]:
    """Returns the schema of what a parameter takes, or of what a result gives. A part that has none allows anything."""
    if (schema := build_plain_schema(annotation)) is not None:
        return schema

    class Lenient(GenerateJsonSchema):
        ignored_warning_kinds = {"skipped-choice", "non-serializable-default", "skipped-discriminator"}  # noqa: RUF012

        def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
            name = getattr(schema.get("cls"), "__name__", "")
            return dict(_TABLES.get(name, {})) if mode == "serialization" else {}

    try:
        # A model refuses a config from outside, but a list of it does not.
        adapter = TypeAdapter(list[annotation], config=ConfigDict(arbitrary_types_allowed=True))
        listed = adapter.json_schema(mode=mode, schema_generator=Lenient)
    except Exception:  # A type may bring its own code for this, and no signature is worth a run.
        return {}
    schema, definitions = listed.get("items", {}), listed.get("$defs", {})
    name = schema.get("$ref", "").removeprefix("#/$defs/")
    if name in definitions:
        schema = definitions[name]
        if repr(listed).count(repr(f"#/$defs/{name}")) == 1:
            del definitions[name]
    return {**schema, "$defs": definitions} if definitions else schema
