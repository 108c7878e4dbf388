"""Starts and ends workers, in one of three ways.

Where the system can fork, one fork server process per engine holds a booted guest and forks each worker. Elsewhere each
worker is a new Python process. An engine with no process of its own gets a thread. The user's process is never forked,
and their `__main__` is never imported.
"""

__lazy_modules__ = ["jsrepl.runtime.worker.engine", "jsrepl.runtime.worker.serve", "jsrepl.runtime.worker.thread"]

import abc
import atexit
import contextlib
import functools
import importlib.util
import itertools
import os
import socket
import subprocess
import sys
import threading
from typing import Any

from jsrepl import thread_stack
from jsrepl.runtime.engines import ENGINES
from jsrepl.runtime.worker import wire
from jsrepl.runtime.worker.engine import NativeEngine
from jsrepl.runtime.worker.serve import serve_steps
from jsrepl.runtime.worker.thread import start_thread

CAN_FORK = hasattr(os, "fork")
# macOS may destroy a socket that its sender closes before the receiver has taken it.
MUST_AWAIT_TRANSFER = sys.platform == "darwin"

# The two packages above the worker's are made by hand, so that their `__init__` does not run.
_BOOTSTRAP = """
import os, sys
root, runtime, *dependencies = sys.argv[1].split(os.pathsep)
sys.path += dependencies
for name, folder in (("jsrepl", root), ("jsrepl.runtime", runtime)):
    sys.modules[name] = type(sys)(name)
    sys.modules[name].__path__ = [folder]
from jsrepl.runtime.worker.main import main
main(*sys.argv[2:])
"""
# The interpreter and the engine may need these to start. A worker drops them before it runs a cell.
_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "SYSTEMROOT", "PROCESSOR_ARCHITECTURE")
FORK_SERVER_TIMEOUT = 5.0
# A process that is still booting may be compiling WebAssembly.
_BOOT_TIMEOUT = 60.0


class WorkerProcess(abc.ABC):
    """The process or thread at the other end of a worker's socket."""

    @abc.abstractmethod
    def kill(self) -> None:
        """Ends the worker, if it has not ended. Never raises."""

    def kill_and_get_exit_code(self) -> int | None:
        """Ends the worker, waits for it, and returns its exit code.

        A negative code is the signal that caused it; None means that nobody can tell.
        """
        self.kill()
        return None


@functools.cache
def _get_import_path(engine: str) -> str:
    traits = ENGINES[engine]
    spec = importlib.util.find_spec(traits.library)
    if spec is None or spec.origin is None:
        raise ImportError(f'engine="{engine}" needs {traits.library}: install {traits.requirement}')
    if traits.is_single_file:
        dependencies = [os.path.dirname(spec.origin)]
    else:
        dependencies = [os.path.abspath(directory) for directory in sys.path if directory]
    return os.pathsep.join(
        [os.path.dirname(thread_stack.__file__), os.path.dirname(os.path.dirname(__file__)), *dependencies]
    )


@functools.cache
def find_zone_file() -> str:
    """Returns the path of the whole time zone database as one text, in the tzdata package."""
    spec = importlib.util.find_spec("tzdata")
    if spec is None or spec.origin is None:
        raise ImportError("jsrepl needs the tzdata package: install it")
    return os.path.join(os.path.dirname(spec.origin), "zoneinfo", "tzdata.zi")


def check_installed(engine: str) -> None:
    """Raises an ImportError that says what to install, if the engine lacks something."""
    _get_import_path(engine)
    find_zone_file()


def get_loader_environment() -> dict[str, str]:
    """Returns the environment of a process that handles untrusted input. It has none of the host's secrets."""
    return {name: os.environ[name] for name in _LOADER_VARIABLES if name in os.environ}


def _spawn(role: str, engine: str, channel: socket.socket, *limits: int) -> subprocess.Popen[bytes]:
    arguments = [
        "-I",
        "-S",
        "-c",
        _BOOTSTRAP,
        _get_import_path(engine),
        role,
        engine,
        find_zone_file(),
        str(channel.fileno()),
    ]
    arguments += map(str, limits)
    # A session or group of its own leaves Ctrl-C to the host.
    options: dict[str, Any]
    if sys.platform == "win32":
        # In a virtual environment, `sys.executable` only starts the real interpreter, as a second process.
        python = getattr(sys, "_base_executable", sys.executable)
        flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.DETACHED_PROCESS
        options = {"stdin": subprocess.PIPE, "creationflags": flags}
    else:
        python = sys.executable
        options = {"stdin": subprocess.DEVNULL, "pass_fds": [channel.fileno()], "start_new_session": True}
    environment = get_loader_environment()
    return subprocess.Popen([python, *arguments], env=environment, cwd=os.sep, stdout=subprocess.DEVNULL, **options)


def _get_credentials() -> tuple[int, ...]:
    assert sys.platform != "win32"
    return os.getuid(), os.geteuid(), os.getgid(), os.getegid()


class _ForkServerClient:
    """The host's end of a fork server. The other end is `worker.fork_server.ForkServer`."""

    def __init__(self, engine: str) -> None:
        self.control, worker_end = socket.socketpair()
        with worker_end:
            self.process = _spawn("fork-server", engine, worker_end)
        self.control.settimeout(FORK_SERVER_TIMEOUT)
        self._numbers = itertools.count(1)
        self._awaiting_report = threading.Lock()
        self._credentials = _get_credentials()
        self._has_forked = False

    def is_usable(self) -> bool:
        """Returns whether it is running. An unused one must not keep privileges that the host has dropped."""
        return self.process.poll() is None and (self._has_forked or self._credentials == _get_credentials())

    def fork(self, channel: socket.socket, memory_limit: int, stack_size: int) -> WorkerProcess:
        """Hands `channel` to a new worker. The caller may close it as soon as this returns."""
        number, self._has_forked = next(self._numbers), True
        command = wire.COMMAND.pack(
            wire.FORK_AND_REPORT if MUST_AWAIT_TRANSFER else wire.FORK, number, memory_limit, stack_size
        )
        with self._awaiting_report if MUST_AWAIT_TRANSFER else contextlib.nullcontext():
            socket.send_fds(self.control, [command], [channel.fileno()])
            if MUST_AWAIT_TRANSFER:
                wire.wait_until_ready(self.control, _BOOT_TIMEOUT)
                self._read_report(number)
        return _ForkedWorker(self, number)

    def kill(self, number: int) -> None:
        with contextlib.suppress(OSError):
            self.control.sendmsg([wire.COMMAND.pack(wire.KILL, number, 0, 0)])

    def kill_and_get_exit_code(self, number: int) -> int | None:
        with self._awaiting_report, contextlib.suppress(OSError):
            self.control.sendall(wire.COMMAND.pack(wire.KILL_AND_REPORT, number, 0, 0))
            return self._read_report(number)
        return None

    def _read_report(self, number: int) -> int:
        # An interrupted wait leaves its report in the socket.
        while len(report := self.control.recv(wire.WORKER_REPORT.size)) == wire.WORKER_REPORT.size:
            reported, code = wire.WORKER_REPORT.unpack(report)
            if reported == number:
                return int(code)
        raise ConnectionError("the fork server has ended")

    def close(self) -> None:
        self.control.close()
        try:
            # One without workers has nothing to clean up, and may still be booting.
            self.process.wait(1 if self._has_forked else 0)
        except subprocess.TimeoutExpired:
            # After a drop of privileges it cannot be killed, and exits because its socket is closed.
            with contextlib.suppress(PermissionError):
                self.process.kill()
            self.process.wait()


class _ForkedWorker(WorkerProcess):
    """A worker that is a child of a fork server, which alone may kill it and learn how it ended."""

    def __init__(self, fork_server: _ForkServerClient, number: int) -> None:
        self._fork_server = fork_server
        self._number = number

    def kill(self) -> None:
        self._fork_server.kill(self._number)

    def kill_and_get_exit_code(self) -> int | None:
        return self._fork_server.kill_and_get_exit_code(self._number)


class _SpawnedWorker(WorkerProcess):
    """A worker that is a new Python process. On Windows it gets its socket only once an operation object holds it."""

    def __init__(self, engine: str, channel: socket.socket, memory_limit: int, stack_size: int) -> None:
        self._process = _spawn("worker", engine, channel, memory_limit, stack_size)
        self._resources = contextlib.ExitStack()
        if sys.platform == "win32":
            from jsrepl.runtime.pool.job_object import JobObject

            assert self._process.stdin
            try:
                with self._process.stdin as stdin:
                    # Windows counts a thread's whole stack, used or not.
                    operation = JobObject(
                        self._process.pid, wire.compute_process_memory_limit(memory_limit) + stack_size
                    )
                    self._resources.callback(operation.close)
                    stdin.write(channel.share(self._process.pid))
            except BaseException:
                self.kill()
                raise

    def kill(self) -> None:
        self.kill_and_get_exit_code()

    def kill_and_get_exit_code(self) -> int | None:
        with self._resources:
            self._process.kill()
            return self._process.wait()


class _ThreadWorker(WorkerProcess):
    """A worker that is a thread of the host."""

    def __init__(self, channel: socket.socket, stack_size: int) -> None:
        def serve_requests() -> None:
            serve_steps(channel, NativeEngine(find_zone_file(), is_in_utc=False), stack_size, owns_process=False)

        start_thread(serve_requests, stack_size)

    def kill(self) -> None:
        """Does nothing, since a thread cannot be killed. It exits when its socket closes."""


_fork_servers: dict[str, _ForkServerClient] = {}
_fork_servers_lock = threading.Lock()


def _get_fork_server(engine: str) -> _ForkServerClient:
    with _fork_servers_lock:
        fork_server = _fork_servers.get(engine)
        if fork_server is None or not fork_server.is_usable():
            if fork_server:
                fork_server.close()
            fork_server = _fork_servers[engine] = _ForkServerClient(engine)
        return fork_server


def start_fork_server(engine: str) -> None:
    """Starts the engine's fork server, if it has one, so that it boots while the host does other work.

    It blocks for the spawn, but not for the boot. An error is left for `launch_worker` to meet and report.
    """
    if CAN_FORK and ENGINES[engine].has_own_process:
        with contextlib.suppress(OSError, RuntimeError):
            _get_fork_server(engine)


def needs_new_process(engine: str) -> bool:
    """Returns whether `launch_worker` would block on a process, which `langgraph dev` refuses on its event loop."""
    if not ENGINES[engine].has_own_process:
        return False
    fork_server = _fork_servers.get(engine)
    return MUST_AWAIT_TRANSFER or not CAN_FORK or fork_server is None or not fork_server.is_usable()


def is_fork_server_backlogged(engine: str) -> bool:
    """Returns whether its socket is a quarter full. Once it is full, each command blocks its sender."""
    fork_server = _fork_servers.get(engine)
    return fork_server is not None and not wire.wait_until_ready(fork_server.control, 0, writing=True)


def launch_worker(engine: str, memory_limit: int, stack_size: int) -> tuple[socket.socket, WorkerProcess]:
    """Returns the host's end of a new worker's socket, and the worker, which reads its first step when it is up.

    Raises OSError or RuntimeError if the system has no process, thread or socket to give.
    """
    host_end, worker_end = socket.socketpair()
    # `socket.setdefaulttimeout` must not reach the worker's end.
    worker_end.setblocking(True)
    if sys.platform == "win32":
        # On Windows the pair is TCP, where Nagle's algorithm would delay a step that follows an idle timeout message.
        for end in (host_end, worker_end):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    try:
        if not ENGINES[engine].has_own_process:
            return host_end, _ThreadWorker(worker_end, stack_size)
        with worker_end:
            if CAN_FORK:
                return host_end, _get_fork_server(engine).fork(worker_end, memory_limit, stack_size)
            worker = _SpawnedWorker(engine, worker_end, memory_limit, stack_size)
        # With no kernel timeout the host times each step, and Python's start must not count towards the first.
        with contextlib.suppress(OSError):
            if wire.wait_until_ready(host_end, _BOOT_TIMEOUT):
                host_end.recv(len(wire.BOOTED))
        return host_end, worker
    except BaseException:
        host_end.close()
        worker_end.close()
        raise


@atexit.register
def _close_fork_servers() -> None:
    while _fork_servers:
        _fork_servers.popitem()[1].close()


def _detach_fork_servers_after_fork() -> None:
    global _fork_servers_lock
    _fork_servers_lock = threading.Lock()
    while _fork_servers:
        fork_server = _fork_servers.popitem()[1]
        fork_server.control.close()
        # It is the parent's to wait for.
        fork_server.process.returncode = 0


if CAN_FORK:
    os.register_at_fork(after_in_child=_detach_fork_servers_after_fork)
