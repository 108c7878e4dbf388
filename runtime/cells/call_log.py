"""The list of a cell's calls and their outcomes, and its text for the model."""

import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from jsrepl.runtime.host import CallOrigin
from jsrepl.runtime.result import truncate
from jsrepl.runtime.steps.requests import RESULT_FUNCTION

# The state of a call that has no result.
type OpenCallState = Literal["running", "waiting"]
RUNNING: OpenCallState = "running"
WAITING: OpenCallState = "waiting"

RETURNED, FAILED, UNKNOWN, NOT_RUN = "returned", "failed", "may or may not have happened", "did not run"
_REUSE_ADVICE = (
    "Its calls are not undone: send the corrected cell with `reuse_calls: true`, and finished calls return their "
    "stored results instead of running again. Read-only calls do run again."
)
_MAX_LINES = 16
_MAX_NAMED = 3
_MAX_RANGES = 12


class CallIdentity(NamedTuple):
    """A call's origin, and the digests by which a later call matches it."""

    cell_id: str
    fingerprint: str
    occurrence: int
    exact: str
    masked: str  # With generated UUIDs and timestamps masked.
    rewritten_path: str | None = None  # The path that it changed, if its cell had read that path before.

    @property
    def origin(self) -> CallOrigin:
        return CallOrigin(self.cell_id, self.fingerprint, self.occurrence)


class CallLogEntry(NamedTuple):
    """One call. Records store these fields."""

    text: str  # As in `tools.pay({"amount":1})`.
    kind: str  # The kind of its result, or its `OpenCallState`.
    stored: str | list[str] = ""  # The result's payload, or its blob's id.
    identity: CallIdentity | None = None  # Only in a failed cell's list, for a call with side effects.

    @property
    def key(self) -> tuple[str, CallOrigin] | None:
        """What is the same in every list that has this call. The origin alone does not tell functions apart."""
        return (self.function, self.identity.origin) if self.identity else None

    @property
    def is_guarded(self) -> bool:
        return self.identity is not None and self.state in (RETURNED, UNKNOWN)

    @property
    def function(self) -> str:
        return self.text.partition("(")[0]

    @property
    def error(self) -> dict[str, object]:
        return json.loads(self.stored) if self.kind == "error" and isinstance(self.stored, str) else {}

    @property
    def state(self) -> str:
        """The call's outcome. An error's `ran` property says whether the call ran, never started, or may have run."""
        if self.kind != "error":
            return UNKNOWN if self.kind == RUNNING else NOT_RUN if self.kind == WAITING else RETURNED
        ran: Any = self.error.get("ran")
        return {True: RETURNED, False: NOT_RUN, "maybe": UNKNOWN, None: FAILED}[ran]


# By the call's id.
type CallLog = dict[int, CallLogEntry]


def has_effects(call_log: CallLog) -> bool:
    """Returns whether any call may have run."""
    return any(entry.state != NOT_RUN for entry in call_log.values())


def format_call_log(call_log: CallLog) -> str:
    """Formats the calls in a few lines, grouped by function and outcome."""
    groups: dict[tuple[str, str], list[int]] = {}
    for call_id, entry in sorted(call_log.items()):
        groups.setdefault((entry.function, entry.state), []).append(call_id)
    lines = [
        _format_group(function, state, ids, call_log)
        for (function, state), ids in itertools.islice(groups.items(), _MAX_LINES)
    ]
    if rest := sum(map(len, list(groups.values())[_MAX_LINES:])):
        lines.append(f"  … and {rest} more calls")
    heading = f"`await {RESULT_FUNCTION}(n)` gives the result of call #n, and `await {RESULT_FUNCTION}()` lists all."
    if any(entry.is_guarded for entry in call_log.values()):
        heading = f"{_REUSE_ADVICE} {heading}"
    return "\n".join([heading if has_effects(call_log) else "None of its calls ran.", *lines])


def _format_group(function: str, state: str, ids: Sequence[int], call_log: CallLog) -> str:
    def format_call(call_id: int) -> str:
        entry = call_log[call_id]
        reason = " ".join(str(entry.error.get("message", "")).split())
        return f"#{call_id} {entry.text.removeprefix(function)}" + (
            f" {reason[:120]}{'…' * (len(reason) > 120)}" if reason else ""
        )

    if len(ids) <= _MAX_NAMED:
        calls = "; ".join(map(format_call, ids))
    else:
        ranges = list(itertools.islice(_format_ranges(ids), _MAX_RANGES + 1))
        ranges[_MAX_RANGES:] = ["…"] * (len(ranges) > _MAX_RANGES)
        calls = f"#{', '.join(ranges)}. First {format_call(ids[0])}; last {format_call(ids[-1])}"
    return truncate(f"  {function}: {len(ids)} {'finished' if state == RETURNED else state}: {calls}", 1000)


def _format_ranges(ids: Sequence[int]) -> Iterator[str]:
    for _, run in itertools.groupby(enumerate(ids), lambda pair: pair[1] - pair[0]):
        first, *rest = (call_id for _, call_id in run)
        yield f"{first}-{rest[-1]}" if rest else str(first)
