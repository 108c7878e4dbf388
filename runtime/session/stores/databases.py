"""What differs between SQLite and PostgreSQL: connecting, placeholders, transactions and locks.

Both kinds of lock belong to the operating system or the server, so a killed process releases its lock immediately.
"""

__lazy_modules__ = ["filelock", "sqlite3"]

import abc
import contextlib
import hashlib
import os
import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any

import filelock

from jsrepl.runtime.session.stores.errors import StoreError

# Seconds to wait for a database that is locked or unreachable.
BUSY_TIMEOUT = 5


class Database(abc.ABC):
    """One connection, and the locks that it holds. Statements use `?` as their placeholder."""

    connection: Any
    errors: tuple[type[Exception], ...]
    begin_read: str
    begin_write: str

    @property
    def is_open(self) -> bool:
        return not getattr(self.connection, "closed", False)

    def execute(self, statement: str, *parameters: object) -> Any:
        return self.connection.execute(self.adapt_statement(statement), parameters)

    def execute_many(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            self.connection.cursor().executemany(self.adapt_statement(statement), rows)

    def adapt_statement(self, statement: str) -> str:
        return statement

    @contextlib.contextmanager
    def open_transaction(self, *, is_write: bool) -> Iterator[None]:
        self.execute(self.begin_write if is_write else self.begin_read)
        try:
            yield
            self.execute("COMMIT")
        except BaseException:
            with contextlib.suppress(*self.errors):
                self.execute("ROLLBACK")
            raise

    @abc.abstractmethod
    def list_tables(self) -> set[str]: ...

    def prepare_for_schema(self) -> None:  # noqa: B027 (optional)
        """Runs before the tables are created. Raises StoreError if this database must not get them."""

    @abc.abstractmethod
    def try_lock(self, name: str) -> bool: ...

    @abc.abstractmethod
    def unlock(self) -> None:
        """Releases the locks that are held, latest first."""

    def close(self) -> None:
        with contextlib.suppress(*self.errors):
            self.unlock()
        self.connection.close()


def _hash_name(name: str) -> bytes:
    return hashlib.sha256(f"jsrepl {name}".encode()).digest()


class SqliteDatabase(Database):
    """A file that only its owner can read. Its locks are files in the directory `<path>-locks`."""

    begin_read, begin_write = "BEGIN", "BEGIN IMMEDIATE"

    def __init__(self, path: str) -> None:
        self.errors = (sqlite3.Error, OSError)
        self._path = path
        self._locks: list[filelock.BaseFileLock] = []
        # Closing a descriptor of an existing file would drop the POSIX locks of this process's other connections.
        with contextlib.suppress(FileExistsError):
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
        self.connection = sqlite3.connect(path, timeout=BUSY_TIMEOUT, autocommit=True, check_same_thread=False)

    def list_tables(self) -> set[str]:
        self.execute("PRAGMA synchronous = FULL")
        return {name for (name,) in self.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}

    def prepare_for_schema(self) -> None:
        if self.list_tables():
            raise StoreError(f"{self._path} is another program's database. Give jsrepl a file of its own.")
        os.chmod(self._path, 0o600)
        self.execute("PRAGMA auto_vacuum = FULL")
        self.execute("PRAGMA journal_mode = WAL")

    def try_lock(self, name: str) -> bool:
        directory = f"{self._path}-locks"
        os.makedirs(directory, 0o700, exist_ok=True)
        lock = filelock.FileLock(os.path.join(directory, _hash_name(name).hex()[:32]), mode=0o600, thread_local=False)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            return False
        self._locks.append(lock)
        return True

    def unlock(self) -> None:
        while self._locks:
            self._locks.pop().release()


class PostgresDatabase(Database):
    """Tables in the connection's current schema. Its locks are session-level advisory locks."""

    begin_read, begin_write = "BEGIN ISOLATION LEVEL REPEATABLE READ", "BEGIN"

    def __init__(self, url: str) -> None:
        try:
            import psycopg  # The extra may be missing, and Python 3.14 ignores `__lazy_modules__`.
        except ImportError:
            raise ImportError("A postgresql:// store needs the postgres extra: install jsrepl[postgres].") from None
        self.errors = (psycopg.Error, OSError)
        self._lock_keys: list[int] = []
        try:
            self.connection = psycopg.connect(url, autocommit=True, connect_timeout=BUSY_TIMEOUT)
        except psycopg.ProgrammingError:  # Its message quotes the URL, which may hold a password.
            raise StoreError("The store's postgresql:// URL is malformed.") from None
        except psycopg.Error as error:
            raise OSError(str(error)) from error

    def adapt_statement(self, statement: str) -> str:
        return statement.replace("?", "%s")

    def list_tables(self) -> set[str]:
        return {name for (name,) in self.execute("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")}

    def try_lock(self, name: str) -> bool:
        key = int.from_bytes(_hash_name(name)[:8], signed=True)
        # Stores in other schemas of the database may have a session of the same id.
        statement = "SELECT pg_try_advisory_lock(key), key FROM (SELECT ? # hashtext(current_schema()) AS key) AS keys"
        is_locked, key = self.execute(statement, key).fetchone()
        if is_locked:
            self._lock_keys.append(key)
        return bool(is_locked)

    def unlock(self) -> None:
        while self._lock_keys:
            self.execute("SELECT pg_advisory_unlock(?)", self._lock_keys.pop())
