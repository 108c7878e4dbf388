"""One js_eval call. Its cell runs after the earlier calls of the same message, and is one step of the graph.

LangGraph runs a step again after a pause, a crash or a change of state. The message's log tells each run whether to
start the cell, to continue it, or only to pass once more what it gave.
"""

import asyncio
import contextlib
from typing import Any

from langchain_core.messages import ToolMessage
from langgraph.config import get_config
from langgraph.prebuilt import ToolRuntime

from jsrepl.middleware.calls.call_tracker import CallTracker
from jsrepl.middleware.calls.hooks import RunEndedError
from jsrepl.middleware.calls.router import Router
from jsrepl.middleware.calls.subtasks import Subtasks
from jsrepl.middleware.calls.transcript import find_last_model_message
from jsrepl.middleware.compat.graph import GraphTask
from jsrepl.middleware.settings import Settings
from jsrepl.middleware.storage.cell_progress import CellCompletion, CellProgress, CellStart, LogEntry
from jsrepl.middleware.storage.message_log import MessageLog, open_log
from jsrepl.middleware.storage.state import ENDING, TOOL_CHANGES, StateDraft
from jsrepl.middleware.tools.access_policy import CellFunctions
from jsrepl.middleware.turn.history_loss import check_history_loss
from jsrepl.middleware.turn.message_order import preserve_write_order, wait_for_siblings
from jsrepl.middleware.turn.outcomes import (
    build_cell_journal,
    cancel_cell,
    create_cancelled_reply,
    finish_cell,
)
from jsrepl.runtime.cells.outcome import Outcome
from jsrepl.runtime.host import HostApi
from jsrepl.runtime.operations.driver import Operation
from jsrepl.runtime.session.call_ids import compute_digest


class EvalCall:
    """One run of one js_eval call."""

    def __init__(self, settings: Settings, code: str, reuse_calls: bool | None, runtime: ToolRuntime[Any, Any]) -> None:
        self._settings = settings
        self._code = code
        self._reuse_calls = reuse_calls
        self._runtime = runtime
        self._id = runtime.tool_call_id or ""
        self._task = GraphTask(get_config())
        self._draft = StateDraft(self._task.channels, runtime.state)
        messages = runtime.state["messages"]
        self._message = messages[find_last_model_message(messages)]

    def evaluate(self) -> Operation[ToolMessage]:
        """Returns the reply, with the cell's updates of state sent to the graph.

        Raises GraphInterrupt when the cell has to wait for a person, and any error of middleware or of the
        checkpointer. Its progress is then stored, as it is when the run is cancelled.
        """
        log = yield from self._follow_earlier_calls()
        if self._draft.values.get(ENDING):
            return create_cancelled_reply(self._settings, self._id, "This cell did not run.")
        completion = log.get_progress(self._id).completion
        if completion and completion[:2] == (
            compute_digest(self._task.get_siblings().own.tool_call["args"]),
            self._draft.head,
        ):
            self._task.send(completion.writes)
            preserve_write_order(self._task)
            return completion.reply

        self._draft.adopt_carried()
        progress = self._begin_or_resume(log)
        cell_functions = self._settings.access_policy.get_cell_functions(
            self._task, self._draft.values.get(TOOL_CHANGES) or {}
        )
        api = self._create_api(cell_functions)
        tracker = CallTracker(self._task, log, self._id, api.read_only if api.durable else api.function_set)
        outcome = yield from self._run(progress, cell_functions, api, tracker)
        yield from log.release(self._task)

        assert outcome.result
        outcome.result.notes[:0] = check_history_loss(self._settings, self._task)
        reply = yield from finish_cell(
            self._settings, self._draft, self._id, outcome, tracker, cell_functions.get_tool_name
        )
        self._send_updates()
        return reply

    def _follow_earlier_calls(self) -> Operation[MessageLog]:
        """Waits for the earlier calls of the message, and applies their updates.

        Parallel tool calls all get the same state, so the updates of earlier calls are read from their tasks.
        """
        earlier = self._task.get_siblings().earlier
        yield from wait_for_siblings(self._task, earlier)
        log = yield from open_log(self._task, self._message, self._settings.tool_name)
        for sibling in earlier:
            eval_id, identity = sibling.tool_call["id"], (compute_digest(sibling.tool_call["args"]), self._draft.head)
            writes = self._draft.filter_storable(self._draft.apply_external(sibling.writes))
            if sibling.tool_call["name"] != self._settings.tool_name:
                continue
            known = log.get_progress(eval_id).completion
            if not (known and known[:2] == identity) and (reply := sibling.reply):
                log.add(LogEntry(eval_id, completion=CellCompletion(*identity, reply, writes)))
        return log

    def _begin_or_resume(self, log: MessageLog) -> CellProgress:
        """Returns the cell's progress.

        A cell starts over if its code, or the variables that it started from, have been changed.
        """
        cell, head = compute_digest(self._message.id, self._id, self._code), self._draft.head
        progress = log.get_progress(self._id)
        if progress.records and progress.start == CellStart(cell, progress.origin, head):
            self._draft.write(progress.writes)
            return progress
        log.add(LogEntry(self._id, start=CellStart(cell, self._task.id, head)))
        return log.get_progress(self._id)

    def _create_api(self, cell_functions: CellFunctions) -> HostApi:
        builtins = cell_functions.builtins
        return self._settings.options.create_host_api(
            cell_functions.functions,
            cell_functions.specs,
            cell_functions.read_only,
            durable=self._task.saver is not None,
            budgets={name: builtin.max_calls_per_cell for name, builtin in builtins.items()},
            untimed=frozenset(name for name, builtin in builtins.items() if builtin.untimed),
        )

    def _run(
        self, progress: CellProgress, cell_functions: CellFunctions, api: HostApi, tracker: CallTracker
    ) -> Operation[Outcome]:
        """Returns the cell's outcome, with all the records that it adds to the journal. Raises as `evaluate` does."""
        subtasks = Subtasks(self._task, self._draft, progress.origin, progress.questions)
        router = Router(
            self._task,
            self._runtime,
            self._draft,
            cell_functions,
            tracker,
            subtasks,
            self._settings.max_subagent_tokens,
        )
        try:
            outcome = yield from self._run_until_pause(progress, api, router, tracker)
            cancellation_error = tracker.cancellation.error
            if cancellation_error and not isinstance(cancellation_error, RunEndedError):
                raise cancellation_error
        except (Exception, asyncio.CancelledError, KeyboardInterrupt, SystemExit) as error:
            router.close(is_paused=False)
            cause = f"{type(error).__name__}: {error}" if isinstance(error, Exception) else "a cancellation of the run."
            # If this write fails too, the drafts still give a true list, and the first error says more.
            with contextlib.suppress(Exception):
                yield from tracker.suspend(subtasks.get_open_questions(), cause)
            raise
        router.close(is_paused=not (outcome or cancellation_error))
        if cancellation_error:
            self._draft.write([(ENDING, str(cancellation_error))])
        if outcome:
            return outcome
        if cancellation_error:
            yield from tracker.suspend(subtasks.get_open_questions(), str(cancellation_error))
            return (
                yield from cancel_cell(
                    self._settings, self._draft.journal, progress, f"The run was ended: {cancellation_error}"
                )
            )
        router.reviews.freeze_batches()
        interrupt = subtasks.create_interrupt(self._id)
        yield from tracker.suspend(subtasks.get_open_questions(), None)
        raise interrupt

    def _run_until_pause(
        self, progress: CellProgress, api: HostApi, router: Router, tracker: CallTracker
    ) -> Operation[Outcome | None]:
        """Runs the cell until it ends, or returns None when it pauses."""
        evaluator = self._settings.evaluator
        assert progress.start
        while True:
            retained_record_count = len(progress.records)
            journal = build_cell_journal(self._draft.journal, progress.records)
            if retained_record_count:
                outcome = yield from evaluator.resume(journal, api, router)
            else:
                outcome = yield from evaluator.run(
                    journal, self._code, api, router, progress.start.cell, self._reuse_calls
                )
            if outcome.remaining_output:
                router.write_output(outcome.remaining_output)
            if outcome.result:
                outcome.records[:0] = progress.records[:retained_record_count]
                return outcome
            tracker.record_pause(retained_record_count, outcome.records)
            if tracker.cancellation.is_cancelled or not router.reviews.merge_batches():
                return None

    def _send_updates(self) -> None:
        earlier, _, later = self._task.get_siblings()

        def is_contested(key: str) -> bool:
            return any(not other.finished or key in dict(other.writes) for other in (*earlier, *later))

        self._task.send(self._draft.build_final_writes(is_contested))
        preserve_write_order(self._task)
