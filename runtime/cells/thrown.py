"""Builds the error for an exception or an unhandled rejection, with positions in the cell's source."""

__lazy_modules__ = ["jsrepl.transpile.cell.callees"]

import dataclasses
import functools
import re
from collections.abc import Callable, Sequence

from jsrepl.runtime.result import NO_FILES, CellError, truncate
from jsrepl.runtime.steps.report import Ending, Frame, Thrown, Unhandled
from jsrepl.transpile import CompiledCell, TranspileError, compile_cell
from jsrepl.transpile.cell.callees import find_callees, find_method_receiver
from jsrepl.transpile.excerpt import format_source_excerpt

_LINE_BREAK = re.compile(r"\r\n|[\n\r\u2028\u2029]")
_MISSING_BUILT_IN = re.compile(r"(readFile|readRows|writeFile|writeRows|listFiles|task|llm) is not defined")
# The texts of QuickJS and of the guest, which stored cells freeze.
_NEEDS_FILES = re.compile(r"^(?:readFile|readRows|writeFile|writeRows|listFiles) is not defined$|has no readFile")
_MAX_FRAMES = 5
_MAX_OTHER_REJECTIONS = 3
_NOTHING_HANDLED = (
    "Nothing awaited or caught this rejected promise, and the cell ran on. Await each async call; for a list, write "
    "`await Promise.all(items.map(async …))`."
)


class ErrorWriter:
    """Builds the errors of one cell. `find_source` returns a cell's text by number, or None after compaction."""

    def __init__(self, cell_number: int, find_source: Callable[[int], str | None]) -> None:
        self._cell_number = cell_number
        self._find_source = functools.cache(find_source)
        self._try_compile = functools.cache(_try_compile)

    def build_ending_error(self, ending: Ending, unhandled: Unhandled | None, limit: int) -> CellError:
        """Returns the error of a cell that threw, or that has its value and an unhandled rejection."""
        if ending.thrown:
            return self.append_unhandled(self._build_error(ending.thrown, limit), unhandled, displayed=ending.thrown)
        assert unhandled
        first = unhandled.first[0]
        error = self.append_unhandled(
            _append_lines(self._build_error(first, limit), _NOTHING_HANDLED), unhandled, displayed=first
        )
        value = truncate(ending.text, limit)
        return error if value == "undefined" else _append_lines(error, f"The cell's value: {value}")

    def append_unhandled(
        self, error: CellError, unhandled: Unhandled | None, displayed: Thrown | None = None
    ) -> CellError:
        """Adds a line for each different rejection, other than the one that `error` shows."""
        if unhandled is None:
            return error
        lines: dict[str, None] = {}
        for thrown in unhandled.first:
            if thrown != displayed:
                other = self._build_error(thrown, 300)
                position = other.details.partition("\n")[0].strip() if thrown.frames else ""
                lines[f"Unhandled rejection: {other.type}: {other.message} {position}".rstrip()] = None
        listed = list(lines)[:_MAX_OTHER_REJECTIONS]
        if unhandled.total > len(listed) + (displayed in unhandled.first):
            listed.append(f"In all, {unhandled.total:,} rejections went unhandled.")
        return _append_lines(error, *listed)

    def _build_error(self, thrown: Thrown, limit: int) -> CellError:
        lines: list[str] = []
        position: tuple[int | None, int | None] = (None, None)
        has_excerpt = False
        for name, origin, line, column in _select_frames(thrown.frames, self._cell_number):
            if isinstance(origin, str):
                lines.append(_format_frame(name, f"{origin[:200]}:{line}"))
                continue
            source = self._find_source(origin)
            source_lines = _LINE_BREAK.split(source.removeprefix("\ufeff")) if source is not None else []
            if source is None or not 1 <= line <= len(source_lines):
                lines.append(_format_frame(name or "a function", "an earlier cell"))
                continue
            compiled = self._try_compile(source)
            column = compiled.to_source_column(line, column) if compiled else 1
            is_own = origin == self._cell_number
            lines.append(_format_frame(name, f"{'cell' if is_own else f'earlier cell {origin}'}:{line}:{column}"))
            if not has_excerpt:
                lines.append(format_source_excerpt(source_lines[line - 1], column))
                has_excerpt = True
            if is_own and position[0] is None:
                position = (line, column)
        if thrown.properties:
            lines.append(f"Properties: {truncate(thrown.properties, 300)}")
        if thrown.cause:
            lines.append(f"Caused by: {truncate(thrown.cause, 300)}")
        message = truncate(thrown.message, limit)
        code = NO_FILES if _NEEDS_FILES.search(message) else None
        if message == "not a function":
            message = self._describe_non_function(thrown) or message
        elif missing := _MISSING_BUILT_IN.fullmatch(message):
            lines.append(f"This REPL has no {missing[1]}. `Object.keys(tools)` lists what code can call.")
        elif message.startswith("too many arguments in function call"):
            lines.append("Spread fewer items: use a loop, reduce or concat.")
        return CellError(truncate(thrown.type, 100), message, *position, truncate("\n".join(lines), 2000), code)

    def _describe_non_function(self, thrown: Thrown) -> str | None:
        _, origin, line, column = thrown.frames[0] if thrown.frames else ("", "", 0, 0)
        source = None if isinstance(origin, str) else self._find_source(origin)
        compiled = self._try_compile(source) if source else None
        if not compiled:
            return None
        offset = compiled.to_source_offset(line, column)
        if thrown.string_call and not thrown.in_built_in:
            lookup_line, method, start, length = thrown.string_call
            if receiver := find_method_receiver(compiled.unit, offset, method, lookup_line):
                preview = f"a string of {length:,} characters that starts with {truncate(start, 300)}"
                return f"{receiver}.{method} is not a function: {receiver} is {preview}"
        callees = find_callees(compiled.unit, offset)[:3]
        if not callees:
            return None
        named = " or ".join(callees)
        return f"an argument of {named} is not a function" if thrown.in_built_in else f"{named} is not a function"


def _try_compile(source: str) -> CompiledCell | None:
    try:
        return compile_cell(source)
    except TranspileError:  # Another version of jsrepl accepted it.
        return None


def _format_frame(name: str, position: str) -> str:
    return f"    at {name} ({position})" if name else f"    at {position}"


def _append_lines(error: CellError, *lines: str) -> CellError:
    return dataclasses.replace(error, details="\n".join([error.details, *lines]).lstrip("\n"))


def _select_frames(frames: Sequence[Frame], cell_number: int) -> list[Frame]:
    distinct = list(dict.fromkeys(frames))
    displayed = distinct[:_MAX_FRAMES]
    own = next((frame for frame in distinct if frame[1] == cell_number), None)
    return displayed if own is None or own in displayed else [*displayed, own]
