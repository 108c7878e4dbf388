"""Runs cells whose `tools.*` are the tools of MCP servers, under their permissions."""

import asyncio
import contextlib
import dataclasses
import re
import time
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from pathlib import Path

from jsrepl.cli.directory import DirectoryBackend
from jsrepl.cli.mcp.approvals import Ask
from jsrepl.cli.mcp.description import Describer
from jsrepl.cli.mcp.policy import CellPolicy, describe_unmatched_flags, resolve_permissions
from jsrepl.runtime.log import get_logger
from jsrepl.runtime.operations.driver import run_async
from jsrepl.runtime.result import CellResult
from jsrepl.runtime.session.core import CellOptions, Session
from jsrepl.runtime.session.options import ReplOptions
from jsrepl.runtime.session.stores.errors import StoreError
from jsrepl.runtime.session.stores.stored_state import create_state
from jsrepl.runtime.tools.names import to_camel_case
from jsrepl.runtime.toolsets.files import FileToolset
from jsrepl.runtime.toolsets.mcp.catalog import Catalog
from jsrepl.runtime.toolsets.mcp.permissions import Permission
from jsrepl.runtime.toolsets.mcp.resources import ResourceToolset
from jsrepl.runtime.toolsets.mcp.toolset import McpToolset
from jsrepl.runtime.toolsets.mcp.upstream import RequestFailedError, Upstream
from jsrepl.runtime.toolsets.toolset import CombinedToolset, Toolset

# How long a cell waits for a server that it names, and for the tools that a server has announced.
_START_WAIT_SECONDS = 25.0
_CATALOG_WAIT_SECONDS = 5.0
# For this long after the start, a cell that looks tools up waits for every server.
_DISCOVERY_WAIT_SECONDS = 15.0
_DISCOVERY = re.compile(r"\bjsrepl\.(?:search|describe|readResource)\b|\btools\s*[)\[]")
_DEFAULTS = CellOptions()
# The name of the session in `state_file`.
_SESSION_ID = "mcp"


@dataclasses.dataclass(frozen=True)
class GatewayOptions:
    """The command's flags."""

    repl: ReplOptions
    root: Path | None
    # Globs of the tools that need no approval.
    allow: Collection[str]
    allow_all: bool
    state_file: Path | None = None
    # Whether each result's `value` can be read.
    keep_values: bool = False


@dataclasses.dataclass(frozen=True)
class Inventory:
    """The functions that follow from the servers' `catalogs`."""

    catalogs: list[Catalog]
    servers: McpToolset
    toolset: Toolset
    permissions: Mapping[str, Permission]


class Gateway:
    """The one conversation of a process. Its cells run one at a time, each with the tools that are listed then.

    Raises StoreError if `options.state_file` cannot be used.
    """

    def __init__(self, upstreams: Sequence[Upstream], options: GatewayOptions) -> None:
        self.upstreams = upstreams
        self._options = options
        memory_limit = options.repl.limits.memory_limit
        # Writes are not buffered, since the user's servers may read the directory next.
        self._files = [FileToolset(DirectoryBackend(options.root, memory_limit), memory_limit)] if options.root else []
        self._inventory = self._build_inventory()
        state = create_state(options.state_file, _SESSION_ID)
        self._session = Session(
            options.repl, self._inventory.toolset, state=state, keep_values=options.keep_values, confirms_delivery=True
        )
        # An unusable file is reported at the start, not at the first cell.
        self._session.refresh_state()
        self._undelivered_reports: list[asyncio.Task[None]] = []
        self._discovery_deadline = time.monotonic() + _DISCOVERY_WAIT_SECONDS
        self._cell_lock = asyncio.Lock()
        self._session_approvals: set[str] = set()
        self._reported_notes: set[str] = set()

    def get_inventory(self) -> Inventory:
        if self._inventory.catalogs != [upstream.catalog for upstream in self.upstreams]:
            self._inventory = self._build_inventory()
        return self._inventory

    def _build_inventory(self) -> Inventory:
        servers = McpToolset(self.upstreams)
        resources = ResourceToolset(self.upstreams, lambda: self.create_describer().build_documents())
        toolset = CombinedToolset([servers, resources, *self._files])
        permissions = resolve_permissions(servers, toolset, ["*"] if self._options.allow_all else self._options.allow)
        return Inventory([upstream.catalog for upstream in self.upstreams], servers, toolset, permissions)

    def create_describer(self, *, can_ask: bool = False) -> Describer:
        inventory = self.get_inventory()
        needs_approval = not set(inventory.permissions.values()) <= {Permission.ALLOW, Permission.DENY}
        return Describer(self.upstreams, inventory.toolset, self._options.repl, can_ask and needs_approval)

    def list_rule_warnings(self) -> list[str]:
        """Returns a sentence for each rule and flag that matches no tool."""
        inventory = self.get_inventory()
        return [
            *inventory.servers.describe_unmatched_rules(),
            *describe_unmatched_flags(inventory.servers, inventory.permissions, self._options.allow),
        ]

    async def log_rule_warnings(self) -> None:
        """Waits until each server has connected or failed, since only then are the tools known."""
        await self.wait_until_started()
        for warning in self.list_rule_warnings():
            get_logger().warning("%s", warning)

    async def wait_until_started(self) -> None:
        """Waits until each server has connected or failed."""
        for upstream in self.upstreams:
            await upstream.has_started.wait()

    @contextlib.asynccontextmanager
    async def connect_servers(self, startup_seconds: float) -> AsyncIterator[None]:
        """Starts the servers in the background. On exit, it ends them and the session."""
        tasks = [asyncio.create_task(upstream.maintain_connection(startup_seconds)) for upstream in self.upstreams]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, *self._undelivered_reports, return_exceptions=True)
            with contextlib.suppress(StoreError):
                await run_async(self._session.confirm_delivery())
                if self._session.state.is_stored:
                    await asyncio.to_thread(self._session.store_snapshot)
            self._session.close()

    async def evaluate(
        self,
        code: str,
        ask: Ask | None,
        cell_options: CellOptions = _DEFAULTS,
        inputs: Mapping[str, object] | None = None,
    ) -> CellResult:
        """Runs a cell to its end. Cancelling rolls it back, and the next result then lists the calls that it made."""
        async with self._cell_lock:
            connection_counts = [upstream.connection_count for upstream in self.upstreams]
            await self._wait_for_servers(code)
            while self._undelivered_reports:
                await asyncio.shield(self._undelivered_reports.pop(0))
            inventory = self.get_inventory()
            self._session.toolset = inventory.toolset
            policy = CellPolicy(inventory.permissions, ask, self._session_approvals)
            cell_options = dataclasses.replace(
                cell_options, approval_policy=policy.check_call, reviewer=policy.review_calls
            )
            result = await run_async(self._session.run_cell(code, cell_options, inputs))
            result.notes += [
                f"The MCP server {upstream.name!r} was connected again, so it may have lost its state."
                for upstream, count in zip(self.upstreams, connection_counts, strict=True)
                if 0 < count < upstream.connection_count
            ]
            result.notes += self._collect_server_notes(has_error=result.error is not None)
            if result.error:
                result.notes += _describe_denied_tools(code, inventory)
            return result

    def report_undelivered(self, result: CellResult) -> None:
        """Makes the next result list the calls of the cell that gave `result`, which the client may not have."""
        self._undelivered_reports.append(asyncio.create_task(run_async(self._session.report_undelivered(result))))

    async def _wait_for_servers(self, code: str) -> None:
        """Waits for the servers that `code` may need and that have not connected yet, and for announced changes."""
        if _DISCOVERY.search(code) and (remaining := self._discovery_deadline - time.monotonic()) > 0:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.wait_until_started(), remaining)
        for upstream in self.upstreams:
            name = re.escape(to_camel_case(upstream.name))
            if not upstream.connection_count and re.search(rf"\b(?:tools|search|describe)\W{{1,3}}{name}", code):
                with contextlib.suppress(RequestFailedError, TimeoutError):
                    await asyncio.wait_for(upstream.ensure_connected(), _START_WAIT_SECONDS)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_CATALOG_WAIT_SECONDS):
                for upstream in self.upstreams:
                    await upstream.wait_for_catalog()

    def _collect_server_notes(self, *, has_error: bool) -> list[str]:
        """Returns why servers are unavailable: each reason once, and again with any error, which it may explain."""
        notes = [
            upstream.failure or f"The MCP server {upstream.name!r} is still starting, so its tools are not listed yet."
            for upstream in self.upstreams
            if upstream.failure or not upstream.has_started.is_set()
        ]
        reported, self._reported_notes = self._reported_notes, set(notes)
        return [note for note in notes if has_error or note not in reported]


def _describe_denied_tools(code: str, inventory: Inventory) -> list[str]:
    return [
        f"{function} is denied by the user's configuration. Do not try to get its effect in another way."
        for function in dict.fromkeys(re.findall(r"\btools\.\w+", code))
        if inventory.permissions.get(function) is Permission.DENY
    ]
