"""`jsrepl mcp` in front of HTTP servers on loopback: expired sessions and OAuth."""

import asyncio
import json
import os
import runpy
import secrets
import socket
import stat
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest

RawServer = runpy.run_path(Path(__file__).with_name("raw_server.py"))["RawServer"]


class SessionHandler(BaseHTTPRequestHandler):
    """Answers an unknown session with the server's `expired_status`, and a call with its `status` argument."""

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        session = self.headers["Mcp-Session-Id"]
        if message["method"] == "initialize":
            self.server.sessions.add(session := secrets.token_hex())
        if session not in self.server.sessions:
            return self.send_error(self.server.expired_status)
        response = self.server.raw.respond(message)
        if status := message.get("params", {}).get("arguments", {}).get("status"):
            return self.send_error(status)
        self.send_response(200 if response else 202)
        self.send_header("Content-Type", "application/json")
        self.send_header("Mcp-Session-Id", session)
        self.end_headers()
        return self.wfile.write(json.dumps(response).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def http_server(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), SessionHandler) as server:
        results = {"cut": {"content": [{"type": "text", "text": "a\udc00"}]}}
        server.raw = RawServer({"tools": ["pay", "cut"], "log": tmp_path / "calls.log", "results": results})
        server.sessions = set()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("status", [404, 400])
async def test_a_call_is_resent_only_after_its_session_expired(open_client, http_server, read_calls, status):
    http_server.expired_status = status
    async with open_client({"a": {"url": f"http://127.0.0.1:{http_server.server_port}/"}}, yes=True) as client:
        http_server.sessions.clear()
        reply = await client.run("(await Promise.all([1, 2, 3].map((id) => tools.aPay({id})))).join()")
        assert reply.endswith("<result>pay,pay,pay</result>")
        assert (len(read_calls()), len(http_server.sessions)) == (3, 1)
        reply = await client.run(f"await tools.aPay({{status: {status}}})")
        assert f"It may or may not have run. The MCP server 'a' failed: HTTP status {status}" in reply
        assert await client.run("await tools.aCut()") == "<result>a\ufffd</result>"
    assert read_calls() == ["pay"] * 4 + ["cut"]


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.mark.slow
@pytest.mark.parametrize("is_registered", [False, True])
async def test_login_refresh_and_revocation(open_client, wait_until, tmp_path, monkeypatch, is_registered):
    monkeypatch.setattr("jsrepl.runtime.toolsets.mcp.upstream._MAX_BACKOFF_SECONDS", 0)
    port, callback_port = find_free_port(), find_free_port()
    oauth = {"oauth": {"clientId": "registered", "callbackPort": callback_port}} if is_registered else {}
    servers = {"vault": {"url": f"http://127.0.0.1:{port}/mcp", **oauth}}
    (tmp_path / "servers.json").write_text(json.dumps({"mcpServers": servers}))
    (tmp_path / "browser.py").write_text("import sys, urllib.request; urllib.request.urlopen(sys.argv[1])")
    env = os.environ | {"HOME": str(tmp_path / "home"), "BROWSER": f"{sys.executable} {tmp_path / 'browser.py'} %s"}

    async def log_in():
        command = [sys.executable, "-c", "from jsrepl.cli import main; main()", "mcp", "login", "vault"]
        output = await asyncio.to_thread(
            subprocess.check_output, [*command, "--config", tmp_path / "servers.json"], env=env
        )
        assert output.startswith(b"Logged in to vault.")

    program = Path(__file__).with_name("oauth_server.py")
    with subprocess.Popen([sys.executable, program, str(port), f"http://localhost:{callback_port}/callback"]) as server:
        try:
            await wait_until(psutil.Process(server.pid).net_connections)
            async with open_client(servers, yes=True) as client:
                advice = "HTTP status 401. The user must run `jsrepl mcp login vault`"
                assert advice in await client.run("await tools.vaultRevoke()")
                await log_in()
                (token_file,) = (tmp_path / "home/.jsrepl/oauth").iterdir()
                assert [stat.S_IMODE(path.stat().st_mode) for path in (token_file, token_file.parent)] == [0o600, 0o700]
                # The second call needs a refreshed token.
                cell = "await tools.vaultRevoke(); await tools.vaultRevoke({refresh_too: true})"
                assert await client.run(cell) == "<result>revoked</result>"
                reply = await client.run("await tools.vaultRevoke()")
                assert advice in reply
                assert "It did not run" in reply
                await log_in()
                assert (await client.run("await tools.vaultRevoke()")).endswith("<result>revoked</result>")
        finally:
            server.kill()
