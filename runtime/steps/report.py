"""Parses a worker's report of one step. A malformed report counts as a crash."""

import json
from typing import Any, NamedTuple

from jsrepl.runtime.steps.events import CellAbortedError

# The start of a text, how many characters are left out, and its end.
type Excerpt = tuple[str, int, str]
# Function name, the cell's number or the module's name, line, column.
type Frame = tuple[str, int | str, int, int]

NO_TEXT: Excerpt = ("", 0, "")
# Parsing JSON costs memory for each value, however short. Timers and clock readings come nowhere near this many.
_MAX_CONTAINERS = 100_000


class Thrown(NamedTuple):
    """An error as the guest describes it."""

    type: str
    message: Excerpt
    cause: Excerpt | None
    frames: list[Frame]
    properties: Excerpt | None
    # For "not a function": a built-in threw it, about an argument.
    in_built_in: bool
    # For "not a function": the line on which a string lacked a method, the method, the string's start and its length.
    string_call: tuple[int, str, str, int] | None


class Unhandled(NamedTuple):
    """The cell's rejected promises that nothing has handled so far: how many, and the first few."""

    total: int
    first: list[Thrown]


class Ending(NamedTuple):
    """How a cell ended: its printed value, or what it threw."""

    text: Excerpt
    thrown: Thrown | None
    notes: list[str]
    # What replay must reproduce.
    outcome: str
    hints: list[str]


class Report(NamedTuple):
    """What happened in one step: the calls and timers asked for, new output, and the cell's end if it came."""

    calls: list[tuple[str, bytearray]]
    timers: list[int]
    # What the guest read from the clock and, as strings, the facts that it looked up.
    clock: list[int | str]
    output: Excerpt | None
    settled: bool
    ending: Ending | None
    attachment: bytearray | None
    # None when they are as last reported.
    unhandled: Unhandled | None
    # Whether a null was thrown that no code is known to have thrown, which may indicate a full heap.
    has_unexplained_null: bool
    # The UUIDs that the cell generated and that occur in the arguments of `calls`.
    uuids: list[str]
    # The open calls that lost a race, once the cell has its value.
    losers: list[int]


_decode_json = json.JSONDecoder().raw_decode


def read_report(data: bytes | bytearray, max_chars: int) -> Report:
    first_line, *lines = bytearray(data).split(b"\n") if isinstance(data, bytes) else data.split(b"\n")
    try:
        if first_line.count(b"[") + first_line.count(b"{") > _MAX_CONTAINERS + 8 * max_chars:
            raise ValueError
        fields = _decode_json(first_line.decode())[0]
        names = _check_list(str, fields["calls"])
        timers = _check_list(int, fields["timers"]) if "timers" in fields else []
        if len(timers) % 2 or len(lines) - len(names) not in (0, 1):
            raise ValueError
        return Report(
            list(zip(names, lines, strict=False)),
            timers,
            _check_list(int, fields["clock"], str) if "clock" in fields else [],
            _read_excerpt(fields["output"]) if "output" in fields else None,
            fields.get("settled") is True,
            _read_ending(fields["result"]) if "result" in fields else None,
            lines[-1] if len(lines) > len(names) else None,
            _read_unhandled(fields["unhandled"]) if "unhandled" in fields else None,
            fields.get("strayNull") is True,
            _check_list(str, fields["uuids"]) if "uuids" in fields else [],
            _check_list(int, fields["losers"]) if "losers" in fields else [],
        )
    except ValueError, TypeError, LookupError, AttributeError, RecursionError:
        raise CellAbortedError(
            "WorkerCrashed", "its report was malformed, as when a cell changes a built-in prototype"
        ) from None


def _check_list(kind: type, value: Any, *other_kinds: type) -> list[Any]:
    if type(value) is not list or (value and not set(map(type, value)) <= {kind, *other_kinds}):
        raise TypeError
    return value


def _check_tuple(kinds: tuple[type, ...], value: Any) -> Any:
    if tuple(map(type, value)) != kinds:
        raise TypeError
    return tuple(value)


def _read_excerpt(value: Any) -> Excerpt:
    excerpt: Excerpt = _check_tuple((str, int, str), value)
    return excerpt


def _read_ending(fields: Any) -> Ending:
    notes = _check_list(str, fields["notes"])[:20]
    hints = _check_list(str, fields.get("hints", []))[:20]
    outcome = f"{fields['threw']} {fields['variables']}"
    if "error" not in fields:
        return Ending(_read_excerpt(fields["text"]), None, notes, outcome, hints)
    return Ending(NO_TEXT, _read_thrown(fields["error"]), notes, outcome, hints)


def _read_unhandled(fields: Any) -> Unhandled:
    return Unhandled(_check_list(int, [fields["count"]])[0], list(map(_read_thrown, fields["first"][:10])))


def _read_frame(value: Any) -> Frame:
    frame: Frame = _check_tuple((str, str if type(value[1]) is str else int, int, int), value)
    return frame


def _read_thrown(error: Any) -> Thrown:
    return Thrown(
        str(error["type"]),
        _read_excerpt(error["message"]),
        _read_excerpt(error["cause"]) if "cause" in error else None,
        list(map(_read_frame, error.get("frames", [])[:64])),
        _read_excerpt(error["properties"]) if "properties" in error else None,
        error.get("inBuiltIn") is True,
        _check_tuple((int, str, str, int), error["stringCall"]) if "stringCall" in error else None,
    )
