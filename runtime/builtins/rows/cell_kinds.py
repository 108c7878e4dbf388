"""Classifies cells as text, numbers or dates, which is the evidence for where a table's header is."""

import json
import re
from typing import Any, Literal

_NUMBER_OR_DATE = re.compile(r"[-+]?\d[\d.,:/ T-]*")
_YEAR = re.compile(r"(?:19|20)\d\d")
_DATE = re.compile(r"\d+[-/:]\d|\d\d?\.\d\d?\.\d")
_NO_VALUE = re.compile(r"[-–—?.]*|n/?a|nan|null|none|#.*", re.IGNORECASE)
_MAX_PREVIEW_CHARS = 120


def is_filled(cell: object) -> bool:
    """Returns whether `cell` has a value."""
    return cell is not None and cell != ""


def classify_cell(cell: object) -> Literal["none", "text", "year", "date", "number"]:
    """Returns the kind of value that `cell` looks like. A placeholder such as `N/A` is "none"."""
    text = "" if cell is None else str(cell).strip()
    if _NO_VALUE.fullmatch(text):
        return "none"
    if not _NUMBER_OR_DATE.fullmatch(text):
        return "text"
    return "year" if _YEAR.fullmatch(text) else "date" if _DATE.match(text) else "number"


def are_names(cells: list[Any]) -> bool:
    """Returns whether no cell is a number or a date."""
    return not any(_NUMBER_OR_DATE.fullmatch(str(cell)) for cell in cells)


def has_text_over_number(upper_cells: list[Any], lower_cells: list[Any]) -> bool:
    """Returns whether some column has text in the upper row, and a number or a date in the lower."""
    return any(
        classify_cell(upper) == "text" and classify_cell(lower) not in ("text", "none")
        for upper, lower in zip(upper_cells, lower_cells, strict=False)
    )


def format_row_preview(cells: list[Any]) -> str:
    """Returns the start of a row for a message, so that the model can choose a header without reading the file."""
    text = json.dumps(cells, ensure_ascii=False)
    return text if len(text) <= _MAX_PREVIEW_CHARS else f"{text[:_MAX_PREVIEW_CHARS]}…"
