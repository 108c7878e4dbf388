"""Approval policies, and the decisions that resume a paused cell."""

import copy
import functools
import inspect
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jsrepl.runtime.log import get_logger
from jsrepl.runtime.operations.background_loop import BackgroundLoop
from jsrepl.runtime.operations.driver import Operation, compute, offload
from jsrepl.runtime.result import Call, truncate
from jsrepl.runtime.tools.patterns import ToolPatterns
from jsrepl.runtime.toolsets.toolset import Toolset

_MAX_NOTE_CHARS = 2000
# Runs async predicates for sync callers. Its thread starts on first use.
_predicate_loop = BackgroundLoop()


@dataclass(frozen=True)
class Reject:
    """A decision that refuses a call. Code gets an error with `message`, which it can catch."""

    message: str = "The user rejected this call. Do not try it again unless asked to."


# True approves a call, False or `Reject` refuses it, and a dict approves it with those arguments instead.
type Decision = bool | Reject | dict[str, Any]
# Returns whether a call needs approval, or a `Reject` to refuse it without asking.
type ApprovalPolicy = Callable[[Call], Operation[bool | Reject]]
type NeedsApprovalOption = Collection[str] | Callable[[Call], bool | Reject | Awaitable[bool | Reject]] | None
# Decides the pending calls of a paused cell, while the session stays locked.
type Reviewer = Callable[[list[Call]], Operation[Mapping[str, Decision]]]


def serialize_decisions(decisions: Mapping[str, Decision]) -> dict[str, Any]:
    return {
        call_id: {"reject": decision.message} if isinstance(decision, Reject) else {"decision": decision}
        for call_id, decision in decisions.items()
    }


def parse_decisions(stored: Mapping[str, Any]) -> dict[str, Decision]:
    """Reverses `serialize_decisions`."""
    return {
        call_id: Reject(item["reject"]) if "reject" in item else item["decision"] for call_id, item in stored.items()
    }


def create_approval_policy(needs_approval: NeedsApprovalOption, toolset: Toolset) -> ApprovalPolicy | None:
    """Returns the policy for the `needs_approval` option. Raises ValueError for an invalid one."""
    if needs_approval is None:
        return None
    if callable(needs_approval):
        return functools.partial(_ask_predicate, needs_approval)
    gated = ToolPatterns("needs_approval", needs_approval).select_functions(toolset.map_tool_names())
    return lambda call: compute(0, lambda: call.function in gated)


def _ask_predicate(predicate: Callable[[Call], Any], call: Call) -> Operation[bool | Reject]:
    """Returns the result of the user's `predicate`. If that raises or returns no boolean, the call is refused."""
    try:
        # A copy, so that the predicate cannot change what runs.
        decision = yield from offload(functools.partial(predicate, copy.deepcopy(call)))
        if inspect.isawaitable(decision):
            decision = yield from _predicate_loop.await_result(decision)
        if not isinstance(decision, bool | Reject):
            raise TypeError(f"it must return True, False or Reject(message); got {decision!r:.100}")
    except Exception as error:
        get_logger().exception("needs_approval failed, so a call of %s was refused.", call.name)
        return Reject(f"It did not run, because the approval policy failed: {type(error).__name__}: {error}")
    return decision


def check_decisions(decisions: object, pending_calls: Sequence[Call]) -> None:
    """Raises TypeError or ValueError unless `decisions` has exactly one valid decision per pending call."""
    if not isinstance(decisions, Mapping):
        raise TypeError(f"decisions takes a dict from call ids to decisions; got {type(decisions).__name__}.")
    names = {call.id: call.name for call in pending_calls}
    if unknown := [call_id for call_id in decisions if call_id not in names]:
        raise ValueError(
            f"No pending call has the id {unknown[0]!r}, so nothing ran. It may have been decided already. "
            f"The pending ids are: {', '.join(names) or 'none'}."
        )
    if missing := [f"{call_id} ({name})" for call_id, name in names.items() if call_id not in decisions]:
        raise ValueError(f"Every pending call needs a decision, so nothing ran. Missing: {', '.join(missing)}.")
    for call_id, decision in decisions.items():
        if not isinstance(decision, bool | Reject | dict):
            raise TypeError(
                f"The decision for {call_id} must be True, False, Reject(message) or a dict of arguments; "
                f"got {decision!r:.100}. Nothing ran."
            )


def format_edit_note(edits: Sequence[str]) -> str:
    """Returns the note that tells the model which of its calls a reviewer changed."""
    note = f"A reviewer edited or answered calls from this cell. Do not repeat the originals. {'; '.join(edits)}"
    return truncate(note, _MAX_NOTE_CHARS)
