"""Infers the type of a tool's results from samples, and formats it as TypeScript.

An inferred type holds keys and types. It never holds a value, nor a key that looks like one, such as an id or an
address. It is a union, stored as JSON: a dict with an entry for each kind of value that was seen.

    "string", "number", "boolean", "null"   {}
    "Uint8Array"                            {}
    "undefined"                             {}, on a field that was sometimes missing
    "array"                                 the type of its items
    "json"                                  the type of the JSON that a string holds
    "object"                                the type of each field, by key
    "record"                                the type of the values under keys that are data
    "more"                                  {}, beside "object" when it has fields that are not known

So `[{"id": 1}, {"id": 2, "tags": []}]` has the type that is written `{ id: number; tags?: unknown[] }[]`.
"""

import json
import re
from collections.abc import Collection
from typing import Any

from jsrepl.runtime.tools.call_result import CallResult
from jsrepl.runtime.tools.sampling import BYTES, PartialObject, sample_json

type InferredType = dict[str, Any]

_MAX_DEPTH = 8
_MAX_FIELDS = 60  # Of one object.
_MAX_SIZE = 150  # Fields and kinds in a whole type.
_SAMPLES = 24  # Values that are looked at in each position.
_SCALARS = {bool: "boolean", int: "number", float: "number", type(None): "null"}
_ORDER = ("object", "record", "array", "json", "string", "Uint8Array", "number", "boolean", "null")

# As programmers name fields: `user_id`, `createdAt`, `ContentType`, `@type`.
_FIELD_NAME = re.compile(r"[_$@]{0,2}(?:[a-z]+(?:[_-][a-z]+)*|[a-z]*(?:[A-Z][a-z]+)+|[a-z]+[A-Z]+|sha256|sha512)")
# Could be a field or a value: `USD`, `Order Date`, `line1`, `姓名`. Anything else is a value.
_AMBIGUOUS_NAME = re.compile(r"(?!(?:\D*\d){3})[_$@]?[^\W\d][\w ()%#-]{0,39}")
_IDENTIFIER = re.compile(r"[A-Za-z_$][\w$]*", re.ASCII)


def infer_result_type(known: InferredType | None, result: CallResult) -> InferredType:
    """Returns the type that covers both `known` and this result. It is `known` itself if the result shows nothing new.

    An error shows nothing. Neither argument is changed.
    """
    if result.kind == "error":
        return known or {}
    values = [result.payload] if result.kind == "text" else sample_json(result.payload)
    inferred = _infer_type(values, _MAX_DEPTH)
    if known:
        inferred = _merge_types(known, inferred)
        if inferred == known:
            return known
    depth = _MAX_DEPTH
    while depth > 1 and _count_nodes(inferred) > _MAX_SIZE:
        depth -= 1
        inferred = _prune(inferred, depth)
    return known if known and inferred == known else inferred


def format_type(inferred: InferredType) -> str:
    """Returns the type as a TypeScript type, on one line."""
    return " | ".join(_format_members(inferred, in_comment=False))


def _infer_type(values: list[Any], depth: int) -> InferredType:
    """Returns the type of all the values that were found in one position, such as one field of every row."""
    inferred: InferredType = {}
    objects, items, held = [], [], []
    for value in _sample_values(values):
        if value == BYTES:
            inferred["Uint8Array"] = {}
        elif isinstance(value, str):
            parsed = sample_json(value) if value[:64].lstrip().startswith(("{", "[")) else []
            held += parsed
            inferred["json" if parsed else "string"] = {}
        elif isinstance(value, dict):
            objects.append(value)
        elif isinstance(value, list):
            items += _sample_values(value)
            inferred["array"] = {}
        else:
            inferred[_SCALARS[type(value)]] = {}
    if depth and items:
        inferred["array"] = _infer_type(items, depth - 1)
    if depth and held:
        inferred["json"] = _infer_type(held, depth - 1)
    if objects:
        inferred |= _infer_object_type(objects, depth) if depth else {"object": {}, "more": {}}
    return inferred


def _sample_values(values: list[Any]) -> list[Any]:
    """Returns the list's first values, some from all along it, and its last.

    Even steps alone can miss what alternates.
    """
    if len(values) <= _SAMPLES:
        return values
    half = _SAMPLES // 2
    return [*values[:half], *values[half : -1 : len(values) // (half - 1) + 1], values[-1]]


def _infer_object_type(objects: list[dict[str, Any]], depth: int) -> InferredType:
    columns: dict[str, list[Any]] = {}
    for item in objects:
        for key, value in item.items():
            columns.setdefault(key, []).append(value)
    names = _select_field_names(columns, len(objects), is_root=depth == _MAX_DEPTH)
    inferred: InferredType = {}
    if names or not columns:
        inferred["object"] = fields = {name: _infer_type(columns[name], depth - 1) for name in names[:_MAX_FIELDS]}
        complete = [element for element in objects if not isinstance(element, PartialObject)]
        for name, field in fields.items():
            if any(name not in element for element in complete):
                field["undefined"] = {}
        if len(names) > _MAX_FIELDS or not complete:
            inferred["more"] = {}
    if len(names) < len(columns):
        for name in names:
            del columns[name]
        inferred["record"] = _infer_type([value for column in columns.values() for value in column], depth - 1)
    return inferred


def _select_field_names(columns: dict[str, list[Any]], objects: int, *, is_root: bool) -> list[str]:
    """Returns the keys that name fields. The others are data, as in a table of totals by customer."""
    plain = [key for key in columns if len(key) <= 60 and _FIELD_NAME.fullmatch(key)]
    names = plain
    if len(plain) < len(columns):
        certain = set(plain)
        names = [key for key in columns if key in certain or _AMBIGUOUS_NAME.fullmatch(key)]
    values = [column[0] for column in columns.values() if column[0] is not None]
    # The values of a table are all alike.
    if len(set(map(_get_kind, values))) > 1:
        return names
    if len(names) * 2 <= len(columns):
        return []
    # Rows have the same keys again and again.
    if objects > 1 and sum(len(column) > 1 for column in columns.values()) * 2 >= len(columns):
        return names
    if len(plain) * 2 < len(columns) or len(columns) > _MAX_FIELDS or (objects > 1 and len(columns) >= 4):
        return []
    # Single words such as `alice` may be data, where there are many numbers or several rows under them.
    are_many_numbers = len(values) >= 8 and type(values[0]) in (int, float)
    if are_many_numbers or (len(values) >= (2 if is_root else 3) and _are_rows(values)):
        return names if sum(name.isalpha() and name[1:].islower() for name in names) * 2 < len(names) else []
    return names


def _get_kind(value: object) -> str:
    if isinstance(value, dict):
        return "object"
    return "string" if isinstance(value, str) else _SCALARS.get(type(value), "array")


def _are_rows(values: list[Any]) -> bool:
    return isinstance(values[0], dict) and bool(values[0]) and all(value.keys() == values[0].keys() for value in values)


def _merge_types(old: InferredType, new: InferredType) -> InferredType:
    if old == new:
        return old
    inferred = {**old, **new}
    for kind in ("array", "json", "record"):
        if kind in old and kind in new:
            inferred[kind] = _merge_types(old[kind], new[kind])
    if "object" in old and "object" in new:
        fields = {}
        for name in {**old["object"], **new["object"]}:
            sides = [side["object"].get(name, {} if "more" in side else {"undefined": {}}) for side in (old, new)]
            fields[name] = _merge_types(*sides)
        inferred["object"] = dict(list(fields.items())[:_MAX_FIELDS])
        if len(fields) > _MAX_FIELDS:
            inferred["more"] = {}
    if _is_table(old, new):
        record = inferred.get("record", {})
        for field in inferred.pop("object").values():
            record = _merge_types(record, {kind: item for kind, item in field.items() if kind != "undefined"})
        inferred["record"] = record
    return inferred


def _is_table(old: InferredType, new: InferredType) -> bool:
    """Returns whether two results together show that keys which looked like fields are data."""
    old_fields, new_fields = old.get("object", {}), new.get("object", {})
    if "object" not in old and "object" not in new:
        return False
    records = [side["record"] for side in (old, new) if "record" in side and "object" not in side]
    are_disjoint = old_fields and new_fields and old_fields.keys().isdisjoint(new_fields)
    if not records and not (are_disjoint and len(old_fields) + len(new_fields) >= 4):
        return False
    values = [*records, *old_fields.values(), *new_fields.values()]
    return len({kind for value in values for kind in value} - {"undefined", "null", "more"}) <= 1


def _count_nodes(inferred: InferredType) -> int:
    inner = [
        *inferred.get("object", {}).values(),
        *(inferred[kind] for kind in ("array", "json", "record") if kind in inferred),
    ]
    return 1 + sum(map(_count_nodes, inner))


def _prune(inferred: InferredType, depth: int) -> InferredType:
    """Returns the type without what lies deeper than `depth` objects."""
    pruned = {kind: _prune(item, depth) for kind, item in inferred.items() if kind != "object"}
    if fields := inferred.get("object"):
        retained = {name: _prune(field, depth - 1) for name, field in fields.items()} if depth else {}
        return {**pruned, "object": retained} if retained else {**pruned, "object": {}, "more": {}}
    return {**inferred, **pruned}


def _format_members(inferred: InferredType, *, in_comment: bool) -> list[str]:
    def format_union(inner: InferredType) -> str:
        return " | ".join(_format_members(inner, in_comment=in_comment))

    members = []
    for kind in (kind for kind in _ORDER if kind in inferred):
        if kind == "object":
            fields = [f"{_format_key(name, field)}: {format_union(field)}" for name, field in inferred[kind].items()]
            if "record" in inferred or "more" in inferred:
                fields.append(f"[key: string]: {format_union(inferred.get('record', {}))}")
            members.append(f"{{ {'; '.join(fields)} }}" if fields else "{}")
        elif kind == "record":
            members += [] if "object" in inferred else [f"Record<string, {format_union(inferred[kind])}>"]
        elif kind == "array":
            items = _format_members(inferred[kind], in_comment=in_comment)
            members.append(f"{items[0]}[]" if len(items) == 1 else f"({' | '.join(items)})[]")
        elif kind == "json":
            note = f"holding JSON of this type: {' | '.join(_format_members(inferred[kind], in_comment=True))}"
            members.append(f"string ({note})" if in_comment else f"string /* {note} */")
        else:
            members.append(kind)
    return members or ["unknown"]


def _format_key(name: str, field: Collection[str]) -> str:
    key = name if _IDENTIFIER.fullmatch(name) else json.dumps(name, ensure_ascii=False)
    return f"{key}?" if "undefined" in field else key
