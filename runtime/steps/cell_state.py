"""One cell as a state machine with no I/O: events go out, reports come in. A live run and a replay both step it."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from jsrepl.runtime.host import HostApi
from jsrepl.runtime.limits import DEFAULT_MEMORY_LIMIT
from jsrepl.runtime.steps.events import Event
from jsrepl.runtime.steps.generated_values import GeneratedValues
from jsrepl.runtime.steps.report import NO_TEXT, Ending, Excerpt, Report, Unhandled
from jsrepl.runtime.steps.requests import Requests
from jsrepl.runtime.steps.timers import Timers
from jsrepl.runtime.transfer_quota import TransferQuota

RESULT_KINDS = frozenset({"text", "json", "exact", "rows", "error"})
# How long timeouts may still fire, and calls that lost a race may still run, once the cell has its value.
GRACE_SECONDS = 1.0


@dataclass
class CellState:
    """What the host knows of a cell that has started and not been recorded as ended."""

    number: int
    api: HostApi
    memory_limit: int = DEFAULT_MEMORY_LIMIT
    # The `start` of the cell's record.
    start: Mapping[str, Any] = field(default_factory=dict)
    calls: Requests = field(init=False)
    # The ids of the calls that each step requested, for the steps that requested any.
    request_batches: list[list[int]] = field(default_factory=list)
    # The stored form of each step so far: [events, the cell's clock in milliseconds, clock readings].
    steps: list[list[Any]] = field(default_factory=list)
    generated: GeneratedValues = field(default_factory=GeneratedValues)
    timers: Timers = field(default_factory=Timers)
    output: Excerpt = NO_TEXT
    unhandled: Unhandled | None = None
    ending: Ending | None = None
    # In seconds: elapsed time excluding pauses, time counted towards `wall_timeout`, and JavaScript CPU time.
    time: float = 0.0
    wall: float = 0.0
    cpu: float = 0.0
    timer_deadline: float = math.inf
    # Whether a call was open at any time after the cell had its value.
    has_late_calls: bool = False
    # The calls that were open when a race that waited for them was decided. Reported once the cell has its value.
    losers: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.calls = Requests(self.api, TransferQuota(self.memory_limit))
        self._behaviour = hashlib.blake2b(digest_size=8)

    @property
    def id(self) -> str:
        """The cell's id. Records of runtime 2 and earlier have none, so a digest of their seed stands in."""
        return self.start.get("id") or hashlib.sha256(self.start["seed"].encode()).hexdigest()[:32]

    @property
    def is_settled(self) -> bool:
        return self.timer_deadline != math.inf

    @property
    def has_failed(self) -> bool:
        return bool(self.ending and self.ending.thrown is not None) or bool(self.unhandled and self.unhandled.first)

    @property
    def may_be_rerun(self) -> bool:
        """Whether the model is likely to send the cell again: it failed, or has a note about calls that it left."""
        return (
            self.has_failed
            or bool(self.calls.open_calls)
            or bool(self.has_late_calls and self.ending and self.ending.notes)
        )

    def apply_step(self, events: list[Event], report: Report) -> list[int]:
        """Applies the `report` of the step that delivered `events`. Returns the ids of the calls that the step
        requested.
        """
        for kind, number, payload in events:
            if kind == "timer":
                self.timers.cancel(number)
            elif kind in RESULT_KINDS:
                self.calls.close_call(number, failed=kind == "error")
                self.calls.quota.count_payload(payload)
        if report.timers:
            self.timers.update(report.timers, self.time)
        self.output = report.output or self.output
        self.unhandled = report.unhandled or self.unhandled
        if report.settled and not self.is_settled:
            self.timer_deadline = self.time + GRACE_SECONDS
        self.ending = report.ending
        self.losers.update(report.losers)
        self.has_late_calls |= report.settled and bool(report.calls or self.calls.open_calls)
        for name, arguments in report.calls:
            self._behaviour.update(ascii(name).encode())
            self._behaviour.update(arguments)
        outcome = report.ending and report.ending.outcome
        self._behaviour.update(ascii((report.timers, report.clock, outcome)).encode())
        if report.clock:
            self.generated.clock_reports.append(report.clock)
        if requested := [self.calls.add(name, arguments) for name, arguments in report.calls]:
            self.request_batches.append(requested)
            self.generated.uuids.update(report.uuids)
        return requested

    def get_behaviour_digest(self) -> str:
        """Returns a digest of the cell's requests and outcome. It excludes printed text, whose format may change."""
        return self._behaviour.hexdigest()

    def get_next_timer(self) -> float:
        due = self.timers.get_next_deadline()
        return due if due <= self.timer_deadline else math.inf

    def pop_due_timers(self) -> list[Event]:
        return [("timer", timer, "") for timer in self.timers.pop_due(min(self.time, self.timer_deadline))]
