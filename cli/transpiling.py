"""`jsrepl transpile`."""

import sys

from jsrepl.cli.sources import format_diagnostic, read_source
from jsrepl.transpile import TranspileError, strip_types, transpile
from jsrepl.transpile.excerpt import format_source_excerpt


def print_transpiled(file: str, *, strip_only: bool) -> None:
    try:
        script = (strip_types if strip_only else transpile)(read_source(file))
    except TranspileError as error:
        heading = format_diagnostic(file, error.line, error.column, f"SyntaxError: {error.message}")
        raise SystemExit(f"{heading}\n{format_source_excerpt(error.source_line, error.column)}") from None
    sys.stdout.write(script if script.endswith("\n") else script + "\n")
