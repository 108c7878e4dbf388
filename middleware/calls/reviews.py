"""Groups a cell's calls into batches for the `after_model` hooks, so that a person is asked once about them all."""

import functools
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field

from langgraph.errors import GraphInterrupt

from jsrepl.middleware.calls.call_tracker import CallTracker
from jsrepl.middleware.calls.cancellation_token import CancellationToken
from jsrepl.middleware.calls.hooks import Hooks
from jsrepl.middleware.calls.subtasks import Subtasks
from jsrepl.middleware.inner_call import WAS_SHOWN, InnerCall
from jsrepl.runtime.operations.driver import Operation, wait_for_future
from jsrepl.runtime.operations.semaphore import FifoSemaphore


@dataclass
class _Batch:
    """Calls that the hooks see as one model message."""

    calls: list[InnerCall]
    passed: Future[bool] = field(default_factory=Future)


class Reviews:
    """The batches of one cell. Hooks keep counts in state, so one batch is reviewed at a time, in order."""

    def __init__(self, hooks: Hooks, subtasks: Subtasks, tracker: CallTracker, cancellation: CancellationToken) -> None:
        self._hooks = hooks
        self._subtasks = subtasks
        self._tracker = tracker
        self._cancellation = cancellation
        self._mutex = FifoSemaphore()
        self._batches_by_number: dict[int, _Batch] = {}
        self._unshown_batches: dict[
            str, list[InnerCall]
        ] = {}  # Batches that have a question which nobody has seen yet.

    def enqueue_calls(self, calls: Iterable[InnerCall]) -> None:
        """Groups concurrent `calls` into batches. The calls of an earlier approval request remain a separate batch."""
        groups: defaultdict[tuple[int, str | None], list[InnerCall]] = defaultdict(list)
        for call in filter(self._hooks.needs_review, calls):
            groups[call.review_index, call.batch].append(call)
        for group in groups.values():
            self._batches_by_number |= dict.fromkeys((call.number for call in group), _Batch(group))
            self._mutex.enqueue(group[0].number)

    def wait_for_review(self, call: InnerCall) -> Operation[bool]:
        """Returns True once the call is through its hooks, which may have answered it.

        False when it has to wait for a pause.

        The first call of a batch takes it through the hooks, and the rest wait for that one.
        """
        batch = self._batches_by_number.pop(call.number, None)
        if batch is None:
            return True
        if call is not batch.calls[0]:
            yield from wait_for_future(batch.passed)
            return batch.passed.result()
        passed = False
        try:
            passed = yield from self._mutex.run_when_admitted(self._review(batch.calls), call.number)
        finally:
            batch.passed.set_result(passed)
        return passed

    def _review(self, calls: list[InnerCall]) -> Operation[bool]:
        if self._cancellation.is_cancelled:
            return False
        try:
            yield from self._hooks.review(calls, functools.partial(self._tracker.record_review, calls))
        except GraphInterrupt:
            if calls[0].batch is None:
                self._unshown_batches[self._hooks.get_review_key(calls)] = calls
            return False
        except Exception as error:
            self._cancellation.cancel(error)  # Here, before the next batch gets its turn.
            return False
        return True

    def merge_batches(self) -> bool:
        """Withdraws the interrupts of batches that stopped at the same hook. If True, dispatch them again as one
        batch.
        """
        stages = [calls[0].review_index for calls in self._unshown_batches.values()]
        merging = [key for key, calls in self._unshown_batches.items() if stages.count(calls[0].review_index) > 1]
        for key in merging:
            del self._unshown_batches[key]
            self._subtasks.withdraw(key)
        return bool(merging)

    def freeze_batches(self) -> None:
        """Fixes each batch's calls before its interrupt is shown, so that a resume has the same batches."""
        for key, calls in self._unshown_batches.items():
            for call in calls:
                call.batch = key
                call.facts[WAS_SHOWN] = self._subtasks.asks_about(key, call.tool_call)
                self._tracker.record_stage(call, [])
