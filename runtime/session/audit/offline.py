"""`replay_cell`: runs a recorded cell, or a changed one, against the recorded results. No tool runs."""

import contextlib
import heapq
import math
import time
from collections import defaultdict, deque
from typing import Any

from jsrepl.runtime.builtins.local import LocalContext
from jsrepl.runtime.cells import history
from jsrepl.runtime.cells.call_digests import format_canonical_arguments
from jsrepl.runtime.cells.call_log import CallLogEntry
from jsrepl.runtime.cells.call_runner import CallResults, CallRunner
from jsrepl.runtime.cells.evaluator import Evaluator, unwrap_value
from jsrepl.runtime.host import HostApi, HostCall, NoCalls
from jsrepl.runtime.journal.records import Journal
from jsrepl.runtime.limits import Engine, Limits
from jsrepl.runtime.operations.driver import Operation, run_sync
from jsrepl.runtime.result import CellResult
from jsrepl.runtime.session.audit.cell_record import CellRecord
from jsrepl.runtime.session.audit.writing import RECORDED_LOCAL_FUNCTIONS
from jsrepl.runtime.steps.cell_state import RESULT_KINDS
from jsrepl.runtime.steps.events import CellAbortedError
from jsrepl.runtime.steps.requests import format_call_preview
from jsrepl.runtime.tools import exact_json
from jsrepl.runtime.tools.call_result import CallResult

_ERROR_TYPE = "UnrecordedCall"
# A call that never ended is reported this long after the recorded cell's end, so that its timeouts come first.
_UNANSWERED_SECONDS = 1


def replay_cell(record: CellRecord, code: str | None = None, *, engine: Engine = "process") -> CellResult:
    """Runs `record`'s cell, or else `code`, from the variables that the cell started with.

    Each call gets the result that a call with its arguments got, in the recorded order. The cell sees the recorded
    random seed and clock readings, and no wait takes real time. Any other call stops it with `UnrecordedCall`.
    Raises ValueError if those variables cannot be restored.
    """
    if not isinstance(record, CellRecord):
        raise TypeError(f"replay_cell takes a CellRecord; got {type(record).__name__}. See CellRecord.from_json.")
    if not isinstance(code, str | None):
        raise TypeError(f"code must be a string; got {type(code).__name__}")
    return run_sync(_replay_offline(record, record.code if code is None else code, engine))


def _replay_offline(record: CellRecord, code: str, engine: str) -> Operation[CellResult]:
    start, journal = record.body["start"], record.build_journal()
    evaluator = Evaluator(Limits(*record.body["limits"]), engine, keep_values=True)
    functions = yield from evaluator.restore_functions(journal)
    api = HostApi(
        tuple(start.get("functions", functions)), start.get("budgets", {}), frozenset(start.get("untimed", ()))
    )
    entropy = {key: start[key] for key in ("seed", "clock") if key in start}
    runner = _RecordedRunner(record)
    outcome = yield from evaluator.run(
        journal, code, api, NoCalls(), record.id, start.get("reuse"), entropy=entropy, runner=runner
    )
    result, journal = outcome.result, [*journal, *outcome.records]
    assert result
    if result.error is None:
        result.fetch_value = lambda: run_sync(_read_value(evaluator, journal))
    evaluator.workers.release(journal)
    return result


def _read_value(evaluator: Evaluator, journal: Journal) -> Operation[Any]:
    value, records = yield from evaluator.read_value(journal)
    evaluator.workers.release(records)
    return unwrap_value(value)


class _RecordedRunner(CallRunner):
    """Delivers recorded results at their recorded times, on a clock that skips waits."""

    def __init__(self, record: CellRecord) -> None:
        super().__init__(NoCalls())
        self._blobs = record.blobs
        self._recorded: dict[str, deque[dict[str, Any]]] = defaultdict(deque)
        calls = record.body.get("calls", ())
        for call in calls:
            # A reused result comes from the journal again.
            if "args" in call and not call.get("reused"):
                with contextlib.suppress(ValueError, RecursionError):
                    self._recorded[
                        _format_key(call["function"], exact_json.loads(self._blobs.load(call["args"])))
                    ].append(call)
            elif call["function"] in RECORDED_LOCAL_FUNCTIONS:
                self._recorded[call["text"]].append(call)
        self._duration = record.body["duration"]
        # (seconds since the cell's start, call id, recording) of each running call.
        self._running: list[tuple[float, int, dict[str, Any]]] = []
        self._started_at: float | None = None
        self._skipped_seconds = 0.0

    def get_time(self) -> float:
        now = time.monotonic() + self._skipped_seconds
        self._started_at = self._started_at or now
        return now

    def run_local_call(self, call: HostCall, context: LocalContext) -> Operation[CallResult]:
        if call.name not in RECORDED_LOCAL_FUNCTIONS:
            return (yield from super().run_local_call(call, context))
        if recordings := self._recorded.get(_format_preview(call)):
            return self._load_result(recordings[0])
        raise _create_unrecorded_error(call)

    def collect_results(self, requests: list[HostCall], timeout: float) -> Operation[CallResults]:
        yield from ()
        for request in requests:
            if not (recordings := self._recorded.get(_format_key(request.name, request.args))):
                raise _create_unrecorded_error(request)
            call: dict[str, Any] = recordings.popleft() | {"request": request}
            delay = 0 if call["kind"] in RESULT_KINDS else _UNANSWERED_SECONDS
            due = call["at"] / 1000 if "at" in call else self._duration + delay
            heapq.heappush(self._running, (due, request.id, call))
        elapsed = self.get_time() - (self._started_at or 0)
        due = self._running[0][0] if self._running else math.inf
        self._skipped_seconds += min(max(due - elapsed, 0), timeout)
        results: CallResults = []
        while self._running and self._running[0][0] == due <= elapsed + timeout:
            _, call_id, call = heapq.heappop(self._running)
            if call["kind"] not in RESULT_KINDS:
                raise _create_unrecorded_error(call["request"], "The recorded cell ended before that call did.")
            results.append((call_id, self._load_result(call)))
        return results

    def _load_result(self, call: dict[str, Any]) -> CallResult:
        return history.load_result(CallLogEntry(call["function"], call["kind"], call["result"]), self._blobs)


def _format_key(function: str, arguments: list[Any]) -> str:
    return f"{function} {format_canonical_arguments(arguments)}"


def _format_preview(call: HostCall) -> str:
    return format_call_preview(call.name, exact_json.dumps(call.args).encode(errors="replace"))


def _create_unrecorded_error(
    call: HostCall, reason: str = "The recorded cell made no such call, or made it fewer times."
) -> CellAbortedError:
    return CellAbortedError(_ERROR_TYPE, f"{_format_preview(call)} has no recorded result. {reason}")
