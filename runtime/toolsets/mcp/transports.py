"""Opens the SDK's transport for a server, and observes what the SDK does not report: closure and HTTP status."""

import contextlib
import os
import shutil
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client

from jsrepl.runtime.toolsets.mcp import supervisor
from jsrepl.runtime.toolsets.mcp.entry import ServerEntry
from jsrepl.runtime.toolsets.mcp.oauth import load_auth

# Set for the servers that we start. A wrapper script that runs `jsrepl mcp` would otherwise recurse without end.
NESTED_VARIABLE = "JSREPL_MCP_UPSTREAM"


@dataclass
class HttpTrace:
    """The responses to the POST requests of one operation. The SDK sends each in its caller's context."""

    # The status of the latest response, if it was an error.
    error_status: int | None = None
    had_session: bool = False
    # Whether any response was a success, after which a later error does not show that nothing ran.
    was_accepted: bool = False


_current_trace: ContextVar[HttpTrace] = ContextVar("jsrepl_http_trace")


@contextlib.contextmanager
def trace_http() -> Iterator[HttpTrace]:
    with _current_trace.set(trace := HttpTrace()):
        yield trace


class _ObservedStream:
    """A transport's read stream that calls `on_close` when the SDK has read it to its end."""

    def __init__(self, stream: Any, on_close: Callable[[], None]) -> None:
        self._stream = stream
        self._on_close = on_close

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __aiter__(self) -> Any:
        return aiter(self._stream)

    async def __aenter__(self) -> None:
        await self._stream.__aenter__()

    async def __aexit__(self, *exception: object) -> None:
        self._on_close()
        await self._stream.__aexit__(*exception)


@contextlib.asynccontextmanager
async def open_transport(
    name: str, entry: ServerEntry, on_close: Callable[[], None], *, use_sse: bool
) -> AsyncIterator[Any]:
    """Yields the streams to the server `name`. `on_close` is called when no further response can arrive."""
    transport = _open_http(name, entry, on_close, use_sse=use_sse) if entry.url else stdio_client(_build_command(entry))
    async with transport as (read_stream, write_stream):
        yield _ObservedStream(read_stream, on_close), write_stream


@contextlib.asynccontextmanager
async def _open_http(
    name: str, entry: ServerEntry, on_close: Callable[[], None], *, use_sse: bool
) -> AsyncIterator[Any]:
    async def record_response(response: httpx2.Response) -> None:
        if response.request.method != "POST":
            return
        if trace := _current_trace.get(None):
            trace.error_status = response.status_code if response.is_error else None
            trace.had_session = MCP_SESSION_ID in response.request.headers
            trace.was_accepted |= response.is_success
        # The SSE transport stops sending after an error, but leaves its requests waiting. OAuth handles a challenge.
        if use_sse and response.is_error and not (auth and "www-authenticate" in response.headers):
            on_close()

    assert entry.url
    headers = httpx2.Headers(entry.build_headers())
    auth = None if "authorization" in headers else await load_auth(name, entry)
    # The cell's own limits bound a call's time and its result's size.
    timeout = httpx2.Timeout(30, read=None, pool=None)
    http = httpx2.AsyncClient(headers=headers, auth=auth, timeout=timeout, event_hooks={"response": [record_response]})
    if use_sse:
        async with sse_client(
            entry.url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=None
        ) as streams:
            yield streams
    else:
        transport = streamable_http_client(
            entry.url, http_client=http, max_sse_event_size=None, keep_open_on_network_error=True
        )
        async with http, transport as streams:
            yield streams


def _build_command(entry: ServerEntry) -> StdioServerParameters:
    """Returns the entry's command, wrapped in the supervisor.

    On Windows the SDK's job object does the same. A missing program is left to the SDK, whose error names it.
    """
    env = entry.build_environment() | {NESTED_VARIABLE: "1"}
    cwd = entry.cwd and os.path.expanduser(entry.cwd)
    command, args = os.path.expanduser(entry.command or ""), entry.args
    program = os.path.join(cwd or "", command) if os.sep in command else command
    if sys.platform != "win32" and shutil.which(program, path=env.get("PATH")):
        command, args = sys.executable, ["-I", "-S", supervisor.__file__, command, *args]
    return StdioServerParameters(command=command, args=args, env=env, cwd=cwd)
