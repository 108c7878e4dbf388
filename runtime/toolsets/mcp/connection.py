"""One connection to a server, from its handshake until it closes or is retired."""

import asyncio
import contextlib
import importlib.metadata
from collections.abc import AsyncIterator, Iterator
from typing import Any, NamedTuple

from mcp import Client, MCPError, types
from mcp.client.subscriptions import SubscriptionLost
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from jsrepl.runtime.toolsets.mcp.downstream import Downstream
from jsrepl.runtime.toolsets.mcp.entry import ServerEntry
from jsrepl.runtime.toolsets.mcp.leniency import relax_message_parser, wrap_results
from jsrepl.runtime.toolsets.mcp.transports import open_transport

_RESUBSCRIBE_SECONDS = 1.0


class Handshake(NamedTuple):
    """One way to connect to a server."""

    # "legacy" sends `initialize`. "auto" sends `server/discover` first, and falls back if the server refuses it.
    mode: str
    use_sse: bool


class Connection:
    """An SDK client that forwards the server's requests and notifications to `downstream`."""

    client: Client

    def __init__(self, name: str, entry: ServerEntry, downstream: Downstream) -> None:
        self._name = name
        self._entry = entry
        self._downstream = downstream
        self._request_count = 0
        self._is_retired = False
        # Set when the transport has closed, or a retired connection's last request has ended.
        self.has_ended = asyncio.Event()
        # Set when the server announces a change of its tools or prompts.
        self.is_catalog_stale = asyncio.Event()

    @property
    def is_usable(self) -> bool:
        return not (self._is_retired or self.has_ended.is_set())

    @property
    def is_modern(self) -> bool:
        return self.client.protocol_version in MODERN_PROTOCOL_VERSIONS

    @contextlib.asynccontextmanager
    async def open(self, handshake: Handshake) -> AsyncIterator[None]:
        relax_message_parser()
        capabilities = self._downstream.capabilities
        self.client = Client(
            open_transport(self._name, self._entry, self.has_ended.set, use_sse=handshake.use_sse),
            mode=handshake.mode,
            client_info=types.Implementation(name="jsrepl", version=importlib.metadata.version("jsrepl")),
            middleware=[wrap_results],
            # A result that breaks its own schema still comes from a call that ran.
            validate_tool_results=False,
            message_handler=self._handle_notification,
            elicitation_callback=self._forward_elicitation if capabilities.elicitation else None,
            elicitation_capabilities=capabilities.elicitation,
            list_roots_callback=self._forward_roots_request if capabilities.roots else None,
            sampling_callback=self._forward_sampling if capabilities.sampling else None,
            sampling_capabilities=capabilities.sampling,
        )
        async with self.client:
            yield

    @contextlib.contextmanager
    def track_request(self) -> Iterator[None]:
        self._request_count += 1
        try:
            yield
        finally:
            self._request_count -= 1
            if self._is_retired:
                self.retire()

    def retire(self) -> None:
        """Ends the connection once its requests have ended. Closing it now would leave their outcomes unknown."""
        self._is_retired = True
        if not self._request_count:
            self.has_ended.set()

    async def subscribe_to_changes(self) -> None:
        """Receives change notifications, which since 2026-07-28 need a subscription, until it is cancelled."""
        capabilities = self.client.server_capabilities
        if not (
            self.is_modern and any(kind and kind.list_changed for kind in (capabilities.tools, capabilities.prompts))
        ):
            return
        with contextlib.suppress(MCPError):
            while True:
                with contextlib.suppress(SubscriptionLost):
                    async with self.client.listen(tools_list_changed=True, prompts_list_changed=True) as events:
                        # A change before the subscription began was not announced.
                        self.is_catalog_stale.set()
                        async for _ in events:
                            self.is_catalog_stale.set()
                await asyncio.sleep(_RESUBSCRIBE_SECONDS)

    async def _handle_notification(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification | types.PromptListChangedNotification):
            self.is_catalog_stale.set()
        elif isinstance(message, types.ElicitCompleteNotification):
            await self._downstream.report_elicitation_complete(message.params.elicitation_id)

    async def _forward_elicitation(self, context: object, params: types.ElicitRequestParams) -> Any:
        return await forward_elicitation(self._downstream, self._name, params)

    async def _forward_roots_request(self, context: object) -> Any:
        return await self._downstream.request_input(types.ListRootsRequest())

    async def _forward_sampling(self, context: object, params: types.CreateMessageRequestParams) -> Any:
        return await self._downstream.request_input(types.CreateMessageRequest(params=params))


async def forward_elicitation(
    downstream: Downstream, server_name: str, params: types.ElicitRequestParams
) -> types.InputResponse | types.ErrorData:
    """Returns the client's response. The message names the server, since the client attributes it to jsrepl."""
    update = {"message": f"The MCP server {server_name!r} asks: {params.message}", "meta": None}
    return await downstream.request_input(types.ElicitRequest(params=params.model_copy(update=update)))
