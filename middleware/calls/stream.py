"""The events that a client on `stream_mode="custom"` gets from a cell, and their types."""

import time
from collections.abc import Callable
from typing import Any, Literal, NotRequired, TypedDict

from jsrepl.middleware.callee import Callee
from jsrepl.middleware.inner_call import InnerCall


class _PhaseEvent(TypedDict):
    """What every event of a call has."""

    phase: Literal["start", "complete", "error"]
    id: str  # The call's `tool_call_id`.
    eval_id: str  # That of the js_eval call.
    duration_ms: NotRequired[int]  # At the end.
    error: NotRequired[str]


class CallEvent(_PhaseEvent):
    """A call from code has started, completed or failed."""

    type: Literal["js_call"]
    function: str  # `tools.getScore`
    name: str  # `get_score`
    args: NotRequired[dict[str, Any]]  # At the start.


class SubagentEvent(_PhaseEvent):
    """A `task()` has started, completed or failed."""

    type: Literal["subagent"]
    subagent_type: str
    label: str
    description: str


class ConsoleEvent(TypedDict):
    """What a cell has printed since the last such event. It is sent while the cell waits."""

    type: Literal["js_console"]
    eval_id: str
    text: str


type StreamEvent = CallEvent | SubagentEvent | ConsoleEvent


class CellStream:
    """Sends the events of one cell. Each call that starts also ends, unless the cell pauses."""

    def __init__(self, write: Callable[[Any], None], eval_id: str) -> None:
        self._write = write
        self._eval_id = eval_id
        self._open: dict[str, tuple[InnerCall, Callee, float]] = {}

    def emit_console(self, text: str) -> None:
        self._write(ConsoleEvent(type="js_console", eval_id=self._eval_id, text=text))

    def emit_start(self, call: InnerCall, callee: Callee) -> None:
        if call.id not in self._open:
            self._open[call.id] = call, callee, time.monotonic()
            self._emit(call, callee, "start")

    def emit_finish(self, call: InnerCall, callee: Callee, error: str | None) -> None:
        """Emits the end of a call. A call that never ran, such as a rejected one, sends both of its events now."""
        self.emit_start(call, callee)
        self._emit_end(call.id, error)

    def fail_open_calls(self, error: str) -> None:
        for call_id in list(self._open):
            self._emit_end(call_id, error)

    def _emit_end(self, call_id: str, error: str | None) -> None:
        if opened := self._open.pop(call_id, None):
            call, callee, started = opened
            duration = round((time.monotonic() - started) * 1000)
            if error is None:
                self._emit(call, callee, "complete", duration_ms=duration)
            else:
                self._emit(call, callee, "error", duration_ms=duration, error=error)

    def _emit(self, call: InnerCall, callee: Callee, phase: str, **details: object) -> None:
        self._write(
            {**callee.build_event(call, phase), "phase": phase, "id": call.id, "eval_id": self._eval_id, **details}
        )
