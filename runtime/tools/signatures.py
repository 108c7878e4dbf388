"""Writes a tool's TypeScript signature from its JSON Schemas.

    {"properties": {"day": {"type": "string", "format": "date"}, "n": {"type": "integer", "default": 5}}, ...}
    tools.orders(args: { day: string /* date */; /** @default 5 */ n?: number }): Promise<unknown>

A tool's own text stays inside comments and string literals.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from jsrepl.runtime.tools.names import TOOL_PREFIX
from jsrepl.runtime.tools.schemas import keywords
from jsrepl.runtime.tools.schemas.alternatives import SchemaReader
from jsrepl.runtime.tools.schemas.keywords import Schema
from jsrepl.runtime.tools.spec import ToolSpec

_IDENTIFIER = re.compile(r"[A-Za-z_$][\w$]*", re.ASCII)
_FORMAT = re.compile(r"[\w-]{1,40}", re.ASCII)
_UNKNOWN = ["unknown"]
_ANY_OBJECT, _EMPTY_OBJECT = "Record<string, unknown>", "Record<string, never>"
_KEY_LISTS = ("properties", "$ref", "allOf", "anyOf", "oneOf", "then", "else")
_MAX_DEFAULT_CHARS = 80
# Deeper than arguments may be nested, and well within Python's stack.
_MAX_DEPTH = 70


class DescriptionLimits(NamedTuple):
    """The maximum length of a tool's description and of each field's, in characters. None is no limit."""

    tool_chars: int | None = None
    field_chars: int | None = None


NO_LIMITS = DescriptionLimits()


def format_signature(
    spec: ToolSpec, *, describe_fully: bool, result: str | None = None, limits: DescriptionLimits = NO_LIMITS
) -> str:
    """Returns the tool's type aliases, its comment and its call, each on a line.

    Never raises, whatever the schemas hold.

    The comment has the description's first paragraph, or with `describe_fully` all of it. `result` is TypeScript to
    put instead of the declared result type.
    """
    prefix = spec.function.removeprefix(TOOL_PREFIX)
    arguments = _TypeFormatter(spec.parameters, f"{prefix}_", "Uint8Array | string" if spec.is_python else None, limits)
    results = _TypeFormatter(spec.returns or {}, f"{prefix}Result_", "Uint8Array" if spec.is_python else None, limits)
    parameter = arguments.format_parameter(spec.parameter_reader)
    call = f"{spec.function}({parameter}): Promise<{result or spec.result_type or results.format_root()}>"
    description = spec.description.strip()
    description = description if describe_fully else description.partition("\n\n")[0]
    comment = _format_comment(_truncate_description(description, limits.tool_chars))
    return "\n".join(filter(None, [*arguments.aliases.values(), *results.aliases.values(), comment, call]))


def _truncate_description(text: str, max_chars: int | None) -> str:
    """Truncates `text` after a sentence if that keeps a third of `max_chars`, or else after a word, and adds `…`."""
    if max_chars is None or len(text := " ".join(text.split())) <= max_chars:
        return text
    head = text[:max_chars]
    ends = (head.rfind(". ") + 1, head.rfind("。") + 1, head.rfind(" "))
    return head and head[: next((end for end in ends if end > max_chars // 3), -1)] + "…"


def _format_comment(text: str) -> str:
    text = text.encode(errors="replace").decode()  # A provider would reject a lone surrogate.
    text = " ".join(text.split()).replace("*/", "*\\/").replace("```", "'''")
    return f"/** {text} */" if text else ""


def _format_field_comment(field: object, max_chars: int | None) -> str:
    if not isinstance(field, Mapping):
        return ""
    text = _truncate_description(field["description"], max_chars) if isinstance(field.get("description"), str) else ""
    if (
        field.get("default") not in (None, "", [], {})
        and len(default := _format_literal(field["default"])) <= _MAX_DEFAULT_CHARS
    ):
        text += f" @default {default}"
    return _format_comment(text + " @deprecated" * (field.get("deprecated") is True))


def _format_literal(value: object) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return "number"
    text = json.dumps(value, ensure_ascii=False, skipkeys=True, default=str)
    return (text if text.isprintable() else json.dumps(value, skipkeys=True, default=str)).replace("```", "\\u0060" * 3)


def _simplify_union(members: Iterable[str]) -> list[str]:
    distinct = list(dict.fromkeys(members))
    return _UNKNOWN if "unknown" in distinct else [item for item in distinct if item != "never"] or ["never"]


def _parenthesize(members: list[str]) -> str:
    return members[0] if len(members) == 1 else f"({' | '.join(members)})"


class _Intersection(str):
    """`A & B`, which needs brackets before `[]`."""


class _TypeFormatter:
    """Turns one JSON Schema into TypeScript. A type is handled as the list of its union's members.

    A definition is written in place, unless it is used twice: then it gets an alias.
    """

    def __init__(self, root: Schema, prefix: str, bytes_type: str | None, limits: DescriptionLimits) -> None:
        self.aliases: dict[str, str] = {}
        self._root = root
        self._prefix = prefix
        self._bytes_type = bytes_type
        self._field_chars = limits.field_chars
        self._names: dict[str, str] = {}
        self._uses = _count_references(root)
        self._depth = 0
        self._open_aliases = 0
        # Entered since the last object or array. TypeScript refuses a type that is directly itself.
        self._unguarded: list[str] = []

    def format_root(self) -> str:
        return self._render(self._root)

    def format_parameter(self, reader: SchemaReader) -> str:
        members = self._format_members(self._root)
        if members in (_UNKNOWN, [_ANY_OBJECT], [_EMPTY_OBJECT]):
            options = reader.get_alternatives(self._root)
            if all(option.extras is False or (option.extras is None and option.has_properties) for option in options):
                return ""
            members = [_ANY_OBJECT]
        return f"args{'' if self._requires_key(self._root, ()) else '?'}: {' | '.join(members)}"

    def _requires_key(self, schema: Any, seen: tuple[int, ...]) -> bool:
        if not isinstance(schema, Mapping) or id(schema) in seen or len(seen) > 8:
            return False
        seen = (*seen, id(schema))
        parts = [keywords.resolve_reference(self._root, schema.get("$ref")), *keywords.get_list(schema, "allOf")]
        unions = filter(None, (keywords.get_list(schema, keyword) for keyword in ("anyOf", "oneOf")))
        return (
            bool(keywords.get_required(schema))
            or any(self._requires_key(part, seen) for part in parts)
            or any(all(self._requires_key(option, seen) for option in options) for options in unions)
        )

    def _render(self, schema: Any) -> str:
        return " | ".join(self._format_nested(schema))

    def _format_nested(self, schema: Any) -> list[str]:
        """Returns the type of a field or an item."""
        outer, self._unguarded = self._unguarded, []
        members = self._format_members(schema)
        self._unguarded = outer
        return members

    def _format_members(self, schema: Any) -> list[str]:
        if not isinstance(schema, Mapping) or self._depth > _MAX_DEPTH:
            return ["never"] if schema is False else _UNKNOWN
        self._depth += 1
        parts = [self._format_reference(schema["$ref"])] if isinstance(schema.get("$ref"), str) else []
        parts += map(self._format_members, keywords.get_list(schema, "allOf"))
        for options in filter(None, (keywords.get_list(schema, keyword) for keyword in ("anyOf", "oneOf"))):
            parts.append(_simplify_union(member for option in options for member in self._format_members(option)))
        parts = [part for part in parts if part != _UNKNOWN]
        parts = [part for part in parts if part != [_ANY_OBJECT]] or parts
        own = self._format_own_keywords(schema)
        self._depth -= 1
        # Beside other parts, a bare `type: "object"` says nothing, and would let any key through.
        if own != _UNKNOWN and not (
            parts and own in ([_ANY_OBJECT], [_EMPTY_OBJECT]) and not keywords.get_extras(schema)
        ):
            parts.insert(0, own)
        if len(parts) > 1:
            parts = [[_Intersection(" & ".join(map(_parenthesize, parts)))]]
        members = parts[0] if parts else _UNKNOWN
        return _simplify_union([*members, "null"]) if schema.get("nullable") is True else members

    def _format_own_keywords(self, schema: Schema) -> list[str]:
        if choices := keywords.get_choices(schema):
            return _simplify_union(map(_format_literal, choices))
        return _simplify_union(
            member for kind in keywords.get_kinds(schema) or ["unknown"] for member in self._format_kind(kind, schema)
        )

    def _format_kind(self, kind: str, schema: Schema) -> list[str]:
        if kind == "object":
            return [self._format_object(schema)]
        if kind == "array":
            return [self._format_array(schema)]
        if kind != "string":
            return ["number" if kind == "integer" else kind]
        form = "base64" if keywords.is_base64(schema) else schema.get("format")
        if form == "binary" and self._bytes_type:
            return self._bytes_type.split(" | ")
        return [f"string /* {form} */" if isinstance(form, str) and _FORMAT.fullmatch(form) else "string"]

    def _format_operand(self, schema: Any) -> str:
        members = self._format_nested(schema)
        return (
            f"({members[0]})" if len(members) == 1 and isinstance(members[0], _Intersection) else _parenthesize(members)
        )

    def _format_array(self, schema: Schema) -> str:
        first, rest = keywords.get_items(schema)
        if not first:
            return f"{self._format_operand(rest)}[]"
        minimum = schema["minItems"] if isinstance(schema.get("minItems"), int) else len(first)
        items = [
            self._render(item) if index < minimum else f"{self._format_operand(item)}?"
            for index, item in enumerate(first)
        ]
        if rest is not False:
            items.append(f"...{self._format_operand(rest)}[]")
        return f"[{', '.join(items)}]"

    def _format_object(self, schema: Schema) -> str:
        fields, extras = keywords.get_fields(schema, self._root), keywords.get_extras(schema)
        others = [
            *keywords.get_mapping(schema, "patternProperties").values(),
            *[extras] * (extras not in (None, False)),
        ]
        if not fields:
            values = _simplify_union(member for other in others or [extras] for member in self._format_nested(other))
            # An alias may refer to itself through an index signature, but not through Record.
            is_recursive = self._open_aliases and any(self._prefix in value for value in values)
            return ("{{ [key: string]: {} }}" if is_recursive else "Record<string, {}>").format(" | ".join(values))
        required = set(keywords.get_required(schema))
        written = []
        for name, field in fields.items():
            key = name if isinstance(name, str) and _IDENTIFIER.fullmatch(name) else _format_literal(str(name))
            mark = "" if name in required else "?"
            comment = _format_field_comment(field, self._field_chars)
            written.append(f"{comment} {key}{mark}: {self._render(field)}".lstrip())
        is_open_root = schema is self._root and extras is None and not any(key in schema for key in _KEY_LISTS)
        if others or is_open_root:  # TypeScript makes the named fields fit an index signature too.
            written.append("[key: string]: unknown")
        return f"{{ {'; '.join(written)} }}"

    def _format_reference(self, pointer: str) -> list[str]:
        target = keywords.resolve_reference(self._root, pointer)
        if pointer in self._unguarded:
            return _UNKNOWN
        self._unguarded.append(pointer)
        is_definition = pointer.startswith(("#/$defs/", "#/definitions/"))
        if not isinstance(target, Mapping) or "enum" in target or (is_definition and self._uses[pointer] == 1):
            members = self._format_members(target)
        else:
            members = [self._names.get(pointer) or self._define_alias(pointer, target)]
        self._unguarded.pop()
        return members

    def _define_alias(self, pointer: str, target: Schema) -> str:
        name = stem = self._prefix + re.sub(r"\W", "_", pointer.rpartition("/")[2], flags=re.ASCII)
        number = 1
        while name in self.aliases:
            name = f"{stem}{(number := number + 1)}"
        self._names[pointer], self.aliases[name] = name, ""
        self._open_aliases += 1
        self.aliases[name] = f"type {name} = {' | '.join(self._format_members(target))}"
        self._open_aliases -= 1
        return name


def _count_references(root: Schema) -> Counter[str]:
    uses: Counter[str] = Counter()
    waiting: list[Any] = [root]
    while waiting:
        node = waiting.pop()
        if isinstance(node, dict) and isinstance(node.get("$ref"), str):
            uses[node["$ref"]] += 1
        waiting += [item for item in (node.values() if isinstance(node, dict) else node) if type(item) in (dict, list)]
    return uses
