"""The two steps of `writeRows`: rows become text, which reviewers see, and for .xlsx that text becomes a workbook."""

__lazy_modules__ = ["xlsxwriter", "xml.etree.ElementTree", "zipfile"]

import csv
import datetime
import io
import itertools
import json
import math
import operator
import posixpath
import re
import zipfile
from collections.abc import Iterable
from typing import Any
from xml.etree.ElementTree import fromstring

import xlsxwriter  # type: ignore[import-untyped]

from jsrepl.runtime.builtins.file_text import FileError
from jsrepl.runtime.builtins.rows.formula_escapes import escape_formula
from jsrepl.runtime.limits import MIB
from jsrepl.runtime.tools.arguments import BadArgumentsError
from jsrepl.runtime.tools.names import find_closest_name

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_JSON_EXTENSIONS = (".jsonl", ".ndjson", ".json")
# Excel's limits. It keeps 15 digits of a number.
_MAX_SHEET_ROWS, _MAX_SHEET_COLUMNS, _MAX_CELL_CHARS, _MAX_EXACT_INTEGER = 2**20, 2**14, 2**15 - 1, 10**15 - 1
# Rows with keys of their own would otherwise make a table that grows with the square of their number.
_MAX_CELLS = 4_000_000
_MAX_SHEETS = 1000
_SHEET_NAME = re.compile(r"(?!')[^][:*?/\\\0-\x1f]{1,31}(?<!')")
_SHEETS_ADVICE = (
    "writeRows replaces the whole file, so pass every sheet in one call: writeRows(path, {A: rowsA, B: rowsB})."
)
# The key of the object that runtime/js/host/rows.js sends for a Date.
_DATE_TAG = "$jsreplDate"
# Excel has no earlier date, and counts a 29 February 1900 that did not exist.
_MIN_DATE = "1900-03-01"
_DATE_FORMAT, _DATETIME_FORMAT = "yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss"

_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, check_circular=False, separators=(",", ":")).encode


def serialize_rows(path: str, rows: list[Any] | dict[str, list[Any]], columns: list[str] | None) -> str:
    """Returns the text of the file. Raises BadArgumentsError.

    For .xlsx it is a JSON array of rows or, if `rows` maps sheet names to rows, a JSON object of such arrays.
    """
    extension = posixpath.splitext(path.lower())[1]
    if extension not in (*_SEPARATORS, *_JSON_EXTENSIONS, ".xlsx"):
        raise BadArgumentsError(
            f"writeRows takes a path that ends in .csv, .tsv, .jsonl, .json or .xlsx; got {path!r}."
        )
    tables = list(rows.values()) if isinstance(rows, dict) else [rows]
    for table in tables:
        _check_rows(table, columns)
    if extension not in _JSON_EXTENSIONS:
        _check_cell_count(tables, columns)
    try:
        if isinstance(rows, dict):
            _check_sheet_names(rows)
            sheets = (f"{_to_json(name)}: {_format_sheet(items, columns)}" for name, items in rows.items())
            return f"{{{','.join(sheets)}}}\n"
        if extension in _JSON_EXTENSIONS:
            selected = rows if columns is None else [{name: row.get(name) for name in columns} for row in rows]
            if extension == ".json":
                return _format_json_array(selected)
            return "".join(f"{_to_json(row)}\n" for row in selected)
        if extension == ".xlsx":
            return _format_sheet(rows, columns)
        text = io.StringIO(newline="")
        writer = csv.writer(text, delimiter=_SEPARATORS[extension], lineterminator="\n")
        writer.writerows(map(_convert_text_cell, cells) for cells in _build_table(rows, columns))
        return text.getvalue()
    except BadArgumentsError:
        raise
    except TypeError:
        raise BadArgumentsError("writeRows cannot write bytes. Convert them to text, as with toBase64().") from None
    except ValueError:
        raise BadArgumentsError(
            f"writeRows cannot write NaN or Infinity to '{path}'. Correct the calculation, or replace them with null."
        ) from None


def is_sheet_name(name: object) -> bool:
    """Returns whether Excel accepts `name` for a sheet."""
    return isinstance(name, str) and bool(_SHEET_NAME.fullmatch(name))


def _check_sheet_names(sheets: dict[str, Any]) -> None:
    if not 1 <= len(sheets) <= _MAX_SHEETS:
        raise BadArgumentsError(f"writeRows takes 1 to {_MAX_SHEETS:,} sheets; got {len(sheets):,}.")
    seen = set()
    for name in sheets:
        if not is_sheet_name(name):
            raise BadArgumentsError(
                f"A sheet's name has 1 to 31 characters, without []:*?/\\; got {name!r:.100}. Rename that key."
            )
        if name.lower() in seen:
            raise BadArgumentsError(f"Sheet names must differ in more than case; got {name!r} twice. Rename one key.")
        seen.add(name.lower())


def _check_rows(rows: list[Any], columns: list[str] | None) -> None:
    row_type = list if rows and type(rows[0]) is list and columns is None else dict
    for index, row in enumerate(rows):
        if type(row) is not row_type:
            raise BadArgumentsError(
                f"writeRows takes rows that are all objects, or all arrays without `columns`; row {index} is "
                f"{row!r:.100}."
            )
    if rows and columns:
        keys = set().union(*rows)
        for name in columns:
            if name not in keys:
                hint = f" Did you mean {suggestion!r}?" if (suggestion := find_closest_name(name, keys)) else ""
                raise BadArgumentsError(f"No row has the key {name!r}, which writeRows' `columns` names.{hint}")


def _list_column_names(rows: list[Any], columns: list[str] | None) -> list[str] | None:
    """Returns the header, or None for rows that are arrays."""
    if columns is None and not (rows and type(rows[0]) is dict):
        return None
    return columns or list(dict.fromkeys(itertools.chain.from_iterable(rows)))


def _check_cell_count(tables: list[list[Any]], columns: list[str] | None) -> None:
    sizes = [(len(rows), len(_list_column_names(rows, columns) or ())) for rows in tables]
    if sum(itertools.starmap(operator.mul, sizes)) > _MAX_CELLS:
        row_counts, key_counts = zip(*sizes, strict=True)
        raise BadArgumentsError(
            f"These {sum(row_counts):,} rows have {max(key_counts):,} distinct keys, which makes more than "
            f"{_MAX_CELLS:,} cells. Write .jsonl, or only some `columns`."
        )


def _build_table(rows: list[Any], columns: list[str] | None) -> Iterable[Iterable[Any]]:
    """Returns the header and each row's cells. Rows that are arrays get no header."""
    if (names := _list_column_names(rows, columns)) is None:
        return rows
    return itertools.chain([names], (map(row.get, names) for row in rows))


def _format_sheet(rows: list[Any], columns: list[str] | None) -> str:
    return _format_json_array(list(map(_convert_sheet_cell, cells)) for cells in _build_table(rows, columns))


def _format_json_array(items: Iterable[object]) -> str:
    return f"[{',\n'.join(map(_to_json, items))}]\n"


def _convert_text_cell(value: Any) -> object:
    if type(value) is str:
        return escape_formula(value)
    if value is None or type(value) is int or (type(value) is float and math.isfinite(value)):
        return value
    return _to_json(value)


def _convert_sheet_cell(value: Any) -> object:
    if type(value) is dict and value.keys() == {_DATE_TAG} and type(text := value[_DATE_TAG]) is str:
        # A year outside 0 to 9999 starts with a sign, which sorts before every digit.
        return {"date": text} if text >= _MIN_DATE else text
    is_text = isinstance(value, dict | list) or (type(value) is int and abs(value) > _MAX_EXACT_INTEGER)
    return _to_json(value) if is_text else value


def check_replaceable(path: str, existing: bytes | None, error: object, sheet_name: str) -> None:
    """Raises FileError if writing the one sheet `sheet_name` to `path` could delete another.

    `existing` and `error` are the result of downloading `path`.
    """
    if existing == b"" or error == "file_not_found":
        return
    if existing is None:
        raise FileError(f"Cannot check '{path}' for sheets other than {sheet_name!r} ({error}). {_SHEETS_ADVICE}")
    try:
        with zipfile.ZipFile(io.BytesIO(existing)) as archive, archive.open("xl/workbook.xml") as part:
            names = [sheet.get("name", "").lower() for sheet in fromstring(part.read(MIB)).iterfind(".//{*}sheet")]
    except Exception:  # An encrypted or damaged workbook fails in the zip reader, a decompressor or the XML parser.
        names = []
    if names != [sheet_name.lower()]:
        raise FileError(
            f"'{path}' exists, and writing only the sheet {sheet_name!r} would delete its other content, so nothing "
            f"was written. {_SHEETS_ADVICE}"
        )


def build_workbook(content: str, sheet_name: str | None) -> bytes:
    """Returns an .xlsx file with the rows that `serialize_rows` gave. Raises FileError."""
    sheets = _parse_sheets(content, sheet_name or "Sheet1")
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as workbook:
        formats = {text: workbook.add_format({"num_format": text}) for text in (_DATE_FORMAT, _DATETIME_FORMAT)}
        for name, rows in sheets.items():
            _write_sheet(workbook.add_worksheet(name), rows, formats)
    return file.getvalue()


def _write_sheet(sheet: Any, rows: list[list[Any]], date_formats: dict[str, Any]) -> None:
    column_widths: dict[int, int] = {}

    def write_date(row_index: int, column_index: int, value: datetime.datetime) -> object:
        text = _DATE_FORMAT if value.time() == datetime.time.min else _DATETIME_FORMAT
        column_widths[column_index] = max(column_widths.get(column_index, 0), len(text) + 1)
        return sheet.write_datetime(row_index, column_index, value, date_formats[text])

    # `write` would turn some strings into formulas and links.
    writers = {
        str: sheet.write_string,
        bool: sheet.write_boolean,
        int: sheet.write_number,
        float: sheet.write_number,
        datetime.datetime: write_date,
    }
    for row_index, cells in enumerate(rows):
        for column_index, cell in enumerate(cells):
            if cell is not None and writers[type(cell)](row_index, column_index, cell):
                raise FileError(
                    f"The cell in row {row_index + 1} and column {column_index + 1} exceeds Excel's limits: "
                    f"{_MAX_SHEET_ROWS:,} rows, {_MAX_SHEET_COLUMNS:,} columns and {_MAX_CELL_CHARS:,} characters "
                    "in a cell. Write .csv or .jsonl."
                )
    # Excel shows ### for a date that is wider than its column.
    for column_index, width in column_widths.items():
        sheet.set_column(column_index, column_index, width)


def _parse_date_cell(value: dict[str, Any]) -> object:
    """Returns the time in UTC for `{"date": iso}`, and any other object unchanged. Raises ValueError."""
    if value.keys() != {"date"} or type(value["date"]) is not str:
        return value
    parsed = datetime.datetime.fromisoformat(value["date"])
    return parsed.astimezone(datetime.UTC).replace(tzinfo=None) if parsed.tzinfo else parsed


def _parse_sheets(content: str, default_name: str) -> dict[str, list[list[Any]]]:
    try:
        parsed = json.loads(content, parse_constant=str, object_hook=_parse_date_cell)
        sheets = parsed if type(parsed) is dict else {default_name: parsed}
        _check_sheet_names(sheets)
        if all(map(_is_table, sheets.values())):
            return sheets
    except BadArgumentsError, ValueError, OverflowError, RecursionError:
        pass
    raise FileError("A reviewer or middleware left content that is not a JSON array of rows, so it was not written.")


def _is_table(rows: object) -> bool:
    if type(rows) is not list or not set(map(type, rows)) <= {list}:
        return False
    return not {dict, list} & set(map(type, itertools.chain.from_iterable(rows)))
