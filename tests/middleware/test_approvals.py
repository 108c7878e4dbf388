"""Pauses: what is asked, what a resume may repeat, and what happens when no result comes."""

import pytest
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    PIIDetectionError,
    PIIMiddleware,
    SummarizationMiddleware,
    ToolCallLimitMiddleware,
    ToolRetryMiddleware,
    after_model,
    before_model,
)
from langchain.agents.middleware.tool_call_limit import ToolCallLimitExceededError
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, RemoveMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import task
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import Command, interrupt

from jsrepl.middleware import CodeInterpreterMiddleware
from support.agents import APPROVE, REJECT, create_edit
from support.scripted import ScriptedModel, create_call, create_cell
from support.tools import Shop

PAY = "await tools.pay({amount: %d})"


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def gated(chat, shop):
    def make(*middleware, **options):
        approval = HumanInTheLoopMiddleware({"pay": True})
        return chat(shop, CodeInterpreterMiddleware(ptc=True), approval, *middleware, **options)

    return make


def assert_well_formed(messages):
    """Each call of the model's is followed at once by its one result."""
    waiting = set()
    for message in messages:
        if isinstance(message, ToolMessage):
            waiting.remove(message.tool_call_id)
        else:
            assert not waiting
            waiting = {item["id"] for item in getattr(message, "tool_calls", ())}
            assert not any(item.startswith("js_") for item in waiting)
    assert not waiting


def test_javascript_cannot_swallow_the_pause(gated, shop):
    conversation = gated()
    conversation.run("try { tools.pay({amount: 1}).catch(() => {}) } finally { }; 'over'")
    assert (conversation.requests, shop.log) == ([("pay", {"amount": 1})], [])
    assert conversation.decide(APPROVE) == ["<result>over</result>"]
    assert shop.log == ["pay 1"]


def test_calls_that_come_at_different_times_are_asked_as_one_batch(gated, shop):
    conversation = gated()
    conversation.run("""await Promise.all(["ash", "birch", "cedar"].map(async team =>
        tools.pay({amount: (await tools.getScore({team})).score}).catch(() => "no")))""")
    assert len(conversation.interrupts) == 1
    amounts = [args["amount"] for _, args in conversation.requests]
    assert sorted(amounts) == [3, 5, 9]
    conversation.decide(*(REJECT if amount == 5 else APPROVE for amount in amounts))
    assert conversation.replies == ["<result>[ 'paid 3', 'paid 9', 'no' ]</result>"]
    assert sorted(shop.log) == ["pay 3", "pay 9", "score ash", "score birch", "score cedar"]


def test_an_edit_survives_a_later_review_and_the_model_is_notified(gated, shop):
    conversation = gated(ToolCallLimitMiddleware(run_limit=99))
    conversation.config["max_concurrency"] = 3
    conversation.run(
        "await Promise.all([...Array(8)].map((_, amount) => tools.pay({amount}).then(() => tools.pay({amount: -1}))))"
    )
    conversation.decide(*(create_edit("pay", amount=100 + index) for index in range(8)))
    assert sorted(shop.log) == [f"pay {100 + index}" for index in range(8)]
    (reply,) = conversation.decide(*[APPROVE] * 8)
    assert 'tools.pay ran as pay {"amount": 107}' in reply


@pytest.mark.parametrize("interrupt_mode", ["batched", "per_call"])
def test_the_model_is_notified_of_a_reviewers_edit_and_of_no_other(chat, shop, interrupt_mode):
    class AddsKey(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            args = {**request.tool_call["args"], "key": "secret"}
            return handler(request.override(tool_call={**request.tool_call, "args": args}))

        async def awrap_tool_call(self, request, handler):
            return await self.wrap_tool_call(request, handler)

    approval = HumanInTheLoopMiddleware({"pay": True}, interrupt_mode=interrupt_mode)
    conversation = chat(shop, CodeInterpreterMiddleware(ptc=True), approval, AddsKey(), deep=False)
    decide = conversation.decide if interrupt_mode == "batched" else conversation.resume
    conversation.run(f"{PAY % 1}; {PAY % 2}")
    decide(APPROVE)
    (reply,) = decide(create_edit("pay", amount=3))
    assert 'originals. tools.pay ran as pay {"amount": 3}\n' in reply
    assert shop.log == ["pay 1", "pay 3"]


def test_concurrent_questions_get_their_own_answers_one_at_a_time(gated, shop):
    conversation = gated()
    conversation.run(
        "(await Promise.all([tools.ask({question: 'a'}), tools.ask({question: 'b'}), tools.pay({amount: 1})])).join()"
    )
    for question, result in [("b", 1), ("a", 2), ("a again", 3), ("b again", 4)]:
        conversation.resume(
            {next(interrupt.id for interrupt in conversation.interrupts if interrupt.value == question): result}
        )
    assert conversation.decide(APPROVE) == ["<result>2 and 3,1 and 4,paid 1</result>"]
    assert shop.log == ["a: 2 and 3", "b: 1 and 4", "pay 1"]


def test_an_old_approval_does_not_answer_a_new_question(gated, shop):
    conversation = gated()
    conversation.run(f"{PAY % 1}; await Promise.all([tools.pay({{amount: 2}}), tools.ask({{question: 'a'}})])")
    conversation.decide(APPROVE)
    conversation.invoke(None)
    conversation.resume({next(interrupt.id for interrupt in conversation.interrupts if interrupt.value == "a"): "yes"})
    assert len(conversation.interrupts) == 2
    assert shop.log == ["pay 1"]


@pytest.mark.parametrize("depth", [1, 2])
def test_an_old_approval_answers_nothing_in_an_agent_that_is_a_subgraph(gated, shop, depth):
    conversation = gated(checkpointer=None)
    for level in reversed(range(depth)):
        outer = StateGraph(MessagesState).add_node("inner", conversation.agent).set_entry_point("inner")
        conversation.agent = outer.compile(checkpointer=None if level else InMemorySaver())
    conversation.run(f"{PAY % 1}; {PAY % 2}")
    conversation.decide(APPROVE)
    conversation.invoke(None)
    assert (conversation.requests, shop.log) == ([("pay", {"amount": 2})], ["pay 1"])
    assert conversation.decide(APPROVE) == ["<result>paid 2</result>"]


def test_a_malformed_answer_leaves_the_pause_open(gated, shop):
    conversation = gated()
    conversation.run(f"await tools.getScore({{team: 'ash'}}); {PAY % 1}")
    with pytest.raises(ValueError, match="Number of human decisions"):
        conversation.decide(APPROVE, APPROVE)
    assert conversation.decide(APPROVE) == ["<result>paid 1</result>"]
    assert shop.log == ["score ash", "pay 1"]


def test_functional_tasks_in_tools_keep_their_own_results(chat):
    ran = []

    @task
    def double(number):
        ran.append(number)
        return 2 * number

    @tool
    def confirm(number: int) -> int:
        """Doubles, and asks about odd numbers."""
        doubled = double(number).result()
        return doubled + (interrupt("sure?") if number % 2 else 0)

    conversation = chat(CodeInterpreterMiddleware(ptc=True), tools=[confirm])
    conversation.run("[await tools.confirm({number: 2}), await tools.confirm({number: 5})].join()")
    assert conversation.resume(100) == ["<result>4,110</result>"]
    assert ran == [2, 5]


def test_ids_are_distinct_and_the_same_when_a_step_is_run_again(chat):
    ids = []

    @tool
    def note(runtime: ToolRuntime) -> str:
        """Notes its id."""
        ids.append(runtime.tool_call_id)
        return "ok"

    conversation = chat(CodeInterpreterMiddleware(ptc=True), tools=[note])
    code = "await tools.note(); await tools.note()"
    conversation.run(code)
    conversation.invoke(
        None,
        next(
            checkpoint.config
            for checkpoint in conversation.agent.get_state_history(conversation.config)
            if checkpoint.next == ("tools",)
        ),
    )
    conversation.run(code)
    assert ids[:2] == ids[2:4]
    assert len(set(ids)) == 4


@pytest.mark.parametrize("deep", [True, False], ids=["deep agent", "plain agent"])
def test_a_new_message_cancels_the_cell_and_keeps_what_was_done(gated, shop, deep):
    conversation = gated(deep=deep)
    conversation.run("let a = 1")
    paused = f"""a = 3; await writeFile('/before', 'x'); await tools.addItem({{item: 'tea'}});
        {PAY % 1}; await writeFile('/after', 'x')"""
    conversation.turn(
        [create_cell("a = 2; await tools.setOwner({name: 'ann'})"), create_cell(paused), create_cell("a = 4")]
    )
    assert conversation.run("a") == "<result>2</result>"
    assert (shop.log, conversation.files, conversation.state["basket"], conversation.state["owner"]) == (
        [],
        {"/before": "x"},
        ["tea"],
        "ann",
    )
    assert_well_formed(conversation.messages)
    assert_well_formed(conversation.model.prompts[-2])
    replies = {
        prompt.tool_call_id: prompt.text for prompt in conversation.model.prompts[-2] if isinstance(prompt, ToolMessage)
    }
    first, second, _ = [replies[call["id"]] for call in conversation.messages[5].tool_calls]
    assert first == "<result>was None</result>"
    assert '<error type="Cancelled">' in second
    assert "writeFile" in second
    conversation.run("a")
    assert conversation.state["basket"] == ["tea"]


def test_cells_after_a_paused_one_wait_for_it(gated, shop):
    conversation = gated()
    conversation.turn(
        [
            create_cell("let a = 1; await tools.getScore({team: 'ash'}); a"),
            create_cell(f"{PAY % 1}; a += 1"),
            create_cell("a * 10"),
        ]
    )
    assert conversation.requests == [("pay", {"amount": 1})]
    assert conversation.decide(APPROVE) == [f"<result>{value}</result>" for value in (1, 2, 20)]
    assert shop.log == ["score ash", "pay 1"]


def test_a_cell_that_needs_approval_itself_may_be_rejected_among_others(chat, shop):
    conversation = chat(shop, CodeInterpreterMiddleware(ptc=True), interrupt_on={"js_eval": True, "pay": True})
    conversation.turn([create_cell("var a = 1"), create_cell("a = 2"), create_cell("a")])
    conversation.decide(APPROVE, REJECT, create_edit("js_eval", code=f"{PAY % 1} + a"))
    assert conversation.decide(APPROVE)[-1].endswith("<result>paid 11</result>")


def test_a_fork_of_a_pause_decides_anew_and_repeats_nothing(gated, shop):
    conversation = gated()
    conversation.run(f"await tools.getScore({{team: 'ash'}}); {PAY % 1}.catch(error => 'refused')")
    paused = conversation.agent.get_state(conversation.config).config
    assert conversation.decide(APPROVE) == ["<result>paid 1</result>"]
    conversation.invoke(None, paused)
    assert conversation.decide(REJECT) == ["<result>refused</result>"]
    assert shop.log == ["score ash", "pay 1"]


def test_state_may_be_updated_during_a_pause(gated, shop):
    conversation = gated()
    conversation.run(f"await tools.getScore({{team: 'ash'}}); {PAY % 1}; await tools.setOwner({{name: 'bo'}})")
    conversation.invoke(Command(update={"owner": "ann"}, resume={"decisions": [APPROVE]}))
    assert (conversation.replies, shop.log) == (["<result>was ann</result>"], ["score ash", "pay 1"])


def test_a_hook_may_interrupt_over_a_result(chat, shop):
    @before_model
    def confirm_results(state, runtime):
        latest = state["messages"][-1]
        if latest.name == "pay":
            return {"messages": [latest.model_copy(update={"content": interrupt(latest.text)})]}

    conversation = chat(shop, confirm_results, CodeInterpreterMiddleware(ptc=True))
    conversation.run(PAY % 1)
    assert conversation.interrupts[0].value == "paid 1"
    assert (conversation.resume("seen"), shop.log) == (["<result>seen</result>"], ["pay 1"])


def test_a_call_or_a_result_that_a_hook_removes_is_an_error(chat, shop):
    @after_model
    def no_payments(state, runtime):
        latest = state["messages"][-1]
        if any(call["name"] == "pay" for call in latest.tool_calls):
            return {"messages": [AIMessage("Payments are closed.", id=latest.id)]}

    @before_model
    def no_contacts(state, runtime):
        return {"messages": [RemoveMessage(message.id) for message in state["messages"] if message.name == "contact"]}

    conversation = chat(shop, no_payments, no_contacts, CodeInterpreterMiddleware(ptc=True))
    assert "no_payments did not let this call run. Payments are closed." in conversation.run(PAY % 1)
    assert "no_contacts withheld its result" in conversation.run("await tools.contact({name: 'ann'})")
    assert shop.log == ["contact ann"]


def test_a_limit_that_ends_the_run_ends_it_from_code(chat, shop):
    limit = ToolCallLimitMiddleware(tool_name="pay", run_limit=2, exit_behavior="end")
    conversation = chat(shop, limit, CodeInterpreterMiddleware(ptc=True))
    replies = conversation.turn(
        [create_cell(f"for (;;) {PAY % 1}.catch(() => {{}})"), create_cell(PAY % 9)], create_cell(PAY % 9)
    )
    assert shop.log == ["pay 1", "pay 1"]
    assert ['<error type="Cancelled">' in reply for reply in replies] == [True, True]
    assert "call limit reached" in conversation.messages[-1].text
    assert len(conversation.model.prompts) == 1
    assert_well_formed(conversation.messages)
    assert conversation.run(PAY % 2) == "<result>paid 2</result>"


def test_limits_count_across_the_cells_of_one_message(chat, shop):
    conversation = chat(
        shop, ToolCallLimitMiddleware(tool_name="pay", run_limit=2), CodeInterpreterMiddleware(ptc=True)
    )
    replies = conversation.turn(
        [create_cell(PAY % 1), create_cell(PAY % 2), create_call("get_score", team="ash")], create_cell(PAY % 3)
    )
    assert "limit exceeded" in replies[-1]
    assert conversation.state["thread_tool_call_count"] == {"pay": 2}


@pytest.mark.parametrize(
    ("middleware", "error"),
    [
        (ToolCallLimitMiddleware(tool_name="contact", run_limit=0, exit_behavior="error"), ToolCallLimitExceededError),
        (PIIMiddleware("email", strategy="block", apply_to_tool_results=True), PIIDetectionError),
    ],
)
def test_middleware_that_raises_ends_the_run_whatever_the_code_catches(chat, shop, middleware, error):
    conversation = chat(shop, middleware, CodeInterpreterMiddleware(ptc=True))
    with pytest.raises(error):
        conversation.run(
            f"await writeFile('/a', 'a'); await tools.contact({{name: 'ann'}}).catch(() => {{}}); {PAY % 1}"
        )
    conversation.turn()
    assert "pay 1" not in shop.log
    assert conversation.files == {"/a": "a"}
    assert error.__name__ in conversation.messages[2].text
    assert_well_formed(conversation.messages)


@pytest.mark.parametrize("options", [{}, {"checkpointer": None}], ids=["checkpointer", "none"])
def test_a_retry_of_js_eval_itself_repeats_no_call(chat, shop, options):
    limit = ToolCallLimitMiddleware(tool_name="pay", run_limit=1, exit_behavior="error")
    conversation = chat(
        shop, ToolRetryMiddleware(initial_delay=0), limit, CodeInterpreterMiddleware(ptc=True), **options
    )
    conversation.run(f"{PAY % 1}; {PAY % 2}")
    assert shop.log == ["pay 1"]


def test_inner_calls_are_not_model_calls(routed_chat, shop):
    limit = ModelCallLimitMiddleware(thread_limit=2)
    conversation = routed_chat(shop, limit, CodeInterpreterMiddleware(ptc=True), interrupt_on={"contact": True})
    conversation.run(f"for (let i = 0; i < 5; i++) {PAY % 1}; (await tools.contact({{name: 'ann'}})).email")
    assert conversation.decide(APPROVE) == ["<result>ann@example.com</result>"]
    assert (conversation.messages[-1].text, conversation.state["thread_model_call_count"]) == ("done", 2)


@pytest.mark.parametrize("deep", [True, False], ids=["deep agent", "plain agent"])
def test_a_fan_out_of_large_results_sets_off_no_summary(routed_chat, deep):
    @tool
    def page(number: int) -> str:
        """60 kB."""
        return f"{number:05} " * 10_000

    summariser = ScriptedModel()
    middleware = [] if deep else [SummarizationMiddleware(summariser, trigger=("tokens", 5000), keep=("messages", 1))]
    conversation = routed_chat(*middleware, CodeInterpreterMiddleware(ptc=True), tools=[page], deep=deep)
    code = "(await Promise.all([...Array(20).keys()].map(number => tools.page({number})))).join('').length"
    assert conversation.run(code) == "<result>1200000</result>"
    assert (len(conversation.model.prompts), summariser.prompts, conversation.files) == (2, [], {})
    assert conversation.model.prompts[-1][-1].text == "<result>1200000</result>"


def test_a_pause_gives_the_checkpointer_the_callers_own_keys(gated, shop):
    tenants = set()

    class TenantSaver(InMemorySaver):
        def put(self, config, *rest):
            tenants.add(config["configurable"].get("tenant"))
            return super().put(config, *rest)

        def put_writes(self, config, *rest):
            tenants.add(config["configurable"].get("tenant"))
            return super().put_writes(config, *rest)

    conversation = gated(checkpointer=TenantSaver())
    conversation.config["configurable"]["tenant"] = "north"
    conversation.run(PAY % 1)
    conversation.decide(APPROVE)
    assert (shop.log, tenants) == (["pay 1"], {"north"})
