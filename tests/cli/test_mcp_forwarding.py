"""What passes through `jsrepl mcp` besides calls, and what it does about irregular servers."""

import asyncio
import json
import re
import sys
from pathlib import Path

import psutil
import pytest

types = pytest.importorskip("mcp.types")

from jsrepl.cli.mcp import client as client_module  # noqa: E402

BOTH_GENERATIONS = pytest.mark.parametrize("mode", ["auto", pytest.param("legacy", marks=pytest.mark.slow)])
URL_REQUEST = {"mode": "url", "message": "Sign in", "url": "https://example.invalid/", "elicitationId": "e1"}


async def test_irregular_tools_and_results(open_client, raw_entry):
    tools = [
        {"name": "empty", "inputSchema": {}},
        {"name": "absent"},
        {"name": "union", "inputSchema": {"anyOf": [{"type": "object", "properties": {"a": {"type": "number"}}}]}},
        {"name": "php", "inputSchema": {"type": "object", "properties": []}, "annotations": [], "description": None},
        {"name": "rows", "inputSchema": {"type": "object"}, "outputSchema": {"type": "array"}},
        {"name": "deep", "inputSchema": json.loads('{"not":' * 210 + "{}" + "}" * 210)},
        {"description": "It has no name."},
        *("get-user", "get_user", "a_log", "cut"),
    ]
    results = {
        "rows": {"structuredContent": [1, None]},
        "cut": {"content": [{"type": "text", "text": "\ud83d 😀 \\ud83d"}]},
    }
    async with open_client({"a": raw_entry(*tools, results=results, exit_on="server/discover")}, yes=True) as client:
        cell = "[await tools.aEmpty(), await tools.aAbsent(), await tools.aUnion({a: 1}), await tools.aPhp()].join()"
        assert await client.run(cell) == "<result>empty,absent,union,php</result>"
        assert await client.run("JSON.stringify(await tools.aRows())") == "<result>[1,null]</result>"
        assert await client.run("await tools.aCut()") == "<result>\ufffd 😀 \\ud83d</result>"
        assert "It ran, but its result is not valid" in await client.run("await tools.aLog({result: {content: 'x'}})")
        assert "lone surrogate" in await client.run("await tools.aLog({text: '😀'[0]})")
        cell = "const found = await jsrepl.search('get user', {limit: 2}); found.map(tool => tool.name).join(' ')"
        calls = ", ".join(f"await {name}()" for name in re.findall(r"tools\.\w+", await client.run(cell)))
        assert await client.run(f"[{calls}].sort().join()") == "<result>get-user,get_user</result>"


async def test_irregular_cursors(open_client, raw_entry):
    servers = {
        "repeats": raw_entry(pages={"first": ["x", "next"], "next": ["y", "next"]}),
        "ends": raw_entry(pages={"first": ["x", "next"], "next": ["y", ""]}),
        "continues": raw_entry(pages={"first": ["x", ""], "": ["y", None]}),
    }
    async with open_client(servers) as client:
        assert [list(upstream.catalog.tools) for upstream in client.gateway.upstreams] == [["x", "y"]] * 3


async def test_a_crashed_server_restarts_with_backoff(open_client, raw_entry, read_calls, wait_until, monkeypatch):
    monkeypatch.setattr("jsrepl.runtime.toolsets.mcp.upstream._MAX_BACKOFF_WAIT_SECONDS", 0)
    async with open_client({"a": raw_entry("pay", "get_x")}, yes=True) as client:
        pid = re.search(r"\d+", await client.run("await tools.aGetX({attribute: 'pid'})"))[0]
        psutil.Process(int(pid)).kill()
        await wait_until(lambda: client.gateway.upstreams[0].failure)
        reply = await client.run("await tools.aPay()")
        assert "may have lost its state" in reply
        assert reply.endswith("<result>pay</result>")
        assert "1 may or may not have happened" in await client.run("await tools.aPay({crash: true})")
        cell = "await tools.aGetX({crash: true}).catch(() => {}); await tools.aGetX()"
        assert re.search("It did not run.*Try again in 1 s", await client.run(cell))
    assert read_calls() == ["get_x", "pay", "pay", "get_x"]


@BOTH_GENERATIONS
async def test_late_servers_and_new_tools_are_announced(open_client, raw_entry, tmp_path, wait_until, mode):
    messages = []

    async def record_message(message):
        messages.append(message)

    servers = {"late": raw_entry("get_x", wait_for=str(tmp_path / "ready"))}
    async with open_client(servers, first_wait_seconds=0, mode=mode, message_handler=record_message) as client:
        assert "late (starting)" in (await client.list_tools()).tools[0].description
        assert "still starting" in await client.run("1")
        if mode == "auto":
            async with client.listen(tools_list_changed=True) as events:
                (tmp_path / "ready").touch()
                await anext(aiter(events))
        else:
            (tmp_path / "ready").touch()
        await wait_until(lambda: any(isinstance(message, types.ToolListChangedNotification) for message in messages))
        assert "lateGetX" in (await client.list_tools()).tools[0].description
        await client.run("await tools.lateGetX({add: 'get_y'})")
        assert await client.run("await tools.lateGetY()") == "<result>get_y</result>"


@BOTH_GENERATIONS
async def test_requests_and_progress_reach_the_client(open_client, raw_entry, wait_until, monkeypatch, mode):
    monkeypatch.setattr(client_module, "_ROOTS_SETTLING_SECONDS", 0)
    questions, reports = [], []

    async def answer_question(context, params):
        questions.append((params.mode, params.message))
        return types.ElicitResult(action="accept", content={"name": "Ada"} if params.mode == "form" else None)

    async def list_roots(context):
        return types.ListRootsResult(roots=[types.Root(uri="file:///project")])

    async def sample_message(context, params):
        return types.CreateMessageResult(role="assistant", content=types.TextContent(text="sampled"), model="m")

    async def record_progress(*report):
        reports.append(report)

    def build_call(method, params, **request_id):
        return f"await tools.aGetX({json.dumps({'send': [{'method': method, 'params': params, **request_id}]})})"

    callbacks = {"elicitation_callback": answer_question, "list_roots_callback": list_roots}
    async with open_client(
        {"a": raw_entry("get_x")}, mode=mode, sampling_callback=sample_message, **callbacks
    ) as client:
        assert "file:///project" in await client.run("await tools.aGetX({attribute: 'roots'})")
        form = {"message": "Name?", "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}}}
        assert '"name": "Ada"' in await client.run(build_call("elicitation/create", form, id=1))
        assert '"accept"' in await client.run(build_call("elicitation/create", URL_REQUEST, id=2))
        error = {"error": {"code": -32042, "message": "Sign in", "data": {"elicitations": [URL_REQUEST]}}}
        assert "Call it again when" in await client.run(f"await tools.aGetX({{result: {json.dumps(error)}}})")
        assert questions == [
            ("form", "The MCP server 'a' asks: Name?"),
            *[("url", "The MCP server 'a' asks: Sign in")] * 2,
        ]
        assert "sampled" in await client.run(
            build_call("sampling/createMessage", {"messages": [], "maxTokens": 1}, id=3)
        )

        call = build_call("notifications/progress", {"progress": 3, "total": 10, "message": "rows"})
        await client.run(f"{call}; {call}; await tools.aGetX()", record_progress)
        await wait_until(lambda: len(reports) == 2)
        assert reports == [(3, 10, "tools.aGetX: rows"), (3.001, None, "tools.aGetX: rows")]


async def test_prompts_and_resources(open_client, raw_entry):
    servers = {
        "a": raw_entry(label="a", resources=["doc://shared", "doc://a"]),
        "b": raw_entry(label="b", resources=["doc://shared"], templates=["row://{id}"]),
        "c": raw_entry(label="c", resources=["doc://c"], rules={"deny": ["*"]}),
    }
    async with open_client(servers) as client:
        assert [prompt.name for prompt in (await client.list_prompts()).prompts] == ["a_review", "b_review", "c_review"]
        assert (await client.get_prompt("b_review", {"topic": "x"})).messages[0].content.text == "review x"
        completed = await client.complete(types.PromptReference(name="a_review"), {"name": "topic", "value": "t"})
        assert completed.completion.values == ["review t"]
        for arguments, expected in [
            ("'doc://a'", "<result>a: doc://a</result>"),
            ("'row://7'", "<result>b: row://7</result>"),
            ("'doc://shared'", "Several servers have"),
            ("'doc://shared', {server: 'b'}", "<result>b: doc://shared</result>"),
            ("'doc://c'", "No server lists"),
            ("'doc://c', {server: 'c'}", "offers no resources"),
            ("", "row://{id}"),
        ]:
            assert expected in await client.run(f"await jsrepl.readResource({arguments})")


async def test_the_description_fits_and_refers_to_the_rest(open_client, raw_entry, tmp_path):
    tools = [
        {"name": f"operation_{index}", "description": "Long text. " * 40, "inputSchema": {}} for index in range(13)
    ]
    servers = {"a": raw_entry(*tools, instructions="Rule. " * 500 + "Last."), "b": raw_entry(instructions="Grams.")}
    async with open_client(servers, root=tmp_path) as client:
        description = (await client.list_tools()).tools[0].description
        assert max(len(description), len(client.instructions)) <= 2048
        assert len(re.findall(r"aOperation\d+", description)) == 13
        assert "The server 'b' says: Grams." in client.instructions
        guide, rest = re.findall(r'await jsrepl.readResource\("[^"]+"\)', description + client.instructions)
        assert "readFile(path" in await client.run(guide)
        assert (await client.run(rest)).endswith("Last.</result>")


async def test_the_state_file_outlives_the_gateway(open_client, raw_entry, read_calls, wait_until, tmp_path):
    options = {"servers": {"a": raw_entry("refund", "get_x")}, "yes": True, "state_file": tmp_path / "state.db"}
    async with open_client(**options) as client:
        await client.run("const total = 7")
        cell = asyncio.create_task(client.run("await tools.aRefund({id: 1}); await tools.aGetX({sleep: 0.2})"))
        await wait_until(lambda: "get_x" in read_calls())
        cell.cancel()
    async with open_client(**options) as client:
        reply = await client.run("total")
        assert "tools.aRefund: 1 finished" in reply
        assert reply.endswith("<result>7</result>")
        assert 'type="RepeatedCall"' in await client.run("await tools.aRefund({id: 1})")
        assert "<result>refund</result>" in await client.run("await tools.aRefund({id: 1})", reuse_calls=True)
    assert read_calls() == ["refund", "get_x"]


@pytest.mark.slow
@BOTH_GENERATIONS
async def test_a_server_of_the_2026_protocol(open_client, mode):
    async def answer_question(context, params):
        return types.ElicitResult(action="accept", content={"name": "Ada"})

    servers = {"depot": {"command": sys.executable, "args": [str(Path(__file__).with_name("depot_server.py"))]}}
    async with open_client(servers, yes=True, mode=mode, elicitation_callback=answer_question) as client:
        assert await client.run("await tools.depotAskName()") == "<result>Ada</result>"
        await client.run("await tools.depotAddTool()")
        assert await client.run("await tools.depotAdded({length: 2})") == "<result>xx</result>"
