"""A cell's result, and the reply that a model reads. Text from a cell cannot forge the reply's tags."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple, TypedDict

from jsrepl.runtime.steps.report import Excerpt

# The `code` of an error that a cell got because its front end offers no files.
NO_FILES = "NO_FILES"

_REPLY_TAGS = re.compile(r"<(?=\s*/?\s*(?:stdout|result|error)\b)", re.IGNORECASE)
_LONE_SURROGATES = re.compile("[\ud800-\udfff]")
_INVALID_TYPE_CHARACTERS = re.compile(r"[^\w$.]", re.ASCII)


def truncate(excerpt: Excerpt | str, limit: int) -> str:
    """Returns at most `limit` characters from the start and end of the text, around a marker that counts the omitted
    ones.
    """
    start, skipped, end = ("", 0, excerpt) if isinstance(excerpt, str) else excerpt
    length = len(start) + skipped + len(end)
    if length <= limit:
        text = start + end
    else:
        # The marker counts towards `limit`, unless that would leave fewer than 20 characters of text.
        capacity = max(limit - len(format_truncation_marker(length)), min(limit, 20))
        first, last = (start or end)[: capacity - capacity // 2], end[max(0, len(end) - capacity // 2) :]
        text = first + format_truncation_marker(length - len(first) - len(last)) + last
    return text if text.isascii() else _LONE_SURROGATES.sub("\ufffd", text)


def format_truncation_marker(missing: int) -> str:
    return f"\n… [{missing:,} characters cut] …\n"


def _raise_error(error: Exception) -> None:
    raise error


def _escape_tags(text: str) -> str:
    return _REPLY_TAGS.sub("&lt;", text)


@dataclass(frozen=True)
class CellError:
    """Why a cell failed. `type` is a JavaScript error's name, `CheckError`, or the reason for which it was stopped."""

    type: str
    message: str
    line: int | None = None
    column: int | None = None
    # Where it happened, and what became of the cell's calls, as lines to show below the message.
    details: str = ""
    # Identifies a cause that a front end can remedy, such as `NO_FILES`.
    code: str | None = None

    def __str__(self) -> str:
        return f"{self.type}: {self.message}\n{self.details}".rstrip()


class Attachment(NamedTuple):
    """An image or a PDF that the cell passed to `display`."""

    mime_type: str
    data: bytes


@dataclass(frozen=True)
class Call:
    """A call from code. `id` stays the same when the call is resumed or repeated, so it is an idempotency key."""

    id: str
    name: str  # The tool's own name: `get_score`, `write_file`.
    args: dict[str, Any]
    function: str  # The name that code called: `tools.getScore`, `writeFile`.
    cell_id: str


class CellStats(TypedDict):
    """The resource usage of a cell. Times exclude pauses."""

    js_ms: float
    wall_ms: float
    # The time to rebuild the variables; 0 when a worker still held them.
    restore_ms: float
    # The worker's peak memory growth in bytes, over all its cells. None if the system does not report it.
    peak_memory: int | None
    # How often each function was called.
    calls: dict[str, int]


@dataclass
class CellResult:
    """The outcome of one cell. Pickling it reads its `value`."""

    # The printed value; empty after an error.
    text: str = ""
    stdout: str = ""
    error: CellError | None = None
    # Additional information for the model, one line each.
    notes: list[str] = field(default_factory=list)
    # Whether the cell was stopped, so that variables are as they were before it. Its calls are never undone.
    rolled_back: bool = False
    attachments: list[Attachment] = field(default_factory=list, repr=False)
    # The calls that wait for approval. If there are any, the cell is paused and has no value or error yet.
    pending_calls: list[Call] = field(default_factory=list)
    # None for a cell that never started.
    stats: CellStats | None = field(default=None, repr=False, compare=False)
    fetch_value: Callable[[], Any] | None = field(default=None, repr=False, compare=False)
    # Notes that only `reply` shows, since they are no warning: the declared variables, and how to read truncated text.
    hints: list[str] = field(default_factory=list, repr=False)

    @cached_property
    def value(self) -> Any:
        """The cell's value as Python data, or None after an error. Raises ValueError for a cycle or the like."""
        return self.fetch_value() if self.fetch_value else None

    def __getstate__(self) -> dict[str, Any]:
        try:
            return {"value": self.value, **vars(self), "fetch_value": None}
        except ValueError as error:
            return {**vars(self), "fetch_value": partial(_raise_error, error)}

    @property
    def reply(self) -> str:
        """The text for a model: `<stdout>` with the output and notes if any, then `<result>` or `<error type="…">`."""
        lines = [self.stdout] * bool(self.stdout) + [f"[note] {note}" for note in (*self.notes, *self.hints)]
        printed = "<stdout>\n{}\n</stdout>\n".format(_escape_tags("\n".join(lines))) if lines else ""
        if self.pending_calls:
            return f"{printed}The cell is paused: {len(self.pending_calls)} call(s) are waiting for approval."
        if self.error is None:
            return f"{printed}<result>{_escape_tags(self.text)}</result>"
        body = f"{self.error.message}\n{self.error.details}" if self.error.details else self.error.message
        error_type = _INVALID_TYPE_CHARACTERS.sub("_", self.error.type[:100])
        return f'{printed}<error type="{error_type}">{_escape_tags(body)}</error>'
