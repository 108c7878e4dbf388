"""The fork server: a process that holds a booted guest, and forks a worker from it on each request."""

import contextlib
import gc
import os
import signal
import socket
import sys
from collections.abc import Callable

from jsrepl.runtime.worker import sandbox, wire


def _switch_scheduling(*, to_batch: bool) -> bool:
    """Switches between Linux's default policy and the one that never preempts on waking. Returns whether it did."""
    if sys.platform == "linux":
        old, new = (os.SCHED_OTHER, os.SCHED_BATCH) if to_batch else (os.SCHED_BATCH, os.SCHED_OTHER)
        with contextlib.suppress(OSError):
            if os.sched_getscheduler(0) == old:
                os.sched_setscheduler(0, new, os.sched_param(0))
                return True
    return False


class ForkServer:
    """Handles the commands on `control`. Each new worker runs `work(channel, memory_limit, stack_size)`."""

    def __init__(self, control: socket.socket, work: Callable[[socket.socket, int, int], None]) -> None:
        self._control = control
        self._work = work
        self._numbers_by_pid: dict[int, int] = {}
        self._pids: dict[int, int] = {}
        self._exit_codes: dict[int, int] = {}
        self._is_busy = False
        # Otherwise a command may preempt the host, which then waits for a fork that it does not need yet.
        self._is_batch = _switch_scheduling(to_batch=True)

    def run(self) -> None:
        """Returns when the host has gone, having killed every worker."""
        # The collector would write to every shared page.
        gc.collect()
        gc.freeze()
        signal.signal(signal.SIGCHLD, lambda *_: self._reap())
        try:
            while self._handle_command():
                pass
        except OSError:
            pass
        finally:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for pid in self._numbers_by_pid:
                os.kill(pid, signal.SIGKILL)
            for pid in self._numbers_by_pid:
                os.waitpid(pid, 0)

    def _handle_command(self) -> bool:
        message, descriptors, _, _ = socket.recv_fds(self._control, wire.COMMAND.size, 1)
        if len(message) < wire.COMMAND.size:
            return False
        command, number, memory_limit, stack_size = wire.COMMAND.unpack(message)
        # No pid is reaped, and so reused, while we act on it.
        self._is_busy = True
        if command in (wire.FORK, wire.FORK_AND_REPORT):
            for descriptor in descriptors:
                self._fork(number, descriptor, memory_limit, stack_size)
            if command == wire.FORK_AND_REPORT:
                self._control.sendall(wire.WORKER_REPORT.pack(number, 0))
        else:
            self._kill(number, report=command == wire.KILL_AND_REPORT)
        self._is_busy = False
        self._reap()
        return True

    def _fork(self, number: int, descriptor: int, memory_limit: int, stack_size: int) -> None:
        # If the system has no process to give, the host sees the socket close.
        with socket.socket(fileno=descriptor) as channel, contextlib.suppress(OSError):
            pid = os.fork()
            if pid == 0:
                try:
                    self._control.close()
                    if self._is_batch:
                        _switch_scheduling(to_batch=False)
                    sandbox.die_with_parent()
                    self._work(channel, memory_limit, sandbox.grow_stack_limit(stack_size))
                finally:
                    os._exit(0)
            self._numbers_by_pid[pid] = number
            self._pids[number] = pid

    def _kill(self, number: int, *, report: bool) -> None:
        code = self._exit_codes.pop(number, 0)
        if pid := self._pids.pop(number, 0):
            os.kill(pid, signal.SIGKILL)
            if report:
                del self._numbers_by_pid[pid]
                code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        if report:
            self._control.sendall(wire.WORKER_REPORT.pack(number, code))

    def _reap(self) -> None:
        if self._is_busy:
            return
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                number = self._numbers_by_pid.pop(ended[0])
                if self._pids.pop(number, 0):
                    self._exit_codes[number] = os.waitstatus_to_exitcode(ended[1])
