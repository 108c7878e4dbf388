"""Runs a call from code through the agent's whole `wrap_tool_call` chain, with its tool innermost.

A tool's failure is caught outside all of the chain, so retry and error middleware work wherever they stand in the list.
An exception of the middleware's own is a decision about the run, and ends it as it would for the model's call.
"""

import copy
import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.errors import GraphBubbleUp, ParentCommand
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from jsrepl.middleware.callee import Callee
from jsrepl.middleware.calls.hooks import index_results_by_id
from jsrepl.middleware.calls.subtasks import Subtasks
from jsrepl.middleware.calls.transcript import Transcript
from jsrepl.middleware.compat import graph
from jsrepl.middleware.compat.graph import Write
from jsrepl.middleware.compat.probing import UnsupportedReleaseError
from jsrepl.middleware.compat.tool_parts import execute_tool, is_blocking
from jsrepl.middleware.compat.wrappers import get_tool_wrappers
from jsrepl.middleware.inner_call import InnerCall
from jsrepl.middleware.storage.state import ConflictError, StateDraft
from jsrepl.middleware.tools.redaction import redact_members, redacts_results
from jsrepl.runtime.operations.driver import Operation, perform, run_async, run_on_thread, run_sync
from jsrepl.runtime.operations.threads import CallThreads

type _Runner = Callable[[Operation[Any]], Any]  # `run_sync` or `run_async`.

_CONTROL_TRANSFER_MESSAGE = (
    "{} transfers control to another part of the graph, which code cannot do. Call it as a tool, outside a cell."
)


@dataclasses.dataclass
class _Attempt:
    """One pass of a call through the wrappers, and the exceptions that its tool raised on the way."""

    call: InnerCall
    callee: Callee
    node: ToolNode
    observer: BaseCallbackHandler | None
    raised: list[BaseException] = dataclasses.field(default_factory=list)  # By the tool itself.

    def is_tool_error(self, error: BaseException | None) -> bool:
        """Returns whether the error is the tool's, or was raised over the tool's."""
        chain: list[BaseException] = []
        while error is not None and error not in chain:
            chain.append(error)
            error = error.__cause__ or error.__context__
        return any(item in self.raised for item in chain)


class Executor:
    """Runs the calls of one cell, once they have passed review."""

    def __init__(
        self,
        agent_tools: ToolNode,
        runtime: ToolRuntime[Any, Any],
        draft: StateDraft,
        subtasks: Subtasks,
        transcript: Transcript,
    ) -> None:
        self._agent_tools = agent_tools
        self._runtime = runtime
        self._draft = draft
        self._subtasks = subtasks
        self._transcript = transcript
        self.threads = CallThreads()
        self._wrappers = functools.cache(functools.partial(get_tool_wrappers, agent_tools))

    def execute(
        self, call: InnerCall, callee: Callee, observer: BaseCallbackHandler | None = None
    ) -> Operation[list[Write]]:
        """Sets `call.result`, and returns the call's updates of state. `observer` gets its callbacks.

        The result is an error if the tool failed or raised, tried to pass control, or lost a race for a key of
        state. An interrupt, or an exception of middleware's own, is raised.
        """
        before = self._draft.values
        node = callee.select_tool_node(self._agent_tools, self._runtime)
        attempt = _Attempt(call, callee, node, observer)
        call.facts["outcome"] = "failed"
        try:
            output, writes = yield from self._subtasks.run(
                "tools",
                call.id,
                functools.partial(self._run_through_wrappers, attempt, before),
                is_subagent=call.name == "task",
            )
        except ParentCommand:
            call.fail(_CONTROL_TRANSFER_MESSAGE.format(call.name))
            return []
        except Exception as error:
            if not attempt.is_tool_error(error):
                raise
            call.fail(str(error) or type(error).__name__)
            call.error_type = type(error).__name__
            return []

        for part in output if isinstance(output, list) else [output]:
            if isinstance(part, Command) and (part.goto or part.graph):
                call.fail(_CONTROL_TRANSFER_MESSAGE.format(call.name))
                return []
            writes += graph.extract_writes(part) if isinstance(part, Command) else [("messages", part)]
        call.result = index_results_by_id(self._transcript.apply_writes([], writes)).get(call.id)
        if call.result is None:
            call.fail(f"{call.name} gave no result.")
        elif call.result.status != "error":
            call.facts["outcome"] = "succeeded"
        try:
            return self._draft.write(callee.filter_updates(writes, before), based_on=before)
        except ConflictError as conflict:
            call.fail(f"{call.name} ran, but {conflict} Await such calls one after another.")
            return []

    def _run_tool(self, attempt: _Attempt, config: RunnableConfig, request: ToolCallRequest) -> Operation[Any]:
        """Runs the tool, as the innermost handler. Middleware may call it many times, or with another request."""
        call, tool = attempt.call, request.tool
        call.executed = request.tool_call
        if tool is None:
            return (yield from execute_tool(attempt.node, request, config))

        def execute(final: ToolCallRequest) -> Operation[Any]:
            steps = execute_tool(attempt.node, final, config)
            return run_on_thread(self.threads, functools.partial(run_sync, steps)) if is_blocking(tool) else steps

        try:
            return (yield from attempt.callee.run(call, request, execute))
        except Exception as error:
            if not isinstance(error, GraphBubbleUp | UnsupportedReleaseError) and not graph.is_invalid_resume(error):
                attempt.raised.append(error)
            raise

    def _run_through_wrappers(
        self, attempt: _Attempt, values: dict[str, Any], config: RunnableConfig
    ) -> Operation[Any]:
        call = attempt.call
        config["metadata"] = {**config.get("metadata", {}), "lc_tool_call_id": call.id}
        if attempt.observer:
            config["callbacks"] = merge_configs(config, {"callbacks": [attempt.observer]})["callbacks"]
        config["configurable"].update(attempt.callee.get_configurable(call))
        state = self._transcript.build_state({**values, **call.review_writes}, self._transcript.build_exchange([call]))
        runtime = dataclasses.replace(self._runtime, state=state, tool_call_id=call.id, config=config)
        request = ToolCallRequest(call.tool_call, attempt.node.tools_by_name.get(call.name), state, runtime)

        def call_wrappers(runner: _Runner) -> Any:
            def call_tool(final: ToolCallRequest) -> Any:
                return runner(self._run_tool(attempt, config, final))

            wrappers = reversed(self._wrappers(asynchronous=runner is run_async))
            return functools.reduce(functools.partial(_apply_wrapper, call, runner), wrappers, call_tool)(request)

        return perform(lambda: call_wrappers(run_sync), lambda: call_wrappers(run_async))


def _apply_wrapper(call: InnerCall, runner: _Runner, handler: Callable[..., Any], wrapper: Callable[..., Any]) -> Any:
    """Returns the handler that takes a request through `wrapper` to `handler`."""
    owner = getattr(inspect.unwrap(wrapper, stop=inspect.ismethod), "__self__", None)

    def redact_output(request: ToolCallRequest) -> Operation[Any]:
        return redact_members(owner, call, (yield from perform(handler, handler, request)))

    # Only a reviewer's change is recorded for the model. Other middleware may add what it must not see, such as a key.
    def after_review(requested: ToolCallRequest, decided: ToolCallRequest) -> Any:
        if decided.tool_call != requested.tool_call:
            call.edited = copy.deepcopy(decided.tool_call)
        return handler(decided)

    if isinstance(owner, HumanInTheLoopMiddleware):
        return lambda request: wrapper(request, functools.partial(after_review, request))
    if redacts_results(owner):
        return lambda request: wrapper(request, lambda inner: runner(redact_output(inner)))
    return lambda request: wrapper(request, handler)
