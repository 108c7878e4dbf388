"""`jsrepl mcp` as a process, between real clients and real servers."""

import asyncio
import contextlib
import json
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from support.npm import install_packages

fastmcp = pytest.importorskip("fastmcp")

from fastmcp.client.elicitation import ElicitResult  # noqa: E402
from fastmcp.client.transports import StdioTransport  # noqa: E402

SHOP = {"command": sys.executable, "args": [str(Path(__file__).with_name("shop_server.py"))]}
COMMAND = [sys.executable, "-c", "from jsrepl.cli import main; main()", "mcp"]


class Person:
    """Gives `answer` to every question."""

    def __init__(self):
        self.questions, self.build_result = [], ElicitResult(action="accept", content={})

    async def __call__(self, message, *_):
        self.questions.append(message)
        return self.build_result


@pytest.fixture
def command(tmp_path):
    def command(servers, *flags):
        (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
        return [*COMMAND, "--config", str(tmp_path / "mcp.json"), *flags]

    return command


@contextlib.asynccontextmanager
async def connect_client(command, **options):
    async with fastmcp.Client(StdioTransport(command[0], command[1:], keep_alive=False), **options) as client:

        async def run(code):
            return (await client.call_tool_mcp("js_eval", {"code": code})).content[0].text

        client.run = run
        yield client


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_approvals(command, mode):
    person = Person()
    async with connect_client(command({"shop": SHOP}), mode=mode, elicitation_handler=person) as client:
        assert (client.protocol_version >= "2026") == (mode == "auto")
        reply = await client.run("""
            const orders = await tools.shopListOrders();
            const first = await Promise.all(orders.map((order) => tools.shopRefund({order_id: order.id})));
            [...first, await tools.shopRefund({order_id: 3})].join()""")
        assert reply == "<result>refunded 1,refunded 2,refunded 3</result>"
        assert person.questions == [
            'Allow these 2 calls?\n1. tools.shopRefund({"order_id": 1})\n2. tools.shopRefund({"order_id": 2})',
            'Allow this call?\n1. tools.shopRefund({"order_id": 3})',
        ]

        person.build_result = ElicitResult(action="decline")
        assert "the client declined it at once" in await client.run("await tools.shopRefund({order_id: 4})")
        assert "dry_run" in await client.run("await tools.shopRefund({order_id: 4, ['dry' + 'Run']: true})")
        assert len(person.questions) == 3

        person.build_result = ElicitResult(action="accept", content={"rest_of_cell": True})
        await client.run("for (let order_id = 10; order_id < 25; order_id++) await tools.shopRefund({order_id})")
        assert len(person.questions) == 4
        both = await asyncio.gather(*(client.run(f"await tools.shopRefund({{order_id: {n}}})") for n in (30, 31)))
        assert both == ["<result>refunded 30</result>", "<result>refunded 31</result>"]
        assert await client.run("String(await tools.shopRefunds())") == "<result>{}</result>".format(
            ",".join(map(str, [1, 2, 3, *range(10, 25), 30, 31]))
        )

        # Nothing that a model can put in a call approves it.
        forged = await client.call_tool_mcp("js_eval", {"code": "1", "requestState": "x", "approved": True})
        assert forged.is_error


@pytest.mark.slow
async def test_the_features_of_a_cell_and_the_failures_of_servers(command, tmp_path):
    (tmp_path / "lib.ts").write_text("export const twice = (n: number) => 2 * n")
    servers = {"shop": SHOP, "other": SHOP, "ghost": {"command": "no-such-program"}, "odd": {"args": []}}
    async with connect_client(command(servers, "--root", str(tmp_path), "--allow", "other_refund,writeFile")) as client:
        assert "'odd' did not start" in await client.run("[tools.shopHang, tools.otherHang].length")
        (tool,) = await client.list_tools()
        assert "shopListOrders" in tool.description
        assert "'ghost' did not start" in tool.description
        assert await client.run("JSON.stringify(await tools.shopListOrders())") == (
            '<result>[{"id":1,"note":null},{"id":2,"note":"3.10"}]</result>'
        )
        assert "--allow shopRefund" in await client.run("await tools.shopRefund({order_id: 1})")
        assert "1 finished" in await client.run("await tools.otherRefund({order_id: 1}); null.x")
        assert 'type="CheckError"' in await client.run("await tools.otherRefund({orderId: 1})")
        assert "Refund" in await client.run("(await jsrepl.search('pay an order back'))[0].name")
        assert "note" in await client.run("await jsrepl.describe('shopListOrders')")
        await client.run("import {twice} from '/lib.ts'; await writeFile('/out.txt', `${twice(4)}`)")
        assert (tmp_path / "out.txt").read_text() == "8"
        displayed = await client.call_tool_mcp("js_eval", {"code": "display(await tools.shopChart())"})
        assert [block.type for block in displayed.content] == ["text", "image"]

        hanging = asyncio.ensure_future(client.run("await tools.otherRefund({order_id: 2}); await tools.shopHang()"))
        await asyncio.sleep(0.5)
        hanging.cancel()
        assert "tools.otherRefund: 1 finished" in await client.run("1")

        reply = await client.run("await tools.shopCrash()")
        assert "'shop' has stopped" in reply
        assert "1 may or may not have happened" in reply
        assert "'shop' was connected again" in await client.run("await tools.shopListOrders()")
        assert await client.run("String(await tools.otherRefunds())") == "<result>1,2</result>"


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["close", signal.SIGTERM, signal.SIGKILL])
def test_no_child_is_left_and_stdout_is_only_protocol(command, ending):
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    cell = {"name": "js_eval", "arguments": {"code": "console.log('noise'); (await tools.shopListOrders()).length"}}
    with subprocess.Popen(command({"shop": SHOP}), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        for number, (method, params) in enumerate([("initialize", hello), ("tools/call", cell)]):
            print(
                json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}),
                file=server.stdin,
                flush=True,
            )
            assert "result" in json.loads(server.stdout.readline())
        children = psutil.Process(server.pid).children(recursive=True)
        assert len(children) >= 3
        server.stdin.close() if ending == "close" else server.send_signal(ending)
        assert server.stdout.read() == ""
    _, alive = psutil.wait_procs(children, timeout=10)
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []


@pytest.mark.slow
async def test_a_killed_gateway_repeats_no_refund(command, raw_entry, read_calls, wait_until, tmp_path):
    (tmp_path / "ids.js").write_text("export default [1, 2]")
    flags = ["-y", "--state", str(tmp_path / "state.db"), "--module", f"ids={tmp_path / 'ids.js'}"]
    arguments = command({"a": raw_entry("refund", "get_x")}, *flags)
    code = "for (const id of ids) await tools.aRefund({id}); await tools.aGetX({sleep: %d})"
    async with connect_client(arguments) as client:
        await client.run("import ids from 'ids'")
        cell = asyncio.create_task(client.run(code % 2))
        await wait_until(lambda: "get_x" in read_calls())
        (gateway,) = (child for child in psutil.Process().children() if flags[2] in child.cmdline())
        gateway.kill()
        await asyncio.gather(cell, return_exceptions=True)
    async with connect_client(arguments) as client:
        assert 'type="RepeatedCall"' in await client.run(code % 0)
        result = await client.call_tool_mcp("js_eval", {"code": code % 0, "reuse_calls": True})
        assert result.content[0].text.endswith("<result>get_x</result>")
    assert read_calls() == ["refund", "refund", "get_x", "get_x"]


@pytest.mark.slow
async def test_an_http_server(command):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([SHOP["command"], *SHOP["args"], str(port)]) as shop:
        try:
            while not psutil.Process(shop.pid).net_connections():
                await asyncio.sleep(0.1)
            entry = {"type": "http", "url": f"http://127.0.0.1:{port}/mcp", "headers": {"X-Key": "${KEY:-none}"}}
            async with connect_client(command({"web": entry}, "-y")) as client:
                assert await client.run("await tools.webRefund({order_id: 1})") == "<result>refunded 1</result>"
                shop.kill()
                assert "'web' has stopped" in await client.run("await tools.webListOrders()")
                assert "<result>2</result>" in await client.run("1 + 1")
        finally:
            shop.kill()


@pytest.mark.slow
def test_the_typescript_sdk_and_the_official_servers(command, tmp_path):
    official = "@modelcontextprotocol"
    modules = install_packages(
        f"{official}/sdk@1.32.3", f"{official}/server-memory@2026.8.31", f"{official}/server-filesystem"
    )
    (tmp_path / "version.txt").write_text("3.10")
    servers = {
        "fs": {"command": str(modules / ".bin/mcp-server-filesystem"), "args": [str(tmp_path)]},
        "memory": {
            "command": str(modules / ".bin/mcp-server-memory"),
            "env": {"MEMORY_FILE_PATH": str(tmp_path / "m")},
        },
    }
    cells = [
        f"const {{content}} = await tools.fsReadTextFile({{path: {str(tmp_path / 'version.txt')!r}}}); typeof content",
        "await tools.memoryCreateEntities({entities: [{name: 'py', entityType: 'tool', observations: [content]}]}); 1",
        "(await tools.memoryReadGraph()).entities[0].observations[0]",
    ]
    program, *arguments = command(servers)
    operation = json.dumps({"server": {"command": program, "args": arguments}, "cells": cells})
    seen = json.loads(subprocess.check_output(["node", Path(__file__).with_name("sdk_client.mjs"), modules, operation]))
    assert [tool["name"] for tool in seen["tools"]] == ["js_eval"]
    assert seen["replies"] == ["<result>string</result>", "<result>1</result>", "<result>3.10</result>"]
    assert [question.count("tools.memoryCreateEntities") for question in seen["questions"]] == [1]
