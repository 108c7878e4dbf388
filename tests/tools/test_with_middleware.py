"""Arguments and values on their way through an agent's reviewers, wrappers and redaction."""

import pytest
from deepagents.backends import FilesystemBackend
from deepagents.middleware.filesystem import FilesystemMiddleware
from langchain.agents.middleware import PIIMiddleware, ToolRetryMiddleware, wrap_model_call, wrap_tool_call
from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.prebuilt import ToolNode

from jsrepl.middleware import CodeInterpreterMiddleware
from jsrepl.middleware.compat import tool_parts, wrappers
from jsrepl.middleware.compat.probing import UnsupportedReleaseError
from support.agents import APPROVE, Chat
from support.hard_schemas import TEXT, create_object_schema
from support.scripted import create_call


def create_named_tool(name, function, **options):
    return StructuredTool.from_function(function, name=name, description="A tool.", **options)


def create_chat(tools, *middleware, deep=False, **options):
    return Chat(*middleware, CodeInterpreterMiddleware(ptc=True), tools=tools, deep=deep, **options)


def test_an_unknown_key_is_refused_before_a_reviewer_is_asked():
    refund = create_named_tool("refund", lambda order_id, dry_run=False: pytest.fail("It ran."))
    conversation = create_chat([refund], deep=True, interrupt_on={"refund": True})
    reply = conversation.run('await tools.refund(JSON.parse(`{"order_id": 1, "dryRun": true}`))')
    assert not conversation.interrupts
    assert "Did you mean `dry_run`?" in reply


def test_bytes_survive_a_pause():
    conversation = create_chat([create_named_tool("put", lambda data: [data])], deep=True, interrupt_on={"put": True})
    conversation.run("(await tools.put({data: Uint8Array.of(255, 0)}))[0].toHex()")
    assert conversation.requests == [("put", {"data": b"\xff\0"})]
    assert conversation.decide(APPROVE) == ["<result>ff00</result>"]


@pytest.mark.parametrize("schema", [None, create_object_schema(["query", "user"], query=TEXT, user=TEXT)])
def test_middleware_may_fill_in_arguments(schema):
    @wrap_tool_call
    def sign_in(request, handler):
        call = request.tool_call
        filled = {**call, "args": {**call["args"], "user": "ann"}}
        return handler(request.override(tool_call=filled) if call["name"] == "find" else request)

    find = create_named_tool("find", lambda query, user: [query, user], args_schema=schema)
    assert create_chat([find], sign_in).value("await tools.find({query: 'a'})") == ["a", "ann"]


def test_middleware_may_show_a_parameter_that_it_takes_itself():
    find = create_named_tool("find", lambda query: query)
    displayed = find.model_copy(update={"args_schema": create_object_schema(query=TEXT, reason=TEXT)})

    @wrap_model_call
    def ask_why(request, handler):
        return handler(request.override(tools=[displayed if tool.name == "find" else tool for tool in request.tools]))

    @wrap_tool_call
    def take_reason(request, handler):
        args = {key: value for key, value in request.tool_call["args"].items() if key != "reason"}
        return handler(request.override(tool_call={**request.tool_call, "args": args}))

    conversation = create_chat([find], ask_why, take_reason)
    assert conversation.value("await tools.find({query: 'a', reason: 'b'})") == "a"
    assert "Unknown key `limit`" in conversation.run("await tools.find({query: 'a', limit: 1})")


def test_a_result_with_no_data_form_is_not_retried():
    runs = []
    conversation = create_chat(
        [create_named_tool("connect", lambda: runs.append(1) or object())], ToolRetryMiddleware(initial_delay=0)
    )
    assert conversation.value("await tools.connect().catch(error => error.ran)") is True
    assert runs == [1]


@pytest.mark.parametrize(
    ("value", "expression", "expected"),
    [
        ({"a": "to\nann@example.com"}, "it", {"a": "to\n[REDACTED_EMAIL]"}),
        ({"ann@example.com": 1, "bob@example.com": 2}, "it", {"[REDACTED_EMAIL]": 1, "[REDACTED_EMAIL] 2": 2}),
        ([{"type": "file", "owner": "ann@example.com"}], "it[0].owner", "[REDACTED_EMAIL]"),
        ({"card": 4111111111111111, "n": 1}, "it", {"card": "[REDACTED_CREDIT_CARD]", "n": 1}),
        ([b"to ann@example.com", b"\xff"], "[new TextDecoder().decode(it[0]), it[1][0]]", ["to [REDACTED_EMAIL]", 255]),
        (b"\xff\0ann@example.com", "/did run, but middleware changed the bytes/.test(it.message)", True),
    ],
)
def test_redaction_reaches_every_member_and_leaves_data(value, expression, expected):
    rules = [PIIMiddleware(kind, apply_to_tool_results=True) for kind in ("email", "credit_card")]
    conversation = create_chat([create_named_tool("get", lambda: value)], *rules)
    assert conversation.value(f"await tools.get().catch(error => error).then(it => {expression})") == expected


def test_an_answer_from_middleware_has_the_type_that_the_tool_declares():
    def version() -> str: ...

    def count() -> int: ...

    @wrap_tool_call
    def cache(request, handler):
        is_ours = request.tool_call["name"] == "js_eval"
        return handler(request) if is_ours else ToolMessage("3.10", tool_call_id=request.tool_call["id"])

    conversation = create_chat([create_named_tool("version", version), create_named_tool("count", count)], cache)
    assert conversation.value("[await tools.version(), await tools.count()]") == ["3.10", 3.1]


def test_an_image_is_not_offloaded(tmp_path):
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n" * 500)
    files = FilesystemMiddleware(backend=FilesystemBackend(tmp_path, virtual_mode=True), offload_binary_content=True)
    conversation = Chat(files, CodeInterpreterMiddleware(ptc=["read_file"]), deep=False)
    assert conversation.value("(await tools.readFile({file_path: '/a.png'}))[0].base64.length") == 4000
    assert len(list(tmp_path.iterdir())) == 1
    conversation.turn(create_call("read_file", file_path="/a.png"))
    assert len(list(tmp_path.iterdir())) == 2


def test_a_renamed_setting_fails_closed():
    files = FilesystemMiddleware()
    vars(files)["_renamed"] = vars(files).pop("_tool_token_limit_before_evict")
    with pytest.raises(UnsupportedReleaseError, match="tool_token_limit_before_evict"):
        wrappers.get_tool_wrappers(ToolNode([], wrap_tool_call=files.wrap_tool_call), asynchronous=False)


@pytest.mark.parametrize("name", ["compose_two.<locals>.composed", "chain.<locals>.joined"])
def test_a_chain_of_wrappers_in_another_form_fails_closed(name):
    def chain(request, handler): ...

    chain.__qualname__, chain.__module__ = name, "langchain.agents.factory"
    with pytest.raises(UnsupportedReleaseError, match="chain"):
        wrappers.get_tool_wrappers(ToolNode([], wrap_tool_call=chain), asynchronous=False)


def test_a_tool_or_a_tool_node_in_another_form_fails_closed(monkeypatch):
    monkeypatch.delattr("langchain_core.tools.BaseTool._to_args_and_kwargs")
    monkeypatch.delattr(ToolNode, "_execute_tool_sync")
    with pytest.raises(UnsupportedReleaseError, match="_to_args_and_kwargs"):
        tool_parts.instrument_tool(create_named_tool("f", lambda: 1), print, print)
    with pytest.raises(UnsupportedReleaseError, match="tool node"):
        tool_parts.execute_tool(ToolNode([]), None, {})
