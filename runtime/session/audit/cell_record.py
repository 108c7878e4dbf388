"""`CellRecord`: a cell that has ended, with its calls and the variables from before it."""

import dataclasses
import datetime
import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

from jsrepl.runtime.cells.call_log import CallLogEntry
from jsrepl.runtime.host import CallOrigin
from jsrepl.runtime.journal.records import AUDIT, Blobs, Record, UnreadableRecordError, read_body, read_field
from jsrepl.runtime.result import CellError
from jsrepl.runtime.session.approvals import Decision, parse_decisions
from jsrepl.runtime.session.audit.writing import RECORDED_LOCAL_FUNCTIONS
from jsrepl.runtime.session.call_ids import derive_call_id
from jsrepl.runtime.tools import exact_json

RECORD_FORMAT = 1
_DOCUMENT_TYPE = "jsrepl-cell"


@dataclasses.dataclass(frozen=True)
class CallRecord:
    """One call that a cell requested."""

    # The id that `get_current_call` gave. None for a call that a budget or the allowlist refused.
    id: str | None
    cell_id: str
    name: str  # The tool's own name.
    function: str  # The name that code called.
    # What code passed: its one object, or else the list of its arguments. None if `id` is.
    args: dict[str, Any] | list[Any] | None
    # "returned", "failed", "did not run", or "may or may not have happened".
    state: str
    result: Any = None
    error: CellError | None = None
    # True, a `Reject`, or the edited arguments. None if nobody was asked.
    decision: Decision | None = None
    # Whether the result is the stored one of a failed cell's call, which has the same id.
    is_reused: bool = False


class CellRecord:
    """What one cell did. `replay_cell` runs it again offline."""

    def __init__(self, audit: Record, records_by_id: Mapping[str, Record]) -> None:
        self._audit = audit
        self._records_by_id = records_by_id
        self.body = body = read_body(audit)
        self.id: str = body["id"]
        self.code: str = body["code"]
        self.reply: str = body["reply"]
        self.ended_at = datetime.datetime.fromtimestamp(body["time"], datetime.UTC)

    def __repr__(self) -> str:
        return f"CellRecord(id={self.id!r}, code={self.code!r:.60})"

    @cached_property
    def calls(self) -> list[CallRecord]:
        """The cell's calls, in the order in which it requested them."""
        decisions = parse_decisions(exact_json.loads(self.body.get("decisions", "{}")))
        calls = self.body.get("calls", ())
        return [self._read_call(call, decisions) for call in calls if call["function"] not in RECORDED_LOCAL_FUNCTIONS]

    @cached_property
    def blobs(self) -> Blobs:
        """The large results of the cell's calls."""
        return Blobs([*self._find_blobs(self.body), *self.body.get("blobs", ())])

    def build_journal(self) -> list[Record]:
        """Returns the journal from before the cell. Raises ValueError if part of it is no longer stored."""
        # Newest first. Each record comes after its blobs in a journal.
        records, record_id = [], self.body["before"]
        while record_id:
            try:
                record = self._records_by_id[record_id]
                records += [record, *self._find_blobs(read_body(record))]
            except KeyError, UnreadableRecordError:
                raise ValueError(f"The variables from before cell {self.id} are damaged or no longer stored.") from None
            record_id = record["parent"]
        return list({record["id"]: record for record in reversed(records)}.values())

    def to_json(self) -> str:
        """Returns the record as one self-contained document."""
        records = [*self.build_journal(), *self._find_blobs(self.body)]
        document = {"type": _DOCUMENT_TYPE, "v": RECORD_FORMAT, "code": self.code, "reply": self.reply}
        return json.dumps(document | {"audit": self._audit, "records": records}, indent=1)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Reverses `to_json`. Raises ValueError for any other text."""
        try:
            document = json.loads(text)
            if document["type"] != _DOCUMENT_TYPE:
                raise ValueError(f"its type is {document['type']!r:.40}")
            if document["v"] > RECORD_FORMAT:
                raise ValueError(f"it has format {document['v']}, and needs a newer version of jsrepl")
            record = cls(document["audit"], {record["id"]: record for record in document["records"]})
            if record.code != document["code"]:
                raise ValueError("its `code` was edited. Give changed code to replay_cell or to --code instead")
        except LookupError, TypeError, RecursionError:
            raise ValueError("This is not the output of CellRecord.to_json().") from None
        except (ValueError, UnreadableRecordError) as error:
            raise ValueError(f"This cannot be read as the output of CellRecord.to_json(): {error}") from None
        return record

    def _find_blobs(self, body: Mapping[str, Any]) -> list[Record]:
        """Returns the stored blobs that the body of an audit record or a journal record refers to."""
        events = [*(event for step in body.get("steps", ()) for event in step[0]), *body.get("pending", ())]
        stored = [event[2] for event in events]
        stored += [call.get("result") if isinstance(call, dict) else call[3] for call in _list_stored_results(body)]
        stored += state if isinstance(state := body.get("state"), list) else ()
        ids = dict.fromkeys(item[0] for item in stored if isinstance(item, list))
        return [self._records_by_id[blob_id] for blob_id in ids if blob_id in self._records_by_id]

    def _read_call(self, call: dict[str, Any], decisions: Mapping[str, Decision]) -> CallRecord:
        function, kind = call["function"], call["kind"]
        try:
            payload = self.blobs.load(call.get("result", ""))
        except UnreadableRecordError as error:
            raise ValueError(f"A result of cell {self.id} cannot be read, because {error}.") from None
        entry = CallLogEntry(function, kind, payload)
        call_id = derive_call_id(function, CallOrigin(*call["origin"])) if "origin" in call else None
        return CallRecord(
            call_id,
            self.id,
            call["name"] or function,
            function,
            _read_arguments(self.blobs.load(call["args"])) if "args" in call else None,
            entry.state,
            payload if kind in ("text", "rows") else exact_json.loads(payload) if kind in ("json", "exact") else None,
            CellError(str(entry.error["name"]), str(entry.error["message"])) if kind == "error" else None,
            decisions.get(call_id or ""),
            call.get("reused", False),
        )


def index_cells(records: Iterable[Record]) -> list[CellRecord]:
    """Returns the cells of the audit records among `records`, in their order. The others may be in any order."""
    by_id = {read_field(record, "id"): record for record in records}
    try:
        return [CellRecord(record, by_id) for record in by_id.values() if read_field(record, "kind") == AUDIT]
    except UnreadableRecordError as error:
        raise ValueError(f"A cell of this history cannot be read, because {error}.") from None


def _list_stored_results(body: Mapping[str, Any]) -> Sequence[Any]:
    # The `calls` of a paused cell's record have no results.
    return () if "steps" in body else body.get("calls", ())


def _read_arguments(text: str) -> dict[str, Any] | list[Any] | None:
    try:
        arguments: list[Any] = exact_json.loads(text) or [{}]
    except ValueError, RecursionError:
        return None
    return arguments[0] if len(arguments) == 1 and isinstance(arguments[0], dict) else arguments
