"""The host's end of the socket to one worker. What comes back is untrusted, and is bounded before it is read."""

__lazy_modules__ = ["asyncio"]

import asyncio
import contextlib
import math
import os
import signal
import socket
import sys
import time
import weakref
from collections.abc import Buffer, Sequence

from jsrepl.runtime.engines import ENGINES
from jsrepl.runtime.limits import MIB, Limits
from jsrepl.runtime.log import get_logger
from jsrepl.runtime.operations.driver import Effect, Operation, offload, sleep
from jsrepl.runtime.operations.timed_event import TimedEvent
from jsrepl.runtime.pool.launch import (
    CAN_FORK,
    FORK_SERVER_TIMEOUT,
    WorkerProcess,
    is_fork_server_backlogged,
    launch_worker,
    needs_new_process,
)
from jsrepl.runtime.steps.events import CellAbortedError, Event, WorkerExitedError
from jsrepl.runtime.worker import wire

_FIRST_READ = 16 * 1024
_MAX_OVERLAP_CHARS = 64 * 1024
_SEND_FLAGS = getattr(socket, "MSG_NOSIGNAL", 0)


_open_connections: weakref.WeakSet[Connection] = weakref.WeakSet()


def count_open_connections() -> int:
    return len(_open_connections)


def _close_worker(channel: socket.socket, process: WorkerProcess) -> None:
    process.kill()
    channel.close()


class Connection:
    """One worker, which is started here and ends with `close` or this object.

    Raises CellAbortedError if it cannot start.
    """

    def __init__(self, engine: str, limits: Limits) -> None:
        try:
            self._channel, self._process = launch_worker(engine, limits.memory_limit, limits.max_stack_size)
        except (OSError, RuntimeError) as error:
            raise CellAbortedError("WorkerCrashed", f"it could not be started ({error})") from error
        self._channel.setblocking(False)
        self._finalizer = weakref.finalize(self, _close_worker, self._channel, self._process)
        self._has_kernel_timeout = ENGINES[engine].has_kernel_timeout
        self._has_own_process = ENGINES[engine].has_own_process
        # How far the worker's memory has ever grown, where the system tells.
        self.peak_memory: int | None = None
        self._idle_timeout: float | None = None
        _open_connections.add(self)

    def close(self) -> None:
        _open_connections.discard(self)
        self._finalizer()

    def is_alive(self) -> bool:
        """Returns whether the worker is running. It sends nothing between steps, so a readable socket means that it
        ended.
        """
        return self._finalizer.alive and not wire.wait_until_ready(self._channel, 0)

    def set_idle_timeout(self, seconds: float, *, is_in_cell: bool) -> None:
        """Has the worker exit unless it receives a step within `seconds`."""
        # Between cells it applies the last timeout by itself, and a message would wake it.
        if seconds == self._idle_timeout and not is_in_cell:
            return
        self._idle_timeout = seconds
        try:
            self._channel.send(wire.encode_request(float(seconds)))
        except OSError:
            self.close()

    def step(
        self,
        events: Sequence[Event],
        cpu_seconds: float | None,
        memory: int,
        wall_seconds: float | None = None,
        before_reply: Operation[None] | None = None,
    ) -> Operation[tuple[bytearray, float]]:
        """Sends events, and returns the unparsed report and the seconds of JavaScript time.

        `before_reply` may run while the worker does, and ends before anything is read from it. Raises
        CellAbortedError if time or memory ran out, or the worker failed.
        """
        # A large request would stay in memory meanwhile, and a fault in an engine in this process would end both.
        if before_reply and not (self._has_own_process and sum(len(event[2]) for event in events) < _MAX_OVERLAP_CHARS):
            yield from before_reply
            before_reply = None
        unsent: Buffer = wire.encode_request((cpu_seconds, memory, events))
        if before_reply:
            with contextlib.suppress(OSError):  # It is raised again below.
                unsent = self._send(unsent)
            yield from before_reply
        response_timeout = math.inf if self._has_kernel_timeout or cpu_seconds is None else 4 * cpu_seconds + 1
        allowed = min(response_timeout, math.inf if wall_seconds is None else wall_seconds)
        deadline = time.monotonic() + allowed
        try:
            while unsent and (unsent := self._send(unsent)):
                if not (yield self._create_wait(deadline, writing=True)):
                    raise TimeoutError
            status, used, report = yield from self._receive(2 * memory + MIB, deadline)
        except TimeoutError:
            raise CellAbortedError("Timeout", "" if allowed == response_timeout else "wall") from None
        except OSError, EOFError:
            raise (yield from self.diagnose_exit()) from None
        if status == wire.OK:
            return report, used
        if status in (wire.TIMEOUT, wire.OUT_OF_MEMORY):
            stop = CellAbortedError("Timeout" if status == wire.TIMEOUT else "OutOfMemory", "", report)
            stop.cpu_seconds = used
            raise stop
        raise CellAbortedError("WorkerCrashed", report[:300].decode(errors="replace").partition("\n")[0])

    def diagnose_exit(self) -> Operation[CellAbortedError]:
        """Returns the error for a worker that closed its socket: a timeout if the kernel's timer ended it, or a
        crash.
        """
        code = yield from offload(self._process.kill_and_get_exit_code)
        if self._has_kernel_timeout and code == -signal.SIGPROF:
            return CellAbortedError("Timeout")
        if code == wire.EXIT_SYSCALL_DENIED:
            get_logger().warning(
                "A worker exited because the seccomp filter denied a system call that Python %s on %s makes.",
                sys.version.split()[0],
                sys.platform,
            )
            return WorkerExitedError("the seccomp filter denied one of its system calls")
        return WorkerExitedError(f"it was ended by signal {-code}" if code and code < 0 else "it exited")

    def check_alive(self) -> Operation[bool]:
        """Returns whether an idle worker is still running. If it is not, logs the cause and closes the connection."""
        if self.is_alive():
            return True
        try:
            if self._finalizer.alive:
                get_logger().info("An idle worker is gone: %s.", (yield from self.diagnose_exit()).detail)
        finally:
            self.close()
        return False

    def _create_wait(self, deadline: float, *, writing: bool) -> Effect:
        """Returns the effect that waits for the socket, and gives False at `deadline`."""
        seconds = None if deadline == math.inf else deadline - time.monotonic()
        if seconds is not None and seconds <= 0:
            raise TimeoutError
        return wire.wait_until_ready, _await_ready, (self._channel, seconds, writing)

    def _send(self, data: Buffer) -> Buffer:
        """Sends as much as the socket takes at once, and returns the rest."""
        try:
            # An empty view would keep the whole request in memory.
            return memoryview(data)[self._channel.send(data, _SEND_FLAGS) :] or b""
        except BlockingIOError:
            return data

    def _receive(self, max_bytes: int, deadline: float) -> Operation[tuple[int, float, bytearray]]:
        data = bytearray()
        header = wire.REPLY_HEADER
        expected = header.size
        while len(data) < expected:
            if not (yield self._create_wait(deadline, writing=False)):
                raise TimeoutError
            chunk = self._channel.recv(min(max(expected - len(data), _FIRST_READ), MIB))
            if not chunk:
                raise EOFError
            data += chunk
            if len(data) >= header.size:
                size, status, used, peak = header.unpack_from(data)
                if size > max_bytes:
                    raise CellAbortedError("OutOfMemory")
                expected = header.size + size
        if len(data) > expected or not 0 <= used < math.inf:
            raise CellAbortedError("WorkerCrashed", "it sent a malformed reply")
        self.peak_memory = None if peak < 0 else peak
        del data[: header.size]
        return status, used, data


async def _await_ready(channel: socket.socket, seconds: float | None, writing: bool) -> bool:
    """Does what `wire.wait_until_ready` does, on the running event loop."""
    loop, event = asyncio.get_running_loop(), TimedEvent()
    watch, unwatch = (loop.add_writer, loop.remove_writer) if writing else (loop.add_reader, loop.remove_reader)
    descriptor = channel.fileno()
    try:
        watch(descriptor, event.set)
    except NotImplementedError:  # Windows' default loop
        return await asyncio.to_thread(wire.wait_until_ready, channel, seconds, writing)
    try:
        return await event.wait(seconds)
    finally:
        unwatch(descriptor)


def open_connection(engine: str, limits: Limits) -> Operation[Connection]:
    """Starts a worker, off the event loop if that would block."""
    deadline = time.monotonic() + FORK_SERVER_TIMEOUT
    while not needs_new_process(engine) and time.monotonic() < deadline:
        if not is_fork_server_backlogged(engine):
            return Connection(engine, limits)
        yield from sleep(0.01)
    return (yield from offload(lambda: Connection(engine, limits)))


def _detach_connections_after_fork() -> None:
    for connection in list(_open_connections):
        connection._finalizer.detach()
        connection._channel.close()
    _open_connections.clear()


if CAN_FORK:
    os.register_at_fork(after_in_child=_detach_connections_after_fork)
