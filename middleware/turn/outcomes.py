"""Stores the records and builds the reply of a cell that ended or was cancelled."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.messages import ToolMessage

from jsrepl.middleware.calls.call_tracker import CallTracker
from jsrepl.middleware.settings import Settings
from jsrepl.middleware.storage.cell_progress import CellProgress
from jsrepl.middleware.storage.state import JOURNAL, StateDraft
from jsrepl.middleware.turn.reply import build_reply_message
from jsrepl.runtime.cells import history
from jsrepl.runtime.cells.call_log import RUNNING, WAITING
from jsrepl.runtime.cells.outcome import Outcome
from jsrepl.runtime.journal.records import Record, extend_journal, is_snapshot
from jsrepl.runtime.operations.driver import Operation, compute
from jsrepl.runtime.result import CellError, CellResult
from jsrepl.runtime.session.approvals import format_edit_note
from jsrepl.runtime.session.audit.writing import AuditEntry
from jsrepl.runtime.tools.call_result import CallResult

_RESULT_LOST = CallResult.from_error(
    "ToolError", "The call ran, but its cell was interrupted before the result was ready.", ran=True
)


def build_cell_journal(earlier: list[Record], records: Sequence[Record]) -> list[Record]:
    """Returns the journal that a cell works on, given that of the state and the cell's own records."""
    return extend_journal(earlier, records) if records else earlier


def cancel_cell(settings: Settings, earlier: list[Record], progress: CellProgress, reason: str) -> Operation[Outcome]:
    """Rolls an unfinished cell back. The outcome has a result that lists its calls, and all its records."""
    known: dict[int, Any] = dict.fromkeys(progress.calls, RUNNING) | dict.fromkeys(progress.unstarted, WAITING)
    # Such a call's updates of state are kept. Its result has yet to pass the hooks that may redact it.
    known |= {
        number: _RESULT_LOST for number, call in progress.calls.items() if call.facts.get("outcome") == "succeeded"
    }
    outcome = yield from settings.evaluator.cancel(
        build_cell_journal(earlier, progress.records), reason, known | progress.results
    )
    outcome.records[:0] = progress.records
    return outcome


def finish_cell(
    settings: Settings,
    draft: StateDraft,
    eval_id: str,
    outcome: Outcome,
    reviews: CellProgress | CallTracker,
    get_tool_name: Callable[[str], str | None] = lambda _: None,
) -> Operation[ToolMessage]:
    """Adds a cell's records and its audit record to the state's journal, and returns its reply.

    If variables last for one call, only the cell's list of calls stays in the journal.
    """
    assert outcome.result
    records = outcome.records
    if settings.mode == "call" and records:
        settings.evaluator.workers.release(records)
        records = history.drop_variables(draft.journal, records)
    elif settings.mode == "thread" and not (records or draft.journal):
        # A journal that has been written to and is still empty would look as if the checkpointer had lost it.
        records = [history.create_stop_record("", {})]
    if reviews.edits:
        outcome.result.notes.append(format_edit_note(reviews.edits))
    if trace := outcome.trace:
        records = _insert_dropped_blobs(records, trace.added_blobs)
        entry = AuditEntry(trace, eval_id, outcome.result.reply, reviews.decisions, get_tool_name)
        create_audit = functools.partial(entry.create_record, itertools.chain(draft.journal, records))
        records = [(yield from compute(trace.estimate_size() // 20, create_audit)), *records]
    if records:
        draft.write([(JOURNAL, records)])
    return build_reply_message(outcome.result, eval_id, settings.tool_name)


def _insert_dropped_blobs(records: list[Record], blobs: Sequence[Record]) -> list[Record]:
    """Returns `records` with those of `blobs` that a snapshot among them has dropped, placed just before it.

    They then stay among the checkpoint's writes, where `list_cells` finds them, and out of the journal. Embedding them
    in the audit record would serialize and compress them all again, holding the GIL.
    """
    index = next((index for index, record in enumerate(records) if is_snapshot(record)), None)
    if index is None:
        return records
    stored_ids = {record["id"] for record in records}
    return [*records[:index], *(blob for blob in blobs if blob["id"] not in stored_ids), *records[index:]]


def create_cancelled_reply(settings: Settings, eval_id: str, reason: str) -> ToolMessage:
    """Returns the reply for a cell that changed nothing."""
    return build_reply_message(
        CellResult(error=CellError("Cancelled", reason), rolled_back=True), eval_id, settings.tool_name
    )
