"""A cell's progress, as the sum of its log entries. It is enough for any process to resume the cell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict

from langchain_core.messages import ToolMessage

from jsrepl.middleware.compat.graph import Write
from jsrepl.middleware.inner_call import InnerCall
from jsrepl.runtime.journal.records import Record
from jsrepl.runtime.session.approvals import Decision
from jsrepl.runtime.tools.call_result import CallResult


class Question(TypedDict):
    """Where a hook or a tool stopped to ask the user."""

    answers: list[Any]  # To its earlier interrupts.
    id: str | None  # Of the open interrupt; None when that is a subgraph's, which keeps its own answers.
    shown: list[str]  # The ids of all the interrupts that it raised.


class CellStart(NamedTuple):
    """What a cell is, and where it started."""

    cell: str  # A digest of the model's call, code included.
    origin: str  # The task that started the cell, which names its subtasks.
    head: str  # The id of the journal's last record before the cell.


class Suspension(NamedTuple):
    """Why a cell stopped before its end, and the state of its open calls at that time."""

    questions: Mapping[str, Question]
    unstarted: Sequence[int]  # The calls that are certain not to have started.
    results: Mapping[int, CallResult]  # Of the calls that had ended, but are not yet in its records.
    error: str | None  # What stopped it. None when it is waiting for a person.


class CellCompletion(NamedTuple):
    """A finished cell's output. It is stored once a later cell depends on it, since LangGraph may discard it."""

    call: str  # A digest of the model's arguments.
    head: str  # The id of the journal's last record before the cell.
    reply: ToolMessage
    writes: Sequence[Write]


class LogEntry(NamedTuple):
    """One increment of one cell's progress. Every field is optional."""

    eval_id: str
    start: CellStart | None = None
    retained_record_count: int | None = None  # How many of the cell's records stay, if not all. `records` follow them.
    records: Sequence[Record] = ()
    calls: Sequence[InnerCall] = ()  # Open calls that have come further.
    started: Sequence[int] = ()  # Calls that were certain not to have started, and now may.
    answered: Sequence[int] = ()  # Calls whose results are now in the records.
    writes: Sequence[Write] = ()
    edits: Sequence[str] = ()
    decisions: Sequence[tuple[str, Decision]] = ()  # With each call's id.
    suspension: Suspension | None = None
    completion: CellCompletion | None = None


@dataclass
class CellProgress:
    """The sum of a cell's entries. Only `apply` changes it."""

    start: CellStart | None = None
    records: list[Record] = field(default_factory=list)  # What the cell adds to the journal, so far.
    writes: list[Write] = field(default_factory=list)  # Its calls' updates of state.
    calls: dict[int, InnerCall] = field(default_factory=dict)
    edits: list[str] = field(default_factory=list)  # What reviewers changed, in words for the model.
    decisions: dict[str, Decision] = field(default_factory=dict)
    questions: Mapping[str, Question] = field(default_factory=dict)
    unstarted: set[int] = field(default_factory=set)
    results: dict[int, CallResult] = field(default_factory=dict)
    is_waiting: bool = False  # For a person, and nothing has happened since.
    error: str | None = None
    completion: CellCompletion | None = None

    @property
    def origin(self) -> str:
        return self.start.origin if self.start else ""

    def apply(self, entry: LogEntry) -> None:
        if entry.retained_record_count is not None:
            del self.records[entry.retained_record_count :]
        self.records += entry.records
        self.writes += entry.writes
        self.edits += entry.edits
        self.decisions.update(entry.decisions)
        for call in entry.calls:
            self.calls[call.number] = call
        self.unstarted.difference_update(entry.started)
        for number in entry.answered:
            self.calls.pop(number, None)
            self.results.pop(number, None)
            self.unstarted.discard(number)
        if not entry.completion:
            self.is_waiting, self.error = False, None
        if suspension := entry.suspension:
            self.questions, self.unstarted = suspension.questions, set(suspension.unstarted)
            self.results.update(suspension.results)
            self.is_waiting, self.error = suspension.error is None, suspension.error
        self.completion = entry.completion
