"""Compaction: stores a worker's state as a snapshot, a `base` record that replaces the history before it.

A failed attempt changes nothing and costs only time. History is measured by its *replay cost*: the estimated
milliseconds that it adds to each restore. A cell compacts before it replies once the replay cost is several times
the cost of compacting, which bounds the slowdown. A large state is expensive to capture, so background.py also
compacts between cells. A conversation that changes replica on every turn pays the replay cost each time, so a cell
that had to replay compacts much sooner. So does a *handoff*, after which another process may continue: an export, the
end of an agent's turn, or the closing of a stored session.
"""

import json
import math
import re
import time
from functools import partial
from typing import Any

from jsrepl.runtime.journal.records import RUNTIME_VERSION, Blobs
from jsrepl.runtime.journal.replay import restore_snapshot
from jsrepl.runtime.journal.settings import build_settings
from jsrepl.runtime.journal.snapshot import Snapshot, create_snapshot
from jsrepl.runtime.log import get_logger
from jsrepl.runtime.operations.driver import Operation, compute
from jsrepl.runtime.pool.handle import WorkerHandle
from jsrepl.runtime.pool.prewarm import get_fresh_connection
from jsrepl.runtime.steps.events import CellAbortedError
from jsrepl.runtime.worker.wire import COMPACTION_MEMORY_FACTOR

MIN_REPLAY_COST_MS = 200.0
# From this replay cost, the model is told what blocks compaction.
SLOW_REPLAY_COST_MS = 2000.0
# The host's share of a replay. A trivial cell, which is one record with one step, replays in about 0.3 ms in all.
_COST_PER_RECORD_MS = 0.1
_COST_PER_STEP_MS = 0.1
_BYTES_PER_MS = 50_000
# A cell waits for compaction once that is expected to take this share of the replay cost that it would save.
BUDGET_SHARE = 0.125
# The capture may take this many times as long as expected, since one that times out is wasted.
_BUDGET_MARGIN = 2
# After a timeout, the next attempt waits for between these multiples of the replay cost.
_MIN_BACKOFF_FACTOR, _MAX_BACKOFF_FACTOR = 4, 16
# Compacting takes about a millisecond for this much of a worker's peak memory.
_HEAP_BYTES_PER_MS = 50_000
# Loading a snapshot takes about this share of the time to compact.
_LOAD_SHARE = 0.25
# A cell that had to replay may spend this many times as long on compacting, since the next few may have to as well.
_REPLAYS_TO_SPEND = 3
_MAX_BLOCKERS = 8
_MAX_LABEL_CHARS = 100


def estimate_replay_cost(cpu_seconds: float, steps: int, size: int) -> float:
    return 1000 * cpu_seconds + _COST_PER_RECORD_MS + _COST_PER_STEP_MS * steps + size / _BYTES_PER_MS


def is_due(worker: WorkerHandle) -> bool:
    """Returns whether the cell that just ended should try to compact before it replies."""
    if worker.cell_count < worker.uncompacted_until:
        return False
    # The model may have cleared a variable that a note named.
    assigned = (re.escape(name) for name, _ in worker.blockers if name)
    if worker.reported_cost_ms and any(
        re.search(rf"{name}\s*=[^=>]|delete .*{name}", worker.script) for name in assigned
    ):
        return True
    is_note_due = bool(worker.blockers) and not worker.reported_cost_ms and worker.replay_cost_ms > SLOW_REPLAY_COST_MS
    return (
        is_note_due
        or worker.replay_cost_ms > max(MIN_REPLAY_COST_MS, worker.compact_at)
        or _is_due_after_replay(worker)
    )


def _get_paid_replay_cost(worker: WorkerHandle) -> float:
    return worker.replayed_cost_ms if worker.cells_served == 1 else 0.0


def _is_due_after_replay(worker: WorkerHandle) -> bool:
    """Returns whether this cell doubled the replay cost. Failed attempts are not stored, so only that cell tries."""
    replayed = _get_paid_replay_cost(worker)
    if not replayed:
        return False
    threshold = max(MIN_REPLAY_COST_MS / 2, worker.compact_at * BUDGET_SHARE / _REPLAYS_TO_SPEND)
    while threshold < replayed:
        threshold *= 2
    return worker.replay_cost_ms > threshold


def _compute_inline_budget(worker: WorkerHandle) -> float:
    share = max(worker.replay_cost_ms, MIN_REPLAY_COST_MS) * BUDGET_SHARE * _BUDGET_MARGIN
    return max(share, _REPLAYS_TO_SPEND * _get_paid_replay_cost(worker)) if _is_due_after_replay(worker) else share


def is_due_for_export(worker: WorkerHandle) -> bool:
    """Returns whether replaying an idle worker's history would cost more than compacting it."""
    return _is_due_at_handoff(worker, worker.compact_at * BUDGET_SHARE)


def is_due_for_storage(worker: WorkerHandle) -> bool:
    """Returns whether to compact an idle worker before its conversation rests in a store.

    Replay must cost a share of what compacting does, which is about the time to load a snapshot. The cells since the
    last idle compaction must have cost more than compacting, so a turn of one quick cell does not wait for it.
    """
    cost = worker.compact_at * BUDGET_SHARE
    return _is_due_at_handoff(worker, max(cost * _LOAD_SHARE, cost - worker.compacted_cost_ms))


def _is_due_at_handoff(worker: WorkerHandle, threshold_ms: float) -> bool:
    if worker.cell or worker.cell_count < worker.uncompacted_until:
        return False
    return worker.replay_cost_ms > max(MIN_REPLAY_COST_MS / 2, threshold_ms, 2 * worker.failed_at_cost_ms)


def compute_handoff_budget(worker: WorkerHandle) -> float:
    """Returns the milliseconds that a capture may take at a handoff, in proportion to the time that cells took."""
    if not worker.has_snapshot:  # Its cost is unknown, and a capture that outlasts the replay does not pay.
        return worker.replay_cost_ms
    return 2 * (worker.replay_cost_ms + worker.compacted_cost_ms)


def compact_worker(
    worker: WorkerHandle, engine: str, budget: float | None = None
) -> Operation[tuple[WorkerHandle, Snapshot] | None]:
    """Attempts a compaction, with `budget` milliseconds for the capture; by default, what a waiting cell can afford.

    On success it closes `worker`, and returns a new worker built from the snapshot, which proves that the snapshot
    loads, with the snapshot. Otherwise it returns None, and records on `worker` the blockers and when to try again.
    """
    started_at = time.monotonic()
    captured = yield from _capture_state(worker, budget or _compute_inline_budget(worker))
    worker.blockers, worker.idle_compact_at = [], math.inf
    if captured is None:
        worker.compact_at = _compute_threshold_after_timeout(worker)
        worker.idle_compact_at = 0.0
        return None
    header, state, cpu = captured
    compacted = None
    if state:
        compacted = yield from _verify_snapshot(worker, engine, header, state, cpu)
    else:
        worker.blockers = _read_blockers(header)
    if compacted is None:
        worker.failed_at_cost_ms = worker.replay_cost_ms
        worker.compact_at = round(
            worker.replay_cost_ms + max(MIN_REPLAY_COST_MS, 1000 * (time.monotonic() - started_at) / BUDGET_SHARE)
        )
        return None
    if budget is None:
        compacted[0].compacted_cost_ms = worker.compacted_cost_ms + worker.replay_cost_ms
    worker.connection.close()
    get_logger().info(
        "Compacted %d cell(s) into %d bytes in %.0f ms, which saves each restore about %.0f ms.",
        *(worker.cell_count, len(state), 1000 * (time.monotonic() - started_at), worker.replay_cost_ms),
    )
    return compacted


def _compute_threshold_after_timeout(worker: WorkerHandle) -> int:
    """Returns the replay cost at which to try again. The peak memory may include data that has since been freed."""
    replay_cost = max(worker.replay_cost_ms, MIN_REPLAY_COST_MS)
    estimate = (worker.connection.peak_memory or 0) / _HEAP_BYTES_PER_MS / BUDGET_SHARE
    return round(min(max(estimate, _MIN_BACKOFF_FACTOR * replay_cost), _MAX_BACKOFF_FACTOR * replay_cost))


def _capture_state(worker: WorkerHandle, budget: float) -> Operation[tuple[bytearray, bytearray, float] | None]:
    """Returns the guest's header, its state if it has one, and the CPU seconds. None if time or memory ran out."""
    try:
        # The guest keeps to the budget itself, since one that is interrupted may leave its variables changed.
        events = [("capture", min(math.ceil(budget), 2**30), str(worker.limits.memory_limit))]
        report, cpu = yield from worker.step(events, 5 + budget / 250, memory_factor=COMPACTION_MEMORY_FACTOR)
    except CellAbortedError:
        worker.connection.close()
        return None
    if report.attachment is None:
        return None
    header, _, state = report.attachment.partition(b"\t")
    return header, state, cpu


def _verify_snapshot(
    worker: WorkerHandle, engine: str, header: bytearray, state: bytearray, cpu: float
) -> Operation[tuple[WorkerHandle, Snapshot] | None]:
    successor = None
    try:
        body: dict[str, Any] = {
            "state": state.decode(),
            "names": [str(name) for name in _read_list(header, "names")],
            "functions": worker.functions,
            "shapes": worker.inferred_types,
            "cells": worker.cell_count,
            "runtime": RUNTIME_VERSION,
            "gives_null": worker.may_throw_null,
            "settings": build_settings(engine, worker.limits),
            "cpu": round(cpu, 3),
            "compact_at": 0,
        }
        successor = WorkerHandle((yield from get_fresh_connection(engine, worker.limits)), worker.limits)
        yield from restore_snapshot(successor, body, Blobs(()))
        cost = 1000 * cpu + successor.snapshot_load_ms + len(state) / _BYTES_PER_MS
        successor.compact_at = body["compact_at"] = round(cost / BUDGET_SHARE)
        successor.notes, successor.cells_served = worker.notes, 1
        return successor, (yield from compute(len(state), partial(create_snapshot, body)))
    except BaseException as error:
        if successor:
            successor.connection.close()
        if not isinstance(error, CellAbortedError | UnicodeDecodeError):
            raise
        get_logger().info("A captured state could not be restored, so its history is kept.")
        get_logger().debug("The cause: %r", error)
        return None


def _read_list(header: bytearray, key: str) -> list[Any]:
    try:
        found = json.loads(header)[key]
    except ValueError, LookupError, TypeError, RecursionError:
        return []
    return found if isinstance(found, list) else []


def _read_blockers(header: bytearray) -> list[tuple[str, str]]:
    pairs = (
        pair for pair in _read_list(header, "blockers")[:_MAX_BLOCKERS] if isinstance(pair, list) and len(pair) == 2
    )
    return [(str(name)[:_MAX_LABEL_CHARS], str(what)[:_MAX_LABEL_CHARS]) for name, what in pairs]


def take_notes(worker: WorkerHandle) -> list[str]:
    """Returns a note that names what blocks compaction, once replay is slow and each time its cost has doubled."""
    if not worker.blockers:
        worker.reported_cost_ms = 0.0
    if not worker.blockers or worker.replay_cost_ms <= max(SLOW_REPLAY_COST_MS, 2 * worker.reported_cost_ms):
        return []
    worker.reported_cost_ms = worker.replay_cost_ms
    causes = "; ".join(_describe_blocker(name, what) for name, what in worker.blockers)
    slow = f"Restoring this conversation's variables now takes about {worker.replay_cost_ms / 1000:.0f} s"
    get_logger().warning("%s, because its history cannot be compacted: %s.", slow, causes)
    clearable = [name for name, what in worker.blockers if name and what]
    advice = f" If you no longer need that, clear it: `let {' = null, '.join(clearable)} = null`" if clearable else ""
    return [f"{slow}, and grows with each cell, because these cannot be stored: {causes}.{advice}"]


def _describe_blocker(name: str, what: str) -> str:
    if not what:
        return f"the built-in `{name}` was changed"
    return f"`{name}` holds {what}" if name else f"a module or a weak collection holds {what}"
