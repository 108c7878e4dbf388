import asyncio
import dataclasses
import datetime
import decimal
import math
import threading

import pytest

from jsrepl.runtime import ReplSession
from jsrepl.runtime.tools.names import to_camel_case


def echo(value=None):
    return value


def fail():
    raise KeyError("gone")


@pytest.fixture
def session(open_session):
    return open_session(tools={"echo": echo, "fail": fail, "get_score": lambda team: len(team)}, max_ptc_calls=5)


@pytest.mark.parametrize(
    "value",
    [
        "",
        "a\0b",
        "\ud800",
        '{"a": 1}',
        "é" * 5000,
        None,
        [1.5, {"__proto__": 1}],
        2**70,
        {"id": -(2**53) - 1},
        [math.inf],
        b"",
        {"a": [bytes(range(256)), 2**70, "\x01QQ==\x01", "\ud800"], "b": b"x"},
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_values_cross_both_ways_unchanged(open_session, value):
    session = open_session(tools={"give": lambda: value, "same": lambda received: received == value})
    assert session.eval("await tools.same({received: await tools.give()})").value is True


def test_numbers_that_json_lacks(open_session):
    session = open_session(tools={"give": lambda: [math.nan, 2**53 - 1, 2**53 + 1, "NaN 12345678901234567890", 1 / 3]})
    printed = " ".join(session.eval("await tools.give()").text.split())
    assert printed == "[ NaN, 9007199254740991, 9007199254740993n, 'NaN 12345678901234567890', 0.3333333333333333 ]"


@pytest.mark.parametrize("code", ["new Map([[1, 2]]).keys()", "(function* () {})()", "(async function* () {})()"])
def test_iterator_is_refused_rather_than_sent_empty(session, code):
    assert "iterator; " in session.eval(f"await tools.echo({{value: {code}}})").error.message


async def test_errors_that_asyncio_treats_specially_only_fail_the_call(open_session):
    async def cancelled():
        future = asyncio.get_running_loop().create_future()
        future.cancel()
        await future

    session = open_session(tools={"cancelled": cancelled, "first": lambda: next(iter([]))}, wall_timeout=10)
    result = await session.aeval("Promise.all([tools.cancelled(), tools.first()].map(p => p.catch(e => e.message)))")
    assert result.value == ["cancelled: CancelledError", "first: StopIteration"]


def test_failure_names_the_tool_and_points_at_the_call(session):
    error = session.eval("1;\nawait tools.fail()").error
    assert (error.type, error.message, error.line) == ("KeyError", "fail: 'gone'", 2)


@pytest.mark.parametrize("name", ["get_score", "getscore", "getScores"])
def test_misspelt_call_suggests_the_name(session, name):
    assert "Did you mean tools.getScore?" in session.eval(f"await tools.{name}({{}})").error.message


def test_tools_lists_what_exists_and_is_read_only(session):
    assert session.eval("[Object.keys(tools), 'nope' in tools]").value == [["echo", "fail", "getScore"], False]
    assert "read-only" in session.eval("tools.echo = 1").error.message


def test_budget_is_per_cell(session):
    code = "await Promise.all([1, 2, 3, 4, 5, 6].map(value => tools.echo({value}).catch(e => e.name)))"
    assert session.eval(code).value == session.eval(code).value == [1, 2, 3, 4, 5, "PTCCallBudgetExceeded"]


def test_flood_of_calls_is_stopped(session):
    assert session.eval("for (let i = 0; i < 21000; i++) tools.echo()").error.type == "PTCCallBudgetExceeded"


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("(() => { const o: any = {}; o.o = o; return o })()", "circular"),
        ("{value: Promise.resolve(1)}", "await that first"),
        ("JSON.parse('['.repeat(300) + ']'.repeat(300))", "nested"),
        ("Array(150).fill(Array(15000).fill(0))", "in parts"),
    ],
)
def test_arguments_that_cannot_cross_are_refused(session, argument, cause):
    assert cause in session.eval(f"await tools.echo({argument})", timeout=30).error.message


def test_result_larger_than_memory_is_an_error_not_a_stop(open_session):
    session = open_session(memory_limit=2**20, tools={"big": lambda: "x" * 2**21})
    assert "Ask for less" in session.eval("await tools.big().catch(e => e.message)").value


def test_calls_in_flight_finish_before_the_value_is_printed(session):
    assert session.eval("const out = []; tools.echo({value: 1}).then(v => out.push(v)); out").text == "[ 1 ]"


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("tool_is_async", [False, True])
def test_promise_all_is_concurrent(asynchronous, tool_is_async):
    # Nobody passes a barrier until all fifty have reached it.
    thread_barrier, task_barrier = threading.Barrier(50, timeout=20), asyncio.Barrier(50)

    async def meet():
        return await task_barrier.wait()

    code = "new Set(await Promise.all(Array.from({length: 50}, () => tools.meet()))).size"
    with ReplSession(tools={"meet": meet if tool_is_async else thread_barrier.wait}) as session:
        result = asyncio.run(session.aeval(code)) if asynchronous else session.eval(code)
        assert result.value == 50


def test_names():
    names = ["get_score", "getScore", "mcp__git-hub__list.issues", "3d_view", "größe_x"]
    assert [to_camel_case(name) for name in names] == [
        "getScore",
        "getScore",
        "mcpGitHubListIssues",
        "_3dView",
        "größeX",
    ]
    with pytest.raises(ValueError, match=r"would both be tools\.getScore"):
        ReplSession(tools={"get_score": echo, "get-score": echo})


def test_common_python_types_arrive_as_data(open_session):
    @dataclasses.dataclass
    class Order:
        day: datetime.date
        price: decimal.Decimal
        tags: set

    session = open_session(tools={"order": lambda: [Order(datetime.date(2020, 1, 2), decimal.Decimal("1.10"), {"a"})]})
    assert session.eval("await tools.order()").value == [{"day": "2020-01-02", "price": "1.10", "tags": ["a"]}]


def test_a_cell_of_runtime_1_replays_with_the_arguments_that_it_sent_then(monkeypatch):
    code = "const sent = await tools.echo({value: [Uint8Array.of(1), Buffer.from([2]), () => 3, new Date(NaN)]})"
    monkeypatch.setattr("jsrepl.runtime.cells.evaluator.RUNTIME_VERSION", 1)
    with ReplSession(tools=[echo]) as old:
        old.eval(code)
        stored = old.to_json()
    monkeypatch.undo()
    with ReplSession.from_json(stored, tools=[echo]) as session:
        result = session.eval("[sent, await tools.echo({value: Buffer.from([2])})]")
        assert (result.value, result.notes) == ([[[1], {"type": "Buffer", "data": [2]}, None, None], b"\2"], [])
