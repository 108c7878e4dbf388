"""A session that is compacted and restored at every turn gives what one that never is gives."""
# ruff: noqa: E501 (one-liners)

from unittest import mock

import pytest

from jsrepl.runtime import ReplSession
from support.journals import force_compaction, get_record_kinds, restore_session
from support.random_programs import OPENING, Programs

OPTIONS = {"max_result_chars": 10**5}
SEEDS = [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 100))]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(seed):
    programs = Programs(seed)
    cells = [OPENING]
    for _ in range(3):
        cells += [programs.statement(3) + programs.statement(2) + "0", programs.use()]
    # The reference session has none of the marks either, so this also shows that they change nothing.
    with (
        ReplSession(**OPTIONS) as live,
        force_compaction(False),
        mock.patch("jsrepl.transpile.cell.script.mark_top_level", return_value=True),
    ):
        expected = [live.eval(cell) for cell in cells]
    assert [result.error for result in expected] == [None] * len(cells)
    session = ReplSession(**OPTIONS)
    for cell, result in zip(cells, expected, strict=True):
        with session, force_compaction():
            assert session.eval(cell).reply == result.reply
        assert get_record_kinds(session) == ["base"]
        session = restore_session(session, **OPTIONS)


# Everyday cells, each with an expression that uses what it left.
EVERYDAY = {
    "const fmt = { usd: (n) => `$${n.toFixed(2)}`, pct: (n) => `${n * 100}%` }": "fmt.usd(2) + fmt.pct(1)",
    "const rules = [(r) => r.a > 1, (r) => !r.b]": "rules.every((f) => f({ a: 2 }))",
    "let pick = (o, k) => o[k]": "pick({ a: 1 }, 'a')",
    "var twice = function (x) { return 2 * x }": "twice(2)",
    "const sleep = (ms) => new Promise((r) => setTimeout(r, ms))": "await sleep(1)",
    "const memo = (f) => { const c = new Map(); return (x) => c.get(x) ?? c.set(x, f(x)).get(x) }, sq = memo((x) => x * x)": "sq(3)",
    "const nextId = ((n) => () => ++n)(0)": "nextId() + nextId()",
    "const pipe = (...fs) => (x) => fs.reduce((v, f) => f(v), x), clean = pipe((s) => s.trim(), Number)": "clean(' 4')",
    "const getters = Object.fromEntries(['a', 'b'].map((k) => [k, (r) => r[k]]))": "getters.b({ b: 2 })",
    "const handlers = new Map([['add', (a, b) => a + b]])": "handlers.get('add')(1, 2)",
    "const stats = { xs: [1, 3], get mean() { return (this.xs[0] + this.xs[1]) / 2 } }": "stats.mean",
    "const api = { async get(id) { return await tools.echo({ value: id }) } }": "await api.get(3)",
    "const { echo } = tools": "await echo({ value: 1 })",
    "const jobs = [1, 2].map((value) => tools.echo({ value })); await Promise.all(jobs)": "await jobs[1]",
    "const settled = await Promise.allSettled([Promise.reject(new Error('x')), 1])": "settled[0].reason.message",
    "const cache = new Map([['k', tools.echo({ value: 2 })]])": "await cache.get('k')",
    "let chain = Promise.resolve(1); chain = chain.then((n) => n + 1)": "await chain",
    "let failure; try { JSON.parse('{') } catch (e) { failure = e }": "failure.name",
    "class Queue { #items = []; push(x) { return this.#items.push(x) } }; const q = new Queue(); q.push(1)": "q.push(2)",
    "class HttpError extends Error { constructor(public status: number) { super('bad') } }; const e = new HttpError(4)": "e.status",
    "class Config { static defaults = new Map([['a', 1]]); static shared = new Config() }": "Config.defaults.get('a')",
    "enum Level { Low, High }": "Level[1]",
    "const log = console.log.bind(console, '[x]')": "log(1)",
    "const byName = new Intl.Collator('en').compare": "['z', 'ä'].sort(byName)",
    "const money = new Intl.NumberFormat('en-US', { style: 'currency', currency: 'EUR' })": "money.format(3)",
    "const day = new Intl.DateTimeFormat('en-US', { dateStyle: 'long', timeZone: 'Europe/Paris' })": "day.format(0)",
    "const url = new URL('https://a.example/x'); url.searchParams.set('p', '1')": "url.href",
    "const query = new URLSearchParams({ a: '1' })": "`${query}`",
    "const bytes = Buffer.from('héllo')": "bytes.toString('base64')",
    "const encoder = new TextEncoder(), decoder = new TextDecoder()": "decoder.decode(encoder.encode('é'))",
    "const groups = Object.groupBy([1, 2, 3], (n) => n % 2), maps = Map.groupBy([1], (n) => n)": "[groups, maps]",
    "const words = [...'a1 b2'.matchAll(/(?<l>\\w)(\\d)/g)]": "words[1].groups.l",
    "const visited = new WeakSet(), node = {}; visited.add(node)": "visited.has(node)",
    "const counts = new Proxy({}, { get: (o, k) => o[k] ?? 0 }); counts.a++": "counts.a + counts.b",
    "const range = { *[Symbol.iterator]() { yield 1 } }; function* pages(n) { yield n }": "[...range, ...pages(2)]",
    "const limit = ((busy) => async (f) => { busy++; try { return await f() } finally { busy-- } })(0)": "await limit(() => 1)",
    "const debounce = (f, t) => () => { clearTimeout(t); t = setTimeout(f, 1) }, save = debounce(() => 1)": "save()",
    "BigInt.prototype.toJSON = function () { return String(this) }": "JSON.stringify([1n])",
    "const copy = structuredClone({ at: new Date(0), tags: new Set('ab') })": "copy",
    "const logged = (f, _) => function (...a) { return f.apply(this, a) }; class S { @logged run() { return 1 } }": "new S().run()",
    "const tag = (s) => s, site = () => tag`a${1}`, seen = new WeakSet([site()])": "seen.has(site())",
    "const db = { sql(s) { return [this, s] } }, query = () => db.sql`a`, kept = query()": "query().map((x, i) => x === kept[i])",
    "const id = (s) => s, make = () => () => [id`a`, id`a`], made = make()": "[made()[0] === make()()[0], made()[0] === made()[1]]",
    "function walk(n) { return n ? walk(n - 1) : 0 }": "String(walk)",
    "const top = (xs) => Math.max(...xs)": "[top(Array(70_000).fill(1)), String(top)]",
    "const controller = new AbortController()": "controller.signal.aborted",
    "const entries = new Map([[1, 2]]).entries()": "[...entries]",
    "const ids = (function* () { for (let n = 0; ; ) yield n++ })()": "ids.next().value",
}
NOT_COMPACTED = ("const logged", "const entries", "const ids")


@pytest.mark.parametrize("cell", EVERYDAY, ids=lambda cell: cell[:30])
def test_everyday_cell(cell):
    tools = {"echo": lambda value: value}
    with ReplSession(tools=tools) as live, ReplSession(tools=tools) as session:
        with force_compaction():
            session.eval(cell)
        assert (get_record_kinds(session) == ["base"]) != cell.startswith(NOT_COMPACTED)
        assert live.eval(cell).error is None
        expected = live.eval(EVERYDAY[cell])
        assert expected.error is None
        assert restore_session(session, tools=tools).eval(EVERYDAY[cell]).reply == expected.reply
