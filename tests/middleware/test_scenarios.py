"""The same calls, made by the model and made from code, give the same results, questions, effects and state."""

import functools
import json
from collections.abc import Callable
from dataclasses import dataclass, field

import pytest
from deepagents.middleware.filesystem import FilesystemPermission
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    PIIMiddleware,
    TodoListMiddleware,
    ToolCallLimitMiddleware,
    ToolErrorMiddleware,
    ToolRetryMiddleware,
    after_model,
    before_model,
)
from langchain_core.messages import AIMessage, ToolMessage

from jsrepl.middleware import CodeInterpreterMiddleware
from jsrepl.runtime.tools.names import to_camel_case
from support.agents import APPROVE, REJECT, Chat, create_edit, extract_result_text
from support.scripted import create_call, create_cell, create_script
from support.tools import Shop


class Audit(AgentMiddleware):
    def __init__(self, log):
        self.log = log

    def note(self, request):
        latest = request.state["messages"][-1]
        assert request.tool_call["id"] in [call["id"] for call in latest.tool_calls]
        if request.tool_call["name"] != "js_eval":
            self.log.append(f"audit {request.tool_call['name']} {request.tool_call['args']}")

    def wrap_tool_call(self, request, handler):
        self.note(request)
        return handler(request)

    async def awrap_tool_call(self, request, handler):
        self.note(request)
        return await handler(request)


def get_payments(message):
    return [call for call in message.tool_calls if call["name"] == "pay"]


@after_model
def refuse_large_payments(state, runtime):
    large = [payment for payment in get_payments(state["messages"][-1]) if payment["args"]["amount"] > 100]
    return {"messages": [ToolMessage("too large", tool_call_id=item["id"], status="error") for item in large]}


@after_model
def cap_payments(state, runtime):
    message = state["messages"][-1]
    for payment in get_payments(message):
        payment["args"] = {"amount": min(payment["args"]["amount"], 10)}
    return {"messages": [message]}


@before_model
def mask_domains(state, runtime):
    results = [
        message for message in state["messages"] if isinstance(message, ToolMessage) and message.name == "contact"
    ]
    return {
        "messages": [result.model_copy(update={"content": result.text.replace("example", "***")}) for result in results]
    }


@dataclass
class Scenario:
    batches: list
    expect: str  # Somewhere in the results, so that the two sides cannot agree on the wrong thing.
    middleware: Callable = lambda log: []
    options: dict = field(default_factory=dict)
    answers: list = field(default_factory=list)


def create_decisions(*item):
    return {"decisions": list(item)}


def pay(amount):
    return create_call("pay", amount=amount)


def write(path, content="text"):
    return create_call("write_file", file_path=path, content=content)


def create_todos_call(text):
    return create_call("write_todos", todos=[{"content": text, "status": "pending"}])


def create_rule(mode, *operations):
    return {"permissions": [FilesystemPermission(operations=list(operations), paths=["/private/**"], mode=mode)]}


def create_retry(log):
    return [ToolRetryMiddleware(max_retries=2, initial_delay=0)]


GATED = {"interrupt_on": {"pay": True}}
ASH, ANN = create_call("get_score", team="ash"), create_call("contact", name="ann")
DELEGATE = create_call(
    "task", description=create_script([ASH, write("/sub.txt")], pay(4), "bought"), subagent_type="general-purpose"
)

SCENARIOS = {
    "plain": Scenario([[ASH, pay(1)], [pay(2)]], "paid 2"),
    "invalid arguments": Scenario([[create_call("pay", amount="lots")]], "valid integer"),
    "handled error": Scenario([[create_call("sold_out", item="tea")]], "no tea left"),
    "approve": Scenario([[ASH], [pay(5)], [ASH]], "paid 5", options=GATED, answers=[create_decisions(APPROVE)]),
    "approve, edit and reject in one batch": Scenario(
        [[pay(1), pay(2), ASH, pay(3)]],
        "paid 20",
        options=GATED,
        answers=[create_decisions(APPROVE, create_edit("pay", amount=20), REJECT)],
    ),
    "two approvals in a row": Scenario(
        [[pay(1)], [pay(1)]], "not today", options=GATED, answers=[create_decisions(APPROVE), create_decisions(REJECT)]
    ),
    "a person answers for the tool": Scenario(
        [[pay(1)]], "by hand", options=GATED, answers=[create_decisions({"type": "respond", "message": "by hand"})]
    ),
    "approval on a condition": Scenario(
        [[pay(1)], [pay(500), pay(2)]],
        "not today",
        options={
            "interrupt_on": {
                "pay": {
                    "allowed_decisions": ["reject"],
                    "when": lambda requested: requested.tool_call["args"]["amount"] > 9,
                }
            }
        },
        answers=[create_decisions(REJECT)],
    ),
    "approval per call": Scenario(
        [[ASH, pay(1)], [pay(2)]],
        "paid 7",
        lambda log: [HumanInTheLoopMiddleware({"pay": True}, interrupt_mode="per_call")],
        answers=[create_edit("pay", amount=7), REJECT],
    ),
    "a tool that interrupts": Scenario(
        [[ASH, create_call("ask", question="colour")]], "red and blue", answers=["red", "blue"]
    ),
    "audit": Scenario([[ASH, pay(1)], [write("/a")]], "paid 1", lambda log: [Audit(log)]),
    "retry": Scenario([[create_call("flaky", key="a"), create_call("flaky", key="b")]], "b at last", create_retry),
    "errors as messages": Scenario(
        [[create_call("flaky", key="a")]],
        "try later",
        lambda log: [ToolErrorMiddleware(lambda error, request: "try later")],
    ),
    "PII": Scenario([[ANN]], "[REDACTED_EMAIL]", lambda log: [PIIMiddleware("email", apply_to_tool_results=True)]),
    "call limit": Scenario(
        [[pay(1)], [pay(2), pay(3), ASH], [pay(4)]],
        "limit exceeded",
        lambda log: [ToolCallLimitMiddleware(tool_name="pay", thread_limit=2)],
    ),
    "a hook that refuses": Scenario([[pay(1), pay(999)]], "too large", lambda log: [refuse_large_payments]),
    "a hook that edits": Scenario([[pay(999)]], "paid 10", lambda log: [cap_payments]),
    "a hook that redacts": Scenario([[ANN]], "ann@***.com", lambda log: [mask_domains]),
    "state updates": Scenario(
        [[create_call("add_item", item=item), create_call("set_owner", name=item)] for item in "abc"], "had 2"
    ),
    "state updates across a pause": Scenario(
        [[create_call("add_item", item="a"), write("/a")], [pay(1)], [create_call("add_item", item="b")]],
        "had 1",
        options=GATED,
        answers=[create_decisions(APPROVE)],
    ),
    "todos": Scenario(
        [[create_todos_call("a")], [create_todos_call("b"), create_todos_call("c")], [create_todos_call("d")]],
        "in parallel",
        lambda log: [TodoListMiddleware()],
    ),
    "denied write": Scenario(
        [[write("/private/a"), write("/b")]], "permission denied", options=create_rule("deny", "write")
    ),
    "write that needs approval": Scenario(
        [[write("/b")], [write("/private/a")]],
        "Updated file /c",
        options=create_rule("interrupt", "write"),
        answers=[create_decisions(create_edit("write_file", file_path="/c", content="moved"))],
    ),
    "subagent that needs approval": Scenario(
        [[DELEGATE, ASH]], "bought", options=GATED, answers=[create_decisions(APPROVE)]
    ),
}


def format_expression(tool_call):
    name, args = tool_call["name"], tool_call["args"]
    if name == "write_file":
        return f"writeFile({json.dumps(args['file_path'])}, {json.dumps(args['content'])})"
    if name == "task":
        return f"task({json.dumps({'description': args['description'], 'subagentType': args['subagent_type']})})"
    return f"tools.{to_camel_case(name)}({json.dumps(args)})"


def convert_to_cell(batches):
    lines = [
        f"all.push(...await Promise.allSettled([{', '.join(map(format_expression, batch))}]))" for batch in batches
    ]
    ending = "JSON.stringify(all.map(each => each.reason ? ['error', each.reason.message] : ['success', each.value]))"
    return create_cell(";\n".join(["const all = []", *lines, ending]))


def run_scenario(make_chat, scenario, steps):
    shop = Shop()
    # Ours goes last, which is the order that would hide a tool's exception from retry middleware if anything did.
    middleware = [*scenario.middleware(shop.log), CodeInterpreterMiddleware(ptc=True)]
    shop_tools, shop.tools = shop.tools, []
    chat = make_chat(shop, *middleware, tools=shop_tools, **scenario.options)
    chat.turn(*steps)
    questions = []
    for result in scenario.answers:
        (pause,) = chat.interrupts
        question = pause.value
        questions.append(
            {**question, "tool_call_id": None, "cell_id": None} if isinstance(question, dict) else question
        )
        chat.resume(result)
    assert not chat.interrupts
    state = {key: chat.state.get(key) for key in ("basket", "owner", "todos", "thread_tool_call_count")}
    return chat, {"questions": questions, "effects": sorted(shop.log), "state": state, "files": chat.files}


@functools.cache
def run_as_direct_calls(name):
    return run_scenario(Chat, SCENARIOS[name], SCENARIOS[name].batches)


@pytest.mark.parametrize("name", SCENARIOS)
def test_code_gets_what_the_model_gets(routed_chat, name):
    scenario = SCENARIOS[name]
    by_model, expected = run_as_direct_calls(name)
    by_code, observed = run_scenario(routed_chat, scenario, [convert_to_cell(scenario.batches)])

    assert observed == expected
    assert [message.type for message in by_code.messages] == ["human", "ai", "tool", "ai"]
    results = {message.tool_call_id: message for message in by_model.messages if isinstance(message, ToolMessage)}
    calls = [call for message in by_model.messages if isinstance(message, AIMessage) for call in message.tool_calls]
    settled = json.loads(extract_result_text(by_code.replies[0]))
    assert scenario.expect in json.dumps(settled)
    for tool_call, (status, value) in zip(calls, settled, strict=True):
        message = results[tool_call["id"]]
        content = message.text.rpartition("Tool response:\n")[2]  # Code gets no prose about an edit.
        assert status == message.status
        if name == "invalid arguments":  # Code gets Pydantic's finding in the wording of every front end.
            assert value.startswith("tools.pay did not run. `amount`: Input should be a valid integer")
        elif status == "error":
            function = {"write_file": "writeFile", "read_file": "readFile"}.get(tool_call["name"], tool_call["name"])
            assert value in (content, f"{function}: {content}")
        else:
            assert value == (content if isinstance(value, str) else json.loads(content))
