"""What is particular to pydantic-ai: its context, hooks, limits and deferred tool calls."""

__lazy_modules__ = ["pydantic_ai", "pydantic_ai.capabilities", "pydantic_ai.tools"]

import asyncio
import dataclasses
import gc
import weakref

import pydantic_ai
import pytest
from pydantic_ai import (
    ApprovalRequired,
    BinaryContent,
    CallDeferred,
    FunctionToolset,
    ModelRetry,
    RunContext,
    Tool,
    ToolApproved,
    ToolReturn,
    UsageLimitExceeded,
    UsageLimits,
)
from pydantic_ai.capabilities import HandleDeferredToolCalls, Hooks

from support.adapters import PNG, PydanticAgent, encode_script

pytestmark = pytest.mark.slow

PAY = "await tools.pay({ cents: 5 })"
PAY_THRICE = "await Promise.all([1, 2, 3].map((cents) => tools.pay({ cents }).catch((error) => error.message)))"


@pytest.fixture
def payments():
    return []


@pytest.fixture
def tools(payments):
    def pay(cents: int) -> str:
        """Pays an amount."""
        payments.append(cents)
        return f"paid {cents}"

    def echo(text: str) -> str:
        return text

    return {"pay": pay, "echo": echo}


@pytest.mark.parametrize("is_stored", [False, True])
def test_tool_gets_the_run_context_which_is_then_released(tmp_path, is_stored):
    class Dependencies:
        user = "ann"

    def get_user(context: RunContext[Dependencies]) -> str:
        return context.deps.user

    agent = PydanticAgent({"get_user": get_user}, store=tmp_path / "sessions.db" if is_stored else None)
    dependencies = Dependencies()
    result = agent.agent.run_sync(encode_script(["await tools.getUser()"]), deps=dependencies)
    assert result.all_messages()[2].parts[0].content == "<result>ann</result>"
    assert "context" not in agent.prompt
    reference = weakref.ref(dependencies)
    del dependencies, result
    gc.collect()
    assert reference() is None


def test_message_history_continues_the_conversation():
    agent = PydanticAgent()
    history = agent.run("let n = 1").native.all_messages()
    assert agent.run("n", message_history=history).replies[-1] == "<result>1</result>"


def test_hooks_apply_to_calls_from_code(tools, payments):
    hooks = Hooks()

    @hooks.on.before_tool_execute(tools=["pay"])
    def double(context, *, call, tool_def, args):
        return {"cents": 2 * args["cents"]}

    @hooks.on.after_tool_execute(tools=["pay"])
    def redact(context, *, call, tool_def, args, result):
        return "redacted"

    assert PydanticAgent(tools, agent_options={"capabilities": [hooks]}).run(PAY).replies == [
        "<result>redacted</result>"
    ]
    assert payments == [10]


@pytest.mark.parametrize(
    ("ptc", "expected"),
    [(False, ""), (True, "echo,pay"), (["p*"], "pay"), ({"include": ["echo"]}, "echo"), ({"exclude": ["pay"]}, "echo")],
)
def test_ptc_selects_tools(tools, ptc, expected):
    run = PydanticAgent(tools, ptc=ptc).run("Object.keys(globalThis.tools ?? {}).sort().join() + '.'")
    assert run.replies == [f"<result>{expected}.</result>"]


def test_misspelled_name_is_logged(tools, caplog):
    PydanticAgent(tools, ptc={"exclude": ["pai"]}).run()
    assert "Did you mean 'pay'?" in caplog.text


@pytest.mark.parametrize("hook", ["prepare_tools", "before_model_request", "prepare_model_request"])
def test_tool_that_the_agent_hides_is_hidden_from_code(tools, payments, hook):
    async def filter_definitions(context, definitions):
        return [definition for definition in definitions if definition.name != "pay"]

    async def filter_request(context, request):
        parameters = request.model_request_parameters
        visible = await filter_definitions(context, parameters.function_tools)
        request.model_request_parameters = dataclasses.replace(parameters, function_tools=visible)
        return request

    hooks = Hooks(**{hook: filter_definitions if hook == "prepare_tools" else filter_request})
    agent = PydanticAgent(tools, agent_options={"capabilities": [hooks], "instructions": "Be brief."})
    assert "<error" in agent.run(PAY).replies[0]
    assert agent.prompt.startswith("Be brief.")
    assert "tools.echo" in agent.prompt
    assert "Pays an amount" not in agent.prompt
    assert payments == []


def test_deferred_tool_is_not_offered_before_the_model_finds_it(tools):
    agent = PydanticAgent({**tools, "pay": Tool(tools["pay"], defer_loading=True)}, code_only=True)
    listing = "Object.keys(tools).sort().join()"
    replies = agent.run(listing, ["search_tools", {"queries": ["pay"]}], listing, PAY).replies
    assert [replies[0], *replies[2:]] == [
        "<result>echo</result>",
        "<result>echo,pay</result>",
        "<result>paid 5</result>",
    ]


def test_code_only_tool_is_not_sent_and_stays_callable(tools):
    history = PydanticAgent(tools).run(["pay", {"cents": 1}]).native.all_messages()
    agent = PydanticAgent(tools, code_only=["pay"])
    assert agent.run(PAY, PAY, message_history=history).replies[1:] == ["<result>paid 5</result>"] * 2
    for request in agent.requests:
        assert sorted(definition.name for definition in request.function_tools) == ["echo", "js_eval"]
    assert "Pays an amount." in agent.prompt


def test_tool_can_ask_for_approval_with_metadata():
    def pay(context: RunContext, cents: int) -> str:
        if cents > 2 and not context.tool_call_approved:
            raise ApprovalRequired({"reason": "large"})
        return f"{cents} {context.tool_call_metadata}"

    agent = PydanticAgent({"pay": pay})
    paused = agent.run(PAY_THRICE)
    (call_id,) = paused.pending
    assert paused.native.output.metadata == {call_id: {"reason": "large"}}
    assert paused.native.output.validated_args == {call_id: {"cents": 3}}
    (reply,) = agent.resume(paused.state, {call_id: True}, metadata={call_id: {"by": "bo"}}).replies
    assert "1 None" in reply
    assert "3 {'by': 'bo'}" in reply


def test_toolset_that_requires_approval_pauses_the_cell(tools, payments):
    agent = PydanticAgent(agent_options={"toolsets": [FunctionToolset([tools["pay"]]).approval_required()]})
    paused = agent.run(PAY).native
    assert payments == []
    results = paused.output.build_results(approve_all=True)
    assert agent.agent.run_sync(message_history=paused.all_messages(), deferred_tool_results=results).output == "Done."
    assert payments == [5]


async def test_stream_event_names_the_pending_calls(tools):
    agent = PydanticAgent(tools, needs_approval=["pay"])
    async with agent.agent.run_stream_events(encode_script([PAY])) as stream:
        events = [event async for event in stream]
    (requests,) = [event.requests for event in events if isinstance(event, pydantic_ai.DeferredToolRequestsEvent)]
    assert [call.tool_name for call in requests.approvals] == ["pay"]
    assert requests == events[-1].result.output


def test_reviewer_can_edit_arguments(tools, payments):
    agent = PydanticAgent(tools, needs_approval=["pay"])
    paused = agent.run(PAY)
    (reply,) = agent.resume(
        paused.state, dict.fromkeys(paused.pending, ToolApproved(override_args={"cents": 1}))
    ).replies
    assert "A reviewer edited" in reply
    assert payments == [1]


def test_direct_call_and_call_from_code_are_reviewed_together(tools, payments):
    agent = PydanticAgent(tools, needs_approval=["pay"])
    paused = agent.run((["pay", {"cents": 1}], PAY))
    assert [arguments for _, arguments in paused.pending.values()] == [{"cents": 1}, {"cents": 5}]
    assert agent.resume(paused.state, paused.approve_all()).replies == ["paid 1", "<result>paid 5</result>"]


def test_approving_the_js_eval_call_approves_and_repeats_nothing(tools, payments):
    agent = PydanticAgent(tools, needs_approval=["echo"])
    paused = agent.run(f"{PAY}; await tools.echo({{ text: 'a' }})")
    assert agent.resume(paused.state, {"call_0_0": True}).pending == paused.pending
    with pytest.raises(pydantic_ai.UserError, match="has no paused cell"):
        PydanticAgent(tools, needs_approval=["echo"]).resume(paused.state, {"call_0_0": True})
    assert payments == [5]


def test_approval_of_the_code_is_no_approval_of_its_calls(tools, payments):
    hooks = Hooks()

    @hooks.on.before_tool_execute
    def require_approval(context, *, call, tool_def, args):
        if not context.tool_call_approved:
            raise ApprovalRequired
        return args

    agent = PydanticAgent(tools, agent_options={"capabilities": [hooks]})
    run = agent.run(PAY)
    for name in ("js_eval", "pay"):
        assert [pending_name for pending_name, _ in run.pending.values()] == [name]
        assert payments == []
        run = agent.resume(run.state, run.approve_all())
    assert run.replies == ["<result>paid 5</result>"]


def test_inline_handler_decides_calls_outside_the_wall_timeout(tools, payments):
    async def approve_small(context, requests):
        await asyncio.sleep(1.1)
        small = [call for call in requests.approvals if call.tool_name == "pay" and call.args["cents"] < 3]
        return requests.build_results(approvals={call.tool_call_id: call.args["cents"] == 1 for call in small})

    capabilities = [HandleDeferredToolCalls(approve_small)]
    agent = PydanticAgent(tools, needs_approval=["pay"], wall_timeout=1, agent_options={"capabilities": capabilities})
    paused = agent.run(PAY_THRICE)
    assert [*paused.pending.values()] == [("pay", {"cents": 3})]
    assert "The tool call was denied." in agent.resume(paused.state, paused.approve_all()).replies[0]
    assert payments == [1, 3]


@pytest.mark.parametrize(("is_deferred", "expected"), [(False, "fail: Try less."), (True, "Call this tool directly.")])
def test_control_exceptions_reach_code_as_errors(is_deferred, expected):
    def fail() -> None:
        raise CallDeferred() if is_deferred else ModelRetry("Try less.")

    replies = PydanticAgent({"fail": fail}).run(*["await tools.fail().catch((error) => error.message)"] * 3).replies
    assert [expected in reply for reply in replies] == [True] * 3


def test_tool_calls_limit_ends_the_run(tools, payments):
    with pytest.raises(UsageLimitExceeded):
        PydanticAgent(tools).run(PAY_THRICE, usage_limits=UsageLimits(tool_calls_limit=3))
    assert len(payments) <= 2
    run = PydanticAgent(tools).run(PAY_THRICE, usage_limits=UsageLimits(tool_calls_limit=4))
    assert run.native.usage.tool_calls == 4


@pytest.mark.parametrize(("is_sequential", "limit", "expected"), [(True, None, 1), (False, 1, 1), (False, 2, 2)])
def test_concurrency_limits_apply(is_sequential, limit, expected):
    running, counts = set(), []

    async def pay(cents: int) -> None:
        running.add(cents)
        await asyncio.sleep(0.02)
        counts.append(len(running))
        running.remove(cents)

    agent = PydanticAgent({"pay": Tool(pay, sequential=is_sequential)}, agent_options={"max_tool_concurrency": limit})
    agent.run(PAY_THRICE)
    assert (len(counts), max(counts)) == (3, expected)


def test_tool_with_only_a_schema_gets_checked_arguments():
    schema = {"type": "object", "properties": {"dry": {"type": "boolean"}}, "required": ["dry"]}
    agent = PydanticAgent({"pay": Tool.from_schema(lambda dry: repr(dry), "pay", "Pays.", schema)})
    replies = agent.run(
        'await tools.pay(JSON.parse(\'{"dry": "false"}\'))', "await tools.pay(JSON.parse('{}'))"
    ).replies
    assert replies[0] == "<result>False</result>"
    assert "did not run" in replies[1]


def test_display_shows_the_image_of_a_tool():
    def take_screenshot() -> ToolReturn:
        return ToolReturn("taken", content=[BinaryContent(PNG, media_type="image/png")])

    run = PydanticAgent({"shoot": take_screenshot}).run(
        "const shot = await tools.shoot(); display(shot._media); shot.result"
    )
    assert run.replies[0].endswith("<result>taken</result>")
    content = [item for part in run.native.all_messages()[2].parts[1:] for item in part.content]
    assert [item.media_type for item in content if isinstance(item, BinaryContent)] == ["image/png"]
