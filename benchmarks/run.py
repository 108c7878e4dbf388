"""Runs each benchmark script in its own process, and prints the tables of docs/benchmarks.md."""

import argparse
import compileall
import contextlib
import os
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

DIRECTORY = Path(__file__).parent
DOCUMENT = DIRECTORY.parent / "docs" / "benchmarks.md"
# Scripts in this directory. Each prints Markdown tables, whose header rows are unique.
PARTS = [
    "environment",
    "beside_monty",
    "restoring",
    "turns",
    "beside_code_mode",
    "stores",
    "durability",
    "session_features",
    "file_functions",
    "beside_node",
    "processes",
    "engine",
    "features",
    "scaling",
    "host_cost",
    "transpiling",
    "pipeline",
    "many_tools",
    "long_conversation",
]
PART_TIMEOUT = 600
_TABLE = re.compile(r"^(\|.*\|)\n(?:\|.*\|\n)+", re.MULTILINE)


def compile_package() -> None:
    """Writes the checkout's bytecode as an installer would, since PYTHONDONTWRITEBYTECODE would slow every start."""
    for init_file in DIRECTORY.parent.glob("*/__init__.py"):
        compileall.compile_dir(init_file.parent, quiet=1)


def run_part(name: str, arguments: list[str]) -> str | None:
    """Runs a script and echoes its output. Returns that output, or None if the script failed or timed out."""
    command, lines = [sys.executable, DIRECTORY / f"{name}.py", *arguments], []
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8", process_group=0) as process:

        def kill_group() -> None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        timer = threading.Timer(PART_TIMEOUT, kill_group)
        timer.start()
        try:
            for line in process.stdout:
                print(line, end="", flush=True)
                lines.append(line)
            process.wait()
        finally:
            timer.cancel()
            kill_group()
    return None if process.returncode else "".join(lines)


def replace_tables(output: str) -> bool:
    """Copies each table of `output` over the one in `DOCUMENT` with its header row. Returns whether all were found."""
    tables = {match[1]: match[0] for match in _TABLE.finditer(output)}
    has_tables = bool(tables)
    text = _TABLE.sub(lambda match: tables.pop(match[1], match[0]), DOCUMENT.read_text(encoding="utf-8"))
    DOCUMENT.write_text(text, encoding="utf-8")
    for header in tables:
        print(f"{DOCUMENT.name} has no table with the header {header}", file=sys.stderr)
    return has_tables and not tables


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--mcp", metavar="TOOLS.json", help="the catalogue of tools for many_tools.py")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--update-docs", action="store_true", help="replace the document's tables, and redraw its chart")
    mode.add_argument("--smoke", action="store_true", help="use tiny sizes, to test that the scripts work")
    options = parser.parse_args()
    if options.smoke:
        os.environ["JSREPL_BENCH_SMOKE"] = "1"
    compile_package()
    failed_names = []
    for name in options.only:
        arguments = []
        if name == "many_tools":
            if not options.mcp:
                print("\nSkipped many_tools, which needs --mcp.", file=sys.stderr)
                continue
            arguments = ["--mcp", options.mcp]
        start = time.monotonic()
        output = run_part(name, arguments)
        if output is None or (options.update_docs and not replace_tables(output)):
            failed_names.append(name)
        outcome = "failed after" if name in failed_names else "took"
        print(f"\n{name} {outcome} {time.monotonic() - start:.0f} s.", file=sys.stderr)
    if options.update_docs:
        from chart import draw_chart

        draw_chart(DOCUMENT.read_text(encoding="utf-8"), DOCUMENT.with_suffix(".svg"))
    if failed_names:
        sys.exit(f"Some parts failed. To repeat them, pass --only {' '.join(failed_names)}")


if __name__ == "__main__":
    main()
