"""A cell whose result does not reach the caller is reported by the next result, and nothing of it is lost."""

import asyncio
import threading

import pytest

from jsrepl import ReplSession
from support.journals import restore_session


def test_on_output_raising_on_the_last_output_loses_nothing():
    def on_output(text):
        if "last" in text:
            raise BrokenPipeError

    with ReplSession(tools={"pay": lambda: "x" * 3000}) as session:
        with pytest.raises(BrokenPipeError):
            session.eval(
                "console.log('first'); const paid = await tools.pay(); console.log('last')", on_output=on_output
            )
        result = restore_session(session).eval("[paid.length, (await jsrepl.result(1)).length]")
    assert result.value == [3000, 3000]
    assert "may not have received its reply" in result.notes[0]
    assert "tools.pay: 1 finished" in result.notes[0]


async def test_the_note_about_a_cancelled_cell_survives_to_json():
    started = asyncio.Event()

    async def hang():
        started.set()
        await asyncio.Event().wait()

    with ReplSession(tools={"pay": lambda: "paid", "hang": hang}) as session:
        cell = asyncio.create_task(session.aeval("await tools.pay(); await tools.hang()"))
        await started.wait()
        cell.cancel()
        await asyncio.gather(cell, return_exceptions=True)
        with ReplSession.from_json(session.to_json()) as copy:
            first, second = await copy.aeval("1"), await copy.aeval("2")
    assert "cancelled and rolled back" in first.notes[0]
    assert "tools.pay: 1 finished" in first.notes[0]
    assert second.notes == []


def test_sessions_that_call_each_other_are_refused_immediately():
    first = ReplSession(tools={"other": lambda: second.eval("await tools.other()").reply}, wall_timeout=None)
    second = ReplSession(tools={"other": lambda: first.eval("1").reply}, wall_timeout=None)
    with first, second:
        assert "cannot run a cell in the session that called it" in first.eval("await tools.other()").text


def test_two_running_sessions_that_wait_for_each_other_do_not_deadlock():
    barrier = threading.Barrier(2, timeout=30)

    def call_other(index):
        barrier.wait()
        return sessions[1 - index].eval("'ok'").text

    sessions = [ReplSession(tools=[call_other], wall_timeout=None) for _ in range(2)]
    replies = []
    threads = [
        threading.Thread(target=lambda i=i: replies.append(sessions[i].eval(f"await tools.callOther({i})").reply))
        for i in range(2)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted("cannot run a cell" in reply for reply in replies) == [False, True]
