"""`reuse_calls` for what only an agent has: subagents, `llm()`, state, and tool call ids."""

import asyncio

import pytest
from langchain.tools import ToolRuntime
from langchain_core.tools import StructuredTool

from jsrepl.middleware import CodeInterpreterMiddleware
from support.agents import APPROVE, Chat
from support.scripted import ScriptedModel, create_cell
from support.tools import Shop


@pytest.mark.parametrize("call", ["llm(`${n}`)", "task({ description: `${n}`, subagentType: 'helper' })"])
def test_finished_model_calls_are_not_paid_for_again(call):
    failing, asked = {"3", "7"}, []

    def respond(messages):
        asked.append(text := messages[-1].text)
        if text in failing:
            raise ConnectionError("overloaded")
        return f"answer {text}"

    model = ScriptedModel(respond=respond)
    subagent = {"name": "helper", "description": "Helps.", "system_prompt": "Help.", "model": model}
    chat = Chat(CodeInterpreterMiddleware(llm=model), subagents=[subagent])
    cell = f"(await Promise.all(Array.from({{ length: 10 }}, (_, n) => {call}))).map((text) => text.at(-1)).join('')"
    assert "`reuse_calls: true`" in chat.run(cell)
    failing.clear()
    asked.clear()
    (reply,) = chat.turn(create_cell(cell, reuse_calls=True))
    assert ("results of 8 call(s)" in reply, "<result>0123456789</result>" in reply) == (True, True)
    assert sorted(asked) == ["3", "7"]


def test_a_call_that_may_have_run_keeps_its_tool_call_id():
    ids = []

    async def pay(runtime: ToolRuntime) -> str:
        """Pays."""
        ids.append(runtime.tool_call_id)
        await asyncio.sleep(60 * (len(ids) == 1))
        return "paid"

    tool = StructuredTool.from_function(coroutine=pay)
    chat = Chat(CodeInterpreterMiddleware(ptc=True, wall_timeout=1), tools=[tool], asynchronous=True, deep=False)
    replies = chat.turn(*[create_cell("await tools.pay()")] * 2, create_cell("await tools.pay()", reuse_calls=True))
    assert ["Timeout" in replies[0], "RepeatedCall" in replies[1], "<result>paid" in replies[2]] == [True] * 3
    assert ids == [ids[0]] * 2


def test_a_cell_that_a_new_message_cancelled_is_reused_with_no_new_approval(chat):
    shop = Shop()
    conversation = chat(shop, CodeInterpreterMiddleware(ptc=True), interrupt_on={"pay": True})
    payments = "for (const amount of [1, 2]) await tools.pay({ amount })"
    cell = f"await writeFile('/log.txt', 'a'); {payments}; await readFile('/log.txt')"
    conversation.run(cell)
    conversation.decide(APPROVE)
    assert "RepeatedCall" in conversation.run(cell)
    conversation.turn(create_cell(cell, reuse_calls=True))
    (reply,) = conversation.decide(APPROVE)
    assert ("results of 2 call(s)" in reply, "<result>a</result>" in reply) == (True, True)
    assert shop.log == ["pay 1", "pay 2"]


@pytest.mark.parametrize("first_cell", ["const = 1", "await tools.missing()", "await new Promise(() => {})"])
def test_a_first_cell_that_leaves_only_an_audit_record_is_no_loss_of_variables(first_cell):
    chat = Chat(CodeInterpreterMiddleware(ptc=True), tools=Shop().tools[:3], deep=False)
    assert "<error" in chat.run(first_cell)
    assert chat.run("1") == "<result>1</result>"
