"""What a worker needs of a JavaScript engine, the guest's files, and the engine that runs QuickJS natively."""

import abc
import os
import sys
import time
from collections.abc import Iterator, Sequence

import _quickjs

# An operation of core/main.js, with its number and its text.
type GuestEvent = tuple[str, int, str]

_GUEST_DIRECTORY = os.path.join(os.path.dirname(os.path.dirname(__file__)), "js")
# What the guest itself takes, so that a cell has the whole of its limit.
GUEST_BYTES = 3 * 2**20
_MAX_BUFFER_BYTES = 2**31 - 1

# The clock of deadlines. It must agree with C's `clock`, by which QuickJS is interrupted: that is wall time on Windows.
clock = time.perf_counter if sys.platform == "win32" else time.process_time


class GuestError(Exception):
    """Something was thrown that the guest did not catch."""


class Engine(abc.ABC):
    """A build of QuickJS with the guest loaded."""

    # Whether a fault in QuickJS is contained even where the system refuses a seccomp filter.
    confines_itself = False

    def prepare(self, memory: int, stack: int) -> None:  # noqa: B027 (most engines need nothing)
        """Runs once in the worker, before it is confined."""

    def collect_garbage_if_needed(self, memory: int) -> None:  # noqa: B027 (an engine may have no way to)
        """Runs before each cell, and may leave any limits set."""

    @abc.abstractmethod
    def set_limits(self, memory: int, stack: int) -> None:
        """Sets the most bytes of heap and of stack that JavaScript may use from now on."""

    @abc.abstractmethod
    def run(self, events: Sequence[GuestEvent], deadline: float | None, run_jobs: bool = True) -> object:
        """Hands the guest each event, runs its microtasks after each, and returns the text that the last one gave.

        Raises GuestError if the guest throws or `clock` passes `deadline`, and MemoryError if an event does not fit.
        """


def read_guest_source(name: str) -> str:
    """Returns the text of one file of the guest."""
    with open(os.path.join(_GUEST_DIRECTORY, f"{name}.js"), encoding="utf-8") as file:
        return file.read()


def read_guest_sources() -> Iterator[tuple[str, str]]:
    """Yields each file of the guest, under the name that `require` takes, such as `core/cell`.

    The loader comes first.
    """
    names = [
        os.path.relpath(os.path.join(directory, file_name), _GUEST_DIRECTORY).removesuffix(".js").replace(os.sep, "/")
        for directory, _, file_names in os.walk(_GUEST_DIRECTORY)
        for file_name in file_names
        if file_name.endswith(".js") and not file_name.startswith(".")
    ]
    for name in sorted(names, key=lambda name: name != "core/loader"):
        yield name, read_guest_source(name)


def read_zones(zone_file: str) -> str:
    """Returns the time zone database, for the guest's time/zone-source."""
    with open(zone_file, encoding="utf-8") as file:
        return file.read()


class NativeEngine(Engine):
    """QuickJS as a C extension. It boots when it is made, so workers that are forked later share the booted heap.

    `is_in_utc` says whether the C library's local time is UTC. If not, the guest makes up for it.
    """

    # Reading the CPU clock costs as much as a small job.
    _JOBS_PER_CLOCK_READING = 32

    def __init__(self, zone_file: str, *, is_in_utc: bool) -> None:
        # The `quickjs` wrapper adds only a thread pool, and 15 ms of imports.
        self._thrown = _quickjs.JSException
        self._context = _quickjs.Context()
        sources = read_guest_sources()
        load = self._context.eval(next(sources)[1])
        for name, source in sources:
            load(name, source)
        load("time/zone-source")(read_zones(zone_file))
        if not is_in_utc:
            load("time/local-time")()
        self._entry = load("core/main")
        self._is_heap_half_full = False

    def collect_garbage_if_needed(self, memory: int) -> None:
        """Collects cycles when the heap is half full. QuickJS does not collect when memory runs out."""
        self._set_deadline(None)
        was_half_full, self._is_heap_half_full = (
            self._is_heap_half_full,
            not self._try_operation(memory // 2, "fits", 0),
        )
        if self._is_heap_half_full or was_half_full:
            padding_bytes = min(2 * memory, _MAX_BUFFER_BYTES)
            if not self._try_operation(2 * memory + padding_bytes, "collect", padding_bytes):
                self._context.gc()

    def _try_operation(self, memory: int, operation: str, number: int) -> bool:
        self._context.set_memory_limit(memory + GUEST_BYTES)
        try:
            self._entry(operation, number, "")
        except self._thrown:
            return False
        return True

    def set_limits(self, memory: int, stack: int) -> None:
        self._context.set_memory_limit(memory + GUEST_BYTES)
        self._context.set_max_stack_size(stack)

    def run(self, events: Sequence[GuestEvent], deadline: float | None, run_jobs: bool = True) -> object:
        run_job = self._context.execute_pending_job
        result = None
        try:
            for event in events:
                self._set_deadline(deadline)
                result = self._entry(*event)
                jobs = 0
                while run_jobs and run_job():
                    jobs += 1
                    if jobs % self._JOBS_PER_CLOCK_READING == 0:
                        self._set_deadline(deadline)
        except self._thrown as error:
            raise GuestError(str(error)) from None
        return result

    def _set_deadline(self, deadline: float | None) -> None:
        """Sets the binding's time limit, which restarts on each entry into the engine."""
        remaining = -1.0 if deadline is None else deadline - clock()
        if deadline is not None and remaining <= 0:
            raise GuestError("interrupted")
        self._context.set_time_limit(remaining)
