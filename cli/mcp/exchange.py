"""The work of one client request, which may outlive that request.

Since 2026-07-28 a server cannot send its client a question and wait. It ends the request with `input_required`, and
the client sends the request again with the answers.
"""

import asyncio
import contextlib
import contextvars
import math
import time
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from mcp import types
from mcp.server.session import ServerSession

type InputOutcome = types.InputResponse | types.ErrorData

# The exchange whose task, or a task that it started, is running.
current_exchange: contextvars.ContextVar[Exchange] = contextvars.ContextVar("jsrepl_exchange")
_NO_ANSWER = types.ErrorData(code=types.INVALID_REQUEST, message="The client sent no answer.")


class Exchange:
    """Runs `work` in a task, and holds the input requests that it waits on.

    `on_undelivered` receives the result of `work`, once, if the client may not get it.
    """

    def __init__(self, work: Coroutine[Any, Any, Any], on_undelivered: Callable[[Any], None] | None) -> None:
        context = contextvars.copy_context()
        context.run(current_exchange.set, self)
        self.task = asyncio.create_task(work, context=context)
        self.task.add_done_callback(self._handle_completion)
        # The session of the request that waits for this exchange. It is None between requests.
        self.session: ServerSession | None = None
        # The client's roots, once it has been asked for them.
        self.roots: InputOutcome | None = None
        self.end_time = math.inf
        self._on_undelivered = on_undelivered
        self._has_news = asyncio.Event()
        self._unsent: dict[str, tuple[types.InputRequest, asyncio.Future[InputOutcome]]] = {}
        self._sent: dict[str, asyncio.Future[InputOutcome]] = {}
        self._progress = 0.0

    async def request_input(self, request: types.InputRequest, key: str) -> InputOutcome:
        """Returns the answer to `request`, which goes to the client with the next `input_required`."""
        answer: asyncio.Future[InputOutcome] = asyncio.get_running_loop().create_future()
        self._unsent[f"{key}_{len(self._unsent)}" if key in self._unsent else key] = request, answer
        self._has_news.set()
        return await answer

    async def wait_for_requests(self, timeout: float) -> dict[str, types.InputRequest]:
        """Returns the input requests to send. There are none if the task has ended, or after `timeout` seconds."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._has_news.wait(), timeout)
        if self.task.done():
            return {}
        self._has_news.clear()
        unsent, self._unsent = {key: pair for key, pair in self._unsent.items() if not pair[1].done()}, {}
        self._sent = {key: answer for key, (_, answer) in unsent.items()}
        return {key: request for key, (request, _) in unsent.items()}

    def supply_responses(self, responses: Mapping[str, types.InputResponse]) -> None:
        for key, answer in self._sent.items():
            if not answer.done():
                answer.set_result(responses.get(key, _NO_ANSWER))

    async def report_progress(self, progress: float, total: float | None, message: str) -> None:
        """Sends progress, which must increase although it comes from several calls and from our own timer."""
        if not (math.isfinite(progress) and progress > self._progress):
            progress, total = max(self._progress + 0.001, math.nextafter(self._progress, math.inf)), None
        self._progress = progress
        if self.session:
            await self.session.report_progress(progress, total, message)

    def abandon(self) -> None:
        """Cancels the task, whose result the client no longer waits for."""
        self.session = None
        if not self.task.cancel():
            self._report_undelivered()

    def _handle_completion(self, _: object) -> None:
        self.end_time = time.monotonic()
        self._has_news.set()
        for _request, answer in self._unsent.values():
            if not answer.done():
                answer.set_result(_NO_ANSWER)
        if self.session is None:
            self._report_undelivered()

    def _report_undelivered(self) -> None:
        report, self._on_undelivered = self._on_undelivered, None
        if report and not self.task.cancelled() and not self.task.exception():
            report(self.task.result())
