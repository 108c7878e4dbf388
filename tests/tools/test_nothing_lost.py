"""Arguments and results that could lose a part on their way, with no error."""

import json
import sqlite3
from typing import Annotated, Any

import numpy
import pandas
import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_tool_call
from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool
from pydantic import AliasChoices, AliasPath, BaseModel, Field, PlainSerializer

from jsrepl import CodeInterpreterMiddleware, ReplSession
from jsrepl.runtime.tools import exact_json
from jsrepl.runtime.tools.mcp import extract_mcp_value
from jsrepl.runtime.tools.values import NotDataError
from support.agents import Chat, create_edit, create_input, extract_result_text
from support.hard_schemas import create_object_schema
from support.scripted import create_cell


def create_named_tool(name, function, **options):
    return StructuredTool.from_function(function, name=name, description="A tool.", **options)


def create_chat(tools, *middleware):
    return Chat(*middleware, CodeInterpreterMiddleware(ptc=True), tools=tools, deep=False)


class Total(BaseModel):
    cents: Annotated[int, PlainSerializer(str, when_used="json")] = 1
    count: Any = numpy.int64(3)


def fetch_sqlite_rows():
    connection = sqlite3.connect(":memory:")
    connection.row_factory = sqlite3.Row
    rows = connection.execute("select 1 as id, 'a' as name").fetchall()
    connection.close()
    return rows


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (pandas.DataFrame({"q": {1007: 5, 7: 6}}).rename_axis("id"), [{"id": 1007, "q": 5}, {"id": 7, "q": 6}]),
        (pandas.DataFrame({"q": {1042: 5, 2077: 9}}), [{"index": 1042, "q": 5}, {"index": 2077, "q": 9}]),
        (pandas.DataFrame({"q": {0: 5, 1: 9}}), [{"q": 5}, {"q": 9}]),
        (pandas.DataFrame({"q": [6, 5]}).sort_values("q"), [{"index": 1, "q": 5}, {"index": 0, "q": 6}]),
        (pandas.concat([pandas.DataFrame({"q": [1]})] * 2), [{"index": 0, "q": 1}] * 2),
        (pandas.Series([6, 5], name="q"), [6, 5]),
        (pandas.Series({1042: 5, 2077: 9}, name="q"), {"1042": 5, "2077": 9}),
        (pandas.Series([5, 6], name="q").nlargest(2), [{"index": 1, "q": 6}, {"index": 0, "q": 5}]),
        (pandas.Series({2020: 1, 2021: 2}), {"2020": 1, "2021": 2}),
        (pandas.Series([7, 7, None]).value_counts(), {"7": 2}),
        ([numpy.timedelta64(-3, "M"), numpy.timedelta64(1, "Y")], ["-P3M", "P1Y"]),
        ([pandas.Timedelta(1), numpy.timedelta64(-1500, "ns")], ["PT0.000000001S", "-PT0.000001500S"]),
        (fetch_sqlite_rows(), [{"id": 1, "name": "a"}]),
        (Total(), {"cents": "1", "count": 3}),
        ({1: {1: 'a"1": 2'}, "2": None}, {"1": {"1": 'a"1": 2'}, "2": None}),
    ],
)
def test_results(value, expected):
    assert exact_json.loads(exact_json.dumps(value)) == expected


@pytest.mark.parametrize("copies", [1, 2000])
@pytest.mark.parametrize("member", [0, 0.5])
@pytest.mark.parametrize("key", [1, -1.5, 1e22, None, True, False, float("nan"), float("inf"), float("-inf")])
def test_keys_that_would_collide_are_an_error(key, member, copies):
    with pytest.raises(NotDataError, match="twice"):
        exact_json.dumps([{key: member, json.dumps(key): member} for _ in range(copies)])


@pytest.mark.parametrize("member", [0, 0.5])
def test_a_value_that_holds_itself_many_times_is_refused(member):
    value = [member] * 32
    value[16:] = [value] * 1000
    with pytest.raises(NotDataError, match="holds itself"):
        exact_json.dumps(value)


def test_an_integer_too_long_to_write_says_that_the_call_ran():
    with ReplSession(tools={"huge": lambda: 10**5000}) as session:
        assert session.eval("await tools.huge().catch(error => error.ran)").value is True


def test_an_image_beside_structured_content_is_kept_once():
    image = {"type": "image", "base64": "QQ==", "mime_type": "image/png"}
    blocks = [{**image, "id": "a"}]
    assert extract_mcp_value({"width": 1}, blocks) == {"width": 1, "_media": [image]}
    assert extract_mcp_value({"result": 1}, blocks) == {"result": 1, "_media": [image]}
    assert extract_mcp_value({"content": [{"data": "QQ=="}]}, blocks) == {"content": [{"data": "QQ=="}]}


class Full(BaseModel):
    order_id: str


class Partial(Full):
    cents: int = Field(gt=0)


def refund(refunds: list[Full | Partial]):
    return [type(refund).__name__ for refund in refunds]


def test_a_key_is_not_dropped_to_fit_another_model_of_a_union():
    calls = "await Promise.all([5, 1.5, -1].map(cents => {}.catch(error => [error.ran, /cents/.test(error.message)])))"
    code = calls.format("tools.refund({refunds: [{order_id: 'a'}, {order_id: 'b', cents}]})")
    with ReplSession(tools=[refund]) as session:
        in_session = session.eval(code).value
    in_agent = create_chat([create_named_tool("refund", refund)]).value(code)
    assert in_session == in_agent == [["Full", "Partial"], [False, True], [False, True]]


@pytest.mark.parametrize(
    ("alias", "right"), [(AliasChoices("dry", "dryRun"), "{dry: true}"), (AliasPath("flags", 0), "{flags: [true]}")]
)
def test_a_name_that_a_field_does_not_read_is_refused(alias, right):
    class Arguments(BaseModel):
        dry_run: bool = Field(False, validation_alias=alias)

    conversation = create_chat([create_named_tool("pay", lambda dry_run: dry_run, args_schema=Arguments)])
    assert "Unknown key `dry_run`" in conversation.run("await tools.pay({dry_run: true})")
    assert conversation.value(f"await tools.pay({right})") is True


def test_strings_become_what_a_json_schema_asks_for():
    number, either = {"type": "integer"}, {"type": ["number", "string"]}
    schema = create_object_schema(n={"type": "array", "items": number}, sure={"type": "boolean"}, zip=either, free={})
    conversation = create_chat([create_named_tool("echo", lambda **raw_arguments: raw_arguments, args_schema=schema)])
    arguments = "{n: ['12'], sure: 'false', zip: '01', free: '1'}"
    assert conversation.value(f"await tools.echo({arguments})") == {"n": [12], "sure": False, "zip": "01", "free": "1"}


async def test_nan_does_not_reach_an_mcp_server_as_null():
    server = pytest.importorskip("fastmcp").FastMCP("shop")
    from langchain.mcp import MCPAdapter

    @server.tool
    def pay_back(amount: float | None = None) -> str:
        return "all of it" if amount is None else "some"

    async with MCPAdapter(server) as adapter:
        conversation = create_chat(await adapter.list_tools())
        code = "await tools.payBack({amount: undefined / 2}).catch(String)"
        output = await conversation.agent.ainvoke(create_input(create_cell(code)), conversation.config)
    assert "did not run. `amount` is NaN" in extract_result_text(output["messages"][2].text)


@pytest.mark.parametrize("interrupt_mode", ["batched", "per_call"])
@pytest.mark.parametrize(("key", "expected"), [("dryRun", "Did you mean `dry_run`?"), ("dry_run", "ann True")])
def test_a_reviewers_edit_is_checked_for_unknown_keys(interrupt_mode, key, expected):
    def pay(user: str, dry_run: bool = False):
        return f"{user} {dry_run}"

    review = HumanInTheLoopMiddleware({"pay": True}, interrupt_mode=interrupt_mode)
    conversation = create_chat([create_named_tool("pay", pay)], review)
    conversation.run("await tools.pay({user: 'bob'})")
    decide = conversation.decide if interrupt_mode == "batched" else conversation.resume
    assert expected in decide(create_edit("pay", user="ann", **{key: True}))[0]


@pytest.mark.parametrize("value", ["3.10", '{"a": 1}', "null", {"a": 1}, b"\xff", {"data": b"a"}])
def test_a_cached_result_is_the_same_as_the_first(value):
    retained = []

    @wrap_tool_call
    def cache(request, handler):
        if request.tool_call["name"] == "js_eval":
            return handler(request)
        if not retained:
            retained.append(handler(request))
            return retained[0]
        return ToolMessage(retained[0].content, tool_call_id=request.tool_call["id"])

    conversation = create_chat([create_named_tool(f"get_{type(value).__name__}", lambda: value)], cache)
    call = f"await tools.get{type(value).__name__.title()}()"
    first, second = conversation.value(f"[{call}, {call}]")
    assert first == second


def create_caching_chat(value, cached_messages):
    @wrap_tool_call
    def cache(request, handler):
        if request.tool_call["name"] == "js_eval":
            return handler(request)
        if not cached_messages:
            cached_messages.append(handler(request))
        return cached_messages[0].model_copy(update={"tool_call_id": request.tool_call["id"]})

    return create_chat([create_named_tool("get", lambda: value)], cache)


def test_a_cached_message_keeps_its_type_in_later_cells():
    conversation = create_caching_chat("42", [])
    assert [conversation.value("[await tools.get() + 1]") for _ in range(2)] == [["421"]] * 2


def test_another_conversation_does_not_change_the_type_of_a_cached_result():
    conversation = create_caching_chat(None, [ToolMessage("42", tool_call_id="")])
    assert conversation.value("[await tools.get() + 1]") == [43]
    assert create_caching_chat("42", []).value("[await tools.get() + 1]") == ["421"]
    assert conversation.value("[await tools.get() + 1]") == [43]


@pytest.mark.parametrize("schema", [{}, {"type": "object"}])
def test_a_schema_without_properties_passes_any_key_to_its_tool(schema):
    tool = StructuredTool(name="echo", description="", args_schema=schema, func=lambda **arguments: arguments)
    assert create_chat([tool]).value("await tools.echo({a: {b: 1}})") == {"a": {"b": 1}}


def test_a_stand_in_for_an_optional_string_is_not_parsed():
    def version() -> str | None: ...

    results = iter(["3.10", "null"])

    @wrap_tool_call
    def stand_in(request, handler):
        is_ours = request.tool_call["name"] == "js_eval"
        return handler(request) if is_ours else ToolMessage(next(results), tool_call_id=request.tool_call["id"])

    conversation = create_chat([create_named_tool("version", version)], stand_in)
    assert conversation.value("[await tools.version(), await tools.version()]") == ["3.10", None]
