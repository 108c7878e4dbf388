"""The threads on which a cell's blocking calls run. They are daemons, so a hung tool cannot hold up an exit."""

import contextvars
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

MAX_THREADS = 256

# Receives what a task returned, or else what it raised.
type _Callback = Callable[[Any, BaseException | None], None]


class NoThreadError(RuntimeError):
    """The system would not start even one thread, so the call did not run."""


def call_catching_error(function: Callable[..., Any], *args: Any) -> tuple[Any, BaseException | None]:
    """Calls `function`, and returns its result and None, or else None and what it raised."""
    try:
        return function(*args), None
    except BaseException as error:
        return None, error


class CallThreads:
    """A pool that grows only as fast as its calls block."""

    def __init__(self) -> None:
        self._tasks: queue.SimpleQueue[tuple[Callable[[], Any], _Callback] | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._threads: list[threading.Thread] = []
        self._unfinished = 0
        self._busy = 0
        self._closed = False

    def start(self, work: Callable[[], Any], on_done: _Callback) -> None:
        """Queues `work`, which waits if all threads are busy. Raises NoThreadError if no thread can be started."""
        self._update_counts(unfinished=1)
        if not self._threads and not self._closed:
            raise NoThreadError("The call did not run: the host cannot start a thread. Try again later.")
        self._tasks.put((partial(contextvars.copy_context().run, work), on_done))

    def submit[T](self, work: Callable[[], T]) -> Future[T]:
        """Does what `start` does, and returns a future. Cancelling it skips `work`, unless that has begun."""
        future: Future[T] = Future()

        def settle(result: T, error: BaseException | None) -> None:
            if not future.cancelled():
                future.set_result(result) if error is None else future.set_exception(error)

        self.start(lambda: future.set_running_or_notify_cancel() and work(), settle)
        return future

    def close(self) -> None:
        """Drops the calls that have not started. Those that have are left to end by themselves."""
        with self._lock:
            self._closed = True
        for _ in self._threads:
            self._tasks.put(None)
        if not self._busy:
            # Ctrl-C may have come before a thread was started.
            for thread in filter(threading.Thread.is_alive, self._threads):
                thread.join(0.1)

    def _update_counts(self, *, unfinished: int = 0, busy: int = 0) -> None:
        # One free thread is enough: when it takes a call it starts the next. So quick calls share a few threads.
        with self._lock:
            self._unfinished += unfinished
            self._busy += busy
            if not self._closed and self._busy == len(self._threads) < min(self._unfinished, MAX_THREADS):
                self._threads.append(threading.Thread(target=self._run_tasks, name="jsrepl-call", daemon=True))
                try:
                    self._threads[-1].start()
                except RuntimeError:
                    self._threads.pop()

    def _run_tasks(self) -> None:
        while (task := self._tasks.get()) and not self._closed:
            work, on_done = task
            self._update_counts(busy=1)
            outcome = call_catching_error(work)
            # The thread is marked free before the result is delivered, or sequential calls would each start a thread.
            self._update_counts(unfinished=-1, busy=-1)
            on_done(*outcome)
