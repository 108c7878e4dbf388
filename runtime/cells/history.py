"""Queries the journal about earlier cells: the unfinished cell, the calls of failed cells, and source text."""

import contextlib
import itertools
from typing import Any

from jsrepl.runtime.cells.call_log import RUNNING, WAITING, CallIdentity, CallLog, CallLogEntry
from jsrepl.runtime.journal.records import (
    Blobs,
    Journal,
    Record,
    UnreadableRecordError,
    create_record,
    get_head_id,
    iterate_ancestors,
    read_body,
    read_field,
    select_records,
)
from jsrepl.runtime.journal.snapshot import Snapshot
from jsrepl.runtime.steps.cell_state import RESULT_KINDS
from jsrepl.runtime.steps.requests import RESULT_FUNCTION
from jsrepl.runtime.tools.call_result import CallResult

# A failed cell's results outlive a compaction for this many cells, or for longer while its list is guarded.
_KEPT_FOR_CELLS = 8
_GUARDED_FOR_CELLS = 50
# If variables do not outlive a turn, a list is kept for one more turn, or for this many while it is guarded.
_GUARDED_FOR_TURNS = 8
# This many lists are kept, and this many guarded ones.
_KEPT_FAILURES = 8


def read_unfinished_head(journal: Journal) -> dict[str, Any] | None:
    """Returns the body of the last record, if that is a pause or a draft."""
    if journal and read_field(journal[-1], "kind") in ("cell", "resume"):
        with contextlib.suppress(UnreadableRecordError):
            body = read_body(journal[-1])
            return body if "calls" in body else None
    return None


def read_unfinished_start(journal: Journal) -> tuple[dict[str, Any], str]:
    """Returns the `start` of the unfinished cell at the head of `journal`, and the id of the record before it."""
    with contextlib.suppress(UnreadableRecordError):
        for record in iterate_ancestors(journal):
            if read_field(record, "kind") == "cell":
                return {"id": record["id"], **read_body(record)["start"]}, record["parent"]
    return {"id": get_head_id(journal), "source": ""}, ""


def get_unfinished_cell_id(journal: Journal) -> str:
    return str(read_unfinished_start(journal)[0]["id"])


def read_unfinished_call_log(journal: Journal) -> CallLog:
    """Returns the calls of the unfinished cell at the head, as its records list them."""
    bodies = []
    with contextlib.suppress(UnreadableRecordError):
        for record in iterate_ancestors(journal):
            bodies.append(read_body(record))
            if record["kind"] != "resume":
                break
    call_log: CallLog = {}
    for body in reversed(bodies):
        # A cell pauses only when no call is running, whereas a draft is saved while calls run.
        unanswered = RUNNING if "pending" in body else WAITING
        call_log.update({call_id: CallLogEntry(text, unanswered) for call_id, text in body.get("calls", ())})
        stepped = (event for step in body.get("steps", ()) for event in step[0])
        for kind, call_id, stored in itertools.chain(stepped, body.get("pending", ())):
            if kind in RESULT_KINDS and call_id in call_log:
                call_log[call_id] = CallLogEntry(call_log[call_id].text, kind, stored)
    return call_log


def _read_failures(journal: Journal) -> list[dict[str, Any]]:
    """Returns the bodies of the latest failed cells that made calls, oldest first. Only a guarded one has an `id`."""
    failures: list[dict[str, Any]] = []
    settled: set[str] = set()
    guarded_count = 0
    with contextlib.suppress(UnreadableRecordError):
        for record in iterate_ancestors(journal):
            if read_field(record, "kind") != "stop":
                continue
            body = read_body(record)
            if body.get("id") in settled:
                body = {key: value for key, value in body.items() if key not in ("id", "entropy")}
            settled.update(body.pop("settles", ()))
            if body["calls"] and ("id" in body or len(failures) < _KEPT_FAILURES):
                failures.append(body)
                guarded_count += "id" in body
                if guarded_count == _KEPT_FAILURES:
                    break
    return failures[::-1]


def read_guarded_failures(journal: Journal) -> list[dict[str, Any]]:
    """Returns the bodies of the failed cells whose calls must not be repeated by accident, oldest first."""
    return [failure for failure in _read_failures(journal) if "id" in failure]


def parse_call_log(failure: dict[str, Any]) -> CallLog:
    return {
        number: CallLogEntry(text, kind, stored, CallIdentity(*identity[0]) if identity else None)
        for number, text, kind, stored, *identity in failure["calls"]
    }


def create_stop_record(parent: str, call_log: CallLog, *, undoes_unfinished: bool = False, **fields: object) -> Record:
    """Returns the record that keeps a failed cell's calls. Of the further `fields`, the empty ones are omitted."""
    calls = [[number, *entry[: 4 if entry.identity else 3]] for number, entry in call_log.items()]
    body = {"paused": undoes_unfinished, "calls": calls} | {key: value for key, value in fields.items() if value}
    return create_record("stop", parent, body)


def renumber_calls(call_log: CallLog, journal: Journal) -> CallLog:
    """Returns `call_log` under the numbers that the model sees. They continue from the previous list, so they are
    unique.
    """
    failures = _read_failures(journal) if call_log else ()
    last = max(call[0] for call in failures[-1]["calls"]) if failures else 0
    return {last + call_id: entry for call_id, entry in call_log.items()}


def copy_failures(failures: list[dict[str, Any]], journal: Journal, parent: str) -> list[Record]:
    """Returns self-contained records that hold `failures` of `journal`, chained after `parent`."""
    expected = {call[3][0] for failure in failures for call in failure["calls"] if not isinstance(call[3], str)}
    records = select_records(journal, expected)
    for failure in failures:
        records.append(create_record("stop", parent, {**failure, "paused": False, "shapes": {}}))
        parent = records[-1]["id"]
    return records


def list_snapshot_records(snapshot: Snapshot, journal: Journal, superseded: Journal = ()) -> list[Record]:
    """Returns the records that put `snapshot` into `journal`, and keep recent failures' results readable after it.

    `superseded` are the records of a cell that `snapshot` includes, which will not be added to `journal`.
    """
    cells, full_journal = snapshot.cell_count, [*journal, *superseded]
    recent = [
        failure
        for failure in _read_failures(full_journal)
        if cells - failure.setdefault("cell", cells) < (_GUARDED_FOR_CELLS if "id" in failure else _KEPT_FOR_CELLS)
    ]
    return [*snapshot.list_new_blobs(journal), snapshot.base, *copy_failures(recent, full_journal, snapshot.base["id"])]


def carry_failures_into_turn(journal: Journal) -> list[Record]:
    """Returns a journal with no variables, in which the results of the last turn's failures stay readable."""
    carried = [
        {**failure, "carried": turn_count + 1}
        for failure in _read_failures(journal)
        if (turn_count := failure.get("carried", 0)) < (_GUARDED_FOR_TURNS if "id" in failure else 1)
    ]
    return copy_failures(carried, journal, "")


def drop_variables(earlier: Journal, records: Journal) -> list[Record]:
    """Returns the records to add to `earlier`, instead of a cell's `records`, to keep only its call log."""
    journal = [*earlier, *records]
    before, after = _read_failures(earlier), _read_failures(journal)
    known, guarded = [failure["calls"] for failure in before], {failure.get("id") for failure in after}
    new = [failure for failure in after if failure["calls"] not in known]
    if settled := [failure["id"] for failure in before if "id" in failure and failure["id"] not in guarded]:
        new.insert(0, {"calls": [], "settles": settled})
    return copy_failures(new, journal, get_head_id(earlier))


class KeptResults:
    """Answers `jsrepl.result(n)` from the latest failed cells that made calls, and `jsrepl.result()` from the last."""

    def __init__(self, journal: Journal) -> None:
        self._latest: CallLog = {}
        self._call_log: CallLog = {}
        for failure in _read_failures(journal):
            self._latest = parse_call_log(failure)
            self._call_log |= self._latest
        self._blobs = Blobs(journal)

    def get_result(self, arguments: list[Any]) -> CallResult:
        if not arguments:
            entries = sorted(self._latest.items())
            return CallResult.from_value([{"n": n, "call": entry.text, "state": entry.state} for n, entry in entries])
        number = arguments[0]
        if type(number) is not int or number not in self._call_log:
            return CallResult.from_error(
                "RangeError", f"No such call is kept. `await {RESULT_FUNCTION}()` lists those that are."
            )
        return load_result(self._call_log[number], self._blobs)


def load_result(entry: CallLogEntry, blobs: Blobs) -> CallResult:
    """Returns the stored result of a call, or an error that says why there is none."""
    if entry.kind not in RESULT_KINDS:
        return CallResult.from_error("Error", f"{entry.text} has no result: it {entry.state}.")
    try:
        return CallResult("json" if entry.kind == "exact" else entry.kind, blobs.load(entry.stored))  # type: ignore[arg-type]
    except UnreadableRecordError as error:
        message = f"The result of {entry.text} could not be restored, because {error}."
        return CallResult.from_error("Error", message, ran=True)


def find_source(journal: Journal, number: int) -> str | None:
    """Returns the text of a cell, unless compaction has dropped it."""
    for record in iterate_ancestors(journal):
        try:
            start = read_body(record)["start"] if number and read_field(record, "kind") == "cell" else {}
        except UnreadableRecordError:
            continue
        if start.get("number") == number:
            return str(start["source"])
    return None
