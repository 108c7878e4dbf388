"""Infers from the worker's peak memory that a cell ran out of memory, where QuickJS does not report it."""

from jsrepl.runtime.limits import MIB
from jsrepl.runtime.pool.handle import WorkerHandle

# A full heap has pages that were never touched, so the system counts less than the limit.
_NEARLY_FULL = 0.75


class OutOfMemoryDetector:
    """Monitors one run of a cell."""

    def __init__(self, worker: WorkerHandle) -> None:
        self._worker = worker
        self._peak_before = worker.connection.peak_memory or 0

    def was_near_limit(self, bytes_in: int) -> bool:
        peak = self._worker.connection.peak_memory or 0
        # The worker holds copies of each result outside its heap, and has a fixed overhead.
        in_heap = peak - 4 * bytes_in - MIB
        limit = max(self._worker.limits.memory_limit, 4 * MIB)
        # The peak also counts stack that an earlier cell used, so much of it must be this cell's.
        return peak - self._peak_before > (1 - _NEARLY_FULL) * limit and in_heap > _NEARLY_FULL * limit

    def is_null_out_of_memory(self) -> bool:
        """Returns whether a thrown null that the guest cannot account for (js/failures/memory.js) was the engine's."""
        peak = self._worker.connection.peak_memory or 0
        return not self._worker.may_throw_null or peak > _NEARLY_FULL * self._worker.limits.memory_limit
