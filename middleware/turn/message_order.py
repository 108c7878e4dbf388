"""Orders a cell with the other tool calls of its message, which LangGraph starts concurrently on one state.

A cell starts when all the calls before it have ended, and the calls after it start when it has ended. Each sees the
updates of those that it waited for. Calls with no cell between them stay concurrent.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any

from langgraph.channels import DeltaChannel
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from jsrepl.middleware.calls.transcript import find_last_model_message
from jsrepl.middleware.compat.graph import GraphTask, ToolTask, Write, extract_writes
from jsrepl.middleware.storage.state import JOURNAL, StateDraft, drop_private_values
from jsrepl.runtime.journal.records import is_snapshot
from jsrepl.runtime.operations.driver import Operation, perform, wait_for_future


def wait_for_siblings(task: GraphTask, siblings: Iterable[ToolTask]) -> Operation[None]:
    """Waits until `siblings` have ended. If one paused, raises an empty GraphInterrupt, so this task waits too."""
    for sibling in siblings:
        if sibling.running is not None and not sibling.running.done():
            task.add_worker_thread()
            yield from wait_for_future(sibling.running)
        if not sibling.finished:
            raise GraphInterrupt


def run_after_cells(
    tool_name: str, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
) -> Operation[Any]:
    """Runs a tool call of the model after the cells that precede it in its message, on the state that they left."""
    if not _may_follow_cell(tool_name, request):
        return (yield from perform(handler, handler, request))
    task = GraphTask(get_config())
    earlier, own, _ = task.get_siblings()
    cell_ends = [index for index, item in enumerate(earlier, 1) if item.tool_call["name"] == tool_name]
    awaited_count = max(cell_ends, default=0)
    draft = StateDraft(task.channels, request.state)
    yield from _apply_siblings(task, draft, earlier[:awaited_count])
    if draft.carried:  # Each call passes these values on to the next, so the calls cannot be concurrent.
        yield from _apply_siblings(task, draft, earlier[awaited_count:])
    carried = draft.carried
    draft.adopt_carried()

    task.redirect_reads(draft.channels)
    output = yield from perform(handler, handler, request.override(state=drop_private_values(draft.values)))

    commands = [part for part in (output if isinstance(output, list) else [output]) if isinstance(part, Command)]
    returned = [write for command in commands if not command.graph for write in extract_writes(command)]
    if updates := [(key, value) for key, value in (*own.writes, *returned) if key in carried]:
        draft.apply_external(updates)  # The carried values are written later, and would otherwise undo these.
        task.send(draft.build_carried_writes({key: draft.build_replacement(key) for key in carried}))
    preserve_write_order(task, returned)
    return output


def _may_follow_cell(tool_name: str, request: ToolCallRequest) -> bool:
    messages = request.state["messages"]
    if request.tool_call["name"] == tool_name or (index := find_last_model_message(messages)) is None:
        return False
    return any(call["name"] == tool_name for call in messages[index].tool_calls[:-1])


def _apply_siblings(task: GraphTask, draft: StateDraft, siblings: Sequence[ToolTask]) -> Operation[None]:
    yield from wait_for_siblings(task, siblings)
    for sibling in siblings:
        draft.apply_external(sibling.writes)


def preserve_write_order(task: GraphTask, unsent: Sequence[Write] = ()) -> None:
    """Forces a snapshot of each delta channel in which two calls of the message changed the same entry.

    Such a channel is otherwise rebuilt from their writes, which some checkpointers return in any order. `unsent` are
    the running task's updates that the graph does not have yet. The journal's channel needs one only if several calls
    wrote to it, and one of them compacted.
    """
    earlier, own, _ = task.get_siblings()
    writes_by_call = [*(list(item.writes) for item in earlier), [*own.writes, *unsent]]
    additions = [value for key, value in chain(*writes_by_call) if key == JOURNAL and isinstance(value, list)]
    # The journal's reducer orders records by their parents, and a `base` has none.
    if len(additions) > 1 and any(map(is_snapshot, chain(*additions))):
        task.force_snapshots([JOURNAL])
    changed: set[tuple[str, object]] = set()
    for writes in writes_by_call:
        entries = {
            (key, entry)
            for key, value in writes
            if key not in ("messages", JOURNAL) and isinstance(task.channels.get(key), DeltaChannel)
            for entry in (value if isinstance(value, dict) else [None])
        }
        task.force_snapshots({key for key, _ in entries & changed})
        changed |= entries
