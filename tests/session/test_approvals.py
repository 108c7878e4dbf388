"""`needs_approval` pauses a session's cell, and `resume_cell` continues it."""

import asyncio
import time

import pytest
from agents import function_tool
from langchain_core.tools import StructuredTool
from pydantic_ai import Tool as PydanticAiTool

from jsrepl import Reject, ReplSession, Tool, get_current_call
from jsrepl.cli.directory import DirectoryBackend
from support.journals import restore_session

REFUND_ALL = """(await Promise.allSettled([1, 2, 3, 4].map((cents) => tools.refund({ cents }))))
    .map((outcome) => outcome.value ?? outcome.reason.message)"""


@pytest.fixture
def refunds():
    return []


@pytest.fixture
def options(refunds):
    def refund(cents: int) -> str:
        refunds.append((get_current_call().id, cents))
        return f"refunded {cents}"

    return {"tools": {"refund": refund, "look_up": lambda: "found"}, "needs_approval": ["ref*"]}


@pytest.fixture
def session(options):
    with ReplSession(**options) as session:
        yield session


@pytest.mark.parametrize("asynchronous", [False, True])
def test_concurrent_calls_are_decided_together_after_to_json(session, options, refunds, asynchronous):
    paused = session.eval(f"await tools.lookUp(); {REFUND_ALL}")
    assert [(call.name, call.args) for call in paused.pending_calls] == [("refund", {"cents": n}) for n in (1, 2, 3, 4)]
    assert (paused.error, "paused" in paused.reply, refunds) == (None, True, [])

    copy = restore_session(session, **options)
    assert copy.get_pending_calls() == paused.pending_calls
    ids = [call.id for call in paused.pending_calls]
    decisions = dict(zip(ids, [True, Reject("too much"), {"cents": 30}, False], strict=True))
    result = asyncio.run(copy.aresume_cell(decisions)) if asynchronous else copy.resume_cell(decisions)
    assert result.value[:3] == ["refunded 1", "refund: too much", "refunded 30"]
    assert "rejected" in result.value[3]
    assert sorted(refunds) == sorted([(ids[0], 1), (ids[2], 30)])
    assert 'ran as refund {"cents": 30}' in result.notes[0]
    assert (copy.get_pending_calls(), copy.has_unfinished_cell()) == ([], False)


def test_a_missing_unknown_or_invalid_decision_runs_nothing(session, refunds):
    first, second = (call.id for call in session.eval("[1, 2].map((cents) => tools.refund({ cents }))").pending_calls)
    for decisions, cause in [
        (None, "Missing"),
        ({first: True}, second),
        ({first: True, second: True, "js_other": True}, "js_other"),
        ({first: True, second: "yes"}, "must be True"),
        ({first: True, second: {"cent": 5}}, "Unknown key"),
    ]:
        with pytest.raises((ValueError, TypeError), match=cause):
            session.resume_cell(decisions)
    assert refunds == []
    assert session.resume_cell({first: True, second: True}).error is None
    with pytest.raises(RuntimeError, match="no paused"):
        session.resume_cell({first: True, second: True})
    assert len(refunds) == 2


def test_an_approval_covers_one_call_as_it_was_shown(session, refunds):
    (first,) = session.eval("for (const _ of [1, 2]) await tools.refund({ cents: 5 })").pending_calls
    first.args["cents"] = 500
    (second,) = session.resume_cell({first.id: True}).pending_calls
    assert (second.id != first.id, second.cell_id, refunds) == (True, first.cell_id, [(first.id, 5)])


def test_a_wrong_call_is_refused_before_anyone_is_asked(session):
    result = session.eval("await tools.refund({ cents: JSON.parse('1.5') })")
    assert (result.pending_calls, result.error.type) == ([], "TypeError")


def test_code_cannot_catch_the_pause_and_timers_stand_still(options):
    with ReplSession(**options, wall_timeout=0.25) as session:
        race = "Promise.race([tools.refund({ cents: 1 }), new Promise((resolve) => setTimeout(resolve, 200, 'timer'))])"
        (call,) = session.eval(
            f"let seen; try {{ seen = await {race} }} catch {{ seen = 'caught' }}; seen"
        ).pending_calls
        time.sleep(0.3)
        assert session.resume_cell({call.id: True}).text == "refunded 1"


@pytest.mark.parametrize("by_new_cell", [False, True])
def test_cancelling_a_paused_cell_rolls_it_back_and_lists_its_calls(session, refunds, by_new_cell):
    session.eval("let n = 1")
    (call,) = session.eval("n = 2; await tools.lookUp(); await tools.refund({ cents: 1 })").pending_calls
    reply = (session.eval("n") if by_new_cell else session.cancel_cell()).reply
    assert "tools.lookUp: 1 finished" in reply
    assert "tools.refund: 1 did not run" in reply
    assert (session.eval("n").reply, session.get_pending_calls()) == ("<result>1</result>", [])
    with pytest.raises(RuntimeError):
        session.resume_cell({call.id: True})
    assert refunds == []


async def is_large(call):
    return call.args["cents"] > 2


@pytest.mark.parametrize("predicate", [is_large, lambda call: call.args["cents"] > 2])
def test_a_function_decides_which_calls_need_approval(options, refunds, predicate):
    with ReplSession(tools=options["tools"], needs_approval=predicate) as session:
        assert [call.args["cents"] for call in session.eval(REFUND_ALL).pending_calls] == [3, 4]
    assert sorted(cents for _, cents in refunds) == [1, 2]


@pytest.mark.parametrize("predicate", [lambda call: None, lambda call: call.args["amount"]])
def test_a_call_is_refused_when_its_policy_fails(options, refunds, predicate):
    with ReplSession(tools=options["tools"], needs_approval=predicate) as session:
        assert "approval policy failed" in session.eval("await tools.refund({ cents: 1 })").reply
    assert refunds == []


def test_a_name_that_matches_no_tool_is_an_error(options):
    with pytest.raises(ValueError, match="Did you mean 'refund'"):
        ReplSession(tools=options["tools"], needs_approval=["refnud"])


def test_a_write_can_be_gated_and_edited(tmp_path):
    with ReplSession(backend=DirectoryBackend(tmp_path, 2**20), needs_approval=["writeFile"]) as session:
        (call,) = session.eval("await writeFile('/a.txt', 'one'); await readFile('/a.txt')").pending_calls
        assert session.resume_cell({call.id: call.args | {"content": "two"}}).text == "two"


def test_a_tool_with_a_json_schema():
    schema = {
        "type": "object",
        "properties": {"sku": {"type": "string"}, "count": {"type": "integer"}},
        "required": ["sku"],
    }
    tool = Tool("check_stock", lambda **args: args, "Checks stock.", schema, {"type": "object"})
    with ReplSession(tools=[tool]) as session:
        assert "/** Checks stock. */\ntools.checkStock(args: { sku: string; count?: number })" in session.prompt
        assert session.eval("await tools.checkStock({ sku: 'a', count: '2' })").value == {"sku": "a", "count": 2}
        assert "`sku` is missing" in session.eval("await tools.checkStock({})").reply


def send_mail(to: str) -> str:
    """Sends mail."""
    return to


@pytest.mark.parametrize(
    ("wrap", "adapter"),
    [
        (StructuredTool.from_function, "CodeInterpreterMiddleware"),
        (PydanticAiTool, "adapters.pydantic_ai"),
        (function_tool, "adapters.openai_agents"),
    ],
)
def test_a_framework_tool_is_refused_with_the_name_of_its_adapter(wrap, adapter):
    with pytest.raises(TypeError, match=adapter):
        ReplSession(tools=[wrap(send_mail)])


def test_an_export_in_mid_cell_has_the_finished_calls():
    payments, exports = [], []

    def pay(cents: int) -> str:
        payments.append((cents, get_current_call().id))
        exports.append(session.to_json())
        return "paid" * 1000 * cents

    session = ReplSession(tools=[pay])
    session.eval("let length = 0; for (const cents of [1, 2, 3]) length += (await tools.pay({ cents })).length; length")
    assert ReplSession.from_json(exports[1], tools=[pay]).resume_cell().value == 24_000
    assert payments[3:] == payments[1:3]
