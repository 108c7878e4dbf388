"""Executes a cell, as opposed to replaying it, until it ends or pauses.

A cell is always in one of these states:

    stepping   The worker has events to process: the script, results, or due timers. It runs until it is idle, and
               reports the calls and timers that it requested.
    waiting    The worker is idle. Calls are running, or a timer is set.
    paused     No call is running, and at least one is suspended. The records so far let any process resume the cell.
    ended      The cell has its value or its error, and has nothing left to wait for but calls that lost a race.
    aborted    It exceeded a limit, or its worker failed. `CellAbortedError` is raised, and the worker is discarded.

    start --> stepping <--> waiting --> paused --(resume)--> stepping or waiting
                  |            |
                ended       aborted (from stepping too)

A durable cell also saves drafts, by two rules. A result is saved before the host reads the report of the step that
delivers it, so nothing that code does with an unsaved result has any effect. A call starts only when replaying the
drafts would make the cell request that same call. A step that processes saved events and reads no clock is
repeatable, so sequential calls cost one draft each. Read-only calls are exempt from both rules.
"""

import contextlib
import math
import time
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

from jsrepl.runtime.builtins.local import LocalContext
from jsrepl.runtime.cells import history
from jsrepl.runtime.cells.call_log import RUNNING, WAITING
from jsrepl.runtime.cells.call_runner import CallRunner
from jsrepl.runtime.cells.console_feed import ConsoleFeed
from jsrepl.runtime.cells.event_queue import EventQueue
from jsrepl.runtime.cells.out_of_memory import OutOfMemoryDetector
from jsrepl.runtime.cells.recorder import Recorder
from jsrepl.runtime.cells.repeat_guard import RepeatGuard
from jsrepl.runtime.host import CallHandler, HostApi, HostCall, Suspended
from jsrepl.runtime.journal.records import Journal
from jsrepl.runtime.limits import MIB
from jsrepl.runtime.operations.driver import Operation, call_on_driver, compute
from jsrepl.runtime.operations.threads import NoThreadError
from jsrepl.runtime.pool.handle import WorkerHandle
from jsrepl.runtime.steps.events import CellAbortedError, Event
from jsrepl.runtime.steps.payloads import create_result_event
from jsrepl.runtime.steps.report import read_report
from jsrepl.runtime.tools.call_result import CallResult
from jsrepl.runtime.transfer_quota import MIN_CONCURRENCY

# The interval, in seconds, at which a waiting cell checks that its worker is alive.
_LIVENESS_INTERVAL = 0.5
# If no call ends for this long, the concurrency limit of the transfer quota is raised.
_STALL_SECONDS = 0.1


class LiveCell:
    """Drives one cell's worker. `start` describes a new cell; if it is None, the worker holds an unfinished one."""

    def __init__(
        self,
        worker: WorkerHandle,
        journal: Journal,
        api: HostApi,
        handler: CallHandler,
        start: dict[str, Any] | None,
        runner: CallRunner | None = None,
    ) -> None:
        self._initial_events = worker.begin_cell(start) if start else []
        if worker.cell is None:
            raise CellAbortedError("Cancelled", "The paused cell could not be continued.")
        self.worker = worker
        self.state = worker.cell
        self.recorder = Recorder(worker, worker.cell, journal, start)
        self.memory = OutOfMemoryDetector(worker)
        failures = history.read_guarded_failures(journal) if worker.may_have_guarded_calls else []
        worker.may_have_guarded_calls = bool(failures)
        self.guard = RepeatGuard(self.state, failures, api.read_only)
        self.suspended: list[HostCall] = []
        self._journal = journal
        self._api = api
        self._handler = handler
        self.runner = runner or CallRunner(handler)
        self._limits = worker.limits
        self._events = EventQueue()
        self._feed = ConsoleFeed(self.state.output)
        self._to_start: list[HostCall] = []
        self._running: dict[int, HostCall] = {}
        self._untimed_running = 0
        self._unsaved_result_ids: list[int] = []
        self._must_save = self._is_repeatable = self._are_calls_cancelled = False
        self._last_tick = self.runner.get_time()

    def start(self) -> Operation[None]:
        """Runs the cell until it ends or pauses. Raises CellAbortedError."""
        return self._run_until_idle()

    def resume(self, pending: Sequence[list[Any]]) -> Operation[None]:
        """Delivers the draft's `pending` events, dispatches the open calls again, and continues as `start` does."""
        yield from self.deliver_pending(pending)
        yield from self._admit_calls(list(self.state.calls.open_calls))
        yield from self._run_until_idle()

    def deliver_pending(self, pending: Sequence[list[Any]]) -> Operation[bool]:
        """Replays the steps that followed a draft, without starting calls. Returns whether their calls may have
        started.
        """
        for kind, number, stored in pending:
            payload = (
                stored
                if isinstance(stored, str)
                else (yield from compute(MIB, partial(self.recorder.blobs.load, stored)))
            )
            self._events.add((kind, number, payload), stored)
        first = len(self.recorder.steps)
        while self._events.queue:
            yield from self._run_step()
        return len(pending) > 0 and not self.recorder.steps[first][2]

    def _run_until_idle(self) -> Operation[None]:
        try:
            self.runner.step_loop = self._run_steps()
            yield from self.runner.step_loop
        except CellAbortedError as stop:
            self._update_clocks()
            yield from self._collect_after_abort(stop)
            self._cancel_calls()
            yield from self._cache_digests()
            raise
        finally:
            self.runner.step_loop = None
            self._cancel_calls()
        if self.state.has_failed:
            yield from self._cache_digests()

    def _run_steps(self) -> Operation[None]:
        state, queue = self.state, self._events.queue
        while not state.ending:
            if self._to_start or self._running:
                is_ready = queue or (state.losers and self._has_only_losers_left())
                yield from self._collect_results(0 if is_ready else self._compute_wait_timeout())
            if self.suspended and not (self._running or queue):
                return
            for event in state.pop_due_timers():
                self._events.add(event)
            if queue or self._initial_events:
                if call_ids := (yield from self._run_step()):
                    yield from self._admit_calls(call_ids)
            elif not self._running:
                yield from self._handle_idle()
            elif self._has_only_losers_left():
                self._events.add(("finish", 0, ""))

    def _has_only_losers_left(self) -> bool:
        """Returns whether the grace period is over, and each call that is running has lost a race."""
        state = self.state
        return state.time >= state.timer_deadline and self._running.keys() <= state.losers and not self.suspended

    def _cancel_calls(self) -> None:
        # A second cancellation would interrupt the clean-up of the tasks.
        if not self._are_calls_cancelled:
            self._are_calls_cancelled = True
            if self._running:
                self.state.calls.quota.close()
            self.runner.cancel_calls()

    def _cache_digests(self) -> Operation[None]:
        return compute(sum(map(len, self.state.calls.arguments.values())) // 20, self.guard.digests.cache_digests)

    @property
    def has_side_effects(self) -> bool:
        """Whether the cell has made a call or streamed output, which running it again would repeat."""
        return bool(self.recorder.calls) or self._feed.has_streamed

    def take_remaining_output(self) -> str:
        """Returns the output that is not streamed yet, if some was. Otherwise it is all in the reply."""
        is_due = self._feed.has_streamed and self.state.output is not self._feed.seen
        return self._feed.read_new_output(self.state.output) if is_due else ""

    def _create_draft(self) -> Operation[None] | None:
        """Creates a draft of the cell so far. Returns the operation that saves it, unless it is deferred."""
        answered, self._unsaved_result_ids = self._unsaved_result_ids, []
        pending = self._events.mark_saved()
        self._must_save, self._is_repeatable = False, True
        if keep_deferred_draft := self._handler.keep_deferred_draft:
            keep_deferred_draft(self.recorder.defer_draft(pending))
            return None
        return self._handler.save_draft(self.recorder.create_draft(pending), answered)

    def _handle_idle(self) -> Operation[None]:
        state = self.state
        due = state.get_next_timer()
        if due < math.inf and due - state.time < self._get_remaining_wall_time():
            yield from self._collect_results(self._compute_wait_timeout())
        elif state.is_settled:
            self._events.add(("finish", 0, ""))
        elif due < math.inf:
            raise CellAbortedError("Timeout", "wall")
        else:
            # With no memory for the job that would settle it, a promise stays pending.
            yield from self.worker.step([("fits", 0, "")], None, self._get_remaining_wall_time())
            raise CellAbortedError("OutOfMemory" if self.memory.was_near_limit(self.recorder.bytes_in) else "Deadlock")

    def _get_remaining_wall_time(self) -> float:
        limit = self._limits.wall_timeout
        return math.inf if limit is None or self._untimed_running else limit - self.state.wall

    def _compute_wait_timeout(self) -> float:
        if (wall_left := self._get_remaining_wall_time()) <= 0:
            raise CellAbortedError("Timeout", "wall")
        state = self.state
        due = min(state.get_next_timer(), state.timer_deadline if state.time < state.timer_deadline else math.inf)
        return max(0, min(due - state.time, wall_left, _LIVENESS_INTERVAL))

    def _update_clocks(self) -> None:
        now = self.runner.get_time()
        self.state.time += now - self._last_tick
        if not self._untimed_running:
            self.state.wall += now - self._last_tick
        self._last_tick = now

    def _needs_saving(self, function: str) -> bool:
        return self._api.durable and function not in self._api.read_only

    def _collect_results(self, seconds: float) -> Operation[None]:
        """Starts the calls that are due, and waits at most `seconds` for any call to end."""
        for call in self._to_start:
            yield from self._handler.prepare_function(call.name) or ()
        starting, self._to_start = self._to_start, []
        untimed, calls = self.state.api.untimed, self.recorder.calls
        for call in starting:
            self._running[call.id] = call
            self._untimed_running += call.name in untimed
            calls[call.id] = RUNNING, ""
        if not self._is_repeatable and any(self._needs_saving(call.name) for call in starting):
            yield from self._create_draft() or ()
        if seconds and self.state.output is not self._feed.seen:
            try:
                yield from call_on_driver(self._handler.write_output, self._feed.read_new_output(self.state.output))
            except BaseException:
                calls.update((call.id, (WAITING, "")) for call in starting)
                raise
        if len(self._running) > MIN_CONCURRENCY:
            seconds = min(seconds, _STALL_SECONDS)
        try:
            ended = yield from self.runner.collect_results(starting, seconds)
        except NoThreadError as error:
            calls.update((call.id, (WAITING, "")) for call in starting)
            raise CellAbortedError("HostBusy", str(error)) from None
        if seconds == _STALL_SECONDS and not ended:
            self.state.calls.quota.increase_limit()
        self._update_clocks()
        results = []
        for call_id, result in ended:
            call = self._running.pop(call_id)
            self._untimed_running -= call.name in untimed
            if isinstance(result, Suspended):
                self.suspended.append(call)
                calls[call_id] = RUNNING if result is Suspended.AFTER_START else WAITING, ""
            else:
                results.append((call_id, result))
                self._unsaved_result_ids.append(call_id)
                self._must_save |= self._needs_saving(call.name)
        yield from self._queue_results(results)
        if seconds >= _STALL_SECONDS and not ended and not self.worker.connection.is_alive():
            raise (yield from self.worker.connection.diagnose_exit())

    def _queue_results(self, results: Sequence[tuple[int, CallResult]]) -> Operation[None]:
        """Adds `results` to the event queue and to the recorder."""
        recorder = self.recorder

        def prepare() -> None:
            prepared: dict[CallResult, tuple[Event, str | list[str]]] = {}
            for call_id, result in results:
                if result not in prepared:
                    event = create_result_event(call_id, result, self._limits.memory_limit)
                    prepared[result] = event, recorder.blobs.store(event[2])
                (kind, _, payload), stored = prepared[result]
                self._events.add((kind, call_id, payload), stored)
                recorder.bytes_in += len(payload)
                if call_id in recorder.calls:
                    recorder.calls[call_id] = kind, stored
                    recorder.infer_result_type(self.state.calls.get_name(call_id), result)

        return compute(sum([len(result.payload) for _, result in results]) // 20, prepare)

    def _run_step(self) -> Operation[list[int]]:
        """Sends the queued events to the worker, and returns the ids of the calls that it requests."""
        state, timeout, recorder = self.state, self._limits.timeout, self.recorder
        if timeout is not None and state.cpu >= timeout:
            raise CellAbortedError("Timeout")
        save_draft = self._create_draft() if self._must_save else None
        events, stored_events, are_saved = self._events.take_step()
        if self._initial_events:
            events, self._initial_events = self._initial_events, []
        cpu_left = None if timeout is None else timeout - state.cpu
        started_at = time.monotonic()
        try:
            report, used = yield from self.worker.step(
                events, cpu_left, self._get_remaining_wall_time(), before_reply=save_draft
            )
        except CellAbortedError as stop:
            # A killed worker reports nothing, so the step's wall time stands in for its CPU time.
            state.cpu += time.monotonic() - started_at if stop.cpu_seconds is None else stop.cpu_seconds
            raise
        self._update_clocks()
        state.cpu += used
        recorder.cpu_used += used
        recorder.steps.append([stored_events, round(state.time * 1000), report.clock])
        state.steps.append(recorder.steps[-1])
        self._is_repeatable = self._is_repeatable and are_saved and not report.clock
        if report.calls and report.ending:
            raise CellAbortedError("WorkerCrashed", "it asked for a call after its cell had ended")
        requested = state.apply_step(events, report)
        if not self._events.queue:
            state.calls.quota.clear_undelivered()
        if report.has_unexplained_null and self.memory.is_null_out_of_memory():
            raise CellAbortedError("OutOfMemory")
        if requested and state.calls.open_call_bytes > 2 * self._limits.memory_limit:
            raise CellAbortedError("OutOfMemory")
        return requested

    def _admit_calls(self, call_ids: Sequence[int]) -> Operation[None]:
        """Refuses each call, handles it locally, reuses its stored result, or queues it for dispatch."""
        requests = self.state.calls
        size = requests.open_call_bytes // 20
        if self.guard.is_active and (repeat := (yield from compute(size, partial(self.guard.check_calls, call_ids)))):
            # Running calls end first, so that the reply can say what became of them.
            self._to_start = []
            while self._running:
                yield from self._collect_results(self._compute_wait_timeout())
            raise repeat
        for call_id, call in (
            yield from compute(size, lambda: [(identifier, requests.prepare(identifier)) for identifier in call_ids])
        ):
            if isinstance(call, CallResult):
                if not requests.is_local(call_id):
                    self.recorder.calls[call_id] = WAITING, ""
                yield from self._queue_results([(call_id, call)])
            elif requests.api.is_local(call.name):
                result = yield from self.runner.run_local_call(call, self._local_context)
                yield from self._queue_results([(call_id, result)])
                self._update_clocks()
                self._compute_wait_timeout()
            elif (earlier := self.guard.find_continued_call(call_id)) is None:
                self._to_start.append(call)
            elif earlier.is_finished:
                self.recorder.calls[call_id] = WAITING, ""
                load = partial(history.load_result, earlier.entry, self.recorder.blobs)
                result = yield from compute(0 if isinstance(earlier.entry.stored, str) else MIB, load)
                yield from self._queue_results([(call_id, result)])
            else:
                self._to_start.append(call._replace(origin=earlier.origin))

    @cached_property
    def _local_context(self) -> LocalContext:
        return LocalContext(
            self._api, self.worker.inferred_types, lambda arguments: self._kept_results.get_result(arguments)
        )

    @cached_property
    def _kept_results(self) -> history.KeptResults:
        return history.KeptResults(self._journal)

    def _collect_after_abort(self, stop: CellAbortedError) -> Operation[None]:
        """Keeps the last output, and the results that arrived just as the cell was aborted."""
        self.worker.connection.close()
        if stop.last_report:
            with contextlib.suppress(CellAbortedError):
                self.state.output = (
                    read_report(stop.last_report, self._limits.max_result_chars).output or self.state.output
                )
        self._to_start = []
        if self._running:
            yield from self._collect_results(0)
