"""Detects a tool that would wait for a session whose running cell is waiting for that tool."""

import threading
from contextvars import ContextVar

from jsrepl.runtime.operations.driver import Operation

_lock = threading.Lock()
# Inside a tool, the session whose cell called it, and that cell.
_caller: ContextVar[tuple[WaitGraphNode, object] | None] = ContextVar("jsrepl_caller", default=None)


class WaitGraphNode:
    """A session, with edges to the sessions that its running cell's tools are using."""

    def __init__(self) -> None:
        # Identifies the running cell, so that a background task of an earlier cell does not count as its tool.
        self.running_cell: object = None
        self._targets: list[tuple[WaitGraphNode, object]] = []

    def enter_tool(self, cell: object) -> None:
        """Marks the current context as a tool call of `cell`."""
        _caller.set((self, cell))

    def guard_against_cycles[T](self, operation: Operation[T]) -> Operation[T]:
        """Runs `operation` as the current context's use of this session. Raises RuntimeError for a deadlock."""
        caller, cell = _caller.get() or (None, None)
        if caller is None or caller.running_cell is not cell:
            return (yield from operation)
        with _lock:
            if self._can_reach(caller):
                raise RuntimeError(
                    "A tool cannot run a cell in the session that called it, directly or through other sessions. "
                    "Give it a session of its own."
                )
            caller._targets.append((self, cell))
        try:
            return (yield from operation)
        finally:
            with _lock:
                caller._targets.remove((self, cell))

    def _can_reach(self, node: WaitGraphNode) -> bool:
        return self is node or any(
            cell is self.running_cell and target._can_reach(node) for target, cell in self._targets
        )
