"""Escapes untrusted text, so that it cannot move the terminal's cursor or reorder a line."""

import re

# Control characters but tab and newline, and those that set the direction of text.
_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def escape_controls(text: str) -> str:
    return _CONTROL_CHARACTERS.sub(lambda match: f"\\u{ord(match[0]):04x}", text.replace("\r\n", "\n"))


def format_single_line(text: str, limit: int) -> str:
    line = " ".join(text.split())
    return escape_controls(line if len(line) <= limit else f"{line[: limit - 1]}…")
