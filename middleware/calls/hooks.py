"""Runs the agent's `after_model` hooks on a call before it starts, and its `before_model` hooks on the result.

A hook is skipped only when it is known not to concern that tool. One that we have never seen always runs.
"""

from collections.abc import Callable, Sequence
from typing import Any

from deepagents.middleware.async_subagents import AsyncSubAgentMiddleware
from deepagents.middleware.skills import SkillsMiddleware
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    PIIMiddleware,
    SummarizationMiddleware,
    TodoListMiddleware,
    ToolCallLimitMiddleware,
)
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.constants import END
from langgraph.types import Command

from jsrepl.middleware.calls.subtasks import Subtasks
from jsrepl.middleware.calls.transcript import Transcript, find_last_model_message
from jsrepl.middleware.compat.graph import GraphTask, Hook, Write, extract_writes
from jsrepl.middleware.inner_call import InnerCall
from jsrepl.middleware.storage.state import StateDraft
from jsrepl.runtime.operations.driver import Operation, perform
from jsrepl.runtime.session.call_ids import compute_digest

# These count or prepare model calls, and so do their subclasses. A call from code is not one.
_ABOUT_MODEL_CALLS = (ModelCallLimitMiddleware, SummarizationMiddleware)

_KNOWN: list[tuple[type, str, Callable[[Any, str], bool]]] = [
    (HumanInTheLoopMiddleware, "after_model", lambda middleware, tool: tool in middleware.interrupt_on),
    (ToolCallLimitMiddleware, "after_model", lambda middleware, tool: middleware.tool_name in (None, tool)),
    (TodoListMiddleware, "after_model", lambda _, tool: tool == "write_todos"),
    (PIIMiddleware, "after_model", lambda *_: False),
    (PIIMiddleware, "before_model", lambda middleware, _: middleware.apply_to_tool_results),
    (SkillsMiddleware, "before_model", lambda *_: False),
    (AsyncSubAgentMiddleware, "before_model", lambda *_: False),
    (AsyncSubAgentMiddleware, "after_model", lambda *_: False),
]
# By function, so that a subclass which overrides a hook counts as unknown.
_TOOL_PREDICATES = {getattr(owner, name): test for owner, kind, test in _KNOWN for name in (kind, f"a{kind}")}


class RunEndedError(Exception):
    """A hook jumped to the end of the run. The message is what it said."""


def may_affect_tool(hook: Hook, tool: str) -> bool:
    """Returns False only if the hook is known to do nothing about calls of this tool."""
    if isinstance(hook.middleware, _ABOUT_MODEL_CALLS):
        return False
    return any(
        function not in _TOOL_PREDICATES or _TOOL_PREDICATES[function](hook.middleware, tool)
        for function in hook.functions
    )


class Hooks:
    """The hooks of one agent, as one cell runs them.

    Each may raise GraphInterrupt, RunEndedError or an error of its own.
    """

    def __init__(self, task: GraphTask, draft: StateDraft, subtasks: Subtasks, transcript: Transcript) -> None:
        self._reviewers = task.get_hooks("after_model")[::-1]
        self._screeners = task.get_hooks("before_model")
        self._draft = draft
        self._subtasks = subtasks
        self._transcript = transcript

    def needs_review(self, call: InnerCall) -> bool:
        return any(may_affect_tool(hook, call.name) for hook in self._reviewers[call.review_index :])

    def needs_screening(self, call: InnerCall) -> bool:
        return any(may_affect_tool(hook, call.name) for hook in self._screeners[call.screening_index :])

    def get_review_key(self, batch: Sequence[InnerCall]) -> str:
        """Returns the name of the subtask in which the batch meets its next hook."""
        return _compute_subtask_key(self._reviewers[batch[0].review_index], batch)

    def review(
        self, batch: Sequence[InnerCall], record_writes: Callable[[list[Write]], Operation[None]]
    ) -> Operation[None]:
        """Takes a batch through the hooks that it has yet to pass. They may edit a call, or answer it.

        `keep` is told of each hook's updates of state, once the calls show its verdict.
        """
        while (index := batch[0].review_index) < len(self._reviewers):
            hook = self._reviewers[index]
            if not any(may_affect_tool(hook, call.name) for call in batch):
                for call in batch:
                    call.review_index += 1
                continue
            exchange, writes, jump = yield from self._run_hook(hook, batch)
            position = find_last_model_message(exchange)
            latest: Any = AIMessage("") if position is None else exchange[position]
            allowed = {} if jump == "model" else {tool_call["id"]: tool_call for tool_call in latest.tool_calls}
            results = index_results_by_id(exchange)
            skips_the_rest = jump == "tools" and hook.can_jump_to("tools")
            pinned = {key: value for key, value in writes if not self._draft.accumulates(key)}
            for call in batch:
                call.tool_call = allowed.get(call.id, call.tool_call)
                call.result = results.get(call.id)
                if call.result is None and call.id not in allowed:
                    call.fail(
                        f"{_get_middleware_name(hook)} did not let this call run. {_get_final_text(exchange)}".rstrip()
                    )
                call.review_writes.update(self._draft.filter_storable(pinned.items()))
                call.review_index, call.batch = len(self._reviewers) if skips_the_rest else index + 1, None
            yield from record_writes(writes)

    def screen(self, call: InnerCall, record_writes: Callable[[list[Write]], None]) -> Operation[None]:
        """Takes a result through the hooks that would see it before the model does. They may change it."""
        for hook in self._screeners[call.screening_index :]:
            writes: list[Write] = []
            if may_affect_tool(hook, call.name):
                exchange, writes, _ = yield from self._run_hook(hook, [call])
                call.result = index_results_by_id(exchange).get(call.id)
                if call.result is None:
                    call.fail(f"The call was made, but {_get_middleware_name(hook)} withheld its result.")
            call.screening_index += 1
            record_writes(writes)

    def _run_hook(
        self, hook: Hook, calls: Sequence[InnerCall]
    ) -> Operation[tuple[list[BaseMessage], list[Write], str | None]]:
        """Returns the messages as the hook left them, its updates of state, and where it jumps."""
        exchange = self._transcript.build_exchange(calls)
        state = self._transcript.build_state(self._draft.values, exchange)
        update, writes = yield from self._subtasks.run(
            hook.name,
            _compute_subtask_key(hook, calls),
            lambda config: perform(hook.node.invoke, hook.node.ainvoke, state, config),
        )
        writes += extract_writes(update)
        exchange = self._transcript.apply_writes(exchange, writes)
        jump = dict(writes).get("jump_to")
        writes = self._draft.write(writes)
        if jump == "end" or (isinstance(update, Command) and update.goto == END):
            raise RunEndedError(_get_final_text(exchange) or f"{_get_middleware_name(hook)} ended the run.")
        return exchange, writes, jump


def index_results_by_id(messages: Sequence[BaseMessage]) -> dict[str, ToolMessage]:
    return {message.tool_call_id: message for message in messages if isinstance(message, ToolMessage)}


def _compute_subtask_key(hook: Hook, calls: Sequence[InnerCall]) -> str:
    return compute_digest(hook.name, *(call.id for call in calls))


def _get_middleware_name(hook: Hook) -> str:
    return hook.name.rpartition(".")[0]


def _get_final_text(exchange: Sequence[BaseMessage]) -> str:
    return next((str(message.text) for message in reversed(exchange) if not isinstance(message, ToolMessage)), "")
