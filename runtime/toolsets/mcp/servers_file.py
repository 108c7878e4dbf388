"""Finds the server entries in the configuration file of an MCP client."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

import json5

from jsrepl.runtime.tools.schemas.keywords import get_list, get_mapping

_OWN_COMMAND = re.compile(r"(?:^|[\s/\\])jsrepl(?:\.exe|\[[\w,-]*\])?(?:[@=]\S*)?\s+mcp(?:\s|$)")


class ServersFile(NamedTuple):
    """The servers of one file, by name."""

    # Each entry as it is written.
    entries: dict[str, Any]
    # Why each other server is not started.
    skipped: dict[str, str]


def read_servers(path: Path) -> ServersFile:
    """Returns the servers in `path`. Raises ValueError if it is malformed or has no table of servers."""
    document = _parse_document(path)
    # Claude Code keeps each project's servers in the user's file. VS Code and Gemini CLI have an `mcp` table.
    project, settings = (
        get_mapping(get_mapping(document, "projects"), Path.cwd().as_posix()),
        get_mapping(document, "mcp"),
    )
    candidates = [
        *(document.get(key) for key in ("mcpServers", "servers", "mcp_servers")),
        settings.get("servers"),
        project.get("mcpServers"),
    ]
    tables = [table for table in candidates if isinstance(table, dict)]
    if not tables:
        raise ValueError(f'{path} has no "mcpServers". Write {{"mcpServers": {{"name": {{"command": "…"}}}}}}.')
    excluded = [*get_list(settings, "excluded"), *get_list(project, "disabledMcpServers")]
    servers = ServersFile({}, {})
    for name, entry in {name: entry for table in tables for name, entry in table.items()}.items():
        is_listed = "allowed" not in settings or name in get_list(settings, "allowed")
        if name in excluded or not is_listed or _is_disabled(entry):
            servers.skipped[name] = "it is disabled"
        elif _runs_jsrepl(entry):
            servers.skipped[name] = "it is `jsrepl mcp` itself"
        else:
            servers.entries[name] = entry
    return servers


def _parse_document(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    is_toml = path.suffix.lower() == ".toml"
    try:
        document = tomllib.loads(text) if is_toml else _parse_json(text)
    except (ValueError, RecursionError) as error:
        cause = str(error).replace("<string>:", "line ")
        raise ValueError(f"{path} is not valid {'TOML' if is_toml else 'JSON'}: {cause}") from None
    return document if isinstance(document, dict) else {}


def _parse_json(text: str) -> Any:
    try:
        # Claude Code's file can have megabytes of strict JSON, which json5 would take minutes to parse.
        return json.loads(text)
    except json.JSONDecodeError:
        return json5.loads(text)


def _is_disabled(entry: object) -> bool:
    return isinstance(entry, dict) and (
        entry.get("disabled") not in (None, False, "false") or entry.get("enabled") not in (None, True, "true")
    )


def _runs_jsrepl(entry: object) -> bool:
    if not isinstance(entry, dict):
        return False
    return bool(_OWN_COMMAND.search(" ".join(map(str, [entry.get("command"), *get_list(entry, "args")]))))
