"""Limits the bytes that one cell's calls transfer in each direction, since the host holds and stores all of them.

A result's size is unknown until the host holds it, so each function's concurrency is limited. The limit starts low,
then follows the largest result so far, and doubles whenever no call has ended for a short time.
"""

import threading

from jsrepl.runtime.limits import MIB
from jsrepl.runtime.operations.driver import Operation
from jsrepl.runtime.operations.semaphore import FifoSemaphore
from jsrepl.runtime.tools.call_result import CallResult

_ERROR_TYPE = "RangeError"
# Short results, such as confirmations and errors, are always delivered. The call budget bounds their total size.
_MAX_UNCOUNTED_CHARS = 2000
# The assumed result size of a function that has not returned yet.
_ASSUMED_BYTES = MIB
# The running calls of one function may be expected to use the limit divided by this.
_RUNNING_SHARE = 4
MIN_CONCURRENCY = 4


class TransferQuota:
    """The running totals of one cell. Equal results count once, as the journal stores them once."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._sent = self._received = 0
        self._is_full = False
        self._seen: set[tuple[int, int]] = set()
        # Large results that the worker has yet to get, so that equal ones share their memory.
        self._undelivered: dict[str, str] = {}
        self._semaphores: dict[str, FifoSemaphore] = {}
        self._largest_results: dict[str, int] = {}
        self._is_closed = False
        self._lock = threading.Lock()
        self._initial_concurrency = self._compute_concurrency(_ASSUMED_BYTES)

    def _compute_concurrency(self, result_size: int) -> int:
        return max(MIN_CONCURRENCY, self._limit // _RUNNING_SHARE // result_size)

    def acquire(self, function: str, call_id: int) -> Operation[CallResult | None]:
        """Waits until the call may run. Returns None, or else the error that refuses the call."""
        with self._lock:
            if not self._is_closed:
                if function not in self._semaphores:
                    self._semaphores[function] = FifoSemaphore(self._initial_concurrency)
                self._semaphores[function].enqueue(call_id)
        if semaphore := self._semaphores.get(function):
            yield from semaphore.wait_until_admitted(call_id)
        if self._is_closed:
            return CallResult.from_error(_ERROR_TYPE, f"{function} did not run: its cell was stopped.", ran=False)
        if self._is_full:
            return self._create_error(
                f"{function} did not run: this cell has reached its limit of {self._formatted_limit} of results."
            )
        return None

    def release(self, function: str, call_id: int, result: CallResult | None) -> None:
        """Frees the slot of a call that has ended with `answer`, or that is suspended if that is None."""
        with self._lock:
            if semaphore := self._semaphores.get(function):
                if result and result.kind != "error" and call_id in semaphore.holders and not self._is_closed:
                    size = max(self._largest_results.get(function, 1), len(result.payload))
                    self._largest_results[function] = size
                    semaphore.resize(self._compute_concurrency(size))
                semaphore.release(call_id)

    def increase_limit(self) -> None:
        """Doubles the concurrency of functions that have waiters. Slow running calls may depend on waiting ones."""
        with self._lock:
            for semaphore in self._semaphores.values():
                if semaphore.waiters:
                    semaphore.resize(2 * len(semaphore.holders))

    def close(self) -> None:
        """Admits all waiters of a stopped cell, so that `acquire` refuses them."""
        with self._lock:
            self._is_closed = True
            for semaphore in self._semaphores.values():
                semaphore.resize(len(semaphore.holders) + len(semaphore.waiters))

    def count_arguments(self, function: str, size: int) -> CallResult | None:
        """Counts `size` bytes of arguments. Returns the error that refuses the call if they exceed the limit."""
        if self._sent + size > self._limit:
            return self._create_error(
                f"{function} did not run: one cell's calls may send at most {self._formatted_limit} of arguments."
            )
        self._sent += size
        return None

    def count_result(self, function: str, result: CallResult) -> CallResult:
        """Counts a result. Returns it, or an error if it exceeds the limit."""
        payload = result.payload
        size = len(payload)
        if size < _MAX_UNCOUNTED_CHARS:
            return result
        with self._lock:
            if self._received + size <= self._limit or (size, hash(payload)) in self._seen:
                self.count_payload(payload)
                return result._replace(payload=self._undelivered.setdefault(payload, payload))
            # A result that exceeds the whole limit does not show that the quota is used up.
            self._is_full = self._is_full or size <= self._limit
        return self._create_error(
            f"{function} ran, but its result of {size:,} characters was dropped: "
            f"one cell's results may total at most {self._formatted_limit}.",
            ran=True,
        )

    def count_payload(self, payload: str) -> None:
        if len(payload) >= _MAX_UNCOUNTED_CHARS and (key := (len(payload), hash(payload))) not in self._seen:
            self._seen.add(key)
            self._received += len(payload)

    def clear_undelivered(self) -> None:
        self._undelivered.clear()

    @property
    def _formatted_limit(self) -> str:
        return f"{self._limit / MIB:g} MB"

    def _create_error(self, message: str, *, ran: bool = False) -> CallResult:
        return CallResult.from_error(_ERROR_TYPE, f"{message} Ask for less, or do the rest in another cell.", ran=ran)
