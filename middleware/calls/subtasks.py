"""Runs each hook and tool of a cell as a separate LangGraph task, identified by name and never by position.

So a resume value reaches the interrupt that it was given for, and a subagent finds its own checkpoints, in whatever
order the calls run after a resume.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping

from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from jsrepl.middleware.compat.graph import GraphTask, Write, is_own_interrupt
from jsrepl.middleware.compat.stream_handlers import remove_stream_handlers
from jsrepl.middleware.storage.cell_progress import Question
from jsrepl.middleware.storage.state import StateDraft
from jsrepl.runtime.operations.driver import Operation
from jsrepl.runtime.session.call_ids import compute_uuid_digest


class Subtasks:
    """The subtasks of one cell, and the questions that they have for the user. `asked` are those of its last pause."""

    def __init__(self, task: GraphTask, draft: StateDraft, origin: str, questions: Mapping[str, Question]) -> None:
        self._task = task
        self._draft = draft
        self._origin = origin
        self._asked = dict(questions)
        self._waiting: dict[str, tuple[Question, list[Interrupt]]] = {}  # What this run has to ask.

    def run[T](
        self, node: str, key: str, body: Callable[[RunnableConfig], Operation[T]], *, is_subagent: bool = False
    ) -> Operation[tuple[T, list[Write]]]:
        """Returns the result, and the writes that it sent on the way. An interrupt is recorded, and raised."""
        if key in self._waiting:
            raise GraphInterrupt
        question = self._asked.get(key)
        resume_values = list(question["answers"]) if question else []
        if question and question["id"] and question["id"] in self._task.resume_values_by_id:
            resume_values.append(self._task.resume_values_by_id[question["id"]])
        writes: list[Write] = []
        config = self._task.create_subtask_config(
            f"{node}:{compute_uuid_digest(self._origin, key)}",
            read=functools.partial(self._draft.read, writes),
            send=writes.extend,
            resume_values=resume_values,
            shown_ids=question["shown"] if question else None,
        )
        config["callbacks"] = remove_stream_handlers(config.get("callbacks"), is_subagent=is_subagent)
        token = var_child_runnable_config.set(config)
        try:
            result = yield from body(config)
        except GraphInterrupt as raised:
            interrupts = list(raised.args[0])
            own_id = interrupts[0].id if interrupts and is_own_interrupt(config) else None
            self._waiting[key] = (
                Question(answers=resume_values, id=own_id, shown=[interrupt.id for interrupt in interrupts]),
                interrupts,
            )
            raise
        finally:
            var_child_runnable_config.reset(token)
        self._asked.pop(key, None)
        return result, writes

    def is_paused(self, key: str) -> bool:
        """Returns whether the subtask has interrupted, in this run or an earlier one, and has not finished since."""
        return key in self._asked or key in self._waiting

    def asks_about(self, key: str, tool_call: ToolCall) -> bool:
        """Returns whether the waiting subtask asks about `tool_call`. An unknown form of question does."""
        return any(
            not _is_approval_request(interrupt)
            or any(
                (action.get("name"), action.get("args")) == (tool_call["name"], tool_call["args"])
                for action in interrupt.value["action_requests"]
            )
            for interrupt in self._waiting[key][1]
        )

    def withdraw(self, key: str) -> None:
        """Drops a question that has not been shown yet, so that its subtask can run again."""
        del self._waiting[key]

    def get_open_questions(self) -> dict[str, Question]:
        """Returns the questions that the user has been shown, and that no subtask has finished with."""
        return dict(self._asked)

    def create_interrupt(self, cell_id: str) -> GraphInterrupt:
        """Returns the interrupt that shows the user every waiting question. Approval requests gain `cell_id`."""
        self._asked.update({key: question for key, (question, _) in self._waiting.items()})
        interrupts = [interrupt for _, interrupts in self._waiting.values() for interrupt in interrupts]
        return GraphInterrupt(
            [
                dataclasses.replace(item, value={"cell_id": cell_id, **item.value})
                if _is_approval_request(item)
                else item
                for item in interrupts
            ]
        )


def _is_approval_request(interrupt: Interrupt) -> bool:
    actions = interrupt.value.get("action_requests") if type(interrupt.value) is dict else None
    return isinstance(actions, list) and all(isinstance(action, dict) for action in actions)
