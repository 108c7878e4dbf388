"""An event loop on a thread of its own, on which a sync caller runs async functions."""

__lazy_modules__ = ["asyncio"]

import asyncio
import threading
from collections.abc import Awaitable
from concurrent.futures import CancelledError, Future
from typing import Any

from jsrepl.runtime.operations.driver import Operation, perform


class BackgroundLoop:
    """Runs async tools for a sync caller. One loop serves a session, so tools can keep clients between calls."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: threading.Thread | None = None
        self._running: set[Future[Any]] = set()

    def await_result(self, awaitable: Awaitable[Any]) -> Operation[Any]:
        """Awaits `awaitable`: on the caller's event loop if there is one, and otherwise on this one."""
        return perform(self._block_on, _await_foreign, awaitable)

    def _block_on(self, awaitable: Awaitable[Any]) -> Any:
        with self._lock:
            # After a fork the thread is gone.
            if not (self._loop and self._thread and self._thread.is_alive()):
                self._loop = asyncio.new_event_loop()
                self._thread = threading.Thread(target=_run_loop, args=(self._loop,), name="jsrepl-tools", daemon=True)
                self._thread.start()
            future = asyncio.run_coroutine_threadsafe(_await_foreign(awaitable), self._loop)
            self._running.add(future)
        try:
            return future.result()
        finally:
            self._running.discard(future)

    def cancel_all(self) -> None:
        for future in list(self._running):
            future.cancel()

    def close(self) -> None:
        loop, thread, self._loop = self._loop, self._thread, None
        if loop and thread and thread.is_alive():
            loop.call_soon_threadsafe(loop.stop)
            if thread is not threading.current_thread():
                thread.join(1)


def _run_loop(loop: asyncio.AbstractEventLoop) -> None:
    # Leaving the runner cancels what is left and closes the loop.
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        runner.get_loop().run_forever()


async def _await_foreign(awaitable: Awaitable[Any]) -> Any:
    """Awaits user code. If that awaited something cancelled it has failed, and the caller is not cancelled."""
    try:
        return await awaitable
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise CancelledError(*error.args) from None
