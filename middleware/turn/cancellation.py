"""Finalizes cells that were paused, cancelled or killed, and never resumed.

Such a cell is rolled back before the next model call. What its calls did is kept, and the model is told.
"""

from collections.abc import Sequence

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from jsrepl.middleware.calls.hooks import index_results_by_id
from jsrepl.middleware.calls.transcript import find_last_model_message
from jsrepl.middleware.compat.graph import GraphTask
from jsrepl.middleware.settings import Settings
from jsrepl.middleware.storage.cell_progress import CellProgress
from jsrepl.middleware.storage.message_log import expect_new_message, open_log
from jsrepl.middleware.storage.state import StateDraft
from jsrepl.middleware.turn.history_loss import refuse_shallow_checkpointer
from jsrepl.middleware.turn.outcomes import cancel_cell, create_cancelled_reply, finish_cell
from jsrepl.middleware.turn.reply import is_cell_reply
from jsrepl.runtime.journal.records import read_field
from jsrepl.runtime.operations.driver import Operation

_SUPERSEDED = "A new message arrived while the cell was waiting for approval."
_INTERRUPTED = "The run was interrupted before the cell's result was stored."
_NO_RESULT = "This cell did not finish. Variables are as they were before it."


def settle_unfinished_cells(settings: Settings, task: GraphTask, draft: StateDraft) -> Operation[list[ToolMessage]]:
    """Returns replies for the js_eval calls of the model's last message that have none, or only another's error.

    It runs before each model call. The cells' updates of state go into `draft`.
    """
    refuse_shallow_checkpointer(settings, task)
    messages = draft.values["messages"]
    position = find_last_model_message(messages)
    replies = [] if position is None else (yield from _settle_message(settings, task, draft, messages[position:]))
    expect_new_message(task)
    return replies


def _settle_message(
    settings: Settings, task: GraphTask, draft: StateDraft, messages: Sequence[AnyMessage]
) -> Operation[list[ToolMessage]]:
    request, results = messages[0], index_results_by_id(messages)
    assert isinstance(request, AIMessage)
    eval_ids = [call["id"] or "" for call in request.tool_calls if call["name"] == settings.tool_name]
    unsettled = [
        identifier for identifier in eval_ids if identifier not in results or _is_foreign_error(results[identifier])
    ]
    if not unsettled:
        return []
    log = yield from open_log(task, request, settings.tool_name, any_branch=True)
    replies = []
    for eval_id in unsettled:
        reply = yield from _settle_cell(settings, draft, eval_id, log.get_progress(eval_id))
        if eval_id not in results:
            reply = reply or create_cancelled_reply(settings, eval_id, _NO_RESULT)
        if reply:
            message_id = results[eval_id].id if eval_id in results else f"{request.id}-{eval_id}"
            replies.append(reply.model_copy(update={"id": message_id}))
    yield from log.release(task)
    return replies


def _is_foreign_error(result: ToolMessage) -> bool:
    """Returns whether other middleware produced this error, in which case it does not say what the cell did."""
    return result.status == "error" and not is_cell_reply(result)


def _settle_cell(
    settings: Settings, draft: StateDraft, eval_id: str, progress: CellProgress
) -> Operation[ToolMessage | None]:
    """Returns the reply of an unfinished cell, or None if it changed nothing."""
    completion = progress.completion
    if completion and completion.head == draft.head and not _is_foreign_error(completion.reply):
        draft.write(completion.writes)
        draft.adopt_carried()
        return completion.reply
    if not (progress.start and progress.records):
        return None
    head, ids = progress.start.head, ["", *(read_field(record, "id") for record in draft.journal)]
    if head not in ids:
        return None
    draft.write(progress.writes)
    reason = f"The cell was stopped by {progress.error}" if progress.error else _INTERRUPTED
    earlier = draft.journal[: ids.index(head)]
    outcome = yield from cancel_cell(settings, earlier, progress, _SUPERSEDED if progress.is_waiting else reason)
    if head != draft.head:  # A later cell has run, and these records would undo it.
        outcome.records = []
    return (yield from finish_cell(settings, draft, eval_id, outcome, progress))


def insert_replies(messages: Sequence[AnyMessage], replies: Sequence[ToolMessage]) -> list[AnyMessage]:
    """Returns the messages, with these replies right after the model's last message, instead of any others to those
    calls.
    """
    start = (find_last_model_message(messages) or 0) + 1
    if start > len(messages) or not isinstance(messages[start - 1], AIMessage):
        return list(messages)  # A summary has taken that message's place.
    by_id = index_results_by_id(replies)
    rest = [
        by_id.pop(message.tool_call_id, message) if isinstance(message, ToolMessage) else message
        for message in messages[start:]
    ]
    return [*messages[:start], *by_id.values(), *rest]
