"""The tool itself, through each way of running an agent."""

import asyncio
import json
import threading
from pathlib import Path

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool

from jsrepl.middleware import CodeInterpreterMiddleware
from support.agents import APPROVE, Chat, create_input
from support.scripted import create_cell
from support.tools import Shop

CASES = json.loads((Path(__file__).parents[2] / "fixtures/cases/repl.json").read_text(encoding="utf-8"))

RANKING = """
interface Score { team: string; score: number }
const best = <T,>(items: T[], by: (item: T) => number): T[] => items.toSorted((a, b) => by(b) - by(a));
const scores = await Promise.all(["ash", "birch", "cedar"].map(team => tools.getScore({team}))) as Score[];
const ranked = best(scores, each => each.score);
`${ranked[0].team} leads with ${ranked[0].score}.`
"""


@pytest.mark.parametrize("deep", [True, False], ids=["deep agent", "plain agent"])
def test_only_the_answer_enters_the_conversation(chat, deep):
    conversation = chat(Shop(), CodeInterpreterMiddleware(ptc=["get_score"]), deep=deep)
    assert conversation.run(RANKING) == "<result>birch leads with 9.</result>"
    assert [message.type for message in conversation.messages] == ["human", "ai", "tool", "ai"]
    assert conversation.run("ranked.at(-1).team") == "<result>ash</result>"
    assert not [key for key in conversation.output if key.startswith("jsrepl")]


def test_cells_of_one_run_share_variables_without_a_checkpointer(chat):
    conversation = chat(CodeInterpreterMiddleware(), checkpointer=None)
    assert conversation.turn(create_cell("const a = 20"), create_cell("a + 1"))[1] == "<result>21</result>"
    assert conversation.run("typeof a") == "<result>undefined</result>"


@pytest.fixture(scope="module")
def shared_chat():
    return Chat(CodeInterpreterMiddleware(timeout=1.0))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_repl_case(shared_chat, case):
    shared_chat.config = {"configurable": {"thread_id": case["name"]}}
    reply = shared_chat.turn(*map(create_cell, case["cells"]))[-1]
    assert [text for text in case.get("has", []) if text not in reply] == [], reply
    assert [text for text in case.get("lacks", []) if text in reply] == [], reply


def test_a_stream_shows_inner_calls_as_events_and_the_result_as_the_one_tool_message(routed_chat, asynchronous):
    conversation = routed_chat(Shop(), CodeInterpreterMiddleware(ptc=True))
    arguments = create_input(
        create_cell("await tools.pay({amount: 1}); await tools.soldOut({item: 'tea'}).catch(() => 'sorry')")
    )
    modes = ["messages", "updates", "custom"]

    async def collect():
        return [chunk async for chunk in conversation.agent.astream(arguments, conversation.config, stream_mode=modes)]

    chunks = (
        asyncio.run(collect())
        if asynchronous
        else list(conversation.agent.stream(arguments, conversation.config, stream_mode=modes))
    )
    messages = [data[0] for mode, data in chunks if mode == "messages"]
    assert [message.type for message in messages] == ["ai", "tool", "ai"]
    assert messages[1].text == "<result>sorry</result>"
    (update,) = [data["tools"] for mode, data in chunks if mode == "updates" and "tools" in data]
    assert update["messages"] == [messages[1]]
    events = [data for mode, data in chunks if mode == "custom"]
    assert [(event["type"], event["name"], event["phase"]) for event in events] == [
        ("js_call", "pay", "start"),
        ("js_call", "pay", "complete"),
        ("js_call", "sold_out", "start"),
        ("js_call", "sold_out", "error"),
    ]
    assert {event["eval_id"] for event in events} == {messages[1].tool_call_id}
    assert (events[0]["args"], events[3]["error"]) == ({"amount": 1}, "no tea left")


def test_traces_nest_under_js_eval_also_after_an_approval(routed_chat):
    class Tracer(BaseCallbackHandler):
        def on_tool_start(self, serialized, input_str, *, run_id, parent_run_id, **kwargs):
            names[run_id] = serialized["name"]
            parents[serialized["name"]] = names.get(parent_run_id)

    names, parents = {}, {}
    conversation = routed_chat(Shop(), CodeInterpreterMiddleware(ptc=True), interrupt_on={"pay": True})
    conversation.config["callbacks"] = [Tracer()]
    conversation.run("await tools.getScore({team: 'ash'}); await tools.pay({amount: 1})")
    conversation.decide(APPROVE)
    assert parents == {"js_eval": None, "get_score": "js_eval", "pay": "js_eval"}


async def test_cancelling_a_run_stops_the_cell_and_its_calls():
    started, cancelled = asyncio.Event(), asyncio.Event()

    @tool
    async def hang() -> str:
        """Never ends."""
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    shop = Shop()
    conversation = Chat(shop, CodeInterpreterMiddleware(ptc=True), tools=[hang])
    code = "const a = 1; await tools.hang().catch(() => {}); await tools.pay({amount: 1})"
    running = asyncio.create_task(conversation.agent.ainvoke(create_input(create_cell(code)), conversation.config))
    await started.wait()
    running.cancel()
    await asyncio.wait([running])
    await asyncio.wait_for(cancelled.wait(), 10)
    output = await conversation.agent.ainvoke(create_input(create_cell("typeof a")), conversation.config)
    assert [message.text for message in output["messages"] if isinstance(message, ToolMessage)][
        -1
    ] == "<result>undefined</result>"
    assert shop.log == []


def test_a_stopped_cell_starts_none_of_its_queued_calls_and_keeps_the_writes_it_made():
    release, ended = threading.Event(), threading.Event()

    @tool
    def hang() -> str:
        """Outlasts the cell."""
        release.wait(20)
        ended.set()
        return "late"

    shop = Shop()
    conversation = Chat(shop, CodeInterpreterMiddleware(ptc=True, wall_timeout=0.5), tools=[hang])
    conversation.config["max_concurrency"] = 4
    reply = conversation.run(
        "await writeFile('/a', 'a'); for (let i = 0; i < 4; i++) tools.hang(); await tools.pay({amount: 1})"
    )
    release.set()
    assert ended.wait(20)
    assert '<error type="Timeout">' in reply
    assert conversation.run("1") == "<result>1</result>"
    assert (conversation.files, shop.log) == ({"/a": "a"}, [])


def test_the_tool_and_the_middleware_can_be_renamed():
    class Renamed(CodeInterpreterMiddleware):
        name = "OtherInterpreter"

    conversation = Chat(Renamed(tool_name="eval"))
    assert conversation.turn({"name": "eval", "args": {"code": "6 * 7"}}) == ["<result>42</result>"]
    assert "js_eval" not in conversation.system_prompt


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "forever"}, "mode takes"),
        ({"ptc": "get_score"}, "ptc takes"),
        ({"ptc": {"include": ["a"], "exclude": ["b"]}}, "ptc takes"),
        ({"ptc": {"only": ["a"]}}, "ptc takes"),
        ({"ptc": [1]}, "ptc takes"),
        ({"ptc": ["task"]}, r"task\(\)"),
        ({"ptc": ["get_score", "get-score"]}, "getScore"),
        ({"files": ["read_file"]}, "files takes"),
        ({"files": None}, "files takes"),
        ({"subagents": ["researcher"]}, "subagents takes"),
        ({"capture_console": "false"}, "capture_console takes"),
        ({"tool_name": "js eval"}, "tool_name takes"),
        ({"system_prompt": ["Be brief."]}, "system_prompt takes"),
        ({"max_ptc_calls": -1}, "max_ptc_calls"),
        ({"max_subagent_tokens": 0}, "max_subagent_tokens"),
        ({"max_subagent_concurrency": 1.5}, "max_subagent_concurrency"),
        ({"timeout": -1}, "timeout"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        CodeInterpreterMiddleware(**options)


def test_a_second_interpreter_is_refused():
    class Scratch(CodeInterpreterMiddleware):
        pass

    with pytest.raises(ValueError, match="js_eval and scratch"):
        Chat(CodeInterpreterMiddleware(), Scratch(tool_name="scratch")).turn()
