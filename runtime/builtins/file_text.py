"""Turns a file's bytes into text and lines, and names the ways in which reading a file can fail."""

__lazy_modules__ = ["webencodings"]

import io
import itertools
from collections.abc import Iterator
from typing import Any

import webencodings

from jsrepl.runtime.builtins.archives import DecompressionError, decompress_single_file, detect_compression
from jsrepl.runtime.limits import MIB
from jsrepl.runtime.tools.arguments import BadArgumentsError

# A backend passes a file whole, so this bounds what reading even a part of one costs the host.
MAX_FILE_BYTES = 1024 * MIB

WORKBOOK_EXTENSIONS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
COMPRESSED_EXTENSIONS = (".gz", ".bz2", ".xz", ".zst")

# Node's and Python's spellings, which the Encoding Standard lacks.
_ENCODING_ALIASES = {"utf16le": "utf-16le", "utf-8-sig": "utf-8"}


class FileError(ValueError):
    """A file cannot be read or written as asked. The message says why, and what to write instead."""


def get_encoding(label: str | None) -> Any:
    """Returns the `webencodings.Encoding` of a label that TextDecoder takes. Raises BadArgumentsError for any other."""
    name = "utf-8" if label is None else label
    encoding = webencodings.lookup(_ENCODING_ALIASES.get(name, name))
    if encoding is None or encoding.name in ("replacement", "x-user-defined"):
        raise BadArgumentsError(
            f'There is no encoding {label!r}. Use a label that TextDecoder takes, such as "windows-1252" or "utf-16".'
        )
    return encoding


def decompress_file(path: str, data: bytes, size_limit: int) -> bytes:
    """Returns the content of a file that is compressed as a whole, and any other unchanged. Raises FileError."""
    try:
        return decompress_single_file(data, size_limit)
    except DecompressionError as error:
        raise FileError(f"'{path}' {error}.") from None


def decode_file(path: str, data: bytes, label: str | None) -> str:
    """Returns the text. A byte order mark overrides `label`. Raises FileError rather than replace a character."""
    encoding = get_encoding(label)
    # Some encodings decode any bytes, into text in which a redactor would recognise nothing.
    if kind := detect_compression(data):
        raise FileError(
            f"'{path}' is {kind} data, not text. readRows reads a workbook, such as .xlsx. "
            'For bytes, use readFile(path, {encoding: "bytes"}).'
        )
    if encoding.name.startswith("utf-16") and data and b"\0" not in data and data[0] < 0xFE:
        raise FileError(f"'{path}' is not UTF-16 text. Leave out the encoding, or name another.")
    try:
        return str(webencodings.decode(data, encoding, errors="strict")[0])
    except UnicodeDecodeError as error:
        raise FileError(
            f"'{path}' is not {(label or error.encoding).upper()} text (byte {error.start} is invalid). Name its "
            'encoding, such as {encoding: "windows-1252"}. For bytes, use readFile with "bytes" or "base64".'
        ) from None


def iterate_lines(text: str) -> Iterator[str]:
    """Yields the lines with their endings: LF, CRLF or CR. A large text is never copied whole."""

    def iterate_chunks() -> Iterator[io.StringIO]:
        start = 0
        while start < len(text):
            end = text.find("\n", start + MIB) + 1 or len(text)
            yield io.StringIO(text[start:end], newline="")
            start = end

    return itertools.chain.from_iterable(iterate_chunks())
