"""The records of a journal: creating them, verifying them, and following them back from the head.

A record is plain, versioned data that names its parent and is identified by a hash. See docs/journal-format.md.
"""

__lazy_modules__ = ["compression.zstd"]

import base64
import compression.zstd
import contextlib
import hashlib
import json
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypedDict

# The key of an agent's state that holds its journal.
JOURNAL = "jsrepl_journal"
# The kind of record that says what a cell did. It is stored beside a journal, and is never part of one.
AUDIT = "audit"
FORMAT_VERSION = 3
# Format 3 only adds snapshots whose state is in blobs. Other records keep format 2, which more releases can read.
_DEFAULT_FORMAT = 2
READABLE_FORMATS = tuple(range(1, FORMAT_VERSION + 1))
# Goes up whenever a release could change what a stored cell computes. The guest is told each cell's own.
RUNTIME_VERSION = 4
# Text this long is compressed, and a result this long is stored once, in a record of its own.
LARGE_TEXT = 2000
_COMPRESSED = "zstd:"
to_compact_json = json.JSONEncoder(separators=(",", ":")).encode


class Record(TypedDict):
    """One stored entry of a journal. `data` is its JSON body or a blob's text, compressed if it is long."""

    v: int
    kind: str
    id: str
    parent: str
    data: str


type Journal = Sequence[Record]


class UnreadableRecordError(Exception):
    """A record cannot be restored. The message completes the sentence "it could not be restored because ...".

    `needs` is the format or the runtime that a host must have, if that is the cause.
    """

    def __init__(self, reason: str, needs: dict[str, Any] | None = None) -> None:
        super().__init__(reason)
        self.needs = needs or {}


def read_field(record: object, name: str) -> str:
    """Reads a field of a record that may be damaged."""
    value = record.get(name) if isinstance(record, dict) else None
    return value if isinstance(value, str) else ""


def get_head_id(journal: Journal) -> str:
    return (read_field(journal[-1], "id") or "damaged") if journal else ""


def is_snapshot(record: Record) -> bool:
    """Returns whether `record` is a `base` in a format that this release reads."""
    return read_field(record, "kind") == "base" and record.get("v") in READABLE_FORMATS


def extend_journal(journal: Journal, records: Iterable[Record]) -> list[Record]:
    """Returns `journal` plus `records`. A snapshot replaces all but its own blobs, back to the last `recovery`."""
    extended = list(journal)
    for record in records:
        if is_snapshot(record):
            start, blob_ids = len(extended), read_snapshot_blob_ids(record)
            while start and read_field(extended[start - 1], "kind") != "recovery":
                start -= 1
            extended[start:] = select_records(extended[start:], blob_ids)
        extended.append(record)
    return extended


def read_snapshot_blob_ids(snapshot: Record) -> set[str]:
    """Returns the ids of the blobs that hold parts of a snapshot's state, or none if the snapshot is damaged."""
    if snapshot["v"] > _DEFAULT_FORMAT:
        with contextlib.suppress(UnreadableRecordError):
            return {part[0] for part in read_body(snapshot)["state"] if isinstance(part, list)}
    return set()


def select_records(records: Journal, ids: Container[str]) -> list[Record]:
    """Returns each of `records` whose id is in `ids`, once."""
    return list({record["id"]: record for record in records if read_field(record, "id") in ids}.values())


def _compute_record_id(kind: str, parent: str, text: bytes) -> str:
    digest = hashlib.sha256(f"{kind} {parent} ".encode(errors="replace"))
    digest.update(text)
    return digest.hexdigest()[:24]


def _compress_if_large(text: bytes) -> str:
    if len(text) < LARGE_TEXT:
        return text.decode()
    return _COMPRESSED + base64.b64encode(compression.zstd.compress(text, 1)).decode()


def create_record(kind: str, parent: str, body: dict[str, Any], version: int = _DEFAULT_FORMAT) -> Record:
    text = to_compact_json(body).encode()
    return Record(
        v=version,
        kind=kind,
        id=_compute_record_id(kind, parent, text),
        parent=parent,
        data=_compress_if_large(text),
    )


def verify_record(record: Record) -> bytes:
    """Returns the record's text. Raises UnreadableRecordError if it is damaged or has a newer format."""
    version = record.get("v") if isinstance(record, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        reason = f"a newer version of jsrepl stored it (format {version}; this one reads {FORMAT_VERSION})"
        raise UnreadableRecordError(reason, {"format": version})
    data = read_field(record, "data")
    text = data.encode(errors="replace")
    if data.startswith(_COMPRESSED):
        try:
            text = compression.zstd.decompress(base64.b64decode(text[len(_COMPRESSED) :]))
        except ValueError, MemoryError, compression.zstd.ZstdError:
            text = b""
    if _compute_record_id(read_field(record, "kind"), read_field(record, "parent"), text) != read_field(record, "id"):
        raise UnreadableRecordError("its stored record is damaged")
    return text


def read_body(record: Record) -> dict[str, Any]:
    body: dict[str, Any] = json.loads(verify_record(record))
    return body


def iterate_ancestors(journal: Journal) -> Iterator[Record]:
    """Yields the head and its ancestors, newest first, back to a snapshot or the start."""
    expected_id: str | None = None
    for record in reversed(journal):
        kind = read_field(record, "kind")
        if kind != "blob" and expected_id in (None, read_field(record, "id")):
            yield record
            expected_id = read_field(record, "parent")
            if not expected_id:
                return


def index_reusable_blobs(journal: Journal) -> dict[str, Record]:
    """Returns the blobs that a new record may refer to, by id."""
    blobs: dict[str, Record] = {}
    # A snapshot in `journal` may not have replaced the records before it yet.
    for record in extend_journal((), journal):
        kind = read_field(record, "kind")
        if kind == "blob":
            blobs[read_field(record, "id")] = record
        elif kind == "recovery":  # An earlier blob may be the damaged record.
            blobs.clear()
    return blobs


class Blobs:
    """The large results of a journal, and those that a running cell adds."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.added: list[Record] = []

    @cached_property
    def _by_id(self) -> dict[str, Record]:
        blobs: dict[str, Record] = {}
        for record in self._journal:
            kind = read_field(record, "kind")
            if kind == "blob":
                blobs[read_field(record, "id")] = record
        return blobs

    @cached_property
    def _trusted(self) -> set[str]:
        return set(index_reusable_blobs(self._journal))

    def store(self, payload: str) -> str | list[str]:
        """Returns the stored form of `payload`: itself if it is short, or else a list with its blob's id."""
        if len(payload) < LARGE_TEXT:
            return payload
        text = payload.encode()
        blob_id = _compute_record_id("blob", "", text)
        if blob_id not in self._trusted:
            self._trusted.add(blob_id)
            record = self._by_id[blob_id] = Record(
                v=_DEFAULT_FORMAT, kind="blob", id=blob_id, parent="", data=_compress_if_large(text)
            )
            self.added.append(record)
        return [blob_id]

    def load(self, stored: str | list[str]) -> str:
        if isinstance(stored, str):
            return stored
        if stored[0] not in self._by_id:
            raise UnreadableRecordError("a stored result that it used is missing")
        return verify_record(self._by_id[stored[0]]).decode()
