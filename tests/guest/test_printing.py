"""What printing does that Node's does not: errors without stacks, and truncation that keeps both ends."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jsrepl.runtime import ReplSession

LIMIT = 4000


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("new RangeError('too far')", "RangeError: too far"),
        ("new Error()", "Error"),
        ("[new TypeError('a')]", "[ TypeError: a ]"),
        ("Object.assign(new Error('a'), { code: 7 })", "Error: a { code: 7 }"),
        ("new Error('a', { cause: new Error('b') })", "Error: a { [cause]: Error: b }"),
        ("new AggregateError([new Error('b')], 'a')", "AggregateError: a { [errors]: [ Error: b ] }"),
        ("new (class HttpError extends Error {})('a')", "HttpError: a"),
        ("new (class Oops extends Error {})('a')", "Oops [Error]: a"),
        ("new (class A extends Error { name = 'Mine' })('a')", "Mine: a"),
        ("({ e: new Error('a\\nb') })", "{\n  e: Error: a\n  b\n}"),
        ("const e = new Error('a'); e.cause = e; e", "<ref *1> Error: a { cause: [Circular *1] }"),
        ("AbortSignal.abort().reason", "DOMException [AbortError]: This operation was aborted"),
        ("[Promise.resolve(1)]", "[ Promise { <state unknown: await it> } ]"),
        ("new Map([[1, 2]]).keys()", "[Map Iterator] { <items unknown: spread it into an array> }"),
        ("const { proxy, revoke } = Proxy.revocable({}, {}); revoke(); [proxy]", "[ <Revoked Proxy> ]"),
        ("const b = new ArrayBuffer(1); b.transfer(); b", "ArrayBuffer { (detached), [byteLength]: 0 }"),
        ("const Map = 1, Object = 2, Array = 3; [new Set([{ a: [] }])]", "[ Set(1) { { a: [] } } ]"),
    ],
)
def test_text(run, code, text):
    assert run(code).text == text


NUMBERS = "Array.from({ length: 100_000 }, (_, i) => i)"


@pytest.mark.parametrize(
    ("code", "pattern"),
    [
        (NUMBERS, r"\[\s+0, .* more items \.\.\..* 99999\n\]"),
        (f"new Float64Array({NUMBERS})", r"Float64Array\(100000\) \[.* more items .* 99999\n\]"),
        (f"new Set({NUMBERS})", r"Set\(100000\) \{\n  0,.* more items .* 99999\n\}"),
        (f"new Map({NUMBERS}.entries())", r"Map\(100000\) \{\n  0 => 0,.* more items .* 99999 => 99999\n\}"),
        (f"({{ ...{NUMBERS} }})", r"\{\n  '0': 0,.* more properties .* '99999': 99999\n\}"),
        (f"Object.assign({NUMBERS}, {{ length: 1e9 }})", r"\[\s+0,.* more items .*<999900000 empty items>\n\]"),
        ("['<' + 'x'.repeat(1e7) + '>']", r"\[\n  '<x+' \.\.\. \d+ more characters \.\.\. 'x+>'\n\]"),
        ("['\\0'.repeat(1e6)]", r"\[\n  '(\\x00)+' \.\.\. \d+ more characters \.\.\. '(\\x00)+'\n\]"),
        ("['😀'.repeat(1e5)]", r"\[\n  '😀+' \.\.\. \d+ more characters \.\.\. '😀+'\n\]"),
        ("({ ['k'.repeat(1e6)]: 1 })", r"\{\n  k+ \.\.\. \d+ more characters \.\.\. k+: 1\n\}"),
        ("new Error('<' + 'x'.repeat(1e6) + '>')", r"Error: <x+ \.\.\. \d+ more characters \.\.\. x+>"),
        (
            f"({{ first: {NUMBERS}, total: 5, meta: {{ ok: true }}, last: 'x'.repeat(1e6) }})",
            r"\{\n  first: \[.* 99999\n  \],\n  total: 5,\n  meta: \{ ok: true \},\n  last: 'x.*x'\n\}",
        ),
        (f"{NUMBERS}.reduce((next) => ({{ next }}), null)", r"\{\n  next: \{.*1 more property.*\}"),
        (f"{NUMBERS}.slice(0, 200).reduce((half) => [half, half], 1)", r"\[.*2 more items.*\]"),
    ],
)
def test_truncation_keeps_both_ends_and_fills_the_limit(run, code, pattern):
    text = run(code).text
    assert re.fullmatch(pattern, text, re.DOTALL), text
    assert LIMIT / 2 < len(text) <= LIMIT


def test_truncation_counts_what_is_missing(run):
    text = run("Array.from({ length: 1500 }, (_, id) => ({ id, tags: ['a'] }))").text
    ids = [int(found) for found in re.findall(r"\{ id: (\d+), tags: \[ 'a' \] \}", text)]
    (missing,) = re.findall(r"\.\.\. (\d+) more items", text)
    assert len(ids) + int(missing) == 1500
    assert (ids[0], ids[-1]) == (0, 1499)


def test_truncation_reads_only_the_ends(run):
    run("let reads = 0; const row = { [Symbol.for('nodejs.util.inspect.custom')]: () => `row ${reads++}` }")
    run("new Array(1e6).fill(row)")
    assert 0 < run("reads").value < LIMIT


def test_a_value_is_truncated_only_when_it_does_not_fit(run):
    code = "({ rows: Array.from({ length: 40 }, (_, id) => ({ id, grid: new Array(9).fill(id) })) })"
    complete = run(code).text
    for limit, is_whole in [(len(complete), True), (len(complete) - 1, False)]:
        with ReplSession(max_result_chars=limit) as session:
            assert (session.eval(code).text == complete) is is_whole


VALUES = st.recursive(
    st.sampled_from(
        ["1", "'x'.repeat(300)", "'a\\n'.repeat(5000)", "new Error('e'.repeat(900))", "new Uint8Array(999)"]
    ),
    lambda inner: st.one_of(
        st.lists(inner, max_size=30).map(lambda items: f"[{', '.join(items)}]"),
        st.tuples(inner, inner).map(lambda pair: "({{ a: {}, b: {} }})".format(*pair)),
        st.tuples(inner, inner).map(lambda pair: "new Map([[{}, {}]])".format(*pair)),
        inner.map(lambda item: f"new Array(500).fill({item})"),
    ),
    max_leaves=40,
)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(value=VALUES, limit=st.sampled_from([200, 1000, LIMIT]))
def test_truncation_is_within_the_limit_and_leaves_brackets_paired(value, limit):
    with ReplSession(max_result_chars=limit) as session:
        result = session.eval(f"[{value}]")
    assert result.error is None
    assert len(result.text) <= limit
    assert [result.text.count(mark) for mark in "[{"] == [result.text.count(mark) for mark in "]}"]


@pytest.mark.parametrize("engine", ["process", pytest.param("wasm", marks=pytest.mark.slow)])
@pytest.mark.parametrize("wrap", ["({ inner })", "new Map([[1, inner]])", "[inner, ...new Array(30).fill(1)]"])
def test_nesting_deeper_than_the_stack_is_truncated(engine, wrap):
    with ReplSession(engine=engine, max_result_chars=50_000, timeout=60) as session:
        result = session.eval(f"Array.from({{ length: 26_000 }}).reduce((inner) => {wrap}, 1)")
    assert result.error is None
    assert " more " in result.text


@pytest.mark.parametrize(
    "item",
    ["({ name: 'Customer ' + i, total: 40.62, tags: ['a'] })", "i % 10", "[i, [null]]", "'line one\\nline two, ' + i"],
)
@pytest.mark.parametrize("wrap", ["items", "({ ...items })"])
def test_data_that_fits_as_json_is_printed_completely(run, item, wrap):
    run(f"""const items = [], build = () => {wrap};
        for (let step = 256; step >= 1; step /= 2) {{
            while (JSON.stringify(build()).length <= {LIMIT}) {{
                for (let i = items.length, end = i + step; i < end; i++) items.push({item});
            }}
            items.length -= step;
        }}""")
    result = run("console.log(build()); build()")
    assert "Truncated" not in result.reply
    assert result.stdout == result.text
    assert run(f"({result.text})").value == result.value


def test_there_is_no_depth_limit():
    with ReplSession(max_result_chars=1_000_000) as session:
        assert (
            "inner: 'leaf'" in session.eval("Array.from({ length: 500 }).reduce((inner) => ({ inner }), 'leaf')").text
        )
