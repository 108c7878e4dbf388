"""Finds or rebuilds the worker that holds a journal's variables, and keeps it for the next cell."""

from collections.abc import Callable, Hashable

from jsrepl.runtime.cells import history
from jsrepl.runtime.journal import background, compaction
from jsrepl.runtime.journal.records import Journal, Record, get_head_id
from jsrepl.runtime.journal.replay import rebuild_worker
from jsrepl.runtime.limits import Limits
from jsrepl.runtime.operations.driver import Operation
from jsrepl.runtime.pool import idle
from jsrepl.runtime.pool.handle import WorkerHandle


class WorkerCache:
    """The idle pool's workers of one engine and one set of limits, by the head of their journal.

    `on_snapshot` is called on a background thread when `compact` has a snapshot to give without waiting.
    """

    def __init__(self, limits: Limits, engine: str, on_snapshot: Callable[[], None] | None = None) -> None:
        self._limits = limits
        self._engine = engine
        self._on_snapshot = on_snapshot

    def has_finished_worker(self, journal: Journal) -> bool:
        """Returns whether an idle worker is at the head of `journal`, and has no unfinished cell."""
        return idle.has_finished_worker(self._get_key(get_head_id(journal)))

    def acquire(self, journal: Journal, *, ping: bool) -> Operation[tuple[WorkerHandle, list[Record]]]:
        """Returns a worker at the journal's head, and the records of any snapshot or recovery to add before the next.

        With `ping`, an idle worker must first answer a step, since one that was just killed still looks alive.
        """
        worker = yield from background.take_worker(self._get_key(get_head_id(journal)))
        if worker is None or (ping and not (yield from worker.ping())):
            return (yield from rebuild_worker(journal, self._engine, self._limits))
        worker.limits = self._limits
        if records := _list_unstored_records(worker, journal):
            worker.unstored_snapshot, worker.head = None, records[-1]["id"]
        return worker, records

    def put_unchanged_worker(self, worker: WorkerHandle) -> None:
        """Keeps a worker that has run nothing since it was acquired."""
        idle.put(self._get_key(worker.head), worker)

    def put_advanced_worker(self, worker: WorkerHandle, head: Record) -> None:
        """Keeps a worker that has advanced to `head`, and has it compacted in the background if that is due."""
        worker.head = head["id"]
        background.cache_worker(self._get_key(worker.head), worker, self._engine, self._on_snapshot)

    def release(self, journal: Journal) -> None:
        """Ends the idle worker that holds this journal's variables, if there is one."""
        background.discard_worker(self._get_key(get_head_id(journal)))

    def compact(self, journal: Journal, *, is_export: bool = False) -> Operation[list[Record]]:
        """Returns the records of a snapshot to add to `journal`, if its idle worker has one or is due for one.

        With `is_export` they are for a copy of `journal`, and the next cell adds them to the original.
        """
        key = self._get_key(get_head_id(journal))
        is_due = compaction.is_due_for_export if is_export else compaction.is_due_for_storage
        if not (yield from background.prepare_snapshot(key, self._engine, is_due)):
            return []
        if (worker := (yield from background.take_worker(key))) is None:
            return []
        records = _list_unstored_records(worker, journal)
        if records and not is_export:
            worker.unstored_snapshot, worker.head = None, records[-1]["id"]
            key = self._get_key(worker.head)
        idle.put(key, worker)
        return records

    def _get_key(self, head: str) -> Hashable:
        return head, self._engine, self._limits.memory_limit, self._limits.max_stack_size


def _list_unstored_records(worker: WorkerHandle, journal: Journal) -> list[Record]:
    return history.list_snapshot_records(worker.unstored_snapshot, journal) if worker.unstored_snapshot else []
