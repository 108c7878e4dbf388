"""What survives a cancel, a failed write or a change of state, and what it costs the checkpointer."""

import asyncio
import base64
import functools
import json
import logging
import random
import typing

import pytest
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ToolRetryMiddleware,
    after_model,
    before_model,
    wrap_tool_call,
)
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver, ShallowPostgresSaver
from langgraph.func import entrypoint, task
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import Command

from jsrepl.middleware import CallEvent, CodeInterpreterMiddleware, ConsoleEvent, SubagentEvent
from jsrepl.runtime.pool import idle
from support.agents import APPROVE, Chat, create_input
from support.savers import get_postgres_address
from support.scripted import create_call, create_cell, create_script
from support.tools import Shop

PAY = "await tools.pay({amount: %d})"
STATES = "(await jsrepl.result()).map(each => each.state)"
RETURNED, UNKNOWN, NOT_RUN = "returned", "may or may not have happened", "did not run"


class WatchedSaver(InMemorySaver):
    """Counts the calls that concern a message's log. `fails(writes)` says which writes are to raise."""

    def __init__(self, fails=lambda writes: False):
        super().__init__()
        self.fails, self.calls = fails, []

    def _count(self, name, config):
        if "jsrepl:" in config["configurable"].get("checkpoint_ns", ""):
            self.calls.append(name)

    def get_tuple(self, config):
        self._count("get", config)
        return super().get_tuple(config)

    def put(self, config, *rest):
        self._count("put", config)
        return super().put(config, *rest)

    def put_writes(self, config, writes, task_id, task_path=""):
        if self.fails(dict(writes)):
            raise ConnectionError("the database is away")
        self._count("write", config)
        return super().put_writes(config, writes, task_id, task_path)


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def make(chat, shop):
    return functools.partial(chat, shop, CodeInterpreterMiddleware(ptc=True))


def get_replies_sent(conversation):
    """The replies that the model saw when the last turn began."""
    return [prompt.text for prompt in conversation.model.prompts[-2] if isinstance(prompt, ToolMessage)]


@pytest.mark.parametrize(
    ("code", "writes"),
    [
        ("1 + 1", 0),
        ("for (let n = 0; n < 5; n++) await readFile('/missing').catch(() => {})", 0),
        (f"for (let n = 0; n < 5; n++) {PAY % 1}", 6),
        (f"{PAY % 1}; for (let n = 0; n < 5; n++) await readFile('/missing').catch(() => {{}}); {PAY % 2}", 4),
    ],
)
def test_a_cell_writes_once_before_its_first_effect_and_once_for_each(make, code, writes):
    saver = WatchedSaver()
    make(checkpointer=saver).run(code)
    assert saver.calls == (["put", *["write"] * writes] if writes else [])


def test_calls_that_end_together_share_a_write(shop):
    @tool
    async def ping(n: int) -> int:
        """Answers at once."""
        return n

    saver = WatchedSaver()
    conversation = Chat(CodeInterpreterMiddleware(ptc=True), tools=[ping], checkpointer=saver, asynchronous=True)
    assert conversation.value("(await Promise.all([...Array(8).keys()].map(n => tools.ping({n})))).length") == 8
    assert saver.calls.count("write") <= 3


def test_nothing_is_written_under_exit_durability(make):
    saver = WatchedSaver()
    assert make(checkpointer=saver).invoke(create_input(create_cell(PAY % 1)), durability="exit") == [
        "<result>paid 1</result>"
    ]
    assert saver.calls == []


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("gated", [False, True])
@pytest.mark.parametrize("deep", [True, False], ids=["deep agent", "plain agent"])
async def test_the_turn_after_a_cancel_gets_the_true_list_and_the_results(shop, durability, gated, deep):
    hanging = asyncio.Event()

    @tool
    async def hang() -> str:
        """Never ends."""
        hanging.set()
        await asyncio.Event().wait()

    approval = HumanInTheLoopMiddleware({"pay": gated, "contact": True})
    conversation = Chat(shop, CodeInterpreterMiddleware(ptc=True), approval, tools=[hang], deep=deep)
    code = """await Promise.all([1, 2, 3].map(amount => tools.pay({amount}))); await tools.addItem({item: "tea"});
        await Promise.all([tools.contact({name: "ann"}), tools.hang()])"""
    arguments = create_input(create_cell(code))
    if gated:
        await conversation.agent.ainvoke(arguments, conversation.config, durability=durability)
        arguments = Command(resume={"decisions": [APPROVE] * 3})
    running = asyncio.create_task(conversation.agent.ainvoke(arguments, conversation.config, durability=durability))
    await hanging.wait()
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running

    reply = await asyncio.to_thread(conversation.value, f"[{STATES}, await jsrepl.result(2)]")
    assert reply == [[*[RETURNED] * 4, NOT_RUN, UNKNOWN], "paid 2"]
    assert "tools.pay: 3 finished" in get_replies_sent(conversation)[0]
    assert (sorted(shop.log), conversation.state["basket"]) == (["pay 1", "pay 2", "pay 3"], ["tea"])


@pytest.mark.parametrize("lost", ["jsrepl_pause", "jsrepl_journal"])
def test_a_failed_write_repeats_nothing(make, shop, lost):
    conversation = make(
        checkpointer=WatchedSaver(lambda writes: lost in writes and len(shop.log) == 2 and next(once, False))
    )
    once = iter([True])
    with pytest.raises(ConnectionError):
        conversation.run("for (const n of [1, 2]) await tools.contact({name: crypto.randomUUID()}); 'sent'")
    assert (conversation.invoke(None), len(shop.log)) == (["<result>sent</result>"], 2)


def test_no_call_starts_unless_the_models_message_is_stored(make, shop):
    conversation = make(checkpointer=WatchedSaver(lambda writes: "__pregel_tasks" in writes))
    with pytest.raises(ConnectionError):
        conversation.run(PAY % 1)
    assert shop.log == []


def test_an_approval_that_is_sent_again_does_not_answer_the_next_question(make, shop):
    saver = WatchedSaver()
    conversation = make(checkpointer=saver, interrupt_on={"pay": True})
    conversation.run(f"{PAY % 1}; {PAY % 2}")
    saver.fails = lambda writes: "__interrupt__" in writes
    with pytest.raises(ConnectionError):
        conversation.decide(APPROVE)
    saver.fails = lambda writes: False
    conversation.decide(APPROVE)
    assert (conversation.requests, shop.log) == ([("pay", {"amount": 2})], ["pay 1"])
    assert conversation.decide(APPROVE) == ["<result>paid 2</result>"]


@pytest.mark.parametrize(
    "first", ["const a = Math.random()", "const a = Math.random(); await tools.addItem({item: 'x'})"]
)
def test_update_state_during_a_pause_repeats_no_cell_of_the_message(make, shop, first):
    conversation = make(interrupt_on={"pay": True})
    conversation.turn(
        [create_cell(first), create_cell(f"await tools.contact({{name: `${{a}}`}}); {PAY % 1}; {PAY % 2}; a")]
    )
    conversation.decide(APPROVE)
    conversation.agent.update_state(conversation.config, {"owner": "ann"})
    conversation.invoke(None)
    _, reply = conversation.decide(APPROVE)
    assert shop.log == [f"contact {reply.removeprefix('<result>').removesuffix('</result>')}", "pay 1", "pay 2"]
    assert (conversation.state["owner"], conversation.state.get("basket", [])) == (
        "ann",
        ["x"] if "addItem" in first else [],
    )
    assert conversation.run("a") == reply


def test_update_state_after_an_error_repeats_nothing(make, shop):
    @after_model
    def needs_an_owner(state, runtime):
        if "owner" not in state and any(call["name"] == "pay" for call in state["messages"][-1].tool_calls):
            raise PermissionError("no owner")

    needs_an_owner.state_schema = Shop.state_schema
    conversation = make(needs_an_owner)
    with pytest.raises(PermissionError):
        conversation.run(f"await tools.contact({{name: 'ann'}}); {PAY % 1}")
    conversation.agent.update_state(conversation.config, {"owner": "ann"})
    assert (conversation.invoke(None), shop.log) == (["<result>paid 1</result>"], ["contact ann", "pay 1"])


def test_a_finished_cell_beside_a_paused_tool_is_not_repeated_by_update_state(make, shop):
    conversation = make()
    conversation.turn([create_cell(PAY % 1), create_call("ask", question="size")])
    conversation.agent.update_state(conversation.config, {"owner": "ann"})
    conversation.invoke(None)
    assert shop.log == ["pay 1"]


def test_the_model_learns_of_a_cell_whose_error_middleware_replaced(make, shop):
    @after_model
    def no_contacts(state, runtime):
        if any(call["name"] == "contact" for call in state["messages"][-1].tool_calls):
            raise PermissionError("no contacts")

    conversation = make(no_contacts, ToolRetryMiddleware(max_retries=0))
    first, _ = conversation.turn(
        [create_cell(f"{PAY % 1}; await tools.contact({{name: 'ann'}})"), create_cell("const b = 2")]
    )
    assert "tools.pay: 1 finished" in first
    assert conversation.run("b") == "<result>2</result>"


@pytest.mark.parametrize("mode", ["thread", "call"])
def test_a_cells_own_error_is_left_as_it_is(chat, shop, mode):
    conversation = chat(shop, CodeInterpreterMiddleware(ptc=True, mode=mode))
    assert conversation.run(f"{PAY % 1}; null.x").startswith('<error type="TypeError">')


@pytest.fixture
def noise():
    """A tool whose result does not compress."""

    @tool
    def noise(runtime: ToolRuntime) -> str:
        """300 kB."""
        return base64.b64encode(random.Random(1).randbytes(225_000)).decode()

    return noise


def test_a_result_is_stored_once_however_many_approvals_follow(shop, noise):
    conversation = Chat(shop, CodeInterpreterMiddleware(ptc=True), tools=[noise], interrupt_on={"pay": True})
    conversation.run(f"const text = await tools.noise(); for (let n = 0; n < 8; n++) {PAY % 1}; text.length")
    for _ in range(7):
        conversation.agent.update_state(conversation.config, {"owner": "ann"})
        conversation.invoke(None)
        conversation.decide(APPROVE)
    saver = conversation.agent.checkpointer
    values = [*saver.blobs.values(), *(write[2] for writes in saver.writes.values() for write in writes.values())]
    assert sum(len(data) > 200_000 for _, data in values) == 1
    assert conversation.decide(APPROVE) == ["<result>300000</result>"]


@pytest.mark.parametrize("subgraphs", [False, True])
def test_results_stay_off_the_updates_stream(noise, subgraphs):
    conversation = Chat(CodeInterpreterMiddleware(ptc=True), tools=[noise])
    arguments = create_input(create_cell("const text = await tools.noise(); 0"))
    assert (
        len(
            str(
                list(
                    conversation.agent.stream(
                        arguments, conversation.config, stream_mode="updates", subgraphs=subgraphs
                    )
                )
            )
        )
        < 5000
    )
    idle.clear()
    assert conversation.run("text.length") == "<result>300000</result>"


def test_prune_removes_finished_logs_and_keeps_a_waiting_one(shop):
    with PostgresSaver.from_conn_string(get_postgres_address()) as saver:
        saver.setup()
        conversation = Chat(shop, CodeInterpreterMiddleware(ptc=True), checkpointer=saver, interrupt_on={"pay": True})
        thread = conversation.config["configurable"]["thread_id"]

        def logs_after_prune():
            saver.prune([thread])
            query = "select checkpoint_ns from {} where thread_id = %(id)s and checkpoint_ns like 'jsrepl:%%'"
            tables = ("checkpoints", "checkpoint_writes", "checkpoint_blobs")
            return len(saver.conn.execute(" union ".join(map(query.format, tables)), {"id": thread}).fetchall())

        conversation.run("const ann = await tools.contact({name: 'ann'})")
        conversation.run(f"await tools.contact({{name: 'bo'}}); {PAY % 1}")
        conversation.agent.update_state(conversation.config, {"owner": "ann"})
        assert logs_after_prune() == 1
        conversation.invoke(None)
        conversation.decide(APPROVE)
        assert logs_after_prune() == 0
        conversation.run(PAY % 2)
        conversation.turn()
        assert logs_after_prune() == 0
        idle.clear()
        assert (conversation.value("ann.email"), shop.log) == (
            "ann@example.com",
            ["contact ann", "contact bo", "pay 1"],
        )


@pytest.mark.filterwarnings("ignore:ShallowPostgresSaver")
def test_a_shallow_checkpointer_is_refused_concurrently():
    class Shallow(ShallowPostgresSaver):
        """With no database."""

        get_tuple = put = put_writes = lambda self, *args, **kwargs: None

    conversation = Chat(CodeInterpreterMiddleware(), checkpointer=Shallow(None))
    with pytest.raises(ValueError, match="keeps only the latest checkpoint"):
        conversation.turn()
    assert conversation.model.prompts == []


def test_a_checkpointer_that_drops_history_is_reported(caplog):
    conversation = Chat(CodeInterpreterMiddleware(), deep=False)
    assert "did not keep" not in conversation.run("const a = 1")
    (checkpoints,) = conversation.agent.checkpointer.storage[conversation.config["configurable"]["thread_id"]].values()
    for old in sorted(checkpoints)[:-1]:
        del checkpoints[old]
    with caplog.at_level(logging.WARNING, "jsrepl"):
        assert "the checkpointer did not keep them" in conversation.run("typeof a")
    assert "dropped checkpoints" in caplog.text
    assert "[note]" not in conversation.run("1")


def test_a_thread_is_copied_with_its_variables(make, shop):
    conversation = make()
    conversation.run(f"const receipts = [{PAY % 1}]")
    original, copy = conversation.config, {"configurable": {"thread_id": "copy"}}
    conversation.agent.update_state(copy, conversation.agent.get_state(original).values, as_node="model")
    assert conversation.invoke(create_input(create_cell("receipts.push('more'); receipts.join()")), copy) == [
        "<result>paid 1,more</result>"
    ]
    assert (conversation.run("receipts.join()"), shop.log) == ("<result>paid 1</result>", ["pay 1"])


@pytest.mark.parametrize("outer", ["node", "node with its own history", "functional task"])
def test_a_cell_is_durable_in_an_agent_inside_another_graph(shop, outer):
    once = iter([True])
    saver = WatchedSaver(lambda writes: "jsrepl_pause" in writes and len(shop.log) == 2 and next(once, False))
    agent = Chat(shop, CodeInterpreterMiddleware(ptc=True), checkpointer="history" in outer or None).agent
    if outer == "functional task":
        ask = task(lambda arguments: agent.invoke(arguments), name="ask")
        graph = entrypoint(saver)(lambda arguments: ask(arguments).result())
    else:
        graph = StateGraph(MessagesState).add_node("inner", agent).set_entry_point("inner").compile(saver)
    config = {"configurable": {"thread_id": "1"}}
    with pytest.raises(ConnectionError):
        graph.invoke(create_input(create_cell(f"{PAY % 1}; {PAY % 2}; {PAY % 3}")), config)
    assert graph.invoke(None, config)["messages"][-2].text == "<result>paid 3</result>"
    assert shop.log == ["pay 1", "pay 2", "pay 3"]


def test_bytes_and_half_a_surrogate_pair_survive_a_pause(chat):
    @tool
    def upload(data: bytes) -> str:
        """Gives the bytes in hex."""
        return data.hex()

    @tool
    def half() -> str:
        """Gives a string that UTF-8 cannot hold."""
        return "\ud83d"

    conversation = chat(CodeInterpreterMiddleware(ptc=True), tools=[upload, half], interrupt_on={"upload": True})
    conversation.run("(await tools.half()).length + await tools.upload({data: new Uint8Array([0, 255])})")
    assert conversation.decide(APPROVE) == ["<result>100ff</result>"]


def test_stream_events_have_the_exported_types(shop):
    errand = f"task({{description: {json.dumps(create_script('ok'))}, subagentType: 'general-purpose'}})"
    code = f"console.log('paying'); {PAY % 1}; await {errand}; await tools.soldOut({{item: 'tea'}})"
    conversation = Chat(shop, CodeInterpreterMiddleware(ptc=True))
    events = list(conversation.agent.stream(create_input(create_cell(code)), conversation.config, stream_mode="custom"))
    types = {"js_call": CallEvent, "subagent": SubagentEvent, "js_console": ConsoleEvent}
    assert {event["type"] for event in events} == types.keys()
    for event in events:
        hints = typing.get_type_hints(types[event["type"]], include_extras=True)
        required = {key for key, hint in hints.items() if typing.get_origin(hint) is not typing.NotRequired}
        assert required <= event.keys() <= hints.keys()


def test_a_call_that_ran_but_was_not_screened_is_listed_as_finished_and_shows_nothing(chat):
    @before_model
    def screen(state, runtime):
        if "example.com" in state["messages"][-1].text and state["messages"][-1].type == "tool":
            raise ConnectionError("the redactor is away")

    conversation = chat(Shop(), screen, CodeInterpreterMiddleware(ptc=True))
    with pytest.raises(ConnectionError):
        conversation.run("await tools.contact({name: 'ann'})")
    state, message = conversation.value(f"[{STATES}, await jsrepl.result(1).catch((error) => error.message)]")
    assert (state, "before the result was ready" in message) == ([RETURNED], True)
    assert not any("example.com" in message.text for message in conversation.messages)


def test_a_call_that_paused_after_its_start_is_not_listed_as_not_run(shop):
    @wrap_tool_call
    def fail_after_the_pause(request, handler):
        if request.tool_call["name"] == "ask" and conversation.interrupts:
            raise PermissionError
        return handler(request)

    conversation = Chat(shop, fail_after_the_pause, CodeInterpreterMiddleware(ptc=True), deep=False)
    conversation.config["max_concurrency"] = 1
    conversation.run("await Promise.all(['a', 'b'].map(question => tools.ask({question})))")
    with pytest.raises(PermissionError):
        conversation.resume({pause.id: "yes" for pause in conversation.interrupts})
    assert conversation.value(STATES) == [UNKNOWN, UNKNOWN]
