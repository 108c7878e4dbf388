"""What is particular to the OpenAI Agents SDK: its context, guardrails, hooks and run config."""

__lazy_modules__ = ["agents", "agents.mcp", "agents.testing", "jsrepl.adapters.openai_agents"]

import asyncio
import base64
import sys
from unittest.mock import Mock

import agents
import pytest
from agents import RunContextWrapper, ToolGuardrailFunctionOutput, function_tool
from agents.mcp import MCPServerStdio
from agents.testing import ScriptedModel, assistant_message, function_call

from jsrepl.adapters.openai_agents import create_interpreter_tool
from support import shop_tools
from support.adapters import PNG, OpenAiAgent, encode_script

pytestmark = pytest.mark.slow

PAY = "await tools.pay({ cents: 5 }).catch((error) => `${error.name} ${error.ran} ${error.message}`)"
PAY_THRICE = "(await Promise.all([1, 2, 3].map((cents) => tools.pay({ cents })))).join()"


@pytest.fixture
def payments():
    return []


@pytest.fixture
def create_pay(payments):
    def pay(cents: int) -> str:
        """Pays an amount."""
        payments.append(cents)
        return f"paid {cents}"

    return lambda **options: {"pay": function_tool(pay, **options)}


def test_tool_gets_the_context_and_the_agent_in_a_sync_run():
    def get_user(context: RunContextWrapper[dict]) -> str:
        return f"{context.context['user']} {context.agent is agent.agent}"

    agent = OpenAiAgent({"get_user": get_user})
    script, config = encode_script(["await tools.getUser()"]), agents.RunConfig(tracing_disabled=True)
    result = agents.Runner.run_sync(agent.agent, script, context={"user": "ann"}, run_config=config)
    assert result.new_items[1].output == "<result>ann True</result>"
    assert "context" not in agent.prompt


def test_conversation_id_can_come_from_the_context():
    agent = OpenAiAgent(conversation_id=lambda context: context.context)
    agent.run("let n = 1", context="a")
    assert [agent.run("typeof n", context=name).replies[0] for name in "ab"] == [
        "<result>number</result>",
        "<result>undefined</result>",
    ]


def test_variables_of_a_conversation_survive_the_approval_of_a_direct_call(create_pay):
    agent = OpenAiAgent()
    agent.agent.tools.append(create_pay(needs_approval=True)["pay"])
    paused = agent.run("let n = 1", ["pay", {"cents": 1}], "n", conversation_id="a")
    assert agent.resume(paused.state, paused.approve_all(), conversation_id="a").replies[-1] == "<result>1</result>"


def test_approval_function_sees_the_arguments(create_pay, payments):
    async def is_large(context, arguments, call_id):
        return arguments["cents"] > 2

    paused = OpenAiAgent(create_pay(needs_approval=is_large)).run(PAY_THRICE)
    assert [*paused.pending.values()] == [("pay", {"cents": 3})]
    assert sorted(payments) == [1, 2]


async def test_always_approve_covers_the_rest_of_the_cell(create_pay, payments):
    agent = OpenAiAgent(create_pay(needs_approval=True))
    state = (await agent.arun("for (const cents of [1, 2, 3]) await tools.pay({ cents })")).native.to_state()
    state.approve(state.get_interruptions()[0], always_approve=True)
    result = await agents.Runner.run(agent.agent, state, run_config=agents.RunConfig(tracing_disabled=True))
    assert (result.final_output, payments) == ("Done.", [1, 2, 3])


def test_approval_of_altered_arguments_runs_nothing(create_pay, payments):
    agent = OpenAiAgent(create_pay(needs_approval=True))
    paused = agent.run(PAY)
    altered = paused.state.replace(r"{\"cents\": 5}", r"{\"cents\": 1}")
    assert altered != paused.state
    with pytest.raises(agents.ModelBehaviorError, match="different invocation"):
        agent.resume(altered, paused.approve_all())
    assert payments == []


@pytest.mark.parametrize(("kind", "has_run"), [("input", False), ("output", True)])
def test_guardrail_rejection_throws_in_code(create_pay, payments, kind, has_run):
    guardrail = getattr(agents, f"tool_{kind}_guardrail")(lambda _: ToolGuardrailFunctionOutput.reject_content("No."))
    run = OpenAiAgent(create_pay(**{f"tool_{kind}_guardrails": [guardrail]})).run(PAY)
    assert run.replies == [f"<result>ToolError {str(has_run).lower()} pay: No.</result>"]
    assert bool(payments) == has_run


def test_guardrail_applies_after_approval_and_its_tripwire_ends_the_run(create_pay, payments):
    guardrail = agents.tool_input_guardrail(lambda _: ToolGuardrailFunctionOutput.raise_exception())
    agent = OpenAiAgent(create_pay(needs_approval=True, tool_input_guardrails=[guardrail]))
    paused = agent.run(PAY)
    with pytest.raises(agents.ToolInputGuardrailTripwireTriggered):
        agent.resume(paused.state, paused.approve_all())
    assert payments == []


@pytest.mark.parametrize(
    ("options", "config", "expected"),
    [
        ({}, {}, "An error occurred while running the tool."),
        ({"failure_error_function": lambda _, error: f"Custom {error}"}, {}, "Custom secret"),
        ({}, {"tool_error_formatter": lambda arguments: f"Formatted {arguments.error}"}, "Formatted secret"),
        ({"timeout": 0.001}, {}, "timed out"),
    ],
)
def test_failure_throws_in_code_with_the_message_of_the_sdk(options, config, expected):
    async def pay(cents: int) -> str:
        await asyncio.sleep(0.05)
        raise ValueError("secret")

    (reply,) = OpenAiAgent({"pay": function_tool(pay, **options)}).run(PAY, config=config).replies
    assert reply.startswith("<result>ToolError")
    assert expected in reply


def test_failure_without_an_error_function_ends_the_run():
    def pay(cents: int) -> str:
        raise ValueError("out of funds")

    with pytest.raises(agents.UserError, match="out of funds"):
        OpenAiAgent({"pay": function_tool(pay, failure_error_function=None)}).run(PAY)


def test_hooks_see_each_call_once(create_pay):
    events = []

    def create_hooks(base):
        class RecordingHooks(base):
            async def on_tool_start(self, context, agent, tool):
                events.append(f"{base.__name__[0]} start {tool.name}")

            async def on_tool_end(self, context, agent, tool, result):
                events.append(f"{base.__name__[0]} end {result}")

        return RecordingHooks()

    agent_options = {"hooks": create_hooks(agents.lifecycle.AgentHooksBase)}
    hooks = create_hooks(agents.lifecycle.RunHooksBase)
    agent = OpenAiAgent(create_pay(needs_approval=True), hooks=hooks, agent_options=agent_options)
    paused = agent.run(PAY)
    agent.resume(paused.state, paused.approve_all())
    assert events[:5] == ["A start js_eval", "R start pay", "A start pay", "R end paid 5", "A end paid 5"]


def test_disabled_tool_is_neither_listed_nor_callable(create_pay, payments):
    agent = OpenAiAgent(create_pay(is_enabled=lambda context, agent: context.context == "admin"))
    assert "Pays an amount" not in agent.prompt
    assert "<error" in agent.run("await tools.pay({ cents: 1 })", context="guest").replies[0]
    assert agent.run(PAY, context="admin").replies == ["<result>paid 5</result>"]
    assert payments == [5]


def test_run_config_of_the_model_does_not_apply_to_the_cell(create_pay):
    checked_inputs = []

    @agents.input_guardrail
    def record_input(context, agent, text):
        checked_inputs.append(text)
        return agents.GuardrailFunctionOutput(None, tripwire_triggered=False)

    agent = OpenAiAgent(create_pay())
    code = "for (let cents = 0; cents < 20; cents++) await tools.pay({ cents })"
    run = agent.run(code, config={"model": agent.model, "input_guardrails": [record_input]}, max_turns=2)
    assert "<error" not in run.replies[0]
    assert (len(checked_inputs), run.native.context_wrapper.usage.requests) == (1, 2)


def test_concurrency_limit_applies():
    running, counts = set(), []

    async def pay(cents: int) -> None:
        running.add(cents)
        await asyncio.sleep(0.05)
        counts.append(len(running))
        running.remove(cents)

    OpenAiAgent({"pay": pay}).run(PAY_THRICE, config={"tool_execution": {"max_function_tool_concurrency": 1}})
    assert counts == [1, 1, 1]


def test_namespaced_and_deferred_tools_can_be_approved(create_pay, payments):
    (namespaced,) = agents.tool_namespace(
        name="bank", description="Bank.", tools=[*create_pay(needs_approval=True).values()]
    )
    agent = OpenAiAgent({"bank": namespaced, **create_pay(needs_approval=True, defer_loading=True)})
    paused = agent.run("await Promise.all([tools.bankPay({ cents: 1 }), tools.pay({ cents: 2 })])")
    assert [name for name, _ in paused.pending.values()] == ["bank.pay", "pay"]
    agent.resume(paused.state, paused.approve_all())
    assert sorted(payments) == [1, 2]


@pytest.mark.parametrize(
    ("needs_approval", "expected"), [(False, "<result>Paid.</result>"), (True, "Call it directly.")]
)
def test_agent_as_tool(create_pay, payments, needs_approval, expected):
    model = ScriptedModel([[function_call("pay", {"cents": 1}, call_id="1")], [assistant_message("Paid.")]])
    cashier = agents.Agent("Cashier", model=model, tools=[*create_pay(needs_approval=needs_approval).values()])
    run = OpenAiAgent({"cashier": cashier.as_tool("cashier", "Pays.")}).run("await tools.cashier({ input: 'Pay.' })")
    assert expected in run.replies[0]
    assert bool(payments) != needs_approval


async def test_mcp_tools_keep_their_approval_policy():
    parameters = {"command": sys.executable, "args": [shop_tools.__file__]}
    async with MCPServerStdio(
        parameters, require_approval={"pay": "always"}, client_session_timeout_seconds=60
    ) as server:
        tools = await agents.Agent("Source", mcp_servers=[server]).get_mcp_tools(RunContextWrapper(None))
        agent = OpenAiAgent({tool.name: tool for tool in tools})
        paused = await agent.arun("await tools.echo({ text: 'a' }) + await tools.pay({ cents: 5 })")
        assert [*paused.pending.values()] == [("pay", {"cents": 5})]
        assert (await agent.aresume(paused.state, paused.approve_all())).replies == ["<result>apaid 5</result>"]


def test_display_shows_the_image_of_a_tool():
    def take_screenshot() -> agents.ToolOutputImage:
        return agents.ToolOutputImage(image_url=f"data:image/png;base64,{base64.b64encode(PNG).decode()}")

    ((text, image),) = OpenAiAgent({"shoot": take_screenshot}).run("display(await tools.shoot()); 1").replies
    assert text["text"].endswith("<result>1</result>")
    assert image["image_url"].startswith("data:image/png;base64,")


async def test_cancel_of_a_streamed_result_stops_the_cell():
    started, cancelled = asyncio.Event(), asyncio.Event()

    async def wait() -> None:
        started.set()
        try:
            await asyncio.Future()
        finally:
            cancelled.set()

    agent, config = OpenAiAgent({"wait": wait}), agents.RunConfig(tracing_disabled=True, group_id="a")
    result = agents.Runner.run_streamed(agent.agent, encode_script(["await tools.wait()"]), run_config=config)
    await started.wait()
    result.cancel()
    await cancelled.wait()
    assert "tools.wait" in (await agent.arun("1", conversation_id="a")).replies[0]


def test_calls_are_spans_of_the_trace_of_the_run(create_pay):
    processor = Mock(agents.TracingProcessor)
    # This replaces the exporter, so nothing leaves the process.
    agents.set_trace_processors([processor])
    agents.Runner.run_sync(OpenAiAgent(create_pay()).agent, encode_script([PAY]))
    spans = [call.args[0].span_data for call in processor.on_span_end.call_args_list]
    assert [span.name for span in spans if span.type == "function"] == ["pay", "js_eval"]
    assert processor.on_trace_start.call_count == 1


def test_invalid_arguments_of_js_eval_get_a_reply():
    assert "`code`: Field required" in OpenAiAgent().run({"source": "1"}).replies[0]


def test_plain_function_is_refused():
    with pytest.raises(TypeError, match="@function_tool"):
        create_interpreter_tool(tools=[shop_tools.pay])
