"""A snapshot keeps each large variable in blobs, which later snapshots share while the variable is unchanged."""

import json
import sqlite3
from contextlib import closing

import pytest

from jsrepl import CellRecord, ReplSession, replay_cell
from jsrepl.middleware import CodeInterpreterMiddleware, list_cells
from jsrepl.runtime.journal.records import JOURNAL
from jsrepl.runtime.pool import idle
from support.agents import Chat
from support.journals import force_compaction, get_journal, get_record_kinds, restore_session

# A small variable comes first, since the codes of a variable depend on those before it.
DECLARE = """let sample = [], n = 0;
    const rows = Array.from({ length: 4000 }, (_, id) => ({ id, name: `${Math.random()}`, score: Math.random() }));
    const text = "€".repeat(40000); 0"""
QUERY = "sample = rows.slice(n, 2 * ++n); const top = rows.filter((row) => row.id % 500 === n); n"
PROBE = "[rows.length, text.length, top[0] === rows[n], sample.at(-1) === rows[2 * n - 1], Object.keys(globalThis)]"
EXPECTED = [4000, 40000, True, True, ["sample", "n", "rows", "text", "top"]]


@pytest.fixture(autouse=True)
def compact_each_cell():
    with force_compaction():
        yield


def list_blob_ids(journal):
    return [record["id"] for record in journal if record["kind"] == "blob"]


def run_cells(session, *cells):
    for code in cells:
        assert session.eval(code).error is None


def test_unchanged_variables_keep_their_blobs_and_a_changed_one_gets_new_ones(open_session, engine):
    session = open_session()
    run_cells(session, DECLARE, QUERY)
    first = list_blob_ids(get_journal(session))
    run_cells(session, QUERY, QUERY)
    assert list_blob_ids(get_journal(session)) == first
    run_cells(session, "rows[7].score = -1")
    changed = list_blob_ids(get_journal(session))
    assert (len(first), len(changed), len(set(changed) - set(first))) == (3, 3, 1)
    assert restore_session(session, engine=engine).eval(f"[{PROBE}, rows[7].score]").value == [EXPECTED, -1]


def test_snapshot_of_a_small_state_has_no_blobs_and_keeps_format_2():
    with ReplSession() as session:
        run_cells(session, DECLARE)
        assert [(record["kind"], record["v"]) for record in get_journal(session)][-2:] == [("blob", 2), ("base", 3)]
        run_cells(session, "const rows = null, text = null")
        assert [(record["kind"], record["v"]) for record in get_journal(session)] == [("base", 2)]


def test_store_does_not_grow_by_unchanged_variables_and_replays_each_cell(tmp_path):
    def measure_store():
        with closing(sqlite3.connect(tmp_path / "s.db")) as database:
            query = "SELECT sum(length(record)) FROM jsrepl_{}"
            return sum(database.execute(query.format(table)).fetchone()[0] for table in ("journal", "history"))

    with ReplSession(store=tmp_path / "s.db", session_id="a") as session:
        run_cells(session, DECLARE, QUERY)
        size = measure_store()
        run_cells(session, QUERY, QUERY, QUERY)
        assert measure_store() - size < size / 10
        run_cells(session, "rows.reverse().reverse().length = 10")
        session.prune_history(keep_last=3)
    idle.clear()
    with ReplSession(store=tmp_path / "s.db", session_id="a") as session:
        cells = [CellRecord.from_json(cell.to_json()) for cell in session.list_cells()]
        assert [replay_cell(cell, PROBE).value for cell in cells] == [EXPECTED] * 3
        assert session.eval("rows.length").value == 10


def test_agent_writes_the_blobs_of_unchanged_variables_once():
    def list_written_blob_ids():
        writes = [write for saved in chat.agent.checkpointer.list(chat.config) for write in saved.pending_writes]
        return sorted(list_blob_ids(record for _, key, records in writes if key == JOURNAL for record in records))

    chat = Chat(CodeInterpreterMiddleware(), deep=False)
    chat.run(DECLARE)
    chat.run(QUERY)
    written = list_written_blob_ids()
    chat.run(QUERY)
    idle.clear()
    assert chat.value(PROBE) == EXPECTED
    assert list_written_blob_ids() == written
    assert replay_cell(list_cells(chat.agent, chat.config)[-1], PROBE).value == EXPECTED


@pytest.mark.parametrize(
    ("damage", "cause"),
    [(lambda journal: journal.pop(0), "is missing"), (lambda journal: journal[0].update(data="x"), "is damaged")],
)
def test_lost_blob_is_reported_with_the_names_that_are_lost(damage, cause):
    with ReplSession() as session:
        run_cells(session, DECLARE)
        result = restore_session(session, damage).eval("typeof rows")
    assert result.value == "undefined"
    assert cause in result.notes[0]
    assert "sample, n, rows, text" in result.notes[0]


def test_next_snapshot_replaces_a_damaged_blob_while_the_worker_lives():
    with ReplSession() as session:
        run_cells(session, DECLARE, QUERY)
        session._state.journal[0] = session._state.journal[0] | {"data": "x"}
        run_cells(session, QUERY)
        assert restore_session(session).eval(PROBE).value == EXPECTED


def test_variable_that_equals_a_result_of_the_compacting_cell_is_stored():
    """The blob of a result is not added if its cell compacts, although a part of the state may have its id."""
    text = json.dumps("x" * 40_000)
    with ReplSession(tools={"read": lambda: text}) as session:
        run_cells(session, "const text = JSON.parse(await tools.read()); 0")
        assert get_record_kinds(session) == ["base"]
        assert restore_session(session).eval("text.length").value == 40_000
