"""An asyncio event with a timeout, which is cheaper than `asyncio.wait_for` on an `asyncio.Event`."""

__lazy_modules__ = ["asyncio"]

import asyncio


class TimedEvent:
    """Supports one `wait` at a time. `set` has no effect while nothing waits."""

    _waiter: asyncio.Future[bool] | None = None

    def set(self, is_in_time: bool = True) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(is_in_time)

    async def wait(self, timeout: float | None) -> bool:
        """Returns True once `set` is called, or False after `timeout` seconds."""
        loop = asyncio.get_running_loop()
        self._waiter = loop.create_future()
        timer = None if timeout is None else loop.call_later(timeout, self.set, False)
        try:
            return await self._waiter
        finally:
            if timer:
                timer.cancel()
