import json
import os
import time
from pathlib import Path

import pytest

from jsrepl.runtime import ReplSession
from jsrepl.runtime.journal.records import create_record, extend_journal, read_body
from jsrepl.runtime.pool import idle
from support.journals import force_compaction, get_journal, get_record_kinds, restore_session

STORED = sorted((Path(__file__).parents[2] / "fixtures" / "journals").glob("*.json"))


def test_closures_and_instances_restore_with_no_call_made_again(open_session, engine):
    created = []
    session = open_session(tools={"fetch": lambda: created.append(1) or {"rows": [1, 2]}})
    session.eval("""
        const { rows } = await tools.fetch();
        const counter = (() => { let n = 0; return () => ++n })();
        class Box { #items = new Map(); put(k, v) { this.#items.set(k, v); return this.#items.size } }
        const box = new Box(), steps = (function* () { yield 1; yield 2 })();""")
    session.eval("counter(); box.put('a', 1); steps.next(); throw new Error('kept anyway')")
    copy = restore_session(session, engine=engine)
    assert copy.eval("[rows, counter(), box.put('b', 2), steps.next().value]").value == [[1, 2], 2, 2, 2]
    assert created == [1]


def test_history_longer_than_a_workers_life_is_not_replayed_for_each_cell(session, monkeypatch):
    monkeypatch.setattr(idle, "MAX_CELLS_PER_WORKER", 3)
    idle.clear()
    with force_compaction(always=False):
        for _ in range(6):
            session.eval("0")
    assert len(idle._idle) == 1


@pytest.mark.parametrize("field", ["kind", "parent"])
def test_field_that_is_not_unicode_is_damage(session, engine, field):
    session.eval("const a = 1")
    with restore_session(session, lambda journal: journal[0].update({field: "\ud800"}), engine=engine) as copy:
        assert "damaged" in copy.eval("1").notes[0]


def test_what_varies_restores_exactly(open_session, engine):
    session = open_session(tools={"slow": lambda ms: time.sleep(ms / 1000) or ms})
    session.eval("""
        const order = [], t = Date.now();
        let spins = 0;
        while (Date.now() - t < 5) spins++;
        await Promise.all([
          ...[30, 1, 15].map(ms => tools.slow({ms}).then(v => order.push(v))),
          new Promise(r => setTimeout(() => r(order.push('timer')), 8)),
        ]);
        const seen = [order, spins, t, +new Date(), Date(), performance.now(), Math.random(), crypto.randomUUID()];
        const weak = new WeakRef({});""")
    code = "[seen, weak.deref()]"
    assert restore_session(session, engine=engine).eval(code).value == session.eval(code).value


def test_sessions_and_cells_have_their_own_randomness(open_session):
    first, second = open_session(), open_session()
    numbers = [n for s in (first, first, second) for n in s.eval("Array.from({length: 1000}, Math.random)").value]
    assert len(set(numbers)) == 3000
    assert 0 <= min(numbers) < 0.01 < 0.45 < sum(numbers) / 3000 < 0.55 < 0.99 < max(numbers) < 1


def test_replay_ignores_time_limits(open_session, engine):
    session = open_session()
    with force_compaction(False):
        session.eval("await new Promise(r => setTimeout(r, 400)); let n = 0; for (let i = 0; i < 2e6; i++) n++")
    assert restore_session(session, engine=engine, timeout=0.03, wall_timeout=0.3).eval("n").text == "2000000"


def test_forks_do_not_share_a_heap(session, engine):
    session.eval("const xs = [0]")
    with ReplSession.from_json(session.to_json(), engine=engine) as fork:
        assert fork.eval("xs.push('fork'); xs").value == [0, "fork"]
        assert session.eval("xs.push('main'); xs").value == [0, "main"]


def test_large_answer_is_compressed_and_stored_once():
    text = json.dumps([{"id": n, "name": f"row {n}"} for n in range(20_000)])
    with ReplSession(tools={"load": lambda: text}) as session, force_compaction(False):
        for _ in range(3):
            session.eval("const a = await tools.load(), b = await tools.load()")
        assert get_record_kinds(session) == ["blob", "cell", "cell", "cell"]
        assert len(session.to_json()) < len(text) / 5
        assert restore_session(session).eval("a + b").value == text * 2


def test_cell_that_does_not_parse_stores_nothing():
    with ReplSession() as session:
        assert session.eval("const = ;").error.type == "SyntaxError"
        assert get_journal(session) == []


def rewrite_script(old, new):
    def edit(journal):
        bodies = {index: read_body(journal[index]) for index in (2, 3)}
        bodies[2]["start"]["script"] = bodies[2]["start"]["script"].replace(old, new)
        journal[2] = create_record("cell", journal[0]["id"], bodies[2])
        journal[3] = create_record("cell", journal[2]["id"], bodies[3])

    return edit


DAMAGE = {
    "changed text": (lambda j: j[2].update(data=j[2]["data"].replace("22", "23")), "damaged"),
    "cut short": (lambda j: j[2].update(data=j[2]["data"][:50]), "damaged"),
    "not a record": (lambda j: j.__setitem__(2, 7), "missing"),
    "record gone": (lambda j: j.pop(2), "missing"),
    "blob gone": (lambda j: j.pop(1), "missing"),
    "blob damaged": (lambda j: j[1].update(data="zstd:AAAA"), "damaged"),
    "newer": (lambda j: j[2].update(v=99), "newer version"),
    "other value": (rewrite_script("22", "23"), "behaved differently"),
    "other call": (rewrite_script("tools.load()", "tools.load({})"), "behaved differently"),
    "now throws": (rewrite_script("22", "null.x"), "behaved differently"),
    "reads the clock": (rewrite_script("22", "(Date.now(), 22)"), "behaved differently"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_what_cannot_be_restored_is_said_and_kept(name):
    edit, cause = DAMAGE[name]
    options = {"tools": {"load": lambda: "x" * 5000}}
    with ReplSession(**options) as original:
        for code in ["const first = 1", "const text = await tools.load(), second = 22", "const third = 3"]:
            original.eval(code)
    session = restore_session(original, edit, **options)
    stored = get_journal(session)
    result = session.eval("const again = await tools.load(); [first, typeof second, typeof third].join()")
    assert result.text == "1,undefined,undefined"
    (note,) = result.notes
    assert note.startswith("Cell 2 of this conversation, and all after it, could not be restored")
    assert cause in note
    assert "third" in note
    for compact in (False, True):
        session = restore_session(session, **options)
        with force_compaction(compact):
            assert session.eval("first + again.length").reply == "<result>5001</result>"
        assert get_journal(session)[: len(stored)] == stored
    assert get_record_kinds(session)[len(stored) :] == ["recovery", "base"]
    assert restore_session(session).eval("first").reply == "<result>1</result>"


@pytest.mark.parametrize("junk", [None, {}, {"v": 7, "shape": "new"}, {"kind": "blob"}])
def test_unreadable_head(junk):
    with ReplSession() as original:
        original.eval("const first = 1")
    session = restore_session(original, lambda journal: journal.append(junk))
    result = session.eval("first")
    assert result.text == "1"
    assert "could not be restored" in result.notes[0]
    assert restore_session(session).eval("first").reply == "<result>1</result>"


def test_state_that_no_longer_fits_is_said():
    with ReplSession() as original:
        original.eval("const small = 1")
        original.eval("const big = new Uint8Array(2e7)")
    result = restore_session(original, memory_limit=2**22).eval("small")
    assert result.text == "1"
    assert "no longer fits in 4 MB" in result.notes[0]
    assert "big" in result.notes[0]


def test_extending_in_parts_equals_extending_at_once():
    kinds = ["cell", "base", "cell", "recovery", "blob", "cell", "base", "cell"]
    records = [create_record(kind, "", {"n": n}) for n, kind in enumerate(kinds)]
    complete = extend_journal([], records)
    assert complete == [records[n] for n in (1, 2, 3, 6, 7)]
    for cut in range(len(records)):
        assert extend_journal(extend_journal([], records[:cut]), records[cut:]) == complete


@pytest.mark.parametrize("path", STORED, ids=os.path.basename)
def test_every_stored_sample_still_opens(path, engine):
    sample = json.loads(path.read_text())
    with ReplSession.from_json(json.dumps(sample["session"]), engine=engine) as session:
        result = session.eval(sample["probe"])
        assert result.value == sample["expect"]
        assert [note for note in result.notes if not (engine == "wasm" and "on the process engine" in note)] == []
        # What it holds can also be stored in the current format, once its generator is gone.
        with force_compaction():
            session.eval("let steps = null, next = null")
        assert get_record_kinds(session)[0] == "base"
        base = next(record for record in get_journal(session) if record["kind"] == "base")
        assert base["v"] == (3 if path.name == "format-3.json" else 2)
