"""Permissions, questions and lost replies in `jsrepl mcp`, on both generations of the protocol."""

import asyncio

import pytest

types = pytest.importorskip("mcp.types")

from jsrepl.cli.mcp import approvals, rounds  # noqa: E402

BOTH_GENERATIONS = pytest.mark.parametrize("mode", ["auto", pytest.param("legacy", marks=pytest.mark.slow)])
INTERACTIVE = {"name": "wire", "inputSchema": {}, "_meta": {"anthropic/requiresUserInteraction": True}}


class ScriptedUser:
    """Gives `response` to every question, once `may_answer` is set."""

    def __init__(self, **content):
        self.questions, self.response = [], types.ElicitResult(action="accept", content=content)
        self.may_answer = asyncio.Event()
        self.may_answer.set()

    async def __call__(self, context, params):
        self.questions.append(params.message)
        await self.may_answer.wait()
        return self.response


async def test_no_flag_overrides_a_rule(open_client, raw_entry, read_calls):
    rules = {"disabledTools": ["drop"], "ask": ["get_secret"]}
    async with open_client({"a": raw_entry("drop", "get_secret", "pay", INTERACTIVE, rules=rules)}, yes=True) as client:
        description = (await client.list_tools()).tools[0].description
        assert "aDrop" not in description
        assert "asked" not in description
        assert "tools.aDrop is denied" in await client.run("await tools.aDrop()")
        assert "<error" in await client.run("await tools['a' + 'Drop']()")
        assert 'remove it from "ask"' in await client.run("await tools.aGetSecret()")
        assert "approval of every call" in await client.run("await tools.aWire()")
        await client.run("await tools.aPay()")
    assert read_calls() == ["pay"]


@BOTH_GENERATIONS
async def test_session_approval_and_whole_arguments(open_client, raw_entry, mode):
    user, servers = ScriptedUser(rest_of_session=True), {"a": raw_entry("query", "put_x", INTERACTIVE)}
    async with open_client(servers, allow=["aPut*", "aWire"], mode=mode, elicitation_callback=user) as client:
        assert "The user is asked" in (await client.list_tools()).tools[0].description
        await client.run("await tools.aQuery({sql: ' '.repeat(5000) + 'DROP TABLE t'}); await tools.aPutX()")
        assert user.questions == [f'Allow this call?\n1. tools.aQuery({{"sql": "{" " * 5000}DROP TABLE t"}})']
        assert (
            await client.run("await tools.aQuery(); await tools.aWire(); await tools.aWire()")
            == "<result>wire</result>"
        )
        assert user.questions[1:] == ["Allow this call?\n1. tools.aWire({})"] * 2


async def test_only_a_person_is_said_to_decline(open_client, raw_entry, read_calls, monkeypatch):
    user = ScriptedUser()
    async with open_client({"a": raw_entry("pay")}, mode="legacy", elicitation_callback=user) as client:
        for response, reading_seconds, expected in [
            (types.ElicitResult(action="decline"), 0, "The user declined tools.aPay"),
            (types.ElicitResult(action="decline"), 60, "the client declined it at once"),
            (types.ElicitResult(action="cancel"), 0, "dismissed or could not be shown"),
            (types.ErrorData(code=-32603, message="no terminal"), 0, "dismissed or could not be shown"),
        ]:
            monkeypatch.setattr(approvals, "_MIN_READING_SECONDS", reading_seconds)
            user.response = response
            assert expected in await client.run("await tools.aPay()")
        assert "characters; send less" in await client.run("await tools.aPay({text: 'x'.repeat(1e6)})")
    assert read_calls() == []


@BOTH_GENERATIONS
async def test_a_second_cell_waits_for_an_open_question(open_client, raw_entry, wait_until, monkeypatch, mode):
    monkeypatch.setattr(rounds, "_PROGRESS_INTERVAL_SECONDS", 0.01)
    user, messages = ScriptedUser(), []
    user.may_answer.clear()

    async def record_progress(progress, total, message):
        messages.append(message)

    async with open_client({"a": raw_entry("pay")}, mode=mode, elicitation_callback=user) as client:
        first = asyncio.create_task(client.run("const paid = await tools.aPay(); paid"))
        await wait_until(lambda: user.questions)
        second = asyncio.create_task(client.run("paid + '!'", record_progress))
        await wait_until(lambda: messages.count("Waiting for an earlier request") > 2)
        user.may_answer.set()
        assert [await first, await second] == ["<result>pay</result>", "<result>pay!</result>"]


async def test_an_expired_or_forged_answer_runs_nothing(open_client, raw_entry, read_calls, monkeypatch):
    async with open_client({"a": raw_entry("pay", "get_x")}, elicitation_callback=ScriptedUser()) as client:

        async def call_tool(code, **options):
            return await client.session.call_tool("js_eval", {"code": code}, allow_input_required=True, **options)

        code, accepted = "await tools.aGetX(); await tools.aPay()", {"approval": {"action": "accept"}}
        state = (await call_tool(code)).request_state
        assert (await call_tool(code, request_state="guess", input_responses=accepted)).is_error
        assert (await call_tool("2", request_state=state, input_responses=accepted)).is_error
        monkeypatch.setattr(rounds, "_QUESTION_TIMEOUT", 0)
        assert "tools.aPay: 1 did not run" in await client.run("1")
        assert (await call_tool(code, request_state=state, input_responses=accepted)).is_error
    assert read_calls() == ["get_x"]


@BOTH_GENERATIONS
async def test_a_cancellation_after_the_reply_lists_the_calls(open_client, raw_entry, mode):
    async with open_client({"a": raw_entry("pay")}, yes=True, mode=mode) as client:
        await client.run("await tools.aPay({id: 1})")
        # The handshake was request 1.
        cancellation = types.CancelledNotification(params=types.CancelledNotificationParams(request_id=2))
        await client.session.send_notification(cancellation)
        assert "tools.aPay: 1 finished" in await client.run("1")
        assert await client.run("2") == "<result>2</result>"
        assert 'type="RepeatedCall"' in await client.run("await tools.aPay({id: 1})")


@pytest.mark.slow
async def test_every_charge_is_reported_whenever_the_cancellation_arrives(open_client, raw_entry, read_calls):
    async with open_client({"a": raw_entry("charge")}, yes=True) as client:
        await client.run("1")
        reported_count = 0
        for index in range(120):
            cell = asyncio.create_task(client.run(f"await tools.aCharge({{id: {index}}})"))
            await asyncio.sleep(index % 60 / 5000)
            was_cancelled = cell.cancel()
            await asyncio.wait([cell])
            note = await client.run("1")
            reported_count += not was_cancelled or f'{{"id":{index}}}' in note
            await client.run("await jsrepl.readResource()")  # The server has now handled every earlier call.
            assert reported_count >= len(read_calls()), note
            reported_count = len(read_calls())
        assert reported_count > 0
