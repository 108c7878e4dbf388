"""Reads one sheet of a workbook, by running workbook_process.py under a memory limit."""

__lazy_modules__ = ["subprocess"]

import contextlib
import importlib.util
import json
import os
import re
import subprocess
import sys
import threading
from collections.abc import Iterator

from jsrepl.runtime.builtins.file_text import FileError
from jsrepl.runtime.builtins.rows import workbook_process
from jsrepl.runtime.builtins.rows.request import SAMPLE_ROWS, NumberedRow, RowsRequest
from jsrepl.runtime.limits import MIB
from jsrepl.runtime.pool.launch import get_loader_environment

_WORKBOOK_SIGNATURES = (b"PK", b"\xd0\xcf\x11\xe0")
_TIMEOUT_SECONDS = 120
_INTERPRETER_BYTES = 64 * MIB
_ESCAPE = re.compile(r"\\.")
_WHITESPACE = {r"\n": "\n", r"\r": "\r", r"\t": "\t"}
# `Promise.all` over many workbooks must not start a process for each at once.
_process_slots = threading.BoundedSemaphore(min(os.process_cpu_count() or 1, 4))


def extract_sheet_text(request: RowsRequest, data: bytes) -> str:
    """Returns the sheet as a JSON array of rows, one to a line. Raises FileError."""
    if not data.startswith(_WORKBOOK_SIGNATURES):
        raise FileError(
            f"'{request.path}' is not a workbook, despite its name. If it is CSV or HTML text, read it with readFile."
        )
    process_memory_limit = 4 * request.memory_limit + _INTERPRETER_BYTES
    last_row = None if request.limit is None else request.header_line + SAMPLE_ROWS + request.offset + request.limit
    options = {
        "sheet_name": request.sheet,
        "max_row_count": last_row,
        "memory_limit": request.memory_limit,
        "process_memory_limit": process_memory_limit,
    }
    try:
        with _process_slots:
            exit_code, text = _run_process(json.dumps(options).encode() + b"\n" + data, process_memory_limit)
    except subprocess.TimeoutExpired:
        raise FileError(f"'{request.path}' was not read within {_TIMEOUT_SECONDS} s. Query it with a tool.") from None
    except OSError as error:
        raise FileError(f"Could not start the process that reads '{request.path}': {error}.") from None
    if exit_code == workbook_process.REFUSAL_EXIT_CODE:
        raise FileError(f"'{request.path}' {text}")
    if exit_code:
        raise FileError(
            f"'{request.path}' needs more than {process_memory_limit / MIB:g} MB to read, or is damaged (exit code "
            f"{exit_code}). Every cell up to a sheet's last row and column counts. Query it with a tool."
        )
    # A redactor must see a line break as one: after `\n`, the next word would seem to start with an n.
    return _ESCAPE.sub(lambda escape: _WHITESPACE.get(escape[0], escape[0]), text)


def _run_process(standard_input: bytes, memory_limit: int) -> tuple[int, str]:
    """Returns the exit code and the output of workbook_process.py. Raises OSError or TimeoutExpired."""
    spec = importlib.util.find_spec("python_calamine")
    assert spec and spec.origin
    environment = {**get_loader_environment(), "PYTHONPATH": os.path.dirname(os.path.dirname(spec.origin))}
    # On Windows, a virtual environment's `sys.executable` starts the real interpreter as a second process.
    python = getattr(sys, "_base_executable", sys.executable) if sys.platform == "win32" else sys.executable
    command = [python, "-S", "-P", workbook_process.__file__]
    pipe = subprocess.PIPE
    with contextlib.ExitStack() as stack:
        process = stack.enter_context(
            subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment)
        )
        stack.callback(process.kill)
        if sys.platform == "win32":
            from jsrepl.runtime.pool.job_object import JobObject

            stack.callback(JobObject(process.pid, memory_limit).close)
        output, _ = process.communicate(standard_input, _TIMEOUT_SECONDS)
    return process.returncode, output.decode(errors="replace")


def read_sheet_records(request: RowsRequest, text: str) -> Iterator[NumberedRow]:
    """Reverses `extract_sheet_text`. Raises FileError if middleware has left something else."""
    try:
        rows = json.loads(text, strict=False)
    except ValueError, RecursionError:
        rows = None
    if not (isinstance(rows, list) and all(isinstance(cells, list) for cells in rows)):
        raise FileError(
            f"The agent's middleware redacts a value in '{request.path}' that is not text, so code cannot read it."
        )
    first_line = request.header_line
    return ((line, cells) for line, cells in enumerate(rows, 1) if cells and line >= first_line)
