"""Limits which of a cell's calls run concurrently. Calls that share a limit start in the order of the code."""

import posixpath
from collections.abc import Hashable, Mapping

from jsrepl.runtime.operations.driver import Operation
from jsrepl.runtime.operations.semaphore import FifoSemaphore

# The maximum number of concurrent calls, for each resource that a call uses.
type ConcurrencyLimits = Mapping[Hashable, int]


def create_file_limit(path: str) -> ConcurrencyLimits:
    """Returns the limit that serializes the calls on the file at `path`, however that path is written."""
    return {("file", posixpath.normpath("/" + path.replace("\\", "/").lstrip("/"))): 1}


class ConcurrencyLimiter:
    """Holds one semaphore per resource. Every enqueued call must be released, whether it ran or not."""

    def __init__(self) -> None:
        self._semaphores: dict[Hashable, FifoSemaphore] = {}
        self._semaphores_by_call: dict[int, list[FifoSemaphore]] = {}

    def enqueue(self, call_number: int, limits: ConcurrencyLimits) -> None:
        for resource, max_concurrency in limits.items():
            semaphore = self._semaphores.setdefault(resource, FifoSemaphore(max_concurrency))
            semaphore.enqueue(call_number)
            self._semaphores_by_call.setdefault(call_number, []).append(semaphore)

    def wait_until_admitted(self, call_number: int) -> Operation[None]:
        for semaphore in self._semaphores_by_call.get(call_number, ()):
            yield from semaphore.wait_until_admitted(call_number)

    def release(self, call_number: int) -> None:
        for semaphore in self._semaphores_by_call.pop(call_number, ()):
            semaphore.release(call_number)
