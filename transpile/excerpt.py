"""Formats a position in the source, in bounded space however long its line is."""

_WIDTH = 160


def format_source_excerpt(source_line: str, column: int) -> str:
    """Returns the line, or the part of it around `column`, above a caret."""
    start = max(0, min(column - _WIDTH // 2, len(source_line) - _WIDTH))
    displayed = source_line[start : start + _WIDTH]
    indent = "".join(character if character == "\t" else " " for character in displayed[: column - 1 - start])
    return f"{displayed}\n{indent}^"
