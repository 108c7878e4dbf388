"""Parses a call's arguments within their limits, and creates the event that delivers its result."""

import itertools
import json
import re
from typing import Any

from jsrepl.runtime.steps.events import Event
from jsrepl.runtime.tools import exact_json
from jsrepl.runtime.tools.call_result import CallResult

# Each value costs the host up to 80 bytes, however few it took to write.
MAX_ARGUMENT_VALUES = 2_000_000
# Checkpointers and validators recurse.
MAX_ARGUMENT_DEPTH = 64

_STRINGS = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
_NUMBER_SHAPES = bytes.maketrans(b"123456789[, -\n", b"000000000:::::")
_LONG_INTEGER = b":" + b"0" * 16


def parse_arguments(text: bytearray) -> list[Any]:
    """Raises ValueError for too many values or for text that is not a list, and RecursionError for too much depth."""

    def count_values(data: bytes | bytearray) -> int:
        return sum(map(data.count, b",[{"))

    might_be_too_many = len(text) > MAX_ARGUMENT_VALUES and count_values(text) > MAX_ARGUMENT_VALUES
    if might_be_too_many and count_values(_STRINGS.sub(b"", text)) > MAX_ARGUMENT_VALUES:
        raise ValueError(f"they hold more than {MAX_ARGUMENT_VALUES:,} values. Send them in parts")
    arguments = exact_json.loads(text)
    if not isinstance(arguments, list):
        raise ValueError("they are not a list")
    if text.count(b"[") + text.count(b"{") > MAX_ARGUMENT_DEPTH:
        for _, kinds in itertools.islice(exact_json.iterate_levels(arguments), MAX_ARGUMENT_DEPTH + 1, None):
            if kinds & {dict, list}:
                raise RecursionError
    return arguments


def create_result_event(call_id: int, result: CallResult, memory_limit: int) -> Event:
    """Returns the event that delivers `result` without loss."""
    kind: str
    kind, payload = result
    if len(payload) > memory_limit:
        message = f"The result has {len(payload):,} characters, more than this REPL's memory holds. Ask for less."
        kind, payload = CallResult.from_error("RangeError", message, ran=True)
    if not payload.isascii():
        try:
            payload.encode()
        except UnicodeEncodeError:  # A lone surrogate crosses only when escaped.
            kind, payload = ("json", json.dumps(payload)) if kind == "text" else (kind, _escape_surrogates(payload))
    if kind == "json" and (
        exact_json.BYTES_MARK in payload
        or "NaN" in payload
        or "Infinity" in payload
        # Backwards is several times faster, since a forward search stops to compare at every digit.
        or (b":" + payload.encode()).translate(_NUMBER_SHAPES).rfind(_LONG_INTEGER) >= 0
    ):
        kind = "exact"
    return kind, call_id, payload


def _escape_surrogates(json_text: str) -> str:
    return json_text.encode(errors="backslashreplace").decode()
