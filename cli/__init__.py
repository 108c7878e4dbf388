"""The `jsrepl` command. Each subcommand imports only what it uses."""

__lazy_modules__ = ["jsrepl.cli.app", "jsrepl.cli.transpiling"]

import os
import sys

from jsrepl.cli.app import app as run_typer_app
from jsrepl.cli.transpiling import print_transpiled


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="replace", newline="\n")  # type: ignore[union-attr]
    try:
        _dispatch(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        # As with `| head`. Python would try to flush once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)


def _dispatch(arguments: list[str]) -> None:
    # Importing Typer takes longer than the whole of a plain `jsrepl transpile`.
    match [argument for argument in arguments if argument != "--strip-only"]:
        case ["transpile", file] if arguments[0] == "transpile" and (file == "-" or not file.startswith("-")):
            print_transpiled(file, strip_only="--strip-only" in arguments)
        case _:
            run_typer_app()
