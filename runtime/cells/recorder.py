"""Records a live cell, in the format that docs/journal-format.md describes."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from jsrepl.runtime.cells.call_log import CallLog, CallLogEntry
from jsrepl.runtime.journal import compaction
from jsrepl.runtime.journal.records import Blobs, Journal, Record, create_record
from jsrepl.runtime.operations.driver import Operation, compute
from jsrepl.runtime.pool.handle import WorkerHandle
from jsrepl.runtime.steps.cell_state import CellState
from jsrepl.runtime.tools.call_result import CallResult
from jsrepl.runtime.tools.inferred_types import InferredType, infer_result_type
from jsrepl.runtime.tools.names import TOOL_PREFIX

# The first this many results of a tool are sampled, and then one in this many.
_SAMPLING_INTERVAL = 16

# The behaviour digest, the CPU and wall seconds, the replay cost, and the cost at which to compact.
type _Totals = tuple[str, float, float, float, float]


class Recorder:
    """What one run of a cell has done: from its start or its last pause, up to now.

    A draft holds only what is new since the one before. The final record holds it all, and replaces the drafts.
    """

    def __init__(self, worker: WorkerHandle, cell: CellState, journal: Journal, start: dict[str, Any] | None) -> None:
        self._worker = worker
        self._cell = cell
        self.start = start
        self.blobs = Blobs(journal)
        # [events, the cell's clock in milliseconds, clock readings] of each step.
        self.steps: list[list[Any]] = []
        self.bytes_in = 0
        self.cpu_used = 0.0
        # By call id: the kind of its result or its open state, and the stored payload.
        self.calls: dict[int, tuple[str, str | list[str]]] = {}
        # Notes for the model that no reply has included yet.
        self.notes: list[str] = []
        # The result types that this run has inferred or changed, by function.
        self.inferred_types: dict[str, InferredType] = {}
        self._drafted_types: dict[str, InferredType] = {}
        self._result_counts: dict[str, int] = defaultdict(int)
        # Records that come before the cell's own and are not stored yet. They go with the first draft.
        self.unsaved: list[Record] = []
        self._draft_head: str | None = None
        self._drafted_steps = self._drafted_blobs = 0
        self._drafted_calls: set[int] = set()

    def infer_result_type(self, function: str, result: CallResult) -> None:
        """Updates the inferred type of a tool's results, from a sample of them."""
        self._result_counts[function] += 1
        count = self._result_counts[function]
        if (
            result.kind != "error"
            and function.startswith(TOOL_PREFIX)
            and (count <= _SAMPLING_INTERVAL or count % _SAMPLING_INTERVAL == 0)
        ):
            known = self._worker.inferred_types.get(function)
            if (inferred_type := infer_result_type(known, result)) is not known:
                self._worker.inferred_types[function] = self.inferred_types[function] = inferred_type

    def build_call_log(self) -> CallLog:
        return {
            call_id: CallLogEntry(self._cell.calls.format_call(call_id), *end) for call_id, end in self.calls.items()
        }

    def create_draft(self, pending: list[list[Any]]) -> list[Record]:
        """Returns the records that are new since the last draft. `pending` are the events not yet delivered."""
        new_calls = []
        for call_id in reversed(self.calls):
            if call_id in self._drafted_calls:
                break
            new_calls.append(call_id)
        self._drafted_calls.update(new_calls)
        start = self.start if self._draft_head is None else None
        body = self._build_body(start, self.steps[self._drafted_steps :], new_calls[::-1], self._read_totals()) | {
            "pending": pending
        }
        if self.inferred_types == self._drafted_types:
            body.pop("shapes", None)
        self._drafted_types = dict(self.inferred_types)
        record = create_record("cell" if start else "resume", self._draft_head or self._worker.head, body)
        records = [*self.unsaved, *self.blobs.added[self._drafted_blobs :], record]
        self.unsaved, self._draft_head = [], record["id"]
        self._drafted_steps, self._drafted_blobs = len(self.steps), len(self.blobs.added)
        return records

    def defer_draft(self, pending: list[list[Any]]) -> Callable[[], list[Record]]:
        """Returns a function, for any thread to call later, that creates one draft of the whole run up to now."""
        step_count, call_count, blob_count = len(self.steps), len(self.calls), len(self.blobs.added)
        head, totals = self._worker.head, self._read_totals()

        def create_records() -> list[Record]:
            body = self._build_body(self.start, self.steps[:step_count], [*self.calls][:call_count], totals)
            record = create_record("cell" if self.start else "resume", head, body | {"pending": pending})
            return [*self.unsaved, *self.blobs.added[:blob_count], record]

        return create_records

    def add_replay_cost(self) -> None:
        """Adds this run to the estimate of what a replay costs."""
        self._worker.replay_cost_ms += compaction.estimate_replay_cost(self.cpu_used, len(self.steps), self._size)

    def create_final_records(self) -> Operation[list[Record]]:
        """Returns the records of a cell that has ended or paused."""
        body = self._build_body(
            self.start, self.steps, None if self._cell.ending else list(self.calls), self._read_totals()
        )
        create = partial(create_record, "cell" if self.start else "resume", self._worker.head, body)
        return [*self.blobs.added, (yield from compute(self._size // 20 + 10 * len(self.steps), create))]

    @property
    def _size(self) -> int:
        return self.bytes_in + (2 * len(self.start["source"]) if self.start else 0)

    def _read_totals(self) -> _Totals:
        cell, worker = self._cell, self._worker
        return cell.get_behaviour_digest(), cell.cpu, cell.wall, worker.replay_cost_ms, worker.compact_at

    def _build_body(
        self, start: dict[str, Any] | None, steps: list[list[Any]], calls: list[int] | None, totals: _Totals
    ) -> dict[str, Any]:
        behaviour, cpu, wall, replay_cost_ms, compact_at = totals
        body: dict[str, Any] = {"start": start} if start else {}
        if self.inferred_types:
            body["shapes"] = {**self.inferred_types}
        if calls is not None:
            body |= {
                "calls": [[call_id, self._cell.calls.format_call(call_id)] for call_id in calls],
                "notes": self.notes,
            }
        return body | {
            "steps": steps,
            "behaviour": behaviour,
            "cpu": round(cpu, 4),
            "wall": round(wall, 3),
            "weight": round(replay_cost_ms, 1),
            "compact_at": compact_at,
        }
