"""The connected client, as the servers and the approval policy reach it on both generations of the protocol."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from jsrepl.cli.mcp import approvals
from jsrepl.cli.mcp.exchange import Exchange, InputOutcome, current_exchange
from jsrepl.runtime.toolsets.mcp.downstream import Downstream
from jsrepl.runtime.toolsets.mcp.upstream import Upstream

_RESULT_TYPES: dict[str, Any] = {
    "elicitation/create": types.ElicitResult,
    "roots/list": types.ListRootsResult,
    "sampling/createMessage": types.CreateMessageResultWithTools,
}
# A server applies new roots in the background, and acknowledges nothing.
_ROOTS_SETTLING_SECONDS = 0.5


def can_show_forms(capabilities: types.ClientCapabilities | None) -> bool:
    """Returns whether the client supports form elicitation. One that names no mode does."""
    modes = capabilities.elicitation if capabilities else None
    return modes is not None and (modes.form is not None or modes.url is None)


class ClientLink(Downstream):
    """The client that sent `first_request`. `on_catalog_change` tells it of the servers' changes."""

    def __init__(
        self, first_request: ServerRequestContext[Any], on_catalog_change: Callable[[], Awaitable[None]]
    ) -> None:
        self.session = first_request.session
        self.is_modern = first_request.protocol_version in MODERN_PROTOCOL_VERSIONS
        self.capabilities = _read_capabilities(first_request)
        # Set when a client of the earlier generation has finished its handshake, and so accepts requests.
        self.is_initialized = asyncio.Event()
        # The exchanges that have not ended, oldest first.
        self.exchanges: list[Exchange] = []
        self._on_catalog_change = on_catalog_change
        self._has_missed_roots_request = False

    async def request_input(self, request: types.InputRequest, key: str = "input") -> InputOutcome:
        if isinstance(request.params, types.ElicitRequestURLParams):
            if not (self.capabilities.elicitation and self.capabilities.elicitation.url):
                return types.ErrorData(code=types.INVALID_PARAMS, message="The client cannot open a URL.")
            # Only the earlier generation has this field, and requires it.
            elicitation_id = None if self.is_modern else request.params.elicitation_id or secrets.token_urlsafe()
            request = types.ElicitRequest(params=request.params.model_copy(update={"elicitation_id": elicitation_id}))
        if not self.is_modern:
            return await self._send_request(request)
        is_for_roots = isinstance(request, types.ListRootsRequest)
        if not (exchange := self._find_exchange()):
            self._has_missed_roots_request |= is_for_roots
            return types.ErrorData(code=types.INVALID_REQUEST, message="The client can be asked only during a request.")
        if is_for_roots:
            # A client allows a request only so many rounds.
            exchange.roots = exchange.roots or await exchange.request_input(request, key)
            return exchange.roots
        return await exchange.request_input(request, key)

    async def ask_for_approval(self, question: approvals.Question) -> approvals.ApprovalDecision:
        start_time = time.monotonic()
        response = await self.request_input(approvals.build_elicitation(question), "approval")
        return approvals.parse_decision(response, time.monotonic() - start_time)

    async def supply_missed_roots(self, upstreams: Sequence[Upstream]) -> None:
        """Makes the servers ask for roots again, if one did so when no request could carry the question."""
        if self._has_missed_roots_request:
            await self.request_input(types.ListRootsRequest())
            self._has_missed_roots_request = False
            for upstream in upstreams:
                await upstream.notify_roots_changed()
            await asyncio.sleep(_ROOTS_SETTLING_SECONDS)

    async def report_progress(self, progress: float, total: float | None, message: str) -> None:
        if exchange := self._find_exchange():
            await exchange.report_progress(progress, total, message)

    async def report_elicitation_complete(self, elicitation_id: str) -> None:
        if not self.is_modern:
            await self.session.send_elicit_complete(elicitation_id)

    async def report_catalog_change(self) -> None:
        await self._on_catalog_change()

    def _find_exchange(self) -> Exchange | None:
        """Returns the caller's exchange. A server's own message belongs to the oldest, whose cell is running."""
        exchange = current_exchange.get(None)
        return exchange if exchange in self.exchanges else next(iter(self.exchanges), None)

    async def _send_request(self, request: types.InputRequest) -> InputOutcome:
        await self.is_initialized.wait()
        try:
            response: InputOutcome = await self.session.send_request(request, _RESULT_TYPES[request.method])
        except MCPError as error:
            return error.error
        except ValidationError:
            return types.ErrorData(code=types.INTERNAL_ERROR, message="The client's response is invalid.")
        return response


def _read_capabilities(request: ServerRequestContext[Any]) -> types.ClientCapabilities:
    # The session has the capabilities of `initialize` only after that request is handled.
    with contextlib.suppress(ValidationError):
        return types.ClientCapabilities.model_validate((request.params or {}).get("capabilities"))
    return request.session.client_capabilities or types.ClientCapabilities()
