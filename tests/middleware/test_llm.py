"""llm(): one model call from code, under the rules for any other call."""

import asyncio
import json
import threading

import pytest
from google.genai.types import GenerateContentResponse
from langchain.agents.middleware import PIIMiddleware, ToolCallLimitMiddleware
from langchain_core.callbacks import UsageMetadataCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_google_genai.chat_models import _response_to_result

from jsrepl.middleware import CodeInterpreterMiddleware
from jsrepl.runtime.pool import idle
from support.agents import APPROVE, REJECT, Chat, create_edit, create_input
from support.scripted import ScriptedModel, create_call, create_cell

USAGE = {"input_tokens": 3, "output_tokens": 2, "total_tokens": 5}


class Labeller(ScriptedModel):
    """Says its prompt in capitals. Asked for a shape, it gives the JSON that the prompt holds."""

    def bind_tools(self, tools, **kwargs):
        return self.model_copy(update={"offered": tools})

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        self.prompts.append(messages)
        text = messages[-1].text
        is_shaped = self.offered and text.startswith("{")
        calls = [{"id": "1", **create_call("response", **json.loads(text))}] if is_shaped else []
        metadata = {"model_name": "labeller"}
        message = AIMessage(
            "" if calls else text.upper(), tool_calls=calls, usage_metadata=USAGE, response_metadata=metadata
        )
        return ChatResult(generations=[ChatGeneration(message=message)])


def test_llm_exists_only_with_a_model():
    plain, arguments = Chat(CodeInterpreterMiddleware()), Chat(CodeInterpreterMiddleware(llm=Labeller()), deep=False)
    assert (plain.value("typeof llm"), arguments.value("typeof llm")) == ("undefined", "function")
    assert ("llm(" in plain.system_prompt, "llm(" in arguments.system_prompt) == (False, True)
    assert arguments.model.offered == ["js_eval"]
    with pytest.raises(ValueError, match="llm takes a chat model or its id"):
        CodeInterpreterMiddleware(llm=True)


def test_the_model_sees_only_the_prompt_and_is_never_asked_again(routed_chat):
    model = Labeller()
    conversation = routed_chat(CodeInterpreterMiddleware(llm=model))
    conversation.run("const labels = await Promise.all([llm('a'), ...['[1]'].map(llm)])")
    idle.clear()
    assert conversation.value("labels") == ["A", "[1]"]
    assert sorted([message.text for message in prompt] for prompt in model.prompts) == [["[1]"], ["a"]]


def test_an_answer_is_checked_against_its_schema(chat):
    conversation = chat(CodeInterpreterMiddleware(llm=Labeller()))
    code = """await Promise.all([
        ['{"n": 1}', {type: "object", properties: {n: {type: "integer"}}}],
        ['{"value": "b"}', {enum: ["a", "b"]}], ['{"value": "c"}', {enum: ["a", "b"]}], ["words", {type: "boolean"}],
    ].map(([prompt, responseSchema]) => llm(prompt, {responseSchema}).catch(String)))"""
    shaped, chosen, unfit, prose = conversation.value(code)
    assert (shaped, chosen) == ({"n": 1}, "b")
    assert "does not fit responseSchema" in unfit
    assert "answered in prose" in prose


def test_a_wrong_call_never_reaches_the_model():
    model = Labeller()
    conversation = Chat(CodeInterpreterMiddleware(llm=model), deep=False)
    assert "Did you mean `responseSchema`?" in conversation.run("await llm('a', {schema: {}})")
    assert "not a usable JSON Schema" in conversation.run("await llm('a', {responseSchema: {type: 'text'}})")
    assert "Call llm(prompt)" in conversation.run("await llm({prompt: 'a'})")
    assert model.prompts == []


def parse_gemini_response(**response):
    return _response_to_result(GenerateContentResponse(**response)).generations[0]


def create_gemini_generation(reason):
    return parse_gemini_response(candidates=[{"content": {"parts": [{"text": "half"}]}, "finish_reason": reason}])


def create_generation(content="half", refusal=None, **metadata):
    return ChatGeneration(
        message=AIMessage(content, response_metadata=metadata, additional_kwargs={"refusal": refusal})
    )


def test_an_answer_that_is_not_whole_rejects():
    cases = [
        *((create_gemini_generation(reason), "withheld") for reason in ("PROHIBITED_CONTENT", "BLOCKLIST", "SPII")),
        (create_gemini_generation("LANGUAGE"), "withheld"),
        (create_gemini_generation("MALFORMED_FUNCTION_CALL"), "stopped before the end"),
        (create_gemini_generation("OTHER"), "stopped before the end"),
        (create_gemini_generation("MAX_TOKENS"), "was truncated"),
        (create_gemini_generation("STOP"), "half"),
        (parse_gemini_response(prompt_feedback={"block_reason": "SAFETY"}), "withheld"),
        (create_generation(finish_reason="MALFORMED_RESPONSE", normalized_finish_reason="error"), "MALFORMED_RESPONSE"),
        (create_generation("", refusal="No.", finish_reason="stop"), "withheld"),
        (create_generation([{"type": "refusal", "refusal": "No."}], status="completed"), "withheld"),
        (create_generation(finish_reason="pause_turn", finish_state="suspended"), "stopped before the end"),
        (create_generation(finish_reason="eos", normalized_finish_reason="other"), "half"),
        (create_generation(stop_reason="max_tokens"), "was truncated"),
        (create_generation(stopReason="guardrail_intervened"), "withheld"),
    ]

    class Provider(ScriptedModel):
        def _generate(self, messages, stop=None, run_manager=None, **kwargs):
            return ChatResult(generations=[cases[int(messages[-1].text)][0]])

    conversation = Chat(CodeInterpreterMiddleware(llm=Provider()), deep=False)
    results = conversation.value(f"await Promise.all({[*range(len(cases))]}.map(n => llm(`${{n}}`).catch(String)))")
    assert [
        (result, expected) for result, (_, expected) in zip(results, cases, strict=True) if expected not in result
    ] == []


def test_it_is_gated_counted_and_redacted_by_name(chat):
    model = Labeller()
    rules = ToolCallLimitMiddleware(tool_name="llm", thread_limit=3), PIIMiddleware("email", apply_to_tool_results=True)
    conversation = chat(*rules, CodeInterpreterMiddleware(llm=model), interrupt_on={"llm": True})
    conversation.run("(await Promise.all([...'abc'].map(prompt => llm(prompt).catch(() => 'no')))).join()")
    assert (conversation.requests, model.prompts) == ([("llm", {"prompt": prompt}) for prompt in "abc"], [])
    assert (
        "A,[REDACTED_EMAIL],no" in conversation.decide(APPROVE, create_edit("llm", prompt="ann@example.com"), REJECT)[0]
    )
    counted = chat(rules[0], CodeInterpreterMiddleware(llm=model))
    assert counted.value("await Promise.all([...'abcd'].map(p => llm(p).catch(() => 'no')))") == [*"ABC", "no"]


def test_calls_are_limited_in_count_and_concurrency(monkeypatch):
    barrier, running, peaks = threading.Barrier(3, timeout=20), [], []

    def meet(messages):
        running.append(1)
        peaks.append(len(running))
        barrier.wait()
        running.pop()
        return "met"

    monkeypatch.setattr("jsrepl.middleware.builtins.model_calls.Llm.max_calls_per_cell", 9)
    conversation = Chat(
        CodeInterpreterMiddleware(llm=ScriptedModel(respond=meet), max_subagent_concurrency=3), deep=False
    )
    results = conversation.value("await Promise.all(Array.from({length: 10}, () => llm('a').catch(e => e.name)))")
    assert (results[:9], max(peaks)) == (["met"] * 9, 3)
    assert "BudgetExceeded" in results[9]


def test_its_tokens_are_counted_and_stay_out_of_the_message_stream(asynchronous):
    conversation, usage = Chat(CodeInterpreterMiddleware(llm=Labeller())), UsageMetadataCallbackHandler()
    code = "await llm('hidden'); await llm('{\"value\": \"hidden\"}', {responseSchema: {type: 'string'}}); 1"
    arguments = create_input(create_cell(code)), {**conversation.config, "callbacks": [usage]}
    options = {"stream_mode": ["messages", "custom"], "subgraphs": True}

    async def collect():
        return [item async for item in conversation.agent.astream(*arguments, **options)]

    parts = asyncio.run(collect()) if asynchronous else list(conversation.agent.stream(*arguments, **options))
    assert [data[0].text for _, mode, data in parts if mode == "messages"] == ["", "<result>1</result>", "done"]
    assert [data["phase"] for _, mode, data in parts if mode == "custom"] == ["start", "complete"] * 2
    assert usage.usage_metadata["labeller"]["total_tokens"] == 10
