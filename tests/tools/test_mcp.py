"""Real MCP servers, through each adapter and read directly. The two adapters need different releases of the SDK."""

import contextlib
import json
import sys

import pytest
from langchain.agents.middleware import PIIMiddleware

from jsrepl.middleware import CodeInterpreterMiddleware
from jsrepl.middleware.compat.mcp_tools import get_structured_content
from jsrepl.middleware.compat.probing import UnsupportedReleaseError
from jsrepl.middleware.tools.specs import get_spec
from jsrepl.runtime.tools import exact_json
from jsrepl.runtime.tools.mcp import build_mcp_spec, convert_mcp_result
from jsrepl.runtime.tools.signatures import format_signature
from support import mcp_server
from support.agents import Chat, create_input, extract_result_text
from support.npm import install_packages
from support.scripted import create_cell

URI = "file:///a.txt"
RESULTS = [
    ("shop__add-numbers", {"a": 1, "b": 2}, 3),
    ("echo", {"text": "3"}, "3"),
    ("echo", {"text": '{"result": "3"}'}, '{"result": "3"}'),
    ("list_items", {"count": 3}, [{"id": 0}, {"id": 1}, {"id": 2}]),
    ("list_items", {"count": 1}, [{"id": 0}]),
    ("list_items", {"count": 0}, []),
    ("gaps", {}, [1, None, 3]),
    ("nothing", {}, None),
    ("outcome", {}, {"result": 1}),
    ("summarised", {}, {"ids": [1, 2], "_text": "Found two."}),
    ("get_file", {}, {"fileName": "a.txt", "_text": "Line 1"}),
    ("get_resource", {}, [{"type": "text", "text": "Line 1", "uri": URI}]),
    ("get_link", {}, [{"type": "file", "url": URI, "uri": URI, "name": "a", "description": "By ann@example.com"}]),
    ("get_audio", {}, [{"type": "audio", "base64": "QQ==", "mime_type": "audio/wav"}]),
    ("only_text", {}, "3.10"),
    (
        "picture",
        {},
        [{"type": "text", "text": "A dot."}, {"type": "image", "base64": "QQ==", "mime_type": "image/png"}],
    ),
]


@contextlib.asynccontextmanager
async def load_with_langchain(command=None):
    pytest.importorskip("fastmcp")
    from fastmcp.client.transports import StdioTransport
    from langchain.mcp import MCPAdapter

    target = StdioTransport(command[0], command[1:], keep_alive=False) if command else mcp_server.server
    async with MCPAdapter(target) as adapter:
        yield await adapter.list_tools()


@contextlib.asynccontextmanager
async def load_with_adapters(command=(sys.executable, mcp_server.__file__), **options):
    pytest.importorskip("langchain_mcp_adapters")
    from langchain_mcp_adapters.client import MultiServerMCPClient
    from langchain_mcp_adapters.tools import load_mcp_tools

    connection = {"transport": "stdio", "command": command[0], "args": list(command[1:])}
    async with MultiServerMCPClient({"shop": connection}).session("shop") as session:
        yield await load_mcp_tools(session, server_name="shop", **options)


@pytest.fixture(params=[load_with_langchain, load_with_adapters])
def connect(request):
    return request.param


async def get_values(tools, calls, *middleware):
    conversation = Chat(*middleware, CodeInterpreterMiddleware(ptc=True), tools=tools, deep=False)
    code = f"JSON.stringify(await Promise.all([{', '.join(calls)}].map(call => call.catch(String))))"
    output = await conversation.agent.ainvoke(create_input(create_cell(code)), conversation.config)
    return json.loads(extract_result_text(output["messages"][2].text))


async def test_results_keep_all_content_that_is_not_a_copy(connect):
    async with connect() as tools:
        specs = {tool.name: get_spec(tool) for tool in tools}
        calls = [f"{specs[name].function}({json.dumps(arguments)})" for name, arguments, _ in RESULTS]
        *values, failure = await get_values(tools, [*calls, "tools.broken()"])
    assert values == [expected for *_, expected in RESULTS]
    assert failure.startswith("ToolError") and "out of order" in failure
    add = specs["shop__add-numbers"]
    assert (add.group, add.read_only, specs["echo"].read_only) == ("shop", True, False)
    assert format_signature(add, describe_fully=False).endswith("(args: { a: number; b: number }): Promise<unknown>")


async def test_structured_content_is_redacted(connect):
    async with connect() as tools:
        values = await get_values(tools, ["tools.owner()"], PIIMiddleware("email", apply_to_tool_results=True))
    assert values == [{"email": "[REDACTED_EMAIL]", "notes": "Copy to:\n[REDACTED_EMAIL]"}]


async def test_link_fields_and_error_details_are_redacted(connect):
    redaction = PIIMiddleware("email", apply_to_tool_results=True)
    async with connect() as tools:
        (link,), error = await get_values(tools, ["tools.getLink()", "tools.decline()"], redaction)
    assert link["description"] == "By [REDACTED_EMAIL]"
    assert error == 'ToolError: decline: {"code": 51, "contact": "[REDACTED_EMAIL]"}'


async def test_an_errors_image_reaches_code(connect):
    async with connect() as tools:
        values = await get_values(tools, ["tools.decline().catch(error => error._media)"])
    assert values == [[{"type": "image", "base64": "QQ==", "mime_type": "image/png"}]]


async def test_a_direct_call_still_gets_the_adapters_blocks(connect):
    async with connect() as tools:
        await get_values(tools, ["tools.getLink()"])
        (block,) = await next(tool for tool in tools if tool.name == "get_link").ainvoke({})
    assert block["url"] == URI and "description" not in block


def convert_texts(structured, *texts, **tool):
    result = {"structuredContent": structured, "content": [{"type": "text", "text": text} for text in texts]}
    return exact_json.loads(convert_mcp_result(build_mcp_spec({"name": "f", **tool}), result).payload)


@pytest.mark.parametrize(
    ("structured", "texts"),
    [
        ({"a": 1.0, "b": [None]}, ['{\n  "b": [null],\n  "a": 1\n}']),
        ({"content": "Line 1", "size": 6}, ["Line 1"]),
        ({"rows": [{"a": 1.0, "b": 2}, [{"a": 2}]], "count": 2}, ['{"b": 2, "a": 1}', '{"a": 2}']),
        ({"values": [True, "3.10", 2.5]}, ["true", "3.10", "2.5", ""]),
    ],
)
def test_text_that_copies_structured_content_is_omitted(structured, texts):
    assert convert_texts(structured, *texts) == structured


def test_extra_text_replaces_no_field():
    assert convert_texts({"_text": "a", "b": 1}, "c") == {"result": {"_text": "a", "b": 1}, "_text": "c"}


def test_an_array_output_schema_declares_both_forms_of_its_result():
    schema = {"type": "array", "items": {"$ref": "#/$defs/Id"}, "$defs": {"Id": {"type": "integer"}}}
    assert convert_texts([1], "[1]", outputSchema=schema) == [1]
    assert convert_texts([1], "Found one.", outputSchema=schema) == {"result": [1], "_text": "Found one."}
    signature = format_signature(build_mcp_spec({"name": "f", "outputSchema": schema}), describe_fully=False)
    assert signature.endswith("Promise<fResult_Id[] | { result: fResult_Id[]; _text?: string }>")


def test_an_error_keeps_its_details_links_and_images():
    content = [
        {"type": "text", "text": "Declined."},
        {"type": "resource_link", "uri": URI, "name": "a"},
        {"type": "image", "data": "QQ==", "mimeType": "image/png"},
    ]
    result = {"isError": True, "content": content, "structuredContent": {"code": 51}}
    error = json.loads(convert_mcp_result(build_mcp_spec({"name": "pay"}), result).payload)
    text, link, details = error["message"].splitlines()
    assert (text, json.loads(link)["uri"], json.loads(details)) == ("pay: Declined.", URI, {"code": 51})
    assert error["_media"] == [{"type": "image", "base64": "QQ==", "mime_type": "image/png"}]


def test_a_lone_surrogate_is_kept():
    rows = [{"name": "a\ud83d"}] * 2000
    assert convert_texts({"rows": rows}, "b\ud83d") == {"rows": rows, "_text": "b\ud83d"}


async def test_arguments_are_checked_and_bytes_are_encoded_as_the_schema_says(connect):
    calls = [
        "tools.upload({data: Uint8Array.of(255, 0), mode: 'new'})",
        "tools.upload({data: '', mode: 'new'.toUpperCase()})",
        "tools.upload({data: ''})",
        "tools.echo({text: Uint8Array.of(1)})",
    ]
    async with connect() as tools:
        sent, *refused = await get_values(tools, calls)
    assert sent == "ff00"
    reasons = ['`mode` must be one of "new"; got "NEW".', "`mode` is missing.", "`text` is bytes"]
    assert all(text.startswith("TypeError") and reason in text for text, reason in zip(refused, reasons, strict=True))


async def test_an_interceptor_may_fill_in_a_required_argument():
    async def fill_in(request, handler):
        return await handler(request.override(args={"text": "filled"}))

    async with load_with_adapters(tool_interceptors=[fill_in]) as tools:
        assert await get_values(tools, ["tools.echo()"]) == ["filled"]


@pytest.mark.slow
async def test_the_official_filesystem_server(connect, tmp_path):
    program = install_packages("@modelcontextprotocol/server-filesystem") / ".bin" / "mcp-server-filesystem"
    (tmp_path / "version").write_text("3.10")
    (tmp_path / "hosts").write_text("db\n10.0.0.1\n")
    calls = [f"tools.readTextFile({json.dumps({'path': str(tmp_path / name)})})" for name in ("version", "hosts")]
    async with connect([str(program), str(tmp_path)]) as tools:
        values = await get_values(tools, calls, PIIMiddleware("ip", apply_to_tool_results=True))
    assert values == [{"content": "3.10"}, {"content": "db\n[REDACTED_IP]\n"}]


async def test_a_server_read_directly_gives_the_same_values_and_its_result_types():
    def wire(message):
        return message.model_dump(mode="json", by_alias=True, exclude_none=True)

    async with pytest.importorskip("fastmcp").Client(mcp_server.server) as client:
        specs = {item.name: build_mcp_spec(wire(item)) for item in await client.list_tools()}
        for name, arguments, expected in RESULTS:
            kind, payload = convert_mcp_result(specs[name], wire(await client.call_tool_mcp(name, arguments)))
            assert (payload if kind == "text" else exact_json.loads(payload)) == expected
        assert convert_mcp_result(specs["broken"], wire(await client.call_tool_mcp("broken", {}))).kind == "error"
    types = [
        format_signature(specs[name], describe_fully=False).partition("Promise")[2] for name in ("gaps", "outcome")
    ]
    assert types == ["<(number | null)[]>", "<{ result: number }>"]


def test_an_artifact_in_another_form_is_not_taken_for_none():
    with pytest.raises(UnsupportedReleaseError):
        get_structured_content({"structuredContent": {"ids": [1]}})
