"""Applies the servers' permissions, the command's flags and the person's approvals to a cell's calls."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from jsrepl.cli.mcp.approvals import ApprovalDecision, Ask, Question, format_calls
from jsrepl.runtime.builtins.file_functions import WriteFile, WriteRows
from jsrepl.runtime.operations.driver import Operation, perform, require_event_loop
from jsrepl.runtime.result import Call
from jsrepl.runtime.session.approvals import Decision, Reject
from jsrepl.runtime.tools.names import TOOL_PREFIX, find_closest_name
from jsrepl.runtime.toolsets.mcp.permissions import Permission, matches_any
from jsrepl.runtime.toolsets.mcp.toolset import McpToolset
from jsrepl.runtime.toolsets.toolset import Toolset

_MAX_QUESTION_CHARS = 1_000_000
# Both functions are calls of one tool, so a rule for any of these names covers both.
_FILE_WRITER_NAMES = [WriteFile.function, WriteRows.function, WriteFile.tool_name]
_REMEDIES = {
    Permission.ASK_EVERY_CALL: "Its server requires a person's approval of every call.",
    Permission.ASK_BY_RULE: 'The user can remove it from "ask" in the servers file.',
    Permission.ASK_BY_DEFAULT: "The user can start jsrepl with --allow {name}.",
}
_REFUSALS = {
    ApprovalDecision.DECLINED_BY_CLIENT: "the client declined it at once, probably without showing the question",
    ApprovalDecision.UNANSWERED: "the question was dismissed or could not be shown",
}


def _list_flag_names(servers: McpToolset, function: str) -> list[str]:
    """Returns the names by which `--allow` can match `function`."""
    if function in servers.tools:
        return servers.tools[function].qualified_names
    return _FILE_WRITER_NAMES if function in _FILE_WRITER_NAMES else [function]


def resolve_permissions(servers: McpToolset, toolset: Toolset, allow: Collection[str]) -> dict[str, Permission]:
    """Returns the permission of each function of `toolset`, which includes `servers`. `allow` holds globs."""
    permissions = {
        function: Permission.ALLOW if function in toolset.read_only else Permission.ASK_BY_DEFAULT
        for function in toolset.functions
    } | {function: tool.permission for function, tool in servers.tools.items()}
    return permissions | {
        function: Permission.ALLOW
        for function, permission in permissions.items()
        if permission is Permission.ASK_BY_DEFAULT and matches_any(allow, _list_flag_names(servers, function))
    }


def describe_unmatched_flags(servers: McpToolset, functions: Collection[str], allow: Collection[str]) -> list[str]:
    """Returns a warning for each glob of `allow` that matches none of `functions`."""
    names = [name for function in functions for name in _list_flag_names(servers, function)]
    warnings = []
    for pattern in allow:
        if not matches_any([pattern], names):
            closest = find_closest_name(pattern, (function.removeprefix(TOOL_PREFIX) for function in functions))
            warnings.append(f"--allow {pattern} matches no tool.{f' Did you mean {closest}?' if closest else ''}")
    return warnings


def _get_approval_key(call: Call) -> str:
    return WriteFile.function if call.function in _FILE_WRITER_NAMES else call.function


@dataclass
class CellPolicy:
    """The approval policy and the reviewer of one cell. `ask` is None if nobody can be asked."""

    permissions: Mapping[str, Permission]
    ask: Ask | None
    # The functions that the person has approved for the session. It is shared between cells.
    session_approvals: set[str]
    _cell_approvals: set[str] = field(default_factory=set)

    def check_call(self, call: Call) -> Operation[bool | Reject]:
        """Returns whether the call needs approval, or refuses it if nobody can be asked."""
        yield from ()
        key = _get_approval_key(call)
        is_approved = key in self._cell_approvals or key in self.session_approvals
        if self.permissions[call.function] is Permission.ALLOW or (is_approved and self._is_extendable(call)):
            return False
        return True if self.ask else self._reject(call, "there is no way to ask the user")

    def review_calls(self, calls: list[Call]) -> Operation[Mapping[str, Decision]]:
        assert self.ask
        question = Question(format_calls(calls), any(map(self._is_extendable, calls)))
        if len(question.text) > _MAX_QUESTION_CHARS:
            reason = f"the arguments to show exceed {_MAX_QUESTION_CHARS:,} characters; send less at a time"
            return {call.id: self._reject(call, reason) for call in calls}
        decision: ApprovalDecision = yield from perform(require_event_loop, self.ask, question)
        if decision is ApprovalDecision.DECLINED:
            return {
                call.id: Reject(f"The user declined {call.function}. Do not retry it unless the user asks.")
                for call in calls
            }
        if decision in _REFUSALS:
            return {call.id: self._reject(call, _REFUSALS[decision]) for call in calls}
        if decision is not ApprovalDecision.APPROVED:
            is_for_cell = decision is ApprovalDecision.APPROVED_FOR_CELL
            (self._cell_approvals if is_for_cell else self.session_approvals).update(map(_get_approval_key, calls))
        return {call.id: True for call in calls}

    def _is_extendable(self, call: Call) -> bool:
        return self.permissions[call.function] is not Permission.ASK_EVERY_CALL

    def _reject(self, call: Call, reason: str) -> Reject:
        remedy = _REMEDIES[self.permissions[call.function]].format(name=call.function.removeprefix(TOOL_PREFIX))
        return Reject(f"{call.function} needs approval, but {reason}. {remedy}")
