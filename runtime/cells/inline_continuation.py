"""Lets the thread of a cell's only running call continue the cell, which saves two thread switches per call.

The caller's thread is blocked in one effect of the cell's loop meanwhile. The call's thread advances that loop for as
long as it needs only the worker's reply, a next call, or an effect of `perform_on_any_thread`. Any other effect goes
back to the caller's thread, so a session's store and callbacks never run on a call's thread. The caller also takes the
loop back after `TIMEOUT_SECONDS` or an interrupt, so a call that blocks delays neither a cell's timeout nor Ctrl-C.
"""

import contextlib
import queue
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from jsrepl.runtime.operations.driver import Operation, call_on_any_thread
from jsrepl.runtime.operations.threads import CallThreads
from jsrepl.runtime.worker import wire

TIMEOUT_SECONDS = 0.02

# The blocking form of an effect, with its arguments.
type BoundEffect = partial[Any]
type RunCall = Callable[[], None]


class InlineContinuation:
    """Continues `loop` on a call's thread, once. The loop is suspended in the effect that starts that call.

    `take_results` returns what that effect gives, without waiting. `prepare_call` returns a function that runs the call
    which an effect starts, or None for an effect that the caller's thread must perform.
    """

    def __init__(
        self,
        loop: Operation[None],
        take_results: Callable[[], Any],
        prepare_call: Callable[[BoundEffect], RunCall | None],
    ) -> None:
        self._loop = loop
        self._take_results = take_results
        self._prepare_call = prepare_call
        # Held while the call's thread advances the loop.
        self._lock = threading.Lock()
        self._is_revoked = False
        self._effect = partial(take_results)
        self._error: BaseException | None = None

    def run(self, threads: CallThreads, run_call: RunCall) -> BoundEffect:
        """Starts `run_call`, and returns the effect in which the loop is suspended when the caller has it again."""
        done = queue.SimpleQueue[None]()
        try:
            threads.start(partial(self._run_calls, run_call), lambda *_: done.put(None))
            with contextlib.suppress(queue.Empty):
                done.get(timeout=TIMEOUT_SECONDS)
        finally:
            self._is_revoked = True
            with self._lock:
                pass
        if self._error is not None:
            raise self._error
        return self._effect

    def _run_calls(self, run_call: RunCall | None) -> None:
        while run_call:
            run_call()
            with self._lock:
                run_call = None if self._is_revoked else self._advance_to_call()

    def _advance_to_call(self) -> RunCall | None:
        try:
            blocking, _, args = self._loop.send(self._take_results())
            while not self._is_revoked:
                if blocking is call_on_any_thread:
                    blocking, _, args = self._loop.send(blocking(*args))
                elif blocking is wire.wait_until_ready and _wait_for_socket(*args):
                    blocking, _, args = self._loop.send(True)
                else:
                    break
            effect = partial(blocking, *args)
            if not self._is_revoked and (run_call := self._prepare_call(effect)):
                return run_call
            self._effect = effect
        except StopIteration:
            self._effect = partial(lambda: None)
        except BaseException as error:
            self._error = error
        return None


def _wait_for_socket(channel: Any, seconds: float | None, writing: bool) -> bool:
    return wire.wait_until_ready(
        channel, TIMEOUT_SECONDS if seconds is None else min(seconds, TIMEOUT_SECONDS), writing
    )
