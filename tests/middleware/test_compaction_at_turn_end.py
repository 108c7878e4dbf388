"""A turn ends with a snapshot if one is due, since the next turn may run on another replica."""

from unittest import mock

import pytest

from jsrepl import replay_cell
from jsrepl.middleware import CodeInterpreterMiddleware, list_cells
from jsrepl.runtime.journal import compaction
from jsrepl.runtime.pool import idle
from support.agents import Chat
from support.journals import compact_only_at_handoff


@pytest.fixture(autouse=True)
def costly_cells():
    with compact_only_at_handoff():
        yield


def test_turn_ends_with_a_snapshot(asynchronous):
    chat = Chat(CodeInterpreterMiddleware(), deep=False, asynchronous=asynchronous)
    chat.run("let n = 1")
    with mock.patch("jsrepl.runtime.cells.worker_cache.rebuild_worker", side_effect=AssertionError):
        assert chat.value("++n") == 2
    assert [record["kind"] for record in chat.state["jsrepl_journal"]] == ["base"]
    idle.clear()
    assert chat.value("++n") == 3
    assert [replay_cell(cell).text for cell in list_cells(chat.agent, chat.config)[1:]] == ["2", "3"]


def test_forks_around_the_snapshot_of_a_turn_see_their_own_branch(monkeypatch):
    chat = Chat(CodeInterpreterMiddleware(), deep=False)
    chat.run("let n = 1")
    after, before, *_ = chat.agent.get_state_history(chat.config)
    monkeypatch.setattr(compaction, "is_due_for_storage", lambda _: False)
    chat.run("n = 100")
    for checkpoint in (before, after, before):
        chat.config = checkpoint.config
        assert chat.value("++n") == 2
        idle.clear()
        chat.config = {"configurable": {"thread_id": checkpoint.config["configurable"]["thread_id"]}}
        assert chat.value("n") == 2


def test_turn_of_one_quick_cell_does_not_wait_for_a_slow_compaction():
    chat = Chat(CodeInterpreterMiddleware(), deep=False)
    chat.run("let n = 1")
    # Compacting now seems to cost 25 s, and each cell 10 s.
    [(worker, _)] = [entry for key, entry in idle._idle.items() if key[0] == chat.state["jsrepl_journal"][-1]["id"]]
    worker.compact_at = 25_000 / compaction.BUDGET_SHARE
    record_counts = []
    for _ in range(3):
        chat.run("n++")
        record_counts.append(len(chat.state["jsrepl_journal"]))
    assert record_counts == [2, 3, 1]
