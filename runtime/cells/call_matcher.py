"""Matches a cell's calls with the calls of earlier failed cells.

Two calls match if they have the same function and arguments: exactly, or else with generated values masked. Each
earlier call matches once. Matching depends only on the journal and the cell's requests, so a resume repeats it.

A read-modify-write never matches, because its read runs again and sees the first write. It is recognised by its path.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from jsrepl.runtime.cells import history
from jsrepl.runtime.cells.call_digests import CallDigests
from jsrepl.runtime.cells.call_log import RETURNED, CallLogEntry
from jsrepl.runtime.host import CallOrigin
from jsrepl.runtime.steps.cell_state import CellState


class EarlierCall(NamedTuple):
    """A call of a failed cell that finished or may have run."""

    number: int
    entry: CallLogEntry
    origin: CallOrigin

    @property
    def is_finished(self) -> bool:
        return self.entry.state == RETURNED


class CallMatcher:
    """Matches the calls of one cell. `failures` are the guarded lists from before it, oldest first."""

    def __init__(self, cell: CellState, failures: Sequence[dict[str, Any]], digests: CallDigests) -> None:
        self._cell = cell
        self._failures = failures
        self._digests = digests
        self._matches: dict[int, EarlierCall] = {}
        self._matched_batch_count = 0
        self._consumed: set[Hashable] = set()
        self._candidates = _index_calls(failures)
        self._rewrites = {
            (earlier.entry.function, path): earlier
            for calls in self._candidates.values()
            for earlier in calls
            if earlier.entry.identity and (path := earlier.entry.identity.rewritten_path)
        }

    def find_match(self, call_id: int) -> EarlierCall | None:
        """Returns the earlier call that has the function and the arguments of `call_id`."""
        self._match_new_requests()
        return self._matches.get(call_id)

    def find_rewrite(self, call_id: int) -> EarlierCall | None:
        """Returns the unmatched earlier call that read and changed the same path as `call_id`, if that has no match."""
        if not self._rewrites or self.find_match(call_id):
            return None
        path = self._digests.find_rewritten_path(call_id) or ""
        earlier = self._rewrites.get((self._cell.calls.get_name(call_id), path))
        return None if earlier is None or earlier.entry.key in self._consumed else earlier

    def list_matched_failures(self) -> list[str]:
        """Returns the ids of the lists in which any call has matched, or else the id of the latest list."""
        self._match_new_requests()
        matched = [
            failure["id"]
            for failure in self._failures
            if any(entry.key in self._consumed for entry in history.parse_call_log(failure).values())
        ]
        return matched or [self._failures[-1]["id"]]

    def _match_new_requests(self) -> None:
        if not self._candidates:
            return
        batches = self._cell.request_batches
        for batch in batches[self._matched_batch_count :]:
            digests = {call_id: found for call_id in batch if (found := self._digests.get_digests(call_id))}
            # Exact matches come first, so that no call takes the earlier call of a sibling.
            keys = [(call_id, pair[index]) for index in (0, 1) for call_id, pair in digests.items()]
            keys += [(call_id, self._cell.calls.format_call(call_id)) for call_id in digests]
            for call_id, key in keys:
                candidates = self._candidates.get(key)
                while candidates and call_id not in self._matches:
                    if (earlier := candidates.popleft()).entry.key not in self._consumed:
                        self._consumed.add(earlier.entry.key)
                        self._matches[call_id] = earlier
        self._matched_batch_count = len(batches)


def _index_calls(failures: Sequence[dict[str, Any]]) -> dict[str, deque[EarlierCall]]:
    """Returns the guarded calls by digest, those of the latest list first. A call's latest outcome counts."""
    candidates: dict[str, deque[EarlierCall]] = defaultdict(deque)
    seen: set[Hashable] = set()
    for failure in reversed(failures):
        for number, entry in sorted(history.parse_call_log(failure).items()):
            if (identity := entry.identity) and entry.key not in seen and entry.is_guarded:
                seen.add(entry.key)
                # A truncated text, which `_identify_by_text` may use, could match a different call.
                for key in {identity.exact, identity.masked} if "…" not in identity.exact else ():
                    candidates[key].append(EarlierCall(number, entry, identity.origin))
    return candidates
