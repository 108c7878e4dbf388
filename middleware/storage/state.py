"""What we keep in graph state, and the state as a running cell sees it.

A cell is one step of the graph. Its calls see each other's updates immediately, and the graph gets them when the cell
ends.
"""

import operator
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Annotated, Any, NotRequired

from deepagents.middleware.filesystem import FilesystemState
from langchain.agents.middleware.types import AgentState, PrivateStateAttr
from langgraph.channels import BaseChannel, BinaryOperatorAggregate, DeltaChannel, Topic, UntrackedValue
from langgraph.types import Overwrite

from jsrepl.middleware.compat.graph import Write, unwrap_overwrite
from jsrepl.middleware.compat.private_state import is_private_key
from jsrepl.runtime.journal.records import AUDIT, Record, extend_journal, get_head_id, read_field
from jsrepl.runtime.journal.records import JOURNAL as JOURNAL

TOOL_CHANGES = "jsrepl_tool_changes"
CARRIED = "jsrepl_carried"
CARRIED_UNTRACKED = "jsrepl_carried_untracked"
ENDING = "jsrepl_ending"
IN_TURN = "jsrepl_in_turn"
SUBAGENT_TOKENS = "jsrepl_subagent_tokens"

_SNAPSHOT_STEPS = 100
_SNAPSHOT_BYTES_PER_STEP = 500
_MAX_WRITE_CHARS = 8_000_000


def _reduce_journal(journal: list[Record] | None, writes: Sequence[list[Record]]) -> list[Record]:
    # An audit record stays among its checkpoint's writes, where `list_cells` finds it.
    writes = [[record for record in write if read_field(record, "kind") != AUDIT] for write in writes]
    return extend_journal(journal or [], list(chain.from_iterable(_sort_parents_first([*filter(None, writes)]))))


def _sort_parents_first(writes: Sequence[list[Record]]) -> Iterator[list[Record]]:
    """Orders `writes` by ancestry. A checkpointer without task paths returns one message's writes in any order."""
    to_come = {get_head_id(write) for write in writes}
    waiting: defaultdict[str, list[list[Record]]] = defaultdict(list)
    for write in writes:
        parent = next((read_field(record, "parent") for record in write if read_field(record, "kind") != "blob"), "")
        if parent and parent in to_come:
            waiting[parent].append(write)
            continue
        ready = [write]
        for item in ready:
            yield item
            to_come.discard(get_head_id(item))
            ready += waiting.pop(get_head_id(item), ())
    yield from chain.from_iterable(waiting.values())  # Only damage leaves any.


def _keep_latest[T](_: T, new: T) -> T:
    return new


class InterpreterState(AgentState[Any]):
    """The keys that the middleware adds to an agent's state. All are private."""

    jsrepl_journal: NotRequired[
        Annotated[list[Record], PrivateStateAttr, DeltaChannel(_reduce_journal, snapshot_frequency=1000)]
    ]
    # How the tools that the model last saw differ from the registered ones.
    jsrepl_tool_changes: NotRequired[Annotated[dict[str, list[str]], PrivateStateAttr]]
    # Updates on their way to keys that take one write a step.
    jsrepl_carried: NotRequired[Annotated[dict[str, Any] | None, PrivateStateAttr, _keep_latest]]
    jsrepl_carried_untracked: NotRequired[Annotated[dict[str, Any], PrivateStateAttr, UntrackedValue(dict, False)]]
    # The final message of a middleware that ended the run because of a call from code.
    jsrepl_ending: NotRequired[Annotated[str | None, PrivateStateAttr, UntrackedValue(str, False)]]
    jsrepl_in_turn: NotRequired[Annotated[bool, PrivateStateAttr, UntrackedValue(bool, False)]]
    # What `task()` and `llm()` have used since the last user message, if that is limited.
    jsrepl_subagent_tokens: NotRequired[Annotated[int | None, PrivateStateAttr, operator.add]]


class InterpreterStateWithFiles(InterpreterState, FilesystemState):
    """The same with `files`, for an agent whose only file functions are ours."""


class ConflictError(Exception):
    """Two calls that ran at once both replaced the same key of the state."""


class StateDraft:
    """The graph's state with a cell's updates on top. `values` is replaced, never changed, so a reader may keep it."""

    def __init__(self, channels: Mapping[str, BaseChannel[Any, Any, Any]], values: Mapping[str, Any]) -> None:
        self._channels = dict(channels)
        self._lock = threading.Lock()
        # A node's input lacks the private keys.
        private = {key: item.get() for key, item in channels.items() if is_private_key(key) and item.is_available()}
        self.values = {**values, **private}
        self.writes: list[Write] = []
        self._file_changes: dict[str, Any] | None = None

    def apply_external(self, writes: Iterable[Write]) -> list[Write]:
        """Applies updates that another task passes to the graph. Returns those that update state."""
        accepted = [(key, value) for key, value in writes if key in self._channels and _is_state(key)]
        for key, value in accepted:
            channel = self._channels[key] = _copy_with_updates(self._channels[key], [value])
            self.values = {**self.values, key: channel.get()}
        return accepted

    def write(self, writes: Sequence[Write], *, based_on: Mapping[str, Any] | None = None) -> list[Write]:
        """Raises ConflictError rather than replace a value that has changed since the writer saw `based_on`."""
        with self._lock:
            for key, _ in writes:
                # Equal new values conflict too: two calls that each add 1 to a count write the same number.
                current, seen = self.values.get(key), (based_on or self.values).get(key)
                if current is not seen and not self.accumulates(key) and current != seen:
                    raise ConflictError(
                        f"its update of `{key}` was dropped, because another call changed that meanwhile."
                    )
            accepted = self.apply_external(writes)
            for key, value in accepted:
                self._log_write(key, value)
        return accepted

    def _log_write(self, key: str, value: Any) -> None:
        """Writes of files are merged, so that a file written in a loop is stored once."""
        if key != "files" or not isinstance(self._channels[key], DeltaChannel):
            self.writes.append((key, value))
        elif unwrap_overwrite(value)[0]:
            self._file_changes = None
            self.writes.append((key, value))
        elif self._file_changes is None:
            self._file_changes = dict(value)
            self.writes.append((key, self._file_changes))
        else:
            self._file_changes.update(value)

    def read(self, pending: Sequence[Write], select: str | list[str], fresh: bool = False) -> Any:
        """Implements LangGraph's read function, for a call that has made the `pending` writes so far."""
        if not isinstance(select, str):
            return {key: self.read(pending, key, fresh) for key in select if key in self.values}
        own = [value for key, value in pending if key == select] if fresh else []
        return _copy_with_updates(self._channels[select], own).get() if own else self.values.get(select)

    @property
    def carried(self) -> dict[str, Any]:
        """The updates that an earlier cell could not hand to the graph."""
        return {**(self.values.get(CARRIED) or {}), **self.values.get(CARRIED_UNTRACKED, {})}

    def adopt_carried(self) -> None:
        """Takes over the `carried` updates."""
        for key in (CARRIED, CARRIED_UNTRACKED):
            if carried := self.values.get(key):
                self.write([*carried.items(), (key, {})])

    @property
    def channels(self) -> Mapping[str, BaseChannel[Any, Any, Any]]:
        return self._channels

    @property
    def journal(self) -> list[Record]:
        return self.values.get(JOURNAL) or []

    @property
    def head(self) -> str:
        return get_head_id(self.journal)

    def snapshot_journal_if_due(self, steps_since_snapshot: int) -> None:
        """Writes a snapshot of the journal channel when loading it has become slow.

        Each run loads the journal by reading back to its last snapshot, even when no cell has run since.

        LangGraph snapshots by the count of writes. We do it by distance, and the larger the journal the less often.
        """
        if steps_since_snapshot > _SNAPSHOT_STEPS and self.journal:
            size = sum(len(read_field(record, "data")) for record in self.journal)
            if steps_since_snapshot > _SNAPSHOT_STEPS + size // _SNAPSHOT_BYTES_PER_STEP:
                self.write([(JOURNAL, Overwrite(self.journal))])

    def accumulates(self, key: str) -> bool:
        return isinstance(self._channels[key], BinaryOperatorAggregate | DeltaChannel | Topic)

    def filter_storable(self, writes: Iterable[Write]) -> list[Write]:
        return drop_untracked_writes(self._channels, writes)

    def build_final_writes(self, contested: Callable[[str], bool] = lambda key: False) -> list[Write]:
        """Returns the updates in a form that one step accepts.

        A key without a reducer takes one write a step. If another task of the step may write it too (`contested`), its
        value is carried for the next cell or model call to write.
        """
        replaced = {
            key: self.build_replacement(key) if self.accumulates(key) else value
            for key, value in self.writes
            if not self.accumulates(key) or unwrap_overwrite(value)[0]
        }
        writes = [
            (key, piece)
            for key, value in self.writes
            if key not in replaced and key != SUBAGENT_TOKENS
            for piece in (
                _split_file_writes(value) if isinstance(value, dict) and value is self._file_changes else [value]
            )
        ]
        token_counts = [value for key, value in self.writes if key == SUBAGENT_TOKENS]
        if token_counts and SUBAGENT_TOKENS not in replaced:
            writes.append((SUBAGENT_TOKENS, sum(token_counts)))
        single = {key: value for key, value in replaced.items() if contested(key) and not is_private_key(key)}
        writes += [(key, value) for key, value in replaced.items() if key not in single]
        return writes + self.build_carried_writes(single)

    def build_replacement(self, key: str) -> Any:
        """Returns the update that sets `key` to its value in this draft."""
        return Overwrite(self.values[key]) if self.accumulates(key) else self.values[key]

    def build_carried_writes(self, updates: Mapping[str, Any]) -> list[Write]:
        """Returns the writes that leave `updates` for the next cell or model call to apply."""
        tracked = dict(self.filter_storable(updates.items()))
        untracked = {key: value for key, value in updates.items() if key not in tracked}
        return [(key, value) for key, value in ((CARRIED, tracked), (CARRIED_UNTRACKED, untracked)) if value]


def drop_private_values(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if not is_private_key(key)}


def drop_untracked_writes(channels: Mapping[str, BaseChannel[Any, Any, Any]], writes: Iterable[Write]) -> list[Write]:
    """Returns the writes less those to keys that last for one run only, which no checkpointer is given."""
    return [(key, value) for key, value in writes if not isinstance(channels.get(key), UntrackedValue)]


def _split_file_writes(files: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Splits large files into several writes, since a checkpointer makes several copies of each write."""
    pieces: list[dict[str, Any]] = [{}]
    capacity = _MAX_WRITE_CHARS
    for path, data in files.items():
        if capacity < 0:
            pieces.append({})
            capacity = _MAX_WRITE_CHARS
        pieces[-1][path] = data
        capacity -= len(data.get("content") or "") if isinstance(data, dict) else 0
    return pieces


def _is_state(key: str) -> bool:
    """Returns False for the history, which holds only the model's own calls, and for the graph's routing."""
    return key not in ("messages", "jump_to") and not key.startswith(("__", "branch:"))


def _copy_with_updates(channel: BaseChannel[Any, Any, Any], values: Iterable[Any]) -> BaseChannel[Any, Any, Any]:
    channel = channel.copy()
    for value in values:
        channel.update([value])
    return channel
