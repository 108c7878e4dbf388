"""Reads a user's source file, and formats a position in it as compilers do."""

import sys


def get_display_name(file: str) -> str:
    return "<stdin>" if file == "-" else file


def read_source(file: str) -> str:
    name = get_display_name(file)
    try:
        with open(sys.stdin.fileno() if file == "-" else file, "rb", closefd=file != "-") as stream:
            source = stream.read().decode("utf-8-sig")
    except OSError as error:
        raise SystemExit(f"{name}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SystemExit(f"{name}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    if "\0" in source[:4]:
        raise SystemExit(f"{name}: this looks like UTF-16 or a binary file. Save the file as UTF-8.")
    return source


def format_diagnostic(file: str, line: int | None, column: int | None, message: str) -> str:
    return f"{get_display_name(file)}:{line}:{column}: {message}" if line else f"{get_display_name(file)}: {message}"
