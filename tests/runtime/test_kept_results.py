"""The number in a list of calls names one call for as long as its result is kept, however many cells fail after it."""

import pytest

from jsrepl.runtime import ReplSession
from support.journals import force_compaction, get_record_kinds, restore_session

ENDINGS = {"thrown": "null.x", "stopped": "await new Promise(() => {})", "unhandled": "Promise.reject(1); 0"}
SLEEP = "await new Promise((wake) => setTimeout(wake, 5000))"


def pay(amount: int) -> str:
    return f"paid {amount} {'.' * 3000}"


@pytest.fixture
def session():
    with ReplSession(tools=[pay]) as session:
        yield session


def paid(session, number):
    return session.eval(f"(await jsrepl.result({number})).split(' ')[1]").value


@pytest.mark.parametrize("compacts", [False, True])
@pytest.mark.parametrize("ending", ENDINGS.values(), ids=ENDINGS)
def test_a_repair_that_fails_too_leaves_the_first_results_readable(session, ending, compacts):
    with force_compaction(compacts):
        assert "1 finished: #1 " in session.eval(f"await tools.pay({{amount: 10}}); {ending}").reply
        repair = f"await tools.pay({{amount: 20}}); await jsrepl.result(1); {ending}"
        assert "1 finished: #2 " in session.eval(repair).reply
        session.eval("0")
    with restore_session(session) as later:
        assert [paid(later, 1), paid(later, 2)] == ["10", "20"]
        assert later.eval("(await jsrepl.result()).map((each) => each.n)").value == [2]


def test_only_the_last_eight_lists_are_kept(session):
    for amount in range(1, 11):
        session.eval(f"await tools.pay({{amount: {amount}}}); null.x")
    with force_compaction():
        session.eval("0")
    assert get_record_kinds(session) == ["base", *["blob"] * 8, *["stop"] * 8]
    assert [paid(session, 3), paid(session, 10)] == ["3", "10"]
    assert "No such call" in session.eval("await jsrepl.result(2)").reply


@pytest.mark.parametrize(
    "code",
    [
        f"(async () => {{ for (const amount of [1, 2]) {{ await tools.pay({{amount}}); {SLEEP} }} }})(); 'started'",
        "setTimeout(() => { tools.pay({amount: 1}); null.x }); 'started'",
    ],
    ids=["cancelled timer", "callback that throws"],
)
def test_unawaited_work_that_was_cut_short_lists_its_calls(session, code):
    result = session.eval(code)
    assert result.text == "started"
    assert 'tools.pay: 1 finished: #1 ({"amount":1})' in result.notes[-1]
    assert paid(session, 1) == "1"


@pytest.mark.parametrize(
    "code", ["tools.pay({amount: 1}); 0", f"await Promise.race([tools.pay({{amount: 1}}), (async () => {SLEEP})()]); 0"]
)
def test_work_that_ran_to_its_end_lists_nothing(session, code):
    assert "tools.pay" not in session.eval(code).reply
