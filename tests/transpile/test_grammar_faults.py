"""Inputs that tree-sitter-typescript rejects, or reads as something else without an error."""

import pytest

from jsrepl.transpile import TranspileError, transpile

NAMES = "const xs = [5], i = 0, n = 1, x = 7, a = 1, b = { c: 2 }, g = 3, f = (...all: unknown[]) => all;\n"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("i < xs.length && xs[i] > -1", True),
        ("i < n || xs[i] > (9)", True),
        ("f(i < n, i > -1)", [True, True]),
        ("f(i < n, i > +1)", [True, False]),
        ("f(i < -1, n > 0)", [False, True]),
        ("f(i < (-1), n > i)", [False, True]),
        ("const unique = 1; a ? f(i < -1, n > i) : unique", [False, True]),
        ("f(i < -1, n > f(i < n))", [False, False]),
        ("const unique = 1; f(1) < (-1) && b\n? n : unique > (unique)", False),
        ("[i < -1, n >= 1]", [False, True]),
        ("f<-1>(i < -1, n > i)", [False, True]),
        ("{ x, y: 2 }", {"x": 7, "y": 2}),
        ("f()\n{ x, a, ...b };", {"x": 7, "a": 1, "c": 2}),
        (
            "if (a) {}\n{\n  x, // why\n  a,\n  all: xs.map((v: number) => v + 1),\n  n,\n}",
            {"x": 7, "a": 1, "all": [6], "n": 1},
        ),
        ("enum E\n{ A, B }\n{ x, y: E.B }", {"x": 7, "y": 1}),
        ("f(i < n, n > [0])", [True, True]),
        ("const y = x as T\n[y, 1]", [7, 1]),
        ("const y = x as T\n(y + 1)", 8),
        ("x as A.B.C", 7),
        ("f<T>`x`", [["x"]]),
        ("f<<U>(a: U) => U>(g)", [3]),
        ("const h = f<T>\nh(1)", [1]),
        ("await f<T>(x)", [7]),
        ("a + f<T>(x)", "17"),
        ("a && b!.c", 2),
        *(
            (f"const {word} = [1]; i < {word}.length", True)
            for word in ["unique", "unknown", "never", "keyof", "infer"]
        ),
        ("let abstract = 1; abstract = 2; abstract", 2),
        ("let using = 1; using = 2; using", 2),
        ("const m: { [symbol: string]: number } = { k: 1 }; m", {"k": 1}),
        ("let in_x = 1\nin_x = 2\nin_x", 2),
        ("interface I {\n  a: 1\n  in: 2\n}\nx", 7),
        ("String.raw`C:\\users`", "C:\\users"),
        ('const y: import("x").A[] = [1]; y', [1]),
        ("interface I<in out T> { v: T }\nclass C<in out T> {}\nC.name", "C"),
        ("let closed = 0; { using r: T = { [Symbol.dispose]() { closed++ } }; } closed", 1),
        ("class C { static accessor v = 1 }\nC.v", 1),
        ("abstract class C extends Object { abstract override v: T }\nObject.keys(new C())", []),
        ('export type * from "x";\nx', 7),
        ("a?.5:1", 0.5),
        ("interface I {\n  <T>(a: T): T\n  <T>(a: T, b: T): T\n}\nx", 7),
        ("const y: {\n  (): () => {}\n  <T>(a: T): T\n} = x\ny", 7),
        ("const unknown = 2; if (a < unknown) x", 7),
    ],
)
def test_misread_input_keeps_its_value(run, code, expected):
    assert run(NAMES + code) == expected


def test_a_repair_is_not_made_inside_a_literal(run):
    text = "i < unique.length && x as A.B.C using r in_x"
    assert run(f'{NAMES}const unique = 1; i < unique;\n["{text}", `{text}`, /{text}/.source]') == [text] * 3


def test_an_error_inside_a_type_is_not_erased_with_it():
    with pytest.raises(TranspileError, match="1:13: Unexpected `}`"):
        transpile("let a: { b: } = 1")


def test_an_import_alias_is_there_for_later_cells(run):
    aliases = "import v = N.v; import I = N.I; import T = Types.T"
    namespaces = "namespace N { export const v = 1; export interface I {} } namespace Types { export type T = 1 }"
    assert run(f"{namespaces}\n{aliases}", "v") == 1


@pytest.mark.parametrize("line_break", ["\r", "\u2028", "\u2029"])
def test_any_line_break_inside_a_comment_ends_a_statement(run, line_break):
    assert run(f"let a = 1 /*{line_break}*/ let b = 2; a + b") == 3


def test_a_decorator_that_the_grammar_cannot_read_says_what_to_write():
    with pytest.raises(TranspileError, match="put any other expression in a `const` first"):
        transpile("@((value) => value) class A {}")
