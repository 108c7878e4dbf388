"""`jsrepl history` and `jsrepl replay`: what a stored session's cells did, and running one again offline."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import typer

from jsrepl.cli.sources import read_source
from jsrepl.cli.terminal import escape_controls
from jsrepl.runtime import CellRecord, ReplSession, StoreError, replay_cell
from jsrepl.runtime.tools import exact_json

_MAX_VALUE_CHARS = 200


@contextlib.contextmanager
def _exit_on_error() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except (ValueError, StoreError, OSError, ImportError) as error:
        raise SystemExit(escape_controls(str(error))) from None


@_exit_on_error()
def print_history(store: str, session_id: str | None, cell_id: str | None) -> None:
    """Prints the store's sessions, a session's cells, or one cell's record."""
    if "://" not in store and not os.path.isfile(os.path.expanduser(store)):
        raise ValueError(f"There is no store at {store}.")
    session_ids = ReplSession.list_sessions(store)
    if session_id is None:
        print(*session_ids, sep="\n")
        return
    if session_id not in session_ids:
        raise ValueError(f"The store has no session {session_id!r}. Omit SESSION to list them.")
    cells = ReplSession(store=store, session_id=session_id).list_cells()
    if cell_id is None:
        for cell in cells:
            print(escape_controls(_format_cell(cell)), end="\n\n")
    elif len(matches := [cell for cell in cells if cell.id.startswith(cell_id)]) == 1:
        print(matches[0].to_json())
    else:
        raise ValueError(f"{len(matches)} cells have an id that starts with {cell_id!r}. Omit CELL to list them.")


@_exit_on_error()
def print_replay(record_path: Path, code_path: str | None) -> None:
    """Replays a record and prints the reply. Exits with status 1 if the cell fails."""
    result = replay_cell(CellRecord.from_json(record_path.read_bytes()), code_path and read_source(code_path))
    print(escape_controls(result.reply))
    if result.error:
        raise typer.Exit(1)


def _format_cell(cell: CellRecord) -> str:
    lines = [
        f"cell {cell.id}  {cell.ended_at:%Y-%m-%d %H:%M:%S} UTC",
        *(f"  | {line}" for line in cell.code.split("\n")),
    ]
    for call in cell.calls:
        outcome = f"{call.error.type} {_format_value(call.error.message)}" if call.error else call.state
        parts = [f"  {call.name} {_format_value(call.args)}: {outcome}"]
        parts += [_format_value(call.result)] * (call.state == "returned" and not call.error)
        parts += ["(reused)"] * call.is_reused
        if isinstance(call.decision, dict):
            parts.append(f"(edited to {_format_value(call.decision)})")
        elif call.decision is not None:
            parts.append("(approved)" if call.decision is True else "(rejected)")
        lines.append(" ".join(parts))
    return "\n".join([*lines, *(f"  > {line}" for line in cell.reply.split("\n"))])


def _format_value(value: object) -> str:
    text = exact_json.format_for_display(exact_json.dumps(value, spaced=True))
    return text[:_MAX_VALUE_CHARS] + "…" * (len(text) > _MAX_VALUE_CHARS)
