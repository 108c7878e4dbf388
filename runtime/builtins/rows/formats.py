"""The two steps of `readRows`, for each format that it reads."""

import json
import posixpath
import re

from jsrepl.runtime.builtins.file_text import (
    COMPRESSED_EXTENSIONS,
    WORKBOOK_EXTENSIONS,
    FileError,
    decode_file,
    decompress_file,
)
from jsrepl.runtime.builtins.rows.delimited import read_delimited_records
from jsrepl.runtime.builtins.rows.header import read_header
from jsrepl.runtime.builtins.rows.json_rows import select_json_objects
from jsrepl.runtime.builtins.rows.packing import pack_table, pack_values
from jsrepl.runtime.builtins.rows.request import RowsRequest
from jsrepl.runtime.builtins.rows.workbooks import extract_sheet_text, read_sheet_records
from jsrepl.runtime.tools.call_result import CallResult

_JSON_EXTENSIONS = (".jsonl", ".ndjson", ".json")
_UNSUPPORTED_EXTENSIONS = (".numbers", ".parquet", ".zip", ".tar", ".tgz")
_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"')
# The first bytes of a UTF-8 sequence that the end of the file interrupts.
_PARTIAL_CHARACTER = re.compile(rb"(?:[\xc2-\xdf]|[\xe0-\xef][\x80-\xbf]?|[\xf0-\xf4][\x80-\xbf]{0,2})\Z")

_to_json = json.JSONEncoder(ensure_ascii=False).encode


def extract_table_text(request: RowsRequest, data: bytes) -> str:
    """Decompresses and decodes `data`. A workbook's sheet also becomes text. Raises FileError."""
    extension = _get_extension(request.path)
    if extension in _UNSUPPORTED_EXTENSIONS:
        raise FileError(
            f"readRows cannot read {extension} files. It reads CSV, TSV, JSON, JSON Lines, .xlsx, .xls and .ods, "
            "also gzipped."
        )
    data = decompress_file(request.path, data, request.memory_limit)
    if extension in WORKBOOK_EXTENSIONS:
        return extract_sheet_text(request, data)
    if request.sheet is not None:
        raise FileError(f"'{request.path}' is not a workbook, so it has no sheets. Leave out `sheet`.")
    if request.encoding is None and data.startswith(b'{"') and (partial := _PARTIAL_CHARACTER.search(data[-3:])):
        # JSON Lines that is being written. Its last line stays invalid, so that the reply reports it.
        data = data.removesuffix(partial[0]) + "\N{REPLACEMENT CHARACTER}".encode()
    text = decode_file(request.path, data, request.encoding)
    if text[:64].lstrip().lower().startswith(("<!doctype html", "<html", "<?xml")):
        raise FileError(f"'{request.path}' is HTML or XML, not a table that readRows can read. Use readFile.")
    if "\0" in text[:4]:
        raise FileError(f"'{request.path}' has NUL bytes. If it is UTF-16 text, pass {{encoding: \"utf-16le\"}}.")
    return text


def parse_table(request: RowsRequest, text: str) -> CallResult:
    """Parses `text`, and returns the selected rows. Raises FileError."""
    extension = _get_extension(request.path)
    is_sheet = extension in WORKBOOK_EXTENSIONS
    notes: list[str] = []
    if not is_sheet and (extension in _JSON_EXTENSIONS or _JSON_START.match(text)):
        return pack_values(request, select_json_objects(request, text, notes), notes)
    if request.skip_invalid:
        raise FileError(f"`skipInvalid` is for JSON Lines, and '{request.path}' is not. Leave it out.")
    if is_sheet:
        records = read_sheet_records(request, text)
    else:
        records = read_delimited_records(request, text, notes, tabs_first=extension in (".tsv", ".tab"))
    if request.header is False:
        return pack_values(request, (_to_json(cells) for _, cells in request.select_rows(records)), notes)
    header, records = read_header(request, records, notes, is_sheet=is_sheet)
    rows = header.check_rows(request.select_rows(records))
    return pack_table(request, header.columns, header.width, rows, notes)


def _get_extension(path: str) -> str:
    stem, extension = posixpath.splitext(path.lower())
    return posixpath.splitext(stem)[1] if extension in COMPRESSED_EXTENSIONS else extension
