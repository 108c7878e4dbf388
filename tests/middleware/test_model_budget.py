"""`max_subagent_tokens`, and the end of a fan-out whose provider keeps failing."""

import json

import pytest

from jsrepl.middleware import CodeInterpreterMiddleware
from support.agents import APPROVE, Chat
from support.scripted import ScriptedModel, create_call, create_cell, create_script
from support.tools import Shop

ASK = "await llm('a').then(() => 'ok', error => error.name)"
OK, REFUSED = "<result>ok</result>", "<result>TokenBudgetExceeded</result>"


class MeteredModel(ScriptedModel):
    """Reports 100 tokens for each call."""

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        result = super()._generate(messages)
        result.generations[0].message.usage_metadata = {"input_tokens": 60, "output_tokens": 40, "total_tokens": 100}
        return result


def create_task(*steps):
    return f"task({{description: {json.dumps(create_script(*steps))}, subagentType: 'general-purpose'}})"


def fail_unless_ok(messages):
    if messages[-1].text != "ok":
        raise PermissionError("quota spent")
    return "ok"


def test_the_limit_spans_the_cells_and_pauses_of_a_run_and_ends_with_it(chat):
    model = MeteredModel()
    interpreter = CodeInterpreterMiddleware(llm=model, ptc=True, max_subagent_tokens=400)
    conversation = chat(Shop(), interpreter, interrupt_on={"pay": True})
    paused = create_cell(f"{ASK}; await tools.pay({{amount: 1}}); {ASK}")
    conversation.turn(create_cell(ASK), paused, create_call("pay", amount=2), [create_cell(ASK)] * 2, create_cell(ASK))
    conversation.decide(APPROVE)
    assert conversation.decide(APPROVE) == [OK, OK, "paid 2", OK, REFUSED, REFUSED]
    assert len(model.prompts) == 4
    assert conversation.turn(*[create_cell(ASK)] * 5) == [*[OK] * 4, REFUSED]


@pytest.mark.slow
def test_every_model_call_of_a_subagent_counts_and_a_paused_one_may_finish(chat):
    interpreter = CodeInterpreterMiddleware(max_subagent_tokens=200)
    shop = Shop()
    conversation = chat(interpreter, model=MeteredModel(), tools=shop.tools[:3], interrupt_on={"pay": True})
    first = create_task(create_call("contact", name="ann"), create_call("pay", amount=1))
    conversation.run(f"const first = await {first}; await {create_task('ok')}")
    (reply,) = conversation.decide(APPROVE)
    assert shop.log == ["contact ann", "pay 1"]
    assert "have used 300 tokens in this run, and its limit is 200" in reply
    assert conversation.value("(await jsrepl.result()).map(call => call.state)") == ["returned", "did not run"]


def test_queued_calls_stop_at_the_limit_even_if_the_model_reports_no_usage():
    model = ScriptedModel()
    interpreter = CodeInterpreterMiddleware(llm=model, max_subagent_tokens=5000, max_subagent_concurrency=1)
    code = "await Promise.all(Array.from({length: 9}, () => llm('x'.repeat(4000)).then(() => 'ok', e => e.ran)))"
    assert Chat(interpreter, deep=False).value(code) == [*["ok"] * 3, *[False] * 6]
    assert len(model.prompts) == 3


@pytest.mark.parametrize(
    "call",
    ["llm(text)", pytest.param("task({description: text, subagentType: 'helper'})", marks=pytest.mark.slow)],
    ids=["llm", "task"],
)
def test_five_provider_failures_in_a_row_reject_the_queued_calls(chat, call):
    model = ScriptedModel(respond=fail_unless_ok)
    subagent = {"name": "helper", "description": "Helps.", "system_prompt": "Help.", "model": model}
    conversation = chat(CodeInterpreterMiddleware(llm=model, max_subagent_concurrency=1), subagents=[subagent])
    texts = [*"aaaa", "ok", *"aaaaaaa"]
    results = conversation.value(f"await Promise.all({texts}.map(text => {call}.catch(error => error.name)))")
    assert results == [*["PermissionError"] * 4, "ok", *["PermissionError"] * 5, *["ProviderUnavailable"] * 2]
    assert len(model.prompts) == 10
    assert conversation.value(f"await (text => {call})('ok')") == "ok"


def test_errors_that_are_not_the_providers_do_not_count():
    conversation = Chat(CodeInterpreterMiddleware(max_subagent_concurrency=1))
    unknown = "task({description: 'a', subagentType: 'nobody'}).catch(() => {})"
    assert conversation.run(f"for (let n = 0; n < 6; n++) await {unknown}; await {create_task('ok')}") == OK
