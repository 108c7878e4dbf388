"""The stored form of cells' progress. Every key is spelled out here, so renaming an attribute cannot strand an
approval.

docs/journal-format.md describes the formats. fixtures/checkpoints/ has a sample of each.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from jsrepl.middleware.compat.graph import Write
from jsrepl.middleware.inner_call import InnerCall
from jsrepl.middleware.storage.cell_progress import CellCompletion, CellStart, LogEntry, Question, Suspension
from jsrepl.middleware.storage.state import JOURNAL
from jsrepl.runtime.journal.records import Record, get_head_id
from jsrepl.runtime.session.approvals import parse_decisions, serialize_decisions
from jsrepl.runtime.tools import exact_json
from jsrepl.runtime.tools.call_result import CallResult

PAUSE_FORMAT = 3
LOG_CHANNEL = "jsrepl_pause"


def check_format(stored: Mapping[str, Any]) -> None:
    """Raises for what a later release wrote. The first release wrote format 1 with no number."""
    if (version := stored.get("v", 1)) > PAUSE_FORMAT:
        raise RuntimeError(
            f"A newer version of jsrepl stored this cell (format {version}; this one reads {PAUSE_FORMAT}). "
            "Resume it with that version."
        )


class EntryCodec:
    """Writes and reads the entries of one log, in their order. A blob is stored once, and after that as its id."""

    def __init__(self) -> None:
        self._blobs: dict[str, Record] = {}

    def dump(self, entry: LogEntry, writes: Iterable[Write]) -> dict[str, Any]:
        """Returns `entry` as plain data and messages, without its empty parts.

        `writes` are those of the entry's to store.
        """
        stored: dict[str, Any] = {
            "eval": entry.eval_id,
            "records": self._dump_records(entry.records),
            "calls": [_dump_call(call) for call in entry.calls],
            "started": list(entry.started),
            "answered": list(entry.answered),
            "writes": [list(write) for write in writes],
            "edits": list(entry.edits),
        }
        stored = {key: value for key, value in stored.items() if value != []}
        if entry.decisions:
            stored["decisions"] = exact_json.dumps(serialize_decisions(dict(entry.decisions)))
        if entry.retained_record_count is not None:
            stored["kept"] = entry.retained_record_count
        if start := entry.start:
            stored["beginning"] = {"cell": start.cell, "origin": start.origin, "head": start.head}
        if suspension := entry.suspension:
            results = [[number, result.kind, result.payload] for number, result in suspension.results.items()]
            stored["suspension"] = {
                "asked": dict(suspension.questions),
                "unstarted": list(suspension.unstarted),
                "answers": json.dumps(results),
                "error": suspension.error,
            }
        if completion := entry.completion:
            given = [
                [key, self._dump_records(value) if _are_records(key, value) else value]
                for key, value in completion.writes
            ]
            stored["conclusion"] = {
                "call": completion.call,
                "head": completion.head,
                "reply": completion.reply,
                "writes": given,
            }
        return stored

    def load(self, stored: Mapping[str, Any]) -> LogEntry:
        records = self._load_records(stored.get("records", ()))
        start = suspension = completion = None
        if part := stored.get("beginning"):
            start = CellStart(part["cell"], part["origin"], part["head"])
        if part := stored.get("suspension"):
            results = {number: CallResult(kind, payload) for number, kind, payload in json.loads(part["answers"])}
            suspension = Suspension(part["asked"], part["unstarted"], results, part["error"])
        if part := stored.get("conclusion"):
            writes = [
                (key, self._load_records(value) if _are_records(key, value) else value) for key, value in part["writes"]
            ]
            completion = CellCompletion(part["call"], part["head"], part["reply"], writes)
        return LogEntry(
            stored["eval"],
            start=start,
            retained_record_count=stored.get("kept"),
            records=records,
            calls=[_load_call(call) for call in stored.get("calls", ())],
            started=stored.get("started", ()),
            answered=stored.get("answered", ()),
            writes=_load_writes(stored.get("writes", ())),
            edits=stored.get("edits", ()),
            decisions=[*parse_decisions(exact_json.loads(stored.get("decisions", "{}"))).items()],
            suspension=suspension,
            completion=completion,
        )

    def _dump_records(self, records: Iterable[Record]) -> list[Record | str]:
        return [record["id"] if record["id"] in self._blobs else self._remember_blob(record) for record in records]

    def _load_records(self, stored: Iterable[Record | str]) -> list[Record]:
        return [self._blobs[item] if isinstance(item, str) else self._remember_blob(item) for item in stored]

    def _remember_blob(self, record: Record) -> Record:
        if record["kind"] == "blob":
            self._blobs[record["id"]] = record
        return record


def _are_records(key: str, value: object) -> bool:
    return key == JOURNAL and isinstance(value, list)


def _load_writes(stored: Iterable[Sequence[Any]]) -> list[Write]:
    return [(key, value) for key, value in stored]


def _dump_call(call: InnerCall) -> dict[str, Any]:
    fields = {
        "function": call.function,
        "tool_call": call.tool_call,
        "options": call.options,
        "number": call.number,
        "request": call.request,
        "reviewed": call.review_index,
        "batch": call.batch,
        "executed": json.loads(json.dumps(call.executed, default=str)),  # Middleware may have added any object.
        "edited": call.edited,
        "facts": call.facts,
        "error_type": call.error_type,
        "screened": call.screening_index,
    }
    result = call.result
    if result and not isinstance(result.artifact, dict | None):  # Such as a data frame, which code never gets.
        result = result.model_copy(update={"artifact": None})
    # As encoded JSON, because a checkpointer's msgpack holds neither every number nor every string of JavaScript's.
    return {
        "json": exact_json.dumps(fields).encode(errors="surrogatepass"),
        "result": result,
        "pinned": call.review_writes,
    }


def _load_call(stored: Mapping[str, Any], format_1_number: str | None = None) -> InnerCall:
    fields = exact_json.loads(stored["json"])
    if format_1_number is not None:
        facts = {key: fields[key] for key in ("form", "checksum") if key in fields}
        fields = {"number": int(format_1_number), "request": None, "facts": facts, **fields}
    return InnerCall(
        function=fields["function"],
        tool_call=fields["tool_call"],
        options=fields["options"],
        number=fields["number"],
        request=fields["request"],
        review_index=fields["reviewed"],
        batch=fields["batch"],
        executed=fields["executed"],
        edited=fields["edited"],
        facts=fields["facts"],
        error_type=fields["error_type"],
        screening_index=fields["screened"],
        result=stored["result"],
        review_writes=stored["pinned"],
    )


def convert_format_1_pause(
    eval_id: str, pause: Mapping[str, Any], amendments: Iterable[Mapping[str, Any]]
) -> Iterator[LogEntry]:
    """Yields the entries equivalent to a pause of format 1, and to the decisions made since."""

    def load_calls(stored: Mapping[str, Any]) -> list[InnerCall]:
        return [_load_call(call, number) for number, call in stored["calls"].items()]

    first_head, head = (get_head_id([pause[key]] if pause[key] else []) for key in ("first_head", "head"))
    # The updates of the message's earlier cells were kept as one list, so the first of those cells gets them all.
    for index, reply in enumerate(pause["earlier_replies"]):
        before, writes = (head, []) if index else (first_head, _load_writes(pause["earlier_writes"]))
        yield LogEntry(reply.tool_call_id, completion=CellCompletion("", before, reply, writes))
    calls = load_calls(pause)
    questions = {
        key: Question(answers=item["answers"], id=item["id"], shown=[]) for key, item in pause["asked"].items()
    }
    unstarted = [call.number for call in calls if call.executed is None and call.result is None]
    yield LogEntry(
        eval_id,
        start=CellStart(pause["cell"], pause["origin"], head),
        records=pause["records"],
        calls=calls,
        writes=_load_writes(pause["writes"]),
        edits=pause["edits"],
        suspension=Suspension(questions, unstarted, {}, pause["error"]),
    )
    for amendment in sorted(amendments, key=lambda item: item["sequence"]):
        calls = load_calls(amendment)
        started = [call.number for call in calls]
        yield LogEntry(eval_id, calls=calls, started=started, writes=_load_writes(amendment["writes"]))
