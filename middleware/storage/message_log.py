"""The log of the cells of one model message, kept in the agent's own checkpointer.

LangGraph stores a task's writes only when the task ends, so this is what lets any replica continue a cell that was
paused, cancelled or killed. The log has a checkpoint namespace of its own, as a subgraph does. Each `write` adds a
batch of entries to the namespace's first checkpoint as one pending write, and nothing is written twice.

No checkpoint is `put` twice, since a checkpointer may then discard its pending writes. To change whether the log may be
pruned, we add an empty checkpoint with other `parents`.

A batch names the batch before it, and its branch: the checkpoint of the agent's that its step began at. So forks of
a step share what came before them, and each has its own future.
"""

import asyncio
import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple, empty_checkpoint

from jsrepl.middleware.compat.graph import GraphTask
from jsrepl.middleware.storage.cell_progress import CellProgress, LogEntry
from jsrepl.middleware.storage.pause_format import (
    LOG_CHANNEL,
    PAUSE_FORMAT,
    EntryCodec,
    check_format,
    convert_format_1_pause,
)
from jsrepl.middleware.storage.state import drop_untracked_writes
from jsrepl.runtime.operations.driver import Operation, perform, perform_on_any_thread
from jsrepl.runtime.operations.semaphore import FifoSemaphore
from jsrepl.runtime.session.call_ids import compute_uuid_digest

# Followed by the checkpoint's index in its namespace.
_CHECKPOINT_ID_PREFIX = "1e000000-0000-6000-8000-"
_FIRST_CHECKPOINT_ID = f"{_CHECKPOINT_ID_PREFIX}{0:012x}"
_LOG, _HAS_NEW_MESSAGE = "log", "model has spoken"


def open_log(task: GraphTask, message: AIMessage, tool_name: str, *, any_branch: bool = False) -> Operation[MessageLog]:
    """Returns the message's log, as this branch of the conversation sees it. It is read at most once in a run.

    A branch that has written nothing continues from the latest one that has. If that one completed its step, this is a
    replay, and continues only from the last pause, unless `any_branch`. Raises for a log that a later release wrote.
    """
    run_cache = task.run_cache
    log: MessageLog | None = run_cache.get(_LOG)
    if log is None or log.message_id != message.id:
        log = MessageLog(message.id)
        if _HAS_NEW_MESSAGE not in run_cache and task.saver is not None:
            eval_ids = [call["id"] or "" for call in message.tool_calls if call["name"] == tool_name]
            yield from log.read(task, eval_ids, any_branch)
        run_cache[_LOG] = log
    return log


def expect_new_message(task: GraphTask) -> None:
    """Records that the model is about to respond in this run. Its message has no log yet, so none is read."""
    task.run_cache[_HAS_NEW_MESSAGE] = True


class MessageLog:
    """Entries take effect immediately in this run, and for other runs once `write` returns. It is thread-safe."""

    def __init__(self, message_id: str | None) -> None:
        self.message_id = message_id
        self._cells: dict[str, CellProgress] = {}
        self._lock = threading.Lock()
        self._write_mutex = FifoSemaphore()
        self._codec = EntryCodec()
        self._unwritten: list[LogEntry] = []
        self._unconfirmed: list[dict[str, Any]] = []  # Of a write that failed, to go with the next.
        self._last_batch: str | None = None
        self._batches = 0
        self._checkpoint_count = 0
        self._parents: Mapping[str, str] | None = None  # As stored on the latest checkpoint.
        self._is_held = False
        # Set by this run's first write: where batches go, and how the UUIDs of its batches begin.
        self._target: RunnableConfig | None = None
        self._id_prefix = ""

    @property
    def is_stored(self) -> bool:
        """Whether a later run would find some of it."""
        return self._parents is not None or self._is_held

    def get_progress(self, eval_id: str) -> CellProgress:
        """Returns how far this js_eval call has come. Read it, and change it only with `add`."""
        return self._cells.setdefault(eval_id, CellProgress())

    def add(self, entry: LogEntry) -> None:
        """Takes an entry into the cell's progress, and queues it for the next `write`."""
        with self._lock:
            self._apply(entry)
            self._unwritten.append(entry)

    def _apply(self, entry: LogEntry) -> None:
        if entry.start:
            self._cells[entry.eval_id] = CellProgress(entry.start)
        self.get_progress(entry.eval_id).apply(entry)

    def write(self, task: GraphTask, *, hold: bool = False) -> Operation[None]:
        """Stores the queued entries as one batch, or raises the checkpointer's error and keeps them queued.

        `hold` keeps the log from being pruned until `release`, whatever becomes of the step's checkpoint.
        """
        self._is_held |= hold
        if task.saver is not None:
            yield from self._write_mutex.run_when_admitted(self._write(task, task.saver))

    def _write(self, task: GraphTask, saver: BaseCheckpointSaver[Any]) -> Operation[None]:
        if self._target is None:
            # LangGraph saves in the background. Until the model's message is stored, no restart looks for its log.
            for saving in task.get_pending_saves():
                yield from _wait_for_save(saving)
            self._id_prefix = str(uuid.uuid4())[:-12]
            self._target = _build_config(
                task, _build_namespace(task, self.message_id), checkpoint_id=_FIRST_CHECKPOINT_ID
            )
        if self._parents is None or self._is_held:
            yield from self._put_checkpoint(task, saver, {} if self._is_held else {"": task.get_root_checkpoint_id()})
        with self._lock:
            entries, self._unwritten = self._unwritten, []
        self._unconfirmed += [
            self._codec.dump(entry, drop_untracked_writes(task.channels, entry.writes)) for entry in entries
        ]
        if not self._unconfirmed:
            return
        self._batches += 1
        batch = {"n": self._batches, "after": self._last_batch, "branch": task.checkpoint_id}
        batch_id = f"{self._id_prefix}{self._batches:012x}"
        writes = [(LOG_CHANNEL, {**batch, "entries": list(self._unconfirmed)})]
        # LangGraph itself calls a checkpointer from its background threads, and Ctrl-C never reaches a tool's thread.
        yield from perform_on_any_thread(saver.put_writes, saver.aput_writes, self._target, writes, batch_id)
        self._last_batch, self._unconfirmed = batch_id, []

    def release(self, task: GraphTask) -> Operation[None]:
        """Lets a held log be pruned, once the conversation has moved past the step that is running."""
        if self._is_held and task.saver is not None:
            self._is_held = False
            yield from self._put_checkpoint(task, task.saver, {"": task.get_root_checkpoint_id()})

    def _put_checkpoint(
        self, task: GraphTask, saver: BaseCheckpointSaver[Any], parents: Mapping[str, str]
    ) -> Operation[None]:
        """Adds a checkpoint. `prune` deletes a namespace along with the root checkpoint in its latest `parents`."""
        if parents == self._parents:
            return
        checkpoint = empty_checkpoint()
        checkpoint["id"] = f"{_CHECKPOINT_ID_PREFIX}{self._checkpoint_count:012x}"
        config = _build_config(task, _build_namespace(task, self.message_id))
        metadata: dict[str, Any] = {"source": "update", "step": self._checkpoint_count, "parents": parents}
        if self._checkpoint_count:
            # This declares a delta channel whose snapshot is in the first checkpoint, which `prune` then has to keep.
            config["configurable"]["checkpoint_id"] = _FIRST_CHECKPOINT_ID
            metadata["counters_since_delta_snapshot"] = {LOG_CHANNEL: (1, 1)}
        else:
            checkpoint["channel_values"][LOG_CHANNEL] = {"v": PAUSE_FORMAT}
            checkpoint["channel_versions"][LOG_CHANNEL] = saver.get_next_version(None, None)
        yield from perform(saver.put, saver.aput, config, checkpoint, metadata, checkpoint["channel_versions"])
        self._checkpoint_count += 1
        self._parents = parents

    def read(self, task: GraphTask, eval_ids: Sequence[str], any_branch: bool) -> Operation[None]:
        """Fills a new log from the checkpointer. See `open_log`."""
        saver = task.saver
        assert saver is not None
        namespace = _build_namespace(task, self.message_id)
        saved = yield from perform(saver.get_tuple, saver.aget_tuple, _build_config(task, namespace))
        batches = {}
        if saved is not None:
            self._parents = saved.metadata.get("parents", {})
            self._checkpoint_count = int(saved.checkpoint["id"].removeprefix(_CHECKPOINT_ID_PREFIX), 16) + 1
            if self._checkpoint_count > 1:
                first = _build_config(task, namespace, checkpoint_id=_FIRST_CHECKPOINT_ID)
                saved = yield from perform(saver.get_tuple, saver.aget_tuple, first)
            if saved is None and any_branch:
                return  # The cell is reported as cancelled, and the conversation continues.
            if saved is None:
                raise RuntimeError(
                    "The checkpointer has dropped the log of an unfinished cell, so resuming it could repeat its calls."
                )
            check_format(saved.checkpoint["channel_values"][LOG_CHANNEL])
            batches = {batch_id: batch for batch_id, _, batch in saved.pending_writes or ()}
        if not batches:
            yield from self._read_format_1(task, saver, eval_ids, any_branch)
            return
        self._is_held = True
        self._batches = max(batch["n"] for batch in batches.values())
        latest = max(batches, key=lambda item: (batches[item]["branch"] == task.checkpoint_id, batches[item]["n"]))
        chain = list(_iterate_batch_chain(batches, latest))
        branch = batches[latest]["branch"]
        if branch != task.checkpoint_id and not any_branch and (yield from _was_completed(task, saver, branch)):
            while chain and not _is_pause(batches[chain[0]]):
                del chain[0]
        for batch_id in reversed(chain):
            self._last_batch = batch_id
            for stored in batches[batch_id]["entries"]:
                self._apply(self._codec.load(stored))

    def _read_format_1(
        self, task: GraphTask, saver: BaseCheckpointSaver[Any], eval_ids: Sequence[str], any_branch: bool
    ) -> Operation[None]:
        """Reads a log of format 1, which had a namespace per cell and a checkpoint per pause."""
        for eval_id in reversed(eval_ids):
            config = _build_config(task, _build_namespace(task, self.message_id, eval_id))
            if (yield from perform(saver.get_tuple, saver.aget_tuple, config)) is None:
                continue
            history: list[CheckpointTuple] = yield from perform(
                _list_checkpoints, _alist_checkpoints, saver, config, None
            )
            pauses = [
                (checkpoint.checkpoint["channel_values"][LOG_CHANNEL], checkpoint.pending_writes or ())
                for checkpoint in history
            ]
            data, pending = next((pause for pause in pauses if pause[0]["task"] == task.id), pauses[0])
            check_format(data)
            amendments = [item for _, _, item in pending if item["task"] == (data["task"] if any_branch else task.id)]
            for entry in convert_format_1_pause(eval_id, data["pause"], amendments):
                self.add(entry)
            self._is_held = True
            return


def _wait_for_save(future: Any) -> Operation[None]:
    """Waits for a concurrent or asyncio future, and raises its error.

    It skips the future of an event loop other than the running one, which this very thread may be blocking.
    """

    def block() -> None:
        if isinstance(future, Future) or future.done():
            future.result()

    async def suspend() -> None:
        if isinstance(future, Future) or future.get_loop() is asyncio.get_running_loop():
            await asyncio.shield(asyncio.wrap_future(future))

    return perform(block, suspend)


def _iterate_batch_chain(batches: Mapping[str, Mapping[str, Any]], batch_id: str | None) -> Iterator[str]:
    """Yields this batch and those that it follows, newest first."""
    while batch_id is not None:
        yield batch_id
        batch_id = batches[batch_id]["after"]


def _is_pause(batch: Mapping[str, Any]) -> bool:
    suspension = batch["entries"][-1].get("suspension")
    return suspension is not None and suspension["error"] is None


def _was_completed(task: GraphTask, saver: BaseCheckpointSaver[Any], checkpoint_id: str) -> Operation[bool]:
    """Returns whether the step that began at this checkpoint ran to its end, and was not interrupted or updated."""
    steps: list[CheckpointTuple] = yield from perform(
        _list_checkpoints, _alist_checkpoints, saver, _build_config(task, task.namespace), {"source": "loop"}
    )
    parents = (step.parent_config["configurable"]["checkpoint_id"] for step in steps if step.parent_config)
    return checkpoint_id in parents


def _build_namespace(task: GraphTask, *ids: str | None) -> str:
    return f"{task.namespace}|jsrepl:{compute_uuid_digest(*ids)}".lstrip("|")


def _build_config(task: GraphTask, namespace: str, **more: str) -> RunnableConfig:
    configurable = task.config["configurable"]
    # A checkpointer may need the caller's own keys, such as a tenant or a lease.
    callers = {key: value for key, value in configurable.items() if not key.startswith(("__", "checkpoint_"))}
    return {
        "configurable": {**callers, "thread_id": str(configurable["thread_id"]), "checkpoint_ns": namespace, **more}
    }


def _list_checkpoints(
    saver: BaseCheckpointSaver[Any], config: RunnableConfig, metadata_filter: dict[str, Any] | None
) -> list[CheckpointTuple]:
    return list(saver.list(config, filter=metadata_filter))


async def _alist_checkpoints(
    saver: BaseCheckpointSaver[Any], config: RunnableConfig, metadata_filter: dict[str, Any] | None
) -> list[CheckpointTuple]:
    return [item async for item in saver.alist(config, filter=metadata_filter)]
