"""`CellTrace`: references to everything that a cell did, from which a front end can create its audit record."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jsrepl.runtime.cells.call_log import CallLog
from jsrepl.runtime.cells.repeat_guard import RepeatGuard
from jsrepl.runtime.journal.records import Journal, Record
from jsrepl.runtime.limits import Limits


class CellTrace(NamedTuple):
    """A cell that has ended, was stopped, or was refused."""

    code: str
    # The `start` of its record. A cell that never started has only `functions`.
    start: Mapping[str, Any]
    limits: Limits
    # The id of the last record before the cell, and a journal that includes that record.
    before: str
    journal: Journal
    # By the calls' ids in the cell.
    call_log: CallLog = {}  # noqa: RUF012 (never mutated)
    # Has the cell's state, unless the cell never started or cannot be replayed.
    guard: RepeatGuard | None = None
    added_blobs: Sequence[Record] = ()

    def estimate_size(self) -> int:
        """Returns roughly the bytes of memory that the trace keeps alive, apart from its journal."""
        size = 3 * len(self.code)
        if self.call_log:
            size += sum(len(entry.stored) + 500 for entry in self.call_log.values())
            size += sum(len(blob["data"]) for blob in self.added_blobs)
            size += sum(map(len, self.guard.cell.calls.arguments.values())) if self.guard else 0
        return size + (200 * len(self.guard.cell.steps) if self.guard else 0)
