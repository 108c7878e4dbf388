"""A refusal points at the cause (marked ▶ here) and says what to write instead."""

import pytest

from jsrepl.transpile import TranspileError, strip_types, transpile


@pytest.mark.parametrize(
    ("marked", "advice"),
    [
        ("def ▶f(x):\n    return x", "`function name(a, b) { … }`"),
        ("▶# comment\n1", "`//`"),
        ("for ▶x in range(3):\n  print(x)", "`for (const item of items) { … }`"),
        ("const x = [i ▶for i in xs]", ".map("),
        ('const s = f▶"hi {x}"', "${value}"),
        ("if (a ▶and b) {}", "`&&`"),
        ("if (not ▶a) {}", "`!`"),
        ("if (a) {} elif (b) ▶{}", "`else if`"),
        ("if ▶x > 1 { }", "parentheses"),
        ("const f = lambda ▶x: x", "`(x) => …`"),
        ("xs[1▶:3]", ".slice("),
        ("import json▶", "need no import"),
        ("from ▶os import path", "need no import"),
        ("int ▶x = 5;", "`const` or `let`"),
        ("const el = <div>hi</div>▶", "JSX is not supported"),
        ('const s = ▶"abc\ndef"', "use backticks"),
        ("const s = 'it'▶s'", "a quote inside a string"),
        ("const s = “hi ▶there”", "straight quotes"),
        ('const p = ▶"C:\\users"', "`\\\\` for a backslash"),
        ("const s = ▶`abc", "close it with a backtick"),
        ("const s = `a `▶b` c`", "\\` for a backtick"),
        ("▶/* abc", "`*/`"),
        ("const r = /abc▶", "close the regex"),
        ("const a = [1, 2\n▶const b = 3", "the `[` at 1:11 is not closed"),
        ("function f() { if (a) { return 1 }▶", "the `{` at 1:14 is not closed"),
        ("f(g(1)▶;", "the `(` at 1:2 is not closed"),
        ("f(1, 2)▶);", "remove it"),
        ("const o = { a: 1\n  ▶b: 2 }", "a `,` or an operator is missing"),
        ("const o = { a: 1▶; b: 2 }", "separated by `,`"),
        ("const o = { content▶-type: 1 }", "in quotes"),
        ('tools.search(query▶: "a")', "`f({ name: value })`"),
        ("const f = x▶: number => x", "`(x: number) => …`"),
        ("const f = (a: T) -▶> a", "`=>`"),
        ("const f = () => ▶{ a: 1, b: 2 }", "`=> ({ … })`"),
        ("(x▶: number)", "`value as Type`"),
        ("class A { function ▶m() {} }", "without that keyword"),
        ("const a = 1;\n▶...\na", "in full"),
        ("const a = 1;▶\\nconst b = 2;", "a real line break"),
        ("Here is the code:\n▶```ts\n1\n```", "Send the code alone"),
        ("```ts\n1\n▶```\nThis computes one.", "Send the code alone"),
        ("function f() { ▶await g() }", "put `async` before that function"),
        ("await f(async () => [await 1].map((x) => ▶await g(x)))", "Promise.all"),
        ("class A { async a() { await 1 } b() { ▶await 2 } }", "`async`"),
        ("const ▶x", "needs a value"),
        ("let a; ▶const { package } = json", "`package_`"),
        ("const ▶$repl = 1", "choose another name"),
        ('enum E { A = "a", ▶B }', "needs a value"),
        ("function f(▶private x) {}", "remove it"),
        ("class A { constructor(▶@Inject() x) {} }", "remove this one"),
        ("class A { constructor(public ▶{ a }) {} }", "assign to `this`"),
        ("class A extends B { ▶constructor(public a) { if (a) super() } }", "must be a statement"),
        ("▶export = 5", "remove `export =`"),
        ("let a = 1;\n▶export * from 'a'", "write `import`"),
        ("const a = ▶\0", "\\u0000"),
    ],
)
def test_refusal(marked, advice):
    before = marked.partition("▶")[0].split("\n")
    with pytest.raises(TranspileError) as caught:
        transpile(marked.replace("▶", ""))
    assert advice in caught.value.message
    assert (caught.value.line, caught.value.column) == (len(before), len(before[-1]) + 1)


@pytest.mark.parametrize("source", ["import fs = require('fs')", "export = 1"])
def test_a_module_cannot_use_commonjs_forms(source):
    with pytest.raises(TranspileError, match="`export default`"):
        strip_types(source)


def test_nothing_of_a_refused_cell_runs(session, run):
    assert session.eval("globalThis.ran = true }); (function () {").error.type == "SyntaxError"
    assert run("typeof ran") == "undefined"
