"""Calls that lose a race, and calls that return an error as their value."""

import asyncio
import threading

import pytest
from langchain_core.tools import StructuredTool

from jsrepl import CodeInterpreterMiddleware, ReplSession, replay_cell
from jsrepl.runtime.cells import live_cell
from jsrepl.runtime.steps import cell_state
from support.agents import Chat
from support.journals import restore_session

TIMER = "new Promise((resolve) => setTimeout(resolve, 10, 'late'))"


@pytest.fixture(autouse=True)
def _shorten_grace_period(monkeypatch):
    monkeypatch.setattr(cell_state, "GRACE_SECONDS", 0.05)


async def wait(seconds: float) -> str:
    """Waits."""
    await asyncio.sleep(seconds)
    return "done"


@pytest.mark.parametrize(
    "loser", ["tools.wait({ seconds: 60 })", "(async () => { await tools.wait({ seconds: 60 }) })()"]
)
def test_a_call_that_lost_a_race_is_cancelled_and_the_cell_keeps_its_value(loser):
    session = ReplSession(tools=[wait], wall_timeout=30)
    result = session.eval(f"const winner = await Promise.race([{loser}, {TIMER}]); winner")
    assert (result.value, result.rolled_back) == ("late", False)
    assert "lost a race" in result.reply
    assert "tools.wait: 1 may or may not have happened" in result.reply
    assert replay_cell(session.list_cells()[0]).reply == result.reply
    assert session.eval("await tools.wait({ seconds: 0 })").value == "done"
    assert restore_session(session).eval("winner").value == "late"


def test_a_race_that_rejects_guards_its_loser():
    session = ReplSession(tools=[wait], wall_timeout=30)
    timer = "new Promise((_, reject) => setTimeout(reject, 10, Error('slow')))"
    cell = f"await Promise.race([tools.wait({{ seconds: 60 }}), {timer}])"
    assert session.eval(cell).error.message == "slow"
    assert session.eval(cell).error.type == "RepeatedCall"


def test_a_call_outside_the_race_runs_to_its_end(monkeypatch):
    # The cell must end with that call, and not after another wait.
    monkeypatch.setattr(live_cell, "_LIVENESS_INTERVAL", 1000)
    session = ReplSession(tools=[wait], wall_timeout=5)
    cell = f"tools.wait({{ seconds: 0.2 }}); await Promise.race([tools.wait({{ seconds: 60 }}), {TIMER}])"
    result = session.eval(cell)
    assert result.error is None
    assert 'tools.wait: 1 finished: #1 ({"seconds":0.2})' in result.reply


@pytest.mark.parametrize("asynchronous", [False, True])
def test_an_agent_does_not_wait_for_a_blocking_loser(asynchronous):
    release = threading.Event()
    tool = StructuredTool.from_function(lambda: release.wait(60), name="hang", description="Hangs.")
    chat = Chat(
        CodeInterpreterMiddleware(ptc=True, wall_timeout=30), tools=[tool], asynchronous=asynchronous, deep=False
    )
    threading.Timer(1.5, release.set).start()  # `asyncio.run` waits for its threads.
    assert "lost a race" in chat.run(f"const winner = await Promise.race([tools.hang(), {TIMER}])")
    release.set()
    assert chat.value("winner") == "late"


@pytest.mark.parametrize(
    ("returned", "is_noted"),
    [
        *(
            (text, True)
            for text in ("Error: not pending", "❌ Failed to cancel", "[ERROR] x", "ValueError: no", "API error 5")
        ),
        *((value, True) for value in ({"error": "no"}, {"success": False}, '{"status": "failed"}', "Cannot cancel")),
        *((text, False) for text in ("Cancelled", "No error found", "Errors fixed: 3", "Error report filed", "")),
        *((value, False) for value in ({"error": None}, {"ok": True, "order": {"status": "failed"}}, ["error"], 0)),
    ],
)
def test_a_result_that_looks_like_an_error_gets_a_note(returned, is_noted):
    with ReplSession(tools={"cancel": lambda: returned, "read": lambda: "Error: x"}, read_only=["read"]) as session:
        result = session.eval("await tools.read(); await tools.cancel()")
        assert result.value == returned
        assert ("1 call(s) returned what looks like an error" in result.reply) == is_noted
