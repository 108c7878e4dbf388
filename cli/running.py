"""`jsrepl run`, and how any result reaches the terminal: output and value to stdout, the rest to stderr."""

import base64
import json
import math
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jsrepl.cli.directory import DirectoryBackend
from jsrepl.cli.sources import format_diagnostic, get_display_name
from jsrepl.runtime import CellResult, ReplSession
from jsrepl.runtime.result import NO_FILES, CellError


class ResultPrinter:
    """Prints one cell of `file`, or of the REPL if that is None. With `as_json`, stdout has only the value."""

    def __init__(self, file: str | None = None, *, as_json: bool = False) -> None:
        self._file = file
        self._as_json = as_json
        self._has_streamed = False

    def write_output(self, text: str) -> None:
        self._has_streamed = True
        print(text, end="", file=sys.stderr if self._as_json else sys.stdout, flush=True)

    def print_result(self, result: CellResult) -> bool:
        """Prints what `write_output` has not, and returns whether the cell succeeded."""
        if result.stdout and not self._has_streamed:
            self.write_output(f"{result.stdout}\n")
        for mime_type, data in result.attachments:
            print(f"note: a terminal cannot display the {mime_type} of {len(data):,} bytes.", file=sys.stderr)
        for note in result.notes:
            print(f"note: {note}", file=sys.stderr)
        if result.error:
            _print_error(result.error, self._file)
            return False
        if self._as_json:
            return _print_json(result)
        if not (self._file and result.text == "undefined"):
            print(result.text)
        return True


class Runner:
    """A session on a directory, whose results go to the terminal. `options` are those of `ReplSession`."""

    def __init__(self, root: Path | None, **options: Any) -> None:
        self._backend = DirectoryBackend(root, options["memory_limit"]) if root else None
        try:
            self.session = ReplSession(backend=self._backend, **options)
        except (ValueError, ImportError) as error:
            raise SystemExit(f"jsrepl: {error}") from None

    def run(
        self,
        code: str,
        printer: ResultPrinter,
        *,
        inputs: Mapping[str, object] | None = None,
        store_as: str | None = None,
    ) -> bool:
        """Runs `code`, prints its result, and returns whether it succeeded."""
        try:
            result = self.session.eval(code, inputs=inputs, store_as=store_as, on_output=printer.write_output)
            has_succeeded = printer.print_result(result)
        finally:
            written = self._write_files()
        return written and has_succeeded

    def _write_files(self) -> bool:
        try:
            if self._backend:
                self.session.flush_writes()
        except OSError as error:
            print(f"jsrepl: {error}", file=sys.stderr)
            return False
        return True

    def run_once(self, code: str, printer: ResultPrinter, inputs: Mapping[str, object] | None = None) -> None:
        """Runs `code` and closes the session. Exits with status 1 if it fails."""
        with self.session:
            if not self.run(code, printer, inputs=inputs):
                raise SystemExit(1)


def get_import_base(file: str, root: Path | None) -> str | None:
    """Returns the file's directory as code names it, or None if it is outside the root."""
    if file == "-" or root is None:
        return "/"
    directory, root = Path(file).resolve().parent, root.resolve()
    return "/".join(["", *directory.relative_to(root).parts]) if directory.is_relative_to(root) else None


def _print_json(result: CellResult) -> bool:
    try:
        print(json.dumps(_convert_to_json(result.value), allow_nan=False))
    except ValueError as error:
        print(f"jsrepl: the cell ran, but its value cannot be printed as JSON. {error}", file=sys.stderr)
        return False
    return True


def _convert_to_json(value: object) -> object:
    """Returns `value` with bytes as base64, and with null for a number that is not finite, as JSON.stringify has."""
    match value:
        case dict():
            return {key: _convert_to_json(item) for key, item in value.items()}
        case list():
            return [_convert_to_json(item) for item in value]
        case bytes():
            return base64.b64encode(value).decode()
        case float() if not math.isfinite(value):
            return None
    return value


def _print_error(error: CellError, file: str | None) -> None:
    if file is None:
        print(error, file=sys.stderr)
        return
    print(format_diagnostic(file, error.line, error.column, f"{error.type}: {error.message}"), file=sys.stderr)
    if error.code == NO_FILES:
        print("Pass --root DIR to give the code a directory.", file=sys.stderr)
    if error.details:
        print(_relocate_frames(error.details, file, f"cell:{error.line}:{error.column}"), file=sys.stderr)


def _relocate_frames(details: str, file: str, position: str) -> str:
    """Replaces the cell with the file in each frame. The first is left out if the heading has said it all."""
    lines = details.removeprefix(f"    at {position}\n").split("\n")
    name = get_display_name(file)
    return "\n".join(line.replace("cell:", f"{name}:", 1) if line.startswith("    at ") else line for line in lines)
