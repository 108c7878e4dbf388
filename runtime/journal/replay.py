"""Rebuilds a worker from a journal, by loading its snapshot and replaying later cells on their recorded inputs.

No tool is called, and nothing sleeps. Records that cannot be restored are reported and kept: see recovery.py.
"""

import json
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from jsrepl.runtime.journal.records import (
    RUNTIME_VERSION,
    Blobs,
    Journal,
    Record,
    UnreadableRecordError,
    get_head_id,
    iterate_ancestors,
    read_body,
    read_field,
    verify_record,
)
from jsrepl.runtime.journal.recovery import RECOVERED_NOTE, UnrestoredRecords, build_recovery_records
from jsrepl.runtime.journal.settings import (
    RecordSettings,
    build_settings,
    describe_gap,
    find_unmet_needs,
    is_same_engine,
)
from jsrepl.runtime.limits import MIB, Limits
from jsrepl.runtime.log import get_logger
from jsrepl.runtime.operations.driver import Operation, compute
from jsrepl.runtime.pool import idle
from jsrepl.runtime.pool.handle import WorkerHandle
from jsrepl.runtime.pool.prewarm import get_fresh_connection
from jsrepl.runtime.steps.events import CellAbortedError, Event
from jsrepl.runtime.worker.wire import COMPACTION_MEMORY_FACTOR

# A snapshot would make lost cells unrecoverable, so compaction waits this many cells for a host that can restore them.
_RECOVERY_WINDOW_CELLS = 50
# A snapshot that takes this many milliseconds to load is large. It is renewed between cells, once the history after it
# takes this share of that time.
_LARGE_SNAPSHOT_MS = 10.0
_IDLE_SHARE = 0.75


def _compute_replay_timeout(recorded_seconds: float) -> float:
    """Returns the CPU timeout of a replayed step, in seconds. It is finite because a divergent replay may loop."""
    return 30 + 50 * recorded_seconds


class NondeterminismError(UnreadableRecordError):
    """A replayed cell behaved differently from its recording."""


class _ReplayError(Exception):
    """The record at `index` of the chain could not be restored, for the reason that is this one's `__cause__`."""

    def __init__(self, index: int, settings: RecordSettings) -> None:
        self.index = index
        self.settings = settings


def rebuild_worker(journal: Journal, engine: str, limits: Limits) -> Operation[tuple[WorkerHandle, list[Record]]]:
    """Returns a worker at the journal's head, and the records to add if cells were lost or have come back.

    The worker's `notes` then say so. Raises `CellAbortedError` only if no worker can be started.
    """
    started_at = time.monotonic()
    chain, loss = _find_intact_chain(journal)
    if not loss and (records := build_recovery_records(journal, chain, build_settings(engine, limits))):
        complete, loss = _find_intact_chain([*journal, *records])
        worker, retained, loss = yield from _restore_chain(complete, loss, Blobs(journal), engine, limits)
        if any(record is records[0] for record in retained):
            get_logger().info("Restored cells that another host could not.")
            worker.notes.append(RECOVERED_NOTE)
            return worker, records + _finish_restore(worker, [*journal, *records], retained, loss, started_at)
        worker.connection.close()
        loss = None
    worker, retained, loss = yield from _restore_chain(chain, loss, Blobs(journal), engine, limits)
    return worker, _finish_restore(worker, journal, retained, loss, started_at)


def _finish_restore(
    worker: WorkerHandle, journal: Journal, retained: Journal, loss: UnrestoredRecords | None, started_at: float
) -> list[Record]:
    worker.replayed_cost_ms = worker.replay_cost_ms
    if journal:
        milliseconds = 1000 * (time.monotonic() - started_at)
        get_logger().info(
            "Restored %d cell(s) from %d record(s) in %.0f ms.", worker.cell_count, len(retained), milliseconds
        )
    if loss is None:
        worker.head = get_head_id(journal)
        return []
    get_logger().warning(
        "Cell %d and all after it could not be restored, because %s.", worker.cell_count + 1, loss.reason
    )
    worker.notes = [note for note in worker.notes if note == RECOVERED_NOTE] + [loss.format_note(worker.cell_count)]
    recovery = loss.create_recovery_record(retained, journal)
    _postpone_compaction(worker, {"needs": loss.needs})
    worker.head = recovery["id"]
    return [recovery]


def _restore_chain(
    chain: list[Record], loss: UnrestoredRecords | None, blobs: Blobs, engine: str, limits: Limits
) -> Operation[tuple[WorkerHandle, list[Record], UnrestoredRecords | None]]:
    """Returns a worker with the longest restorable prefix of `chain`, that prefix, and the unrestored records."""
    crashes = 0
    while True:
        yield from idle.wait_for_capacity()
        worker = WorkerHandle((yield from get_fresh_connection(engine, limits)), limits)
        try:
            last_engine = yield from _replay_chain(worker, chain, blobs)
        except _ReplayError as failure:
            worker.connection.close()
            # A worker that was killed from outside says nothing about the journal.
            if isinstance(failure.__cause__, CellAbortedError) and failure.__cause__.error_type == "WorkerCrashed":
                crashes += 1
                if crashes < 3:
                    continue
                yield from _check_that_workers_start(engine, limits)
            index = _find_cell_start(chain, failure.index)
            lost = chain[index:] + (loss.records if loss else [])
            chain, loss = chain[:index], _describe_failure(failure, lost, build_settings(engine, limits))
            continue
        except BaseException:
            worker.connection.close()
            raise
        if loss and worker.cell:
            # The rest of the last cell is lost, so all of it is.
            worker.connection.close()
            index = _find_cell_start(chain, len(chain) - 1)
            chain, loss = chain[:index], loss._replace(records=chain[index:] + loss.records)
            continue
        if last_engine and not is_same_engine(last_engine, engine):
            worker.notes.append(
                f"Earlier cells ran on the {last_engine} engine, and were run again on {engine} to restore their "
                "variables. Numbers from Math functions may differ in their last digits."
            )
        return worker, chain, loss


def _describe_failure(failure: _ReplayError, lost: list[Record], host_settings: RecordSettings) -> UnrestoredRecords:
    cause = failure.__cause__
    needs = find_unmet_needs(failure.settings, host_settings)
    gap = describe_gap(needs, host_settings)
    if not isinstance(cause, CellAbortedError):
        assert isinstance(cause, UnreadableRecordError)
        if not isinstance(cause, NondeterminismError):
            return UnrestoredRecords(lost, str(cause), cause.needs)
        reason = str(cause)
    elif cause.error_type == "OutOfMemory":
        reason = f"it no longer fits in {host_settings['memory'] / MIB:g} MB of memory"
        # If the record does not say how much it takes, any host with more may try.
        needs.setdefault("memory", host_settings["memory"] + 1)
    else:
        reason = f"running it again ended in {cause.error_type}"
        get_logger().debug("The cause: %s", cause.detail)
    return UnrestoredRecords(lost, f"{reason} ({gap})" if gap else reason, needs)


def _check_that_workers_start(engine: str, limits: Limits) -> Operation[None]:
    connection = yield from get_fresh_connection(engine, limits)
    try:
        yield from connection.step([], _compute_replay_timeout(0), limits.memory_limit)
    finally:
        connection.close()


def _find_intact_chain(journal: Journal) -> tuple[list[Record], UnrestoredRecords | None]:
    """Returns the latest run of records that leads back to a snapshot or the start, and the loss of any after it."""
    loss = None
    while journal:
        # A blob is always followed by the record that uses it.
        chain = [journal[-1]] if read_field(journal[-1], "kind") == "blob" else list(iterate_ancestors(journal))[::-1]
        first = chain[0]
        if read_field(first, "kind") in _REPLAYERS and first.get("parent") == "":
            return chain, loss or _find_misplaced_records(journal)
        lost = chain + (loss.records if loss else [])
        loss = UnrestoredRecords(lost, "a stored record is missing or out of order", {}, has_gap=True)
        try:
            verify_record(first)
        except UnreadableRecordError as error:
            loss = UnrestoredRecords(lost, str(error), error.needs)
        journal = journal[: next(index for index, record in enumerate(journal) if record is first)]
    return [], loss


def _find_misplaced_records(journal: Journal) -> UnrestoredRecords | None:
    """Returns the descendants of the last record that precede it in `journal`."""
    expected = {get_head_id(journal)}
    later = []
    for record in journal:
        if read_field(record, "parent") in expected:
            expected.add(read_field(record, "id"))
            later.append(record)
    return UnrestoredRecords(later, "its stored records are out of order", {}) if later else None


def _find_cell_start(chain: list[Record], index: int) -> int:
    while index and read_field(chain[index], "kind") == "resume":
        index -= 1
    return index


def _replay_chain(worker: WorkerHandle, chain: list[Record], blobs: Blobs) -> Operation[str | None]:
    """Returns the engine that the last cell first ran on, if that is known."""
    # A cell that paused and was then stopped left nothing behind.
    skipped: set[int] = set()
    for index, record in enumerate(chain):
        try:
            if read_field(record, "kind") == "stop" and read_body(record)["paused"]:
                skipped.update(range(_find_cell_start(chain, index - 1), index))
        except UnreadableRecordError:
            pass
    settings: RecordSettings = {}
    for index, record in enumerate(chain):
        if index in skipped:
            continue
        try:
            body = yield from compute(len(read_field(record, "data")), partial(read_body, record))
            settings = body.get("start", body).get("settings", settings)
            yield from _REPLAYERS.get(record["kind"], _refuse_unknown_kind)(worker, body, blobs)
            worker.inferred_types.update(body.get("shapes", {}))
        except (UnreadableRecordError, CellAbortedError) as error:
            raise _ReplayError(index, settings) from error
    return settings.get("engine") if worker.script else None


def _check_runtime(runtime: int) -> None:
    if runtime > RUNTIME_VERSION:
        reason = f"a newer version of jsrepl ran it (runtime {runtime}; this one has {RUNTIME_VERSION})"
        raise UnreadableRecordError(reason, {"runtime": runtime})


def restore_snapshot(worker: WorkerHandle, body: dict[str, Any], blobs: Blobs) -> Operation[None]:
    """Loads a snapshot into a fresh worker.

    Raises `CellAbortedError` if it does not load or fit, and `UnreadableRecordError` if it is too new or lacks a blob.
    """
    _check_runtime(body.get("runtime", 1))
    state = body["state"]
    if not isinstance(state, str):
        state = yield from compute(MIB, partial("".join, map(blobs.load, state)))
    events = [*worker.set_functions(body["functions"]), ("restore", 0, state)]
    _, seconds = yield from worker.step(
        events, _compute_replay_timeout(body["cpu"]), memory_factor=COMPACTION_MEMORY_FACTOR
    )
    # Shows that the state also fits once the limit is back.
    yield from worker.step([("fits", 0, "")], _compute_replay_timeout(0))
    worker.cell_count, worker.replay_cost_ms, worker.compact_at = body["cells"], 0, body["compact_at"]
    worker.has_snapshot, worker.snapshot_load_ms = True, 1000 * seconds
    worker.idle_compact_at = (
        _IDLE_SHARE * worker.snapshot_load_ms if worker.snapshot_load_ms > _LARGE_SNAPSHOT_MS else math.inf
    )
    worker.inferred_types, worker.may_throw_null = dict(body.get("shapes", {})), body.get("gives_null", True)


def _replay_cell(worker: WorkerHandle, body: dict[str, Any], blobs: Blobs) -> Operation[None]:
    initial_events = []
    if "start" in body:
        _check_runtime(body["start"]["runtime"])
        initial_events = worker.begin_cell(body["start"])
    cell = worker.cell
    if cell is None:
        raise UnreadableRecordError("the start of the cell is missing")
    for stored_events, milliseconds, clock in body["steps"]:
        events: list[Event] = initial_events
        initial_events = []
        for kind, number, stored in stored_events:
            payload = stored if isinstance(stored, str) else (yield from compute(MIB, partial(blobs.load, stored)))
            events.append((kind, number, payload))
        report, _ = yield from worker.step(
            [("clock", 0, json.dumps(clock)), *events], _compute_replay_timeout(body["cpu"])
        )
        cell.time = milliseconds / 1000
        cell.steps.append([stored_events, milliseconds, clock])
        cell.apply_step(events, report)
        if report.clock != clock:
            break
    if cell.get_behaviour_digest() != body["behaviour"]:
        raise NondeterminismError("it behaved differently when run again")
    cell.cpu, cell.wall = body["cpu"], body["wall"]
    worker.replay_cost_ms, worker.compact_at = body["weight"], body["compact_at"]
    worker.notes = body.get("notes", [])
    if cell.ending:
        worker.cell = None


def _replay_read(worker: WorkerHandle, body: dict[str, Any], *_: object) -> Operation[None]:
    yield from worker.step(
        [("clock", 0, json.dumps(body["clock"])), ("value", 0, "")], _compute_replay_timeout(body["cpu"])
    )


def _replay_stop(worker: WorkerHandle, *_: object) -> Operation[None]:
    worker.notes = []
    yield from ()


def _postpone_compaction(worker: WorkerHandle, body: dict[str, Any]) -> None:
    if body.get("needs"):
        worker.uncompacted_until = worker.cell_count + _RECOVERY_WINDOW_CELLS


def _replay_recovery(worker: WorkerHandle, body: dict[str, Any], *_: object) -> Operation[None]:
    _postpone_compaction(worker, body)
    return _replay_stop(worker)


def _refuse_unknown_kind(*_: object) -> Operation[None]:
    raise UnreadableRecordError("its stored record is of a kind that this version of jsrepl does not know")


_REPLAYERS: dict[str, Callable[[WorkerHandle, dict[str, Any], Blobs], Operation[None]]] = {
    "base": restore_snapshot,
    "cell": _replay_cell,
    "resume": _replay_cell,
    "read": _replay_read,
    "stop": _replay_stop,
    "recovery": _replay_recovery,
}
