"""The question that a person sees before a cell's calls run, and the meaning of the response."""

import enum
import json
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from mcp import types

from jsrepl.cli.terminal import escape_controls
from jsrepl.runtime.result import Call

# Nobody reads a question in less time. A client without a user declines that fast.
_MIN_READING_SECONDS = 0.5


class ApprovalDecision(enum.Enum):
    """The outcome of a question about a group of calls."""

    APPROVED = enum.auto()
    APPROVED_FOR_CELL = enum.auto()
    APPROVED_FOR_SESSION = enum.auto()
    DECLINED = enum.auto()
    DECLINED_BY_CLIENT = enum.auto()
    UNANSWERED = enum.auto()


class Question(NamedTuple):
    """A request for approval."""

    text: str
    # Whether the approval may also cover later calls.
    is_extendable: bool


type Ask = Callable[[Question], Awaitable[ApprovalDecision]]

# The form's checkboxes, the widest first.
_CHECKBOXES = {
    "rest_of_session": ("Allow these tools for the rest of this session", ApprovalDecision.APPROVED_FOR_SESSION),
    "rest_of_cell": ("Allow this cell's later calls of these tools", ApprovalDecision.APPROVED_FOR_CELL),
}


def format_calls(calls: Sequence[Call]) -> str:
    """Returns the text of a question, with every argument of every call in full."""
    lines = [f"{number}. {call.function}({_format_argument(call.args)})" for number, call in enumerate(calls, 1)]
    text = "\n".join([f"Allow {'this call' if len(calls) == 1 else f'these {len(calls)} calls'}?", *lines])
    return escape_controls(text).encode(errors="backslashreplace").decode()


def build_elicitation(question: Question) -> types.ElicitRequest:
    checkboxes = {key: {"type": "boolean", "title": title, "default": False} for key, (title, _) in _CHECKBOXES.items()}
    schema = {"type": "object", "properties": checkboxes if question.is_extendable else {}}
    return types.ElicitRequest(params=types.ElicitRequestFormParams(message=question.text, requested_schema=schema))


def parse_decision(response: object, elapsed_seconds: float) -> ApprovalDecision:
    """Returns the decision in the client's `response`. Only an explicit acceptance approves."""
    if not isinstance(response, types.ElicitResult) or response.action == "cancel":
        return ApprovalDecision.UNANSWERED
    if response.action == "decline":
        was_read = elapsed_seconds >= _MIN_READING_SECONDS
        return ApprovalDecision.DECLINED if was_read else ApprovalDecision.DECLINED_BY_CLIENT
    content = response.content or {}
    return next(
        (decision for key, (_, decision) in _CHECKBOXES.items() if content.get(key) is True), ApprovalDecision.APPROVED
    )


def _format_argument(value: object) -> str:
    if isinstance(value, dict):
        return (
            "{" + ", ".join(f"{_format_argument(key)}: {_format_argument(item)}" for key, item in value.items()) + "}"
        )
    if isinstance(value, list):
        return f"[{', '.join(map(_format_argument, value))}]"
    return repr(value) if isinstance(value, bytes) else json.dumps(value, ensure_ascii=False, default=str)
