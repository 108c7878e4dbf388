"""Bounds the size of the values and checkpoints that a checkpointer is given.

A large value is serialized and stored in chunks, as pending writes of the checkpoint that it belongs to, and a
reference takes its place. So the chunks are copied, pruned and deleted with that checkpoint. Every read joins them.
"""

import functools
import hashlib
import uuid
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, Checkpoint, CheckpointTuple

from jsrepl.middleware.compat.graph import Write
from jsrepl.middleware.compat.private_state import DeltaSnapshot, put_writes_accepts_task_path
from jsrepl.middleware.storage.pause_format import LOG_CHANNEL
from jsrepl.runtime.journal.records import JOURNAL
from jsrepl.runtime.operations.driver import Operation, compute, perform, run_async, run_sync

CHUNK_BYTES = 1_000_000

_CHUNK_CHANNEL = "jsrepl_chunk"
_OWN_CHANNELS = frozenset({JOURNAL, LOG_CHANNEL})

# Chunks by task id.
type _Chunks = dict[str, bytes]
type _Predicate = Callable[[CheckpointTuple], bool]


class _Reference(TypedDict):
    """The stored substitute of a value that is in chunks."""

    jsrepl_chunks: list[str]  # Their task ids, in order.
    checkpoint: str
    type: str  # As the serializer named it.


def wrap_saver(saver: Any) -> ChunkingSaver:
    """Returns `saver` behind one `ChunkingSaver`. A subgraph is lent one that its parent may have wrapped."""
    return saver if type(saver) is ChunkingSaver else ChunkingSaver(saver)


class ChunkingSaver:
    """A proxy for a checkpointer, which passes `isinstance` checks for that checkpointer's class.

    Our own values are chunked whenever they exceed `CHUNK_BYTES`. Other values, such as the files and images that cells
    produce, are chunked only if MongoDB refuses them, so that they stay readable without jsrepl wherever they can.
    """

    def __init__(self, saver: BaseCheckpointSaver[Any]) -> None:
        self._saver = saver

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_saver"), name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._saver)

    def put(self, *args: Any, **kwargs: Any) -> RunnableConfig:
        return run_sync(self._put(*args, **kwargs))

    async def aput(self, *args: Any, **kwargs: Any) -> RunnableConfig:
        return await run_async(self._put(*args, **kwargs))

    def put_writes(self, config: RunnableConfig, writes: Sequence[Write], task_id: str, task_path: str = "") -> None:
        run_sync(self._put_writes(config, writes, task_id, task_path))

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[Write], task_id: str, task_path: str = ""
    ) -> None:
        await run_async(self._put_writes(config, writes, task_id, task_path))

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        saved = self._saver.get_tuple(config)
        return saved and run_sync(self._join_tuple(config, saved))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        saved = await self._saver.aget_tuple(config)
        return saved and await run_async(self._join_tuple(config, saved))

    def get_delta_channel_history(self, *, config: RunnableConfig, channels: Sequence[str]) -> Mapping[str, Any]:
        histories = self._saver.get_delta_channel_history(config=config, channels=channels)
        return run_sync(self._join_histories(config, histories))

    async def aget_delta_channel_history(self, *, config: RunnableConfig, channels: Sequence[str]) -> Mapping[str, Any]:
        histories = await self._saver.aget_delta_channel_history(config=config, channels=channels)
        return await run_async(self._join_histories(config, histories))

    def _put(
        self, config: RunnableConfig, checkpoint: Checkpoint, metadata: Any, new_versions: Any
    ) -> Operation[RunnableConfig]:
        target = _address_checkpoint(config, checkpoint["id"])

        def store(values: Sequence[Write], chunks: _Chunks) -> Operation[RunnableConfig]:
            stored = {**checkpoint, "channel_values": dict(values)} if chunks else checkpoint
            # Before, so that no crash leaves a checkpoint without its chunks. After, since `put` may discard writes.
            yield from self._store_chunks(target, chunks)
            result = yield from perform(self._saver.put, self._saver.aput, config, stored, metadata, new_versions)
            yield from self._store_chunks(target, chunks)
            return result

        return self._split_and_store([*checkpoint["channel_values"].items()], checkpoint["id"], store)

    def _put_writes(
        self, config: RunnableConfig, writes: Sequence[Write], task_id: str, task_path: str
    ) -> Operation[None]:
        def call_saver(put_writes: Callable[..., Any], values: Sequence[Write]) -> Any:
            path = [task_path] if task_path and put_writes_accepts_task_path(put_writes) else []
            return put_writes(config, values, task_id, *path)

        def store(values: Sequence[Write], chunks: _Chunks) -> Operation[None]:
            yield from self._store_chunks(config, chunks)
            yield from perform(
                lambda: call_saver(self._saver.put_writes, values), lambda: call_saver(self._saver.aput_writes, values)
            )

        return self._split_and_store(writes, config["configurable"]["checkpoint_id"], store)

    def _split_and_store[T](
        self, values: Sequence[Write], checkpoint_id: str, store: Callable[[Sequence[Write], _Chunks], Operation[T]]
    ) -> Operation[T]:
        """Calls `store` with our large values chunked and, if MongoDB refuses that, with every large value chunked."""
        own_values, own_chunks = yield from self._split(values, checkpoint_id, _OWN_CHANNELS)
        try:
            return (yield from store(own_values, own_chunks))
        except Exception as error:
            if not type(error).__module__.startswith("pymongo."):
                raise
            all_values, other_chunks = yield from self._split(own_values, checkpoint_id, None)
            if not other_chunks:
                raise
        return (yield from store(all_values, own_chunks | other_chunks))

    def _split(
        self, values: Sequence[Write], checkpoint_id: str, channels: frozenset[str] | None
    ) -> Operation[tuple[Sequence[Write], _Chunks]]:
        """Returns `values` with references for the large ones in `channels` (None for all), and their chunks."""
        stored = list(values)
        chunks: _Chunks = {}
        for index, (channel, value) in enumerate(values):
            if channels is not None and channel not in channels:
                continue
            # A checkpointer recognises a snapshot by its class, so the reference goes inside it.
            is_snapshot = isinstance(value, DeltaSnapshot)
            data_type, data = self._saver.serde.dumps_typed(value.value if is_snapshot else value)
            if len(data) > CHUNK_BYTES:
                own_chunks = yield from compute(len(data), functools.partial(_split_bytes, data))
                chunks |= own_chunks
                reference = _Reference(jsrepl_chunks=[*own_chunks], checkpoint=checkpoint_id, type=data_type)
                stored[index] = channel, DeltaSnapshot(reference) if is_snapshot else reference
        return stored, chunks

    def _store_chunks(self, config: RunnableConfig, chunks: _Chunks) -> Operation[None]:
        for task_id, data in chunks.items():
            yield from perform(
                self._saver.put_writes, self._saver.aput_writes, config, [(_CHUNK_CHANNEL, data)], task_id
            )

    def _join_tuple(self, config: RunnableConfig, saved: CheckpointTuple) -> Operation[CheckpointTuple]:
        chunks, values = _index_chunks(saved), saved.checkpoint["channel_values"]
        if not (chunks or any(map(_get_reference, values.values()))):
            return saved
        # A checkpointer may need the caller's own keys, such as a tenant.
        config = {"configurable": {**config.get("configurable", {}), **saved.config["configurable"]}}
        joined_values = {}
        for channel, value in values.items():
            joined_values[channel] = yield from self._join(config, channel, value, chunks)
        writes = yield from self._join_writes(config, saved.pending_writes or (), chunks)
        checkpoint: Checkpoint = {**saved.checkpoint, "channel_values": joined_values}
        return CheckpointTuple(saved.config, checkpoint, saved.metadata, saved.parent_config, [*writes])

    def _join_histories(self, config: RunnableConfig, histories: Mapping[str, Any]) -> Operation[dict[str, Any]]:
        joined = {}
        chunks: _Chunks = {}
        for channel, history in histories.items():
            joined[channel] = {**history, "writes": (yield from self._join_writes(config, history["writes"], chunks))}
            if "seed" in history:
                joined[channel]["seed"] = yield from self._join(config, channel, history["seed"], chunks)
        return joined

    def _join_writes(self, config: RunnableConfig, writes: Iterable[Any], chunks: _Chunks) -> Operation[Sequence[Any]]:
        joined = []
        for write in writes:
            task_id, channel, value = write
            if _get_reference(value):
                joined.append((task_id, channel, (yield from self._join(config, channel, value, chunks))))
            elif channel != _CHUNK_CHANNEL:
                joined.append(write)
        return joined

    def _join(self, config: RunnableConfig, channel: str, value: Any, chunks: _Chunks) -> Operation[Any]:
        """Returns the value that `value` refers to, or else `value`. Chunks that it has to read go into `chunks`."""
        if not (reference := _get_reference(value)):
            return value
        task_ids = set(reference["jsrepl_chunks"])
        if not task_ids <= chunks.keys():
            target = _address_checkpoint(config, reference["checkpoint"])
            if saved := (yield from perform(self._saver.get_tuple, self._saver.aget_tuple, target)):
                chunks |= _index_chunks(saved)
        if task_ids <= chunks.keys():
            data = b"".join(chunks[task_id] for task_id in reference["jsrepl_chunks"])
            joined = self._saver.serde.loads_typed((reference["type"], data))
        elif channel == JOURNAL:
            joined = [reference]  # A damaged record, which the next cell reports and recovers from.
        else:
            raise RuntimeError(f"The checkpointer lost part of {channel!r} in checkpoint {reference['checkpoint']}.")
        return DeltaSnapshot(joined) if isinstance(value, DeltaSnapshot) else joined

    def list(
        self, config: RunnableConfig | None, *, predicate: _Predicate = bool, **options: Any
    ) -> Iterator[CheckpointTuple]:
        """Lists checkpoints. Those that `predicate` rejects are freed as they are read."""
        # Read to the end first, since a checkpointer may hold its lock while it lists.
        for saved in [*filter(predicate, self._saver.list(config, **options))]:
            yield run_sync(self._join_tuple(config or {}, saved))

    async def alist(
        self, config: RunnableConfig | None, *, predicate: _Predicate = bool, **options: Any
    ) -> AsyncIterator[CheckpointTuple]:
        for saved in [item async for item in self._saver.alist(config, **options) if predicate(item)]:
            yield await run_async(self._join_tuple(config or {}, saved))


def _split_bytes(data: bytes) -> _Chunks:
    """Returns the chunks of `data`. Their ids depend only on it, so a repeated write stores nothing new."""
    prefix = str(uuid.UUID(bytes=hashlib.sha256(data).digest()[:16], version=4))[:-6]
    starts = range(0, len(data), CHUNK_BYTES)
    return {f"{prefix}{index:06x}": data[start : start + CHUNK_BYTES] for index, start in enumerate(starts)}


def _get_reference(value: Any) -> _Reference | None:
    inner = value.value if isinstance(value, DeltaSnapshot) else value
    return inner if isinstance(inner, dict) and inner.keys() == _Reference.__required_keys__ else None  # type: ignore[return-value]


def _index_chunks(saved: CheckpointTuple) -> _Chunks:
    return {task_id: data for task_id, channel, data in saved.pending_writes or () if channel == _CHUNK_CHANNEL}


def _address_checkpoint(config: RunnableConfig, checkpoint_id: str) -> RunnableConfig:
    return {**config, "configurable": {"checkpoint_ns": "", **config["configurable"], "checkpoint_id": checkpoint_id}}
