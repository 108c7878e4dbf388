"""`jsrepl run` as a job, and `jsrepl mcp check`."""

import json
import subprocess
import sys

import pexpect
import pytest
from typer.testing import CliRunner

from jsrepl.cli.app import app

COMMAND = [sys.executable, "-c", "from jsrepl.cli import main; main()"]


@pytest.fixture
def invoke(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, source=""):
        (tmp_path / "job.ts").write_text(source)
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    return invoke


@pytest.fixture
def servers_file(tmp_path, raw_entry):
    pytest.importorskip("mcp")
    servers = {
        "shop": raw_entry("get_order", "refund", "ship", "drop", rules={"deny": ["drop", "typo"], "trust": True}),
        "off": {"enabled": False},
    }
    (tmp_path / "servers.json").write_text(json.dumps({"mcpServers": servers}))
    return str(tmp_path / "servers.json")


def test_inputs_modules_and_json(invoke, tmp_path):
    (tmp_path / "lib.js").write_text("export const twice = (n) => 2 * n")
    source = """import {twice} from 'lib'; console.log('log');
        ({n: twice(n), name, rest: [NaN, 2n ** 64n, Uint8Array.of(255)]})"""
    flags = ["--module", "lib=lib.js", "--input", "n=4", "--input", 'name="a=b"', "--json"]
    done = invoke("run", "job.ts", *flags, source=source)
    assert (json.loads(done.stdout), done.stderr) == ({"n": 8, "name": "a=b", "rest": [None, 2**64, "/w=="]}, "log\n")
    assert invoke("run", "job.ts", "--json", source="const a = []; a.push(a); a").exit_code == 1
    for assignment, expected in [("n=text", "is not JSON"), ("n", "NAME=VALUE"), ("a-b=1", "cannot be the name")]:
        assert expected in invoke("run", "job.ts", "--input", assignment).stderr


@pytest.mark.slow
def test_a_job_runs_under_the_permissions(servers_file, read_calls, tmp_path):
    (tmp_path / "job.ts").write_text("[await tools.shopGetOrder({id}), await tools.shopRefund({id})]")
    command = [*COMMAND, "run", str(tmp_path / "job.ts"), "--config", servers_file, "--input", "id=7", "--json"]
    refused = subprocess.run(command, input="", capture_output=True, text=True)
    assert (refused.returncode, refused.stdout, read_calls()) == (1, "", ["get_order"])
    assert "--allow shopRefund" in refused.stderr
    assert json.loads(subprocess.check_output([*command, "--allow", "shopRef*"])) == ["get_order", "refund"]
    with pexpect.spawn(command[0], command[1:], encoding="utf-8") as terminal:
        terminal.expect_exact('tools.shopRefund({"id": 7})')
        terminal.sendline("y")
        terminal.expect_exact('["get_order", "refund"]')
        terminal.expect(pexpect.EOF)


@pytest.mark.slow
def test_check(servers_file):
    report = subprocess.check_output(
        [*COMMAND, "mcp", "--config", servers_file, "check", "--allow", "shopShip,shopRefnd"], text=True
    )
    assert report.splitlines() == [
        "shop: connected, 4 tools",
        "  allowed (2): shopGetOrder, shopShip",
        "  asked about (1): shopRefund",
        "  denied (1): shopDrop",
        "off: skipped, since it is disabled",
        """warning: The key "trust" of the MCP server 'shop' is unknown, and has no effect. Did you mean "allow"?""",
        """warning: The rule "typo" matches no tool of the MCP server 'shop'.""",
        "warning: --allow shopRefnd matches no tool. Did you mean shopRefund?",
    ]
