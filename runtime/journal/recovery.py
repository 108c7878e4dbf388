"""Handles a journal that can be restored only in part: the note for the model, and later recovery of the rest.

The conversation continues from the last good cell, after a `recovery` record. If this host's settings or release were
the cause, that record says what is needed. A host that has it puts the lost cells back, and runs the later ones after
them.
"""

import contextlib
from typing import NamedTuple

from jsrepl.runtime.journal.records import (
    Journal,
    Record,
    UnreadableRecordError,
    create_record,
    get_head_id,
    iterate_ancestors,
    read_body,
    read_field,
)
from jsrepl.runtime.journal.settings import RecordSettings, find_unmet_needs

_MAX_NAMES_LISTED = 40
_CELL_KINDS = ("cell", "resume")

RECOVERED_NOTE = (
    "The variables that an earlier note reported as lost are back. Cells since that note were run again after them, "
    "with no tool called again, so what they computed may have changed."
)


class UnrestoredRecords(NamedTuple):
    """Records that cannot be restored here. `reason` completes the sentence "it could not be restored because ..."."""

    records: list[Record]
    reason: str
    # What another host would need to restore them. Empty if none could.
    needs: RecordSettings
    # Whether records are absent, so that the lost declarations cannot all be listed.
    has_gap: bool = False

    def create_recovery_record(self, retained: Journal, journal: Journal) -> Record:
        body = {"head": get_head_id(journal), "reason": self.reason}
        return create_record("recovery", get_head_id(retained), body | {"needs": self.needs} if self.needs else body)

    def format_note(self, cells_restored: int) -> str:
        names: dict[str, None] = {}
        complete = not self.has_gap
        for record in (record for record in self.records if read_field(record, "kind") != "blob"):
            try:
                body = read_body(record)
                names.update(dict.fromkeys(body.get("start", body).get("names", ())))
            except UnreadableRecordError:
                complete = False
        listed = ", ".join(list(names)[:_MAX_NAMES_LISTED]) + ", …" * (len(names) > _MAX_NAMES_LISTED)
        lost_names = [listed] * bool(names) + ["whatever the unreadable part declared"] * (not complete)
        state = f"as they were after cell {cells_restored}" if cells_restored else "gone"
        return (
            f"Cell {cells_restored + 1} of this conversation, and all after it, could not be restored, because "
            f"{self.reason}. Variables are {state}. Lost declarations: {' and '.join(lost_names) or 'none'}. "
            "Their tool calls were made and are not undone."
            + " They are still stored, and come back on a host that can restore them."
            * bool(self.needs)
        )


def _is_unfinished(record: Record) -> bool:
    return read_field(record, "kind") in _CELL_KINDS and "calls" in read_body(record)


def build_recovery_records(journal: Journal, chain: list[Record], here: RecordSettings) -> list[Record]:
    """Returns the records that undo the latest loss that this host can restore, if any. `chain` ends at the head."""
    with contextlib.suppress(UnreadableRecordError):
        for index in reversed(range(len(chain))):
            if read_field(chain[index], "kind") != "recovery":
                continue
            body = read_body(chain[index])
            # A paused cell must continue in the state that it started in.
            if "needs" not in body or find_unmet_needs(body["needs"], here) or _is_unfinished(chain[-1]):
                continue
            earlier = iterate_ancestors(
                journal[: next(at for at, record in enumerate(journal) if record is chain[index])]
            )
            head = next((read_field(record, "id") for record in earlier if not _is_unfinished(record)), "")
            records = [
                create_record("recovery", head, {"head": get_head_id(journal), "reason": "what was lost is back"})
            ]
            for record in chain[index + 1 :]:
                records.append(create_record(record["kind"], records[-1]["id"], read_body(record)))
            return records
    return []
