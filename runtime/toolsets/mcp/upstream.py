"""One of the user's MCP servers. Its failures do not affect the others.

    starting --> connected --> stopped --next request, after the back-off--> starting
        |                         ^
        +-------------------------+

A request is sent a second time only if the first certainly did not run.
"""

import asyncio
import contextlib
import math
import shlex
import time
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
from mcp import Client, MCPError, types
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from jsrepl.runtime.log import get_logger
from jsrepl.runtime.toolsets.mcp.catalog import Catalog, fetch_catalog
from jsrepl.runtime.toolsets.mcp.connection import Connection, Handshake
from jsrepl.runtime.toolsets.mcp.downstream import Downstream
from jsrepl.runtime.toolsets.mcp.entry import ServerEntry, describe_unknown_keys, parse_entry
from jsrepl.runtime.toolsets.mcp.transports import HttpTrace, trace_http

_MAX_BACKOFF_SECONDS = 60.0
# A request waits for a back-off up to this long, and otherwise fails at once.
_MAX_BACKOFF_WAIT_SECONDS = 2.0
_PING_TIMEOUT = 10.0
_SESSION_ERROR_STATUSES = (HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_FOUND)
_REFUSAL_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.TOO_MANY_REQUESTS)
_SSE_FALLBACK_STATUSES = (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED)


class RequestFailedError(Exception):
    """A request got no response from the server's handler. `may_have_run` is False only if it certainly did not."""

    def __init__(self, reason: str, *, may_have_run: bool) -> None:
        super().__init__(f"{'It may or may not have run' if may_have_run else 'It did not run'}. {reason}")
        self.may_have_run = may_have_run


class Upstream:
    """A server that is available as long as `maintain_connection` runs. `config_file` is where `raw_entry` is from."""

    def __init__(self, name: str, raw_entry: object, config_file: Path | None = None) -> None:
        self.name = name
        self.catalog = Catalog({}, {})
        self.downstream = Downstream()
        self.key_warnings = describe_unknown_keys(name, raw_entry)
        for warning in self.key_warnings:
            get_logger().warning("%s", warning)
        # Why it cannot be used now, as a sentence.
        self.failure: str | None = None
        # Set when the first attempt to connect has succeeded or failed.
        self.has_started = asyncio.Event()
        self.connection_count = 0
        self._config_file = config_file
        self._connection: Connection | None = None
        self._handshake: Handshake | None = None
        self._failure_count, self._retry_time = 0, 0.0
        self._connect_requested, self._is_catalog_current = asyncio.Event(), asyncio.Event()
        # Set when the attempt to connect that is under way has succeeded or failed.
        self._attempt = self.has_started
        self.entry: ServerEntry | None = None
        try:
            self.entry = parse_entry(raw_entry, config_file)
        except ValueError as error:
            self._record_failure(str(error))
            self.has_started.set()

    async def maintain_connection(self, startup_seconds: float) -> None:
        """Connects now, and again on request. Cancelling it ends the server's process."""
        async with asyncio.TaskGroup() as connections:
            while entry := self.entry:
                connections.create_task(self._connect(entry, entry.startup_timeout_sec or startup_seconds))
                await self._connect_requested.wait()
                self._connect_requested.clear()

    async def ensure_connected(self) -> Connection:
        """Returns a usable connection, starting the server again if it has stopped. Raises RequestFailedError."""
        if self._connection and self._connection.is_usable:
            return self._connection
        delay = self._retry_time - time.monotonic()
        if self.entry and self._attempt.is_set():
            if delay > _MAX_BACKOFF_WAIT_SECONDS:
                raise RequestFailedError(f"{self.failure} Try again in {math.ceil(delay)} s.", may_have_run=False)
            self._attempt = asyncio.Event()
            self._connect_requested.set()
        await self._attempt.wait()
        if self._connection and self._connection.is_usable:
            return self._connection
        raise RequestFailedError(self.failure or f"The MCP server {self.name!r} has stopped.", may_have_run=False)

    async def wait_for_catalog(self) -> None:
        """Waits until `catalog` has every change that the server has announced."""
        while (connection := self._connection) and connection.is_usable:
            if self._is_catalog_current.is_set() and not connection.is_catalog_stale.is_set():
                return
            await asyncio.sleep(0)
            await self._is_catalog_current.wait()

    async def send_request[T](self, send: Callable[[Client], Awaitable[T]], *, may_resend: bool = True) -> T:
        """Returns the result of `send`. Raises RequestFailedError, or MCPError if the server's handler fails."""
        connection = await self.ensure_connected()
        with connection.track_request(), trace_http() as trace:
            try:
                result = await send(connection.client)
            except (MCPError, OAuthError) as error:
                is_expired = await _is_session_expired(connection, error, trace)
                is_unreachable = not trace.was_accepted and isinstance(
                    error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout
                )
                if not (may_resend and (is_expired or is_unreachable)):
                    raise self._convert_error(connection, error, trace, is_expired or is_unreachable) from None
                connection.retire()
            else:
                self._failure_count = 0
                return result
        return await self.send_request(send, may_resend=False)

    async def notify_roots_changed(self) -> None:
        if (connection := self._connection) and connection.is_usable and not connection.is_modern:
            await connection.client.session.send_notification(types.RootsListChangedNotification())

    def _convert_error(self, connection: Connection, error: Exception, trace: HttpTrace, is_unsent: bool) -> Exception:
        is_refused = not trace.was_accepted and (
            isinstance(error, OAuthError) or trace.error_status in _REFUSAL_STATUSES
        )
        may_have_run, cause = not (is_unsent or is_refused), self._describe_error(error, trace)
        # After a 401, a new connection loads the tokens of a later login.
        if is_unsent or isinstance(error, ConnectionClosedError) or trace.error_status == HTTPStatus.UNAUTHORIZED:
            self._record_loss(connection, cause)
            return RequestFailedError(self._format_failure(cause), may_have_run=may_have_run)
        if isinstance(error, MCPError) and (trace.error_status is None or error.code == types.INVALID_PARAMS):
            return error
        return RequestFailedError(f"The MCP server {self.name!r} failed: {cause}.", may_have_run=may_have_run)

    async def _connect(self, entry: ServerEntry, startup_seconds: float) -> None:
        """Tries each handshake until one succeeds, and holds that connection until it ends."""
        attempt, cause = self._attempt, ""
        await asyncio.sleep(self._retry_time - time.monotonic())
        deadline = asyncio.get_running_loop().time() + startup_seconds
        handshakes = [self._handshake] if self._handshake else _list_handshakes(entry, self.downstream)
        while handshakes:
            handshake, connection = handshakes.pop(0), Connection(self.name, entry, self.downstream)
            with trace_http() as trace:
                try:
                    async with asyncio.timeout_at(deadline) as startup, connection.open(handshake):
                        self.catalog = await fetch_catalog(connection.client)
                        startup.reschedule(None)
                        self._connection, self._handshake, self.failure = connection, handshake, None
                        self.connection_count += 1
                        self._is_catalog_current.set()
                        attempt.set()
                        await self._hold_connection(connection)
                    return
                except Exception as raised:
                    error = _unwrap_group(raised)
            if attempt.is_set():
                self._record_loss(connection, self._describe_error(error, HttpTrace()))
                return
            if isinstance(error, TimeoutError):
                cause = f"no response within {startup_seconds:g} s"
                break
            cause = cause or self._describe_error(error, trace)
            if trace.error_status in _SSE_FALLBACK_STATUSES and not (handshake.use_sse or handshakes):
                handshakes.append(Handshake("legacy", use_sse=True))
            elif not isinstance(error, MCPError) or trace.error_status in _REFUSAL_STATUSES:
                break
        # The server may have been replaced by one of another generation.
        self._handshake = None
        self._record_failure(cause)
        attempt.set()
        await self.downstream.report_catalog_change()

    async def _hold_connection(self, connection: Connection) -> None:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(connection.subscribe_to_changes()), group.create_task(self._refresh(connection))]
            await connection.has_ended.wait()
            self._record_loss(connection, "the connection closed")
            for task in tasks:
                task.cancel()

    async def _refresh(self, connection: Connection) -> None:
        """Fetches the catalog after each change that the server announces."""
        while True:
            await self.downstream.report_catalog_change()
            await connection.is_catalog_stale.wait()
            connection.is_catalog_stale.clear()
            self._is_catalog_current.clear()
            try:
                with contextlib.suppress(MCPError, OAuthError):
                    self.catalog = await fetch_catalog(connection.client)
            finally:
                self._is_catalog_current.set()

    def _record_loss(self, connection: Connection, cause: str) -> None:
        """Retires `connection`, and records `cause` unless that loss is known or already being repaired."""
        connection.retire()
        if connection is self._connection and self._attempt.is_set():
            self._connection = None
            self._record_failure(cause)

    def _record_failure(self, cause: str) -> None:
        backoff = min(2.0 ** min(self._failure_count - 1, 10), _MAX_BACKOFF_SECONDS) if self._failure_count else 0.0
        self._failure_count, self._retry_time = self._failure_count + 1, time.monotonic() + backoff
        self.failure = self._format_failure(cause)
        get_logger().warning("%s", self.failure)

    def _format_failure(self, cause: str) -> str:
        if self.connection_count:
            return f"The MCP server {self.name!r} has stopped: {cause}. The next call of its tools connects again."
        return f"The MCP server {self.name!r} did not start: {cause}."

    def _describe_error(self, error: BaseException, trace: HttpTrace) -> str:
        # The text of an HTTPStatusError has the URL, which may hold a secret.
        status = error.response.status_code if isinstance(error, httpx2.HTTPStatusError) else trace.error_status
        if isinstance(error, AuthorizationRequiredError) or status == HTTPStatus.UNAUTHORIZED:
            return f"HTTP status {status or 401}. {self._describe_login(error)}"
        text = "" if isinstance(error, httpx2.HTTPStatusError) else (str(error) or type(error).__name__)
        return ": ".join(filter(None, [f"HTTP status {status}" if status else "", text.rstrip(".")[:300]]))

    def _describe_login(self, error: BaseException) -> str:
        config = ["--config", str(self._config_file.absolute())] if self._config_file else []
        command = f"`{shlex.join(['jsrepl', 'mcp', 'login', self.name, *config])}`"
        if self.entry and "authorization" in httpx2.Headers(self.entry.build_headers()):
            return f"Its Authorization header was rejected. The user can correct it, or remove it and run {command}"
        if isinstance(error, OAuthError) and error.reason == "insufficient_scope":
            return f'The token lacks a scope. The user can list it in the entry\'s "scopes", and run {command}'
        return f"The user must run {command}"


def _list_handshakes(entry: ServerEntry, downstream: Downstream) -> list[Handshake]:
    """Returns the handshakes to try. Some servers exit on the first request of the other generation."""
    use_sse = (entry.transport or urlsplit(entry.url or "").path.rstrip("/").rpartition("/")[2]) == "sse"
    return [Handshake(mode, use_sse) for mode in (("auto", "legacy") if downstream.is_modern else ("legacy", "auto"))]


async def _is_session_expired(connection: Connection, error: Exception, trace: HttpTrace) -> bool:
    """Returns whether the server refused the request because it no longer has the HTTP session."""
    if trace.was_accepted:
        return False
    if not (trace.had_session and trace.error_status in _SESSION_ERROR_STATUSES):
        return isinstance(error, SessionNotFoundError)
    # A handler that ran may fail with the same status. Only a lost session fails a ping too.
    with trace_http() as ping_trace, contextlib.suppress(MCPError, OAuthError):
        await connection.client.session.send_request(types.PingRequest(), types.EmptyResult, _PING_TIMEOUT)
    return ping_trace.error_status == trace.error_status


def _unwrap_group(error: Exception) -> Exception:
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return error
