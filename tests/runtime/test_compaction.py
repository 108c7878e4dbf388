from unittest import mock

import pytest

from jsrepl.runtime import ReplSession
from jsrepl.runtime.journal import background, compaction
from jsrepl.runtime.pool import idle
from support.journals import force_compaction, get_record_kinds, restore_session
from support.processes import wait_until

# Each is a state, and an expression that must give the same before and after compaction.
EXACT = {
    "aliases and cycles": (
        "const a: any = {n: 1}, b = [a, a]; a.b = b",
        "[b[0] === b[1], b[0] === a, a.b === b]",
    ),
    "repeated large integers": (
        "const times = [1.7e12, undefined, 1.7e12, -(2 ** 53), NaN], byTime = new Map([[1.7e12, new Date(1.7e12)]])",
        "[times.map(String), byTime.get(times[2]).getTime()]",
    ),
    "references into plain data": (
        "const data = {prototype: 1, rows: [{tags: ['a']}, {tags: []}]};"
        "const index = new Map(data.rows.map(r => [r.tags, r]));"
        "const shared = {}, twice = [[shared], shared], late = [{a: [1]}, {b: -0}], inner = late[0].a",
        "[data, index.get(data.rows[1].tags) === data.rows[1], twice[0][0] === twice[1], inner === late[0].a, late]",
    ),
    "key order": ("const o = {z: 1, 2: 0, a: 2, 1: 0}; delete o.z; o.z = 3", "Object.entries(o)"),
    "primitives": (
        "const xs = [-0, 0, NaN, -Infinity, 2 ** 29, -(2 ** 29), 2 ** 53, -7, 1e300, 0.1, 10n ** 30n, undefined, null,"
        " true, '', '\\0\\ud800\\n\\t']",
        "xs.map(x => [typeof x, String(x), Object.is(x, -0)])",
    ),
    "arrays": (
        "const holes = [1, , 3], extra = Object.assign([1], {k: 2}), huge = []; huge[4e9] = 1; holes.length = 5;"
        "const match = /(?<d>\\d)/.exec('a1')",
        "[Object.keys(holes), holes.length, extra.k, huge.length, match.groups.d, match.index]",
    ),
    "collections": (
        "const key = {}, m = new Map<any, any>([[key, [1, [2]]], [NaN, 2]]), s = new Set([key, m]); m.set('m', m)",
        "[m.get(key), m.get(NaN), s.has(key), m.get('m') === m, [...s][1] === m]",
    ),
    "dates and regexes": (
        "const d = new Date(5), bad = new Date(NaN), r = /a\\/./gs; r.test('xa/b')",
        "[+d, String(+bad), String(r), r.lastIndex, d instanceof Date]",
    ),
    "binary": (
        "const buffer = new ArrayBuffer(8), bytes = new Uint8Array(buffer), words = new Uint16Array(buffer, 2, 2);"
        "bytes[2] = 7",
        "[bytes[3] = 1, [...words], words.buffer === buffer]",
    ),
    "descriptors": (
        "const get = () => 5, o = Object.defineProperties({}, {a: {get, enumerable: true}, b: {value: 1}});"
        "const frozen = Object.freeze([1]), sealed = Object.seal({a: 1}), bare = Object.create(null);"
        "const odd = JSON.parse('{\"__proto__\": 1}')",
        "[o.a, Object.keys(o), o.b, Object.isFrozen(frozen), Object.isSealed(sealed), 'toString' in bare,"
        " Object.keys(odd)]",
    ),
    "symbols": (
        "const s = Symbol('s'), o = {[s]: 1, [Symbol.for('k')]: 2, [Symbol.toStringTag]: 'T'}",
        "[o[s], o[Symbol.for('k')], String(o), s.description]",
    ),
    "functions": (
        "let n = 1; function next() { return ++n } const alias = next, half = async (x: number) => x / 2;"
        "(next as any).calls = 3; function* two() { yield 2 }",
        "[alias(), n, alias === next, next.calls, next.name, half.name, await half(4), [...two()]]",
    ),
    "redeclared function": (
        "function f() { return 1 } const old = f; globalThis.f = 2",
        "[old(), f]",
    ),
    "classes": (
        "class A { static count = 0; constructor(public v: number) { A.count++ } get twice() { return 2 * this.v }"
        " hi() { return 'A' } } class B extends A { hi() { return super.hi() + 'B' } } const b = new B(2), hi = b.hi",
        "[b.twice, b.hi(), b instanceof A, new B(1).v, A.count, hi === B.prototype.hi, b.constructor.name,"
        " Object.getOwnPropertyNames(A.prototype)]",
    ),
    "subclassed built-ins": (
        "class Oops extends Error { code = 4 } class Bag extends Map {} class List extends Array {}"
        "const e = new Oops('m', {cause: 1}), bag = new Bag([[1, 2]]), list = List.of(1)",
        "[e instanceof Oops, Error.isError(e), e.message, e.cause, e.code, bag.get(1), bag instanceof Bag,"
        " list instanceof List, new Oops('x').code, new Bag().size]",
    ),
    "enums and built-ins": (
        "enum Color { Red, Blue } const { max } = Math, log = console.log, U = URL, t = tools, echo = tools.echo",
        "[Color, max(1, 2), log === console.log, U === URL, t === tools, await echo({value: 3})]",
    ),
    "hidden and deleted globals": (
        "const Map = 1, URL = 2; delete globalThis.escape; const fixed = 1",
        "[Map, URL, typeof escape, new jsrepl.Map().size, Object.getOwnPropertyDescriptor(globalThis, 'fixed')]",
    ),
    "tables": (
        "const rows = Array.from({length: 70}, (_, id) => ({id, name: 'n' + id, city: 'c' + id % 3, tags: [id, 'x'],"
        " at: id % 2 ? new Date(id) : null, half: id / 2, none: undefined, 'a-b': id ? 1 : -0}));"
        "rows[3].tags = rows[4].tags; rows[5].tags.push(rows); "
        "const top = rows.slice(8, 12), ids = rows.map(r => r.id)",
        "[JSON.stringify(rows.slice(6)), rows[3].tags === rows[4].tags, rows[5].tags[2] === rows, top[0] === rows[8],"
        " 1 / rows[0]['a-b'] < 0, 'none' in rows[9], ids.join()]",
    ),
    "variables of a loop": (
        "const fs = []; for (let i = 0; i < 3; i++) { let j = 0; fs.push({ up: () => i += ++j, get: () => [i, j] }) }",
        "[fs[0].up(), fs[0].up(), fs[2].up(), fs.map(f => f.get())]",
    ),
    "nested scopes": (
        "let x = 'global'; const make = () => { let n = 0; return { outer: () => [x, ++n],"
        " inner(x) { return [() => [x++, n++], () => x] } } }; const a = make(), b = make();"
        "const [p, q] = a.inner(10), [r] = a.inner(20), [s] = b.inner(30)",
        "[p(), q(), r(), s(), a.outer(), b.outer(), a.inner(5)[0]()]",
    ),
    "local functions": (
        "const m = (() => { const even = (n) => n ? odd(n - 1) : true, odd = (n) => n ? even(n - 1) : false;"
        " function self() { return self } const first = self; self = 3; const fixed = 1;"
        " return { even, first, named: function fact(n) { return n ? n * fact(n - 1) : fixed },"
        " assign() { fixed = 2 } }"
        "})()",
        "[m.even(7), m.first(), m.named(4), m.even.name, m.first.name, await (async () => m.assign())().catch(String)]",
    ),
    "names and text": (
        "const o = ((k) => { const a = () => k; let b; b ??= function () { return k }; const { c = () => k } = {};"
        " function d(x) { return [() => x + k] } class E { #e = k; f = () => k } const key = 'g';"
        " return { a, b, c, d, E, f: new E().f, [key]: () => k, 'h i': async () => k, "
        "j() { return k }, l: [() => k][0] }"
        "})(1)",
        "Object.values(o).map(f => [f.name, f.length, String(f)])",
    ),
    "accessors of an object": (
        "const o = ((n) => ({ get n() { return n }, set n(v) { n = v * 2 }, *[Symbol.iterator]() { yield n },"
        " async later() { return n }, gone() { return n }, ...{ gone: 5 } }))(1)",
        "[o.n = 2, o.n, [...o], await o.later(), o.gone]",
    ),
    "private members": (
        "let made = 0; class A { #n; static #count = 0; static { made += 10 } id = ++made; inc = () => ++this.#n;"
        " constructor({ n } = { n: made++ }) { this.#n = n; A.#count++ } #twice() { return this.#n * 2 }"
        " get twice() { return this.#twice() } static count() { return A.#count } static has(o) { return #n in o }"
        " counter() { let c = 0; return [() => this.#n + c++, () => c] } }"
        "class B extends A { #tag = 'b'; constructor(n) { made++; super({ n }) } tag() { return this.#tag } }"
        "class Bag extends Map { #uses = 0; get(k) { this.#uses++; return [super.get(k), this.#uses] } }"
        "const a = new A(), b = new B(5), fake = Object.create(A.prototype), bag = new Bag([[1, 2]]);"
        "const [sum, seen] = b.counter(); sum(); bag.get(1); delete a.id",
        "[made, a.inc(), a.twice, b.inc(), b.tag(), A.count(), A.has(fake), A.has(b), sum(), seen(), bag.get(1),"
        " Object.keys(a), Object.keys(b), new B(7).inc(), new A().inc.name, A.length, B.length, made]",
    ),
    "classes from a factory": (
        "const mixin = (Base, step) => { let all = 0; return class Step extends Base { #n = 0; static all = () => all;"
        " up = () => (all++, this.#n += step) } }; "
        "const X = mixin(Object, 1), Y = mixin(X, 10), x = new X(), y = new Y()",
        "[x.up(), y.up(), y.up(), X.all(), Y.all(), y instanceof X, new Y().up()]",
    ),
    "constructor functions": (
        "const P = ((n) => { function P(v) { this.v = v } P.prototype.get = function () { return this.v + n++ };"
        " return P })(1), p = new P(1), gen = ((n) => function* () { yield n })(2)",
        "[p.get(), new P(5).get(), p.constructor === P, [...gen()]]",
    ),
    "bound functions": (
        "const self = { n: 1 }, f = function (a, b) { return [this.n++, a, b] }.bind(self, self).bind(null),"
        " max = Math.max.bind(null, 4)",
        "[f(2)[1] === self, self.n, f.name, f.length, max(1)]",
    ),
    "promises": (
        "const box = {}, done = Promise.resolve(box), failed = Promise.reject(new RangeError('no')),"
        " never = new Promise(() => {}), call = tools.echo({value: 1}); box.done = done; failed.catch(() => {})",
        "[(await done).done === done, await failed.catch(String), await Promise.race([never, 'pending']), await call]",
    ),
    "weak collections": (
        "const key = {}, hidden = new WeakMap([[key, {}], [Math, 1], [{}, 2]]), ref = new WeakRef(key);"
        "const seen = new WeakSet([hidden.get(key)]); hidden.set(hidden.get(key), 'chained')",
        "[hidden.get(hidden.get(key)), hidden.get(Math), seen.has(hidden.get(key)), seen.has(key),"
        " ref.deref() === key]",
    ),
    "proxies, boxes and views": (
        "const t = { x: 1 }, p = new Proxy(t, { get: (o, k) => o[k] * 2 }), n = new Number(4), s = new String('ab'),"
        " view = new DataView(new ArrayBuffer(4), 1); view.setUint8(0, 9)",
        "[t.x = 4, p.x, +n, s.length, view.getUint8(0), view.byteOffset]",
    ),
    "additions to built-ins": (
        "Array.prototype.sum = function () { return this.reduce((a, b) => a + b) }; URL.prototype.four = 4;"
        "const own = Symbol.own = Symbol('own')",
        "[[1, 2].sum(), new URL('http://a').four, own.description, own === Symbol.own]",
    ),
    "our own classes": (
        "const u = new URL('https://a.example/?q=1'), q = u.searchParams, own = new URLSearchParams('a=1'),"
        " b = Buffer.from('hi'), { format } = new Intl.NumberFormat('de-DE'), d = new TextDecoder(),"
        " day = new Intl.DateTimeFormat('en-US', { timeZone: 'Asia/Tokyo' }), e = new TextEncoder();"
        "d.decode(new Uint8Array([0xc3]), { stream: true })",
        "[q.set('q', '2'), u.href, `${own}`, b.toString('hex'), format(1234.5), d.decode(new Uint8Array([0xa9])),"
        " day.format(0), e.encode('a')[0]]",
    ),
    "namespaces": (
        "namespace N { let n = 0; export const up = () => ++n; export function get() { return n } } N.up()",
        "[N.up(), N.get()]",
    ),
    "deep": (
        "let list = null; for (let i = 0; i < 3000; i++) list = {list}",
        "{ let n = 0; for (let l = list; l; l = l.list) n++; n }",
    ),
}

# Each is a state that cannot be captured, an expression that gives 4, and how the model is told of it.
INEXACT = {
    "generator": ("const g = (function* () { yield 4 })()", "g.next().value", "`g` holds a generator"),
    "long typed array": (
        "const b = new Uint8Array(1e7); b[9] = 4",
        "b[9]",
        "`b` holds a typed array of 10000000 items",
    ),
    "iterator": ("const it = [3, 4].values(); it.next()", "it.next().value", "`it` holds an iterator"),
    "resolver": ("const d = Promise.withResolvers()", "d.resolve(4); await d.promise", "`d` holds a function that"),
    "passed and kept": (
        "let kept; const list = { map(f) { kept = f } }; { const n = 4; list.map(() => n) }",
        "kept()",
        "`kept` holds a function",
    ),
    "direct eval": ("const f = (n => () => eval('n'))(4)", "f()", "`f` holds a function"),
    "arguments": ("const f = (function () { return () => arguments[0] })(4)", "f()", "`f` holds a function"),
    "super in an object": (
        "const o = { __proto__: { n: 4 }, f() { return super.n } }",
        "o.f()",
        "`o` holds a function",
    ),
    "computed member": ("let k = 'a'; class A { [k]() { return 4 } } k = 'b'", "new A().a()", "`A` holds a class"),
    "private fields on another object": (
        "class I { constructor(o) { return o } } class S extends I { #n = 4; static n(o) { return o.#n } }"
        "const o = {}; new S(o)",
        "S.n(o)",
        "`S` holds a class",
    ),
    "never initialised": ("const f = (() => { return () => 4 || n; let n })()", "f()", "`f` holds a function"),
    "revocable proxy": ("const { proxy } = Proxy.revocable({ x: 4 }, {})", "proxy.x", "a revocable Proxy"),
    "replaced built-in": ("Math.abs = () => 4", "Math.abs(1)", "the built-in `Math` was changed"),
    "added to every object": ("Object.prototype.four = 4", "({}).four", "`Object.prototype` was changed"),
    "engine setting": ("Error.stackTraceLimit = 4", "Error.stackTraceLimit", "`Error` was changed"),
    "disguised": (
        "const m = Object.setPrototypeOf(new Map([[1, 4]]), null)",
        "Map.prototype.get.call(m, 1)",
        "`m` holds an object whose prototype",
    ),
}


def echo(value):
    return value


@pytest.mark.parametrize("engine", ["process", pytest.param("wasm", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", EXACT)
def test_compacted_state_equals_the_original(open_session, engine, name):
    state, probe = EXACT[name]
    plain, compacted = open_session(tools={"echo": echo}), open_session(tools={"echo": echo})
    with force_compaction(False):
        assert plain.eval(state).error is None
        expected = plain.eval(probe)
    compacted.eval(state)
    # Twice, since what a snapshot rebuilt must itself compact.
    for _ in range(2):
        with force_compaction():
            compacted.eval("0")
        assert get_record_kinds(compacted) == ["base"]
    received = restore_session(compacted, engine=engine, tools={"echo": echo}).eval(probe)
    assert expected.error is None
    assert (received.reply, received.value) == (expected.reply, expected.value)


@pytest.mark.parametrize("name", INEXACT)
def test_state_that_cannot_be_captured_is_replayed_and_named(name, monkeypatch):
    state, probe, cause = INEXACT[name]
    monkeypatch.setattr(compaction, "SLOW_REPLAY_COST_MS", 0)
    with ReplSession() as session:
        with force_compaction():
            result = session.eval(f"{state}; 0")
        assert result.error is None
        assert cause in result.notes[-1]
        assert get_record_kinds(session) == ["cell"]
        assert restore_session(session).eval(probe).value == 4


def test_capture_runs_none_of_the_cells_code():
    with ReplSession() as session, force_compaction():
        session.eval("let reads = 0; const get = () => ++reads, o = Object.defineProperty({}, 'x', {get}); 0")
        assert get_record_kinds(session) == ["base"]
        assert session.eval("reads").text == "0"


def test_capture_calls_no_patched_built_in():
    with ReplSession() as session, force_compaction():
        session.eval("""
            let calls = 0, counting = false;
            for (const owner of [Array.prototype, Map.prototype, RegExp.prototype, String.prototype]) {
              for (const key of Reflect.ownKeys(owner)) {
                const original = Object.getOwnPropertyDescriptor(owner, key).value;
                if (typeof original !== "function" || key === "constructor") continue;
                owner[key] = function (...args) { calls += counting; return Reflect.apply(original, this, args) };
              }
            }
            counting = true""")
        live = session.eval("calls").text
        assert restore_session(session, lambda journal: journal.pop()).eval("calls").text == live


def test_value_of_the_cell_that_compacted():
    with ReplSession() as session, force_compaction():
        result = session.eval("[{a: 1}]")
        assert get_record_kinds(session) == ["base"]
        assert result.value == [{"a": 1}]


def test_journal_follows_the_state_not_the_history():
    with ReplSession() as session:
        session.eval("let total = 0; function add(n: number) { total += n }")
        record_counts = []
        for n in range(1200):
            session.eval(f"add({n})")
            record_counts.append(len(session._state.journal))
        # A trivial cell replays in a fraction of a millisecond, so hundreds of them share one compaction.
        assert 150 < max(record_counts) < 1100
        assert restore_session(session).eval("total").value == sum(range(1200))


def test_capture_that_runs_out_of_time_costs_nothing():
    with ReplSession() as session:
        session.eval("const rows = Array.from({length: 1e5}, (_, id) => ({id})), t = Date.now()")
        session.eval("while (Date.now() - t < 400);")
        assert "base" not in get_record_kinds(session)
        assert session.eval("rows.length").value == 100_000


@pytest.mark.parametrize(("megabytes", "attempted_cells"), [(0, [1, 5]), (12, [1, 9]), (100, [1, 17])])
def test_attempt_after_a_timeout_waits_longer_for_a_larger_heap(monkeypatch, megabytes, attempted_cells):
    attempts = []

    def time_out(worker, _):
        attempts.append(worker.cell_count)
        worker.connection.peak_memory = megabytes * 10**6
        yield from ()

    monkeypatch.setattr(compaction, "estimate_replay_cost", lambda *_: 220)
    monkeypatch.setattr(compaction, "_capture_state", time_out)
    monkeypatch.setattr(background, "_is_due", lambda _: False)
    with ReplSession() as session:
        for _ in range(17):
            session.eval("0")
    assert attempts == attempted_cells


def test_cell_does_not_list_the_keys_of_a_typed_array_that_would_outlast_its_budget():
    with ReplSession() as session, mock.patch.object(compaction, "is_due", return_value=True):
        session.eval("const bytes = new Uint8Array(4e6); 0")
        (worker, _), *_ = reversed(idle._idle.values())
        assert get_record_kinds(session) == ["cell"]
        assert (worker.connection.peak_memory or 0) < 50e6


def test_compaction_waits_for_a_stopped_cells_results():
    with ReplSession(tools={"echo": echo}) as session, force_compaction():
        session.eval("await tools.echo({value: 4}); await new Promise(() => {})")
        session.eval("1")
        assert session.eval("await jsrepl.result(1)").value == 4


def test_sloppy_library_keeps_its_rules(tmp_path):
    path = tmp_path / "old.js"
    path.write_text(
        "var n = 0; exports.outer = function () { return inner() }; exports.swap = function () { inner = () => 0 }\n"
        "if (exports) { function inner() { return 7 } exports.own = function () { return inner() + ++n } }\n"
        "exports.loose = function () { undeclared = 1; return typeof this }\n"
        "exports.strict = (function () { 'use strict'; return function () { return typeof this } })()"
    )
    with ReplSession(modules={"old": path}) as session, force_compaction():
        session.eval("import { outer, swap, own, loose, strict } from 'old'; outer()")
        assert get_record_kinds(session) == ["base"]
        probe = "[outer(), swap(), outer(), own(), loose(), strict()]"
        assert restore_session(session).eval(probe).value == [7, None, 0, 8, "object", "undefined"]


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("const f = ((k) => { const g = () => { return k }\n[1].length\nreturn g })(4); f()", 4),
        ("((k) => new function () { this.k = k }().k)(4)", 4),
        ("((k) => 8 /function (a, b) { return k }.length)(4)", 4),
        ("((k) => { function f() { return 1 } function f() { return k } return [f][0]() })(4)", 4),
        ("((k) => { const __proto__ = () => k; return [__proto__][0].name })(4)", "__proto__"),
        ("((k) => ({ __proto__: () => k }).name)(4)", ""),
        ("((k) => { const A = class { a = k }; return A.name })(4)", "A"),
        ("const f = () => '/*$:e*/'; f()", "/*$:e*/"),
        (
            "function f(k) { return () => ({ m() { return k } }) } String(f)",
            "function f(k) { return () => ({ m() { return k } }) }",
        ),
    ],
)
def test_registering_a_closure_changes_nothing(code, value):
    with ReplSession() as session:
        assert session.eval(code).value == value


def test_shared_strings_stay_shared():
    """Copied for each row, the strings would take 6 MB."""
    with ReplSession(memory_limit=8 * 2**20) as session, force_compaction():
        session.eval(
            "const texts = Array.from({ length: 20 }, (_, n) => `${n}`.padEnd(190, '.'));"
            "const rows = Array.from({ length: 30000 }, (_, n) => ({ text: texts[n % 20] }))"
        )
        assert get_record_kinds(session) == ["base"]
        assert session.eval("new ArrayBuffer(4e6).byteLength + rows[21].text.length").value == 4_000_190


def test_large_state_is_compacted_between_cells(monkeypatch):
    monkeypatch.setattr(background, "DELAY_SECONDS", 0)
    monkeypatch.setattr(background, "_MIN_IDLE_BUDGET_MS", 30_000)
    monkeypatch.setattr(compaction, "is_due", lambda worker: worker.cell_count == 2)
    with ReplSession(tools={"echo": echo}) as session:
        session.eval("0")
        # Too little time for the first try, which the cell waits for.
        with mock.patch.object(compaction, "BUDGET_SHARE", 1e-9):
            first = session.eval(
                "const rows = Array.from({length: 2e4}, (_, id) => ({id})); await tools.echo({value: 4}); null.x"
            )
        assert first.error
        assert get_record_kinds(session) == ["cell", "cell", "stop"]
        assert wait_until(lambda: not background._scheduled)
        assert session.eval("rows[5].id++").text == "5"
        assert get_record_kinds(session) == ["base", "stop", "cell"]
        assert restore_session(session).eval("[rows[5].id, await jsrepl.result(1)]").value == [6, 4]
