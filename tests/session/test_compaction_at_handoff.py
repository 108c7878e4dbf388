"""A history is compacted before another process may have to replay it: at an export, or at a stored session's close."""

import asyncio
import json
import threading
import time
from unittest import mock

import pytest

from jsrepl import ReplSession, replay_cell
from jsrepl.runtime.journal import background, compaction
from jsrepl.runtime.pool import idle
from jsrepl.runtime.session.stores.stored_state import StoredState, create_state
from support.journals import compact_only_at_handoff, get_record_kinds, restore_session
from support.processes import wait_until


@pytest.fixture(autouse=True)
def costly_cells(monkeypatch):
    with compact_only_at_handoff():
        yield
        monkeypatch.undo()  # A test's own patches are on top of those.


@pytest.fixture
def attempts():
    with mock.patch.object(compaction, "compact_worker", wraps=compaction.compact_worker) as spy:
        yield spy


@pytest.fixture
def blocked_compaction(monkeypatch):
    """Two events: a compaction sets the first, and then waits for the second."""
    started, may_continue, compact_worker = threading.Event(), threading.Event(), compaction.compact_worker

    def compact_when_allowed(*args):
        started.set()
        assert may_continue.wait(10)
        return compact_worker(*args)

    monkeypatch.setattr(compaction, "compact_worker", compact_when_allowed)
    yield started, may_continue
    may_continue.set()


def list_exported_kinds(document):
    return [record["kind"] for record in json.loads(document)["journal"]]


def evaluate_in_copy(document, code, **options):
    idle.clear()
    with ReplSession.from_json(document, **options) as copy:
        return copy.eval(code)


def test_export_compacts_once_and_the_session_continues(attempts):
    with ReplSession() as session:
        result = session.eval("let n = 1; const next = () => ++n; [n]")
        document = session.to_json()
        assert list_exported_kinds(document) == ["base"]
        assert (session.to_json(), attempts.call_count) == (document, 1)
        assert result.value == [1]
        assert session.eval("next()").text == "2"
        assert get_record_kinds(session) == ["base", "read", "cell"]
        assert [replay_cell(cell).text for cell in session.list_cells()] == ["[ 1 ]", "2"]
    assert evaluate_in_copy(document, "next()").text == "2"


def test_export_of_a_quick_history_does_not_compact(monkeypatch, attempts):
    monkeypatch.setattr(compaction, "estimate_replay_cost", lambda *_: 1)
    with ReplSession() as session:
        session.eval("1")
        assert (list_exported_kinds(session.to_json()), attempts.call_count) == (["cell"], 0)


def test_export_abandons_a_first_capture_that_outlasts_the_replay(monkeypatch, attempts):
    monkeypatch.setattr(compaction, "MIN_REPLAY_COST_MS", 0)
    monkeypatch.setattr(compaction, "estimate_replay_cost", lambda *_: 1)
    with ReplSession() as session:
        session.eval("const rows = Array.from({ length: 20000 }, (_, id) => ({ id })); 0")
        assert [list_exported_kinds(session.to_json()) for _ in range(2)] == [["cell"], ["cell"]]
        assert (attempts.call_count, attempts.call_args.args[2]) == (1, 1)
        assert session.eval("rows.length").text == "20000"


def test_export_includes_a_background_snapshot(monkeypatch):
    monkeypatch.setattr(background, "_is_due", lambda _: True)
    monkeypatch.setattr(background, "DELAY_SECONDS", 0)
    monkeypatch.setattr(compaction, "is_due_for_export", lambda _: False)
    with ReplSession() as session:
        session.eval("const n = 4")
        assert wait_until(lambda: list_exported_kinds(session.to_json()) == ["base"])
        assert evaluate_in_copy(session.to_json(), "n").text == "4"


def test_blocked_export_is_not_retried_until_the_history_doubles(attempts):
    with ReplSession() as session:
        for code in ("const g = (function* () { yield 4 })()", "1"):
            session.eval(code)
            document = session.to_json()
        assert (list_exported_kinds(document), attempts.call_count) == (["cell", "cell"], 1)
    assert evaluate_in_copy(document, "g.next().value").text == "4"


def test_export_keeps_the_repeat_guard():
    options = {"tools": {"pay": lambda: "x" * 3000}}
    with ReplSession(**options) as session:
        session.eval("await tools.pay(); null.x")
        document = session.to_json()
    assert list_exported_kinds(document) == ["base", "blob", "stop"]
    assert evaluate_in_copy(document, "await tools.pay()", **options).error.type == "RepeatedCall"


def test_export_in_mid_cell_while_paused_and_after_close(attempts):
    documents = []
    options = {
        "tools": {"export": lambda: documents.append(session.to_json()), "pay": lambda: 5},
        "needs_approval": ["pay"],
    }
    with ReplSession(**options) as session:
        session.eval("let n = 1")
        (call,) = session.eval("await tools.export(); n += await tools.pay()").pending_calls
        paused = session.to_json()
        session.resume_cell({call.id: True})
    assert evaluate_in_copy(session.to_json(), "n", **options).text == "6"
    assert evaluate_in_copy(documents[0], "n", **options).text == "1"
    with ReplSession.from_json(paused, **options) as copy:
        assert copy.resume_cell({call.id: True}).text == "6"
    assert attempts.call_count == 0


async def test_cell_waits_for_an_export_that_was_cancelled(blocked_compaction):
    started, may_continue = blocked_compaction
    async with ReplSession() as session:
        await session.aeval("let n = 1")
        export = asyncio.create_task(session.ato_json())
        assert await asyncio.to_thread(started.wait, 10)
        cell = asyncio.create_task(session.aeval("++n"))
        export.cancel()
        await asyncio.sleep(0.01)
        may_continue.set()
        assert (await cell).text == "2"
        assert get_record_kinds(session) == ["base", "cell"]
        assert list_exported_kinds(await session.ato_json()) == ["base"]


def test_export_ignores_a_snapshot_that_a_cell_has_overtaken():
    with ReplSession() as session:
        session.eval("let n = 1")
        head = session._state.journal[-1]["id"]
        snapshot = json.loads(session.to_json())["journal"]
        session.eval("n++")
        assert evaluate_in_copy(session._state.to_json(snapshot, head), "n").text == "2"


def test_worker_that_dies_during_an_export_loses_nothing(monkeypatch):
    compact_worker = compaction.compact_worker

    def kill_and_compact(worker, *args):
        worker.connection._process.kill()
        return compact_worker(worker, *args)

    monkeypatch.setattr(compaction, "compact_worker", kill_and_compact)
    with ReplSession() as session:
        session.eval("let n = 1")
        document = session.to_json()
        assert session.eval("++n").text == "2"
    assert evaluate_in_copy(document, "n").text == "1"


def test_closing_a_stored_session_stores_a_snapshot(store):
    with ReplSession(store=store, session_id="a") as session:
        session.eval("let n = 1")
        session.eval("++n")
    idle.clear()
    with ReplSession(store=store, session_id="a") as reopened:
        assert get_record_kinds(reopened) == ["base"]
        assert reopened.eval("n").text == "2"
        assert [replay_cell(cell).text for cell in reopened.list_cells()[1:]] == ["2", "2"]


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_close_does_not_overwrite_a_cell_of_another_process(store, blocked_compaction):
    started, may_continue = blocked_compaction
    session = ReplSession(store=store, session_id="a")
    session.eval("let n = 1")
    closing = threading.Thread(target=session.close)
    closing.start()
    assert started.wait(10)
    # Other limits give it a worker of its own, as another process has.
    with ReplSession(store=store, session_id="a", memory_limit=2**25) as other:
        assert other.eval("++n").text == "2"
        may_continue.set()
        closing.join()
        assert get_record_kinds(other) == ["cell", "cell"]
        assert other.eval("n").text == "2"


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_close_does_not_revive_a_deleted_session(store):
    with ReplSession(store=store, session_id="a") as session:
        session.eval("let n = 1")
        ReplSession.delete_session(store, "a")
    assert ReplSession.list_sessions(store) == []


@pytest.fixture
def immediate_background_compaction(monkeypatch):
    monkeypatch.setattr(background, "_is_due", lambda _: True)
    monkeypatch.setattr(background, "DELAY_SECONDS", 0)


def read_stored_kinds(store):
    state = create_state(store, "a")
    state.refresh()
    return [record["kind"] for record in state.journal]


@pytest.mark.usefixtures("immediate_background_compaction")
def test_an_open_session_stores_its_background_snapshot(store, attempts):
    with ReplSession(store=store, session_id="a", tools={"pay": lambda: 1}) as session:
        first = session.eval("let n = 1; [n]")
        assert wait_until(lambda: read_stored_kinds(store) == ["base"])
        assert (attempts.call_count, first.value) == (1, [1])
        assert session.eval("n += await tools.pay(); null.x").stats["restore_ms"] == 0
        assert wait_until(lambda: read_stored_kinds(store) == ["base", "stop"])
        with ReplSession(store=store, session_id="a", tools={"pay": lambda: 1}, memory_limit=2**25) as other:
            assert other.eval("await tools.pay()").error.type == "RepeatedCall"
            assert other.eval("n").text == "2"
        assert replay_cell(session.list_cells()[0]).text == "[ 1 ]"


@pytest.mark.usefixtures("immediate_background_compaction")
def test_another_process_waits_while_a_snapshot_is_stored(store, monkeypatch):
    is_writing, write_once = threading.Event(), StoredState._write_once

    def write_slowly(state):
        if threading.current_thread().name == "jsrepl-compaction" and not is_writing.is_set():
            is_writing.set()
            time.sleep(0.1)
        write_once(state)

    monkeypatch.setattr(StoredState, "_write_once", write_slowly)
    with (
        ReplSession(store=store, session_id="a") as session,
        ReplSession(store=store, session_id="a", memory_limit=2**25) as other,
    ):
        session.eval("let n = 1")
        assert is_writing.wait(10)
        assert [each.eval("++n").text for each in (other, session, other)] == ["2", "3", "4"]


def test_cell_after_an_unstored_snapshot_stores_a_large_result_that_the_snapshot_drops():
    with ReplSession(tools={"read": lambda: "x" * 5000}) as session:
        session.eval("(await tools.read()).length")
        session.to_json()  # The snapshot enters the journal with the next cell.
        session.eval("const text = await tools.read()")
        assert get_record_kinds(session) == ["base", "blob", "cell"]
        assert restore_session(session).eval("text.length").reply == "<result>5000</result>"
