"""The same tools give the same values, refusals and errors in an agent and in a ReplSession."""

import collections
import dataclasses
import datetime
import decimal
import enum
import functools
import itertools
import subprocess
import sys
import threading
import typing
import uuid
from pathlib import PurePosixPath

import numpy
import pandas
import pytest
from langchain_core.tools import StructuredTool
from pydantic import BaseModel, Field, SecretStr, field_serializer

from jsrepl.middleware import CodeInterpreterMiddleware
from jsrepl.runtime import ReplSession
from support.agents import Chat, extract_result_text

DAY = datetime.date(2020, 1, 2)
SALES = pandas.DataFrame({"team": ["a", "b", "a"], "qty": [1, 2, 0], "bad": [False] * 3, "price": [1.5, None, 2.0]})
ROWS = [{"id": number, "score": number / 4, "tags": [None]} for number in range(3000)]


class Size(enum.Enum):
    BIG = "big"


class Word(enum.StrEnum):
    YES = "yes"


class Attachment(BaseModel):
    file_name: str = Field(alias="fileName")
    data: bytes
    ratio: float
    extra: object = None


class Card(BaseModel):
    number: str
    pin: SecretStr

    @field_serializer("number", when_used="json")
    def mask(self, number):
        return number[-2:]


@dataclasses.dataclass
class Report:
    total: object


def create_cycle():
    rows = [{}]
    rows[0]["a"] = rows[0]["b"] = rows
    return rows


def generate_then_fail():
    yield 1
    raise TypeError("no more")


# What a tool returns, and a JavaScript expression for what code must get.
VALUES = {
    "numpy scalars": (lambda: {"total": SALES.qty.sum(), "failed": SALES.bad.any()}, "({total: 3, failed: false})"),
    "a bare numpy scalar": (lambda: numpy.float32(0.5), "0.5"),
    "arrays": (lambda: [numpy.eye(2), numpy.array(["a"]), numpy.array(7)], "[[[1, 0], [0, 1]], ['a'], 7]"),
    "a masked array": (lambda: numpy.ma.array([1, 2], mask=[0, 1]), "[1, null]"),
    "records": (lambda: numpy.array([(1, 2.5)], dtype=[("a", "i4"), ("b", "f8")]), "[{a: 1, b: 2.5}]"),
    "numpy times": (
        lambda: [numpy.array(["2020-01-02", "NaT"], "M8[ns]"), numpy.timedelta64(10**9, "ns")],
        "[['2020-01-02T00:00:00', null], 'PT1S']",
    ),
    "a filtered frame": (lambda: SALES[SALES.qty > 1], "[{index: 1, team: 'b', qty: 2, bad: false, price: null}]"),
    "a grouped frame": (lambda: SALES.groupby("team")[["qty"]].sum(), "[{team: 'a', qty: 1}, {team: 'b', qty: 2}]"),
    "two levels of columns": (
        lambda: SALES.groupby("team").agg({"qty": ["min", "max"]}).reset_index().head(1),
        "[{team: 'a', 'qty,min': 0, 'qty,max': 1}]",
    ),
    "an index that is also a column": (lambda: SALES[["team"]].set_index("team", drop=False)[:1], "[{team: 'a'}]"),
    "missing values": (
        lambda: pandas.DataFrame({"n": pandas.array([1, None], "Int64"), "t": pandas.to_datetime([DAY, None])}),
        "[{n: 1, t: '2020-01-02T00:00:00'}, {n: null, t: null}]",
    ),
    "an empty frame": (lambda: SALES[:0], "[]"),
    "series": (lambda: [SALES.price, SALES.team.value_counts()], "[[1.5, null, 2], {a: 2, b: 1}]"),
    "series of numbers": (
        lambda: [SALES.qty[SALES.qty > 1], pandas.Series([7, 7, 9]).value_counts(), SALES[["qty"]].dtypes],
        "[{1: 2}, {7: 2, 9: 1}, {qty: 'int64'}]",
    ),
    "other pandas values": (
        lambda: [SALES.team.unique(), SALES.columns[:1], pandas.NA, pandas.Period("2020-01"), pandas.Timedelta("1s")],
        "[['a', 'b'], ['team'], null, '2020-01', 'PT1S']",
    ),
    "numbers that JSON lacks": (
        lambda: [float("nan"), -float("inf"), 2**63 + 1, {"NaN": "Infinity, 12345678901234567890"}, 5e-324],
        "[NaN, -Infinity, 9223372036854775809n, {NaN: 'Infinity, 12345678901234567890'}, 5e-324]",
    ),
    "a bare big integer": (lambda: -(2**70), "-(2n ** 70n)"),
    "keys": (
        lambda: {DAY: 1, (1, "a"): 2, numpy.int64(3): 3, Size.BIG: (n for n in [4]), None: Report({DAY: 5})},
        "({'2020-01-02': 1, '1,a': 2, 3: 3, big: [4], null: {total: {'2020-01-02': 5}}})",
    ),
    "a generator before a date key": (lambda: [(n for n in [1]), {DAY: 2}], "[[1], {'2020-01-02': 2}]"),
    "standard types": (
        lambda: [decimal.Decimal("1.10"), uuid.UUID(int=0).hex, PurePosixPath("/a"), {1}, range(2), {"a": 1}.keys()],
        "['1.10', '0'.repeat(32), '/a', [1], [0, 1], ['a']]",
    ),
    "subclasses": (lambda: [collections.Counter("aa"), collections.deque([Size.BIG])], "[{a: 2}, ['big']]"),
    "a subclass of str": (lambda: Word.YES, "'yes'"),
    "a model": (
        lambda: Attachment(fileName="a", data=b"\xff", ratio=float("nan"), extra=numpy.int8(1)),
        "({fileName: 'a', data: Uint8Array.of(255), ratio: NaN, extra: 1})",
    ),
    "a model that masks": (lambda: Card(number="1234", pin="1"), "({number: '34', pin: '**********'})"),
    "rows like text blocks": (lambda: [{"id": 1, "type": "text", "text": "a"}], "[{id: 1, type: 'text', text: 'a'}]"),
    "an image": (lambda: [{"type": "image", "base64": "QQ=="}], "[{type: 'image', base64: 'QQ=='}]"),
    "bytes": (lambda: bytes(range(256)), "Uint8Array.from({length: 256}, (_, n) => n)"),
    "bytes among text like them": (
        lambda: {"a": ["é".encode(), bytearray(), "\x01QQ==\x01"]},
        "({a: [Uint8Array.of(195, 169), Uint8Array.of(), '\\x01QQ==\\x01']})",
    ),
    "many rows": (lambda: ROWS, "Array.from({length: 3000}, (_, id) => ({id, score: id / 4, tags: [null]}))"),
    "many floats": (
        lambda: [[number / 3, -number * 1e-300, float("inf")] for number in range(1, 1001)],
        "Array.from({length: 1000}, (_, n) => [(n + 1) / 3, -(n + 1) * 1e-300, Infinity])",
    ),
    "many floats, and bytes": (lambda: [0.5] * 2000 + [b"a"], "[...Array(2000).fill(0.5), Uint8Array.of(97)]"),
    "many rows, one of them odd": (
        lambda: [*ROWS, {None: float("nan")}],
        "[...Array.from({length: 3000}, (_, id) => ({id, score: id / 4, tags: [null]})), {null: NaN}]",
    ),
}
NOT_DATA = {
    "an object of type lock": lambda: {"a": [Report(threading.Lock())]},
    "an object of type function": lambda: create_cycle,
    "a list that holds itself": create_cycle,
    "a DataFrame that has the key 'qty' twice": lambda: SALES[["qty", "qty"]],
    "a count of more than": itertools.count,
    "a generator that raised TypeError: no more": generate_then_fail,
}
SHOW = """const show = value => JSON.stringify(value, (_, each) =>
    each instanceof Uint8Array ? `bytes ${each}` :
    /number|bigint/.test(typeof each) ? `${typeof each} ${each}` : each);"""


class Line(BaseModel):
    sku: str
    unit_price: int = 0


calls = []


def give(name: str):
    return VALUES[name][0]() if name in VALUES else NOT_DATA[name]()


def double(cents: int) -> int:
    return cents * 2


def order(lines: list[Line], day: datetime.date = DAY, dry_run: bool = False, notes: dict | None = None):
    calls.append("order")
    return [lines[0].unit_price, day.year, dry_run]


def put(data: bytes = b"", anything=None, numbers: list[int] | None = None, text: str = ""):
    return repr([data, anything, numbers])


def fail():
    raise LookupError("no such order")


TOOLS = [give, double, order, put, fail]


@pytest.fixture(scope="module", params=["session", "agent"])
def run(request):
    """Runs a cell, and gives the text of its value."""
    if request.param == "agent":
        tools = [StructuredTool.from_function(tool, description="A tool.") for tool in TOOLS]
        conversation = Chat(CodeInterpreterMiddleware(ptc=True), tools=tools, deep=False, checkpointer=None)
        yield lambda code: extract_result_text(conversation.run(code))
    else:
        with ReplSession(tools=TOOLS) as session:
            yield lambda code: extract_result_text(session.eval(code).reply)


def get_failure(run, function, arguments):
    """The call is indirect, so that it is judged as it is made and not before the cell runs."""
    return run(f"await Reflect.apply(tools.{function}, null, [{arguments}]).catch(e => `${{e.name}}: ${{e.message}}`)")


@pytest.mark.parametrize("name", VALUES)
def test_values(run, name):
    code = f"{SHOW} const got = show(await tools.give({{name: {name!r}}})); got === show({VALUES[name][1]}) || got"
    assert run(code) == "true"


@pytest.mark.parametrize("name", NOT_DATA)
def test_a_result_with_no_data_form_says_that_the_call_ran(run, name):
    expected = f"ToolError: give did run, but its result cannot be given to code: it holds {name}"
    assert get_failure(run, "give", f"{{name: {name!r}}}").startswith(expected)


def test_an_exception_has_its_own_name(run):
    assert get_failure(run, "fail", "") == "LookupError: fail: no such order"


def test_arguments_are_coerced_by_annotations(run):
    order_call = "tools.order({lines: [{sku: 'a', unit_price: '3'}], day: '2021-01-01', notes: {any: {key: 1}}})"
    assert run(f"`${{await tools.double({{cents: '12'}})}} ${{await {order_call}}}`") == "24 3,2021,false"
    assert run("`${await Promise.all([{cents: 1}, {cents: 2}].map(tools.double))}`") == "2,4"


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("{lines: [{sku: 'a'}], dryRun: true}", "did not run. Unknown key `dryRun`. Did you mean `dry_run`?"),
        (
            "{lines: Array(999).fill({sku: 'a', unitPrice: 1})}",
            "did not run. Unknown key `unitPrice` in `lines[0]`. Did you mean `unit_price`?",
        ),
        ("{lines: [{sku: 'a', colour: 1}]}", "Unknown key `colour` in `lines[0]`. The keys are: sku, unit_price."),
        ("{lines: [{sku: 'a'}]}, {dry_run: true}", "one object of named arguments"),
        ("{lines: [{sku: 'a'}], dry_run: 'perhaps'}", "valid boolean"),
        ("{}", "Field required"),
        ("{lines: [{sku: 'a'}], notes: {keep: line => line.ok}}", "it holds a function"),
        ("{lines: [{sku: 'a'}], notes: {before: new Date('soon')}}", "`before` is an Invalid Date"),
    ],
)
def test_a_wrong_call_never_runs(run, arguments, reason):
    calls.clear()
    message = get_failure(run, "order", arguments)
    assert (message.partition(":")[0], reason in message, calls) == ("TypeError", True, []), message


def test_bytes_reach_a_tool_in_the_form_that_it_takes(run):
    assert run("await tools.put({data: await tools.give({name: 'bytes'})})") == repr([bytes(range(256)), None, None])
    views = (
        "[Buffer.from('a'), Uint8Array.of(98).buffer, new DataView(Uint8Array.of(0, 99).buffer, 1), Int8Array.of(1)]"
    )
    code = f"await tools.put({{anything: {views}, numbers: Uint8Array.of(7)}})"
    assert run(code) == "[b'', [b'a', b'b', b'c', [1]], [7]]"
    assert "`text` is bytes, which this tool cannot take" in get_failure(run, "put", "{text: Uint8Array.of(1)}")


def test_a_session_takes_functions_of_every_kind():
    class Counter:
        def __call__(self, step: int, missing: NotImported = None):  # noqa: F821
            return step

    shared = []

    def keep(_id: int, /, into: list = shared, *rest, model_config: int = Field(4, ge=0), **more):
        return [_id, into is shared, rest, model_config, more]

    tools = {"count": Counter(), "keep": keep, "half": functools.partial(double), "largest": max}
    with ReplSession(tools=tools) as session:
        code = """[await tools.count({step: '1', missing: 2}), await tools.half('4'), await tools.largest(1, 2),
            await tools.keep({_id: '1', other: 2}), await tools.keep(1, [], 3), Buffer.from('a')]"""
        assert session.eval(code).value == [1, 8, 2, [1, True, [], 4, {"other": 2}], [1, False, [3], 4, {}], b"a"]
        assert "one object" in session.eval("await tools.half(...[1, 2])").error.message
    with pytest.raises(ValueError, match="no unique name"):
        ReplSession(tools=[lambda: 1])


class Part(typing.TypedDict):
    count: int
    parts: typing.NotRequired[list[Part] | None]


def test_annotations_that_pydantic_refuses_do_not_stop_a_session():
    class Sized(typing.Protocol):
        size: int

    def build(part: Part, like: Sized | None = None) -> list[Part]:
        return [part, like]

    with ReplSession(tools=[build]) as session:
        code = "await tools.build({part: {count: '1', parts: [{count: '2'}]}, like: 3})"
        assert session.eval(code).value == [{"count": 1, "parts": [{"count": 2}]}, 3]
        assert "Did you mean `count`?" in session.eval("await tools.build({part: {count: 1, Count: 2}})").reply
        assert "Promise<buildResult_Part[]>" in session.eval("await jsrepl.describe('build')").value


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
def test_a_session_with_plain_tools_imports_no_heavy_library():
    program = """
import sys
from jsrepl.runtime import ReplSession
def add(a: int, b: list[int] | None = None) -> dict[str, int]: return {"sum": a}
assert ReplSession(tools=[add]).eval("await tools.add({a: 1})").value == {"sum": 1}
print({"pydantic", "pydantic_core", "numpy", "pandas", "langchain_core"} & sys.modules.keys())"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
