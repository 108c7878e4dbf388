"""Detects a second table below the first, whose rows would otherwise be read under the first one's names."""

import itertools
from collections.abc import Iterator

from jsrepl.runtime.builtins.file_text import FileError
from jsrepl.runtime.builtins.rows.cell_kinds import are_names, format_row_preview, has_text_over_number, is_filled
from jsrepl.runtime.builtins.rows.request import NumberedRow, RowsRequest


def refuse_stacked_tables(
    request: RowsRequest, header: NumberedRow, records: Iterator[NumberedRow], notes: list[str], *, is_sheet: bool
) -> Iterator[NumberedRow]:
    """Yields `records`. Raises FileError at the header of a second table, and adds a doubtful one to `notes`.

    Such a header repeats `header`, or follows an empty row and has text over a number or a date.
    """
    header_line, names = header
    has_note = False
    # After an empty row, and until a row that is more than a title: the number of rows above the empty one.
    rows_above_gap = 0
    end: NumberedRow = 0, []
    for index, (record, (next_line, next_cells)) in enumerate(itertools.pairwise(itertools.chain(records, [end]))):
        line, cells = record
        if cells == names:
            raise _create_error(request, header_line, record, rows_above_gap or index)
        if rows_above_gap and sum(map(is_filled, cells)) > 1:
            if next_line == line + 1 and are_names(cells):
                if has_text_over_number(cells, next_cells):
                    raise _create_error(request, header_line, record, rows_above_gap)
                if not has_note:
                    has_note = True
                    notes.append(
                        f"Line {line} follows an empty line and was read as data. If it is the header of another "
                        f"table, pass {{header: {line}}}, or {{limit: {rows_above_gap}}} to stop above it."
                    )
            rows_above_gap = 0
        yield record
        # A quoted cell of a text file may span lines.
        if next_line > line + 1 and (is_sheet or next_line > line + 1 + "".join(cells).count("\n")):
            rows_above_gap = rows_above_gap or index + 1


def _create_error(request: RowsRequest, first_line: int, second_header: NumberedRow, row_count: int) -> FileError:
    line, cells = second_header
    return FileError(
        f"Line {line} of '{request.path}' looks like the header of another table: {format_row_preview(cells)}. Pass "
        f"{{header: {line}}} for that table, or {{header: {first_line}, limit: {row_count}}} for the one above. "
        "To read every line as a row, pass the names as {header: [...]}."
    )
