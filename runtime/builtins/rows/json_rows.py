"""Reads the rows of a JSON array and of JSON Lines."""

import json
import re
from collections.abc import Iterator
from typing import Any

from jsrepl.runtime.builtins.file_text import FileError, iterate_lines
from jsrepl.runtime.builtins.rows.header import create_missing_column_error
from jsrepl.runtime.builtins.rows.request import RowsRequest

_ARRAY_START = re.compile(r"\s*\[")
_JSON_ADVICE = "Read any other JSON document with JSON.parse(await readFile(path))."
_MAX_LISTED_LINES = 10
_MAX_PREVIEW_CHARS = 80

_to_json = json.JSONEncoder(ensure_ascii=False).encode


def select_json_objects(request: RowsRequest, text: str, notes: list[str]) -> Iterator[str]:
    """Yields the JSON of each selected object, of an array or of JSON Lines, and adds skipped lines to `notes`."""
    if request.separator is not None or request.header is not True:
        raise FileError(f"'{request.path}' is JSON, which has no `separator` or `header`. Leave them out.")
    unseen, example = set(request.columns or ()), None
    is_array = _ARRAY_START.match(text)
    for row, line in _iterate_array_items(request, text) if is_array else _iterate_json_lines(request, text, notes):
        example = example or row
        if request.columns is None:
            yield line or _to_json(row)
        else:
            unseen.difference_update(row)
            yield _to_json({name: row[name] for name in request.columns if name in row})
    if unseen and example:
        raise create_missing_column_error(request, min(unseen), list(example))


def _iterate_array_items(request: RowsRequest, text: str) -> Iterator[tuple[dict[str, Any], str]]:
    # The host parses the whole array, which takes it several times the text's size.
    if len(text) > request.memory_limit // 2:
        raise FileError(f"'{request.path}' is a JSON array too large for the REPL's memory. Query it with a tool.")
    try:
        items = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FileError(f"'{request.path}' is not one valid JSON array: {error}.") from None
    for index, item in request.select_rows(enumerate(items)):
        if not isinstance(item, dict):
            raise FileError(f"Item {index} of the array in '{request.path}' is not an object. {_JSON_ADVICE}")
        yield item, ""


def _iterate_json_lines(request: RowsRequest, text: str, notes: list[str]) -> Iterator[tuple[dict[str, Any], str]]:
    """Yields each selected object with its own text, which saves serializing it again."""
    filled = ((number, line) for number, line in enumerate(iterate_lines(text), 1) if not line.isspace())
    if request.skip_invalid:
        yield from _iterate_valid_lines(request, filled, notes)
        return
    for index, (number, line) in enumerate(request.select_rows(filled), request.offset):
        if isinstance(row := _parse_line(line), dict):
            yield row, line.strip()
        elif index and _is_unfinished(line):
            notes.append(f"The last line, {number}, is incomplete and was skipped: {line[:_MAX_PREVIEW_CHARS]!r}.")
        else:
            advice = "To skip invalid lines and get a note that lists them, pass {skipInvalid: true}."
            if index == 0:
                advice = f"readRows takes an array of objects, or one object a line. {advice} {_JSON_ADVICE}"
            raise FileError(f"Line {number} of '{request.path}' is not a JSON object ({row}). {advice}")


def _iterate_valid_lines(
    request: RowsRequest, lines: Iterator[tuple[int, str]], notes: list[str]
) -> Iterator[tuple[dict[str, Any], str]]:
    """Yields the selected objects. Invalid lines count towards neither `offset` nor `limit`."""
    skipped: list[int] = []

    def parse_lines() -> Iterator[tuple[dict[str, Any], str]]:
        for number, line in lines:
            if isinstance(row := _parse_line(line), dict):
                yield row, line.strip()
            else:
                skipped.append(number)

    yield from request.select_rows(parse_lines())
    if skipped:
        listed = ", ".join(map(str, skipped[:_MAX_LISTED_LINES]))
        ellipsis = ", …" if len(skipped) > _MAX_LISTED_LINES else ""
        notes.append(f"Skipped {len(skipped):,} invalid line(s): {listed}{ellipsis}.")


def _parse_line(line: str) -> dict[str, Any] | str:
    """Returns the object on `line`, or the reason why it has none."""
    try:
        row = json.loads(line)
    except json.JSONDecodeError as error:
        return f"{error.msg.removesuffix(' at')} at column {error.pos + 1}"
    except (ValueError, RecursionError) as error:
        return str(error)
    return row if isinstance(row, dict) else "it is another kind of value"


def _is_unfinished(line: str) -> bool:
    """Returns whether `line` starts an object that the end of the file interrupts."""
    if line.endswith(("\n", "\r")) or not line.lstrip().startswith("{"):
        return False
    try:
        json.JSONDecoder().raw_decode(line.lstrip())
    except (ValueError, RecursionError) as error:
        return isinstance(error, json.JSONDecodeError)
    return False  # A complete object precedes the invalid text.
