"""Random cells, with restores, compactions and kills between and within them, equal an uninterrupted session."""

import contextlib

import psutil
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from jsrepl.runtime import ReplSession
from support.journals import force_compaction, restore_session
from support.processes import find_workers

SETUP = "let a: any = [], b: any = {}, c: any = new Map(), n = 0; const f = (x: any) => [x, n]; class K { v = n }"
PROBE = "[a, b, c, n, a === b, b === c, a === c, f(1), new K(), [a, b, c].map(x => x instanceof K)]"

names = st.sampled_from("abc")
values = st.recursive(
    st.sampled_from(["a", "b", "c", "n", "++n", "'é'", "-0", "1n", "undefined", "new K()", "new Date(n)", "f"]),
    lambda inner: st.one_of(
        st.builds("[{}, {}]".format, inner, inner),
        st.builds("({{ k: {}, 1: {} }})".format, inner, inner),
        st.builds("new Map([[{}, {}]])".format, inner, inner),
        st.builds("new Set([{}])".format, inner),
        st.builds("f({})".format, inner),
        st.builds("(v => () => v)({})".format, inner),
        st.builds("(await tools.count(), {})".format, inner),
        st.builds("await new Promise(r => setTimeout(r, 1, [{}]))".format, st.sampled_from("abcn")),
    ),
    max_leaves=4,
)
statements = st.one_of(
    st.builds("{} {} = {}".format, st.sampled_from(["let", "var", "const", ""]), names, values),
    st.builds("{}.{} = {}".format, names, st.sampled_from("xyz"), values),
    st.builds("delete {}.{}".format, names, st.sampled_from("xyz")),
    st.builds("console.log({})".format, values),
    st.builds("n += await tools.count(); {}?.push?.(n)".format, names),
    st.builds("Object.freeze({})".format, names),
    st.sampled_from(
        [
            "const f = (x: any) => ({ x, n })",
            "function f(x: any) { return typeof x === 'function' ? x.name : n++ }",
            "class K { w = n; m() { return 1 } }",
            "class K { #p = n++ }",
            "throw new Error('plain')",
        ]
    ),
)
mishaps = st.sampled_from(["none", "compact", "compact", "restore", "kill while idle", "kill within", "deadlock"])


def kill_workers():
    victims = find_workers()
    for worker in victims:
        with contextlib.suppress(psutil.NoSuchProcess):  # One that was let go a moment ago.
            worker.kill()
    psutil.wait_procs(victims, timeout=5)


def create_counting_tools():
    created = []
    return created, {"count": lambda: created.append(1) or len(created), "kill": kill_workers}


def get_observed(result):
    return result.text, result.stdout, result.notes, result.error and (result.error.type, result.error.message)


@pytest.mark.slow
@seed(5)
@settings(max_examples=40, deadline=None, database=None)
@given(st.lists(st.tuples(statements, mishaps), min_size=3, max_size=12))
def test_interruptions_change_nothing(script):
    script = [(SETUP, "none"), *script, (PROBE, "restore")]
    expected_calls, tools = create_counting_tools()
    with ReplSession(tools=tools, engine="inline") as plain, force_compaction(False):
        expected = [get_observed(plain.eval(code, reuse_calls=False)) for code, _ in script]

    calls, tools = create_counting_tools()
    session = ReplSession(tools=tools)
    received = []
    for code, mishap in script:
        if mishap == "restore":
            session = restore_session(session, tools=tools)
        elif mishap == "kill while idle":
            kill_workers()
        elif mishap == "kill within":
            assert (
                session.eval("n = -1; let a = 0; await tools.kill()", reuse_calls=False).error.type == "WorkerCrashed"
            )
        elif mishap == "deadlock":
            assert session.eval("n = -1; let b = 0; await new Promise(() => {})").error.type == "Deadlock"
        with force_compaction(mishap == "compact"):
            received.append(get_observed(session.eval(code, reuse_calls=False)))
    session.close()
    assert received == expected
    assert calls == expected_calls
