"""Validates a value against a JSON Schema, and reports only what is certainly wrong: keys, enum values or types."""

__lazy_modules__ = ["pydantic_core"]

import functools
import itertools
import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pydantic_core import SchemaError, SchemaValidator

from jsrepl.runtime.tools.schemas.alternatives import Alternative, SchemaReader

type Path = tuple[str | int, ...]

_KINDS = {dict: "object", list: "array", str: "string", int: "number", float: "number", bool: "boolean"}
BOOLEAN_WORDS = {
    **dict.fromkeys(["true", "yes", "on", "t", "y", "1"], True),
    **dict.fromkeys(["false", "no", "off", "f", "n", "0"], False),
}
_MAX_LISTED_CHOICES = 30


class ValidationIssue(NamedTuple):
    """One thing that is wrong, and where in the value."""

    path: Path
    expected: Any  # The keys that are known there, or words for the value that belongs there.


def deduplicate_issues(issues: list[ValidationIssue]) -> Iterator[ValidationIssue]:
    """Returns the first few issues. One that repeats in the items of a list is included once."""
    by_keys = {tuple(part for part in issue.path if isinstance(part, str)): issue for issue in reversed(issues)}
    # Finding the closest name is slow, and an object may have a million wrong keys.
    return itertools.islice(reversed(by_keys.values()), 50)


class _Validator:
    """Validates a value. Where the schema has alternatives, it reports the issues of the closest one."""

    checks_scalars = False

    def __init__(self, reader: SchemaReader, partial: bool) -> None:
        self._alternatives = reader.get_alternatives
        self._partial = partial
        # Unions within unions would otherwise take exponential time.
        self._seen: dict[tuple[int, int], list[ValidationIssue]] = {}

    def find_issues(self, schema: Any, value: Any, is_root: bool = False) -> list[ValidationIssue]:
        options = self._alternatives(schema)
        if len(options) == 1:
            return self._validate_against(options[0], value, is_root)
        key = id(schema), id(value)
        if key not in self._seen:
            tried = (
                self._validate_against(option, value, is_root)
                for option in select_alternatives(options, value, self._partial)
            )
            self._seen[key] = min(tried, key=len)
        return self._seen[key]

    def _validate_against(self, option: Alternative, value: Any, is_root: bool) -> list[ValidationIssue]:
        issues = self._find_own_issues(option, value, is_root)
        for key, member in value.items() if type(value) is dict else enumerate(value) if type(value) is list else ():
            if self.checks_scalars or type(member) in (dict, list):
                schema = get_member_schema(option, key)
                if not isinstance(schema, bool | None) and (inner := self.find_issues(schema, member)):
                    issues += [ValidationIssue((key, *issue.path), issue.expected) for issue in inner]
        return issues

    def _find_own_issues(self, option: Alternative, value: Any, is_root: bool) -> list[ValidationIssue]:
        raise NotImplementedError


class KeyValidator(_Validator):
    """Finds keys that the schema does not take."""

    def _find_own_issues(self, option: Alternative, value: Any, is_root: bool) -> list[ValidationIssue]:
        if type(value) is not dict or value.keys() <= option.fields.keys():
            return []
        # `"properties": {}` is how a function without parameters is described.
        if option.takes_any_key and not (is_root and option.extras is None and option.has_properties):
            return []
        unknown = (key for key in value if key not in option.fields and _find_pattern(option, key) is None)
        return [ValidationIssue((key,), option.fields) for key in unknown]


class EnumValidator(_Validator):
    """Finds values outside their enum."""

    checks_scalars = True

    def _find_own_issues(self, option: Alternative, value: Any, is_root: bool) -> list[ValidationIssue]:
        if type(value) not in _KINDS or (self._partial and type(value) in (dict, list)) or _is_in_enum(option, value):
            return []
        choices = ", ".join(map(_format_value, option.choices[:_MAX_LISTED_CHOICES]))
        return [ValidationIssue((), f"must be one of {choices}; got {_format_value(value)}")]


class ValueValidator(EnumValidator):
    """Also finds missing keys, and values that could not be coerced to their type."""

    def _find_own_issues(self, option: Alternative, value: Any, is_root: bool) -> list[ValidationIssue]:
        # Many servers take null for "not given" without saying so.
        if type(value) not in _KINDS:
            return []
        if option.kinds and not any(_might_be(kind, value) for kind in option.kinds):
            return [
                ValidationIssue((), f"must be of type {' or '.join(sorted(option.kinds))}; got {_format_value(value)}")
            ]
        if issues := super()._find_own_issues(option, value, is_root):
            return issues
        missing = [name for name in option.required if name not in value] if type(value) is dict else []
        # Servers fill in a default even where they call the key required.
        return [ValidationIssue((name,), "is missing") for name in missing if not _has_default(option.fields.get(name))]


def _has_default(schema: object) -> bool:
    return isinstance(schema, dict) and "default" in schema


def _format_value(value: object) -> str:
    text = json.dumps(value, default=str, ensure_ascii=False) if type(value) not in (dict, list) else ""
    return text[:60] + "…" * (len(text) > 60) or f"an {_KINDS[type(value)]}"


def _might_be(kind: str, value: object) -> bool:
    own = _KINDS[type(value)]
    if own == kind or {own, kind} & {"object", "array", "null"}:
        return own == kind
    if kind == "number" and isinstance(value, str):
        try:
            float(value)
        except ValueError:
            return False
    return kind != "boolean" or str(value).lower() in BOOLEAN_WORDS


def _is_in_enum(option: Alternative, value: object) -> bool:
    return not option.choices or value in option.choices or str(value) in map(str, option.choices)


def select_alternatives(options: list[Alternative], value: Any, partial: bool) -> list[Alternative]:
    """Returns the alternatives that match the value's kind and tags, and whose required keys it has."""
    kind = _KINDS.get(type(value))
    candidates = [option for option in options if not option.kinds or kind in option.kinds]
    if kind in ("string", "number"):  # "12" may be meant for the number beside an enum of words.
        candidates += [option for option in options if any(_might_be(item, value) for item in option.kinds - {kind})]
    if kind == "object":
        candidates = [option for option in candidates if _tags_agree(option, value)] or candidates
        if not partial:
            candidates = [
                option for option in candidates if all(name in value for name in option.required)
            ] or candidates
    return candidates or options


def _tags_agree(option: Alternative, value: dict[str, Any]) -> bool:
    for name, member in value.items():
        field = option.fields.get(name)
        if isinstance(field, dict) and type(member) in (str, int, bool):
            choices = [field["const"]] if "const" in field else field.get("enum")
            if isinstance(choices, list) and member not in choices:
                return False
    return True


def get_member_schema(option: Alternative, key: str | int) -> Any:
    """Returns the schema of a field or an item."""
    if isinstance(key, int):
        return option.get_item_schema(key)
    if key in option.fields:
        return option.fields[key]
    pattern = _find_pattern(option, key)
    return option.extras if pattern is None else option.patterns[pattern]


def _find_pattern(option: Alternative, key: str) -> str | None:
    """Returns the first of `patternProperties` that may match."""
    return next((pattern for pattern in option.patterns if _compile_pattern(pattern)(key)), None)


@functools.lru_cache(maxsize=256)
def _compile_pattern(pattern: str) -> Callable[[str], bool]:
    """Compiles `pattern` with Pydantic's linear-time engine. With `re`, a key from a cell could backtrack for ever."""
    try:
        return SchemaValidator({"type": "str", "pattern": pattern}).isinstance_python
    except SchemaError:
        return lambda _: True
