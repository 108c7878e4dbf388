"""A worker's main loop: read a step, run it within its limits, reply. It ends when the host closes the socket."""

import marshal
import os
import signal
import socket
import sys
import time
from collections.abc import Iterator, Sequence

from jsrepl.runtime.worker import wire
from jsrepl.runtime.worker.engine import Engine, GuestError, GuestEvent, clock, read_guest_source
from jsrepl.runtime.worker.peak_memory import get_peak_memory

# How long a built-in that ignores interrupts may run on before the kernel ends the process.
_KERNEL_TIMEOUT_GRACE = 0.3
_LAST_REPORT_SECONDS = 0.1
_FIRST_READ = 16 * 1024
_CONCLUDE = ("conclude", 0, "")
_REPORT = (("report", 0, ""),)
_WARM_UP_EVENTS = (
    ("api", 0, '["tools.warmUp"]'),
    ("api", 0, "[]"),
    ("start", 0, '{"runtime":1,"seed":"","limit":4000,"console":true,"keep":false}'),
    ("run", 0, read_guest_source("core/warm-up")),
    ("json", 1, '[{"name":"a","size":1.5}]'),
)


def serve_steps(channel: socket.socket, engine: Engine, stack_size: int, *, owns_process: bool) -> None:
    """Runs steps until the host closes its end or the idle timeout expires, and then closes `channel`."""
    has_kernel_timeout = owns_process and sys.platform != "win32"
    peak_at_start = get_peak_memory() if owns_process else 0
    try:
        for seconds, memory, events in (requests := _RequestReader(channel)):
            if has_kernel_timeout:
                signal.setitimer(signal.ITIMER_PROF, 0 if seconds is None else seconds + _KERNEL_TIMEOUT_GRACE)
            started = time.thread_time()
            status, report, requests.is_idle = _run_step(engine, events, seconds, memory, stack_size)
            used = time.thread_time() - started
            if has_kernel_timeout:
                signal.setitimer(signal.ITIMER_PROF, 0)
            del events
            peak = get_peak_memory() - peak_at_start if owns_process else wire.UNKNOWN_PEAK
            channel.sendall(wire.REPLY_HEADER.pack(len(report), status, used, peak) + report)
    except PermissionError:
        # Exits before the socket closes, or the host could kill this process before it has an exit code.
        if owns_process:
            os._exit(wire.EXIT_SYSCALL_DENIED)
    except OSError:
        return
    finally:
        channel.close()


def refuse_steps(channel: socket.socket, reason: str) -> None:
    """Answers each step with `reason`, and runs nothing."""
    report = reason.encode()
    for _ in _RequestReader(channel):
        channel.sendall(wire.REPLY_HEADER.pack(len(report), wire.BROKEN, 0, wire.UNKNOWN_PEAK) + report)


def warm_up(engine: Engine, stack_size: int) -> bytes:
    """Serves a cell that leaves nothing behind, to make the first real one quicker. Returns the reply."""
    host, worker = socket.socketpair()
    with host:
        host.sendall(wire.encode_request((60.0, 2**26, _WARM_UP_EVENTS)))
        host.shutdown(socket.SHUT_WR)
        serve_steps(worker, engine, stack_size, owns_process=True)
        return host.recv(_FIRST_READ)


def _run_step(
    engine: Engine, events: Sequence[GuestEvent], seconds: float | None, memory: int, stack_size: int
) -> tuple[int, bytes, bool]:
    """Returns the step's status and report, and whether the guest is between cells."""
    deadline = None if seconds is None else clock() + seconds
    report_memory_limit = memory * wire.COMPACTION_MEMORY_FACTOR
    try:
        if events and events[-1][0] == "run":
            engine.collect_garbage_if_needed(memory)
        engine.set_limits(memory, stack_size)
        is_idle = engine.run([*events, _CONCLUDE], deadline) == "idle"
        engine.set_limits(report_memory_limit, stack_size)
        return wire.OK, _read_report(engine, deadline), is_idle
    except (GuestError, MemoryError) as error:
        status = _classify_error(error, deadline)
        if status == wire.BROKEN:
            return status, str(error)[:500].encode(errors="replace"), False
    try:
        engine.set_limits(report_memory_limit, stack_size)
        return status, _read_report(engine, clock() + _LAST_REPORT_SECONDS), False
    except GuestError, MemoryError:
        return status, b"", False


def _read_report(engine: Engine, deadline: float | None) -> bytes:
    return str(engine.run(_REPORT, deadline, run_jobs=False)).encode()


def _classify_error(error: Exception, deadline: float | None) -> int:
    first_line = str(error).partition("\n")[0]
    # QuickJS's clock is coarser than ours.
    if deadline is not None and (clock() >= deadline - 0.002 or first_line == "InternalError: interrupted"):
        return wire.TIMEOUT
    # With no capacity left even for the error, QuickJS throws null, or fails to print what it threw.
    if isinstance(error, MemoryError) or first_line.startswith(("InternalError: out of memory", "null", "(Failed")):
        return wire.OUT_OF_MEMORY
    return wire.BROKEN


class _RequestReader:
    """Reads the host's steps, until it closes the socket or the idle timeout expires."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        # Whether the idle timeout applies to the next request.
        self.is_idle = False

    def __iter__(self) -> Iterator[tuple[float | None, int, list[GuestEvent]]]:
        header, channel = wire.REQUEST_HEADER, self._channel
        unread = bytearray()
        idle_timeout = None
        while True:
            if self.is_idle and idle_timeout and not (unread or wire.wait_until_ready(channel, idle_timeout)):
                return
            end = header.size
            while len(unread) < end or len(unread) < (end := header.size + header.unpack_from(unread)[0]):
                chunk = channel.recv(min(max(end - len(unread), _FIRST_READ), 2**18))
                if not chunk:
                    return
                unread += chunk
            # In a list, so that this frame does not hold a large request while the next one arrives.
            request = [marshal.loads(memoryview(unread)[header.size : end])]
            del unread[:end]
            if isinstance(request[0], float):
                idle_timeout, self.is_idle = request[0], True
            else:
                yield request.pop()
