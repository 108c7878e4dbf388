"""The host's handle on one worker: its connection, and what the host knows of the state inside it."""

import contextlib
import functools
import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from jsrepl.runtime.host import HostApi
from jsrepl.runtime.limits import Limits
from jsrepl.runtime.operations.driver import Operation, compute
from jsrepl.runtime.pool.connection import Connection
from jsrepl.runtime.steps.cell_state import CellState
from jsrepl.runtime.steps.events import CellAbortedError, Event
from jsrepl.runtime.steps.report import Report, read_report

# Constructs that can throw null without the guest noticing. It notices `throw` statements, except in runtime 1.
_MAY_THROW_NULL = re.compile(r"new Promise|withResolvers|\.(?:throw|abort)\(|\b(?:eval|Function|import\w*)\b")
_THROWS_A_VALUE = re.compile(r"throw\b(?!\s+new\b)|reject")


@dataclass
class WorkerHandle:
    """A worker that holds the variables at one record of a journal. It is only a cache: replay can rebuild it."""

    connection: Connection
    limits: Limits
    head: str = ""
    cell_count: int = 0
    functions: tuple[str, ...] = ()
    # The inferred result type of each tool, by function.
    inferred_types: dict[str, Any] = field(default_factory=dict)
    # The cell that is running or paused.
    cell: CellState | None = None
    # The estimated time to replay the records after the snapshot, and the value at which to attempt compaction.
    replay_cost_ms: float = 0.0
    compact_at: float = 0.0
    # The replay cost that cells have compacted away since the last idle compaction.
    compacted_cost_ms: float = 0.0
    # The replay cost when compaction was last blocked, or last failed while the worker was idle.
    failed_at_cost_ms: float = 0.0
    # The threshold for background compaction, and the cell count before which there is no compaction at all.
    idle_compact_at: float = math.inf
    uncompacted_until: int = 0
    has_snapshot: bool = False
    # The milliseconds that its snapshot took to load.
    snapshot_load_ms: float = 0.0
    # The weight that was replayed to build it.
    replayed_cost_ms: float = 0.0
    # A `Snapshot` that was made between cells, and is yet to go into the journal.
    unstored_snapshot: Any = None
    # The name and kind of each value that blocked the last compaction, and the replay cost when that was reported.
    blockers: list[tuple[str, str]] = field(default_factory=list)
    reported_cost_ms: float = 0.0
    # The latest cell's script, and whether any cell so far may reject a promise with null.
    script: str = ""
    may_throw_null: bool = False
    # Notes for the model that no reply has included yet.
    notes: list[str] = field(default_factory=list)
    # Excludes replayed cells, since a replacement worker would replay them too.
    cells_served: int = 0
    # False once the journal is known to have no guarded list of calls, which saves searching it for each cell.
    may_have_guarded_calls: bool = True

    def step(
        self,
        events: Sequence[Event],
        cpu_seconds: float | None,
        wall_seconds: float | None = None,
        *,
        memory_factor: int = 1,
        before_reply: Operation[None] | None = None,
    ) -> Operation[tuple[Report, float]]:
        """Runs one step with `memory_factor` times the memory limit. Returns its report and CPU seconds."""
        data, used = yield from self.connection.step(
            events, cpu_seconds, self.limits.memory_limit * memory_factor, wall_seconds, before_reply
        )
        read = functools.partial(read_report, data, self.limits.max_result_chars)
        return (yield from compute(len(data) // 20, read)), used

    def ping(self) -> Operation[bool]:
        """Returns whether the worker answers a step that changes nothing. If it does not, closes the connection."""
        has_answered = False
        try:
            with contextlib.suppress(CellAbortedError):
                yield from self.step([("fits", 0, "")], None, memory_factor=2)
                has_answered = True
        finally:
            if not has_answered:
                self.connection.close()
        return has_answered

    def begin_cell(self, start: dict[str, Any]) -> list[Event]:
        """Opens the cell that a record's `start` describes, and returns its first events."""
        self.cell_count += 1
        self.script = start["script"]
        self.may_throw_null = self.may_throw_null or bool(
            _MAY_THROW_NULL.search(self.script) or (start["runtime"] < 2 and _THROWS_A_VALUE.search(self.script))
        )
        api_events = self.set_functions(start.get("functions"))
        api = HostApi(self.functions, start["budgets"], frozenset(start["untimed"]))
        self.cell = CellState(self.cell_count, api, self.limits.memory_limit, start)
        keys = "runtime", "seed", "clock", "limit", "console", "keep"
        options = json.dumps({key: start[key] for key in keys if key in start})
        return [*api_events, ("start", self.cell_count, options), ("run", 0, start["script"])]

    def set_functions(self, functions: Sequence[str] | None) -> list[Event]:
        """Returns the events that give the guest these host functions; none if they are unchanged."""
        if functions is None:
            return []
        self.functions = tuple(functions)
        return [("api", 0, json.dumps(functions))]
