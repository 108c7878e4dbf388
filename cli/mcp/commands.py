"""The work of `jsrepl mcp`, `jsrepl mcp check`, `jsrepl mcp login` and `jsrepl run --config`."""

import asyncio
import logging
import os
import sys
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from pathlib import Path

from mcp.client.oauth import OAuthError, PreRegistrationRequiredError

from jsrepl.cli.mcp.approvals import ApprovalDecision, Question
from jsrepl.cli.mcp.gateway import Gateway, GatewayOptions
from jsrepl.cli.mcp.server import serve_stdio
from jsrepl.cli.running import ResultPrinter
from jsrepl.cli.terminal import escape_controls
from jsrepl.runtime.log import get_logger
from jsrepl.runtime.session.core import CellOptions
from jsrepl.runtime.session.stores.errors import StoreError
from jsrepl.runtime.tools.names import TOOL_PREFIX
from jsrepl.runtime.toolsets.mcp import oauth
from jsrepl.runtime.toolsets.mcp.entry import parse_entry
from jsrepl.runtime.toolsets.mcp.permissions import Permission
from jsrepl.runtime.toolsets.mcp.servers_file import ServersFile, read_servers
from jsrepl.runtime.toolsets.mcp.transports import NESTED_VARIABLE
from jsrepl.runtime.toolsets.mcp.upstream import Upstream

_FIRST_RESPONSE_SECONDS = 4.0
_HEADINGS = {
    "allowed": {Permission.ALLOW},
    "asked about": {Permission.ASK_BY_DEFAULT, Permission.ASK_BY_RULE},
    "asked about on every call": {Permission.ASK_EVERY_CALL},
    "denied": {Permission.DENY},
}


def serve(config_file: Path | None, options: GatewayOptions, startup_seconds: float, start_time: float) -> None:
    """Serves one client. `start_time` is the monotonic time before the SDK was imported, which takes seconds."""
    if NESTED_VARIABLE in os.environ:
        raise SystemExit("jsrepl: `jsrepl mcp` cannot be one of its own servers. Take it out of the --config file.")
    gateway, _ = _open_gateway(config_file, options)
    asyncio.run(serve_stdio(gateway, startup_seconds, start_time + _FIRST_RESPONSE_SECONDS - time.monotonic()))


def check_servers(config_file: Path, options: GatewayOptions, startup_seconds: float) -> None:
    """Prints each server's state and its tools' permissions. Exits with status 1 if a server is unavailable."""
    # The report has every failure that would be logged.
    get_logger().setLevel(logging.ERROR)
    gateway, servers = _open_gateway(config_file, options)

    async def print_report() -> bool:
        async with gateway.connect_servers(startup_seconds):
            await gateway.wait_until_started()
            lines = [line for upstream in gateway.upstreams for line in _describe_server(gateway, upstream)]
            lines += [f"{name}: skipped, since {reason}" for name, reason in servers.skipped.items()]
            warnings = [warning for upstream in gateway.upstreams for warning in upstream.key_warnings]
            lines += [f"warning: {warning}" for warning in (*warnings, *gateway.list_rule_warnings())]
            print(escape_controls("\n".join(lines) or f"{config_file} lists no servers."))
            return not any(upstream.failure for upstream in gateway.upstreams)

    if not asyncio.run(print_report()):
        raise SystemExit(1)


def log_in(name: str, config_file: Path) -> None:
    entries = _read_servers_or_exit(config_file).entries
    try:
        if name not in entries:
            raise ValueError(f"{config_file} has no such enabled server. It has: {', '.join(entries) or 'none'}")
        if not (entry := parse_entry(entries[name], config_file)).url:
            raise ValueError('only a server with a "url" uses OAuth')
        asyncio.run(oauth.log_in(name, entry))
    except PreRegistrationRequiredError as error:
        raise SystemExit(
            f"jsrepl: {error.issuer} does not register clients itself. Register one there, with the redirect URI "
            f'http://localhost:8765/callback, and add "oauth": {{"clientId": "…", "callbackPort": 8765}} to {name!r}.'
        ) from None
    except (OAuthError, ValueError) as error:
        raise SystemExit(escape_controls(f"jsrepl: cannot log in to {name!r}: {error}.")) from None
    print(f"Logged in to {name}. Its tokens are in {oauth.get_token_directory()}.")


def run_job(
    code: str,
    inputs: Mapping[str, object],
    printer: ResultPrinter,
    config_file: Path,
    options: GatewayOptions,
    startup_seconds: float,
) -> bool:
    """Runs `code` as one cell with the servers of `config_file`, and returns whether it succeeded."""
    gateway, _ = _open_gateway(config_file, options)

    async def run_cell() -> bool:
        async with gateway.connect_servers(startup_seconds):
            await gateway.log_rule_warnings()
            ask = _ask_on_terminal if sys.stdin.isatty() else None
            result = await gateway.evaluate(code, ask, CellOptions(on_output=printer.write_output), inputs)
            # Reading the value blocks.
            return await asyncio.to_thread(printer.print_result, result)

    return asyncio.run(run_cell())


async def _ask_on_terminal(question: Question) -> ApprovalDecision:
    choices = "[y]es, [N]o, [a]lways for these tools" if question.is_extendable else "[y]es, [N]o"
    print(f"{question.text}\n{choices}: ", end="", file=sys.stderr, flush=True)
    line = Future[str]()
    # A thread of the default executor would keep the process alive after Ctrl-C.
    threading.Thread(target=lambda: line.set_result(sys.stdin.readline()), daemon=True).start()
    match (await asyncio.wrap_future(line)).strip().lower():
        case "y" | "yes":
            return ApprovalDecision.APPROVED
        case "a" | "always":
            return ApprovalDecision.APPROVED_FOR_SESSION
        case _:
            return ApprovalDecision.DECLINED


def _read_servers_or_exit(config_file: Path | None) -> ServersFile:
    try:
        return read_servers(config_file) if config_file else ServersFile({}, {})
    except (ValueError, OSError) as error:
        raise SystemExit(f"jsrepl: {error}") from None


def _open_gateway(config_file: Path | None, options: GatewayOptions) -> tuple[Gateway, ServersFile]:
    servers = _read_servers_or_exit(config_file)
    upstreams = [Upstream(name, entry, config_file) for name, entry in servers.entries.items()]
    try:
        return Gateway(upstreams, options), servers
    except StoreError as error:
        raise SystemExit(f"jsrepl: {error}") from None


def _describe_server(gateway: Gateway, upstream: Upstream) -> list[str]:
    if upstream.failure:
        return [f"{upstream.name}: failed. {upstream.failure}"]
    inventory = gateway.get_inventory()
    functions = [function for function, tool in inventory.servers.tools.items() if tool.upstream is upstream]
    lines = [f"{upstream.name}: connected, {len(functions)} tool{'' if len(functions) == 1 else 's'}"]
    for heading, permissions in _HEADINGS.items():
        if matching := [function for function in functions if inventory.permissions[function] in permissions]:
            names = ", ".join(function.removeprefix(TOOL_PREFIX) for function in matching)
            lines.append(f"  {heading} ({len(matching)}): {names}")
    return lines
