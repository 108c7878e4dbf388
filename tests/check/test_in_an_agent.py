"""The check in a real agent graph, where the schemas come from LangChain tools."""

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool

from jsrepl import CodeInterpreterMiddleware
from support.agents import Chat
from support.back_office import create_back_office_tools

SLIPS = """await tools.refund({ order_id: 1 });
for (const o of await tools.listOrders())
  if (!o.alreadyRefunded) await tools.refund({ order_id: o.order_id, dryRun: true })"""


@pytest.mark.parametrize("asynchronous", [False, True])
def test_no_tool_runs_and_no_reviewer_is_asked(asynchronous):
    log = []
    tools = [
        tool(item, description="A tool.")
        for item in create_back_office_tools(log)
        if item.__name__ in ("list_orders", "refund")
    ]
    review = HumanInTheLoopMiddleware({"refund": True})
    chat = Chat(CodeInterpreterMiddleware(ptc=True), review, tools=tools, asynchronous=asynchronous)
    chat.run("const kept = 7")
    reply = chat.run(SLIPS)
    assert reply.startswith('<error type="CheckError">Nothing ran')
    assert "Write `already_refunded`" in reply
    assert "Did you mean `dry_run`?" in reply
    assert (log, chat.requests) == ([], [])
    assert "the promise of `readFile(…)`" in chat.run("readFile('/a.txt').split(',')")
    assert chat.value("kept") == 7
