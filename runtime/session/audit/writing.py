"""Creates the `audit` record of a cell. docs/journal-format.md describes it."""

import dataclasses
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from jsrepl.runtime.cells.trace import CellTrace
from jsrepl.runtime.journal.records import AUDIT, Blobs, Record, create_record, read_field, select_records
from jsrepl.runtime.session.approvals import Decision, serialize_decisions
from jsrepl.runtime.steps.cell_state import RESULT_KINDS
from jsrepl.runtime.tools import exact_json

# The local functions whose results depend on the host's options, which a replay does not have.
RECORDED_LOCAL_FUNCTIONS = frozenset({"jsrepl.describe", "jsrepl.search", "jsrepl.module", "jsrepl.importBase"})
_MAX_INLINE_ARGUMENT_CHARS = 100_000
_MAX_AUDITED_CLOCK_RUNS = 100_000


@dataclasses.dataclass
class AuditEntry:
    """A cell that has ended, with what its front end knows of it. Serializing it is left until it is needed."""

    trace: CellTrace
    cell_id: str
    reply: str
    # By call id.
    decisions: Mapping[str, Decision]
    get_tool_name: Callable[[str], str | None]
    ended_at: float = dataclasses.field(default_factory=time.time)

    def create_record(self, stored_records: Iterable[Record]) -> Record:
        """Returns the audit record. It embeds the blobs that it needs, unless they are among `stored_records`."""
        trace = self.trace
        body: dict[str, Any] = {
            "id": self.cell_id,
            "time": self.ended_at,
            "duration": round(trace.guard.cell.time, 3) if trace.guard else 0,
            "code": trace.code,
            "reply": self.reply,
            "before": trace.before,
            "limits": [*vars(trace.limits).values()],
            "start": {key: value for key, value in trace.start.items() if key in _START_KEYS},
        }
        if trace.guard and (clock := trace.guard.cell.generated.list_clock_runs(_MAX_AUDITED_CLOCK_RUNS)):
            body["start"]["clock"] = clock
        argument_blobs = Blobs(())
        if calls := self._list_calls(argument_blobs):
            body["calls"] = calls
        if self.decisions:
            body["decisions"] = exact_json.dumps(serialize_decisions(self.decisions))
        if blob_ids := {call["result"][0] for call in calls if isinstance(call.get("result"), list)}:
            blob_ids -= {read_field(record, "id") for record in stored_records}
            body["blobs"] = select_records([*trace.journal, *trace.added_blobs], blob_ids)
        if argument_blobs.added:
            body["blobs"] = [*body.get("blobs", ()), *argument_blobs.added]
        return create_record(AUDIT, "", body)

    def _list_calls(self, argument_blobs: Blobs) -> list[dict[str, Any]]:
        trace, guard = self.trace, self.trace.guard
        calls: dict[int, dict[str, Any]] = {}
        for call_id, entry in trace.call_log.items():
            function = entry.function
            call = calls[call_id] = {"function": function, "name": self.get_tool_name(function), "kind": entry.kind}
            if entry.kind in RESULT_KINDS:
                call["result"] = entry.stored
            if guard and (arguments := guard.cell.calls.arguments.get(call_id)) is not None:
                earlier = guard.find_continued_call(call_id)
                text = arguments.decode(errors="replace")
                # Compressed one by one, so that the host never holds several copies of them all.
                call["args"] = argument_blobs.store(text) if len(text) > _MAX_INLINE_ARGUMENT_CHARS else text
                call["origin"] = guard.get_origin(call_id)
                if earlier and earlier.is_finished:
                    call["reused"] = True
            else:
                call["text"] = entry.text
        for events, milliseconds, _ in guard.cell.steps if guard else ():
            for kind, call_id, stored in events:
                if guard and kind in RESULT_KINDS:
                    if (function := guard.cell.calls.get_name(call_id)) in RECORDED_LOCAL_FUNCTIONS:
                        text = guard.cell.calls.format_call(call_id)
                        calls[call_id] = {"function": function, "kind": kind, "result": stored, "text": text}
                    if call_id in calls:
                        calls[call_id]["at"] = milliseconds
        return [call for _, call in sorted(calls.items())]


_START_KEYS = frozenset({"seed", "functions", "budgets", "untimed", "reuse"})
