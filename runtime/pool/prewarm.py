"""Keeps one unused worker running, so that a new conversation or a restore does not wait for a fork."""

import contextlib
import os
from collections import deque

from jsrepl.runtime.engines import ENGINES
from jsrepl.runtime.limits import Limits
from jsrepl.runtime.operations.driver import Operation
from jsrepl.runtime.pool.connection import Connection, open_connection
from jsrepl.runtime.pool.launch import is_fork_server_backlogged, needs_new_process
from jsrepl.runtime.steps.events import CellAbortedError

# The prewarmed worker's settings and connection. `deque.pop` hands it to one thread only.
_ready: deque[tuple[tuple[object, ...], Connection]] = deque(maxlen=1)
# The settings of the last worker, if no prewarmed worker has been started since.
_requested: deque[tuple[str, Limits]] = deque(maxlen=1)
_has_started_worker = False


def _get_worker_kind(engine: str, limits: Limits) -> tuple[object, ...]:
    return engine, limits.memory_limit, limits.max_stack_size


def get_fresh_connection(engine: str, limits: Limits) -> Operation[Connection]:
    """Returns a worker that has run no cell: the prewarmed one, if its engine and limits match."""
    global _has_started_worker
    # A process that has needed only one worker may never need another.
    if _has_started_worker and ENGINES[engine].has_own_process:
        _requested.append((engine, limits))
    _has_started_worker = True
    with contextlib.suppress(IndexError):
        kind, connection = _ready.pop()
        if kind == _get_worker_kind(engine, limits) and (yield from connection.check_alive()):
            return connection
        connection.close()
    return (yield from open_connection(engine, limits))


def replenish() -> None:
    """Starts the next prewarmed worker, if one is due and starting it does not block."""
    if _requested:
        with contextlib.suppress(IndexError, CellAbortedError):
            engine, limits = _requested.pop()
            if not (_ready or needs_new_process(engine) or is_fork_server_backlogged(engine)):
                _ready.append((_get_worker_kind(engine, limits), Connection(engine, limits)))


def clear() -> None:
    global _has_started_worker
    _has_started_worker = False
    _requested.clear()
    while _ready:
        _ready.pop()[1].close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_ready.clear)
