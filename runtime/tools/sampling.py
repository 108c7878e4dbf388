"""Parses enough of a JSON text to infer its type, in constant time."""

__lazy_modules__ = ["pydantic_core"]

import json
import re
from typing import Any

from pydantic_core import from_json

_HEAD_CHARS = 32_768
_TAIL_CHARS = 2048
_NEXT_KEY = re.compile(r',\s*(?="[^"\\]*"\s*:)')
_DECODER = json.JSONDecoder()
_EXACT_BYTES = re.compile("\x01[^\x01]*\x01?")

BYTES = "\x01"  # What stands in a sample where exact JSON has bytes.


class PartialObject(dict[str, Any]):
    """An object that was read only in part, so it may have other keys."""


class _StringPrefix(str):
    """The part of a string that was read."""


def sample_json(text: str) -> list[Any]:
    """Returns a list of the one value that the text holds, or an empty list if it is not JSON.

    Of a long text, the value has the items that come first, and the fields that follow them at the top level.
    """
    try:
        head = _replace_bytes(text[:_HEAD_CHARS])
        if text.startswith(BYTES) or (len(text) <= _HEAD_CHARS and not isinstance(text, _StringPrefix)):
            return [json.loads(head)]
        value = _parse_prefix(head.lstrip())
    except ValueError, RecursionError:
        return []
    if isinstance(value, dict) and not isinstance(text, _StringPrefix):
        value.update(_parse_trailing_fields(text[-_TAIL_CHARS:]))
    return [value]


def _replace_bytes(text: str) -> str:
    return _EXACT_BYTES.sub(r'"\\u0001"', text) if BYTES in text else text


def _parse_prefix(head: str) -> Any:
    try:
        _DECODER.raw_decode(head)
    except ValueError:
        return _drop_truncated_item(from_json(head.encode(errors="replace"), allow_partial="trailing-strings"))
    raise ValueError("Other text follows the first value, as in JSON Lines.")


def _drop_truncated_item(value: Any) -> Any:
    """Drops the item in which the text ended, where whole ones come before it. Otherwise marks it as cut."""
    if isinstance(value, list) and value:
        return value[:-1] or [_drop_truncated_item(value[0])]
    if isinstance(value, dict):
        return PartialObject(value | {key: _drop_truncated_item(value[key]) for key in list(value)[-1:]})
    return _StringPrefix(value) if isinstance(value, str) else value


def _parse_trailing_fields(tail: str) -> dict[str, Any]:
    """Returns what follows the rows in `{"rows": [...], "next_cursor": "a"}`."""
    for comma in _NEXT_KEY.finditer(tail):
        try:
            fields: dict[str, Any] = json.loads("{" + _replace_bytes(tail[comma.end() :]))
        except ValueError, RecursionError:
            continue
        return fields
    return {}
