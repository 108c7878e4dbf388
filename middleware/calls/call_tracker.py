"""Assigns ids to a cell's calls, and records their progress as entries of the message's log.

A restart must neither repeat a finished call nor misreport one. Besides the runtime's drafts, that takes three rules:

- A call's state updates are stored together with its result, or with the stage of the call that made them.
- A reviewer's decision is stored before it is acted on.
- A call that is stored as not started does not start until a later entry marks it as started.
"""

import json
import threading
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any

from jsrepl.middleware.calls.cancellation_token import CancellationToken
from jsrepl.middleware.compat.graph import GraphTask, Write
from jsrepl.middleware.inner_call import WAS_SHOWN, InnerCall
from jsrepl.middleware.storage.cell_progress import LogEntry, Question, Suspension
from jsrepl.middleware.storage.message_log import MessageLog
from jsrepl.runtime.host import HostCall
from jsrepl.runtime.journal.records import Record
from jsrepl.runtime.operations.driver import Operation
from jsrepl.runtime.session.approvals import Decision, Reject
from jsrepl.runtime.session.call_ids import compute_request_digest, create_call_id
from jsrepl.runtime.tools.call_result import CallResult

_MAX_EDIT_CHARS = 300


def _format_edit(value: object) -> str:
    return json.dumps(value, default=str, ensure_ascii=False)[:_MAX_EDIT_CHARS]


def _to_data(arguments: dict[str, Any]) -> dict[str, Any]:
    """Returns edited `arguments` as JSON data, since a reviewer may have put any object in them."""
    return dict(json.loads(json.dumps(arguments, default=str)))


class CallTracker:
    """Records a running cell's progress. It is thread-safe.

    `read_only` are the functions whose finished calls need not be kept, because repeating them is safe.
    """

    def __init__(self, task: GraphTask, log: MessageLog, eval_id: str, read_only: Container[str]) -> None:
        self._task, self._log, self._eval_id = task, log, eval_id
        self._read_only = read_only
        self._progress = progress = log.get_progress(eval_id)
        assert progress.start
        self._cell = progress.start.cell
        self._lock = threading.Lock()
        self.cancellation = CancellationToken()
        self._open: dict[int, InnerCall] = {}  # The calls themselves, until they have a result.
        self._snapshots: dict[int, InnerCall] = {}  # Each as its last stage left it.
        self._results: dict[int, CallResult] = {}  # Those that no record holds yet.
        self._started: set[int] = set()
        self._stored_unstarted = set(progress.unstarted)
        # Until a resumed cell saves a draft, it may be asking for calls that an earlier process started.
        self._may_repeat_calls = bool(progress.records)

        # What the next entry is to hold.
        self._writes: list[Write] = []
        self._dirty_numbers: set[int] = set()
        self._edits: list[str] = []
        self._decisions: dict[str, Decision] = {}

    @property
    def edits(self) -> list[str]:
        """What reviewers changed in the cell's calls, in words for the model."""
        return [*self._progress.edits, *self._edits]

    @property
    def decisions(self) -> dict[str, Decision]:
        """What reviewers decided about the cell's calls, by call id."""
        return self._progress.decisions | self._decisions

    def admit(self, requested: HostCall, create_call: Callable[[HostCall], InnerCall]) -> InnerCall:
        """Returns the stored call for `requested`, or else a new one from `create_call`, whose errors propagate."""
        if call := self._open.get(requested.id):
            return call
        request = compute_request_digest(requested)
        stored = self._progress.calls.get(requested.id)
        # Code after an unsaved read may take another branch this time, and give the number to another call.
        call = (
            stored.copy()
            if stored and stored.request in (None, request)
            else self._assign_id(create_call(requested), requested, request)
        )
        with self._lock:
            self._open[requested.id], self._snapshots[requested.id] = call, call.copy()
            # A resumed cell may save a draft before it asks again for a call that paused after its start.
            if (self._may_repeat_calls or stored) and requested.id not in self._stored_unstarted:
                self._started.add(requested.id)
        return call

    def _assign_id(self, call: InnerCall, requested: HostCall, request: str) -> InnerCall:
        call.number, call.request = requested.id, request
        call.tool_call["id"] = create_call_id(self._cell, requested)
        return call

    def record_stage(self, call: InnerCall, writes: Sequence[Write]) -> None:
        """Records that `call` has passed a stage, which made the state updates `writes`."""
        with self._lock:
            self._record_stage(call, writes)

    def _record_stage(self, call: InnerCall, writes: Sequence[Write]) -> None:
        self._snapshots[call.number] = call.copy()
        if writes:
            self._writes += writes
            self._dirty_numbers.add(call.number)

    def record_writes(self, writes: Sequence[Write]) -> None:
        """Records state updates that hold whatever becomes of the call that made them."""
        with self._lock:
            self._writes += writes

    def record_review(self, batch: Sequence[InnerCall], writes: Sequence[Write]) -> Operation[None]:
        """Records that `batch` has passed a hook. A decision after a pause is stored immediately, or this raises."""
        with self._lock:
            for call in batch:
                if call.facts.pop(WAS_SHOWN, False):
                    self._record_decision(call)
                # Its answer is no error, so a list of calls would show it only as finished.
                if call.result and call.result.status != "error" and self._snapshots[call.number].result is None:
                    displayed = f"{call.function} {_format_edit(call.tool_call['args'])}"
                    self._edits.append(f"{displayed} did not run: its result is the reviewer's answer")
                self._record_stage(call, writes if call is batch[0] else ())
            was_waiting = any(call.number in self._progress.calls for call in batch)
            if writes or was_waiting:
                self._dirty_numbers.update(call.number for call in batch)
        if was_waiting:
            yield from self._write_ahead([call.number for call in batch if call.result is None])

    def _record_decision(self, call: InnerCall) -> None:
        arguments = call.tool_call["args"]
        is_edited = arguments != self._snapshots[call.number].tool_call["args"]
        self._decisions[call.id] = Reject(call.text) if call.result else _to_data(arguments) if is_edited else True

    def try_start(self, call: InnerCall) -> Operation[bool]:
        """Returns whether `call` may run, which is False after cancellation. Raises the error of a required write."""
        if call.number in self._stored_unstarted and not self.cancellation.is_cancelled:
            yield from self._write_ahead([call.number])
        with self._lock:
            if self.cancellation.is_cancelled:
                return False
            self._started.add(call.number)
        return True

    def _write_ahead(self, starting: list[int]) -> Operation[None]:
        with self._lock:
            self._add_entry(started=starting)
        yield from self._log.write(self._task)
        self._stored_unstarted.difference_update(starting)

    def record_execution(self, call: InnerCall, writes: Sequence[Write]) -> None:
        """Records the execution of `call`, and any reviewer's edit, which the model must be told about."""
        with self._lock:
            self._record_stage(call, writes)
            if call.edited:
                self._decisions[call.id] = _to_data(call.edited["args"])
                self._edits.append(f"{call.function} ran as {call.edited['name']} {_format_edit(call.edited['args'])}")

    def has_started(self, call: InnerCall) -> bool:
        """Returns False only if it is certain that the call has not begun, in this process or any other."""
        return call.number in self._started and call.batch is None

    def record_result(self, call: InnerCall, result: CallResult) -> None:
        """Records the final `result` of `call`. Unless it is read-only, it is kept until a draft holds it."""
        with self._lock:
            del self._open[call.number]
            if call.function in self._read_only:
                del self._snapshots[call.number]
            else:
                self._results[call.number] = result

    def save_draft(self, records: list[Record], answered_ids: list[int]) -> Operation[None]:
        """Stores a draft. A failed write cancels further calls, while running calls can still end and be kept."""
        with self._lock:
            self._may_repeat_calls = False
            self._add_entry(records=records, answered=self._drop_recorded_calls(answered_ids))
        if self._log.is_stored or not self._task.saves_only_at_exit:
            try:
                yield from self._log.write(self._task)
            except Exception as error:
                self.cancellation.cancel(error)

    def record_pause(self, retained_record_count: int, records: list[Record]) -> None:
        """Queues a log entry for a paused cell. `records` replace all but its first `retained_record_count` records."""
        with self._lock:
            known = {*self._snapshots, *self._progress.calls, *self._progress.unstarted}
            self._add_entry(
                retained_record_count=retained_record_count,
                records=records,
                answered=self._drop_recorded_calls(sorted(known - self._open.keys())),
            )

    def suspend(self, requested: Mapping[str, Question], error: str | None) -> Operation[None]:
        """Stores everything known about a cell that cannot continue in this run, or raises. No call starts
        afterwards.
        """
        with self._lock:
            self.cancellation.cancel()
            if not self._progress.records:
                return  # It has changed nothing.
            self._dirty_numbers.update(
                number for number, call in self._snapshots.items() if call != self._progress.calls.get(number)
            )
            unstarted = {number for number, call in self._open.items() if not self.has_started(call)}
            unstarted |= self._progress.unstarted - self._started
            self._add_entry(suspension=Suspension(requested, sorted(unstarted), dict(self._results), error))
        yield from self._log.write(self._task, hold=True)

    def _drop_recorded_calls(self, answered_ids: Sequence[int]) -> list[int]:
        """Drops calls whose results are in a record. Returns those of them that the log knows as open."""
        for number in answered_ids:
            self._snapshots.pop(number, None)
            self._results.pop(number, None)
        return [
            number for number in answered_ids if number in self._progress.calls or number in self._progress.unstarted
        ]

    def _add_entry(self, **parts: Any) -> None:
        """Adds an entry with these parts, and with all that is due. The caller holds the lock."""
        calls = [self._snapshots[number] for number in sorted(self._dirty_numbers) if number in self._snapshots]
        self._log.add(
            LogEntry(
                self._eval_id,
                calls=calls,
                writes=self._writes,
                edits=self._edits,
                decisions=[*self._decisions.items()],
                **parts,
            )
        )
        self._writes, self._dirty_numbers, self._edits, self._decisions = [], set(), [], {}
