"""Detects the lines of text below a table, such as "End of statement"."""

import re
from collections.abc import Iterator

from jsrepl.runtime.builtins.rows.cell_kinds import classify_cell, format_row_preview, is_filled
from jsrepl.runtime.builtins.rows.request import NumberedRow

_MAX_FOOTER_ROWS = 5
# A row that is joined by another separator also parses as one cell.
_OTHER_SEPARATOR = re.compile(r"[\t|]|[,;]\S")


def skip_footer(
    header: NumberedRow | None,
    sample: list[NumberedRow],
    records: Iterator[NumberedRow],
    notes: list[str],
    *,
    is_sheet: bool,
) -> Iterator[NumberedRow]:
    """Yields `records` without the footer, which it quotes in `notes`. `sample` is the first of `records`.

    A footer is the last rows, each one cell of text, after an empty line or under a column of numbers or dates. If its
    rows have empty cells too, as in any sheet, they are also valid as data, so they are yielded.
    """
    previous = header
    candidates: list[NumberedRow] = []
    for record in records:
        cells = record[1]
        # The first test is the quick one that most rows fail.
        if (len(cells) == 1 or not cells[1]) and len(candidates) < _MAX_FOOTER_ROWS and _is_text_line(cells):
            candidates.append(record)
            continue
        if candidates:
            yield from candidates
            candidates.clear()
        previous = record
        yield record
    if candidates and previous and _is_set_apart(previous, candidates[0][0], sample):
        line = candidates[0][0]
        quoted = ", ".join(format_row_preview(cells[:1]) for _, cells in candidates)
        if not is_sheet and all(len(cells) == 1 for _, cells in candidates):
            notes.append(f"The footer from line {line} was skipped: {quoted}. {{header: false}} gives every line.")
            return
        notes.append(f"The last {len(candidates)} row(s), from line {line}, may be a footer: {quoted}.")
    yield from candidates


def _is_text_line(cells: list[object]) -> bool:
    first, *rest = cells
    return not any(map(is_filled, rest)) and classify_cell(first) == "text" and not _OTHER_SEPARATOR.search(str(first))


def _is_set_apart(previous: NumberedRow, line: int, sample: list[NumberedRow]) -> bool:
    """Returns whether an empty line precedes `line`, or the first column above it has only numbers and dates."""
    previous_line, cells = previous
    if line > previous_line + 1 + sum(str(cell).count("\n") for cell in cells):
        return True
    kinds = {classify_cell(row[0]) for number, row in [*sample, previous] if number < line} - {"none"}
    return bool(kinds) and "text" not in kinds
