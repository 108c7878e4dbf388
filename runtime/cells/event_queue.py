"""The events queued for the worker's next step."""

from collections import deque
from typing import Any

from jsrepl.runtime.limits import MIB
from jsrepl.runtime.steps.events import Event

# A step is copied on its way to the worker, so many large results go in several.
_STEP_CHARS = 4 * MIB


class EventQueue:
    """Holds each event in two forms: as the worker receives it, and as a record stores it."""

    def __init__(self) -> None:
        self.queue: deque[tuple[Event, list[Any]]] = deque()
        # How many of the first events a draft holds.
        self._saved = 0

    def add(self, event: Event, stored: str | list[str] = "") -> None:
        self.queue.append((event, [event[0], event[1], stored]))

    def mark_saved(self) -> list[list[Any]]:
        """Returns the waiting events in their stored form, for a draft."""
        self._saved = len(self.queue)
        return [stored for _, stored in self.queue]

    def take_step(self) -> tuple[list[Event], list[list[Any]], bool]:
        """Returns the events of one step in both forms, and whether a draft holds them all."""
        events, stored_events, size = [], [], 0
        while self.queue and size < _STEP_CHARS:
            event, stored = self.queue.popleft()
            events.append(event)
            stored_events.append(stored)
            size += len(event[2])
        are_saved = len(events) <= self._saved
        self._saved = max(0, self._saved - len(events))
        return events, stored_events, are_saved
