"""`Session`: runs, pauses, resumes and cancels cells, one at a time. Its methods are operations.

    idle --run_cell--> running --> idle
                        |   ^
                        v   | resume_cell
                        paused --cancel_cell, or run_cell--> rolled back

Invariants:
1. A decision is stored before it is acted on, and an outcome before any callback of the user's runs.
2. Pending notes and approvals are part of the state, so they survive `to_json` and a restart.
3. A decision is keyed by the call's stable id.
4. When the caller does not receive a cell's result, the next result lists that cell's calls.
"""

import contextlib
import copy
import dataclasses
import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from jsrepl.runtime.cells import history
from jsrepl.runtime.cells.evaluator import Evaluator, unwrap_value
from jsrepl.runtime.cells.outcome import Outcome
from jsrepl.runtime.cells.worker_cache import WorkerCache
from jsrepl.runtime.discovery.instructions import build_instructions
from jsrepl.runtime.discovery.listing import build_tool_listing
from jsrepl.runtime.host import HostApi
from jsrepl.runtime.journal.records import Record, get_head_id
from jsrepl.runtime.limits import Limits
from jsrepl.runtime.operations.driver import Operation, run_sync
from jsrepl.runtime.operations.semaphore import FifoSemaphore
from jsrepl.runtime.result import Call, CellError, CellResult
from jsrepl.runtime.session.approvals import ApprovalPolicy, Decision, Reviewer, check_decisions, format_edit_note
from jsrepl.runtime.session.audit.writing import AuditEntry
from jsrepl.runtime.session.call_ids import create_call_id
from jsrepl.runtime.session.delivery import DeliveryTracker
from jsrepl.runtime.session.options import ReplOptions
from jsrepl.runtime.session.reentrancy import WaitGraphNode
from jsrepl.runtime.session.state import PendingState, SessionState
from jsrepl.runtime.session.stores.errors import StoreError
from jsrepl.runtime.session.telemetry import start_cell_span
from jsrepl.runtime.session.toolset_dispatcher import ToolsetDispatcher
from jsrepl.runtime.tools import exact_json
from jsrepl.runtime.tools.arguments import BadArgumentsError
from jsrepl.runtime.toolsets.inputs import InputsToolset
from jsrepl.runtime.toolsets.toolset import Toolset

_MAX_EDIT_CHARS = 300
# The id of a cell that binds inputs. It is not the caller's, so it has no audit record and no span.
_INPUTS_CELL_ID = "inputs"


@dataclasses.dataclass
class CellOptions:
    """What one call of `run_cell` or `resume_cell` may set."""

    # Replace the session's limits.
    limits: Limits | None = None
    # The name of a variable to bind the cell's value to.
    store_as: str | None = None
    on_output: Callable[[str], None] | None = None
    # Replaces the session's policy.
    approval_policy: ApprovalPolicy | None = None
    # Decides pending calls instead of the caller, so that the cell always runs to its end.
    reviewer: Reviewer | None = None
    # Whether `resume_cell` may leave pending calls undecided. They are dispatched again, so they pause again.
    allow_undecided: bool = False
    # What becomes of calls that repeat a failed cell's: True reuses their results, and False makes them again.
    reuse_calls: bool | None = None


_DEFAULTS = CellOptions()


class Session:
    """A conversation's cells. `toolset` and `approval_policy` may be replaced between cells.

    With `keep_values`, each result's `value` can be read. With `confirms_delivery`, a reply counts as delivered only
    once this object runs another cell or `confirm_delivery`, so a crash before that leaves the cell's calls guarded.
    """

    def __init__(
        self,
        options: ReplOptions,
        toolset: Toolset,
        approval_policy: ApprovalPolicy | None = None,
        *,
        state: SessionState | None = None,
        keep_values: bool = False,
        confirms_delivery: bool = False,
    ) -> None:
        self.options = options
        self.toolset = toolset
        self.approval_policy = approval_policy
        self.state = state or SessionState()
        self._keep_values = keep_values
        self._workers = WorkerCache(options.limits, options.engine)
        self._delivery = DeliveryTracker(
            self.state,
            self._workers,
            needs_confirmation=confirms_delivery and self.state.is_stored,
            # A session that keeps values returns its results directly.
            accepts_reports=not keep_values,
        )
        self._mutex = FifoSemaphore()
        self._node = WaitGraphNode()
        self._is_closed = False

    def build_prompt(self) -> str:
        """Returns the instructions for a model, and the signatures or the index of the tools."""
        options, toolset = self.options, self.toolset
        text = build_instructions(
            options.limits,
            builtins=toolset.declarations,
            modules=options.modules,
            has_tools=bool(toolset.specs),
            max_ptc_calls=options.max_ptc_calls,
        )
        return "\n\n".join(filter(None, [text, build_tool_listing(toolset.specs, max_chars=options.max_prompt_chars)]))

    def run_cell(
        self, code: str, cell_options: CellOptions = _DEFAULTS, inputs: Mapping[str, object] | None = None
    ) -> Operation[CellResult]:
        """Binds `inputs`, and runs `code` until it ends or pauses. An unfinished cell is cancelled first.

        Raises TypeError or ValueError immediately if an argument is invalid.
        """
        if not isinstance(code, str):
            raise TypeError(f"code must be a string; got {type(code).__name__}")
        if not isinstance(cell_options.reuse_calls, bool | None):
            raise TypeError(f"reuse_calls must be True, False or None; got {cell_options.reuse_calls!r}")
        bindings = None if inputs is None else InputsToolset(inputs)
        return self.run_exclusively(self._run_cell(code, cell_options, bindings))

    def resume_cell(
        self, decisions: Mapping[str, Decision], cell_options: CellOptions = _DEFAULTS
    ) -> Operation[CellResult]:
        """Applies one decision per pending call, and continues the unfinished cell until it ends or pauses again."""
        return self.run_exclusively(self._resume_cell(decisions, cell_options))

    def cancel_cell(self, reason: str) -> Operation[CellResult]:
        """Rolls the unfinished cell back. The result is a `Cancelled` error that lists the cell's calls."""
        return self.run_exclusively(self._cancel_cell(reason))

    def close(self) -> None:
        """Ends the session's worker, now or when the running cell is done."""
        self._is_closed = True
        self._workers.release(self.state.journal)
        self.toolset.close()

    def to_json(self) -> str:
        """Returns the state as a document, compacted if replay would cost more. It never waits for a cell."""
        self.refresh_state()
        journal = [*self.state.journal]
        snapshot = run_sync(self._workers.compact(journal, is_export=True))
        return self.state.to_json(snapshot, get_head_id(journal))

    def store_snapshot(self) -> None:
        """Compacts the stored journal, if that is due. It does nothing if the session is busy or the store fails."""

        def store(records: list[Record], head: str) -> Operation[None]:
            if get_head_id(self.state.journal) == head:
                self._delivery.commit_snapshot(records)
                yield from self.state.save()

        with self._mutex.try_acquire() as is_acquired:
            journal = self.state.journal
            # Before the store's lock is taken, because other processes wait while it is held.
            if is_acquired and (records := run_sync(self._workers.compact(journal))):
                with contextlib.suppress(StoreError):
                    run_sync(self._run_locked(store(records, get_head_id(journal)), for_snapshot=True))
                if get_head_id(self.state.journal) != records[-1]["id"]:
                    self._workers.release(records)

    def get_pending_calls(self) -> list[Call]:
        """Returns the calls that wait for a decision, as the store has them now."""
        self.refresh_state()
        return copy.deepcopy([*self.state.pending.calls])

    def has_unfinished_cell(self) -> bool:
        """Returns whether a cell is paused, or was interrupted by a crash."""
        self.refresh_state()
        return history.read_unfinished_head(self.state.journal) is not None

    def refresh_state(self) -> None:
        """Loads what other processes have stored, unless a cell is running here."""
        with self._mutex.try_acquire() as is_acquired:
            if is_acquired:
                self.state.refresh()

    def report_undelivered(self, result: CellResult) -> Operation[None]:
        """Makes the next result list the calls of `result`'s cell, because `result` may not have reached the model."""

        def record() -> Operation[None]:
            self._delivery.record_reported_loss(result)
            yield from self.state.save()

        return self.run_exclusively(record())

    def confirm_delivery(self) -> Operation[None]:
        """Stores that the last reply of this object was delivered."""

        def confirm() -> Operation[None]:
            if self.state.pending.unconfirmed is self._delivery.own_unconfirmed:
                self._delivery.resolve_unconfirmed()
            yield from self.state.save()

        if self._delivery.own_unconfirmed:
            yield from self.run_exclusively(confirm())

    def run_exclusively[T](self, operation: Operation[T]) -> Operation[T]:
        """Runs `operation` after earlier ones have ended, holding the session's lock in its store."""
        return self._node.guard_against_cycles(self._mutex.run_when_admitted(self._run_locked(operation)))

    def _run_locked[T](self, operation: Operation[T], *, for_snapshot: bool = False) -> Operation[T]:
        """Runs `operation`. If it raises after a cell has run, the next result has a note about that cell."""
        try:
            yield from self.state.acquire(for_snapshot=for_snapshot)
            value = yield from operation
            yield from self.state.release()
            return value
        except BaseException as error:
            cleanup = self._save_and_release(should_save=self._delivery.record_loss_in_transit())
            # A generator that is being closed cannot yield.
            run_sync(cleanup) if isinstance(error, GeneratorExit) else (yield from cleanup)
            raise
        finally:
            self._delivery.in_transit = None
            # A `close` during the cell found its worker in use.
            if self._is_closed:
                self.close()

    def _save_and_release(self, *, should_save: bool) -> Operation[None]:
        try:
            # If this write fails, the stored drafts still give a true list of calls, and the first error says more.
            with contextlib.suppress(StoreError):
                if should_save:
                    yield from self.state.save()
        finally:
            yield from self.state.release()

    def _check_open(self) -> None:
        if self._is_closed:
            raise RuntimeError("This session is closed. ReplSession.from_json(session.to_json()) continues it.")

    def _run_cell(self, code: str, cell_options: CellOptions, inputs: InputsToolset | None) -> Operation[CellResult]:
        self._check_open()
        if self.state.pending.unconfirmed:
            self._delivery.resolve_unconfirmed()
        if self.state.pending.calls or self.state.pending.decisions:
            # Cancelled here, so that the store never has the calls of one cell pending beside the drafts of another.
            yield from self._cancel_cell("A new cell was started.")
            self._delivery.record_loss_in_transit()
        if inputs and inputs.names:
            # A cell of their own binds the inputs, so they are journalled as any result is.
            api = self.options.create_host_api(
                (*self.toolset.functions, *inputs.functions), self.toolset.specs, inputs.functions, durable=False
            )
            bound = yield from self._advance(inputs.binding_code, _DEFAULTS, inputs, api)
            if bound.error:
                error = CellError(bound.error.type, f"The inputs could not be bound. {bound.error.message}")
                return dataclasses.replace(bound, error=error)
            self._delivery.in_transit = None
            self.state.commit([], PendingState(bound.notes))
        result = yield from self._advance(code, cell_options, self.toolset, self._create_api())
        return (yield from self._review_pauses(result, cell_options))

    def _resume_cell(self, decisions: Mapping[str, Decision], cell_options: CellOptions) -> Operation[CellResult]:
        self._check_unfinished("resume")
        return (yield from self._review_pauses((yield from self._apply(decisions, cell_options)), cell_options))

    def _cancel_cell(self, reason: str) -> Operation[CellResult]:
        self._check_unfinished("cancel")
        evaluator = self._create_evaluator(_DEFAULTS)
        outcome = yield from evaluator.cancel(self.state.journal, reason, read_only=self.toolset.read_only)
        result = self._commit(outcome, evaluator, [])
        yield from self.state.save()
        return result

    def _check_unfinished(self, action: str) -> None:
        self._check_open()
        if history.read_unfinished_head(self.state.journal) is None:
            raise RuntimeError(f"There is no paused or interrupted cell to {action}. It may have ended already.")

    def _review_pauses(self, result: CellResult, cell_options: CellOptions) -> Operation[CellResult]:
        while result.pending_calls and cell_options.reviewer:
            try:
                decisions = yield from cell_options.reviewer(result.pending_calls)
            except GeneratorExit:
                raise
            except BaseException:
                yield from self._cancel_cell("Its approval was cancelled.")
                raise
            result = yield from self._apply(decisions, cell_options)
        return result

    def _apply(self, decisions: Mapping[str, Decision], cell_options: CellOptions) -> Operation[CellResult]:
        """Stores `decisions`, and continues the unfinished cell."""
        pending = self.state.pending
        reviewed = [call for call in pending.calls if not cell_options.allow_undecided or call.id in decisions]
        check_decisions(decisions, reviewed)
        decided, edits = {**pending.decisions, **decisions}, [*pending.edits]
        for call in reviewed:
            if isinstance(arguments := decided[call.id], dict):
                decided[call.id] = self._check_edit(call, arguments)
                text = exact_json.format_for_display(exact_json.dumps(decided[call.id], spaced=True))
                edits.append(f"{call.function} ran as {call.name} {text[:_MAX_EDIT_CHARS]}")
        self.state.commit([], PendingState(pending.notes, (), decided, edits))
        try:
            yield from self.state.save()
        except StoreError:
            self.state.commit([], pending)
            raise
        return (yield from self._advance(None, cell_options, self.toolset, self._create_api()))

    def _check_edit(self, call: Call, arguments: dict[str, Any]) -> dict[str, Any]:
        """Returns `arguments` as they are stored. Raises ValueError if the tool would refuse them."""
        try:
            stored: dict[str, Any] = exact_json.loads(exact_json.dumps(arguments))
            self.toolset.prepare_edited_call(call.function, stored)
        except (BadArgumentsError, ValueError) as error:
            raise ValueError(f"The edited arguments of {call.id} are invalid, so nothing ran: {error}") from None
        return stored

    def _create_api(self) -> HostApi:
        toolset = self.toolset
        return self.options.create_host_api(toolset.functions, toolset.specs, toolset.read_only, durable=True)

    def _create_evaluator(self, cell_options: CellOptions) -> Evaluator:
        return Evaluator(
            cell_options.limits or self.options.limits,
            self.options.engine,
            keep_values=cell_options.store_as or self._keep_values,
            on_interrupt=self._commit_interrupted,
            on_snapshot=self.store_snapshot if self.state.is_stored else None,
        )

    def _advance(
        self, code: str | None, cell_options: CellOptions, toolset: Toolset, api: HostApi
    ) -> Operation[CellResult]:
        """Starts `code`, or resumes the unfinished cell if that is None, and commits the outcome."""
        state, evaluator = self.state, self._create_evaluator(cell_options)
        cell_id, policy, span = _INPUTS_CELL_ID, None, None
        if toolset is self.toolset:
            cell_id = history.get_unfinished_cell_id(state.journal) if code is None else os.urandom(16).hex()
            policy, span = cell_options.approval_policy or self.approval_policy, start_cell_span(cell_id, code)
        dispatcher = self._node.running_cell = ToolsetDispatcher(
            cell_id, toolset, policy, state.pending.decisions, self._node, self._save_drafts, cell_options.on_output
        )
        dispatcher.span = span
        dispatcher.keep_deferred_draft = None if state.is_stored else state.keep_deferred_draft
        try:
            if code is None:
                outcome = yield from evaluator.resume(state.journal, api, dispatcher)
            else:
                outcome = yield from evaluator.run(
                    state.journal, code, api, dispatcher, cell_id, cell_options.reuse_calls
                )
        except BaseException:
            if span:
                span.end(None)
            raise
        finally:
            self._node.running_cell = None
            dispatcher.threads.close()
            toolset.cancel_calls()
        suspended_ids = [create_call_id(cell_id, request) for request in outcome.suspended]
        pending_calls = [call for call_id in suspended_ids if (call := dispatcher.pending_calls.get(call_id))]
        result = self._commit(outcome, evaluator, pending_calls)
        if span:
            span.end(result)
        if dispatcher.store_error and outcome.result is None:
            with contextlib.suppress(StoreError):
                yield from state.save()
            dispatcher.store_error.add_note("The cell is paused with nothing lost. resume_cell() continues it.")
            raise dispatcher.store_error
        yield from state.save()
        if outcome.remaining_output:
            dispatcher.write_output(outcome.remaining_output)
        return result

    def _save_drafts(self, records: list[Record]) -> Operation[None]:
        self.state.add_drafts(records)
        return self.state.save()

    def _commit(self, outcome: Outcome, evaluator: Evaluator, pending_calls: list[Call]) -> CellResult:
        """Stores `outcome`, and returns its result with the pending notes added."""
        state, result = self.state, outcome.result
        pending = state.pending
        if result:
            result.notes[:0] = pending.notes
            if pending.edits:
                result.notes.append(format_edit_note(pending.edits))
        ended = [
            AuditEntry(
                item.trace, item.trace.start["id"], item.result.reply, pending.decisions, self.toolset.get_tool_name
            )
            for item in (outcome.displaced, outcome)
            if item and item.trace and item.result and item.trace.start["id"] != _INPUTS_CELL_ID
        ]
        if result is None:
            state.commit(outcome.records, dataclasses.replace(pending, calls=pending_calls), ended)
            return CellResult(pending_calls=copy.deepcopy(pending_calls))
        self._delivery.commit_outcome(outcome, ended, self.toolset.read_only)
        if result.error is None and self._keep_values:
            result.fetch_value = partial(self._read_value, state.journal, len(state.journal), evaluator)
        return result

    def _commit_interrupted(self, outcome: Outcome) -> None:
        if outcome.result:
            self._commit(outcome, self._create_evaluator(_DEFAULTS), [])

    def _read_value(self, journal: list[Record], record_count: int, evaluator: Evaluator) -> Any:
        """Returns the value of the cell that ended when `journal` had `record_count` records."""

        def read(*, holds_mutex: bool) -> Operation[Any]:
            is_current = self.state.journal is journal and len(journal) == record_count
            is_latest = holds_mutex and is_current and not self._is_closed
            # An earlier value is read in a replay of its own.
            value, records = yield from evaluator.read_value(journal if is_latest else journal[:record_count])
            if is_latest:
                self.state.commit(records, self.state.pending)
            else:
                evaluator.workers.release(records)
            return value

        is_busy = bool(self._mutex.holders)
        return unwrap_value(
            run_sync(read(holds_mutex=False) if is_busy else self._mutex.run_when_admitted(read(holds_mutex=True)))
        )
