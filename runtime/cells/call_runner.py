"""Runs a cell's calls concurrently: on threads under `run_sync`, and as tasks under `run_async`."""

__lazy_modules__ = ["asyncio"]

import asyncio
import contextvars
import queue
import time
from functools import cached_property, partial
from typing import Any

from jsrepl.runtime.builtins.local import LocalContext, handle_local_call
from jsrepl.runtime.cells import inline_continuation
from jsrepl.runtime.cells.inline_continuation import BoundEffect, InlineContinuation, RunCall
from jsrepl.runtime.host import CallHandler, HostCall, Suspended, inside_host_call
from jsrepl.runtime.operations.driver import Operation, offload, perform, run_async, run_sync
from jsrepl.runtime.operations.threads import CallThreads, call_catching_error
from jsrepl.runtime.operations.timed_event import TimedEvent
from jsrepl.runtime.tools.call_result import CallResult

type CallResults = list[tuple[int, CallResult | Suspended]]

_CANCELLATION_TIMEOUT = 0.5
# A large fan-out starts this many tasks per iteration of the event loop, so that other conversations can run.
_TASKS_PER_ITERATION = 8


class CallRunner:
    """Dispatches calls to `handler`. It must be closed."""

    def __init__(self, handler: CallHandler) -> None:
        self._handler = handler
        # The operation that calls `collect_results`, while an `InlineContinuation` may advance it.
        self.step_loop: Operation[None] | None = None
        self._threads: CallThreads | None = None
        self._unfinished_count = 0
        self._finished_calls: queue.SimpleQueue[tuple[int, Any, BaseException | None]] = queue.SimpleQueue()
        self._tasks: dict[asyncio.Task[CallResult | Suspended], int] = {}
        self._finished_tasks: list[asyncio.Task[CallResult | Suspended]] = []
        self._task_finished = TimedEvent()
        self._throttled_count = 0

    def get_time(self) -> float:
        """Returns the seconds on the clock by which the cell's timers and its wall timeout run."""
        return time.monotonic()

    def run_local_call(self, call: HostCall, context: LocalContext) -> Operation[CallResult]:
        return offload(partial(handle_local_call, call, context))

    def collect_results(self, requests: list[HostCall], timeout: float) -> Operation[CallResults]:
        """Starts `requests`, and waits up to `timeout` seconds for any call to end.

        Returns the id and result of each call that has ended. Raises NoThreadError if no request could be started.
        """
        if requests:
            self._handler.admit(requests)
        return perform(self._collect_from_threads, self._collect_from_tasks, requests, timeout)

    def cancel_calls(self) -> None:
        """Cancels the tasks, and drops the calls that no thread has started."""
        if self._threads:
            self._threads.close()
        for task in self._tasks:
            task.cancel()
            task.add_done_callback(lambda task: task.cancelled() or task.exception())

    def wait_for_cancellation(self) -> Operation[None]:
        """Gives cancelled tasks a short time to clean up."""
        if self._tasks:
            yield from perform(lambda: None, lambda: asyncio.wait(self._tasks, timeout=_CANCELLATION_TIMEOUT))

    def _run_blocking(self, request: HostCall) -> CallResult | Suspended:
        inside_host_call.set(True)
        return run_sync(self._handler.dispatch(request))

    def _collect_from_threads(self, requests: list[HostCall], timeout: float) -> Any:
        """Returns the result of the loop's current effect, which is a later one if a call's thread has advanced it."""
        self._threads = self._threads or CallThreads()
        effect = partial(self._collect_from_threads, requests, timeout)
        while self.step_loop and (run_call := self._prepare_only_call(effect)):
            effect = InlineContinuation(self.step_loop, self._take_results, self._prepare_only_call).run(
                self._threads, run_call
            )
        if effect.func != self._collect_from_threads:
            return effect()
        requests, timeout = effect.args
        for request in requests:
            self._threads.start(partial(self._run_blocking, request), partial(self._on_thread_done, request.id))
            self._unfinished_count += 1
        return self._take_results(timeout)

    def _prepare_only_call(self, effect: BoundEffect) -> RunCall | None:
        """Returns a function that runs `effect`'s one call, unless another call or a timer may need the loop first."""
        if effect.func != self._collect_from_threads or self._unfinished_count:
            return None
        requests, timeout = effect.args
        if len(requests) != 1 or timeout < inline_continuation.TIMEOUT_SECONDS:
            return None
        self._unfinished_count = 1
        return partial(self._run_call, requests[0])

    def _run_call(self, request: HostCall) -> None:
        outcome = call_catching_error(contextvars.copy_context().run, self._run_blocking, request)
        self._on_thread_done(request.id, *outcome)

    def _take_results(self, timeout: float = 0) -> CallResults:
        finished = self._finished_calls
        results: CallResults = []
        while not (results and finished.empty()):
            try:
                call_id, result, error = finished.get(timeout=timeout)
            except queue.Empty:
                break
            self._unfinished_count -= 1
            if error is not None:
                raise error
            results.append((call_id, result))
        return results

    def _on_thread_done(self, call_id: int, result: Any, error: BaseException | None) -> None:
        self._finished_calls.put((call_id, result, error))

    async def _collect_from_tasks(self, requests: list[HostCall], timeout: float) -> CallResults:
        for request in requests:
            is_throttled = len(requests) > _TASKS_PER_ITERATION or self._throttled_count > 0
            self._throttled_count += is_throttled
            task = asyncio.create_task(self._run_task(request, is_throttled))
            self._tasks[task] = request.id
            task.add_done_callback(self._on_task_done)
        if not self._finished_tasks:
            await self._task_finished.wait(timeout)
        finished, self._finished_tasks = self._finished_tasks, []
        return [(self._tasks.pop(task), task.result()) for task in finished]

    async def _run_task(self, request: HostCall, is_throttled: bool) -> CallResult | Suspended:
        if is_throttled:
            async with self._throttle:
                await asyncio.sleep(0)
            self._throttled_count -= 1
        inside_host_call.set(True)
        return await run_async(self._handler.dispatch(request))

    @cached_property
    def _throttle(self) -> asyncio.Semaphore:
        return asyncio.Semaphore(_TASKS_PER_ITERATION)

    def _on_task_done(self, task: asyncio.Task[CallResult | Suspended]) -> None:
        self._finished_tasks.append(task)
        self._task_finished.set()
