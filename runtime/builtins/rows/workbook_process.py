"""The script that converts one sheet of a workbook to JSON, with python-calamine. workbooks.py runs it.

It is a process of its own, under a memory limit, because calamine allocates a sheet's whole rectangle, and a copy of a
shared string for each cell. A 5 kB file, which code can write, would otherwise take gigabytes or abort the host.

Standard input has the options as one line of JSON, and then the workbook. Standard output has the rows, or with exit
code `REFUSAL_EXIT_CODE` a message that continues the file's path. It imports nothing of jsrepl, to start quickly.
"""

__lazy_modules__ = ["html", "python_calamine", "xml.etree.ElementTree"]

import datetime
import html
import io
import json
import math
import posixpath
import re
import sys
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import fromstring

import python_calamine

REFUSAL_EXIT_CODE = 3

_HEAP_BYTES_PER_CELL = 16
_WORKBOOK_PART, _RELATIONSHIPS_PART = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
# A cell's address, its other attributes, its formula, and its value if that is 0.
_FORMULA_CELL = (
    rb'<c r="([A-Z]{1,3})(\d{1,7})"([^<>]*+)>\s*+<f\b[^<>]*?(?:/>|>([^<]*+)</f>)\s*+(?:<v ?/>|<v>(0?)</v>)?\s*+</c>'
)


class _RefusalError(Exception):
    """The workbook cannot be read as asked."""


class _Package:
    """The XML parts of an .xlsx file, for what calamine does not read. It is empty for the other formats."""

    def __init__(self, file: io.BytesIO, memory_limit: int) -> None:
        self._file = file
        self._members: dict[str, zipfile.ZipInfo] = {}
        if file.getvalue().startswith(b"PK"):
            self._archive = zipfile.ZipFile(file)
            _check_expansion(sum(member.file_size for member in self._archive.infolist()), memory_limit)
            self._members = {item.filename.replace("\\", "/").lower(): item for item in self._archive.infolist()}

    def _read_part(self, name: str) -> bytes:
        return self._archive.read(member) if (member := self._members.get(name.lower())) else b""

    def _find_related_part(self, attribute: str, suffix: str) -> str:
        """Returns the target of the workbook's relationship whose `attribute` is, or ends in, `/suffix`."""
        for relationship in fromstring(self._read_part(_RELATIONSHIPS_PART) or b"<a/>"):
            if relationship.get(attribute, "").rpartition("/")[2] == suffix:
                return posixpath.normpath(posixpath.join("/xl", relationship.get("Target", ""))).lstrip("/")
        return ""

    def add_standard_part_names(self) -> None:
        """Copies renamed parts to the names that calamine expects. Without the styles, dates would be numbers."""
        for kind in ("styles", "sharedStrings") if _WORKBOOK_PART in self._members else ():
            name = f"xl/{kind}.xml"
            if name.lower() not in self._members and (xml := self._read_part(self._find_related_part("Type", kind))):
                with zipfile.ZipFile(self._file, "a") as archive:
                    archive.writestr(name, xml)

    def find_uncalculated_formulas(self, sheet_name: str) -> dict[int, list[tuple[int, str]]]:
        """Returns, by row index, the column index and the text of each formula that has no saved value."""
        formulas: dict[int, list[tuple[int, str]]] = defaultdict(list)
        workbook_xml, sheet_xml = self._read_part(_WORKBOOK_PART), b""
        for sheet in fromstring(workbook_xml or b"<a/>").iterfind(".//{*}sheet"):
            if sheet.get("name") == sheet_name:
                relationship_id = next(value for key, value in sheet.items() if key.endswith("}id"))
                sheet_xml = self._read_part(self._find_related_part("Id", relationship_id))
        if not re.search(rb"<f[ />]", sheet_xml):
            return formulas
        # XlsxWriter saves 0 for every formula, and asks the spreadsheet to calculate when it opens the file.
        are_zeros_placeholders = b'fullCalcOnLoad="1"' in workbook_xml
        for letters, line, attributes, formula, zero in re.findall(_FORMULA_CELL, sheet_xml):
            if are_zeros_placeholders if zero else b't="str"' not in attributes:  # That type's empty value is "".
                column = sum((letter - ord("@")) * 26**power for power, letter in enumerate(reversed(letters))) - 1
                text = f"#NOT CALCULATED ={html.unescape(formula.decode())}".removesuffix(" =")
                formulas[int(line) - 1].append((column, text))
        return formulas


def _convert_workbook(data: bytes, sheet_name: str | None, max_row_count: int | None, memory_limit: int) -> str:
    """Returns the sheet as a JSON array of rows, one to a line, up to `max_row_count` rows that are not empty."""
    file = io.BytesIO(data)
    package = _Package(file, memory_limit)
    package.add_standard_part_names()
    file.seek(0)
    sheet = _select_sheet(python_calamine.load_workbook(file), sheet_name)
    encode = json.JSONEncoder(ensure_ascii=False, check_circular=False, default=_format_cell).encode
    lines, char_count, remaining_row_count = [], 0, max_row_count or math.inf
    for cells in _iterate_rows(sheet, package.find_uncalculated_formulas(sheet.name)):
        lines.append(encode(cells))
        char_count += len(lines[-1])
        _check_expansion(max(char_count, len(lines) * sheet.width * _HEAP_BYTES_PER_CELL), memory_limit)
        if cells and not (remaining_row_count := remaining_row_count - 1):
            break
    return f"[{',\n'.join(lines)}]"


def _check_expansion(size: int, memory_limit: int) -> None:
    if size > memory_limit:
        raise _RefusalError(
            f"expands to more than {memory_limit / 2**20:g} MB, the limit for a workbook. Query it with a tool."
        )


def _select_sheet(workbook: python_calamine.CalamineWorkbook, name: str | None) -> python_calamine.CalamineSheet:
    def load_sheet(title: str) -> python_calamine.CalamineSheet:
        try:
            return workbook.get_sheet_by_name(title, load_merged_cells=True)
        except python_calamine.MergedCellsNotSupported:
            return workbook.get_sheet_by_name(title, load_merged_cells=False)

    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == python_calamine.SheetTypeEnum.WorkSheet]
    if name is None:
        visible = [sheet.name for sheet in sheets if sheet.visible == python_calamine.SheetVisibleEnum.Visible]
        with_data = (sheet for sheet in map(load_sheet, visible) if sheet.height)
        if (first := next(with_data, None)) is None and visible:
            return load_sheet(visible[0])
        if first and next(with_data, None) is None:
            return first
    elif matches := [sheet.name for sheet in sheets if sheet.name.casefold() == name.casefold()]:
        return load_sheet(matches[0])
    cause = "has several sheets" if name is None else f"has no sheet {name!r}"
    titles = json.dumps([sheet.name for sheet in sheets], ensure_ascii=False)
    raise _RefusalError(f"{cause}. Pass one of {titles} as `sheet`.")


def _iterate_rows(
    sheet: python_calamine.CalamineSheet, formulas: dict[int, list[tuple[int, str]]]
) -> Iterator[list[Any]]:
    """Yields each row from column A to its last value, with `formulas` and vertical merges applied.

    Both would read as empty cells. A merged number stays in one row, so that a sum counts it once.
    """
    merges = defaultdict(list)
    try:
        for (first_row, column), (last_row, _) in sheet.merged_cell_ranges:
            merges[first_row].append((column, last_row))
    except python_calamine.MergedCellsNotSupported:
        pass
    padding: list[Any] = [None] * (sheet.start or (0, 0))[1]
    merged: dict[int, tuple[int, str]] = {}  # By column index, the last row index and the text.
    rows = sheet.iter_rows(preserve_errors=True, empty_as_none=True)
    for index in range(max(sheet.end[0] if sheet.end else -1, *formulas, -1) + 1):
        cells = padding + [_convert_number(cell) if type(cell) is float else cell for cell in next(rows, ())]
        for column, text in formulas.get(index, ()):
            _set_cell(cells, column, text)
        while cells and cells[-1] in (None, ""):
            cells.pop()
        if cells and merged:
            merged = {column: item for column, item in merged.items() if item[0] >= index}
            for column, (_, text) in merged.items():
                _set_cell(cells, column, text)
        for column, last_row in merges.get(index, ()):
            if column < len(cells) and isinstance(cells[column], str):
                merged[column] = last_row, cells[column]
        yield cells


def _set_cell(cells: list[Any], column: int, text: str) -> None:
    cells.extend([None] * (column + 1 - len(cells)))
    cells[column] = text


def _convert_number(number: float) -> float | None:
    if number.is_integer() and abs(number) < 2**53:
        return int(number)
    return number if math.isfinite(number) else None


def _format_cell(cell: datetime.date | datetime.time | datetime.timedelta | python_calamine.CellError) -> str:
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat().removesuffix("T00:00:00")
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(round(abs(cell.total_seconds())), 60)
        return f"{'-' if cell.days < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return cell.value


def _main() -> int:
    options = json.loads(sys.stdin.buffer.readline())
    process_memory_limit = options.pop("process_memory_limit")
    if sys.platform != "win32":
        import resource

        for kind, limit in ((resource.RLIMIT_DATA, process_memory_limit), (resource.RLIMIT_CORE, 0)):
            if not 0 <= resource.getrlimit(kind)[0] <= limit:
                resource.setrlimit(kind, (limit, limit))
    try:
        output, exit_code = _convert_workbook(sys.stdin.buffer.read(), **options), 0
    except _RefusalError as error:
        output, exit_code = str(error), REFUSAL_EXIT_CODE
    except python_calamine.PasswordError:
        output, exit_code = "is encrypted with a password, so it cannot be read.", REFUSAL_EXIT_CODE
    except Exception as error:  # A damaged file fails in the zip reader, the XML parser or calamine.
        if isinstance(error, MemoryError) or "Cell limit exceeded" in str(error):
            raise
        output, exit_code = f"is damaged, or is not a workbook ({error!s:.200}).", REFUSAL_EXIT_CODE
    sys.stdout.buffer.write(output.encode())
    return exit_code


if __name__ == "__main__":
    sys.exit(_main())
