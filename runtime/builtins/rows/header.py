"""Finds the row that names a table's columns, and checks that the other rows fit it."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from jsrepl.runtime.builtins.file_text import FileError
from jsrepl.runtime.builtins.rows.cell_kinds import (
    are_names,
    classify_cell,
    format_row_preview,
    has_text_over_number,
    is_filled,
)
from jsrepl.runtime.builtins.rows.footer import skip_footer
from jsrepl.runtime.builtins.rows.request import SAMPLE_ROWS, NumberedRow, RowsRequest
from jsrepl.runtime.builtins.rows.stacked_tables import refuse_stacked_tables
from jsrepl.runtime.tools.names import find_closest_name

_AS_ARRAYS = "{header: false} gives each row as an array of its cells"
_IDENTIFIER = re.compile(r"[a-z_][\w .]*")
_TOTAL_LABEL = re.compile(r"\s*(?:grand |sub)?(?:totals?|sum):?\s*", re.IGNORECASE)
_LISTED_COLUMNS = 40


@dataclass(frozen=True)
class Header:
    """The columns of a table."""

    path: str
    columns: dict[str, int]  # The position of each column that code gets.
    width: int  # How many cells a row has.
    unnamed: list[int]  # Positions with no name and, at the top, no values.
    notes: list[str]  # What the reply says of the choice of header, and of rows that may not be data.
    is_sheet: bool  # A sheet's rows end at their last value, so they may be short.

    def check_rows(self, records: Iterator[NumberedRow]) -> Iterator[list[Any]]:
        """Yields the cells of each row. Raises FileError for one that has more or fewer than the header."""
        width, unnamed = self.width, self.unnamed
        line, cells = 0, list[Any]()
        for line, cells in records:
            if self.is_sheet:
                cells.extend([None] * (width - len(cells)))
            if len(cells) != width or (unnamed and any(is_filled(cells[index]) for index in unnamed)):
                raise FileError(
                    f"The row on line {line} of '{self.path}' has {len(cells)} cell(s), but the header names "
                    f"{width - len(unnamed)}. For ragged rows, {_AS_ARRAYS}. If the header is on another line, pass "
                    "{header: line}; if the separator is wrong, `separator`; if quotes are ordinary characters, "
                    "{quote: false}; to stop above a footer, `limit`."
                )
            yield cells
        if _TOTAL_LABEL.fullmatch(str(next(filter(is_filled, cells), ""))):
            self.notes.append(f"The last row, on line {line}, looks like a total: {format_row_preview(cells)}.")


def read_header(
    request: RowsRequest, records: Iterator[NumberedRow], notes: list[str], *, is_sheet: bool
) -> tuple[Header, Iterator[NumberedRow]]:
    """Returns the header, and the rows below it. Both add to `notes`. Raises FileError."""
    sample = list(itertools.islice(records, SAMPLE_ROWS))
    header_row = None
    if isinstance(request.header, list):
        cells: list[Any] = request.header
    elif request.header_line and not (sample and sample[0][0] == request.header_line):
        raise FileError(f"Line {request.header_line} of '{request.path}' is empty, so it cannot be the header.")
    elif sample:
        position = 0 if request.header_line else _count_titles(request, sample)
        if not request.header_line:
            _check_is_whole_header(request, sample[position:])
            notes += _describe_header(sample, position)
        header_row, sample = sample[position], sample[position + 1 :]
        cells = header_row[1]
    else:
        cells = request.columns or []
    names = ["" if cell is None else str(cell).strip() for cell in cells]
    rows = [cells for _, cells in sample]

    if is_sheet:
        width = max(map(len, [names, *rows]))
    else:
        # Rows and header may differ in the separators that they end with.
        usual = Counter(map(len, rows)).most_common(1)[0][0] if rows else len(names)
        is_padding = not any(names[usual:]) and not any(any(cells[len(names) :]) for cells in rows)
        width = usual if is_padding else len(names)
    used = {index for cells in rows for index, cell in enumerate(cells) if is_filled(cell)}
    names = [*names, *[""] * (width - len(names))][:width]
    names = [name or (f"column{index + 1}" if index in used else "") for index, name in enumerate(names)]
    unnamed = [index for index, name in enumerate(names) if not name]
    records = itertools.chain(sample, records)
    if header_row and len(cells) > 1:
        records = refuse_stacked_tables(request, header_row, records, notes, is_sheet=is_sheet)
    if width > 1:
        records = skip_footer(header_row, sample, records, notes, is_sheet=is_sheet)
    return Header(request.path, _select_columns(request, names), width, unnamed, notes, is_sheet), records


def _describe_header(sample: list[NumberedRow], position: int) -> list[str]:
    """Returns a note if the header at `position` has rows above it, or nothing shows that it is not data."""
    line, cells = sample[position]
    used = f"The header is line {line}, {format_row_preview(cells)}"
    if line > 1:
        skipped = f", and the {position} row(s) above it were skipped" if position else ""
        return [f"{used}{skipped}. To use another, pass {{header: line}}."]
    if not _is_evident_header(sample):
        return [f"{used}. If that line is data, pass the names as {{header: [...]}}."]
    return []


def _is_evident_header(table: list[NumberedRow]) -> bool:
    """Returns whether the first row has text over a column of numbers or dates, or identifiers over other text."""
    header, *rows = (cells for _, cells in table)
    are_identifiers = all(_IDENTIFIER.fullmatch(str(cell).strip()) for cell in header if is_filled(cell))
    for name, *column in itertools.zip_longest(header, *rows):
        values = [cell for cell in column if classify_cell(cell) != "none"]
        if values and classify_cell(name) == "text":
            if 2 * sum(classify_cell(cell) != "text" for cell in values) > len(values):
                return True
            if are_identifiers and not any(_IDENTIFIER.fullmatch(str(cell).strip()) for cell in values):
                return True
    return False


def create_missing_column_error(request: RowsRequest, name: str, names: list[str]) -> FileError:
    hint = f" Did you mean {suggestion!r}?" if (suggestion := find_closest_name(name, names)) else ""
    listed = json.dumps(names[:_LISTED_COLUMNS], ensure_ascii=False)
    return FileError(f"'{request.path}' has no column {name!r}.{hint} It has {listed}.")


def _count_titles(request: RowsRequest, sample: list[NumberedRow]) -> int:
    """Returns how many rows stand above the header. Raises FileError when they could as well be part of the table.

    A title is a lone cell, or any row much narrower than the table that an empty row sets apart from it.
    """
    counts = [sum(map(is_filled, cells)) for _, cells in sample]
    maximum = max(counts)
    count = next(index for index, filled in enumerate(counts) if filled == maximum or filled > max(2, maximum / 2))
    is_set_apart = count > 0 and sample[count][0] > sample[count - 1][0] + 1
    if not (is_set_apart and count + 1 < len(sample) and are_names(sample[count][1])):
        count = next((index for index, filled in enumerate(counts) if filled > 1), 0)
    # `,a` is how a data frame with an index and one column starts.
    if count == 1 and maximum == 2 and len(sample[0][1]) == 2 and not is_filled(sample[0][1][0]):
        return 0
    if count == 0:
        return 0
    (title_line, title), (line, cells) = sample[count - 1 : count + 1]
    could_be_one_column = len(title) == 1 and maximum == 2 and line == title_line + 1
    # One word directly above rows of text may as well be the only name of a header.
    is_one_word = line == title_line + 1 and len(" ".join(str(cell) for cell in title if is_filled(cell)).split()) == 1
    could_be_header = is_one_word and not _is_evident_header(sample[count:])
    if could_be_one_column or could_be_header or count + 1 == len(sample) or not are_names(cells[:2]):
        raise _create_ambiguous_header_error(request, sample[0], sample[count])
    return count


def _check_is_whole_header(request: RowsRequest, table: list[NumberedRow]) -> None:
    """Raises FileError if the table's first row could be data, part of a preamble, or half of a header."""
    if len(table) < 2:
        return
    (line, header), (_, second) = table[:2]
    # Short rows over a full row of names may be a preamble, or the groups of a header in two rows.
    counts = [sum(map(is_filled, cells)) for _, cells in table]
    _, full = table[position := counts.index(max(counts))]
    # A data frame's index has no name, but a header seldom lacks any other.
    lacks_name = position == 1 and any(
        is_filled(below) and not is_filled(top) for top, below in itertools.zip_longest(header[1:], full[1:])
    )
    if position and (max(counts[:position]) + 1 < counts[position] or lacks_name) and are_names(full):
        raise _create_ambiguous_header_error(request, table[0], table[position])

    # A year over numbers, or a date over numbers, is a name. A date over dates is not.
    kinds = [
        (classify_cell(top), classify_cell(below).replace("year", "number"))
        for top, below in zip(header, second, strict=False)
    ]
    if not has_text_over_number(header, second) and any(
        top == below and top in ("number", "date") for top, below in kinds
    ):
        raise FileError(
            f"Line {line} of '{request.path}' looks like data: {format_row_preview(header)}. "
            "If the file has no header, name its columns, as in "
            f'{{header: ["id", "date"]}}; {_AS_ARRAYS}. If that line is the header, pass {{header: {line}}}.'
        )

    # The last of the rows that have only names.
    last = sum(1 for _ in itertools.takewhile(lambda row: are_names(row[1]), table[1:]))
    if 0 < last < len(table) - 2 and table[last][0] - line == last:
        last_line = table[last][0]
        for top, *below in itertools.zip_longest(*(cells for _, cells in table[last:])):
            found = [kind for kind in map(classify_cell, below) if kind != "none"]
            if classify_cell(top) == "text" and len(found) > 1 and "text" not in found:
                raise FileError(
                    f"Line {last_line} of '{request.path}' has text over numbers, so it may be a row of the header: "
                    f"{format_row_preview(table[last][1])}. "
                    f"Pass {{header: {last_line}}} to use its names, {{header: {line}, offset: {last}}} to skip it, "
                    f"or {{header: {line}}} if it is data; {_AS_ARRAYS}."
                )


def _create_ambiguous_header_error(request: RowsRequest, upper: NumberedRow, lower: NumberedRow) -> FileError:
    (first, first_cells), (second, second_cells) = upper, lower
    return FileError(
        f"The header of '{request.path}' could be on line {first} or on line {second}: "
        f"{format_row_preview(first_cells)} or {format_row_preview(second_cells)}. "
        f"Pass {{header: {first}}} or {{header: {second}}}; {_AS_ARRAYS}."
    )


def _select_columns(request: RowsRequest, names: list[str]) -> dict[str, int]:
    positions = {name: index for index, name in enumerate(names) if name}
    counts = Counter(names)
    chosen = list(positions) if request.columns is None else request.columns
    for name in chosen:
        if name not in positions:
            raise create_missing_column_error(request, name, list(positions))
        if counts[name] > 1:
            raise FileError(
                f"'{request.path}' has {counts[name]} columns named {name!r}. Choose others with `columns`; "
                f"{_AS_ARRAYS}."
            )
    return {name: positions[name] for name in chosen}
