"""A plain Python function as a tool: its spec, and its arguments validated and coerced by its annotations."""

__lazy_modules__ = ["jsrepl.runtime.tools.dropped_keys", "pydantic"]

import functools
import inspect
import sys
import types
import typing
from collections.abc import Callable, Sequence
from functools import cached_property
from inspect import Parameter
from typing import Annotated, Any

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, create_model

from jsrepl.runtime.tools.arguments import check_keys, convert_pydantic_errors, extract_named_arguments
from jsrepl.runtime.tools.dropped_keys import refuse_dropped_keys
from jsrepl.runtime.tools.names import TOOL_PREFIX, to_camel_case
from jsrepl.runtime.tools.schemas.annotations import (
    build_plain_schema,
    build_schema,
    read_signature,
    resolve_annotation,
)
from jsrepl.runtime.tools.spec import ToolSpec

_ANY_CALL = [Parameter("args", Parameter.VAR_POSITIONAL), Parameter("kwargs", Parameter.VAR_KEYWORD)]


class FunctionTool:
    """A function that code calls with one object of named arguments, or else by position."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self._name = name
        self._function_name = TOOL_PREFIX + to_camel_case(name)
        self._function = function
        try:
            signature = read_signature(function)
        except ValueError:  # Some built-in functions have none.
            signature = inspect.Signature(_ANY_CALL)
        self._returns = signature.return_annotation
        parameters = signature.parameters.values()
        self._named = {
            item.name: item for item in parameters if item.kind not in (item.VAR_POSITIONAL, item.VAR_KEYWORD)
        }
        self._types = {name: resolve_annotation(item.annotation, function) for name, item in self._named.items()}
        self._members = {name: _get_union_members(annotation) for name, annotation in self._types.items()}
        self._required = {name for name, item in self._named.items() if item.default is Parameter.empty}
        self._by_position = [item.name for item in self._named.values() if item.kind is not item.KEYWORD_ONLY]
        self._only_by_position = [item for item in self._named.values() if item.kind is item.POSITIONAL_ONLY]
        self._takes_more_positions = any(item.kind is item.VAR_POSITIONAL for item in parameters)
        self._takes_more_names = any(item.kind is item.VAR_KEYWORD for item in parameters)
        self._has_fields = any(_is_field(item.default) for item in parameters)

    @cached_property
    def spec(self) -> ToolSpec:
        documented = self._function.func if isinstance(self._function, functools.partial) else self._function
        returns = build_schema(resolve_annotation(self._returns, self._function), "serialization")
        return ToolSpec(
            self._name,
            inspect.getdoc(documented) or "",
            self._build_parameter_schema(),
            returns or None,
            is_python=True,
        )

    def bind_arguments(self, positional: Sequence[object]) -> tuple[dict[str, Any], Callable[[], Any]]:
        """Returns the arguments by name, as code wrote them, and the bound call. Raises BadArgumentsError."""
        named, extra = self._name_arguments(positional)
        written = {**named, "*args": list(extra)} if extra else named
        exact = self._accept_exact_types(named)
        named = self._validate(check_keys(self.spec, named)) if exact is None else exact
        if not (extra or self._only_by_position):
            return written, functools.partial(self._function, **named)
        leading = [self._named[name] for name in self._by_position] if extra else self._only_by_position
        first = [named.pop(item.name, item.default) for item in leading]
        return written, functools.partial(self._function, *first, *extra, **named)

    def _name_arguments(self, positional: Sequence[object]) -> tuple[dict[str, Any], Sequence[object]]:
        """Returns the named arguments, and those for `*args`."""
        first = positional[0] if positional else {}
        if isinstance(first, dict) and (len(positional) < 2 or first.keys() & self._named.keys()):
            return extract_named_arguments(self._function_name, positional), ()
        extra = positional[len(self._by_position) :]
        if extra and not self._takes_more_positions:
            return extract_named_arguments(self._function_name, positional), ()
        return dict(zip(self._by_position, positional, strict=False)), extra

    def _accept_exact_types(self, named: dict[str, Any]) -> dict[str, Any] | None:
        """Returns the arguments, if each has just the type that its parameter names, as in most calls."""
        if self._has_fields or not self._required <= named.keys():
            return None
        exact = dict(named)
        for name, value in named.items():
            allowed = self._members.get(name, ())
            if Any in allowed or type(value) in allowed:
                continue
            if not (float in allowed and type(value) is int and abs(value) < 2**53):
                return None
            exact[name] = float(value)  # JavaScript writes 5.0 as 5.
        return exact

    def _validate(self, named: dict[str, Any]) -> dict[str, Any]:
        try:
            model = self._model.model_validate(named)
            refuse_dropped_keys(named, model)
        except ValidationError as error:
            raise convert_pydantic_errors(self._function_name, error.errors()) from None
        # A plain default is left to the function, which may rely on getting that very object.
        fields = {
            name: getattr(model, f"field{number}")
            for number, (name, parameter) in enumerate(self._named.items())
            if f"field{number}" in model.model_fields_set or _is_field(parameter.default)
        }
        return {**(model.model_extra or {}), **fields}

    @cached_property
    def _model(self) -> Any:
        """The Pydantic model of the arguments. Fields are numbered, since a name such as `_id` is not a valid field
        name.
        """
        fields: dict[str, Any] = {}
        for number, (name, parameter) in enumerate(self._named.items()):
            annotation = self._types[name] if _can_be_validated(self._types[name]) else Any
            notes = typing.get_args(annotation)[1:] if typing.get_origin(annotation) is Annotated else ()
            described = [Field(description=note) for note in notes if isinstance(note, str)]
            default = ... if parameter.default is Parameter.empty else parameter.default
            fields[f"field{number}"] = Annotated[annotation, Field(alias=name), *described], default
        config = ConfigDict(arbitrary_types_allowed=True, extra="allow" if self._takes_more_names else "ignore")
        return create_model("Arguments", __config__=config, **fields)

    def _build_parameter_schema(self) -> dict[str, Any]:
        fields = {}
        for name, parameter in self._named.items():
            if self._has_fields or (schema := build_plain_schema(self._types[name])) is None:
                return build_schema(self._model, "validation") or {"additionalProperties": True}
            is_shown = isinstance(parameter.default, str | int | float)
            fields[name] = {**schema, "default": parameter.default} if is_shown else schema
        required = [name for name in fields if name in self._required]
        extra = {"additionalProperties": True} if self._takes_more_names else {}
        return {"type": "object", "properties": fields, "required": required, **extra}


def _can_be_validated(annotation: Any) -> bool:
    """Returns False for a type such as a Protocol. Such a parameter receives its argument unchanged."""
    try:
        return bool(TypeAdapter(list[annotation], config=ConfigDict(arbitrary_types_allowed=True)).pydantic_complete)
    except Exception:
        return False


def _get_union_members(annotation: object) -> tuple[object, ...]:
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    return typing.get_args(annotation) if is_union else (annotation,)


def _is_field(default: object) -> bool:
    """Returns whether it is Pydantic's `Field(...)`."""
    fields = sys.modules.get("pydantic.fields")
    return fields is not None and isinstance(default, fields.FieldInfo)
