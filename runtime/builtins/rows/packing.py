"""Packs rows into a result for the guest, and refuses more of them than its heap can hold.

A table goes as a result of kind `rows`, which runtime/js/host/rows.js unpacks. Its first line is a JSON array of the
columns' names, or `{"names": [...], "note": "..."}` with a note for the reply. If `names` is null, the rest is one
JSON array of rows.

Each further line is a block of rows, as a JSON array with one of these for each column:

    [1, null, "a"]                          its values
    "|a|b|c"                                its strings, each after a separator that is in none of them
    {"values": "|a|b", "picks": [0, 1, 0]}  its distinct values, in either form, and each row's index among them

So names are stored once, and rows share equal strings. A string from `split` also takes less heap than one from JSON.
"""

import itertools
import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from jsrepl.runtime.builtins.file_text import FileError
from jsrepl.runtime.builtins.rows.request import RowsRequest
from jsrepl.runtime.limits import MIB
from jsrepl.runtime.tools.call_result import CallResult

_CELLS_PER_BLOCK = 40_000  # Larger blocks share more strings, but no longer fit in the processor's cache.
_MIN_ROWS_PER_BLOCK = 32
# What QuickJS takes for an object, for each of its properties, and for a string besides its characters.
_OBJECT_BYTES, _PROPERTY_BYTES, _STRING_BYTES = 104, 19, 56
_SEPARATORS = "|~^`\x1f"

_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def pack_table(
    request: RowsRequest, columns: dict[str, int], width: int, rows: Iterator[list[Any]], notes: list[str]
) -> CallResult:
    """Packs `rows` as a table. Raises FileError.

    `columns` gives each name's index among a row's `width` cells. Iterating over `rows` may add to `notes`.
    """
    lines, count, heap = [], 0, 0
    rows_per_block = max(_CELLS_PER_BLOCK // (width + 1), _MIN_ROWS_PER_BLOCK)
    # One flat list, since a list for each row would keep Python's garbage collector busy for longer than the parser.
    while cells := list(itertools.chain.from_iterable(itertools.islice(rows, rows_per_block))):
        packed, strings = zip(*(_pack_column(cells[index::width]) for index in columns.values()), strict=True)
        lines.append(f"[{','.join(packed)}]")
        count += len(cells) // width
        heap += len(cells) // width * (_OBJECT_BYTES + _PROPERTY_BYTES * len(columns)) + sum(strings) * _STRING_BYTES
        heap += 2 * len(lines[-1])  # The packed text, and the characters of the strings in it.
        if heap > request.memory_limit:
            raise _create_too_many_rows_error(request, count * request.memory_limit // heap)
    names = list(columns)
    head = {"names": names, "note": _join_notes(request, notes)} if notes else names
    return CallResult("rows", "\n".join([_to_json(head), *lines]))


def pack_values(request: RowsRequest, rows: Iterator[str], notes: list[str]) -> CallResult:
    """Packs rows that share no columns, each given as JSON. Iterating may add to `notes`. Raises FileError."""
    retained, heap = [], 0
    for row in rows:
        retained.append(row)
        heap += (
            _OBJECT_BYTES + _PROPERTY_BYTES * row.count(",") + 2 * _STRING_BYTES * row.count('",') + len(row) * 3 // 2
        )
        if heap > request.memory_limit:
            raise _create_too_many_rows_error(request, len(retained))
    array = f"[{','.join(retained)}]"
    if notes:
        return CallResult("rows", f"{_to_json({'names': None, 'note': _join_notes(request, notes)})}\n{array}")
    return CallResult("json", array)


def _join_notes(request: RowsRequest, notes: list[str]) -> str:
    return " ".join([f"readRows('{request.path}'):", *notes])


def _create_too_many_rows_error(request: RowsRequest, fitting: int) -> FileError:
    # A third leaves room for the last part while the next is built, and for what the cell makes of them.
    limit = int(float(f"{max(1, fitting // 3):.1g}"))
    return FileError(
        f"The rows of '{request.path}' do not fit in the REPL's {request.memory_limit / MIB:g} MB of memory. Read it "
        f"in parts, as in readRows(path, {{offset: {request.offset}, limit: {limit}}}), or only some `columns`."
    )


def _pack_column(cells: Sequence[Any]) -> tuple[str, int]:
    """Returns the JSON of a column, and the number of strings that the guest creates for it."""
    try:
        text = "".join(cells)
    except TypeError:  # A sheet's column, with numbers or gaps.
        return _to_json(cells), sum(type(cell) is str for cell in cells)
    separator = next((separator for separator in _SEPARATORS if separator not in text), None)

    def encode_strings(strings: Collection[str]) -> str:
        return _to_json(separator + separator.join(strings) if separator else list(strings))

    distinct = dict.fromkeys(cells)
    if 4 * len(distinct) > 3 * len(cells):
        return encode_strings(cells), len(cells)
    indexes = dict(zip(distinct, map(str, itertools.count()), strict=False))
    return f'{{"values":{encode_strings(distinct)},"picks":[{",".join(map(indexes.__getitem__, cells))}]}}', len(
        distinct
    )
