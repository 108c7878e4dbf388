"""The servers file, as each MCP client writes it."""

import json
import re
from pathlib import Path

import pytest

pytest.importorskip("mcp")

from jsrepl.runtime.toolsets.mcp.entry import describe_unknown_keys, parse_entry
from jsrepl.runtime.toolsets.mcp.naming import assign_names
from jsrepl.runtime.toolsets.mcp.permissions import Permission, resolve_permission
from jsrepl.runtime.toolsets.mcp.servers_file import read_servers


@pytest.fixture
def load_entries(tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "secret")
    monkeypatch.setenv("EMPTY", "")
    monkeypatch.chdir(tmp_path)

    def load_entries(name, text):
        (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text if isinstance(text, str) else json.dumps(text), encoding="utf-8-sig", newline="\r\n")
        return {name: parse_entry(entry, file) for name, entry in read_servers(file).entries.items()}

    return load_entries


def test_vs_code(load_entries, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/.env").write_text("# comment\nexport A='a ${b}'\nB=overridden\n")
    text = """{
        // A comment with a "quote
        "inputs": [],
        "servers": {"a": {
            "type": "stdio", "command": "x", /* block */ "envFile": "${workspaceFolder}/.env",
            "args": [1, "http://x//y", "${userHome}${/}${workspaceFolderBasename}", "${EMPTY:-d}${UNSET:-}", "$KEY",],
            "env": {"B": "${env:KEY}", "ON": true, "PORT": 80, "NONE": null},
        },},
    }"""
    entry = load_entries("app/.vscode/mcp.json", text)["a"]
    assert entry.args == ["1", "http://x//y", str(Path.home() / "app"), "d", "$KEY"]
    assert entry.build_environment() == {"A": "a ${b}", "B": "secret", "ON": "true", "PORT": "80"}


def test_codex(load_entries):
    text = """
        model = "x"
        [mcp_servers.local]
        command = "sh"
        args = ["-c", "for f in *; do echo ${f}; done"]
        env_vars = ["KEY", "UNSET"]
        disabled_tools = ["drop"]
        tools.get_user.approval_mode = "prompt"
        [mcp_servers.remote]
        url = "https://example.invalid/mcp"
        bearer_token_env_var = "KEY"
        http_headers = { A = "b" }
        env_http_headers = { C = "KEY" }
        [mcp_servers.off]
        enabled = false
    """
    local, remote = load_entries("config.toml", text).values()
    assert (local.args[1], local.build_environment()) == ("for f in *; do echo ${f}; done", {"KEY": "secret"})
    assert (local.deny_patterns, local.ask_patterns) == (["drop"], ["get_user"])
    assert remote.build_headers() == {"A": "b", "C": "secret", "Authorization": "Bearer secret"}


def test_gemini(load_entries):
    servers = {name: {"httpUrl": "u", "headers": {"K": "$KEY"}} for name in "abc"}
    document = {"mcp": {"allowed": ["a", "b"], "excluded": ["b"]}, "mcpServers": servers}
    (entry,) = load_entries(".gemini/settings.json", document).values()
    assert (entry.url, entry.headers) == ("u", {"K": "secret"})


def test_claude_code_projects(load_entries, tmp_path):
    projects = {
        tmp_path.as_posix(): {"mcpServers": {"own": {"serverUrl": "u"}}, "disabledMcpServers": ["off"]},
        "/other": {"mcpServers": {"foreign": {"url": "u"}}},
    }
    document = {"mcpServers": {"user": {"url": "u"}, "off": {"url": "u"}}, "projects": projects}
    assert list(load_entries(".claude.json", document)) == ["user", "own"]


def test_disabled_entries_and_jsrepl_itself_are_skipped(load_entries):
    servers = {
        "a": {"disabled": True},
        "b": {"enabled": False},
        "c": {"command": "/opt/my tools/jsrepl", "args": ["mcp", "--config", "x"]},
        "d": {"command": "uvx", "args": ["--from", "jsrepl[mcp]", "jsrepl", "mcp"]},
        "e": {"command": "C:\\bin\\jsrepl.exe", "args": ["mcp"]},
        "kept": {"command": "server", "args": ["/code/jsrepl"], "disabled": False},
    }
    assert list(load_entries("mcp.json", {"mcpServers": servers})) == ["kept"]


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ('{"mcpServers": {\n"a" 1}}', "is not valid JSON: line 2"),
        ("[]", 'has no "mcpServers"'),
        ({"servers": {"a": {"url": "${input:api-key}"}}}, "${input:api-key}, which only VS Code can fill in"),
        ({"servers": {"a": {"url": "${input:my key}"}}}, "which only VS Code can fill in"),
        ({"servers": {"a": {"url": "${UNSET}"}}}, "${UNSET}, which is not set"),
        ({"servers": {"a": {"url": "u", "deny": "drop"}}}, "deny: Input should be a valid list"),
        ({"servers": {"a": {"args": []}}}, 'either "command" or "url"'),
    ],
)
def test_invalid_files_are_refused(load_entries, document, expected):
    with pytest.raises(ValueError, match=re.escape(expected)):
        load_entries("mcp.json", document)


def test_unknown_keys_get_a_warning():
    (warning,) = describe_unknown_keys("a", {"command": "x", "type": "stdio", "excludedTools": []})
    assert '"excludedTools"' in warning
    assert warning.endswith('Did you mean "excludeTools"?')


@pytest.mark.parametrize(
    ("rules", "is_read_only", "expected"),
    [
        ({}, True, Permission.ALLOW),
        ({}, False, Permission.ASK_BY_DEFAULT),
        ({"allow": ["drop_*"]}, False, Permission.ALLOW),
        ({"allow": ["readerDropTable1a2b3c"]}, False, Permission.ALLOW),
        ({"allow": ["readerDropTable"]}, False, Permission.ASK_BY_DEFAULT),
        *(({"deny": [name]}, True, Permission.DENY) for name in ("readerDropTable", "dropTable", "reader_drop_table")),
        ({"allow": ["read*"]}, False, Permission.ASK_BY_DEFAULT),
        ({"allow": ["*"], "ask": ["drop_*"]}, True, Permission.ASK_BY_RULE),
        ({"ask": ["*"], "deny": ["*Drop*"]}, True, Permission.DENY),
        *(
            ({key: ["drop_table"]}, True, Permission.DENY)
            for key in ("disabledTools", "excludeTools", "disabled_tools")
        ),
        *(({key: ["read*"]}, True, Permission.DENY) for key in ("includeTools", "enabled_tools")),
        ({"includeTools": []}, True, Permission.DENY),
        ({"includeTools": ["drop_table"]}, False, Permission.ASK_BY_DEFAULT),
        ({"deny": [], "excludeTools": ["drop_table"], "includeTools": ["drop_table"]}, True, Permission.DENY),
    ],
)
def test_the_strictest_rule_wins(rules, is_read_only, expected):
    entry, names = parse_entry({"command": "x", **rules}), ("reader", "drop_table", "tools.readerDropTable1a2b3c")
    assert resolve_permission(entry, *names, is_read_only=is_read_only, requires_interaction=False) is expected


def test_a_server_name_is_the_prefix_once():
    expected = {
        ("git", "git_log"): "git_log",
        ("git", "github_sync"): "git_github_sync",
        ("git", "gitStatus"): "git_Status",
        ("fetch", "fetch"): "fetch",
        ("brave-search", "brave_search_web"): "brave-search_web",
        ("Slack", "slack_post"): "Slack_post",
    }
    assert assign_names(expected) == expected
