"""Lists the cells of an agent's thread, from the audit records among its checkpoints' writes."""

from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from jsrepl.middleware.compat.graph import unwrap_overwrite
from jsrepl.middleware.compat.partial_reads import skip_messages
from jsrepl.middleware.compat.private_state import DeltaSnapshot
from jsrepl.middleware.storage.chunking_saver import wrap_saver
from jsrepl.runtime.journal.records import JOURNAL, Record
from jsrepl.runtime.operations.driver import Operation, perform, run_async, run_sync
from jsrepl.runtime.session.audit.cell_record import CellRecord, index_cells


def list_cells(agent: Any, config: RunnableConfig) -> list[CellRecord]:
    """Returns every cell that has ended in `config`'s thread, oldest first, including those of subagents and forks.

    Raises ValueError if `agent` has no checkpointer, or `config` has no `thread_id`.
    """
    saver, thread = _get_saver_and_thread(agent, config)
    return run_sync(_index_thread(agent.checkpointer, [*saver.list(thread, predicate=_has_records)]))


async def alist_cells(agent: Any, config: RunnableConfig) -> list[CellRecord]:
    """Does what `list_cells` does, for an async checkpointer."""
    saver, thread = _get_saver_and_thread(agent, config)
    checkpoints = [saved async for saved in saver.alist(thread, predicate=_has_records)]
    return await run_async(_index_thread(agent.checkpointer, checkpoints))


def _get_saver_and_thread(agent: Any, config: RunnableConfig) -> tuple[Any, RunnableConfig]:
    saver, thread_id = getattr(agent, "checkpointer", None), config.get("configurable", {}).get("thread_id")
    if not isinstance(saver, BaseCheckpointSaver):
        raise ValueError("list_cells needs an agent that was created with a checkpointer.")
    if thread_id is None:
        raise ValueError('list_cells needs a config such as {"configurable": {"thread_id": "1"}}.')
    return wrap_saver(skip_messages(saver)), {"configurable": {"thread_id": str(thread_id)}}


def _has_records(saved: CheckpointTuple) -> bool:
    return _has_channel_snapshot(saved) or any(channel == JOURNAL for _, channel, _ in saved.pending_writes or ())


def _has_channel_snapshot(saved: CheckpointTuple) -> bool:
    return JOURNAL in saved.checkpoint["channel_values"]


def _iterate_records(saved: CheckpointTuple) -> Iterator[Record]:
    for _, channel, value in saved.pending_writes or ():
        if channel == JOURNAL:
            is_overwrite, records = unwrap_overwrite(value)
            yield from (records if is_overwrite else value) or ()


def _index_thread(saver: Any, checkpoints: Sequence[CheckpointTuple]) -> Operation[list[CellRecord]]:
    """Returns the cells of `checkpoints`, which are newest first, and whose channel snapshots may be unread."""
    records = [record for saved in checkpoints for record in _iterate_records(saved)]
    # After a prune, the oldest channel snapshot is all that is left of the records before it.
    configs = [saved.config for saved in checkpoints if _has_channel_snapshot(saved)]
    reader = wrap_saver(saver)
    for config in {config["configurable"]["checkpoint_ns"]: config for config in configs}.values():
        if saved := (yield from perform(reader.get_tuple, reader.aget_tuple, config)):
            journal = saved.checkpoint["channel_values"][JOURNAL]
            records += journal.value if isinstance(journal, DeltaSnapshot) else journal
    return sorted(index_cells(records), key=lambda cell: cell.ended_at)
