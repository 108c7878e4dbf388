"""What both adapters promise, through the real frameworks."""

import asyncio
import datetime
import json
import logging
import os
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import BaseModel

from jsrepl import ReplSession, get_current_call
from support.adapters import ADAPTERS

pytestmark = pytest.mark.slow

MAIL_THEN_REFUND = """
const sent = await tools.sendMail({ to: "ann" });
const refunds = [1, 2].map((order_id) => tools.refund({ order_id }).catch((error) => error.message));
[sent, ...(await Promise.all(refunds))].join(" | ")
"""
TWO_PAUSES = "[await tools.refund({ order_id: 1 }), await tools.refund({ order_id: 2 })].join(' | ')"


@pytest.fixture(params=ADAPTERS)
def adapter(request):
    return ADAPTERS[request.param]


@pytest.fixture
def effects():
    return []


@pytest.fixture
def create_agent(adapter, effects):
    def send_mail(to: str) -> str:
        """Sends a mail."""
        effects.append(f"mail {to}")
        return "sent"

    def refund(order_id: int, note: str = "") -> str:
        """Refunds an order."""
        effects.append(f"refund {order_id}")
        return f"refunded {order_id}"

    return lambda **options: adapter({"send_mail": send_mail, "refund": refund}, needs_approval=["refund"], **options)


class Order(BaseModel):
    id: int
    due: datetime.date


def test_code_gets_exact_values(adapter):
    def get_orders() -> list[Order]:
        return [Order(id=2**60 + 1, due=datetime.date(2030, 1, 2))]

    def read_bytes() -> dict[str, bytes]:
        return {"data": b"\xff\x00"}

    agent = adapter({"get_orders": get_orders, "read_bytes": read_bytes})
    code = "const [order] = await tools.getOrders(); `${order.id} ${order.due} ${(await tools.readBytes()).data}`"
    assert agent.run(code).replies[0].endswith("<result>1152921504606846977 2030-01-02 255,0</result>")
    assert "due: string" in agent.prompt


def test_prompt_shows_a_parameter_with_a_default_as_optional(create_agent):
    agent = create_agent()
    agent.run()
    assert "note?: string" in agent.prompt
    assert "Refunds an order." in agent.prompt


def test_calls_run_concurrently(adapter):
    barrier = asyncio.Barrier(3)

    async def wait_for_others() -> int:
        return await barrier.wait()

    run = adapter({"wait": wait_for_others}).run("(await Promise.all([1, 2, 3].map(() => tools.wait()))).sort().join()")
    assert run.replies == ["<result>0,1,2</result>"]


def test_tool_gets_the_stable_call_id(adapter):
    def get_id() -> str:
        return get_current_call().id

    paused = (agent := adapter({"get_id": get_id}, needs_approval=["get_id"])).run("await tools.getId()")
    (call_id,) = paused.pending
    assert agent.resume(paused.state, {call_id: True}).replies == [f"<result>{call_id}</result>"]


def test_variables_last_for_their_own_conversation(adapter):
    agent = adapter()
    agent.run("let owner = 'ann'", conversation_id="a")
    assert agent.run("owner", conversation_id="a").replies == ["<result>ann</result>"]
    assert agent.run("typeof owner", conversation_id="b").replies == ["<result>undefined</result>"]


def test_variables_last_for_the_run_without_a_conversation_id(adapter):
    agent = adapter()
    assert agent.run("let owner = 'ann'", "owner").replies[1] == "<result>ann</result>"
    assert agent.run("typeof owner").replies == ["<result>undefined</result>"]


@pytest.mark.parametrize("streamed", [False, True])
def test_reviewer_decides_each_call_and_nothing_is_repeated(create_agent, effects, streamed):
    agent = create_agent(streamed=streamed)
    paused = agent.run(MAIL_THEN_REFUND, "sent")
    assert [*paused.pending.values()] == [("refund", {"order_id": 1}), ("refund", {"order_id": 2})]
    assert effects == ["mail ann"]
    first, second = paused.pending
    finished = agent.resume(paused.state, {first: "Too late.", second: True})
    assert "<result>sent | refund: Too late. | refunded 2</result>" in finished.replies[0]
    assert finished.replies[1] == "<result>sent</result>"
    assert effects == ["mail ann", "refund 2"]


def test_undecided_call_stays_pending(create_agent, effects):
    agent = create_agent()
    paused = agent.run(MAIL_THEN_REFUND)
    first, second = paused.pending
    paused = agent.resume(paused.state, {first: True})
    assert [*paused.pending] == [second]
    assert "refund 2" not in effects
    assert "refunded 1 | refunded 2" in agent.resume(paused.state, {second: True}).replies[0]
    assert sorted(effects) == ["mail ann", "refund 1", "refund 2"]


def test_repeated_approval_does_not_cover_a_later_call(create_agent, effects):
    agent = create_agent()
    first_pause = agent.run(TWO_PAUSES)
    second_pause = agent.resume(first_pause.state, first_pause.approve_all())
    assert [*second_pause.pending.values()] == [("refund", {"order_id": 2})]
    assert agent.resume(first_pause.state, first_pause.approve_all()).pending == second_pause.pending
    assert effects == ["refund 1"]
    assert "refunded 1 | refunded 2" in agent.resume(second_pause.state, second_pause.approve_all()).replies[0]
    with pytest.raises(agent.user_error, match="has no paused cell"):
        agent.resume(second_pause.state, second_pause.approve_all())
    assert effects == ["refund 1", "refund 2"]


def test_approval_does_not_cover_the_same_call_in_a_later_cell(create_agent, effects):
    agent = create_agent()
    abandoned = agent.run("await tools.refund({ order_id: 1 })", conversation_id="a")
    agent.run("await tools.refund({ order_id: 1 })", conversation_id="a")
    with pytest.raises(agent.user_error, match="has no paused cell"):
        agent.resume(abandoned.state, abandoned.approve_all())
    assert effects == []


def test_new_cell_reports_the_calls_of_an_abandoned_one(create_agent):
    agent = create_agent()
    agent.run(MAIL_THEN_REFUND, conversation_id="a")
    assert "tools.sendMail" in agent.run("1", conversation_id="a").replies[0]


def test_second_cell_of_a_response_does_not_cancel_the_paused_one(create_agent, effects):
    agent = create_agent()
    paused = agent.run(("await tools.refund({ order_id: 1 })", "await tools.sendMail({ to: 'bo' })"))
    replies = agent.resume(paused.state, paused.approve_all()).replies
    assert "<result>refunded 1</result>" in replies
    assert any("This cell did not run" in reply for reply in replies)
    assert effects == ["refund 1"]


def test_invalid_call_is_refused_before_review(create_agent):
    run = create_agent().run('await tools.refund(JSON.parse(\'{"order_id": "seven"}\'))')
    assert not run.pending
    assert "tools.refund did not run. `order_id`" in run.replies[0]


@pytest.mark.parametrize(("reuse_calls", "mail_count"), [(True, 1), (False, 2)])
def test_corrected_cell_is_guarded_until_reuse_calls_is_given(create_agent, effects, reuse_calls, mail_count):
    code = "await tools.sendMail({ to: 'ann' })"
    run = create_agent().run(f"{code}; null.x", code, {"code": code, "reuse_calls": reuse_calls})
    assert '<error type="RepeatedCall">' in run.replies[1]
    assert run.replies[2].endswith("<result>sent</result>")
    assert effects == ["mail ann"] * mail_count


def test_reused_call_needs_no_new_approval(create_agent, effects):
    agent, code = create_agent(), "await tools.refund({ order_id: 1 })"
    paused = agent.run(f"{code}; null.x", {"code": code, "reuse_calls": True})
    assert agent.resume(paused.state, paused.approve_all()).replies[1].endswith("<result>refunded 1</result>")
    assert effects == ["refund 1"]


def test_read_only_call_is_not_guarded(create_agent, effects):
    code = "await tools.sendMail({ to: 'ann' })"
    assert create_agent(read_only=["send_*"]).run(f"{code}; null.x", code).replies[1] == "<result>sent</result>"
    assert effects == ["mail ann"] * 2


def test_resume_without_the_session_is_refused(create_agent, effects):
    paused, agent = create_agent().run(MAIL_THEN_REFUND), create_agent()
    with pytest.raises(agent.user_error, match="pass store="):
        agent.resume(paused.state, paused.approve_all())
    assert effects == ["mail ann"]


def test_stored_conversation_is_a_session_of_that_id(create_agent, tmp_path):
    create_agent(store=tmp_path / "sessions.db").run("const total = 7", conversation_id="ticket-7")
    with ReplSession(store=tmp_path / "sessions.db", session_id="ticket-7") as session:
        assert session.eval("total").value == 7


def test_stored_history_has_each_call_and_decision(create_agent, tmp_path):
    agent = create_agent(store=tmp_path / "sessions.db")
    paused = agent.run(MAIL_THEN_REFUND, conversation_id="a")
    agent.resume(paused.state, paused.approve_all())
    with ReplSession(store=tmp_path / "sessions.db", session_id="a") as session:
        (cell,) = session.list_cells()
    assert [(call.name, call.result, bool(call.decision)) for call in cell.calls] == [
        ("send_mail", "sent", False),
        ("refund", "refunded 1", True),
        ("refund", "refunded 2", True),
    ]


def test_traffic_evicts_old_variables_but_no_paused_cell(create_agent, caplog):
    agent = create_agent(max_conversations=1)
    paused = agent.run("await tools.refund({ order_id: 1 })", conversation_id="paused")
    with caplog.at_level(logging.INFO, "jsrepl"):
        for conversation_id in "ab":
            agent.run("let n = 1", conversation_id=conversation_id)
    assert "'a' lost its variables" in caplog.text
    assert agent.run("typeof n", conversation_id="a").replies == ["<result>undefined</result>"]
    assert agent.resume(paused.state, paused.approve_all()).replies == ["<result>refunded 1</result>"]


@pytest.mark.parametrize("is_stored", [False, True])
def test_paused_conversations_are_bounded_too(create_agent, effects, caplog, tmp_path, is_stored):
    agent = create_agent(max_conversations=1, store=tmp_path / "sessions.db" if is_stored else None)
    oldest, _ = [agent.run(MAIL_THEN_REFUND, conversation_id=conversation_id) for conversation_id in "ab"]
    if is_stored:
        assert "refunded 1 | refunded 2" in agent.resume(oldest.state, oldest.approve_all()).replies[0]
    else:
        assert "'a' lost its paused cell" in caplog.text
        with pytest.raises(agent.user_error, match="evicted"):
            agent.resume(oldest.state, oldest.approve_all())
    assert effects.count("mail ann") == 2


@pytest.mark.parametrize("streamed", [False, True])
async def test_cancelling_a_run_stops_its_cell(adapter, streamed):
    started, cancelled, later_calls = asyncio.Event(), asyncio.Event(), []

    async def wait_forever() -> None:
        started.set()
        try:
            await asyncio.Future()
        finally:
            cancelled.set()

    async def pay() -> None:
        later_calls.append("pay")

    agent = adapter({"wait": wait_forever, "pay": pay}, streamed=streamed)
    await agent.arun("let n = 1", conversation_id="a")
    code = "n = 2; await tools.wait().catch(() => {}); await tools.pay()"
    task = asyncio.create_task(agent.arun(code, conversation_id="a"))
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await cancelled.wait()
    (reply,) = (await agent.arun("n", conversation_id="a")).replies
    assert "tools.wait" in reply
    assert reply.endswith("<result>1</result>")
    assert later_calls == []


def test_cell_of_a_tool_that_runs_the_same_conversation_is_refused(adapter):
    async def delegate() -> str:
        return (await agent.arun("1", conversation_id="a")).replies[0]

    agent = adapter({"delegate": delegate})
    assert (
        "a cell of the same conversation is waiting"
        in agent.run("await tools.delegate()", conversation_id="a").replies[0]
    )


@pytest.mark.parametrize(
    "option", [{"max_conversations": 0}, {"store": "redis://host"}, {"read_only": 3}, {"timeout": -1}]
)
def test_invalid_option_is_refused_at_once(adapter, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        adapter(**option)


PROCESS = """
import json, sys
from support.adapters import ADAPTERS

adapter, store, log_path = sys.argv[1:]

def write_log(line):
    with open(log_path, "a") as log:
        print(line, file=log)
    return line

def send_mail(to: str) -> str:
    return write_log(f"mail {to}")

def refund(order_id: int) -> str:
    return write_log(f"refund {order_id}")

agent = ADAPTERS[adapter]({"send_mail": send_mail, "refund": refund}, needs_approval=["refund"], store=store)
request = json.load(sys.stdin)
run = agent.resume(**request) if isinstance(request, dict) else agent.run(*request)
print(json.dumps([run.replies, run.pending, run.state]))
"""


@pytest.mark.parametrize("name", ADAPTERS)
def test_each_step_runs_in_a_process_of_its_own(name, tmp_path):
    def run_process(request):
        command = [sys.executable, "-c", PROCESS, name, tmp_path / "sessions.db", tmp_path / "log"]
        environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
        return json.loads(subprocess.check_output(command, input=json.dumps(request), text=True, env=environment))

    _, pending, state = run_process([f"const sent = await tools.sendMail({{ to: 'ann' }}); {TWO_PAUSES}", "sent"])
    assert [*pending.values()] == [["refund", {"order_id": 1}]]
    _, pending, state = run_process({"state": state, "decisions": dict.fromkeys(pending, True)})
    assert [*pending.values()] == [["refund", {"order_id": 2}]]
    replies, _, _ = run_process({"state": state, "decisions": dict.fromkeys(pending, True)})
    assert replies[0].endswith("<result>refund 1 | refund 2</result>")
    assert replies[1] == "<result>mail ann</result>"
    assert (tmp_path / "log").read_text().splitlines() == ["mail ann", "refund 1", "refund 2"]
