"""Serves a request from its exchange: sends progress, hands questions to the client, and notices a lost reply."""

import asyncio
import secrets
import time
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext

from jsrepl.cli.mcp.exchange import Exchange

_PROGRESS_INTERVAL_SECONDS = 5.0
# A client does not say when it has dropped a question. One that is this old yields to a waiting request.
_QUESTION_TIMEOUT = 300.0
_MAX_RECENT_REQUEST_COUNT = 32
_DELIVERY_SECONDS = 1.0


class _OpenQuestion(NamedTuple):
    exchange: Exchange
    # The name and the arguments that the request with the answers must repeat.
    identity: object
    sent_time: float


class RoundRunner:
    """Runs requests as exchanges, which are in `exchanges` until they end."""

    def __init__(self, exchanges: list[Exchange]) -> None:
        self._exchanges = exchanges
        # By a token that only the client has. Each token works once.
        self._open_questions: dict[str, _OpenQuestion] = {}
        # By request id. A cancellation can arrive after its request has been answered.
        self._recent: dict[str, Exchange] = {}

    async def serve_request[T](
        self,
        context: ServerRequestContext[Any],
        params: types.CallToolRequestParams | types.GetPromptRequestParams,
        start_work: Callable[[], Coroutine[Any, Any, T]],
        on_undelivered: Callable[[T], None] | None = None,
    ) -> T | types.InputRequiredResult:
        """Starts the work, or continues the one that `params` answers. Raises MCPError for a stale `request_state`."""
        identity = (context.method, params.name, params.arguments)
        if params.request_state is None:
            self._expire_questions()
            exchange = Exchange(start_work(), on_undelivered)
            self._exchanges.append(exchange)
            exchange.task.add_done_callback(lambda _: self._exchanges.remove(exchange))
        elif (question := self._open_questions.get(params.request_state)) and question.identity == identity:
            exchange = self._open_questions.pop(params.request_state).exchange
            exchange.supply_responses(params.input_responses or {})
        else:
            raise MCPError(
                types.INVALID_PARAMS,
                "This answer came after its request had been cancelled. The calls that waited for it did not run.",
            )
        exchange.session = context.session
        self._recent[str(context.request_id)] = exchange
        if len(self._recent) > _MAX_RECENT_REQUEST_COUNT:
            del self._recent[next(iter(self._recent))]
        try:
            return await self._wait_for_exchange(exchange, identity)  # type: ignore[no-any-return]
        except BaseException:
            exchange.abandon()
            raise

    def handle_cancellation(self, request_id: object) -> None:
        """Abandons the exchange of a request. The client ignores its response, even one that is already sent."""
        if exchange := self._recent.pop(str(request_id), None):
            self._drop_exchange(exchange)

    def abandon_fresh_results(self) -> None:
        """Treats the results that may still be on their way to the client as undelivered."""
        for exchange in self._recent.values():
            if time.monotonic() - exchange.end_time < _DELIVERY_SECONDS:
                exchange.abandon()

    async def cancel_all(self) -> None:
        """Cancels every exchange, and waits until its cell is rolled back."""
        tasks = [exchange.task for exchange in self._exchanges]
        for exchange in self._exchanges:
            exchange.abandon()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _wait_for_exchange(self, exchange: Exchange, identity: object) -> Any:
        while not (requests := await exchange.wait_for_requests(_PROGRESS_INTERVAL_SECONDS)):
            if exchange.task.cancelled():
                raise MCPError(types.INTERNAL_ERROR, "The request was cancelled.")
            if exchange.task.done():
                return exchange.task.result()
            self._expire_questions()
            is_queued = exchange is not self._exchanges[0]
            await exchange.report_progress(0, None, "Waiting for an earlier request" if is_queued else "Running")
        exchange.session = None
        self._open_questions[token := secrets.token_urlsafe()] = _OpenQuestion(exchange, identity, time.monotonic())
        return types.InputRequiredResult(input_requests=requests, request_state=token)

    def _expire_questions(self) -> None:
        for question in list(self._open_questions.values()):
            if time.monotonic() - question.sent_time > _QUESTION_TIMEOUT:
                self._drop_exchange(question.exchange)

    def _drop_exchange(self, exchange: Exchange) -> None:
        self._open_questions = {
            token: question for token, question in self._open_questions.items() if question.exchange is not exchange
        }
        exchange.abandon()
