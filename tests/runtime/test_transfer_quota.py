"""One cell's calls carry at most `memory_limit` bytes each way."""

import threading

from jsrepl.runtime import ReplSession

MIB = 2**20
SETTLED = "const ends = []; for (let n = 0; n < 12; n++) ends.push(await ({}).then(() => 'ok', (e) => e.ran)); ends"


def test_results_past_the_limit_stop_further_calls():
    created = []
    with ReplSession(tools={"get": lambda n: created.append(n) or str(n).rjust(MIB)}, memory_limit=8 * MIB) as session:
        assert session.eval(SETTLED.format("tools.get({n})")).value == ["ok"] * 8 + [True] + [False] * 3
        assert created == list(range(9))
        assert session.eval("(await tools.get({n: 1})).length").value == MIB


def test_equal_results_count_once():
    with ReplSession(tools={"get": lambda: "x" * MIB}, memory_limit=8 * MIB) as session:
        code = "(await Promise.all(Array.from({length: 40}, async () => (await tools.get()).length))).length"
        assert session.eval(code).value == 40
        assert len(session.to_json()) < 20_000


def test_arguments_past_the_limit_are_refused():
    created = []
    with ReplSession(tools={"put": lambda text: created.append(len(text))}, memory_limit=8 * MIB) as session:
        assert session.eval(SETTLED.format("tools.put({text: 'x'.repeat(1e6)})")).value == ["ok"] * 8 + [False] * 4
        assert len(created) == 8
        assert "another cell" in session.eval("for (;;) await tools.put({text: 'x'.repeat(1e6)})").error.message


def test_a_fan_out_of_large_results_is_refused_before_most_of_it_runs():
    created = []
    with ReplSession(tools={"get": lambda n: created.append(n) or str(n).rjust(MIB)}, memory_limit=16 * MIB) as session:
        session.eval("await Promise.allSettled(Array.from({length: 200}, async (_, n) => void await tools.get({n})))")
    assert 16 < len(created) < 50


def test_calls_that_wait_for_each_other_all_run():
    barrier = threading.Barrier(20, timeout=60)
    with ReplSession(tools={"meet": barrier.wait}, memory_limit=8 * MIB) as session:
        assert session.eval("(await Promise.all(Array.from({length: 20}, () => tools.meet()))).length").value == 20
