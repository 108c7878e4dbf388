"""Reads JSON Schemas as servers really write them: any draft, OpenAPI's additions, and mistakes.

A part that makes no sense reads as "anything", so a bad schema never raises.
"""

from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

type Schema = Mapping[str, Any]

KINDS = ("string", "integer", "number", "boolean", "null", "array", "object")
_OBJECT_KEYWORDS = ("properties", "additionalProperties", "patternProperties", "unevaluatedProperties")


def get_mapping(schema: Schema, keyword: str) -> Schema:
    value = schema.get(keyword)
    return value if isinstance(value, Mapping) else {}


def get_list(schema: Schema, keyword: str) -> list[Any]:
    value = schema.get(keyword)
    return list(value) if isinstance(value, list | tuple) else []


def resolve_reference(root: Schema, pointer: object) -> Any:
    """Returns what a `$ref` points at, or None. Nothing outside the schema is ever fetched."""
    if not isinstance(pointer, str) or not (pointer == "#" or pointer.startswith("#/")):
        return None
    target: Any = root
    for escaped in pointer.split("/")[1:]:
        part = unquote(escaped).replace("~1", "/").replace("~0", "~")
        if isinstance(target, list) and part.isdecimal() and int(part) < len(target):
            target = target[int(part)]
        else:
            target = target.get(part) if isinstance(target, Mapping) else None
    return target


def get_declared_kinds(schema: Schema) -> list[str]:
    """Returns the kinds that `type` allows. Empty if it allows all, or names one that JSON lacks."""
    kinds = get_list(schema, "type") or [schema.get("type")]
    return kinds if all(kind in KINDS for kind in kinds) else []


def get_kinds(schema: Schema) -> list[str]:
    """Returns the declared kinds, or else the one that the other keywords speak of."""
    if kinds := get_declared_kinds(schema):
        return kinds
    if any(keyword in schema for keyword in _OBJECT_KEYWORDS) or get_list(schema, "required"):
        return ["object"]
    return ["array"] if "items" in schema or "prefixItems" in schema else []


def get_choices(schema: Schema) -> list[Any]:
    """Returns the only values that it allows. Empty if it lists none."""
    return [schema["const"]] if "const" in schema else get_list(schema, "enum")


def get_required(schema: Schema) -> list[str]:
    """Returns the names of the required fields, including those that draft 3 marks `required: true`."""
    fields = get_mapping(schema, "properties").items()
    marked = [name for name, field in fields if isinstance(field, Mapping) and field.get("required") is True]
    return [name for name in get_list(schema, "required") if isinstance(name, str)] + marked


def get_fields(schema: Schema, root: Schema) -> dict[str, Any]:
    """Returns an object's named fields, with those that only `required` or a conditional part names."""
    fields = dict(get_mapping(schema, "properties"))
    for part in (*iterate_conditional_parts(schema, root), schema):
        fields |= {name: True for name in (*get_mapping(part, "properties"), *get_required(part)) if name not in fields}
    return fields


def iterate_conditional_parts(schema: Schema, root: Schema) -> Iterator[Schema]:
    """Yields each schema that `then`, `else`, `if` or a dependency may apply to the same value, at any depth."""
    pending, seen = _get_conditions(schema), {id(schema)}
    for part in pending:  # It grows during the loop.
        if isinstance(part, Mapping) and id(part) not in seen:
            seen.add(id(part))
            yield part
            pending += [resolve_reference(root, part.get("$ref")), *_get_conditions(part)]
            pending += [member for keyword in ("allOf", "anyOf", "oneOf") for member in get_list(part, keyword)]


def _get_conditions(schema: Schema) -> list[Any]:
    dependencies = [*get_mapping(schema, "dependentSchemas").values(), *get_mapping(schema, "dependencies").values()]
    return [schema.get("then"), schema.get("else"), schema.get("if"), *dependencies]


def get_extras(schema: Schema) -> Any:
    """Returns the schema of keys that it does not name. False if it forbids them, and None if it does not say."""
    extras = schema.get("additionalProperties", schema.get("unevaluatedProperties"))
    return True if extras is None and "propertyNames" in schema else extras


def get_items(schema: Schema) -> tuple[list[Any], Any]:
    """Returns the schemas of an array's first items, as in a tuple, and that of the rest, which is False if there is
    none.
    """
    if isinstance(schema.get("items"), list):
        first, rest = get_list(schema, "items"), schema.get("additionalItems", True)
    else:
        first, rest = get_list(schema, "prefixItems"), schema.get("items", True)
    return first, False if first and schema.get("maxItems") == len(first) else rest


def is_base64(schema: Schema) -> bool:
    return schema.get("contentEncoding") == "base64" or schema.get("format") in ("byte", "base64")
