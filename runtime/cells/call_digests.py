"""Computes the keys by which a call is recognised in a later cell: digests of its arguments, and its rewritten path."""

import contextlib
import hashlib
import json
import posixpath
from collections.abc import Container
from typing import Any

from jsrepl.runtime.steps.cell_state import CellState
from jsrepl.runtime.steps.payloads import parse_arguments
from jsrepl.runtime.steps.requests import Requests
from jsrepl.runtime.tools.names import TOOL_PREFIX

_PATH_KEYS = ("path", "file_path", "filePath", "filename")
_to_canonical_json = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=repr).encode


class CallDigests:
    """The keys of one cell's calls, each computed on first use."""

    def __init__(self, cell: CellState, read_only: Container[str]) -> None:
        self._cell = cell
        self._read_only = read_only
        self._digests: dict[int, tuple[str, str] | None] = {}
        # The id of the first read of each path, among the first `_scanned_count` calls.
        self._first_reads: dict[str | None, int] = {}
        self._scanned_count = 0

    def get_digests(self, call_id: int) -> tuple[str, str] | None:
        """Returns the exact and the masked digest of a call, or None if it has no side effects or cannot run."""
        if call_id not in self._digests:
            self._digests[call_id] = self._compute_digests(call_id)
        return self._digests[call_id]

    def cache_digests(self) -> None:
        """Computes the digests of every call in advance, so that a caller can do it off the event loop."""
        for call_id in [*self._cell.calls.arguments]:
            self.get_digests(call_id)

    def find_rewritten_path(self, call_id: int) -> str | None:
        """Returns the path that a call names, if the cell requested a read of that path before it."""
        requests = self._cell.calls
        for read_id in range(self._scanned_count + 1, call_id):
            if requests.get_name(read_id) in self._read_only:
                self._first_reads.setdefault(_extract_path(requests, read_id), read_id)
        self._scanned_count = max(self._scanned_count, call_id - 1)
        path = _extract_path(requests, call_id) if self._first_reads else None
        return path if path and self._first_reads.get(path, call_id) < call_id else None

    def _compute_digests(self, call_id: int) -> tuple[str, str] | None:
        function, text = self._cell.calls.get_name(call_id), self._cell.calls.arguments.get(call_id)
        if text is not None and function not in self._read_only:
            with contextlib.suppress(ValueError, RecursionError):
                canonical = format_canonical_arguments(parse_arguments(text))
                masked = self._cell.generated.mask(canonical)
                exact = _hash_call(function, canonical)
                return exact, exact if masked == canonical else _hash_call(function, masked)
        return None


def format_canonical_arguments(arguments: list[Any]) -> str:
    """Returns a text that is the same for every spelling of a call's `arguments`."""
    match arguments:
        # `items.map(tools.pay)` also passes an index and the array, which the tool never sees.
        case [item, int(index), list(items)] if items[index : index + 1] == [item]:
            arguments = [item]
    return _to_canonical_json(arguments or [{}])


def _extract_path(requests: Requests, call_id: int) -> str | None:
    """Returns the path that a built-in takes as its first argument, or that a tool takes under a usual key."""
    with contextlib.suppress(LookupError, ValueError, RecursionError):
        first = parse_arguments(requests.arguments[call_id])[0]
        if requests.get_name(call_id).startswith(TOOL_PREFIX):
            first = next((first[key] for key in _PATH_KEYS if key in first), None) if isinstance(first, dict) else None
        if isinstance(first, str):
            return posixpath.normpath(f"/{first.lstrip('/')}")[:1000]
    return None


def _hash_call(function: str, arguments: str) -> str:
    return hashlib.sha256(f"{function}{arguments}".encode(errors="surrogatepass")).hexdigest()[:24]
