"""Makes up for a result that its caller did not receive: the next result lists that cell's calls."""

import dataclasses
from collections import deque
from collections.abc import Container, Mapping, Sequence
from typing import Any

from jsrepl.runtime.cells import history
from jsrepl.runtime.cells.outcome import Outcome, keep_calls
from jsrepl.runtime.cells.replies import describe_undelivered
from jsrepl.runtime.cells.worker_cache import WorkerCache
from jsrepl.runtime.journal.records import Record, create_record, get_head_id, read_body
from jsrepl.runtime.result import CellResult
from jsrepl.runtime.session.audit.writing import AuditEntry
from jsrepl.runtime.session.state import NOTHING_PENDING, PendingState, SessionState

# How many results `record_reported_loss` can refer to.
_MAX_RECENT_OUTCOMES = 8


class DeliveryTracker:
    """Tracks one session's results. Its methods change `state` in memory, and the caller saves it.

    With `needs_confirmation`, a result counts as lost if its process ends before `resolve_unconfirmed`.
    """

    def __init__(
        self, state: SessionState, workers: WorkerCache, *, needs_confirmation: bool, accepts_reports: bool
    ) -> None:
        self._state = state
        self._workers = workers
        self._needs_confirmation = needs_confirmation
        # The latest outcome and the cells that it ended, until the caller has its result.
        self.in_transit: tuple[Outcome, Sequence[AuditEntry]] | None = None
        # The state's `unconfirmed`, if this object set it.
        self.own_unconfirmed: Mapping[str, Any] | None = None
        self._recent_outcomes: deque[Outcome] = deque(maxlen=_MAX_RECENT_OUTCOMES * accepts_reports)

    def commit_outcome(self, outcome: Outcome, ended: Sequence[AuditEntry], read_only: Container[str]) -> None:
        """Commits `outcome`'s records and the `ended` cells, and tracks its result."""
        # Before the commit, so that an interrupt just after it finds the result in transit.
        self.in_transit = outcome, ended
        self._recent_outcomes.append(outcome)
        self._state.commit(outcome.records, NOTHING_PENDING, ended)
        if self._needs_confirmation and any(entry.function not in read_only for entry in outcome.call_log.values()):
            self.own_unconfirmed = self._describe_loss(outcome)
            self._state.commit([], PendingState(unconfirmed=self.own_unconfirmed))

    def record_loss_in_transit(self) -> bool:
        """Records that the result in transit is lost. Returns whether there was one."""
        if self.in_transit is None:
            return False
        (outcome, ended), self.in_transit = self.in_transit, None
        # An interrupt may have come before the commit, and a failed cell's own records hold its guarded calls.
        if outcome.records and get_head_id(self._state.journal) != outcome.records[-1]["id"]:
            self._state.commit(outcome.records, NOTHING_PENDING, ended)
        self._commit_loss(**self._describe_loss(outcome))
        return True

    def record_reported_loss(self, result: CellResult) -> None:
        """Records that a recent `result` may not have reached the model."""
        state = self._state
        if outcome := next((outcome for outcome in self._recent_outcomes if outcome.result is result), None):
            self._recent_outcomes.remove(outcome)
            if history.read_unfinished_head(state.journal) is None:
                self._commit_loss(**self._describe_loss(outcome))
            else:  # A paused cell's records must stay at the head, so only the note is added.
                notes = [*state.pending.notes, *describe_undelivered(result, outcome.call_log)]
                state.commit([], dataclasses.replace(state.pending, notes=notes))

    def resolve_unconfirmed(self) -> None:
        """Confirms the last result if this object gave it. Otherwise its process died, so it may have been lost."""
        if (unconfirmed := self._state.pending.unconfirmed) is self.own_unconfirmed:
            self._state.commit([], dataclasses.replace(self._state.pending, unconfirmed=None))
        elif unconfirmed:
            self._commit_loss(**unconfirmed)
        self.own_unconfirmed = None

    def commit_snapshot(self, records: list[Record]) -> None:
        """Commits a snapshot's `records`, and keeps the large results that an unconfirmed cell's list refers to."""
        state, pending = self._state, self._state.pending
        if (unconfirmed := pending.unconfirmed) and (kept := unconfirmed["records"]):
            copies = history.copy_failures([read_body(kept[-1])], [*state.journal, *kept], "")
            pending = dataclasses.replace(pending, unconfirmed={**unconfirmed, "records": copies})
            if unconfirmed is self.own_unconfirmed:
                self.own_unconfirmed = pending.unconfirmed
        state.commit(records, pending)

    def _describe_loss(self, outcome: Outcome) -> dict[str, Any]:
        """Returns the `records` and the `notes` that make up for the loss of `outcome`'s result."""
        outcome = keep_calls(self._state.journal, outcome)
        return {"records": outcome.records, "notes": describe_undelivered(outcome.result, outcome.call_log)}

    def _commit_loss(self, records: list[Record], notes: list[str]) -> None:
        state = self._state
        if records:
            self._workers.release(state.journal)
            # A snapshot may have become the head since the stop record was created.
            records = [*records[:-1], create_record("stop", get_head_id(state.journal), read_body(records[-1]))]
        state.commit(records, PendingState([*state.pending.notes, *notes]))
