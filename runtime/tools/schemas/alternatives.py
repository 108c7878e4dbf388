"""A JSON Schema as a flat list of alternatives, with `$ref`, `allOf`, `anyOf` and `oneOf` computed.

    {"properties": {"id": …}, "oneOf": [{"properties": {"a": …}}, {"properties": {"b": …}}]}
    an object of id and a, or an object of id and b

Keywords such as `minimum` and `not` are left out, so an alternative may allow more than its schema, but never less.
"""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

from jsrepl.runtime.tools.schemas import keywords
from jsrepl.runtime.tools.schemas.keywords import Schema

# Unions inside `allOf` multiply. Past this many, or this deep, a schema reads as "anything".
_MAX_ALTERNATIVES = 500
_MAX_DEPTH = 40


@dataclasses.dataclass(frozen=True, eq=False)
class Alternative:
    """One kind of value that a schema allows. Its members are schemas again, for `SchemaReader.alternatives`."""

    kinds: frozenset[str] = frozenset()  # Empty allows all.
    choices: tuple[Any, ...] = ()  # Empty allows all.
    fields: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    required: tuple[str, ...] = ()
    patterns: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    extras: Any = None  # As `keywords.get_extras` gives it.
    first_items: tuple[Any, ...] = ()
    other_items: Any = True
    encoding: str | None = None  # Of a string that stands for bytes: "base64" or "binary".
    has_properties: bool = False  # Whether the schema has the keyword `properties`, even an empty one.

    @property
    def takes_any_key(self) -> bool:
        """It says so, or it does not list its keys, as a plain `{"type": "object"}` does not."""
        if self.extras is not None:
            return self.extras is not False
        return not (self.patterns or (self.fields and self.has_properties))

    def get_item_schema(self, index: int) -> Any:
        return self.first_items[index] if index < len(self.first_items) else self.other_items


_ANYTHING = Alternative()
# What cannot be read may name any key.
_UNREADABLE = Alternative(extras=True)


class SchemaReader:
    """Computes and caches the alternatives of each part of one schema."""

    def __init__(self, root: Schema) -> None:
        self.root = root
        # By id. Each entry holds its schema, so the id stays taken.
        self._cache: dict[int, tuple[Any, list[Alternative]]] = {}

    def get_alternatives(self, schema: Any, _within: tuple[int, ...] = ()) -> list[Alternative]:
        """Returns the alternatives of `schema`. Never empty, and never raises. `schema` is the root or a part of it."""
        if known := self._cache.get(id(schema)):
            return known[1]
        if not isinstance(schema, Mapping):
            return [_ANYTHING]
        if id(schema) in _within or len(_within) > _MAX_DEPTH:
            return [_UNREADABLE]
        found = self._read(schema, (*_within, id(schema)))
        self._cache[id(schema)] = schema, found
        return found

    def _read(self, schema: Schema, within: tuple[int, ...]) -> list[Alternative]:
        parts = [self.get_alternatives(part, within) for part in keywords.get_list(schema, "allOf")]
        if "$ref" in schema:
            target = keywords.resolve_reference(self.root, schema["$ref"])
            parts.append([_UNREADABLE] if target is None else self.get_alternatives(target, within))
        for keyword in ("anyOf", "oneOf"):
            if options := [
                alternative
                for o in keywords.get_list(schema, keyword)
                for alternative in self.get_alternatives(o, within)
            ]:
                parts.append(_pool_fields(options) if keyword == "anyOf" else options)
        found = [_read_own_keywords(schema, self.root)]
        for part in parts:
            if len(found) * len(part) > _MAX_ALTERNATIVES:
                return [_UNREADABLE]
            found = [both for one in found for other in part if (both := _intersect(one, other))]
        if (unevaluated := schema.get("unevaluatedProperties")) is not None:
            # It applies only to keys that no part, such as an `allOf` with `additionalProperties`, has accepted.
            found = [dataclasses.replace(one, extras=unevaluated) if one.extras is None else one for one in found]
        if found and schema.get("nullable") is True:
            found.append(Alternative(frozenset({"null"})))
        return found or [_UNREADABLE]


def _read_own_keywords(schema: Schema, root: Schema) -> Alternative:
    conditional = list(keywords.iterate_conditional_parts(schema, root))
    patterns = {pattern: True for part in conditional for pattern in keywords.get_mapping(part, "patternProperties")}
    extras = schema.get("additionalProperties")
    if extras is None and (
        ("propertyNames" in schema and "unevaluatedProperties" not in schema)
        or any(keywords.get_extras(part) not in (None, False) for part in conditional)
    ):
        extras = True
    kinds = set(keywords.get_declared_kinds(schema))
    first, rest = keywords.get_items(schema)
    return Alternative(
        frozenset("number" if kind == "integer" else kind for kind in kinds),
        tuple(keywords.get_choices(schema)),
        keywords.get_fields(schema, root),
        tuple(keywords.get_required(schema)),
        {**patterns, **keywords.get_mapping(schema, "patternProperties")},
        extras,
        tuple(first),
        rest,
        "base64" if keywords.is_base64(schema) else "binary" if schema.get("format") == "binary" else None,
        "properties" in schema,
    )


def _pool_fields(options: list[Alternative]) -> list[Alternative]:
    """Shares fields among untyped options.

    Options of `anyOf` that have no type of their own are conditions on one object, which may meet several.
    """
    pool = {name: True for option in options if not option.kinds for name in option.fields}
    return [
        option if option.kinds or not option.fields else dataclasses.replace(option, fields={**pool, **option.fields})
        for option in options
    ]


def _intersect(one: Alternative, other: Alternative) -> Alternative | None:
    """Returns the alternative that allows a value which both allow, with the keys of either. None if there is none."""
    kinds = one.kinds & other.kinds if one.kinds and other.kinds else one.kinds or other.kinds
    if one.kinds and not kinds:
        return None
    shared = tuple(choice for choice in one.choices if choice in other.choices)
    fields = {name: _combine_schemas(one.fields.get(name, True), field) for name, field in other.fields.items()}
    extras = [item for item in (one.extras, other.extras) if item is not None]
    return Alternative(
        kinds,
        shared or one.choices or other.choices,
        {**one.fields, **fields},
        (*one.required, *other.required),
        {**one.patterns, **other.patterns},
        functools.reduce(_combine_schemas, extras) if extras else None,
        one.first_items or other.first_items,
        _combine_schemas(one.other_items, other.other_items),
        one.encoding or other.encoding,
        one.has_properties or other.has_properties,
    )


def _combine_schemas(one: Any, other: Any) -> Any:
    if one is False or other is True:
        return one
    return other if one is True or other is False else {"allOf": [one, other]}
