"""Executes cells against a journal. The session and the middleware both use it."""

import contextlib
import os
import time
from collections.abc import Callable, Container, Mapping
from functools import partial
from typing import Any, NamedTuple

from jsrepl.runtime.cells import explanations, history, precheck, replies
from jsrepl.runtime.cells.call_log import RUNNING, WAITING, CallLog, CallLogEntry, OpenCallState, has_effects
from jsrepl.runtime.cells.call_runner import CallRunner
from jsrepl.runtime.cells.error_results import describe_error_results
from jsrepl.runtime.cells.live_cell import LiveCell
from jsrepl.runtime.cells.outcome import Outcome, create_abort_outcome
from jsrepl.runtime.cells.repeat_guard import RepeatGuard, list_failed_calls, read_inherited_entropy
from jsrepl.runtime.cells.trace import CellTrace
from jsrepl.runtime.cells.worker_cache import WorkerCache
from jsrepl.runtime.host import CallHandler, HostApi, NoCalls
from jsrepl.runtime.journal import compaction
from jsrepl.runtime.journal.records import (
    RUNTIME_VERSION,
    Blobs,
    Journal,
    Record,
    UnreadableRecordError,
    create_record,
    get_head_id,
)
from jsrepl.runtime.journal.settings import build_settings
from jsrepl.runtime.limits import Limits
from jsrepl.runtime.log import get_logger
from jsrepl.runtime.operations.driver import Operation, compute, offload
from jsrepl.runtime.pool.handle import WorkerHandle
from jsrepl.runtime.result import CellError, CellResult
from jsrepl.runtime.steps.events import CellAbortedError, WorkerExitedError
from jsrepl.runtime.steps.payloads import create_result_event
from jsrepl.runtime.tools import exact_json
from jsrepl.runtime.tools.call_result import CallResult
from jsrepl.transpile import CompiledCell, TranspileError, compile_cell

_SEED_BYTES = 48


class _NewCell(NamedTuple):
    """A cell that has yet to start."""

    id: str
    code: str
    compiled: CompiledCell
    reuse_calls: bool | None
    # For an offline replay: the recorded `seed` and `clock`, and the source of results.
    entropy: Mapping[str, Any]
    runner: CallRunner | None


class Evaluator:
    """Runs cells. It is stateless: each operation takes a journal, and returns records to add to it.

    With `keep_values`, a cell's value can be read afterwards; if it is a string, the value is also bound to that
    name. `on_interrupt` receives the outcome of an operation that raises, for example because it was cancelled.
    `on_snapshot` is passed to `workers`.
    """

    def __init__(
        self,
        limits: Limits,
        engine: str = "process",
        *,
        keep_values: bool | str = False,
        on_interrupt: Callable[[Outcome], None] | None = None,
        on_snapshot: Callable[[], None] | None = None,
    ) -> None:
        self.limits = limits
        self.engine = engine
        self._keep_values = keep_values
        self._on_interrupt = on_interrupt
        self.workers = WorkerCache(limits, engine, on_snapshot)

    def run(
        self,
        journal: Journal,
        code: str,
        api: HostApi,
        handler: CallHandler,
        cell_id: str,
        reuse_calls: bool | None = None,
        *,
        entropy: Mapping[str, Any] = {},
        runner: CallRunner | None = None,
    ) -> Operation[Outcome]:
        """Runs a new cell until it is refused, ends, pauses or is stopped.

        An unfinished cell is cancelled first, and the result has a note that lists its calls. A call that
        repeats a failed cell's gets its stored result if `reuse_calls` is true, runs if it is false, and otherwise
        stops the cell.
        """
        records: list[Record] = []
        notes: list[str] = []
        cancelled = None
        if not self.workers.has_finished_worker(journal) and history.read_unfinished_head(journal):
            cancelled = yield from self.cancel(journal, "A new cell was started.", read_only=api.read_only)
            records, notes = cancelled.records, replies.describe_undelivered(cancelled.result, cancelled.call_log)
        try:
            # Transpiling is slow for its size.
            compiled = yield from compute(3 * len(code), partial(compile_cell, code))
        except (TranspileError, OSError, ImportError) as error:
            refusal = (
                explanations.convert_syntax_error(error)
                if isinstance(error, TranspileError)
                else precheck.convert_host_error(error)
            )
            outcome = Outcome(records, CellResult(error=refusal, notes=notes))
        else:
            new_cell = _NewCell(cell_id, code, compiled, reuse_calls, entropy, runner)
            outcome = yield from self._advance(journal, records, notes, api, handler, new_cell)
        if outcome.result and not outcome.trace:
            journal = [*journal, *outcome.records]
            outcome.trace = CellTrace(
                code, {"id": cell_id, "functions": api.functions}, self.limits, get_head_id(journal), journal
            )
        outcome.displaced = cancelled
        return outcome

    def resume(self, journal: Journal, api: HostApi, handler: CallHandler) -> Operation[Outcome]:
        """Continues the unfinished cell, and dispatches its open calls again.

        The cell keeps the functions and budgets that it started with. The rest of `api` applies.
        """
        return self._advance(journal, [], [], api, handler, None)

    def cancel(
        self,
        journal: Journal,
        reason: str,
        open_call_states: Mapping[int, CallResult | OpenCallState] = {},
        read_only: Container[str] = (),
    ) -> Operation[Outcome]:
        """Rolls the unfinished cell back, and lists its calls. `open_call_states` is what the caller knows of them."""
        head = history.read_unfinished_head(journal)
        if head is None:
            return Outcome(result=CellResult(error=CellError("Cancelled", reason), rolled_back=True))
        guard, later_calls = yield from self._inspect_unfinished(journal, head.get("pending", []), read_only)
        call_log = later_calls | history.read_unfinished_call_log(journal)
        blobs = Blobs(journal)
        for call_id, state in open_call_states.items():
            if call_id not in call_log or call_log[call_id].kind not in (RUNNING, WAITING):
                continue
            if isinstance(state, CallResult):
                kind, _, payload = create_result_event(call_id, state, self.limits.memory_limit)
                call_log[call_id] = CallLogEntry(call_log[call_id].text, kind, blobs.store(payload))
            else:
                call_log[call_id] = CallLogEntry(call_log[call_id].text, str(state))
        trace = self._create_trace(journal, None, call_log, guard, blobs)
        call_log, guard_fields = list_failed_calls(call_log, guard, journal)
        result = replies.build_aborted_result(
            CellAbortedError("Cancelled", reason), self.limits, None, call_log, journal
        )
        result.notes += head.get("notes", ())
        record = history.create_stop_record(get_head_id(journal), call_log, undoes_unfinished=True, **guard_fields)
        return Outcome([*blobs.added, record], result, call_log=call_log, are_calls_kept=True, trace=trace)

    def restore_functions(self, journal: Journal) -> Operation[tuple[str, ...]]:
        """Returns the host functions of the journal's last cell. Raises ValueError if a cell cannot be restored."""
        try:
            worker, records = yield from self.workers.acquire(journal, ping=True)
        except CellAbortedError as error:
            raise ValueError(explanations.describe_abort(error, self.limits)) from None
        if records and records[0]["kind"] == "recovery":
            worker.connection.close()
            raise ValueError(worker.notes[0])
        self.workers.put_unchanged_worker(worker)
        return worker.functions

    def read_value(self, journal: Journal) -> Operation[tuple[Any, list[Record]]]:
        """Returns the last cell's value, and records: reading it may run getters. Raises ValueError if it is not
        data.
        """
        worker = None
        try:
            worker, records = yield from self.workers.acquire(journal, ping=True)
            if records and records[0]["kind"] == "recovery":
                raise ValueError(worker.notes[0])
            report, used = yield from worker.step([("value", 0, "")], self.limits.timeout)
            record = create_record("read", worker.head, {"clock": report.clock, "cpu": round(used, 3)})
            value = exact_json.loads(report.attachment or b"[null]")
        except BaseException as error:
            if worker:
                worker.connection.close()
            if isinstance(error, CellAbortedError):
                cause = explanations.describe_abort(error, self.limits)
                raise ValueError(f"The value could not be read. {cause}") from None
            if isinstance(error, RecursionError):
                raise ValueError("The value is nested too deeply for Python to read.") from None
            raise
        worker.replay_cost_ms += 1000 * used
        self.workers.put_advanced_worker(worker, record)
        return value, [*records, record]

    def _create_trace(
        self,
        journal: Journal,
        start: Mapping[str, Any] | None,
        call_log: CallLog,
        guard: RepeatGuard | None,
        blobs: Blobs,
    ) -> CellTrace:
        """Returns the trace of the cell that `start` began after `journal`, or else of its unfinished cell."""
        start, before = (start, get_head_id(journal)) if start else history.read_unfinished_start(journal)
        return CellTrace(start["source"], start, self.limits, before, journal, call_log, guard, blobs.added)

    def _inspect_unfinished(
        self, journal: Journal, pending: list[list[Any]], read_only: Container[str]
    ) -> Operation[tuple[RepeatGuard | None, CallLog]]:
        """Replays the unfinished cell and ends its worker. Returns the cell's guard, unless the replay failed, and the
        calls of the step after its last draft, which a repeatable step starts without a new draft.
        """
        with contextlib.suppress(CellAbortedError, UnreadableRecordError):
            worker, _ = yield from self.workers.acquire(journal, ping=True)
            with contextlib.closing(worker.connection):
                live = LiveCell(worker, journal, HostApi(read_only=read_only), NoCalls(), None)
                requests = live.state.calls
                started = requests.open_calls if (yield from live.deliver_pending(pending)) else ()
                return live.guard, {
                    call_id: CallLogEntry(requests.format_call(call_id), RUNNING)
                    for call_id in started
                    if call_id in requests.arguments
                }
        return None, {}

    def _create_start(self, new_cell: _NewCell, journal: Journal, api: HostApi, worker: WorkerHandle) -> dict[str, Any]:
        cell_id, code, compiled, reuse_calls, entropy, _ = new_cell
        start = {
            "id": cell_id,
            "source": code,
            "script": compiled.script,
            "names": list(compiled.names),
            "number": worker.cell_count + 1,
            "runtime": RUNTIME_VERSION,
            "settings": build_settings(self.engine, self.limits),
            "seed": os.urandom(_SEED_BYTES).hex(),
            "limit": self.limits.max_result_chars,
            "console": self.limits.capture_console,
            "keep": self._keep_values,
            "budgets": dict(api.budgets),
            "untimed": sorted(api.untimed),
        }
        if reuse_calls is not None:
            start |= {"reuse": reuse_calls, **(read_inherited_entropy(journal) if reuse_calls else {})}
        start |= entropy
        return start if api.functions == worker.functions else {**start, "functions": list(api.functions)}

    def _advance(
        self,
        journal: Journal,
        records: list[Record],
        notes: list[str],
        api: HostApi,
        handler: CallHandler,
        new_cell: _NewCell | None,
        *,
        is_retry: bool = False,
    ) -> Operation[Outcome]:
        """Starts `new_cell`, or else resumes. `records` are already due to be added to `journal`."""
        retry = partial(self._advance, journal, records, notes, api, handler, new_cell, is_retry=True)
        worker = live = None
        interruption: BaseException | None = None
        restore_seconds = 0.0
        unfinished = None if new_cell else history.read_unfinished_head(journal)
        earlier = history.read_unfinished_call_log(journal) if unfinished else {}
        journal = [*journal, *records] if records else journal
        try:
            started_at = time.monotonic()
            worker, leading_records = yield from self.workers.acquire(journal, ping=not new_cell)
            if journal and not worker.cells_served:
                restore_seconds = time.monotonic() - started_at
            if leading_records:
                journal, records, unfinished = [*journal, *leading_records], records + leading_records, None
            notes, worker.notes = notes + worker.notes, []
            if new_cell and (refusal := (yield from precheck.check_before_run(new_cell.compiled, worker, api))):
                self.workers.put_unchanged_worker(worker)
                return Outcome(records, CellResult(error=refusal, notes=notes))
            worker.cells_served += 1
            start = new_cell and self._create_start(new_cell, journal, api, worker)
            live = LiveCell(worker, journal, api, handler, start, new_cell.runner if new_cell else None)
            live.recorder.notes, live.recorder.unsaved = notes, records
            yield from live.resume(unfinished.get("pending", ())) if unfinished else live.start()
            call_log = earlier | live.recorder.build_call_log()
            outcome = yield from self._commit(live, journal, call_log)
        except BaseException as error:
            if worker:
                worker.connection.close()
            if isinstance(error, WorkerExitedError) and new_cell and not (is_retry or (live and live.has_side_effects)):
                get_logger().info("A worker is gone (%s), so its cell runs on a new one.", error.detail)
                return (yield from retry())
            call_log = earlier | (live.recorder.build_call_log() if live else {})
            stop = error if isinstance(error, CellAbortedError) else CellAbortedError("Cancelled")
            outcome = create_abort_outcome(
                stop, self.limits, journal, live, call_log, was_unfinished=unfinished is not None
            )
            if stop is not error:
                interruption = error
        outcome.records[:0] = records
        if outcome.result:
            outcome.result.notes[:0] = notes
            if live:
                outcome.trace = self._create_trace(
                    journal, live.recorder.start, call_log, live.guard, live.recorder.blobs
                )
            elif unfinished:
                outcome.trace = self._create_trace(journal, None, call_log, None, Blobs(journal))
        if interruption and self._on_interrupt:
            self._on_interrupt(outcome)
        if live and not isinstance(interruption, GeneratorExit):
            try:
                yield from live.runner.wait_for_cancellation()
            except BaseException:
                if self._on_interrupt and not interruption:
                    self._on_interrupt(outcome)
                raise
        if interruption:
            raise interruption
        if live:
            outcome.remaining_output = live.take_remaining_output()
            if outcome.result:
                outcome.result.notes += replies.describe_reuse(live, call_log)
                outcome.result.notes += describe_error_results(call_log, api.read_only) if call_log else ()
                outcome.result.stats = replies.build_stats(live, call_log, restore_seconds)
        return outcome

    def _commit(self, live: LiveCell, journal: Journal, call_log: CallLog) -> Operation[Outcome]:
        """Creates the records of a cell that has ended or paused, and caches its worker."""
        worker = live.worker
        live.recorder.add_replay_cost()
        records = yield from live.recorder.create_final_records()
        outcome = Outcome(records, call_log=call_log, blobs=live.recorder.blobs)
        if live.state.ending:
            worker.cell = None
            listed = call_log if live.state.may_be_rerun and has_effects(call_log) else {}
            if live.state.has_failed:
                listed, guard_fields = list_failed_calls(listed, live.guard, journal)
            else:
                guard_fields = {"settles": live.guard.list_settled(call_log, has_succeeded=True)}
                listed = history.renumber_calls(listed, journal)
            build_result = partial(replies.build_result, live, journal, listed)
            # Downscaling an image would block an event loop.
            outcome.result = (yield from offload(build_result)) if live.state.calls.displayed else build_result()
            if listed:
                outcome.call_log, outcome.are_calls_kept = listed, True
            if listed or guard_fields.get("settles"):
                records.append(history.create_stop_record(records[-1]["id"], listed, **guard_fields))
                worker.may_have_guarded_calls = True
            if compaction.is_due(worker) and (compacted := (yield from compaction.compact_worker(worker, self.engine))):
                worker, snapshot = compacted
                outcome.records = history.list_snapshot_records(snapshot, journal, outcome.records)
            outcome.result.notes += compaction.take_notes(worker)
        else:
            outcome.suspended = sorted(live.suspended, key=lambda call: call.id)
            worker.notes = list(live.recorder.notes)
        self.workers.put_advanced_worker(worker, outcome.records[-1])
        return outcome


def unwrap_value(value: Any) -> Any:
    """Returns the data in what `Evaluator.read_value` gave. Raises ValueError if the cell's value is not data."""
    if isinstance(value, dict):
        raise ValueError(f"The value is not data: {value.get('error')}")
    return value[0]
