"""A first-in, first-out semaphore for threads and event loops alike."""

import contextlib
import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from concurrent.futures import Future

from jsrepl.runtime.operations.driver import Operation, wait_for_future


class FifoSemaphore:
    """Admits up to `max_concurrency` keys, in the order in which they were enqueued."""

    def __init__(self, max_concurrency: int = 1) -> None:
        self.max_concurrency = max_concurrency
        self.holders: set[Hashable] = set()
        self.waiters: OrderedDict[Hashable, Future[None]] = OrderedDict()
        self._lock = threading.Lock()

    def enqueue(self, key: Hashable) -> None:
        """Reserves a position for `key` without waiting. Every enqueued key must be released."""
        with self._lock:
            if len(self.holders) < self.max_concurrency:
                self.holders.add(key)
            else:
                self.waiters[key] = Future()

    def wait_until_admitted(self, key: Hashable) -> Operation[None]:
        if waiter := self.waiters.get(key):
            yield from wait_for_future(waiter)

    def release(self, key: Hashable) -> None:
        """Removes `key`, whether it is a holder or a waiter."""
        with self._lock:
            self.holders.discard(key)
            if self.waiters:
                self.waiters.pop(key, None)
                self._admit_waiters()

    @contextlib.contextmanager
    def try_acquire(self) -> Iterator[bool]:
        """Yields whether the caller is a holder for the block. It never waits."""
        self.enqueue(key := object())
        try:
            yield key in self.holders
        finally:
            self.release(key)

    def resize(self, max_concurrency: int) -> None:
        with self._lock:
            self.max_concurrency = max_concurrency
            self._admit_waiters()

    def run_when_admitted[T](self, operation: Operation[T], key: Hashable = None) -> Operation[T]:
        """Runs `operation` as a holder. `key` is one that is already enqueued; by default a new one is."""
        try:
            if key is None:
                self.enqueue(key := object())
            yield from self.wait_until_admitted(key)
            return (yield from operation)
        finally:
            self.release(key)

    def _admit_waiters(self) -> None:
        while self.waiters and len(self.holders) < self.max_concurrency:
            key, waiter = self.waiters.popitem(last=False)
            self.holders.add(key)
            waiter.set_result(None)
