"""The samples in fixtures/stores open with the same values. Never regenerate one: add another for a new format."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from deepagents.backends import FilesystemBackend

from jsrepl import CellRecord, ReplSession, replay_cell

SAMPLES = Path(__file__).parents[2] / "fixtures/stores"


@pytest.mark.parametrize("sample", ["schema-1.sql", "session-3.json"])
def test_a_paused_session_continues(sample, tmp_path):
    payments = []

    def pay(cents: int, key: str = "") -> dict:
        payments.append(cents)
        return {"paid": cents}

    options = {"tools": [pay], "backend": FilesystemBackend(tmp_path, virtual_mode=True)}
    text = (SAMPLES / sample).read_text("utf-8")
    if sample.endswith(".json"):
        session = ReplSession.from_json(text, **options)
    else:
        with closing(sqlite3.connect(tmp_path / "sample.db")) as connection:
            connection.executescript(text)
        session = ReplSession(**options, store=tmp_path / "sample.db", session_id="sample")
        assert [replay_cell(cell).value for cell in session.list_cells()[1:]] == [3, None]
    (call,) = session.get_pending_calls()
    assert session.resume_cell({call.id: True}).value == [3, 500, 3]
    assert session.eval("[first.receipt.length, await readFile('/notes.txt')]").value == [2500, "kept"]
    assert session.eval("await tools.pay({ cents: 2, key: crypto.randomUUID() })").error.type == "RepeatedCall"
    assert payments == [500]


def test_a_cell_record_replays():
    record = CellRecord.from_json((SAMPLES / "cell-1.json").read_bytes())
    assert replay_cell(record).error.type == "TypeError"
    assert replay_cell(record, record.code.replace("null.x", "[first.paid, next()]")).value == [1, 3]
    assert record.calls[0].result["paid"] == 2
