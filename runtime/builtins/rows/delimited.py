"""Reads the rows of CSV and TSV text, with Python's csv reader."""

import csv
import dataclasses
import functools
import importlib.util
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from jsrepl.runtime.builtins.file_text import MAX_FILE_BYTES, FileError, iterate_lines
from jsrepl.runtime.builtins.rows.formula_escapes import has_formula_escapes, unescape_formula
from jsrepl.runtime.builtins.rows.request import SAMPLE_ROWS, NumberedRow, RowsRequest
from jsrepl.runtime.limits import MIB

_SEPARATORS = ",;\t|"
# Excel reads, and some exports write, a first line that names the separator.
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
# These start with the quote, which is quick to search for, and then look behind it for the start of a TSV cell.
_OPENING_QUOTE = re.compile(r'"(?<![^\t\r\n]")')
_QUOTED_CELL = re.compile(rf'{_OPENING_QUOTE.pattern}(?:[^"\t\r\n]|"")*+"(?![^\t\r\n])')


def read_delimited_records(
    request: RowsRequest, text: str, notes: list[str], *, tabs_first: bool
) -> Iterator[NumberedRow]:
    """Returns the rows that are not empty, and adds to `notes` if it takes quotes for ordinary characters.

    Raises FileError, now for an ambiguous separator, and during iteration for unpaired or ambiguous quotes.
    """
    stated = _SEPARATOR_LINE.match(text)
    skipped = max(request.header_line - 1, 1 if stated else 0)
    head = list(itertools.islice(iterate_lines(text[:MIB]), skipped, None))
    separator = request.separator or (stated and stated[1])
    if not separator:
        separator = "\t" if tabs_first and "\t" in text[:MIB] else _find_separator(request, head)
    if separator == "\t" and request.quote is None and _has_literal_quotes(request, text, skipped):
        request = dataclasses.replace(request, quote=False)
        notes.append("Its quotes do not enclose cells, so they were read as ordinary characters.")
    # In `a, "b, c"` the space belongs to the separator, if the first row and most others have it.
    spaces = [cells[1][0] == " " for cells in _parse_sample(request, head, separator) if any(cells[1:2])]
    is_spaced = any(spaces[:1]) and 2 * sum(spaces) > len(spaces)
    records = _parse_records(
        request, itertools.islice(iterate_lines(text), skipped, None), skipped, separator, is_spaced
    )
    if has_formula_escapes(text):
        return ((line, list(map(unescape_formula, cells))) for line, cells in records)
    return records


@functools.cache
def _load_csv_module() -> Any:
    """Returns an instance of the csv reader's module that is ours alone, since its limit on a cell's size is global to
    it.
    """
    spec = importlib.util.find_spec("_csv")
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MAX_FILE_BYTES)
    return module


def _create_reader(request: RowsRequest, lines: Iterable[str], separator: str, **options: bool) -> Any:
    quoting = csv.QUOTE_NONE if request.quote is False else csv.QUOTE_MINIMAL
    return _load_csv_module().reader(lines, delimiter=separator, quoting=quoting, **options)


def _parse_records(
    request: RowsRequest, lines: Iterator[str], skipped: int, separator: str, is_spaced: bool
) -> Iterator[NumberedRow]:
    reader = _create_reader(request, lines, separator, skipinitialspace=is_spaced, strict=True)
    # Many programs write TSV with no quoting, so that a quote is a character like any other.
    may_be_unquoted = separator == "\t" and request.quote is None
    first = line = skipped + 1
    try:
        for cells in reader:
            next_line = first + reader.line_num
            if may_be_unquoted and next_line > line + 1 and _spans_whole_rows(cells):
                raise FileError(
                    f"A quote on line {line} of '{request.path}' would join lines {line} to {next_line - 1} into one "
                    "row, but each of them is a whole row. Pass {quote: false} if quotes are ordinary characters in "
                    "this file, or {quote: true} if they enclose cells."
                )
            if cells and (cells[0].strip() or any(map(str.strip, cells))):
                yield line, cells
            line = next_line
    except _load_csv_module().Error as error:
        raise FileError(
            f"The quotes of the row on line {line} of '{request.path}' do not pair up ({error}). If quotes are "
            f"ordinary characters, pass {{quote: false}}. If its separator is not {separator!r}, pass `separator`."
        ) from None


def _has_literal_quotes(request: RowsRequest, text: str, skipped: int) -> bool:
    """Returns whether TSV `text` is a consistent table only if its quotes are ordinary characters."""
    # One quoted cell shows that the writer may quote, so an unpaired quote may be damage.
    if not _OPENING_QUOTE.search(text) or _QUOTED_CELL.search(text):
        return False

    def iterate_table_lines() -> Iterator[str]:
        """Yields the lines other than titles, footers and empty ones."""
        return (line for line in itertools.islice(iterate_lines(text), skipped, None) if "\t" in line or '"' in line)

    tab_counts = {line.count("\t") for line in iterate_table_lines()}
    if len(tab_counts) != 1 or tab_counts == {0}:
        return False
    try:
        widths = set(map(len, _create_reader(request, iterate_table_lines(), "\t", strict=True)))
    except _load_csv_module().Error:
        return True
    return widths != {tab_counts.pop() + 1}


def _spans_whole_rows(cells: list[str]) -> bool:
    """Returns whether the lines of a multi-line TSV record each have as many cells as the record."""
    tab_counts = {line.count("\t") for line in iterate_lines("\t".join(cells)) if line.strip("\r\n")}
    return len(cells) > 1 and tab_counts == {len(cells) - 1}


def _parse_sample(request: RowsRequest, head: list[str], separator: str) -> list[list[str]]:
    return list(itertools.islice(filter(any, _create_reader(request, head, separator)), SAMPLE_ROWS))


def _find_separator(request: RowsRequest, head: list[str]) -> str:
    """Returns the one that splits the most rows into the same number of cells. A file of one column gets a comma."""
    scores = {}
    for separator in _SEPARATORS:
        rows = _parse_sample(request, head, separator)
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        # A wrong separator leaves quotes inside cells.
        is_clean = not any(f'{other}"' in cell for cells in rows for cell in cells for other in _SEPARATORS)
        # The first row may be a title, unless the call names it as the header.
        if widths and (len(rows[0]) > 1 or (2 * widths.total() >= len(rows) and not request.header_line)):
            scores[separator] = (max(widths.values()), is_clean)
    best = [separator for separator, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        raise FileError(
            f"'{request.path}' could be split at {' or at '.join(map(repr, best))}. Pass one as `separator`."
        )
    return best[0] if best else ","
