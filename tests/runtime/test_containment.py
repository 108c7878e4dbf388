import asyncio
import threading

import pytest

from jsrepl.runtime import ReplSession

RUNAWAYS = {
    "loop": "for (;;) {}",
    "loop that catches": "for (;;) try { for (;;) {} } catch {} finally {}",
    "microtasks": "for (;;) await null",
    "unawaited microtasks": "(function again() { queueMicrotask(again) })(); 1",
    "regex": "/^(a+)+$/.test('a'.repeat(50) + '!')",
    "printing": "({ [Symbol.for('nodejs.util.inspect.custom')]() { for (;;) {} } })",
    "error getter": "throw Object.create(Error.prototype, {message: {get() { for (;;) {} }}})",
    "output": "for (;;) console.log('x'.repeat(1000))",
    "timer callback": "await new Promise(() => setTimeout(() => { for (;;) {} }))",
    "many small steps": "for (;;) { await new Promise(r => setTimeout(r)); for (let i = 0; i < 3e5; i++); }",
}
UNINTERRUPTIBLE = [
    "new Array(2 ** 32 - 1).sort()",
    "new Array(2 ** 32 - 1).join('')",
    "'a'.repeat(2e6).indexOf('a'.repeat(1e6) + 'b')",
]
BOMBS = {
    "strings": "const all = []; for (;;) all.push('x'.repeat(1e5) + all.length)",
    "small objects": "let list = null; for (;;) list = { list }",
    "small objects, freed by the throw": "(() => { let list = null; for (;;) list = { list } })()",
    "one allocation": "new Uint8Array(2 ** 30).fill(1)",
    "caught, with the heap left full": "let list = null; try { for (;;) list = { list } } catch {}",
    "in an async function that nothing awaits": "let list; (async () => { for (;;) list = { list } })(); 1",
    "with no room to settle a promise": "let list; await (async () => { for (;;) list = [list, await {}] })()",
    "timers": "for (;;) setTimeout(() => {}, 1e6)",
}


def assert_stopped_and_rolled_back(session, code, error_type, **options):
    session.eval("let n = 1; const seen = new Set([1])")
    error = session.eval(f"n = 2; seen.add(2); const fresh = 1; {code}", **options).error
    assert error.type == error_type
    assert "rolled back" in error.details
    assert session.eval("[n, [...seen], typeof fresh]").value == [1, [1], "undefined"]


@pytest.mark.parametrize("name", RUNAWAYS)
def test_runaway_code_times_out(session, name):
    assert_stopped_and_rolled_back(session, RUNAWAYS[name], "Timeout", timeout=0.03)


@pytest.mark.parametrize("code", UNINTERRUPTIBLE)
def test_builtin_that_ignores_interrupts_times_out(session, code, limit_of):
    limit_of("inline")
    assert_stopped_and_rolled_back(session, code, "Timeout", timeout=0.05)


@pytest.mark.parametrize("name", BOMBS)
def test_memory_bomb_runs_out(open_session, name):
    assert_stopped_and_rolled_back(open_session(memory_limit=4 * 2**20), BOMBS[name], "OutOfMemory")


@pytest.mark.parametrize("body", ["all.push('s' + all.length)", "all.push(() => 1)", "all.push({ x: [1] })"])
def test_memory_bomb_in_a_chain_of_promises_is_notified(body):
    with ReplSession(memory_limit=8 * 2**20) as session:
        code = f"async function main() {{ const all = []; await 1; for (;;) {body} }} main().catch(console.error)"
        result = session.eval(code)
        assert result.error.type == "OutOfMemory" if result.error else "memory ran out" in result.notes[0]


def test_dropping_a_large_cycle_frees_it(open_session, limit_of):
    limit_of("wasm")
    session = open_session(memory_limit=8 * 2**20)
    fill = "const tree = { bytes: new Uint8Array(7e6), kids: Array.from({ length: 5000 }, () => ({})) }; tree.up = tree"
    litter = "for (let i = 0; i < 200; i++) { const node = { bytes: new Uint8Array(1e5) }; node.up = node }"
    for code in (fill, "const tree = null", fill, "tree.bytes = null", litter):
        assert session.eval(f"{code}; 0").error is None


@pytest.mark.parametrize("megabytes", [1, 64])
def test_promise_that_cannot_settle_is_a_deadlock(open_session, megabytes):
    session = open_session(memory_limit=megabytes * 2**20)
    assert session.eval("await new Promise(() => {})").error.type == "Deadlock"
    assert_stopped_and_rolled_back(session, "await new Promise(() => {})", "Deadlock")


def test_output_so_far_is_kept(session, limit_of):
    limit_of("wasm")
    assert session.eval("console.log('so far'); for (;;) {}", timeout=0.05).stdout == "so far"


def test_recursion(session, limit_of):
    limit_of("wasm")
    session.eval("const depth = (n: number): number => n ? 1 + [n].map(n => depth(n - 1))[0] : 0")
    assert session.eval("depth(5000)").value == 5000
    assert session.eval("try { depth(1e9) } catch (e) { e instanceof RangeError }").value is True
    assert session.eval("JSON.parse('['.repeat(1e6))").error.type in ("RangeError", "SyntaxError")


def test_waiting_is_not_javascript_time(open_session):
    session = open_session(timeout=0.1, tools={"wait": lambda: threading.Event().wait(0.15)})
    assert session.eval("await tools.wait(); await new Promise(r => setTimeout(r, 150)); 1").value == 1


@pytest.mark.parametrize(
    "code",
    [
        "await tools.hang()",
        "await new Promise(r => setTimeout(r, 1e8))",
        "setInterval(() => {}, 5); await new Promise(() => {})",
        "for (;;) {}",
    ],
)
def test_wall_timeout(session, engine, code):
    release = threading.Event()
    # On a busy machine, starting a worker could use up so short a limit. This takes over one that is running.
    session.eval("0")
    options = {"timeout": 2, "wall_timeout": 0.3, "tools": {"hang": release.wait}, "engine": engine}
    with ReplSession.from_json(session.to_json(), **options) as hurried:
        assert_stopped_and_rolled_back(hurried, code, "Timeout")
    release.set()


def test_results_of_a_stopped_cells_calls_stay_reachable(open_session):
    created = []

    def fetch(n):
        created.append(n)
        return {"n": n, "text": "x" * 5000} if n else 1 / 0

    session = open_session(tools={"fetch": fetch})
    error = session.eval(
        "await tools.fetch({n: 7}); await tools.fetch({n: 0}).catch(() => {}); for (;;) {}", timeout=0.1
    ).error
    assert '1 finished: #1 ({"n":7})\n  tools.fetch: 1 failed: #2 ({"n":0})' in error.details
    assert session.eval("(await jsrepl.result(1)).text.length").value == 5000
    assert session.eval("await jsrepl.result(2)").error.type == "ZeroDivisionError"
    assert session.eval("(await jsrepl.result()).map(call => call.state)").value == ["returned", "failed"]
    assert session.eval("await jsrepl.result(3)").error.type == "RangeError"
    assert created == [7, 0]


async def test_cancelling_stops_the_cell_and_its_calls(open_session):
    started, cancelled = asyncio.Event(), asyncio.Event()

    async def hang():
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    session = open_session(tools={"hang": hang})
    await session.aeval("let n = 1")
    task = asyncio.create_task(session.aeval("n = 2; await tools.hang()"))
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert cancelled.is_set()
    assert (await session.aeval("n")).text == "1"


async def test_others_carry_on_beside_a_runaway(open_session):
    runaway = asyncio.create_task(open_session(timeout=0.5).aeval("for (;;) {}"))
    assert (await open_session().aeval("1 + 1")).text == "2"
    assert not runaway.done()
    assert (await runaway).error.type == "Timeout"


def test_earlier_deep_recursion_is_not_taken_for_a_full_heap():
    with ReplSession(memory_limit=8 * 2**20) as session:
        assert session.eval("const deep = () => deep() + 1; deep()").error.type == "RangeError"
        assert session.eval("const small = new Uint8Array(6e5).fill(1); null").reply == "<result>null</result>"
        assert session.eval("const more = small.map(n => n); await new Promise(() => {})").error.type == "Deadlock"


def test_warm_cells_never_restore(session):
    session.eval("let count = 0")
    results = [session.eval("count++") for _ in range(1000)]
    assert [result for result in results if result.error or result.stats["restore_ms"]] == []
    assert results[-1].text == "999"


@pytest.mark.parametrize("code", ["for (;;) {}", "new Array(2 ** 32 - 1).sort()"])
def test_a_cell_that_times_out_reports_its_time(code):
    with ReplSession(timeout=0.1) as session:
        result = session.eval(code)
    assert result.error.type == "Timeout"
    assert min(result.stats["js_ms"], result.stats["wall_ms"]) > 50
