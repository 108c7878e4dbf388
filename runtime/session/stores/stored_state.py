"""A session's state, mirrored in a store.

The state in memory may be ahead of the store, after a failed write. `save` then stores the whole difference. Every
write is a compare-and-swap on the session's head, so a process that has lost its lock cannot overwrite another's work.
"""

import json
import os
import threading
from collections.abc import Sequence

from jsrepl.runtime.journal.records import AUDIT, Record, read_field, to_compact_json
from jsrepl.runtime.operations.driver import Operation, offload
from jsrepl.runtime.session.audit.writing import AuditEntry
from jsrepl.runtime.session.state import NOTHING_PENDING, PendingState, SessionState
from jsrepl.runtime.session.stores.databases import Database
from jsrepl.runtime.session.stores.errors import SessionBusyError, StoreError
from jsrepl.runtime.session.stores.store import Store, StoreOption, open_store

_MAX_SESSION_ID_CHARS = 500
_MAX_POSITION = 2**63 - 1
_RECORD_TABLES = ("jsrepl_history", "jsrepl_journal")


def create_state(store: StoreOption | None, session_id: str | None) -> SessionState:
    """Returns the state of the session `session_id` in `store`, or a new state in memory if `store` is None."""
    return SessionState() if store is None else StoredState(open_store(store), session_id)


def encode_record(record: Record) -> bytes:
    return to_compact_json(record).encode()


class StoredState(SessionState):
    """The session `session_id` of `store`. Raises ValueError for an invalid id."""

    is_stored = True

    def __init__(self, store: Store, session_id: object) -> None:
        if not (
            isinstance(session_id, str) and session_id.isprintable() and 0 < len(session_id) <= _MAX_SESSION_ID_CHARS
        ):
            raise ValueError(
                f"With a store, session_id must be a string of 1 to {_MAX_SESSION_ID_CHARS} printable characters; "
                f"got {session_id!r:.100}."
            )
        super().__init__()
        self.store = store
        self.session_id = session_id
        # Serializes the blocking methods. A cancelled task leaves one running on its thread.
        self._io_lock = threading.Lock()
        self._database: Database | None = None
        self._lock_holder: object = None
        # The heads that the store may have: the last confirmed one, and those of writes whose outcome is unknown.
        self._heads: list[str | None] = [None]
        # What the store is known to hold.
        self._stored_records: list[Record] = []
        self._stored_pending: PendingState | None = NOTHING_PENDING
        self._stored_files: dict[str, str | bytes] | None = {}
        self._unsaved_history: list[AuditEntry | Record] = []

    @property
    def is_new(self) -> bool:
        """Whether the store has no such session, as of the last `acquire` or `refresh`."""
        return self._heads == [None]

    def acquire(self, *, for_snapshot: bool = False) -> Operation[None]:
        self._lock_holder = holder = object()
        return offload(lambda: self._lock_and_load(holder, for_snapshot))

    def release(self) -> Operation[None]:
        self._lock_holder = None
        return offload(self._unlock)

    def refresh(self) -> None:
        with self._io_lock, self.store.open_transaction() as database:
            self._load_if_changed(database)

    def save(self) -> Operation[None]:
        return offload(self._write_changes)

    def read_history(self) -> list[Record]:
        with self._io_lock, self.store.open_transaction() as database:
            query = "SELECT record FROM {} WHERE session = ? ORDER BY position"
            tables = [database.execute(query.format(table), self.session_id).fetchall() for table in _RECORD_TABLES]
        return [json.loads(record) for rows in tables for (record,) in rows]

    def prune_history(self, keep_last: int) -> Operation[int]:
        yield from self.save()
        return (yield from offload(lambda: self._delete_history(keep_last)))

    def _add_history(self, ended: Sequence[AuditEntry], dropped: Sequence[Record]) -> None:
        self._unsaved_history += [*ended, *dropped]

    def _delete_history(self, keep_last: int) -> int:
        key, database = self.session_id, self._database
        assert database
        with self._io_lock, self.store.convert_errors(database), database.open_transaction(is_write=True):
            query = "SELECT position FROM jsrepl_history WHERE session = ? AND kind = ? ORDER BY position"
            positions = [position for (position,) in database.execute(query, key, AUDIT).fetchall()]
            count = max(0, len(positions) - keep_last)
            first_kept = positions[count] if count < len(positions) else _MAX_POSITION
            database.execute("DELETE FROM jsrepl_history WHERE session = ? AND position < ?", key, first_kept)
        return count

    def _lock_and_load(self, holder: object, for_snapshot: bool) -> None:
        with self._io_lock:
            if self._lock_holder is not holder:  # The task was cancelled before this thread ran.
                return
            database = self._database = self._database or self.store.connect(self.session_id, for_snapshot=for_snapshot)
            with self.store.convert_errors(database), database.open_transaction(is_write=False):
                self._load_if_changed(database)

    def _unlock(self) -> None:
        with self._io_lock:
            if self._database and self._lock_holder is None:
                database, self._database = self._database, None
                self.store.release(database)

    def _load_if_changed(self, database: Database) -> None:
        key = self.session_id
        row = database.execute("SELECT head FROM jsrepl_sessions WHERE session = ?", key).fetchone()
        if (row and row[0]) in self._heads:
            return
        pendings = database.execute("SELECT pending FROM jsrepl_sessions WHERE session = ?", key).fetchall()
        records = database.execute(
            "SELECT record FROM jsrepl_journal WHERE session = ? ORDER BY position", key
        ).fetchall()
        files = database.execute("SELECT path, content FROM jsrepl_files WHERE session = ?", key).fetchall()
        try:
            journal = [json.loads(record) for (record,) in records]
            pending = PendingState.parse(pendings[0][0].decode(errors="surrogatepass")) if row else NOTHING_PENDING
        except ValueError as error:
            raise StoreError(f"The session {key!r} in {self.store.name} is damaged: {error}") from None
        self.journal, self.drafts, self.pending = journal, [], pending
        self.files.unflushed = {path.decode(errors="surrogatepass"): content for path, content in files}
        self._heads = [row and row[0]]
        self._stored_records, self._stored_pending, self._stored_files = [*journal], pending, {**self.files.unflushed}
        self._unsaved_history = []

    def _write_changes(self) -> None:
        with self._io_lock:
            try:
                self._write_once()
            except SessionBusyError:
                raise
            except StoreError:
                # A restarted server needs a new connection, which takes the lock again.
                if self._database is None or self._database.is_open:
                    raise
                self._database.close()
                self._database = None
                self._write_once()

    def _write_once(self) -> None:
        with self._lock:
            records, pending, history = [*self.journal, *self.drafts], self.pending, [*self._unsaved_history]
        files = self.files.unflushed.copy()
        retained = _count_common_prefix(self._stored_records, records)
        is_unchanged = retained == len(records) == len(self._stored_records) and pending == self._stored_pending
        if is_unchanged and files == self._stored_files and len(self._heads) == 1 and not history:
            return
        database = self._database = self._database or self.store.connect(self.session_id)
        expected_heads, stored_pending, stored_files = [*self._heads], self._stored_pending, self._stored_files
        # Until the commit is confirmed, the store may hold either version.
        self._heads.append(head := os.urandom(12).hex())
        self._stored_records, self._stored_pending, self._stored_files = records[:retained], None, None
        with self.store.convert_errors(database), database.open_transaction(is_write=True):
            self._swap_head(database, expected_heads, head, None if pending == stored_pending else pending)
            self._write_records(database, retained, records[retained:])
            self._write_files(database, stored_files, files)
            if history:
                self._write_history(database, history, records)
        self._heads, self._stored_records, self._stored_pending, self._stored_files = [head], records, pending, files
        with self._lock:
            del self._unsaved_history[: len(history)]

    def _swap_head(
        self, database: Database, expected_heads: Sequence[str | None], head: str, pending: PendingState | None
    ) -> None:
        key, text = self.session_id, pending and pending.serialize().encode(errors="surrogatepass")
        if None in expected_heads:
            empty = NOTHING_PENDING.serialize().encode()
            database.execute("INSERT INTO jsrepl_sessions VALUES (?, '', ?) ON CONFLICT DO NOTHING", key, empty)
        update = "UPDATE jsrepl_sessions SET head = ?, pending = coalesce(?, pending) WHERE session = ? AND head = ?"
        if not any(database.execute(update, head, text, key, expected or "").rowcount for expected in expected_heads):
            raise SessionBusyError(
                f"Another process has changed the session {key!r} while this one had lost its lock. "
                "No further call was started here."
            )

    def _write_records(self, database: Database, retained_count: int, records: Sequence[Record]) -> None:
        key = self.session_id
        database.execute("DELETE FROM jsrepl_journal WHERE session = ? AND position >= ?", key, retained_count)
        rows = [(key, position, encode_record(record)) for position, record in enumerate(records, retained_count)]
        database.execute_many("INSERT INTO jsrepl_journal VALUES (?, ?, ?)", rows)

    def _write_files(
        self, database: Database, stored: dict[str, str | bytes] | None, files: dict[str, str | bytes]
    ) -> None:
        key = self.session_id
        if stored is None:
            database.execute("DELETE FROM jsrepl_files WHERE session = ?", key)
            stored = {}
        stale = [(key, _encode(path)) for path, content in stored.items() if files.get(path) is not content]
        database.execute_many("DELETE FROM jsrepl_files WHERE session = ? AND path = ?", stale)
        rows = [(key, _encode(path), _encode(data)) for path, data in files.items() if stored.get(path) is not data]
        database.execute_many("INSERT INTO jsrepl_files VALUES (?, ?, ?)", rows)

    def _write_history(self, database: Database, unsaved: Sequence[AuditEntry | Record], journal: list[Record]) -> None:
        """Appends audit records, and the records that compaction dropped from the journal.

        A cell refers only to records that are in the journal or after it in the history, so pruning deletes a prefix.
        """
        key, dropped = self.session_id, [item for item in unsaved if not isinstance(item, AuditEntry)]
        stored = [*journal, *dropped]
        records = [item.create_record(stored) for item in unsaved if isinstance(item, AuditEntry)] + dropped
        (last,) = database.execute("SELECT max(position) FROM jsrepl_history WHERE session = ?", key).fetchone()
        rows = [
            (key, read_field(record, "id"), read_field(record, "kind"), position, encode_record(record))
            for position, record in enumerate(records, (last or 0) + 1)
        ]
        conflict = "ON CONFLICT (session, id) DO UPDATE SET position = excluded.position"
        database.execute_many(f"INSERT INTO jsrepl_history VALUES (?, ?, ?, ?, ?) {conflict}", rows)


def _encode(content: str | bytes) -> bytes:
    return content.encode(errors="surrogatepass") if isinstance(content, str) else content


def _count_common_prefix(first: list[Record], second: list[Record]) -> int:
    count = min(len(first), len(second))
    # Usually one extends the other, which a comparison of lists shows without a Python loop.
    if first[:count] == second[:count]:
        return count
    return next(index for index in range(count) if first[index] != second[index])
