"""Keeps a cell from repeating a failed cell's call by accident: it stops the cell, or reuses the stored result."""

from collections.abc import Container, Iterable, Sequence
from typing import Any

from jsrepl.runtime.cells import history
from jsrepl.runtime.cells.call_digests import CallDigests
from jsrepl.runtime.cells.call_log import NOT_RUN, CallIdentity, CallLog, CallLogEntry
from jsrepl.runtime.cells.call_matcher import CallMatcher, EarlierCall
from jsrepl.runtime.host import CallOrigin
from jsrepl.runtime.journal.records import Journal
from jsrepl.runtime.steps.cell_state import CellState
from jsrepl.runtime.steps.events import CellAbortedError

_MAX_INHERITED_CLOCK_RUNS = 1000


class RepeatGuard:
    """Applies a cell's `reuse_calls` to its matches. `failures` are the guarded lists from before it, oldest first."""

    def __init__(self, cell: CellState, failures: Sequence[dict[str, Any]], read_only: Container[str]) -> None:
        self.cell = cell
        self.digests = CallDigests(cell, read_only)
        self._matcher = CallMatcher(cell, failures, self.digests) if failures else None
        self._reuse_calls: bool | None = cell.start.get("reuse")
        self._read_only = read_only
        # False if `check_calls` cannot return an error.
        self.is_active = bool(failures) and self._reuse_calls is not False

    def find_continued_call(self, call_id: int) -> EarlierCall | None:
        """Returns the earlier call that `call_id` continues, if the cell reuses calls."""
        return self._matcher.find_match(call_id) if self._matcher and self._reuse_calls else None

    def get_origin(self, call_id: int) -> CallOrigin:
        """Returns the origin of `call_id`, which is that of the earlier call if it continues one."""
        earlier = self.find_continued_call(call_id)
        return earlier.origin if earlier else self.cell.calls.get_origin(self.cell.id, call_id)

    def check_calls(self, call_ids: Iterable[int]) -> CellAbortedError | None:
        """Returns the error that stops the cell if one of `call_ids` is a repeat that the model has not decided on."""
        if not (self._matcher and self.is_active):
            return None
        for call_id in call_ids:
            if earlier := self._matcher.find_rewrite(call_id):
                return _create_rewrite_error(self.cell.calls.format_call(call_id), earlier)
            if not self._reuse_calls and (earlier := self._matcher.find_match(call_id)):
                return _create_repeat_error(self.cell.calls.format_call(call_id), earlier)
        return None

    def list_reused(self, call_log: CallLog) -> list[CallLogEntry]:
        """Returns the entries of `call_log` that got a stored result."""
        if not self._reuse_calls:
            return []
        return [
            entry
            for call_id, entry in call_log.items()
            if (earlier := self.find_continued_call(call_id)) and earlier.is_finished
        ]

    def list_settled(self, call_log: CallLog, *, has_succeeded: bool) -> list[str]:
        """Returns the ids of the lists that this cell settles: those that it matched, or else the latest.

        A cell that reuses calls and fails settles nothing, since it may not have reached all of them.
        """
        if not self._matcher or self._reuse_calls is None or (self._reuse_calls and not has_succeeded):
            return []
        if all(entry.state == NOT_RUN or entry.function in self._read_only for entry in call_log.values()):
            return []
        return self._matcher.list_matched_failures()


def read_inherited_entropy(journal: Journal) -> dict[str, Any]:
    """Returns the `seed` and `clock` of the latest guarded list, for the start of a cell that reuses calls."""
    return next((failure.get("entropy", {}) for failure in reversed(history.read_guarded_failures(journal))), {})


def list_failed_calls(call_log: CallLog, guard: RepeatGuard | None, journal: Journal) -> tuple[CallLog, dict[str, Any]]:
    """Returns the list of a failed cell's calls as the model sees it, and the fields that guard it in a stop record."""
    if not call_log:
        return {}, {}
    cell_id = guard.cell.id if guard else history.get_unfinished_cell_id(journal)
    fields: dict[str, Any] = {"settles": guard and guard.list_settled(call_log, has_succeeded=False)}
    call_log = _identify_by_digest(call_log, guard) if guard else _identify_by_text(call_log, cell_id)
    if any(entry.is_guarded for entry in call_log.values()):
        fields |= {"id": cell_id, "entropy": guard and _describe_entropy(guard.cell)}
    return history.renumber_calls(call_log, journal), fields


def _describe_entropy(cell: CellState) -> dict[str, Any]:
    """Returns what a cell that reuses the calls of `cell` inherits."""
    return {"seed": cell.start["seed"], "clock": cell.generated.list_clock_runs(_MAX_INHERITED_CLOCK_RUNS)}


def _identify_by_digest(call_log: CallLog, guard: RepeatGuard) -> CallLog:
    """Returns `call_log`, in which each call with side effects has the identity by which later cells match it."""
    identified = dict(call_log)
    for call_id, entry in call_log.items():
        if entry.state != NOT_RUN and (digests := guard.digests.get_digests(call_id)):
            identity = CallIdentity(*guard.get_origin(call_id), *digests, guard.digests.find_rewritten_path(call_id))
            identified[call_id] = entry._replace(identity=identity)
    return identified


def _identify_by_text(call_log: CallLog, cell_id: str) -> CallLog:
    """Returns `call_log` with identities, for a cell whose arguments are lost because it cannot be replayed."""
    return {
        call_id: entry._replace(identity=CallIdentity(cell_id, entry.text, call_id, entry.text, entry.text))
        for call_id, entry in call_log.items()
    }


def _create_repeat_error(call_text: str, earlier: EarlierCall) -> CellAbortedError:
    return CellAbortedError(
        "RepeatedCall",
        f"The cell was stopped before {call_text}, because a failed cell already made that call (#{earlier.number}, "
        f"which {'finished' if earlier.is_finished else earlier.entry.state}). Send the cell again "
        "with `reuse_calls: true` to get the stored results of finished calls and run only the rest, or "
        "with `reuse_calls: false` to make them again on purpose.",
    )


def _create_rewrite_error(call_text: str, earlier: EarlierCall) -> CellAbortedError:
    return CellAbortedError(
        "RepeatedCall",
        f"The cell was stopped before {call_text}. A failed cell already read and "
        f"changed that file (#{earlier.number}), and this cell read the changed content, so the change would apply "
        "twice. Remove that step, or start from the original content, which `jsrepl.result(n)` has, and send the "
        "cell with `reuse_calls: true`. With `reuse_calls: false`, every call is made again on purpose.",
    )
