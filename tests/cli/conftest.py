"""The command in this process, and a gateway in it, between the SDK's client and servers from raw_server.py."""

import asyncio
import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from jsrepl.cli.app import app

RAW_SERVER = str(Path(__file__).with_name("raw_server.py"))


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Runs `jsrepl` in `tmp_path` without the cost of a new process. `source` is first saved as a.ts."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, source=None):
        if source is not None:
            (tmp_path / "a.ts").write_bytes(source if isinstance(source, bytes) else source.encode())
        with pytest.raises(SystemExit) as raised:
            app(arguments, prog_name="jsrepl")
        status = raised.value.code or 0
        if isinstance(status, str):  # Python prints such a code as it exits.
            print(status, file=sys.stderr)
            status = 1
        return subprocess.CompletedProcess(arguments, status, *capsys.readouterr())

    return run_command


@pytest.fixture
def raw_entry(tmp_path):
    """Returns the entry of a raw server that has `tools`. `rules` are further keys of the entry."""

    def build_entry(*tools, rules=(), **settings):
        settings = {"tools": tools, "log": str(tmp_path / "calls.log"), **settings}
        return {"command": sys.executable, "args": ["-I", "-S", RAW_SERVER, json.dumps(settings)], **dict(rules)}

    return build_entry


@pytest.fixture
def read_calls(tmp_path):
    """Returns the names of the tools that the raw servers have run."""
    (tmp_path / "calls.log").touch()
    return lambda: (tmp_path / "calls.log").read_text().split()


@pytest.fixture
def wait_until():
    async def wait_until(condition):
        async with asyncio.timeout(20):
            while not condition():
                await asyncio.sleep(0.005)

    return wait_until


@pytest.fixture
def open_client(tmp_path, monkeypatch):
    """Connects an SDK client to a gateway for `servers`. `client.run(code)` returns a cell's reply."""
    mcp = pytest.importorskip("mcp")
    from mcp.shared.memory import create_client_server_memory_streams

    from jsrepl.cli.mcp.gateway import Gateway, GatewayOptions
    from jsrepl.cli.mcp.server import GatewayServer
    from jsrepl.runtime.session.options import ReplOptions
    from jsrepl.runtime.toolsets.mcp import oauth
    from jsrepl.runtime.toolsets.mcp.upstream import Upstream

    monkeypatch.setattr(oauth, "get_token_directory", lambda: tmp_path / "home/.jsrepl/oauth")

    @contextlib.asynccontextmanager
    async def open_transport(gateway, first_wait_seconds):
        server = GatewayServer(gateway, 30, first_wait_seconds)
        async with create_client_server_memory_streams() as (client_streams, server_streams):
            serving = asyncio.create_task(server.run(*server_streams))
            try:
                yield client_streams
            finally:
                serving.cancel()
                await asyncio.wait([serving])
                await server.close()

    @contextlib.asynccontextmanager
    async def open_client(
        servers, *, allow=(), yes=False, root=None, state_file=None, first_wait_seconds=9, **client_options
    ):
        options = GatewayOptions(ReplOptions.create(max_prompt_chars=2048), root, allow, yes, state_file)
        gateway = Gateway([Upstream(name, entry) for name, entry in servers.items()], options)
        async with mcp.Client(open_transport(gateway, first_wait_seconds), cache=None, **client_options) as client:

            async def run(code, progress_callback=None, **arguments):
                result = await client.call_tool("js_eval", {"code": code, **arguments}, None, progress_callback)
                return result.content[0].text

            client.run, client.gateway = run, gateway
            yield client

    return open_client
