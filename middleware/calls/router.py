"""Implements the stages of `Dispatcher` with the agent's own hooks, wrappers and tools.

A call is always in one of these states, and never waits for an unrelated call:

    admitted    It has its tool call and its id, or the progress that an earlier run stored (call_tracker.py).
    in review   The `after_model` hooks see it, in a batch with its concurrent calls (reviews.py).
    queued      It waits for a concurrency limit, such as an earlier call on the same file.
    running     It is in the `wrap_tool_call` chain or the tool (execution.py).
    screening   The `before_model` hooks see its result (hooks.py).
    finished    Its final message has been converted to a value or an error (conversion.py).
    suspended   It cannot continue in this run.

    admitted --> in review --> queued --> running --> screening --> finished
                     |                                    ^
                     +-------------- rejected ------------+

Any state from review to screening can lead to suspended, in two ways: a hook or a tool interrupts, or the cancellation
token is set, because middleware raised, a write failed or the cell ended. Once no other call is running, the cell
pauses. JavaScript is not notified, so it cannot catch the pause. When the cell resumes, in any process, a suspended
call is admitted again and skips the states that it has completed.
"""

import functools
from collections.abc import Hashable
from typing import Any

from langgraph.errors import GraphInterrupt
from langgraph.prebuilt import ToolRuntime

from jsrepl.middleware.builtins.response_schemas import import_validator
from jsrepl.middleware.callee import Callee
from jsrepl.middleware.calls.call_tracker import CallTracker
from jsrepl.middleware.calls.conversion import to_call_result, to_tool_call
from jsrepl.middleware.calls.execution import Executor
from jsrepl.middleware.calls.hooks import Hooks
from jsrepl.middleware.calls.model_budget import ModelBudget
from jsrepl.middleware.calls.reviews import Reviews
from jsrepl.middleware.calls.stream import CellStream
from jsrepl.middleware.calls.subtasks import Subtasks
from jsrepl.middleware.calls.transcript import Transcript
from jsrepl.middleware.compat.graph import GraphTask
from jsrepl.middleware.inner_call import InnerCall
from jsrepl.middleware.storage.state import StateDraft
from jsrepl.middleware.tools.access_policy import CellFunctions
from jsrepl.runtime.host import HostCall, Suspended
from jsrepl.runtime.operations.driver import Operation, compute
from jsrepl.runtime.operations.semaphore import FifoSemaphore
from jsrepl.runtime.session.concurrency import ConcurrencyLimits, create_file_limit
from jsrepl.runtime.session.dispatch import Dispatcher
from jsrepl.runtime.tools.arguments import BadArgumentsError
from jsrepl.runtime.tools.call_result import CallResult

_FILE_TOOLS = frozenset({"read_file", "write_file", "edit_file", "delete"})


class Router(Dispatcher[InnerCall]):
    """Dispatches the calls of one cell in one run of the graph."""

    def __init__(
        self,
        task: GraphTask,
        runtime: ToolRuntime[Any, Any],
        draft: StateDraft,
        cell_functions: CellFunctions,
        tracker: CallTracker,
        subtasks: Subtasks,
        max_subagent_tokens: int | None,
    ) -> None:
        super().__init__()
        eval_id = runtime.tool_call_id or ""
        transcript = Transcript(draft.values["messages"], eval_id)
        self._functions, self._tracker, self._cancellation = cell_functions, tracker, tracker.cancellation
        self._hooks = Hooks(task, draft, subtasks, transcript)
        self._max_concurrency = task.config.get("max_concurrency")
        self._executor = Executor(task.tool_node, runtime, draft, subtasks, transcript)
        self._subtasks = subtasks
        self._budget = ModelBudget(max_subagent_tokens, draft, tracker)
        self._screening = FifoSemaphore()  # Hooks keep counts in state, so they run one at a time.
        self._error_messages: dict[int, str | None] = {}
        self._is_closed = False
        self.reviews = Reviews(self._hooks, subtasks, tracker, tracker.cancellation)
        self.stream = CellStream(runtime.stream_writer, eval_id)

    def get_tool_name(self, function: str) -> str | None:
        return self._functions.get_tool_name(function)

    def prepare_function(self, function: str) -> Operation[None] | None:
        return import_validator() if function in self._functions.model_functions else None

    def validate(self, request: HostCall) -> InnerCall:
        return self._tracker.admit(request, self._create_call)

    def _create_call(self, request: HostCall) -> InnerCall:
        if self.get_tool_name(request.name) is None:
            raise BadArgumentsError(f"{request.name} is no longer available.")
        return to_tool_call(request, self._functions.get_callee(request.name))

    def _get_callee(self, call: InnerCall) -> Callee:
        return self._functions.get_callee(call.function, call.name)

    def get_concurrency_limits(self, call: InnerCall) -> ConcurrencyLimits:
        limits: dict[Hashable, int] = {"all": self._max_concurrency} if self._max_concurrency else {}
        if concurrency := self._get_callee(call).concurrency:
            limits["function", call.function] = concurrency
        elif call.name in _FILE_TOOLS and isinstance(path := call.tool_call["args"].get("file_path"), str):
            limits.update(create_file_limit(path))
        elif call.name == "glob":
            limits["glob"] = 1  # The tool refuses more than a few concurrent calls.
        return limits

    def on_admitted(self, calls: list[InnerCall]) -> None:
        self.reviews.enqueue_calls(calls)

    def run_stages(self, request: HostCall, call: InnerCall) -> Operation[CallResult | Suspended]:
        """Suspends the call if a stage is interrupted. An error of middleware also cancels all further calls."""
        outcome: CallResult | Suspended = Suspended.BEFORE_START
        try:
            outcome = yield from super().run_stages(request, call)
        except GraphInterrupt:
            pass
        except Exception as error:
            self._cancellation.cancel(error)
        if isinstance(outcome, Suspended):
            return Suspended.AFTER_START if self._tracker.has_started(call) else Suspended.BEFORE_START
        if not self._is_closed:
            self._tracker.record_result(call, outcome)
            message = self._error_messages.pop(call.number, "The cell's calls exceeded their transfer quota.")
            self.stream.emit_finish(call, self._get_callee(call), message)
        return outcome

    def authorize(self, call: InnerCall) -> Operation[bool | Suspended]:
        return call.result is None if (yield from self.reviews.wait_for_review(call)) else Suspended.BEFORE_START

    def execute(self, call: InnerCall) -> Operation[None]:
        callee = self._get_callee(call)
        meter = self._budget.create_meter() if callee.calls_model else None
        # A subagent that paused for approval has already started.
        if meter and not self._subtasks.is_paused(call.id) and not self._budget.try_admit(call):
            self._tracker.record_stage(call, [])
            return
        if not (yield from self._tracker.try_start(call)):
            raise GraphInterrupt
        self.stream.emit_start(call, callee)
        self._tracker.record_execution(call, (yield from self._executor.execute(call, callee, meter)))
        if meter:
            self._budget.record_outcome(call, meter)

    def convert_result(self, call: InnerCall) -> Operation[CallResult]:
        if self._hooks.needs_screening(call):
            if self._is_closed:
                raise GraphInterrupt
            screening = self._hooks.screen(call, functools.partial(self._tracker.record_stage, call))
            yield from self._screening.run_when_admitted(screening)
        convert = functools.partial(to_call_result, call, self._get_callee(call))
        result, self._error_messages[call.number] = yield from compute(
            len(call.result.content) if call.result else 0, convert
        )
        return result

    def save_draft(self, records: list[Any], answered_ids: list[int]) -> Operation[None]:
        return self._tracker.save_draft(records, answered_ids)

    def write_output(self, text: str) -> None:
        self.stream.emit_console(text)

    def close(self, *, is_paused: bool) -> None:
        """Stops further calls. Calls that the cell abandoned may still be running."""
        self._is_closed = True
        self._cancellation.cancel()
        self._executor.threads.close()
        if not is_paused:
            self.stream.fail_open_calls("The cell was stopped.")
