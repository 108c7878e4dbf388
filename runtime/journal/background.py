"""Compacts large states between cells, on one thread of the host.

The thread takes a worker from the idle pool, compacts it, and returns its successor under the same key. The snapshot
stays on that worker, and enters the journal with the next cell that runs in this process, or when a front end asks
for it with `prepare_snapshot`, as a stored session does at once. A cell that arrives during compaction waits, and the
next attempt is postponed in proportion.
"""

import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from functools import partial

from jsrepl.runtime.engines import ENGINES
from jsrepl.runtime.journal import compaction
from jsrepl.runtime.limits import MIB
from jsrepl.runtime.log import get_logger
from jsrepl.runtime.operations.driver import Operation, offload, run_sync, wait_for_future
from jsrepl.runtime.pool import idle
from jsrepl.runtime.pool.handle import WorkerHandle

# Compaction starts only after a worker has been idle for this long.
DELAY_SECONDS = 0.1
# A capture may take this many milliseconds, plus the replay cost, plus twice the previous capture's time.
_MIN_IDLE_BUDGET_MS = 1500.0
# Before the first snapshot, only the worker's memory use indicates a large state.
_LARGE_HEAP = 8 * MIB
_FIRST_THRESHOLD_MS = 75.0

# Key -> when to start, the engine, and what to call once there is a snapshot. Oldest first.
_scheduled: OrderedDict[Hashable, tuple[float, str, Callable[[], None] | None]] = OrderedDict()
# Key that is being compacted -> its worker, and a future that is done once that or its successor is in the pool.
_running: dict[Hashable, tuple[WorkerHandle, Future[None]]] = {}
_discarded_keys: set[Hashable] = set()
# Re-entrant, because the collector may release a session's worker at any moment.
_lock = threading.RLock()
_has_thread = False


def _is_due(worker: WorkerHandle) -> bool:
    if worker.cell or worker.cell_count < worker.uncompacted_until:
        return False
    # A conversation with no snapshot that has had only one cell here may never have another.
    if worker.cells_served < 2 and not worker.has_snapshot:
        return False
    is_untried = not (worker.has_snapshot or worker.compact_at)
    if is_untried and (worker.connection.peak_memory or 0) > _LARGE_HEAP:
        return worker.replay_cost_ms > _FIRST_THRESHOLD_MS
    return worker.replay_cost_ms > worker.idle_compact_at


def cache_worker(
    key: Hashable, worker: WorkerHandle, engine: str, on_snapshot: Callable[[], None] | None = None
) -> None:
    """Keeps a worker in the idle pool, and has it compacted there if that is due."""
    global _has_thread
    is_due = _is_due(worker)
    idle.put(key, worker)
    # With the inline engine, compaction would count towards the CPU time of other conversations' cells.
    if not (is_due and ENGINES[engine].has_own_process):
        return
    with _lock:
        _scheduled[key] = time.monotonic() + DELAY_SECONDS, engine, on_snapshot
        if not _has_thread:
            try:
                threading.Thread(target=_run_compactions, name="jsrepl-compaction", daemon=True).start()
                _has_thread = True
            except RuntimeError:
                _scheduled.clear()


def take_worker(key: Hashable) -> Operation[WorkerHandle | None]:
    """Returns the idle worker of that key, if there is one, after any compaction of it has ended."""
    with _lock:
        _scheduled.pop(key, None)
        running = _running.get(key)
    if running is None:
        return (yield from idle.take(key))
    started_at = time.monotonic()
    yield from wait_for_future(running[1])
    if worker := (yield from idle.take(key)):
        waited = 1000 * (time.monotonic() - started_at)
        worker.idle_compact_at = max(worker.idle_compact_at, worker.replay_cost_ms + waited / compaction.BUDGET_SHARE)
    return worker


def prepare_snapshot(key: Hashable, engine: str, is_due: Callable[[WorkerHandle], bool]) -> Operation[bool]:
    """Returns whether the idle worker of `key` has an unstored snapshot. If `is_due(worker)`, it is compacted first."""
    with _lock:
        worker = _running[key][0] if key in _running else idle.peek(key)
    if worker and is_due(worker):
        # On a thread, so that a sync caller on the event loop can wait for it, and cancellation spares the worker.
        yield from offload(partial(_compact_idle_worker, key, engine, compaction.compute_handoff_budget))
        worker = idle.peek(key)
    return bool(worker and worker.unstored_snapshot)


def discard_worker(key: Hashable) -> None:
    """Ends the idle worker of that key, now or as soon as its compaction ends."""
    with _lock:
        _scheduled.pop(key, None)
        if key in _running:
            _discarded_keys.add(key)
        idle.discard(key)


def _run_compactions() -> None:
    global _has_thread
    while True:
        with _lock:
            if not _scheduled:
                _has_thread = False
                return
            key, (start, engine, on_snapshot) = next(iter(_scheduled.items()))
        if (delay := start - time.monotonic()) > 0:
            time.sleep(delay)
            continue
        _compact_idle_worker(key, engine, _compute_idle_budget)
        if on_snapshot and (worker := idle.peek(key)) and worker.unstored_snapshot:
            try:
                on_snapshot()
            except Exception:
                get_logger().exception("Storing a snapshot failed. The history that it would replace is kept.")


def _compute_idle_budget(worker: WorkerHandle) -> float:
    last_cost = worker.compact_at * compaction.BUDGET_SHARE if worker.has_snapshot else 0
    return _MIN_IDLE_BUDGET_MS + worker.replay_cost_ms + 2 * last_cost


def _compact_idle_worker(key: Hashable, engine: str, compute_budget: Callable[[WorkerHandle], float]) -> None:
    """Compacts the idle worker of `key`, if there is one. If another thread is doing so, waits for that instead."""
    done: Future[None] = Future()
    with _lock:
        _scheduled.pop(key, None)
        running, worker = _running.get(key), idle.peek(key)
        if not running:
            if worker is None or worker.unstored_snapshot:
                return
            _running[key] = worker, done
    if running:
        return running[1].result()
    try:
        run_sync(_replace_with_successor(key, engine, compute_budget))
    except Exception:
        get_logger().exception("Compacting an idle worker failed. Its conversation will be restored from its journal.")
    finally:
        with _lock:
            del _running[key]
            if key in _discarded_keys:
                _discarded_keys.remove(key)
                idle.discard(key)
        done.set_result(None)


def _replace_with_successor(
    key: Hashable, engine: str, compute_budget: Callable[[WorkerHandle], float]
) -> Operation[None]:
    worker = yield from idle.take(key)
    if worker is None:
        return
    try:
        compacted = yield from compaction.compact_worker(worker, engine, compute_budget(worker))
    except BaseException:
        worker.connection.close()
        raise
    if compacted:
        worker, worker.unstored_snapshot = compacted
    else:
        worker.idle_compact_at = max(worker.idle_compact_at, 2 * worker.replay_cost_ms)
        worker.failed_at_cost_ms = worker.replay_cost_ms
    idle.put(key, worker)


def _reset_after_fork() -> None:
    global _lock, _has_thread
    _lock, _has_thread = threading.RLock(), False
    _scheduled.clear()
    _running.clear()
    _discarded_keys.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
