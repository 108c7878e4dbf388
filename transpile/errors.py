"""The error for a source that cannot be transpiled, and how an offset becomes its line and column."""


class TranspileError(Exception):
    """The source is not valid TypeScript, or uses something that cannot run here.

    `line` and `column` point into the source as written, and count from 1. Columns count characters.
    """

    def __init__(self, message: str, line: int = 1, column: int = 1, source_line: str = "") -> None:
        super().__init__(message, line, column, source_line)
        self.message = message
        self.line = line
        self.column = column
        self.source_line = source_line

    def __str__(self) -> str:
        return f"{self.line}:{self.column}: {self.message}"


def locate_offset(source: bytes, offset: int) -> tuple[int, int, str]:
    """Returns the line, the column and the line's text at a byte offset."""
    *earlier, start = (source[:offset] + b".").splitlines()
    lines = source.splitlines()
    text = lines[len(earlier)] if len(earlier) < len(lines) else b""
    # Counting lead bytes also copes with an offset inside a character.
    column = sum(byte & 0xC0 != 0x80 for byte in start)
    return len(earlier) + 1, column, text.decode(errors="surrogatepass").encode(errors="replace").decode()


def create_error_at(source: bytes, offset: int, message: str) -> TranspileError:
    """Returns the error for a byte offset in the source."""
    return TranspileError(message, *locate_offset(source, offset))
