"""Which tools code may call, and what crosses in each direction."""

import dataclasses
import datetime
import json
import threading
from typing import Annotated

import pytest
from langchain.agents.middleware import AgentMiddleware, PIIMiddleware, wrap_model_call
from langchain.tools import InjectedState, ToolRuntime
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool, Tool, tool
from langgraph.types import Command, Overwrite
from pydantic import BaseModel

from jsrepl.middleware import CodeInterpreterMiddleware
from support.agents import Chat
from support.scripted import create_call, create_cell
from support.tools import Shop

EXPOSED = "Object.keys(globalThis.tools ?? {}).sort()"


def create_named_tool(name, function=lambda: "ok", **options):
    return StructuredTool.from_function(function, name=name, description="A tool.", **options)


TOOLS = [
    create_named_tool("get_score"),
    create_named_tool("github-list.issues"),
    create_named_tool("finish", return_direct=True),
]


@pytest.mark.parametrize(
    ("ptc", "exposed"),
    [
        (False, []),
        ([], []),
        (True, ["getScore", "githubListIssues"]),
        ("safe", ["glob", "grep", "readFile"]),
        (["get_score", "ls", "finish", "js_eval", "execute"], ["getScore", "ls"]),
        ([TOOLS[0], create_named_tool("only_in_code")], ["getScore", "onlyInCode"]),
        ({"include": ["get_score"]}, ["getScore"]),
        ({"exclude": ["get_score", "task"]}, ["githubListIssues"]),
    ],
)
def test_ptc_chooses_the_tools(ptc, exposed):
    conversation = Chat(CodeInterpreterMiddleware(ptc=ptc), tools=TOOLS)
    assert conversation.value(EXPOSED) == exposed
    assert conversation.system_prompt.count("\ntools.") == len(exposed)


def test_an_unknown_name_warns_once_with_the_nearest(caplog):
    conversation = Chat(CodeInterpreterMiddleware(ptc=["get_scores"]), tools=TOOLS)
    assert conversation.value(EXPOSED) == []
    Chat(CodeInterpreterMiddleware(ptc="safe"), deep=False).turn()
    assert caplog.messages == ["ptc names 'get_scores', but the agent has no such tool. Did you mean 'get_score'?"]


def test_a_subclass_may_refuse_an_unknown_name_before_the_model_is_called():
    class Strict(CodeInterpreterMiddleware):
        def on_unknown_tool(self, message):
            raise ValueError(message)

    conversation = Chat(Strict(ptc=["nope"]))
    with pytest.raises(ValueError, match="'nope'"):
        conversation.turn()
    assert conversation.model.prompts == []


def test_names_that_collide_are_an_error():
    with pytest.raises(ValueError, match="getScore"):
        Chat(
            CodeInterpreterMiddleware(ptc=True), tools=[create_named_tool("get_score"), create_named_tool("get-score")]
        ).turn()


@pytest.mark.parametrize("position", ["before", "after"])
@pytest.mark.parametrize("change", [lambda request, **fields: request.override(**fields), dataclasses.replace])
def test_what_middleware_hides_is_not_exposed(position, change):
    hidden = {"pay", "write_file", "task"}

    @wrap_model_call
    def hide(request, handler):
        return handler(change(request, tools=[tool for tool in request.tools if tool.name not in hidden]))

    shop, own = Shop(), CodeInterpreterMiddleware(ptc=["pay", "get_score"])
    conversation = Chat(shop, *([hide, own] if position == "before" else [own, hide]))
    assert conversation.value(EXPOSED) == ["getScore"]
    assert [name in conversation.system_prompt for name in ("getScore", "tools.pay", "writeFile", "task(")] == [
        1,
        0,
        0,
        0,
    ]
    for code in ("await tools.pay({amount: 1})", "await writeFile('/a', 'a')"):
        assert "<error" in conversation.run(code)
    hidden.clear()
    assert conversation.run("globalThis.kept = tools.pay; await kept({amount: 2})") == "<result>paid 2</result>"
    hidden.add("pay")
    assert "<error" in conversation.run("await kept({amount: 3})")
    assert (shop.log, conversation.files) == (["pay 2"], {})


def test_a_tool_that_middleware_adds_is_exposed():
    extra = create_named_tool("extra", lambda: {"added": True})

    class Adds(AgentMiddleware):
        def wrap_model_call(self, request, handler):
            return handler(request.override(tools=[*request.tools, extra]))

        def wrap_tool_call(self, request, handler):
            return handler(request.override(tool=request.tool or extra))

    assert Chat(CodeInterpreterMiddleware(ptc=True), Adds()).value("await tools.extra()") == {"added": True}


def test_a_tool_for_code_alone_obeys_the_rules_too(chat):
    conversation = chat(CodeInterpreterMiddleware(ptc=[create_named_tool("secret")]), interrupt_on={"secret": True})
    conversation.run("await tools.secret()")
    assert "secret" not in conversation.model.offered
    assert conversation.decide({"type": "approve"}) == ["<result>ok</result>"]


class Point(BaseModel):
    x: int
    when: datetime.date


VALUES = [
    ("text", "text"),
    ('{"looks": "like JSON"}', '{"looks": "like JSON"}'),
    ("42", "42"),
    ("", ""),
    ("é\0\r\n😀", "é\0\r\n😀"),
    ("x" * 200_000, "x" * 200_000),
    (42, 42),
    (0.5, 0.5),
    (True, True),
    (None, None),
    ([], []),
    (["a", "1"], ["a", "1"]),
    (("a", 1), ["a", 1]),
    ({"a": [1, {"b": None}]}, {"a": [1, {"b": None}]}),
    ([{"n": n} for n in range(20_000)], [{"n": n} for n in range(20_000)]),
    ([{"type": "file", "name": "a"}], [{"type": "file", "name": "a"}]),
    ([{"type": "text", "text": "1"}], [{"type": "text", "text": "1"}]),
    ({"ratio": float("nan")}, {"ratio": None}),
    ([Point(x=1, when=datetime.date(2020, 1, 2))], [{"x": 1, "when": "2020-01-02"}]),
]


def test_values_arrive_whole_and_as_their_own_type(routed_chat):
    @tool
    def give(index: int):
        """Returns a value."""
        return VALUES[index][0]

    conversation = routed_chat(CodeInterpreterMiddleware(ptc=True), tools=[give])
    values = f"await Promise.all([...Array({len(VALUES)}).keys()].map(index => tools.give({{index}})))"
    conversation.run(f"await writeFile('/values', JSON.stringify({values}))")
    assert list(conversation.files) == ["/values"]
    assert json.loads(conversation.files["/values"]) == [expected for _, expected in VALUES]


def test_data_that_strict_parsers_refuse_is_still_data():
    tools = [
        create_named_tool("cut", lambda: {"text": "a\ud83d"}),
        create_named_tool("deep", lambda: json.loads("[" * 250 + "]" * 250)),
    ]
    conversation = Chat(CodeInterpreterMiddleware(ptc=True), tools=tools)
    assert conversation.value("[(await tools.cut()).text.length, Array.isArray(await tools.deep())]") == [2, True]


def test_a_tool_of_one_string_has_the_signature_that_the_model_knows():
    conversation = Chat(CodeInterpreterMiddleware(ptc=True), tools=[Tool("shout", str.upper, "Shouts.")])
    assert conversation.value("await tools.shout({__arg1: 'a'})") == "A"
    assert "tools.shout(args: { __arg1: string })" in conversation.system_prompt


def test_other_kinds_of_tool(chat):
    class Counting(BaseTool):
        name: str = "count"
        description: str = "Counts."
        calls: int = 0

        def _run(self) -> int:
            self.calls += 1
            return self.calls

    @tool(response_format="content_and_artifact")
    def with_artifact():
        """Keeps an artifact from the model."""
        return {"a": 1}, "private"

    counting = Counting()
    conversation = chat(CodeInterpreterMiddleware(ptc=True), tools=[counting, with_artifact])
    assert conversation.value("[await tools.count(), await tools.count({}), await tools.withArtifact()]") == [
        1,
        2,
        {"a": 1},
    ]
    assert counting.calls == 2


def test_injected_arguments_work_and_cannot_be_set(routed_chat):
    @tool
    def whoami(
        owner: Annotated[str, InjectedState("owner")], call_id: Annotated[str, InjectedToolCallId], runtime: ToolRuntime
    ) -> list:
        """Shows what was injected."""
        return [owner, call_id == runtime.tool_call_id, runtime.config["configurable"]["thread_id"]]

    conversation = routed_chat(Shop(), CodeInterpreterMiddleware(ptc=["whoami"]), tools=[whoami], thread="t")
    assert conversation.value("await tools.whoami()", owner="ann") == ["ann", True, "t"]
    assert "Unknown key `owner`" in conversation.run('await tools.whoami(JSON.parse(`{"owner": "eve"}`))')
    assert "tools.whoami(): " in conversation.system_prompt


def test_failures_reject_with_the_tool_and_the_cause(routed_chat):
    conversation = routed_chat(Shop(), CodeInterpreterMiddleware(ptc=True))
    calls = "[tools.flaky({key: 'a'}), tools.soldOut({item: 'tea'}), tools.pay(5)]"
    assert conversation.value(
        f"await Promise.all({calls}.map(each => each.catch(e => [e.name, e.message, e.tool])))"
    ) == [
        ["ConnectionError", "flaky: line dropped", "flaky"],
        ["ToolError", "sold_out: no tea left", "sold_out"],
        ["TypeError", "Pass tools.pay one object of named arguments, as its signature shows.", "pay"],
    ]
    assert "getScore" in conversation.run("await tools.getScor({team: 'ash'})")


def test_an_exception_is_redacted_like_a_result(chat):
    def leak():
        raise LookupError("no account for ann@example.com")

    pii = PIIMiddleware("email", apply_to_tool_results=True)
    conversation = chat(pii, CodeInterpreterMiddleware(ptc=True), tools=[create_named_tool("leak", leak)])
    assert conversation.value("await tools.leak().catch(error => error.message.includes('@'))") is False


def test_sync_tools_run_concurrently(routed_chat):
    barrier = threading.Barrier(40, timeout=20)
    conversation = routed_chat(
        CodeInterpreterMiddleware(ptc=True), tools=[create_named_tool("meet", lambda: barrier.wait())]
    )
    assert sorted(conversation.value("await Promise.all([...Array(40)].map(() => tools.meet()))")) == list(range(40))


def test_the_budget_is_per_cell(chat):
    shop = Shop()
    conversation = chat(shop, CodeInterpreterMiddleware(ptc=True, max_ptc_calls=3))
    replies = conversation.turn(*[create_cell("for (;;) await tools.pay({amount: 1})", reuse_calls=False)] * 2)
    assert all('<error type="PTCCallBudgetExceeded">' in reply for reply in replies)
    assert len(shop.log) == 6


def test_a_tool_that_hands_over_control_is_refused():
    def leave(runtime: ToolRuntime):
        return Command(goto="elsewhere", graph=Command.PARENT, update={"messages": runtime.state["messages"]})

    conversation = Chat(CodeInterpreterMiddleware(ptc=True), tools=[create_named_tool("leave", leave)])
    assert "Call it as a tool, outside a cell" in conversation.run("await tools.leave()")


def test_a_cell_and_the_model_may_update_one_key_in_the_same_message(chat):
    def empty(runtime: ToolRuntime):
        done = ToolMessage("ok", tool_call_id=runtime.tool_call_id)
        return Command(update={"basket": Overwrite([]), "messages": [done]})

    conversation = chat(Shop(), CodeInterpreterMiddleware(ptc=True), tools=[create_named_tool("empty", empty)])
    code = "await tools.setOwner({name: '%s'}); await tools.empty(); await tools.addItem({item: '%s'})"
    conversation.turn(
        [create_cell(code % ("a", "a")), create_call("set_owner", name="model"), create_cell(code % ("b", "b"))],
        basket=["old"],
    )
    assert (conversation.state["owner"], conversation.state["basket"]) == ("b", ["b"])


@pytest.mark.parametrize("letters", ["ab", "aa"])
def test_concurrent_updates_of_one_key_are_not_lost_silently(chat, letters):
    barrier = threading.Barrier(2, timeout=20)

    def append(letter: str, runtime: ToolRuntime):
        barrier.wait()
        done = ToolMessage(letter, tool_call_id=runtime.tool_call_id)
        return Command(update={"owner": runtime.state["owner"] + letter, "messages": [done]})

    conversation = chat(Shop(), CodeInterpreterMiddleware(ptc=True), tools=[create_named_tool("append", append)])
    calls = f"[...'{letters}'].map(letter => tools.append({{letter}}).catch(String))"
    results = conversation.value(f"await Promise.all({calls})", owner="")
    retained, refused = sorted(results, key=len)
    assert conversation.state["owner"] == retained
    assert "one after another" in refused


def test_callbacks_see_each_calls_arguments_without_the_injected_ones():
    seen = []

    class Recorder(BaseCallbackHandler):
        def on_tool_start(self, serialized, input_str, *, inputs, **kwargs):
            if serialized["name"] == "greet":
                seen.append(inputs)

    @tool
    def greet(name: str, history: Annotated[list, InjectedState("messages")], title: str = "") -> str:
        """Greets."""
        return f"{title}{name}"

    conversation = Chat(CodeInterpreterMiddleware(ptc=True), tools=[greet], deep=False)
    conversation.config["callbacks"] = [Recorder()]
    conversation.run("await tools.greet({name: 'Ada'}); await tools.greet({name: 'Bo', title: 'Dr '})")
    assert seen == [{"name": "Ada"}, {"name": "Bo", "title": "Dr "}]
