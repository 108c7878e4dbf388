"""A stored session is shared between processes, and loses nothing when its store fails."""

import contextlib
import os
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import psycopg
import pytest

from jsrepl import ReplSession, SessionBusyError, StoreError
from jsrepl.cli.directory import DirectoryBackend
from jsrepl.runtime.session.stores import databases
from jsrepl.runtime.session.stores.store import open_store
from support.journals import force_compaction
from support.savers import get_postgres_address

ROOT = Path(__file__).parents[2]
only_sqlite = pytest.mark.parametrize("store", ["sqlite"], indirect=True)
only_postgres = pytest.mark.parametrize("store", ["postgres"], indirect=True)


def test_sessions_share_variables_and_files_through_the_store(store, tmp_path):
    options = {"store": store, "session_id": "a", "backend": DirectoryBackend(tmp_path, 2**20)}
    with ReplSession(**options) as first, ReplSession(**options) as second:
        first.eval("let n = 1; await writeFile('/a.txt', 'one')")
        assert second.eval("[++n, await readFile('/a.txt')]").value == [2, "one"]
        assert first.eval("n").value == 2
        assert (second.flush_writes(), first.flush_writes()) == (["/a.txt"], [])
    with ReplSession(store=store, session_id="b") as other:
        assert other.eval("typeof n").text == "undefined"
    assert ReplSession.list_sessions(store) == ["a", "b"]
    assert [ReplSession.delete_session(store, "a") for _ in range(2)] == [True, False]
    assert ReplSession(**options).eval("typeof n").text == "undefined"


def test_only_one_of_two_sessions_acts_on_an_approval(store):
    errors, payments = [], []

    def expect_busy(act):
        with pytest.raises(SessionBusyError) as raised:
            act()
        errors.append(raised.value)

    def pay():
        payments.append(1)
        for act in (lambda: other.resume_cell({call.id: True}), other.resume_cell, lambda: other.eval("1")):
            # On a thread of its own, as another process would be.
            thread = threading.Thread(target=expect_busy, args=(act,))
            thread.start()
            thread.join()

    options = {"tools": [pay], "needs_approval": ["pay"], "store": store, "session_id": "a"}
    session, other = ReplSession(**options), ReplSession(**options)
    (call,) = session.eval("await tools.pay()").pending_calls
    assert other.get_pending_calls() == [call]
    assert session.resume_cell({call.id: True}).error is None
    with pytest.raises(RuntimeError, match="no paused"):
        other.resume_cell({call.id: True})
    assert (len(errors), payments) == (3, [1])


def test_sequential_calls_cost_one_commit_each(store, monkeypatch):
    statements, execute = [], databases.Database.execute
    monkeypatch.setattr(databases.Database, "execute", lambda *args: statements.append(args[1]) or execute(*args))
    tools = {"pay": lambda: 1, "look": lambda: 1}
    with ReplSession(tools=tools, read_only=["look"], store=store, session_id="a") as session:
        session.eval("for (let n = 0; n < 20; n++) { await tools.pay(); await tools.look() }")
    # A read's result is stored before the next call that does more, so this loop is the worst case.
    assert sum(statement.startswith("UPDATE") for statement in statements) <= 2 * 20 + 1
    statements.clear()
    with ReplSession(tools=tools, store=store, session_id="b") as session:
        session.eval("for (let n = 0; n < 20; n++) await tools.pay()")
    assert sum(statement.startswith("UPDATE") for statement in statements) == 20 + 2


def test_the_journal_grows_with_the_state(store):
    with ReplSession(store=store, session_id="a") as session, force_compaction():
        for number in range(10):
            session.eval(f"var text = '{number}'.repeat(100)")
    with open_store(store).open_transaction() as database:
        assert database.execute("SELECT count(*) FROM jsrepl_journal").fetchone()[0] == 1


def test_to_json_can_be_imported_into_a_new_stored_session_only(store):
    with ReplSession() as session:
        session.eval("let n = 7")
    ReplSession.from_json(session.to_json(), store=store, session_id="a").close()
    assert ReplSession(store=store, session_id="a").eval("n").value == 7
    with pytest.raises(ValueError, match="already has"):
        ReplSession.from_json(session.to_json(), store=store, session_id="a")


@only_sqlite
def test_only_the_owner_can_read_the_store(store, tmp_path):
    with ReplSession(store=store, session_id="a") as session:
        session.eval("1")
        assert {
            path.name: path.stat().st_mode & 0o077 for path in tmp_path.rglob("*") if path.stat().st_mode & 0o077
        } == {}


@only_sqlite
@pytest.mark.parametrize("kind", ["text", "other tables", "newer schema"])
def test_a_file_that_is_not_ours_is_left_unchanged(store, kind):
    if kind == "text":
        Path(store).write_text("name,total\n" * 200)
    else:
        with contextlib.closing(sqlite3.connect(store, autocommit=True)) as connection:
            table = "orders" if kind == "other tables" else "jsrepl_schema"
            connection.executescript(f"CREATE TABLE {table} (version); INSERT INTO {table} VALUES (2)")
    before = Path(store).read_bytes()
    cause = {"text": "not a database", "other tables": "another program's", "newer schema": "newer version"}[kind]
    with pytest.raises(StoreError, match=cause):
        ReplSession(store=store, session_id="a").eval("1")
    assert Path(store).read_bytes() == before


@only_sqlite
@pytest.mark.parametrize("cause", ["locked", "full"])
def test_a_locked_or_full_database_pauses_the_cell(store, monkeypatch, cause):
    monkeypatch.setattr(databases, "BUSY_TIMEOUT", 0.01)
    payments = []

    def pay(number):
        payments.append(number)
        if number == 2 and cause == "locked":
            blocker.execute("BEGIN IMMEDIATE")
        elif number == 2:
            session._state._database.execute("PRAGMA max_page_count = 1")
        return os.urandom(20_000).hex()

    session = ReplSession(tools=[pay], store=store, session_id="a")
    session.eval("1")
    with contextlib.closing(sqlite3.connect(store, autocommit=True, check_same_thread=False)) as blocker:
        with pytest.raises(StoreError, match=cause):
            session.eval("for (const n of [1, 2, 3]) await tools.pay(n); 'done'")
        assert payments == [1, 2]
    open_store(store).connect().close()
    assert (session.resume_cell().text, payments) == ("done", [1, 2, 3])


def disconnect_clients(store):
    """Ends every connection to this store, as a restart of the server does."""
    (name,) = parse_qs(urlsplit(store).query)["application_name"]
    with psycopg.connect(get_postgres_address(), autocommit=True) as connection:
        connection.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = %s", [name]
        )


@only_postgres
def test_a_cell_continues_after_its_connection_is_lost(store):
    payments = []
    tools = {"pay": lambda number: payments.append(number) or disconnect_clients(store)}
    with ReplSession(tools=tools, store=store, session_id="a") as session:
        assert session.eval("for (const n of [1, 2]) await tools.pay(n); 'done'").text == "done"
        disconnect_clients(store)
        assert (session.eval("1").text, payments) == ("1", [1, 2])


@only_postgres
def test_a_process_that_lost_its_lock_starts_no_further_call(store):
    payments = []

    def pay(number):
        payments.append(number)
        disconnect_clients(store)
        ReplSession(store=store, session_id="a").cancel_cell()

    with pytest.raises(SessionBusyError):
        ReplSession(tools=[pay], store=store, session_id="a").eval("for (const n of [1, 2]) await tools.pay(n)")
    assert payments == [1]


def test_an_unreachable_server_is_named_without_its_password(tmp_path):
    with pytest.raises(StoreError, match="cannot be used") as raised:
        ReplSession(store=f"postgresql://ann:hunter2@/shop?host={tmp_path}", session_id="a").eval("1")
    assert "hunter2" not in str(raised.value)


def test_the_example_is_approved_after_a_restart():
    printed = subprocess.check_output([sys.executable, ROOT / "examples" / "durable_refund.py"], text=True)
    assert (printed.count("Looking up"), printed.count("Refunding")) == (1, 1)
    assert printed.endswith("Order 7 is refunded.\n")
