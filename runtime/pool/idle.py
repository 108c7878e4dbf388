"""The cache of idle workers, by the journal head that each holds. Taking one removes it, so forks share no heap."""

import os
import sys
import threading
import time
from collections import OrderedDict
from collections.abc import Hashable

from jsrepl.runtime.host import inside_host_call
from jsrepl.runtime.limits import MIB
from jsrepl.runtime.operations.driver import Operation, sleep
from jsrepl.runtime.pool import connection, prewarm
from jsrepl.runtime.pool.handle import WorkerHandle

MAX_IDLE_WORKERS = 256
# Beyond this many, a worker is kept only if rebuilding it would take more than a few milliseconds.
MAX_IDLE_CHEAP_WORKERS = 64
_CHEAP_REPLAY_MS = 10.0
MAX_IDLE_BYTES = 1024 * MIB
IDLE_SECONDS = 300.0
# Each cell leaks a little memory in a worker, and a replacement costs only a replay.
MAX_CELLS_PER_WORKER = 5000
_ASSUMED_BYTES = 8 * MIB

_idle: OrderedDict[Hashable, tuple[WorkerHandle, float]] = OrderedDict()
_idle_bytes = 0
# Re-entrant, because the collector may release a session's worker at any moment.
_lock = threading.RLock()


def get_max_workers() -> int:
    """Returns the limit on workers. Each uses a file descriptor, and most descriptors belong to the application."""
    if sys.platform == "win32":
        return 256
    import resource

    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return 512 if allowed == resource.RLIM_INFINITY else max(4, min(512, allowed // 4))


def _estimate_size(worker: WorkerHandle) -> int:
    return _ASSUMED_BYTES if worker.connection.peak_memory is None else worker.connection.peak_memory


def _remove(key: Hashable) -> WorkerHandle | None:
    global _idle_bytes
    worker, _ = _idle.pop(key, (None, 0))
    if worker:
        _idle_bytes -= _estimate_size(worker)
    return worker


def discard(key: Hashable) -> None:
    with _lock:
        if worker := _remove(key):
            worker.connection.close()


def clear() -> None:
    prewarm.clear()
    with _lock:
        for key in list(_idle):
            discard(key)


def _evict(*, make_room: bool = False) -> None:
    while _idle:
        key, (_, since) = next(iter(_idle.items()))
        is_over_limit = len(_idle) > MAX_IDLE_WORKERS or (len(_idle) > 1 and _idle_bytes > MAX_IDLE_BYTES)
        if not (
            is_over_limit
            or time.monotonic() - since > IDLE_SECONDS
            or (make_room and connection.count_open_connections() >= get_max_workers())
        ):
            return
        discard(key)


def has_finished_worker(key: Hashable) -> bool:
    """Returns whether a cached worker has `key` and no unfinished cell, which avoids reading the journal."""
    entry = _idle.get(key)
    return entry is not None and entry[0].cell is None


def peek(key: Hashable) -> WorkerHandle | None:
    """Returns the cached worker of `key` and leaves it in the cache, so the caller must not use its connection."""
    return _idle.get(key, (None, 0))[0]


def take(key: Hashable) -> Operation[WorkerHandle | None]:
    with _lock:
        _evict()
        worker = _remove(key)
    return worker if worker and (yield from worker.connection.check_alive()) else None


def put(key: Hashable, worker: WorkerHandle) -> None:
    global _idle_bytes
    if worker.cells_served > MAX_CELLS_PER_WORKER:
        worker.connection.close()
        return
    # Longer than the cache keeps it, so that it never exits just as it is taken.
    worker.connection.set_idle_timeout(IDLE_SECONDS * 1.1, is_in_cell=worker.cell is not None)
    with _lock:
        discard(key)
        _idle[key] = (worker, time.monotonic())
        _idle_bytes += _estimate_size(worker)
        _evict()
        if len(_idle) > MAX_IDLE_CHEAP_WORKERS:
            discard(next((key for key, (item, _) in _idle.items() if _is_cheap_to_rebuild(item)), None))
    prewarm.replenish()


def _is_cheap_to_rebuild(worker: WorkerHandle) -> bool:
    return worker.replay_cost_ms < _CHEAP_REPLAY_MS and not worker.has_snapshot


def wait_for_capacity() -> Operation[None]:
    """Waits until the number of workers is below the limit."""
    delay = 0.005
    while True:
        with _lock:
            _evict(make_room=True)
        # A cell that waits for a subagent holds its worker, so the subagent's own cells must not wait in turn.
        if connection.count_open_connections() < get_max_workers() or inside_host_call.get():
            return
        yield from sleep(delay)
        delay = min(2 * delay, 0.2)


def _reset_after_fork() -> None:
    global _lock, _idle_bytes
    _lock = threading.RLock()
    _idle.clear()
    _idle_bytes = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
