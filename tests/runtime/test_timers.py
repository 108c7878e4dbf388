import pytest

SLEEP = "const sleep = (ms: number) => new Promise(r => setTimeout(r, ms));"


def test_a_long_chain_of_microtasks_runs_to_its_end(session):
    code = "let n = 0; while (n < 250_000) { await null; n++ } n"
    assert session.eval(code, timeout=60).text == "250000"


def test_order_arguments_and_clearing(session):
    result = session.eval(f"""{SLEEP}
        const seen = [];
        setTimeout((a, b) => {{ seen.push(a + b); Promise.resolve().then(() => seen.push('micro')) }}, 5, 'x', 'y');
        setTimeout(() => {{ seen.push('second'); clearTimeout(third) }}, 5);
        const third = setTimeout(() => seen.push('third'), 5);
        setTimeout(() => seen.push('first'), 0);
        await sleep(20); seen""")
    assert result.value == ["first", "xy", "micro", "second"]


def test_a_timer_never_fires_early(session):
    code = f"{SLEEP} const t = Date.now(); while (Date.now() - t < 30); await sleep(30); Date.now() - t >= 60"
    assert session.eval(code).value is True


def test_interval_repeats_until_cleared(session):
    code = (
        "let n = 0; await new Promise(r => { const id = setInterval(() => ++n === 3 && r(clearInterval(id)), 1) }); n"
    )
    assert session.eval(code).value == 3


def test_leftovers_get_a_second_and_are_then_reported(session):
    result = session.eval("""
        setInterval(() => console.log('interval'), 500);
        setTimeout(() => console.log('soon'), 20);
        setTimeout(() => console.log('never'), 1e6); 1""")
    assert (result.value, result.stdout) == (1, "soon")
    assert result.notes == ["1 pending timer(s) were cancelled when the cell ended. Await a timer to wait for it."]


def test_callback_that_throws_late_is_reported(session):
    result = session.eval("setTimeout(() => { throw new Error('late') }); 1")
    assert result.value == 1
    assert "Error: late" in result.notes[0]


def test_an_id_from_an_earlier_cell_clears_nothing(session):
    session.eval("const old = setTimeout(() => {})")
    assert session.eval("await new Promise(r => { setTimeout(r, 1, 'fired'); clearTimeout(old) })").value == "fired"


@pytest.mark.parametrize("code", ["await setTimeout(100)", "setInterval('x', 1)"])
def test_missing_callback_says_how_to_wait(session, code):
    assert "new Promise(r => setTimeout(r, ms))" in session.eval(code).error.message
