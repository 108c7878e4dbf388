"""The variadic built-ins take any number of arguments, and every other call of such a name is unchanged."""

import pytest

COUNT = 70_000


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("[Math.max(...values), Math.min(5, ...values, -1,)]", [COUNT - 1, -1]),
        ("Number.isNaN(Math.max(...values, undefined))", True),
        ("[Math.max.apply(null, values), Math.min.apply(Math, new Int32Array(values))]", [COUNT - 1, 0]),
        ("const all = [-1]; [all.push(...values), all.every((n, i) => n === i - 1)]", [COUNT + 1, True]),
        ("const all = [-1]; [all.unshift(...values), all.findIndex((n, i) => n !== i)]", [COUNT + 1, COUNT]),
        ("const lists = new Map([[1, []]]); [1, 2].map((key) => lists.get(key)?.push(...values) ?? 0)", [COUNT, 0]),
        ("[].concat(...values.map((n) => [n])).join() === values.join()", True),
        ("String.fromCharCode(...values.map((n) => 97 + (n % 2))) === 'ab'.repeat(35_000)", True),
        ("const own = { push(...all) { return [this === own, all] } }; own.push(0, ...'ab')", [True, [0, "a", "b"]]),
        ("class Stack extends Array { add(xs) { return super.push(...xs) } } new Stack().add([1, 2])", 2),
        ("const page = null; page?.rows.push(...values) ?? 'skipped'", "skipped"),
        ("String((xs) => xs.push(...xs, 1))", "(xs) => xs.push(...xs, 1)"),
    ],
)
def test_spread_call(run, code, expected):
    assert run(f"const values = [...Array({COUNT}).keys()]", code) == expected


def test_a_missing_receiver_throws_as_usual(session):
    assert "'push' of undefined" in session.eval("({}).rows.push(...[1])").error.message
