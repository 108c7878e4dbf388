"""Everything about a session that outlives its process, and its JSON form."""

import dataclasses
import json
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jsrepl.runtime.journal.records import Record, extend_journal, get_head_id, is_snapshot, read_field
from jsrepl.runtime.operations.driver import Operation
from jsrepl.runtime.result import Call
from jsrepl.runtime.session.approvals import Decision, parse_decisions, serialize_decisions
from jsrepl.runtime.session.audit.writing import AuditEntry
from jsrepl.runtime.tools import exact_json
from jsrepl.runtime.toolsets.files import WriteBuffer

SESSION_FORMAT = 3
# Without a store, the history has the latest cells: at most this many, of about this size in all.
_MAX_HISTORY_CELLS = 100
_MAX_HISTORY_BYTES = 16_000_000
_DOCUMENT_TYPE = "jsrepl-session"


@dataclasses.dataclass(frozen=True)
class PendingState:
    """What a session still owes to the model or to a reviewer."""

    # For the next reply, because the model did not receive an earlier one.
    notes: Sequence[str] = ()
    # The calls of the paused cell that wait for a decision.
    calls: Sequence[Call] = ()
    # The decisions about the unfinished cell's calls, by call id.
    decisions: Mapping[str, Decision] = dataclasses.field(default_factory=dict)
    # Notes for the unfinished cell's reply, about the arguments that a reviewer edited.
    edits: Sequence[str] = ()
    # The `records` and `notes` that apply if the process ends before it confirms that the last reply was delivered.
    unconfirmed: Mapping[str, Any] | None = None

    def serialize(self) -> str:
        """Returns exact JSON, which preserves bytes and large integers in arguments."""
        decisions = serialize_decisions(self.decisions)
        calls = [[call.id, call.name, call.args, call.function, call.cell_id] for call in self.calls]
        fields = {"notes": self.notes, "calls": calls, "decisions": decisions, "edits": self.edits}
        return exact_json.dumps(fields | {"unconfirmed": self.unconfirmed} if self.unconfirmed else fields)

    @classmethod
    def parse(cls, text: str) -> PendingState:
        """Reverses `serialize`. Raises ValueError for any other text."""
        try:
            fields = exact_json.loads(text)
            decisions = parse_decisions(fields["decisions"])
            calls = [Call(*call) for call in fields["calls"]]
            return cls(fields["notes"], calls, decisions, fields["edits"], fields.get("unconfirmed"))
        except AttributeError, LookupError, TypeError, ValueError:
            raise ValueError("This session is damaged: its pending calls cannot be read.") from None


NOTHING_PENDING = PendingState()


class SessionState:
    """The journal, the drafts of the running cell, what is pending, and the unflushed files."""

    is_stored = False

    def __init__(self) -> None:
        # Only appended to or replaced, so a list and a length identify an earlier state.
        self.journal: list[Record] = []
        self.drafts: list[Record] = []
        self._create_draft: Callable[[], list[Record]] = list
        self.pending = NOTHING_PENDING
        self.files = WriteBuffer()
        self._lock = threading.Lock()
        # Each cell of the history, with its size.
        self._history: deque[tuple[AuditEntry, int]] = deque()
        self._history_bytes = 0

    def acquire(self, *, for_snapshot: bool = False) -> Operation[None]:
        """Takes the session's lock in its store, if it has one, and loads what other processes have stored."""
        yield from ()

    def release(self) -> Operation[None]:
        """Releases that lock, if it is held."""
        yield from ()

    def refresh(self) -> None:
        """Loads what other processes have stored, without the lock."""

    def save(self) -> Operation[None]:
        """Stores every change since the last successful save, in one commit. Raises StoreError."""
        yield from ()

    def keep_deferred_draft(self, create_draft: Callable[[], list[Record]]) -> None:
        """Sets the draft that `to_json` is to include, if it is called before the running cell ends."""
        self._create_draft = create_draft

    def add_drafts(self, records: Sequence[Record]) -> None:
        with self._lock:
            self.drafts += records

    def commit(self, records: Sequence[Record], pending: PendingState, ended: Sequence[AuditEntry] = ()) -> None:
        """Replaces the drafts with `records`, sets `pending`, and adds the `ended` cells to the history, atomically."""
        with self._lock:
            dropped: list[Record] = []
            if any(map(is_snapshot, records)):
                previous, self.journal = self.journal, extend_journal(self.journal, records)
                retained = set(map(id, self.journal))
                dropped = [record for record in (*previous, *records) if id(record) not in retained]
            else:
                self.journal += records
            self.drafts, self._create_draft, self.pending = [], list, pending
            self._add_history(ended, dropped)

    def _add_history(self, ended: Sequence[AuditEntry], dropped: Sequence[Record]) -> None:
        """Keeps the `ended` cells. `dropped` left the journal, but the traces of earlier cells still refer to them."""
        if dropped and self._history:
            entry, size = self._history.pop()
            dropped_bytes = sum(len(read_field(record, "data")) for record in dropped)
            self._history.append((entry, size + dropped_bytes))
            self._history_bytes += dropped_bytes
        for entry in ended:
            self._history.append((entry, size := entry.trace.estimate_size() + len(entry.reply)))
            self._history_bytes += size
        while len(self._history) > (1 if self._history_bytes > _MAX_HISTORY_BYTES else _MAX_HISTORY_CELLS):
            self._history_bytes -= self._history.popleft()[1]

    def read_history(self) -> list[Record]:
        """Returns the audit record of each cell, oldest first, among the records that those refer to."""
        with self._lock:
            entries = [entry for entry, _ in self._history]
        journals = {id(entry.trace.journal): entry.trace.journal for entry in entries}
        records = [record for journal in journals.values() for record in journal]
        return [*records, *(entry.create_record(entry.trace.journal) for entry in entries)]

    def prune_history(self, keep_last: int) -> Operation[int]:
        """Deletes all but the last `keep_last` cells of the history, and returns the number deleted."""
        yield from ()
        with self._lock:
            count = max(0, len(self._history) - keep_last)
            self._history_bytes -= sum(self._history.popleft()[1] for _ in range(count))
        return count

    def to_json(self, snapshot: Sequence[Record] = (), snapshot_head: str = "") -> str:
        """Returns the state as a document, with the records of `snapshot` if `snapshot_head` is still the head."""
        with self._lock:
            added = self.drafts or self._create_draft()
            if not added and snapshot_head == get_head_id(self.journal):
                added = [*snapshot]
            journal, pending = extend_journal(self.journal, added), self.pending
        document = {"type": _DOCUMENT_TYPE, "v": SESSION_FORMAT, "journal": journal, "files": self.files.serialize()}
        return json.dumps(document if pending == NOTHING_PENDING else document | {"pending": pending.serialize()})

    def load_json(self, text: str | bytes) -> None:
        """Fills a new state from the output of `to_json`. Raises ValueError for any other text."""
        try:
            document: Any = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"This is not the output of ReplSession.to_json(): {error}") from None
        if not isinstance(document, dict) or document.get("type") != _DOCUMENT_TYPE:
            raise ValueError("This is JSON, but not the output of ReplSession.to_json().")
        if document.get("v") not in range(1, SESSION_FORMAT + 1):
            raise ValueError(f"This session has format {document.get('v')!r}, and needs a newer version of jsrepl.")
        if not (isinstance(document.get("journal"), list) and isinstance(document.get("files"), dict)):
            raise ValueError("This session is damaged: its journal or its files are missing.")
        self.journal = document["journal"]
        self.files.load(document["files"])
        if "pending" in document:
            self.pending = PendingState.parse(document["pending"])
