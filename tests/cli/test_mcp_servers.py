"""What `jsrepl mcp` does for the servers behind it: their children, their connections and their instructions."""

import asyncio
import contextlib
import json
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

fastmcp = pytest.importorskip("fastmcp")
pytestmark = pytest.mark.slow

DEPOT = str(Path(__file__).with_name("depot_server.py"))


@contextlib.asynccontextmanager
async def open_gateway(directory, **servers):
    (directory / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    arguments = ["-c", "from jsrepl.cli import main; main()", "mcp", "-y", "--config", str(directory / "mcp.json")]
    transport = fastmcp.client.transports.StdioTransport(sys.executable, arguments, keep_alive=False)
    async with fastmcp.Client(transport) as client:

        async def run(code):
            return (await client.call_tool_mcp("js_eval", {"code": code})).content[0].text

        await run("Object.keys(tools)")  # It waits for the servers.
        yield run, (await client.list_tools())[0].description


@contextlib.asynccontextmanager
async def start_listening(transport, port):
    with subprocess.Popen([sys.executable, DEPOT, transport, str(port)]) as server:
        try:
            while not psutil.Process(server.pid).net_connections():
                await asyncio.sleep(0.1)
            yield
        finally:
            server.kill()


async def test_what_a_server_started_ends_whether_it_crashes_or_exits(tmp_path):
    entry = {"command": sys.executable, "args": [DEPOT]}
    async with open_gateway(tmp_path, a=entry, b=entry) as (run, description):
        assert "The server 'a' says: Weights are in grams." in description
        reply = await run("[await tools.aStartHelper(), await tools.bStartHelper()].join()")
        helpers = [psutil.Process(int(pid)) for pid in reply.removeprefix("<result>").partition("<")[0].split(",")]
        assert "'a' has stopped" in await run("await tools.aCrash()")
        assert helpers[1].status() != psutil.STATUS_ZOMBIE
    _, alive = psutil.wait_procs(helpers, timeout=5)
    assert [helper for helper in alive if helper.status() != psutil.STATUS_ZOMBIE] == []


@pytest.mark.parametrize(("transport", "path"), [("sse", "sse?key=1"), ("streamable-http", "mcp")])
async def test_a_url_gives_large_results_and_is_reached_again(tmp_path, transport, path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    async with contextlib.AsyncExitStack() as stack:
        async with start_listening(transport, port):
            run, _ = await stack.enter_async_context(
                open_gateway(tmp_path, web={"url": f"http://127.0.0.1:{port}/{path}"})
            )
            assert await run("(await tools.webText({length: 3e6})).length") == "<result>3000000</result>"
        assert "'web' has stopped" in await run("await tools.webText({length: 1})")
        assert "It did not run" in await run("await tools.webText({length: 1})")
        async with start_listening(transport, port):
            cell = "(await Promise.all([1, 2].map((length) => tools.webText({length})))).join()"
            assert (await run(cell)).endswith("<result>x,xx</result>")
