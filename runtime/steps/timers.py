"""A cell's timers. They use the cell's own clock, which stops while the cell is paused."""

import heapq
import itertools
import math


class Timers:
    """The timers that are set, in the order in which they are due."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, int]] = []
        # The generation in which each timer was last set. Its other entries in the heap are stale.
        self._generations: dict[int, int] = {}
        self._counter = itertools.count()

    def update(self, changes: list[int], now: float) -> None:
        """Sets and clears timers.

        `changes` is id, delay in milliseconds, id, delay, ... A negative delay clears the timer.
        """
        for timer, delay in zip(changes[::2], changes[1::2], strict=True):
            if delay < 0:
                self.cancel(timer)
            else:
                generation = self._generations[timer] = next(self._counter)
                heapq.heappush(self._heap, (now + min(delay, 2**31) / 1000, generation, timer))
        if len(self._heap) > 2 * len(self._generations) + 64:
            self._heap = sorted(entry for entry in self._heap if self._generations.get(entry[2]) == entry[1])

    def cancel(self, timer: int) -> None:
        self._generations.pop(timer, None)

    def get_next_deadline(self) -> float:
        while self._heap and self._generations.get(self._heap[0][2]) != self._heap[0][1]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else math.inf

    def pop_due(self, now: float) -> list[int]:
        due = []
        while self._heap and self.get_next_deadline() <= now:
            due.append(heapq.heappop(self._heap)[2])
        return due
