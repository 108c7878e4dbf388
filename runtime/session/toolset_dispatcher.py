"""Dispatches the calls of a session's cell to its toolsets, under its approval policy."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

from jsrepl.runtime.host import HostCall, Suspended
from jsrepl.runtime.operations.driver import Operation
from jsrepl.runtime.operations.threads import CallThreads
from jsrepl.runtime.result import Call
from jsrepl.runtime.session.approvals import ApprovalPolicy, Decision, Reject
from jsrepl.runtime.session.call_ids import create_call_id
from jsrepl.runtime.session.concurrency import ConcurrencyLimits, create_file_limit
from jsrepl.runtime.session.dispatch import Dispatcher
from jsrepl.runtime.session.reentrancy import WaitGraphNode
from jsrepl.runtime.session.stores.errors import StoreError
from jsrepl.runtime.session.telemetry import CellSpan
from jsrepl.runtime.tools.arguments import BadArgumentsError
from jsrepl.runtime.tools.call_result import CallResult
from jsrepl.runtime.tools.values import NotDataError
from jsrepl.runtime.toolsets.toolset import ApprovalRequiredError, PreparedCall, Toolset

_current_call: ContextVar[_OpenCall] = ContextVar("jsrepl_current_call")


def get_current_call() -> Call:
    """Returns the call that the running tool is serving. Raises RuntimeError outside a tool that code called."""
    if call := _current_call.get(None):
        return call.call
    raise RuntimeError("get_current_call() works only inside a tool that a cell has called.")


@dataclasses.dataclass
class _OpenCall:
    """A valid call that has no converted result yet."""

    cell_id: str
    request: HostCall
    name: str
    prepared: PreparedCall
    decision: Decision | None
    result: object = None

    @functools.cached_property
    def call(self) -> Call:
        """The public form. Most calls never need it, and its id takes three hashes."""
        call_id = create_call_id(self.cell_id, self.request)
        return Call(call_id, self.name, self.prepared.args, self.request.name, self.cell_id)


class _NotStartedError(Exception):
    """The call may not start, because it needs approval or its cell's progress is not stored."""


class ToolsetDispatcher(Dispatcher[_OpenCall]):
    """Serves one run of one cell, from its start or resume to its end or pause."""

    def __init__(
        self,
        cell_id: str,
        toolset: Toolset,
        policy: ApprovalPolicy | None,
        decisions: Mapping[str, Decision],
        node: WaitGraphNode,
        save_drafts: Callable[[list[Any]], Operation[None]],
        on_output: Callable[[str], None] | None,
    ) -> None:
        super().__init__()
        self._cell_id = cell_id
        self._toolset = toolset
        self._policy = policy
        self._decisions = decisions
        self._node = node
        self._save_drafts = save_drafts
        self._on_output = on_output
        self.threads = CallThreads()
        self.span: CellSpan | None = None
        # The calls that wait for approval, by id.
        self.pending_calls: dict[str, Call] = {}
        # Set by a failed write. Running calls still end and are kept, but no further call starts.
        self.store_error: StoreError | None = None

    def get_tool_name(self, function: str) -> str | None:
        return self._toolset.get_tool_name(function)

    def validate(self, request: HostCall) -> _OpenCall:
        if (name := self.get_tool_name(request.name)) is None:
            raise BadArgumentsError(f"{request.name} is no longer available.")
        decision = self._decisions.get(create_call_id(self._cell_id, request)) if self._decisions else None
        if isinstance(decision, dict):
            prepared = self._toolset.prepare_edited_call(request.name, decision)
        else:
            prepared = self._toolset.prepare_call(request.name, request.args)
        return _OpenCall(self._cell_id, request, name, prepared, decision)

    def get_concurrency_limits(self, call: _OpenCall) -> ConcurrencyLimits:
        return create_file_limit(call.prepared.path) if call.prepared.path else {}

    def run_stages(self, request: HostCall, call: _OpenCall) -> Operation[CallResult | Suspended]:
        try:
            result = yield from super().run_stages(request, call)
        except _NotStartedError:
            return Suspended.BEFORE_START
        if self.span and isinstance(result, CallResult):
            self.span.end_call(call.call, result)
        return result

    def authorize(self, call: _OpenCall) -> Operation[bool | Suspended]:
        self._node.enter_tool(self)
        decision = call.decision
        if decision is None and self._policy:
            needs_approval = yield from self._policy(call.call)
            if needs_approval is True:
                self.pending_calls[call.call.id] = call.call
                return Suspended.BEFORE_START
            decision = needs_approval or None
        if decision is False or isinstance(decision, Reject):
            message = (decision or Reject()).message
            call.result = CallResult.from_tool_error(call.name, "ToolError", message, call.call.function, ran=False)
            return False
        return True

    def execute(self, call: _OpenCall) -> Operation[None]:
        if self.store_error:
            raise _NotStartedError
        _current_call.set(call)
        if self.span:
            self.span.start_call(call.call)
        try:
            call.result = yield from call.prepared.run(self.threads)
        except ApprovalRequiredError:
            self.pending_calls[call.call.id] = call.call
            raise _NotStartedError from None
        except Exception as error:
            call.result = CallResult.from_exception(call.name, error)

    def convert_result(self, call: _OpenCall) -> Operation[CallResult]:
        yield from ()
        try:
            return call.result if isinstance(call.result, CallResult) else CallResult.from_value(call.result)
        except NotDataError as error:
            return CallResult.from_tool_error(call.name, "ToolError", error.format_tool_message(call.name), ran=True)

    def save_draft(self, records: list[Any], answered_ids: list[int]) -> Operation[None]:
        try:
            yield from self._save_drafts(records)
        except StoreError as error:
            self.store_error = error

    def write_output(self, text: str) -> None:
        if self._on_output:
            self._on_output(text)
