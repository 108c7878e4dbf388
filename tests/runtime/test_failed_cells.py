"""A cell that fails says what became of its calls, and keeps their results."""

import asyncio
import threading

import pytest

from jsrepl.runtime import ReplSession
from support.journals import force_compaction, get_record_kinds, restore_session


def refund(order: int) -> dict:
    if order < 0:
        raise ValueError("card declined")
    return {"refunded": order, "receipt": "r" * 3000}


@pytest.fixture
def session():
    with ReplSession(tools=[refund], max_ptc_calls=30) as session:
        yield session


def test_a_loop_that_throws_lists_its_calls_by_tool(session):
    result = session.eval("for (let order = 1; ; order++) { await tools.refund({order}); if (order == 21) null.x }")
    assert (result.error.type, result.rolled_back) == ("TypeError", False)
    assert 'tools.refund: 21 finished: #1-21. First #1 ({"order":1}); last #21 ({"order":21})' in result.reply
    assert restore_session(session).eval(
        "[(await jsrepl.result()).length, (await jsrepl.result(21)).refunded]"
    ).value == [
        21,
        21,
    ]


def test_one_failure_among_concurrent_calls(session):
    reply = session.eval("await Promise.all([1, -2, 3].map((order) => tools.refund({order})))").reply
    assert '2 finished: #1 ({"order":1}); #3 ({"order":3})' in reply
    assert '1 failed: #2 ({"order":-2})' in reply
    assert "card declined" in session.eval("await jsrepl.result(2)").error.message


def test_a_spent_budget_says_which_calls_did_not_run(session):
    reply = session.eval("await Promise.all(Array.from({length: 40}, (_, order) => tools.refund({order})))").reply
    assert "30 finished: #1-30." in reply
    assert "10 did not run: #31-40." in reply


def test_a_cell_that_succeeds_or_makes_no_call_lists_nothing(session):
    assert session.eval("await tools.refund({order: -1}).catch(() => 0)").reply == "<result>0</result>"
    assert "jsrepl.result" not in session.eval("null.x").reply


def test_results_outlive_compaction_for_some_cells(session):
    with force_compaction():
        session.eval("await tools.refund({order: 5}); null.x")
        session.eval("1")
        assert get_record_kinds(session) == ["base", "blob", "stop"]
        assert restore_session(session).eval("(await jsrepl.result(1)).refunded").value == 5
        session.eval("await tools.refund({order: 5})", reuse_calls=True)
        for _ in range(7):
            session.eval("1")
    assert get_record_kinds(session) == ["base"]


def test_a_misread_result_shows_its_shape_and_no_value():
    with ReplSession(tools={"orders": lambda: {"items": [{"id": 7, "who": "zoe"}]}}) as session:
        reply = session.eval("(await tools.orders()).rows.length").reply
    assert "tools.orders returned: { items: { id: number; who: string }[] }" in reply
    assert "zoe" not in reply


async def test_the_cell_after_a_cancelled_one_is_notified_of_its_calls():
    hanging = asyncio.Event()

    async def hang():
        hanging.set()
        await asyncio.sleep(60)

    with ReplSession(tools=[refund, hang]) as session:
        running = asyncio.ensure_future(session.aeval("await tools.refund({order: 1}); await tools.hang()"))
        await hanging.wait()
        running.cancel()
        await asyncio.wait([running])
        result = await session.aeval("(await jsrepl.result(1)).refunded")
        assert result.text == "1"
        assert "tools.refund: 1 finished" in result.notes[0]
        assert "tools.hang: 1 may or may not have happened" in result.notes[0]
        assert (await session.aeval("1")).notes == []


def test_with_no_thread_to_be_had_the_cell_fails_concurrently(session, monkeypatch):
    session.eval("await tools.refund({order: 0})")
    monkeypatch.setattr(threading.Thread, "start", lambda _: (_ for _ in ()).throw(RuntimeError("can't start")))
    result = session.eval("await tools.refund({order: 1})")
    assert (result.error.type, result.rolled_back) == ("HostBusy", True)
    assert "1 did not run" in result.reply


def test_with_one_thread_every_call_still_runs(session, monkeypatch):
    start, started = threading.Thread.start, []

    def start_one(thread):
        if started:
            raise RuntimeError("can't start")
        started.append(start(thread))

    session.eval("await tools.refund({order: 0})")
    monkeypatch.setattr(threading.Thread, "start", start_one)
    assert session.eval("(await Promise.all([1, 2, 3].map((order) => tools.refund({order})))).length").text == "3"
