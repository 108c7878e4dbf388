"""The protocol's side of `jsrepl mcp`: one tool and the servers' prompts, over stdio."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Awaitable, Callable
from typing import Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, PromptsListChanged, ToolsListChanged

from jsrepl import __version__
from jsrepl.cli.mcp import eval_tool, prompts
from jsrepl.cli.mcp.client import ClientLink, can_show_forms
from jsrepl.cli.mcp.gateway import Gateway
from jsrepl.cli.mcp.rounds import RoundRunner
from jsrepl.runtime.result import CellResult
from jsrepl.runtime.session.core import CellOptions
from jsrepl.runtime.session.stores.errors import StoreError
from jsrepl.runtime.toolsets.mcp.leniency import relax_message_parser

type _Context = ServerRequestContext[Any]


class GatewayServer:
    """Serves `gateway` to one client. The servers start with its first request, which has its capabilities.

    That request waits for them for up to `first_wait_seconds`. Later arrivals are announced with `list_changed`.
    """

    _client: ClientLink
    _rounds: RoundRunner

    def __init__(self, gateway: Gateway, startup_seconds: float, first_wait_seconds: float) -> None:
        self._gateway = gateway
        self._first_wait_seconds = first_wait_seconds
        self._startup_seconds = startup_seconds
        self._resources = contextlib.AsyncExitStack()
        self._startup: asyncio.Task[None] | None = None
        self._first_response_deadline = 0.0
        # What the client has been given. None until it has asked.
        self._listed_description: str | None = None
        self._listed_prompts: list[types.Prompt] | None = None
        self._events = InMemorySubscriptionBus()
        self._server = Server(
            "jsrepl",
            version=__version__,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_list_prompts=self._list_prompts,
            on_get_prompt=self._get_prompt,
            on_completion=lambda _, params: prompts.complete_argument(gateway.upstreams, params),
            on_subscriptions_listen=ListenHandler(self._events),
        )
        self._server.middleware.append(self._observe_message)
        notifications = NotificationOptions(prompts_changed=True, tools_changed=True)
        self._initialization = self._server.create_initialization_options(notifications)

    async def run(self, read_stream: Any, write_stream: Any) -> None:
        """Returns when the client has closed `read_stream`. Call `close` afterwards."""
        await self._server.run(read_stream, write_stream, self._initialization)

    async def close(self, *, was_interrupted: bool = False) -> None:
        """Rolls back the running cell, and then ends the servers. `was_interrupted` means that a reply may be lost."""
        if was_interrupted and self._startup:
            self._rounds.abandon_fresh_results()
        await self._resources.aclose()

    async def _observe_message(self, ctx: _Context, call_next: Callable[[_Context], Awaitable[Any]]) -> Any:
        if ctx.request_id is not None:
            await self._wait_for_startup(ctx)
            if ctx.method in ("initialize", "server/discover"):
                instructions = self._gateway.create_describer().build_server_instructions()
                self._server.instructions = self._initialization.instructions = instructions
            else:
                self._client.is_initialized.set()
        elif self._startup:
            await self._handle_notification(ctx)
        return await call_next(ctx)

    async def _handle_notification(self, context: _Context) -> None:
        match context.method:
            case "notifications/initialized":
                self._client.is_initialized.set()
            case "notifications/cancelled":
                self._rounds.handle_cancellation((context.params or {}).get("requestId"))
            case "notifications/roots/list_changed":
                for upstream in self._gateway.upstreams:
                    await upstream.notify_roots_changed()

    async def _wait_for_startup(self, context: _Context) -> None:
        loop = asyncio.get_running_loop()
        if self._startup is None:
            self._first_response_deadline = loop.time() + self._first_wait_seconds
            self._client = ClientLink(context, self._announce_changes)
            self._rounds = RoundRunner(self._client.exchanges)
            for upstream in self._gateway.upstreams:
                upstream.downstream = self._client
            self._startup = asyncio.create_task(self._gateway.log_rule_warnings())
            await self._resources.enter_async_context(self._gateway.connect_servers(self._startup_seconds))
            self._resources.callback(self._startup.cancel)
            self._resources.push_async_callback(self._rounds.cancel_all)
        if not self._startup.done() and (remaining := self._first_response_deadline - loop.time()) > 0:
            await asyncio.wait([self._startup], timeout=remaining)

    async def _announce_changes(self) -> None:
        session, is_modern = self._client.session, self._client.is_modern
        if self._listed_description not in (None, self._build_description()):
            self._listed_description = None
            await (self._events.publish(ToolsListChanged()) if is_modern else session.send_tool_list_changed())
        if self._listed_prompts not in (None, prompts.list_prompts(self._gateway.upstreams)):
            self._listed_prompts = None
            await (self._events.publish(PromptsListChanged()) if is_modern else session.send_prompt_list_changed())

    def _build_description(self) -> str:
        return self._gateway.create_describer(can_ask=can_show_forms(self._client.capabilities)).build_description()

    async def _list_tools(self, *_: object) -> types.ListToolsResult:
        self._listed_description = self._build_description()
        return types.ListToolsResult(tools=[eval_tool.build_tool(self._listed_description)])

    async def _list_prompts(self, *_: object) -> types.ListPromptsResult:
        self._listed_prompts = prompts.list_prompts(self._gateway.upstreams)
        return types.ListPromptsResult(prompts=self._listed_prompts)

    async def _get_prompt(
        self, context: _Context, params: types.GetPromptRequestParams
    ) -> types.GetPromptResult | types.InputRequiredResult:
        return await self._rounds.serve_request(
            context, params, lambda: prompts.fetch_prompt(self._gateway.upstreams, params)
        )

    async def _call_tool(
        self, context: _Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        arguments = params.arguments or {}
        if params.name != eval_tool.TOOL_NAME or not eval_tool.are_valid_arguments(arguments):
            return eval_tool.create_error_result(eval_tool.USAGE)
        ask = self._client.ask_for_approval if can_show_forms(context.session.client_capabilities) else None

        async def run_cell() -> CellResult:
            await self._client.supply_missed_roots(self._gateway.upstreams)
            cell_options = CellOptions(reuse_calls=arguments.get("reuse_calls"))
            return await self._gateway.evaluate(arguments["code"], ask, cell_options)

        try:
            outcome = await self._rounds.serve_request(context, params, run_cell, self._gateway.report_undelivered)
        except (MCPError, StoreError) as error:
            return eval_tool.create_error_result(str(error))
        return eval_tool.convert_result(outcome) if isinstance(outcome, CellResult) else outcome


async def serve_stdio(gateway: Gateway, startup_seconds: float, first_wait_seconds: float) -> None:
    """Returns when the client closes stdin. That, SIGTERM and Ctrl-C all end the user's servers first."""
    relax_message_parser()
    server = GatewayServer(gateway, startup_seconds, first_wait_seconds)

    async def serve_client() -> None:
        # While this is open, anything else that is written to stdout goes to stderr.
        async with stdio_server() as streams:
            await server.run(*streams)

    signalled = _watch_signals()
    serving = asyncio.create_task(serve_client())
    try:
        endings: list[asyncio.Future[Any]] = [serving, signalled]
        await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await server.close(was_interrupted=not serving.done() or serving.exception() is not None)
    if not serving.done():
        # The thread that reads stdin cannot be interrupted. Workers end by themselves with this process.
        os._exit(128 + signalled.result())
    serving.result()


def _watch_signals() -> asyncio.Future[int]:
    loop = asyncio.get_running_loop()
    signalled: asyncio.Future[int] = loop.create_future()

    def record_signal(number: int) -> None:
        if not signalled.done():
            signalled.set_result(number)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: loop.call_soon_threadsafe(record_signal, number))
    return signalled
