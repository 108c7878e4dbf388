"""A restored session has the values that the live one had, or says why not."""

import logging

import pytest

from jsrepl.runtime import ReplSession
from jsrepl.runtime.journal import compaction
from jsrepl.runtime.journal.records import create_record, read_body
from support.journals import force_compaction, get_journal, get_record_kinds, restore_session

MIB = 2**20
FILL = "const all = []; for (;;) { all.push(%s); count++ }"
CATCHES = {
    "catch": "try { %s } catch (error) {}",
    "no parameter": "try { (() => { %s })() } catch {}",
    "pattern": "try { try { %s } catch ({ message }) {} } catch {}",
    "async function": "await (async () => { await 0; %s })().catch(() => {})",
    "handler": "await Promise.resolve().then(() => { %s }).catch(() => {})",
    "allSettled": "await Promise.allSettled([Promise.resolve().then(() => { %s })])",
}


def create_rewrite(index, change):
    """An edit that changes the body of the last record and seals it again."""

    def edit(journal):
        body = read_body(journal[index])
        change(body)
        journal[index] = create_record(journal[index]["kind"], journal[index]["parent"], body)

    return edit


@pytest.mark.parametrize("item", ["{ count }", "'s'.repeat(1e5) + count"])
@pytest.mark.parametrize("name", CATCHES)
def test_cell_that_catches_a_full_heap_is_rolled_back(name, item):
    sent = []
    with ReplSession(memory_limit=2 * MIB, tools={"send": lambda count: sent.append(count)}) as session:
        session.eval("let count = 0")
        result = session.eval(CATCHES[name] % (FILL % item) + "; await tools.send({ count })")
        assert (result.error.type, sent) == ("OutOfMemory", [])
        assert restore_session(session).eval("count").reply == "<result>0</result>"


@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize(
    "fail", ["() => { throw null }", "() => Promise.reject(null)", "() => new Promise((_, no) => no(null))"]
)
def test_null_from_an_earlier_cells_function_is_not_a_full_heap(open_session, fail, compact):
    session = open_session()
    with force_compaction(compact):
        session.eval(f"const fail = {fail}")
    result = session.eval("const kept = 1; try { await fail() } catch {} await fail()")
    assert (result.error.type, result.error.message) == ("Error", "null")
    assert session.eval("kept").text == "1"


@pytest.mark.parametrize("compact", [False, True])
def test_turns_on_a_host_with_less_memory_lose_nothing_permanently(compact):
    with ReplSession() as first:
        first.eval("const small = 1")
        with force_compaction(compact):
            first.eval("const big = Array.from({ length: 6 }, (_, n) => String(n).repeat(1e6))")
    low = restore_session(first, memory_limit=2 * MIB)
    (note,) = low.eval("const between = 2").notes
    assert "memory_limit of 256 MB, and this host has 2 MB" in note
    low = restore_session(low, memory_limit=2 * MIB)
    assert low.eval("const t = Date.now(); while (Date.now() - t < 220); between").reply == "<result>2</result>"
    back = restore_session(low)
    result = back.eval("[small, big.length, between]")
    assert result.value == [1, 6, 2]
    assert "are back" in result.notes[0]
    assert restore_session(back).eval("big.length + between").reply == "<result>8</result>"


def test_cell_of_a_newer_runtime_waits_for_a_newer_release(monkeypatch):
    with ReplSession() as first:
        first.eval("const a = 1")
        first.eval("const b = 2")
    old = restore_session(first, create_rewrite(-1, lambda body: body["start"].update(runtime=99)))
    assert "a newer version of jsrepl ran it (runtime 99" in old.eval("const c = a").notes[0]
    for module in ("replay", "settings"):
        monkeypatch.setattr(f"jsrepl.runtime.journal.{module}.RUNTIME_VERSION", 99)
    assert restore_session(old).eval("[a, b, c]").value == [1, 2, 1]


@pytest.mark.parametrize("value", ["'a22'", "'22' + 'x'.repeat(5000)", "22n", "new Date(22)"])
def test_variable_that_replays_differently_is_noticed(value):
    with ReplSession() as session, force_compaction(False):
        session.eval(f"const v = {value}")
        edit = create_rewrite(-1, lambda body: body["start"].update(script=body["start"]["script"].replace("22", "23")))
        assert "behaved differently" in restore_session(session, edit).eval("1").notes[0]


def test_replay_on_another_engine_is_said_once():
    with ReplSession() as session:
        session.eval("const roots = [Math.cbrt(5)]")
    assert restore_session(session, engine="inline").eval("1").notes == []
    moved = restore_session(session, engine="wasm")
    assert "ran on the process engine" in moved.eval("1").notes[0]
    assert restore_session(moved, engine="wasm").eval("1").notes == []


@pytest.mark.parametrize("first", [0, 1])
def test_swapped_records_are_said(first):
    def swap(journal):
        journal[first], journal[first + 1] = journal[first + 1], journal[first]

    with ReplSession() as session:
        for code in ("let n = 1", "n = 2", "n = 3"):
            session.eval(code)
    copy = restore_session(session, swap)
    assert "out of order" in copy.eval("1").notes[0]
    assert restore_session(copy).eval("1").notes == []


def test_slow_history_names_its_cause_until_that_is_cleared(caplog, monkeypatch):
    monkeypatch.setattr(compaction, "MIN_REPLAY_COST_MS", 10)
    monkeypatch.setattr(compaction, "SLOW_REPLAY_COST_MS", 100)
    monkeypatch.setattr(compaction, "estimate_replay_cost", lambda *_: 30)
    monkeypatch.setattr(compaction, "BUDGET_SHARE", 1000)
    with ReplSession() as session, caplog.at_level(logging.INFO, "jsrepl"):
        cells = ["const secret = 'hunter2', pages = [(function* () {})()]", "1", "2", "3", "4"]
        notes = [session.eval(code).notes for code in cells]
        assert [len(note) for note in notes] == [0, 0, 0, 1, 0]
        assert "`pages` holds a generator" in notes[3][0]
        assert session.eval(notes[3][0].split("`")[-2]).notes == []
        assert [record["kind"] for record in get_journal(session)] == ["base"]
        restore_session(session).eval("1")
    assert [record.message.split()[0] for record in caplog.records][:3] == ["Restoring", "Compacted", "Restored"]
    assert "`pages`" in caplog.text
    assert "hunter2" not in caplog.text


def test_module_keeps_its_state_and_its_lines(tmp_path):
    path = tmp_path / "tally.js"
    path.write_text(
        "let n = 0\nexport const up = () => ++n\nexport function fail() {\n  null.x\n}\n"
        "export class Box {\n  #n = 1\n  late = () =>\n    this.#n.a.b\n  open() {\n    null.y\n  }\n}\n"
    )
    options = {"modules": {"tally": path}}
    probes = ["up()", "(await import('tally')).up()", "fail()", "new Box().open()", "box.late()"]
    replies = []
    for compact in (False, True):
        with ReplSession(**options) as session, force_compaction(compact):
            session.eval("import { up, fail, Box } from 'tally'; up(); const box = new Box()")
            session.eval("0")
            assert ("cell" not in get_record_kinds(session)) == compact
            copy = restore_session(session, **options)
            replies.append([copy.eval(probe).reply for probe in probes])
    assert replies[0] == replies[1]
    assert "tally:4" in replies[1][2]
