"""Marking top-level functions on the first tree gives the script that reading the cell again would give."""

import re
from unittest import mock

import pytest

from jsrepl.transpile import transpile
from jsrepl.transpile.cell import script

READ_ONCE = [
    "const n = rows.map((r) => r.x).filter(function (x) { return x > 1 }).length",
    "'a function, a class, =>'; if (f(g(h()))) { 1 }",
    "function f<T>(this: Window, a: T): T { return [a].map((x) => x)[0] }",
    "export async function* f(a) { yield a }",
    "function f(a: string): void; function f(a) { return this ?? arguments }",
    "const f = async x => x, g = <T,>(a: T): T => a",
    "const cols = { a: (r) => r.x, b() { return this.a }, get c() { return 1 }, d: [function () {}] }",
    "abstract class A<T> extends B<T> implements I { private n = 0; async m() { return this.n } }",
    "class A implements I { constructor() { return {} } }",
]
READ_TWICE = [
    "const adder = (k) => (x) => x + k",
    "for (const k of [1]) fs.push(() => k)",
    "rows.map((k) => ({ get() { return k } }))",
    "using r = open(); const f = () => r",
    "const f = () => this",
    "const f = () => eval('1')",
    "async function f({ id }) {}",
    "const o = { [key]() {} }",
    "class A { #n = 1 as number\n ['m']() {} }",
    "class A { constructor(a: string); constructor(a) {} }",
    "class A { f = () => this }",
    "namespace N { export const k = 1, f = () => k }",
    "const f = () => '/*$:e*/'",
    "const deep = [[[[[[[[[() => 1]]]]]]]]]",
]


def strip_class_numbers(text):
    return re.sub(r"/\*\$#\d+", "/*$#", text)


@pytest.mark.parametrize("cell", READ_ONCE + READ_TWICE)
def test_both_ways_give_one_script(cell):
    with mock.patch.object(script, "register_closures", wraps=script.register_closures) as second_reading:
        quick = transpile(cell)
    assert second_reading.called == (cell in READ_TWICE)
    with mock.patch.object(script, "mark_top_level", return_value=False):
        assert strip_class_numbers(quick) == strip_class_numbers(transpile(cell))
