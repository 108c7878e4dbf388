"""Every stored sample of a conversation opens, and continues where it stopped."""

import functools
import sqlite3

import pytest

from support.agents import APPROVE, REJECT
from support.stored_threads import SAMPLES, open_thread


@pytest.fixture(params=SAMPLES, ids=lambda path: path.stem)
def stored(request):
    database = sqlite3.connect(":memory:", check_same_thread=False)
    database.executescript(request.param.read_text(encoding="utf-8"))
    yield functools.partial(open_thread, database)
    database.close()


def test_a_history_keeps_its_values_and_its_stopped_calls(stored):
    conversation, log = stored("history")
    reply = conversation.run(
        "[best.score, text.startsWith(`${lucky} x`), typeof twice, (await jsrepl.result(1)).email].join()"
    )
    assert (reply, log) == ("<result>9,true,undefined,ann@example.com</result>", [])


def test_a_base_keeps_its_values(stored):
    conversation, _ = stored("base")
    assert conversation.state["jsrepl_journal"][0]["kind"] == "base"
    reply = conversation.run("[boxes.get('a') instanceof Box, boxes.get('a').n, typeof rows[0].n, +rows[1].n].join()")
    assert reply == "<result>true,4,bigint,0</result>"


def test_a_paused_approval_resumes(stored):
    conversation, log = stored("approval")
    assert conversation.decide(APPROVE, APPROVE)[1] == "<result>paid 1,paid 2,paid 3,noted</result>"
    assert (sorted(log), conversation.state["basket"]) == (["pay 2", "pay 3"], ["pear"])


def test_a_paused_approval_can_be_rejected(stored):
    conversation, log = stored("approval")
    assert "not today" in conversation.decide(APPROVE, REJECT)[1]
    assert log == ["pay 2"]


def test_a_paused_approval_can_be_left_for_a_new_message(stored):
    conversation, log = stored("approval")
    assert conversation.run("`${early} ${await jsrepl.result(2)}`") == "<result>1 paid 1</result>"
    assert (log, conversation.state["basket"]) == ([], ["pear"])


def test_a_paused_question_keeps_its_first_answer(stored):
    conversation, _ = stored("question")
    assert conversation.resume("small") == ["<result>large and small</result>"]


def test_a_paused_subagent_resumes(stored):
    conversation, log = stored("subagent")
    assert (conversation.decide(APPROVE), log) == (["<result>done</result>"], ["pay 7"])


@pytest.mark.parametrize("stored", SAMPLES[1:], ids=lambda path: path.stem, indirect=True)
def test_a_cell_that_was_cut_off_repeats_only_the_call_in_flight(stored):
    conversation, log = stored("cut off")
    assert conversation.invoke(None) == ["<result>15,3012,48</result>"]
    assert (len(log), conversation.state["basket"]) == (1, ["plum"])


@pytest.mark.parametrize("stored", SAMPLES[1:], ids=lambda path: path.stem, indirect=True)
def test_a_cell_that_was_cut_off_can_be_left_for_a_new_message(stored):
    conversation, log = stored("cut off")
    states = conversation.value("(await jsrepl.result()).map(each => each.state)")
    assert (states, log) == ([*["returned"] * 3, "may or may not have happened"], [])


def test_a_pause_of_a_newer_format_is_refused_and_kept(stored):
    conversation, log = stored("approval")
    saver = conversation.agent.checkpointer
    rows = saver.conn.execute("select rowid, type, checkpoint from checkpoints where checkpoint_ns like 'jsrepl:%'")
    for row, *typed in rows.fetchall():
        checkpoint = saver.serde.loads_typed(typed)
        checkpoint["channel_values"].setdefault("jsrepl_pause", {})["v"] = 99
        newer = saver.serde.dumps_typed(checkpoint)[1]
        saver.conn.execute("update checkpoints set checkpoint = ? where rowid = ?", (newer, row))
    with pytest.raises(RuntimeError, match="newer version of jsrepl"):
        conversation.decide(APPROVE, APPROVE)
    assert log == []
