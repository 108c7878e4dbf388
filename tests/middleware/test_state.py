"""Variables live in the conversation's checkpoints, and follow its branches."""

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelCallLimitMiddleware

from jsrepl.middleware import CodeInterpreterMiddleware
from jsrepl.runtime.cells.evaluator import Evaluator
from jsrepl.runtime.limits import Limits
from support.agents import APPROVE, Chat, create_input
from support.journals import force_compaction
from support.savers import PathlessSaver
from support.scripted import create_cell
from support.tools import Shop

COUNT = create_cell("globalThis.n = (globalThis.n ?? 0) + 1")


def numbers(replies):
    return [int(reply.removeprefix("<result>").removesuffix("</result>")) for reply in replies]


@pytest.mark.parametrize(
    ("mode", "expected", "claim"),
    [
        ("thread", [1, 2, 3, 4, 5], "whole conversation"),
        ("turn", [1, 2, 3, 1, 2], "next message"),
        ("call", [1, 1, 1, 1, 1], "starts empty"),
    ],
)
def test_modes(chat, mode, expected, claim):
    conversation = chat(CodeInterpreterMiddleware(mode=mode))
    assert numbers(conversation.turn([COUNT, COUNT], COUNT) + conversation.turn(COUNT, COUNT)) == expected
    assert claim in conversation.system_prompt


@pytest.mark.parametrize(("mode", "expected"), [("turn", [1, 2, 3]), ("call", [1, 1, 1])])
def test_a_pause_does_not_end_the_turn_or_the_call(chat, mode, expected):
    conversation = chat(Shop(), CodeInterpreterMiddleware(mode=mode, ptc=True), HumanInTheLoopMiddleware({"pay": True}))
    conversation.turn(COUNT, create_cell(COUNT["args"]["code"] + "; await tools.pay({amount: 1}); n"), COUNT)
    assert numbers(conversation.decide(APPROVE)) == expected


def test_a_turn_that_was_cut_short_is_still_over():
    conversation = Chat(ModelCallLimitMiddleware(run_limit=1), CodeInterpreterMiddleware(mode="turn"))
    assert numbers(conversation.turn(COUNT) + conversation.turn(COUNT)) == [1, 1]


def test_conversations_never_see_each_other(chat):
    conversation = chat(CodeInterpreterMiddleware())
    other = {"configurable": {"thread_id": "other"}}
    assert numbers(
        conversation.turn(COUNT, COUNT) + conversation.invoke(create_input(COUNT), other) + conversation.turn(COUNT)
    ) == [1, 2, 1, 3]


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_forks_see_their_own_branch(chat, durability):
    conversation = chat(CodeInterpreterMiddleware())

    def after(checkpoint, code):
        (reply,) = conversation.invoke(create_input(create_cell(code)), checkpoint, durability=durability)
        return reply, conversation.agent.get_state(conversation.config).config

    _, root = after(None, "const seen = ['root']")
    _, left = after(root, "seen.push('left')")
    _, right = after(root, "seen.push('right')")
    for checkpoint, expected in [(left, "root,left"), (right, "root,right"), (root, "root")]:
        assert after(checkpoint, "seen.join()")[0] == f"<result>{expected}</result>"


@pytest.mark.parametrize("concurrency", [None, 1])
def test_cells_of_one_message_run_in_order_each_with_its_own_output(chat, concurrency):
    conversation = chat(CodeInterpreterMiddleware())
    conversation.config["max_concurrency"] = concurrency
    step = "await new Promise(done => setTimeout(done, %d)); console.log(order.push(%d)); await writeFile('/%d', '')"
    cells = [
        create_cell("const order = []"),
        *(create_cell(step % (20 - 5 * n, n, n)) for n in range(4)),
        create_cell("order.join()"),
    ]
    replies = conversation.turn(cells)
    assert [reply.split("\n")[1] for reply in replies[1:5]] == ["1", "2", "3", "4"]
    assert (replies[5], len(conversation.files), conversation.value("order")) == (
        "<result>0,1,2,3</result>",
        4,
        [0, 1, 2, 3],
    )


def test_a_turn_without_a_cell_runs_and_stores_nothing(monkeypatch):
    monkeypatch.setattr(Evaluator, "run", None)
    own, plain = Chat(Shop(), CodeInterpreterMiddleware(ptc=True)), Chat(Shop())
    for conversation in (own, plain):
        conversation.turn({"name": "pay", "args": {"amount": 1}})

    def channels(talk):
        return [sorted(item.checkpoint["channel_versions"]) for item in talk.agent.checkpointer.list(None)]

    assert channels(own) == channels(plain)


def count_stored_bytes(saver):
    def size(value):
        if isinstance(value, dict):
            return size(list(value.values()))
        return (
            sum(map(size, value)) if isinstance(value, list | tuple) else len(value) if isinstance(value, bytes) else 0
        )

    return size([saver.storage, saver.writes, saver.blobs])


def test_a_cell_adds_little_to_the_checkpoints():
    def js_eval(code: str) -> str:
        """Does nothing."""
        return "<result>2</result>"

    own, plain = Chat(CodeInterpreterMiddleware()), Chat(tools=[js_eval])
    assert own.run("1 + 1") == plain.run("1 + 1")
    assert count_stored_bytes(own.agent.checkpointer) - count_stored_bytes(plain.agent.checkpointer) < 2000


def test_loading_the_journal_reads_no_further_back_as_turns_pass():
    conversation = Chat(CodeInterpreterMiddleware(), deep=False)
    conversation.turn(COUNT)
    for _ in range(70):
        conversation.turn()
    metadata = conversation.agent.get_state(conversation.config).metadata
    assert metadata["counters_since_delta_snapshot"]["jsrepl_journal"][1] < 110 < metadata["step"] - 100
    Evaluator(Limits()).workers.release(conversation.state["jsrepl_journal"])
    assert numbers(conversation.turn(COUNT)) == [2]


def test_a_damaged_journal_is_reported_and_the_conversation_goes_on():
    conversation = Chat(CodeInterpreterMiddleware())
    conversation.run("const a = 1")
    conversation.agent.update_state(conversation.config, {"jsrepl_journal": [{"nonsense": 1}]})
    reply = conversation.run("1 + 1")
    assert "<result>2</result>" in reply
    assert "restore" in reply
    assert {"nonsense": 1} in conversation.state["jsrepl_journal"]


def test_many_large_files_reach_the_state_in_several_writes(monkeypatch):
    monkeypatch.setattr("jsrepl.middleware.storage.state._MAX_WRITE_CHARS", 15)
    conversation = Chat(CodeInterpreterMiddleware())
    conversation.run("for (const n of [0, 1, 2, 3, 4, 0]) await writeFile(`/${n}`, `${n}`.repeat(10))")
    writes = [
        item
        for saved in conversation.agent.checkpointer.writes.items()
        if not saved[0][1]
        for item in saved[1].values()
    ]
    assert sum(write[1] == "files" for write in writes) == 3
    assert conversation.files == {f"/{n}": str(n) * 10 for n in range(5)}


@pytest.mark.parametrize("is_compacted", [False, True])
def test_cells_of_one_message_keep_their_order_in_a_checkpointer_without_task_paths(is_compacted):
    conversation = Chat(CodeInterpreterMiddleware(), checkpointer=PathlessSaver(), deep=False)
    for turn in range(3):
        with force_compaction(is_compacted):
            assert numbers(conversation.turn([COUNT] * 6))[0] == 6 * turn + 1
