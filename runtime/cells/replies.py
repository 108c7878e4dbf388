"""Builds the result of a cell that has ended or was aborted."""

import dataclasses
import re
from collections import Counter

from jsrepl.runtime.builtins.display import parse_attachment
from jsrepl.runtime.cells import explanations, history, thrown
from jsrepl.runtime.cells.call_log import NOT_RUN, CallLog, format_call_log, has_effects
from jsrepl.runtime.cells.live_cell import LiveCell
from jsrepl.runtime.journal.records import Journal
from jsrepl.runtime.limits import Limits
from jsrepl.runtime.result import CellError, CellResult, CellStats, truncate
from jsrepl.runtime.steps.events import CellAbortedError
from jsrepl.runtime.steps.payloads import parse_arguments
from jsrepl.runtime.tools.inferred_types import format_type

# Matches QuickJS's messages for a value that does not have the type that the code assumed.
_MISREAD_VALUE = re.compile(r"undefined|null|not a function|not iterable")
_MAX_RESULT_TYPES = 4


def build_result(live: LiveCell, journal: Journal, call_log: CallLog) -> CellResult:
    """Returns the result of a cell that ran to its end. `call_log` holds the calls to list, if any."""
    state, limit = live.state, live.worker.limits.max_result_chars
    assert state.ending
    result = CellResult(stdout=_format_stdout(live), notes=[truncate(note, 600) for note in state.ending.notes])
    result.hints = [truncate(hint, 600) for hint in state.ending.hints]
    if not state.has_failed:
        result.text = truncate(state.ending.text, limit)
        result.attachments = [parse_attachment(parse_arguments(arguments)) for arguments in state.calls.displayed]
    else:
        # Anthropic refuses a tool's error that holds anything but text, and so every later request.
        if state.calls.displayed:
            result.notes.append("A cell that fails displays nothing. Display it again in one that does not.")
        result.error = _create_error_writer(live, journal).build_ending_error(state.ending, state.unhandled, limit)
    if result.error and call_log:
        result_types = _describe_result_types(live, call_log) if _MISREAD_VALUE.search(result.error.message) else []
        result.error = _append_details(result.error, "\n".join([*result_types, format_call_log(call_log)]))
    elif call_log and state.calls.open_calls:
        advice = f"{len(state.calls.open_calls)} call(s) lost a race and were cancelled, possibly after taking effect."
        result.notes.append(f"{advice} {format_call_log(call_log)}")
    elif call_log:
        advice = "Work that this cell did not await may be unfinished. Do not repeat the calls that finished."
        result.notes.append(f"{advice} {format_call_log(call_log)}")
    if live.memory.was_near_limit(live.recorder.bytes_in) and "null" in result.reply:
        result.notes.append(explanations.NULL_MAY_BE_MEMORY)
    return result


def build_aborted_result(
    stop: CellAbortedError, limits: Limits, live: LiveCell | None, call_log: CallLog, journal: Journal
) -> CellResult:
    details = "The cell was rolled back: variables are as they were before it."
    error = CellError(stop.error_type, truncate(explanations.describe_abort(stop, limits), 1000), details=details)
    if live and live.state.unhandled:
        error = _create_error_writer(live, journal).append_unhandled(error, live.state.unhandled)
    error = _append_details(error, format_call_log(call_log)) if call_log else error
    return CellResult(stdout=_format_stdout(live) if live else "", error=error, rolled_back=True)


def describe_undelivered(result: CellResult | None, call_log: CallLog) -> list[str]:
    """Returns the notes that replace a `result` which the model never receives. `call_log` holds the cell's calls."""
    if result is None or not has_effects(call_log):
        return list(result.notes) if result else []
    summary = (
        "was cancelled and rolled back"
        if result.rolled_back
        else "ran to its end, but you may not have received its reply"
    )
    return [*result.notes, f"An earlier cell {summary}. {format_call_log(call_log)}"]


def describe_reuse(live: LiveCell, call_log: CallLog) -> list[str]:
    """Returns the note that says how many of the calls in `call_log` got a stored result, if the model asked for it."""
    if not live.state.start.get("reuse"):
        return []
    if reused := Counter(entry.function for entry in live.guard.list_reused(call_log)):
        counts = truncate(", ".join(f"{function} {count}" for function, count in reused.items()), 500)
        return [f"Reused the stored results of {reused.total()} call(s), which did not run again: {counts}."]
    return ["Reused 0 calls: none matched a finished call of a failed cell."]


def build_stats(live: LiveCell, call_log: CallLog, restore_seconds: float) -> CellStats:
    calls = Counter(entry.function for entry in call_log.values() if entry.state != NOT_RUN) if call_log else None
    return {
        "js_ms": round(live.state.cpu * 1000, 1),
        "wall_ms": round(live.state.time * 1000, 1),
        "restore_ms": round(restore_seconds * 1000, 1),
        "peak_memory": live.worker.connection.peak_memory,
        "calls": dict(calls - Counter(entry.function for entry in live.guard.list_reused(call_log))) if calls else {},
    }


def _describe_result_types(live: LiveCell, call_log: CallLog) -> list[str]:
    """Returns one line with the inferred result type of each tool that the cell called."""
    result_types = live.worker.inferred_types
    called = dict.fromkeys(entry.function for entry in reversed(call_log.values()) if entry.function in result_types)
    return [
        truncate(f"{function} returned: {format_type(result_types[function])}", 1500)
        for function in list(called)[:_MAX_RESULT_TYPES]
    ]


def _create_error_writer(live: LiveCell, journal: Journal) -> thrown.ErrorWriter:
    def find_source(number: int) -> str | None:
        start = live.recorder.start
        return start["source"] if start and number == live.state.number else history.find_source(journal, number)

    return thrown.ErrorWriter(live.state.number, find_source)


def _append_details(error: CellError, lines: str) -> CellError:
    return dataclasses.replace(error, details=f"{error.details}\n{lines}".lstrip("\n"))


def _format_stdout(live: LiveCell) -> str:
    start, skipped, end = live.state.output
    return truncate((start, skipped, end.removesuffix("\n")), live.worker.limits.max_result_chars)
