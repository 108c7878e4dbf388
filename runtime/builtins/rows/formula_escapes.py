"""Keeps text in CSV and TSV from running as a formula when a spreadsheet opens the file.

Such text is written after an apostrophe, which reading removes. Text that already looks escaped gets one more, so that
every string reads back as it was written.
"""

import re

# A signed number and a lone sign are no formulas.
_FORMULA_START = r"[ \t\r\n]*+(?:[=@]|[-+](?![-+]*+\Z|[\d.,]++(?:[eE][-+]?\d++)?%?\Z))"
_NEEDS_ESCAPE = re.compile(f"'*+{_FORMULA_START}")
_ESCAPE = re.compile(r"'[ \t\r\n]*+[-+=@]")


def escape_formula(text: str) -> str:
    """Returns `text` as a cell that a spreadsheet does not evaluate."""
    return f"'{text}" if _NEEDS_ESCAPE.match(text) else text


def unescape_formula(cell: str) -> str:
    """Reverses `escape_formula`."""
    return cell[1:] if cell.startswith("'") and _NEEDS_ESCAPE.match(cell) else cell


def has_formula_escapes(file_text: str) -> bool:
    """Returns False only if no cell of the file is escaped."""
    return bool(_ESCAPE.search(file_text))
