"""Every rejection that nothing handled is in the reply, with its line, and a handled one never is."""

import json
import random
import re
import shutil
import subprocess
from unittest import mock

import pytest

from jsrepl.runtime import ReplSession
from jsrepl.runtime.cells import evaluator
from support.journals import restore_session

SETUP = """const sleep = (ms = 1) => new Promise((wake) => setTimeout(wake, ms));
async function fail(reason) { await 0; throw reason }
const E = () => new RangeError("lost");"""

UNHANDLED = [
    "[1].forEach(async (n) => { const r = await n; throw new RangeError('lost') }) // then report",
    "async function main() { await sleep(); throw new RangeError('lost') } main()",
    "(async () => { throw 'lost' })()",
    "(async () => fail(new Error('lost')))()",
    "(async () => { if (true) return fail(new Error('lost')) })()",
    "(async () => { try { await fail(new Error('lost')) } finally { await sleep() } })()",
    "(async () => { try { await fail(1) } catch (e) { throw new Error('lost', { cause: e }) } })()",
    "(async () => { for await (const x of [fail(new Error('lost'))]) {} })()",
    "(async () => { await eval('(async (e) => { throw e })')(new Error('lost')) })()",
    "[null].forEach(async ({ lost }, ...rest) => lost)",
    "[null].forEach(async ({ lost }) => { var copy = lost })",
    "[null].forEach(async <T,\n>({ lost }: T): Promise<{\n}> => lost)",
    "new globalThis.Promise((_, reject) => reject('lost'))",
    "const Alias = Promise; new Alias((_, reject) => reject('lost'))",
    "const { Promise: P } = globalThis, executor = (_, reject) => reject('lost'); new P(executor)",
    "class Mine extends Promise {} new Mine((_, reject) => reject('lost'))",
    "class Mine extends Promise {} Mine.reject('lost')",
    "class Mine extends Promise {} Mine.resolve(1).then(() => { throw 'lost' })",
    "class Mine extends Promise {} (async () => Mine.reject(new Error('lost')))()",
    "class Late extends Promise { constructor(public ms = 1) { super((_, reject) => reject('lost')) } } new Late()",
    "crypto.subtle.digest('lost', new Uint8Array(1))",
    "({ async method(a = null.lost) {} }).method()",
    "(async function* () { throw new Error('lost') })().next()",
    "Promise.resolve(1).then(() => { throw new RangeError('lost') })",
    "Promise.resolve(1).then(() => { throw 'lost' }).then(() => 1).finally(() => 2)",
    "Promise.reject('lost')",
    "Promise.resolve(Promise.reject(new Error('lost')))",
    "Promise.resolve({ then(_, reject) { reject(new Error('lost')) } })",
    "Promise.withResolvers().reject('lost')",
    "Promise.all([fail(new Error('lost')), fail(2)])",
    "Promise.any([fail('lost')])",
    "Array.fromAsync([fail(new Error('lost'))])",
    "new Promise<void>((_, reject) => setTimeout(reject, 1, 'lost'))",
    "new Promise((resolve) => resolve(fail(new Error('lost'))))",
    "setTimeout(async () => { throw new Error('lost') })",
    "const p = fail(new Error('lost')); p.then(() => 1); await p.catch(() => 0)",
    "const p = fail(new Error('lost')); (async () => { await p })(); await sleep(); await p.catch(() => 0)",
    "(async () => { throw 'lost' })(); try { await fail('lost') } catch {}",
    "display('lost.png')",
    "tools.fail()",
    "tools.fail().then((x) => x)",
    "[1].forEach(async () => { try { JSON.parse('') } catch {} await tools.fail() })",
]
HANDLED = [
    "try { await fail(E()) } catch {}",
    "const p = Promise.reject(E()); await sleep(); await p.catch(() => 0)",
    "const p = fail(E()); await sleep(); try { await p } catch {} try { await p } catch {}",
    "try { await (async () => (async () => fail(E()))())() } catch {}",
    "await Promise.allSettled([fail(E()), fail('a'), fail('a'), Promise.reject(1)])",
    "try { await Promise.all([fail(E()), sleep().then(() => fail(E()))]) } catch {}",
    "await Promise.any([fail(E()), sleep()])",
    "await Promise.race([1, sleep().then(() => fail(E()))])",
    "await (async () => { try { await fail(E()) } finally { return 1 } })()",
    "await fail(E()).finally(() => fail(E())).catch(() => 0)",
    "await new Promise((resolve, reject) => fail(E()).then(resolve, reject)).catch(() => 0)",
    "await new Promise((resolve) => resolve(fail(E()))).catch(() => 0)",
    "try { for await (const x of (async function* () { yield fail(E()) })()) {} } catch {}",
    "try { for await (const x of (async function* () { return fail(E()) })()) {} } catch {}",
    "try { await using r = { [Symbol.asyncDispose]: () => fail(E()) }; await fail(E()) } catch {}",
    "await eval('(async () => { try { await fail(E()) } catch {} })')()",
    "class Mine extends Promise {} await Mine.resolve(fail(E())).catch(() => 0)",
    "class Mine extends Promise {} try { await new Mine((_, reject) => reject(E())) } catch {}",
    "class Mine extends Promise {} await Promise.allSettled([Mine.reject(1), Mine.all([Mine.reject(2)])])",
    "class Mine extends Promise {} await Mine.reject(E()).finally(() => Mine.reject(E())).catch(() => 0)",
    "class Mine extends Promise {} await (async () => Mine.reject(E()))().catch(() => 0)",
    "class Frozen extends Promise { constructor(f) { super(f); Object.freeze(this) } } new Frozen(() => {})",
    "class Box { constructor(public f) {} } new new Box(Box).f(() => fail(E()))",
    "for (let i = 0; i < 3000; i++) await (async () => i)(); try { await fail(E()) } catch {}",
    "try { await tools.fail() } catch {}",
    "const p = tools.fail(); await sleep(20); await p.then(null, () => 1)",
]


def leave_unhandled():
    raise KeyError("lost")


@pytest.fixture
def session(open_session):
    session = open_session(tools={"fail": leave_unhandled})
    session.eval(SETUP)
    return session


def test_an_unhandled_rejection_is_the_cells_error(session):
    for code in UNHANDLED:
        error = session.eval(f"0;\n{code}\n;'done'").error
        assert error, code
        assert re.search("(?i)lost|cannot convert", str(error)), code
        assert error.line in range(2, 3 + code.count("\n")), code
        assert error.details.endswith("The cell's value: done") or "tools" in code, code
        assert "In all" not in error.details and "Unhandled" not in error.details, code
        assert session.eval("await sleep(); 1").reply == "<result>1</result>", code


def test_a_handled_rejection_is_never_reported(session):
    for code in HANDLED:
        assert session.eval(f"{code}\n;'done'").reply == "<result>done</result>", code


def test_many_rejections_are_counted_and_equal_ones_shown_once(session):
    details = session.eval("for (let i = 0; i < 2000; i++) fail(E()); fail(new URIError('other')); 1").error.details
    assert "In all, 2,001 rejections went unhandled." in details
    assert "Unhandled rejection" not in details


def test_a_cell_that_threw_or_deadlocked_also_lists_unhandled_rejections(session):
    error = session.eval("const a = fail(new URIError('first')),\nb = fail(new Error('second')); await a").error
    assert error.type == "URIError"
    assert "Unhandled rejection: Error: second at cell:2:" in error.details
    error = session.eval("await new Promise(async (resolve) => resolve(await fail(new Error('why'))))").error
    assert error.type == "Deadlock"
    assert "Unhandled rejection: Error: why at cell:1:" in error.details


def test_a_promise_that_outlives_its_cell_is_checked_when_it_rejects(session):
    session.eval("const gate = Promise.withResolvers(); (async () => { await gate.promise })().catch(() => 0); 0")
    assert session.eval("gate.reject(E())").error is None
    session.eval("const gate = Promise.withResolvers(); gate.promise.then(() => 1); 0")
    assert session.eval("gate.reject(E())").error.type == "RangeError"


def test_tracking_a_subclass_runs_no_constructor(session):
    code = "let count = 0; class Mine extends Promise { constructor(f) { super(f); count++ } }"
    session.eval(f"{code}; const p = new Mine(() => {{}})")
    assert session.eval("[count, p instanceof Mine]").value == [1, True]


def test_a_function_that_is_never_called_gets_a_note(session):
    assert "not called" in session.eval("async () => { return 6 * 7 }").notes[0]
    assert session.eval("sleep").notes == []


def test_async_functions_stay_as_they_were_written(session):
    text = "async ({ a }, [b] = [a], ...rest) => { return new Promise((r) => r([a, b, rest])) }"
    code = f"const f = {text}; [f.name, f.length, f.constructor.name, await f({{ a: 1 }}, undefined, 3), String(f)]"
    *facts, displayed = session.eval(code).value
    assert facts == ["f", 1, "AsyncFunction", [1, 1, [3]]]
    assert displayed.replace(" ", "") == text.replace(" ", "")
    assert session.eval("await (async () => { var g; function g() {} function g() {} return 1 })()").value == 1
    assert session.eval("[sleep(), sleep().constructor === Promise]").text.startswith("[ Promise {")


def create_random_program(rng):
    """Promises built from earlier ones, with a log that shows the order of microtasks."""
    lines = ["const log = [], p = [Promise.resolve(0)];"]
    for n in range(1, 12):
        a, b = (f"p[{rng.randrange(n)}]" for _ in "ab")
        say, error = f"log.push({n})", f"new Error('e{n}')"
        created = [
            f"(async () => {{ await {a}; {say}; throw {error} }})()",
            f"(async () => {{ {say}; return {a} }})()",
            f"(async () => {{ try {{ await {a} }} catch {{ {say} }} await {b}; {say} }})()",
            f"{a}.then(() => {{ {say}; return {b} }})",
            f"{a}.catch(() => {say})",
            f"{a}.finally(() => {{ {say}; return {b} }})",
            f"Promise.{rng.choice(['all', 'race', 'allSettled'])}([{a}, {b}])",
            f"new Promise((resolve) => resolve({a}))",
            f"Promise.reject({error})",
            f"Promise.resolve({a})",
        ]
        lines.append(f"p.push({rng.choice(created)});")
    return "\n".join(lines)


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_rejections_and_microtask_order_agree_with_node():
    rng = random.Random(7)
    programs = [create_random_program(rng) for _ in range(150)]
    runner = """let lost; process.on("unhandledRejection", (error) => lost.add(error.message));
        for (const program of JSON.parse(fs.readFileSync(0, "utf8"))) {
          lost = new Set();
          const log = new Function(program + "return log")();
          await new Promise(setImmediate);
          console.log(JSON.stringify([log, [...lost]]));
        }"""
    command = ["node", "--input-type=module", "-e", f"import fs from 'fs'; {runner}"]
    lines = subprocess.run(command, input=json.dumps(programs), capture_output=True, text=True, check=True).stdout
    with ReplSession() as session:
        for program, (log, lost) in zip(programs, map(json.loads, lines.splitlines()), strict=True):
            error = session.eval(f"{program} 0").error
            displayed = set(re.findall(r"Error: (e\d+)", str(error)))
            assert displayed == set(lost) or (len(lost) > 4 and displayed < set(lost)), program
            assert session.eval("log").value == log, program


MANY_AWAITS = "for (let i = 0; i < 2000; i++) await (async () => 1)();"


@pytest.mark.parametrize("lock", ["freeze", "seal", "preventExtensions"])
def test_a_promise_that_is_not_extensible_can_be_awaited(session, lock):
    failing = f"Object.{lock}((async () => {{ await 0; throw new Error('x') }})())"
    assert session.eval(f"const p = Object.{lock}((async () => 1)()); await p; {MANY_AWAITS} await p").text == "1"
    handled = session.eval(f"const q = {failing}; for (const _ of [1, 2]) try {{ await q }} catch {{}}; await p")
    assert handled.reply == "<result>1</result>"
    assert session.eval(f"{failing}; await p").error.message.endswith("x")


def test_a_cell_of_runtime_3_still_fails_on_a_frozen_promise_and_later_cells_run(session, engine):
    with mock.patch.object(evaluator, "RUNTIME_VERSION", 3):
        code = f"const p = Object.freeze((async () => 1)()); await p; {MANY_AWAITS}"
        error = session.eval(code).error
    # The wasm engine's QuickJS adds a private field to a frozen object, so it never failed.
    assert (error and error.type) == (None if engine == "wasm" else "TypeError")
    with restore_session(session, engine=engine) as restored:
        assert restored.eval(f"{MANY_AWAITS} await p").reply == "<result>1</result>"
