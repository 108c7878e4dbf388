"""Ways to take a session's worker away, and to look at its journal."""

import contextlib
import json
from itertools import dropwhile
from unittest import mock

from jsrepl.runtime import ReplSession
from jsrepl.runtime.journal import background, compaction
from jsrepl.runtime.journal.records import is_snapshot, read_field, read_snapshot_blob_ids
from jsrepl.runtime.pool import idle


def _read_document(session):
    """The session's export, without the compaction that `to_json` may add."""
    session._session.refresh_state()
    return json.loads(session._state.to_json())


def get_journal(session):
    return _read_document(session)["journal"]


def get_record_kinds(session):
    """The kinds of the journal's records, without the blobs that hold a leading snapshot's state."""
    journal = get_journal(session)
    state_ids = {blob_id for base in filter(is_snapshot, journal) for blob_id in read_snapshot_blob_ids(base)}
    records = dropwhile(lambda record: read_field(record, "id") in state_ids, journal)
    return [read_field(record, "kind") for record in records]


def restore_session(session, edit=None, **options):
    """The session as another process would find it, after `edit` has changed its stored journal."""
    document = _read_document(session)
    if edit:
        edit(document["journal"])
    idle.clear()
    return ReplSession.from_json(json.dumps(document), **options)


@contextlib.contextmanager
def force_compaction(always=True):
    """Makes every cell try to compact, with time to spare, or none."""
    with (
        mock.patch.object(compaction, "is_due", return_value=always),
        mock.patch.object(compaction, "BUDGET_SHARE", 100),
        mock.patch.object(background, "_is_due", return_value=False),
        mock.patch.object(compaction, "_is_due_at_handoff", return_value=False),
    ):
        yield


@contextlib.contextmanager
def compact_only_at_handoff():
    """Makes every cell count as slow to replay, and leaves compaction to an export, a close or the end of a turn."""
    with (
        mock.patch.object(compaction, "estimate_replay_cost", return_value=10_000),
        mock.patch.object(compaction, "is_due", return_value=False),
        mock.patch.object(background, "_is_due", return_value=False),
    ):
        yield
