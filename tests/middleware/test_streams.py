"""No stream carries the journal, which holds results that the model never saw."""

import asyncio

import pytest
from langchain.agents.middleware import wrap_model_call
from langchain_core.callbacks import adispatch_custom_event
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import Command

from jsrepl import ReplSession
from jsrepl.middleware import CodeInterpreterMiddleware
from jsrepl.runtime.pool import idle
from support.agents import APPROVE, Chat, create_input
from support.scripted import create_call, create_cell, create_script
from support.tools import Shop

MODES = ["values", "updates", "checkpoints", "tasks", "debug", "messages", "custom", "tools"]
SECRET = "ann@example.com"
FETCH = "const ann = await tools.contact({name: 'ann'})"
PAY = "await tools.pay({amount: 1})"
RUNS = [
    create_input(create_cell(FETCH)),
    create_input(create_cell(f"await tools.contact({{name: 'ann'}}); {PAY}")),
    Command(resume={"decisions": [APPROVE]}),
    create_input(create_cell(f"await tools.contact({{name: 'ann'}}); {PAY}")),
    # The model node then stores the records of the cancelled cell.
    create_input(create_call("task", description=create_script("ok"), subagent_type="general-purpose")),
]


def create_chat(**options):
    return Chat(Shop(), CodeInterpreterMiddleware(ptc=True), interrupt_on={"pay": True}, **options)


def assert_private(chunks):
    text = repr(chunks)
    assert "js_eval" in text
    assert SECRET not in text
    assert "'kind': 'cell'" not in text


@pytest.mark.parametrize("is_nested", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["root", "subgraph"])
def test_no_stream_mode_has_the_journal(is_nested):
    conversation = create_chat(**({"checkpointer": True} if is_nested else {}))
    graph = conversation.agent
    if is_nested:
        graph = StateGraph(MessagesState).add_node("inner", graph).set_entry_point("inner").compile(InMemorySaver())
    for arguments in RUNS:
        assert_private(list(graph.stream(arguments, conversation.config, stream_mode=MODES, subgraphs=True)))
    idle.clear()
    output = graph.invoke(create_input(create_cell("ann.email.length")), conversation.config)
    assert output["messages"][-2].text == f"<result>{len(SECRET)}</result>"
    assert_private(output)


def test_no_event_has_a_result_or_the_journal():
    conversation = create_chat()

    async def collect(arguments):
        return [event async for event in conversation.agent.astream_events(arguments, conversation.config)]

    for arguments in RUNS:
        assert_private(asyncio.run(collect(arguments)))
    with ReplSession.from_state(conversation.state) as session:
        assert session.eval("ann.email").value == SECRET


async def test_events_still_show_subagents_and_what_a_tool_dispatches():
    @tool
    async def report() -> str:
        """Dispatches an event."""
        await adispatch_custom_event("progress", 50)
        return SECRET

    conversation = create_chat(tools=[report])
    code = "await tools.report(); await task({description: 'hello', subagentType: 'general-purpose'}); 0"
    stream = conversation.agent.astream_events(create_input(create_cell(code)), conversation.config)
    events = [event async for event in stream]
    assert [event["data"] for event in events if event["event"] == "on_custom_event"] == [50]
    assert [event["name"] for event in events if event["event"] == "on_tool_end"] == ["task", "js_eval"]
    assert_private(events)


def test_a_model_call_that_outer_middleware_repeats_stores_a_cancelled_cell_once():
    @wrap_model_call
    def call_twice(request, handler):
        handler(request)
        return handler(request)

    conversation = Chat(call_twice, Shop(), CodeInterpreterMiddleware(ptc=True), interrupt_on={"pay": True})
    conversation.run(f"{FETCH}; {PAY}")
    conversation.turn()
    ids = [record["id"] for record in conversation.state["jsrepl_journal"]]
    assert len(ids) == len(set(ids)) > 0
    assert conversation.value("(await jsrepl.result(1)).email") == SECRET
