"""The stored form of a snapshot: a `base` record, and a blob for each large part of its state.

The guest splits the state between variables, so the journal already has the blobs of an unchanged variable.
"""

from itertools import groupby
from typing import Any, NamedTuple

from jsrepl.runtime.journal.records import FORMAT_VERSION, Blobs, Journal, Record, create_record, index_reusable_blobs

_MIN_BLOB_CHARS = 32_000


class Snapshot(NamedTuple):
    """The state after `cell_count` cells."""

    base: Record
    blobs: list[Record]
    cell_count: int

    def list_new_blobs(self, journal: Journal) -> list[Record]:
        """Returns the blobs of which `journal` has no intact copy."""
        stored = index_reusable_blobs(journal) if self.blobs else {}
        return [blob for blob in self.blobs if stored.get(blob["id"]) != blob]


def create_snapshot(body: dict[str, Any]) -> Snapshot:
    """Returns the snapshot of a `base` record's body, whose `state` has a tab wherever it may be split."""
    blobs, parts = Blobs(()), []
    for is_large, fragments in groupby(body["state"].split("\t"), lambda text: len(text) >= _MIN_BLOB_CHARS):
        for part in fragments if is_large else ["".join(fragments)]:
            parts.append(blobs.store(part) if len(part) >= _MIN_BLOB_CHARS else part)
    if blobs.added:
        base = create_record("base", "", body | {"state": parts}, FORMAT_VERSION)
    else:
        base = create_record("base", "", body | {"state": parts[0]})
    return Snapshot(base, blobs.added, body["cells"])
