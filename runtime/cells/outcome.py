"""`Outcome`: what running a cell gives a front end, and the outcomes that keep a cell's calls without its variables."""

from dataclasses import dataclass, field

from jsrepl.runtime.cells import history, replies
from jsrepl.runtime.cells.call_log import CallLog, has_effects
from jsrepl.runtime.cells.live_cell import LiveCell
from jsrepl.runtime.cells.repeat_guard import list_failed_calls
from jsrepl.runtime.cells.trace import CellTrace
from jsrepl.runtime.host import HostCall
from jsrepl.runtime.journal.records import Blobs, Journal, Record, get_head_id
from jsrepl.runtime.limits import Limits
from jsrepl.runtime.log import get_logger
from jsrepl.runtime.result import CellResult
from jsrepl.runtime.steps.events import CellAbortedError


@dataclass(eq=False)
class Outcome:
    """The result of running a cell, and the records to add to the journal. They replace the run's drafts."""

    records: list[Record] = field(default_factory=list)
    # None while the cell is paused on the `suspended` calls.
    result: CellResult | None = None
    suspended: list[HostCall] = field(default_factory=list)
    # The cell's calls, and the blobs that hold their large results.
    call_log: CallLog = field(default_factory=dict)
    blobs: Blobs | None = None
    # Whether `records` keep those calls for `jsrepl.result`, under the numbers in `call_log`.
    are_calls_kept: bool = False
    # Console output to stream once `records` are stored.
    remaining_output: str = ""
    # Set with `result`, unless there was no cell to resume or cancel.
    trace: CellTrace | None = None
    # The outcome of the unfinished cell that this one displaced.
    displaced: Outcome | None = None


def create_abort_outcome(
    stop: CellAbortedError,
    limits: Limits,
    journal: Journal,
    live: LiveCell | None,
    call_log: CallLog,
    *,
    was_unfinished: bool,
) -> Outcome:
    """Returns the outcome of a cell that the host ended and rolled back."""
    if stop.error_type == "WorkerCrashed":
        get_logger().warning("A worker failed, and its cell was rolled back.")
    else:
        get_logger().info("A cell was stopped and rolled back: %s, after %d call(s).", stop.error_type, len(call_log))
    get_logger().debug("The cause: %s", stop.detail)
    call_log, guard_fields = list_failed_calls(call_log, live.guard if live else None, journal)
    result = replies.build_aborted_result(stop, limits, live, call_log, journal)
    if not (has_effects(call_log) or was_unfinished):
        return Outcome([], result)
    record = history.create_stop_record(
        get_head_id(journal),
        call_log,
        undoes_unfinished=was_unfinished,
        shapes=live and live.recorder.inferred_types,
        **guard_fields,
    )
    return Outcome(
        [*(live.recorder.blobs.added if live else ()), record], result, call_log=call_log, are_calls_kept=True
    )


def keep_calls(journal: Journal, outcome: Outcome) -> Outcome:
    """Returns an outcome that keeps the calls of a finished cell, whose own records are already in `journal`."""
    # The list of a cell that succeeded, but left calls running, is not guarded.
    is_guarded = outcome.are_calls_kept and outcome.result and outcome.result.error
    if is_guarded or not (outcome.trace and outcome.blobs and has_effects(outcome.call_log)):
        return Outcome([], outcome.result, call_log=outcome.call_log)
    blobs = Blobs(journal)
    call_log, guard_fields = list_failed_calls(outcome.trace.call_log, outcome.trace.guard, journal)
    for entry in call_log.values():
        blobs.store(outcome.blobs.load(entry.stored))
    record = history.create_stop_record(get_head_id(journal), call_log, **guard_fields)
    return Outcome([*blobs.added, record], outcome.result, call_log=call_log, are_calls_kept=True)
