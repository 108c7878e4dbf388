"""A limit on the CPU time of a pass over a source. Transpiling runs in the host, so it must stay linear."""

from time import thread_time

_GRACE_SECONDS = 0.25


class CpuTimeBudget:
    """An allowance of CPU time that grows as a pass advances. Some broken input would take quadratic time."""

    def __init__(self, seconds_per_byte: float) -> None:
        self._seconds_per_byte = seconds_per_byte
        self._deadline = thread_time() + _GRACE_SECONDS
        self._furthest = 0
        self.is_exceeded = False

    def is_within_budget(self, offset: int) -> bool:
        """Returns whether a pass that has reached `offset` is within its budget. Once False, it stays False."""
        self._furthest = max(self._furthest, offset)
        self.is_exceeded |= thread_time() > self._deadline + self._furthest * self._seconds_per_byte
        return not self.is_exceeded
