"""`Store`: the schema of a session store, and connections to it. docs/journal-format.md describes the tables."""

__lazy_modules__ = ["sqlite3"]

import contextlib
import functools
import os
import sqlite3
import time
from collections import deque
from collections.abc import Iterator

from jsrepl.runtime.session.stores.databases import BUSY_TIMEOUT, Database, PostgresDatabase, SqliteDatabase
from jsrepl.runtime.session.stores.errors import SessionBusyError, StoreError

type StoreOption = str | os.PathLike[str]

SCHEMA_VERSION = 1
_SCHEMA = (
    "CREATE TABLE jsrepl_schema (version INTEGER NOT NULL)",
    f"INSERT INTO jsrepl_schema VALUES ({SCHEMA_VERSION})",
    "CREATE TABLE jsrepl_sessions (session TEXT PRIMARY KEY, head TEXT NOT NULL, pending BYTEA NOT NULL)",
    "CREATE TABLE jsrepl_journal (session TEXT, position BIGINT, record BYTEA NOT NULL,"
    " PRIMARY KEY (session, position))",
    "CREATE TABLE jsrepl_files (session TEXT, path BYTEA, content BYTEA NOT NULL, PRIMARY KEY (session, path))",
    "CREATE TABLE jsrepl_history (session TEXT, id TEXT, kind TEXT NOT NULL, position BIGINT NOT NULL,"
    " record BYTEA NOT NULL, PRIMARY KEY (session, id))",
    "CREATE INDEX jsrepl_history_order ON jsrepl_history (session, position)",
)
_SESSION_TABLES = ("jsrepl_sessions", "jsrepl_journal", "jsrepl_files", "jsrepl_history")
_MAX_IDLE_CONNECTIONS = 4


def open_store(option: StoreOption) -> Store:
    """Returns the store at a SQLite path or a postgresql:// URL, without connecting. Raises ValueError."""
    location = os.fspath(option) if isinstance(option, str | os.PathLike) else ""
    is_postgres = location.startswith(("postgresql://", "postgres://"))
    if location in ("", ":memory:") or ("://" in location and not is_postgres):
        raise ValueError("store takes the path of a SQLite file, a postgresql:// URL, or None for no store.")
    return _get_store(location if is_postgres else os.path.realpath(os.path.expanduser(location)), is_postgres)


class Store:
    """A database of sessions. Its methods block, and raise StoreError."""

    def __init__(self, location: str, is_postgres: bool) -> None:
        self._location = location
        self._is_postgres = is_postgres
        # Without the credentials of a URL.
        self.name = location.rpartition("@")[2].partition("?")[0] if is_postgres else location
        self._idle: deque[tuple[object, Database]] = deque()

    def connect(self, session_id: str | None = None, *, for_snapshot: bool = False) -> Database:
        """Returns a connection, which holds the lock of `session_id` if that is given. Pass it to `release`.

        Others wait for a lock that is `for_snapshot`, and are refused by any other.
        """
        while True:
            database, is_reused = self._take_idle(), True
            if database is None:
                database, is_reused = self._open_database(), False
            try:
                with self.convert_errors(database):
                    if not is_reused:
                        self._check_schema(database)
                    if session_id is None:
                        database.execute("SELECT 1")
                    elif not _try_lock_session(database, session_id, for_snapshot=for_snapshot):
                        raise SessionBusyError(
                            f"The session {session_id!r} is running a cell elsewhere, so nothing ran here. "
                            "Try again when that cell has ended or paused."
                        )
                return database
            except BaseException as error:
                database.close()
                # An idle connection does not survive a restart of the server.
                if not (is_reused and type(error) is StoreError):
                    raise

    def release(self, database: Database) -> None:
        """Releases the connection's locks, and keeps the connection for reuse. It never raises StoreError."""
        try:
            database.unlock()
        except database.errors:
            database.close()
            return
        if len(self._idle) < _MAX_IDLE_CONNECTIONS:
            self._idle.append((self._get_identity(), database))
        else:
            database.close()

    @contextlib.contextmanager
    def open_transaction(self, *, locking: str | None = None) -> Iterator[Database]:
        """Yields a connection in a read transaction, or in a write transaction under the session lock `locking`."""
        database = self.connect(locking)
        try:
            with self.convert_errors(database), database.open_transaction(is_write=locking is not None):
                yield database
        finally:
            self.release(database)

    @contextlib.contextmanager
    def convert_errors(self, database: Database) -> Iterator[None]:
        try:
            yield
        except database.errors as error:
            raise self._create_error(error) from error

    def list_sessions(self) -> list[str]:
        with self.open_transaction() as database:
            return sorted(session_id for (session_id,) in database.execute("SELECT session FROM jsrepl_sessions"))

    def delete_session(self, session_id: str) -> bool:
        """Deletes a session with its history, and returns whether it existed."""
        with self.open_transaction(locking=session_id) as database:
            statements = [f"DELETE FROM {table} WHERE session = ?" for table in _SESSION_TABLES]
            return sum(database.execute(statement, session_id).rowcount for statement in statements) > 0

    def _create_error(self, error: Exception) -> StoreError:
        return StoreError(f"The session store {self.name} cannot be used: {' '.join(str(error).split())}")

    def _get_identity(self) -> object:
        """Returns what must be unchanged for a connection to be reused: the process, and the file at the path."""
        try:
            return os.getpid(), self._is_postgres or os.stat(self._location).st_ino
        except OSError:
            return object()

    def _take_idle(self) -> Database | None:
        with contextlib.suppress(IndexError):
            while True:
                identity, database = self._idle.pop()
                if identity == self._get_identity():
                    return database
                # Closing a connection inherited through a fork would close it for the parent too.
                _abandoned.append(database)
        return None

    def _open_database(self) -> Database:
        try:
            return (PostgresDatabase if self._is_postgres else SqliteDatabase)(self._location)
        except (OSError, sqlite3.Error) as error:
            raise self._create_error(error) from error

    def _check_schema(self, database: Database) -> None:
        """Creates the tables if there are none. Raises StoreError for the schema of a newer release."""
        deadline = time.monotonic() + BUSY_TIMEOUT
        while "jsrepl_schema" not in database.list_tables():
            if database.try_lock("schema"):
                if "jsrepl_schema" not in database.list_tables():
                    database.prepare_for_schema()
                    with database.open_transaction(is_write=True):
                        for statement in _SCHEMA:
                            database.execute(statement)
                database.unlock()
            elif time.monotonic() > deadline:
                raise StoreError(f"The session store {self.name} is locked by a process that is creating it.")
            else:
                time.sleep(0.01)
        if (version := database.execute("SELECT max(version) FROM jsrepl_schema").fetchone()[0]) != SCHEMA_VERSION:
            raise StoreError(
                f"The session store {self.name} has schema {version}, and needs a newer version of jsrepl."
            )


def _try_lock_session(database: Database, session_id: str, *, for_snapshot: bool) -> bool:
    session_lock, snapshot_lock = f"session {session_id}", f"snapshot {session_id}"
    if for_snapshot:
        return database.try_lock(snapshot_lock) and database.try_lock(session_lock)
    if database.try_lock(session_lock):
        return True
    deadline = time.monotonic() + BUSY_TIMEOUT
    while not database.try_lock(snapshot_lock) and time.monotonic() < deadline:
        time.sleep(0.01)
    database.unlock()
    return database.try_lock(session_lock)


_get_store = functools.lru_cache(maxsize=32)(Store)
_abandoned: list[Database] = []
