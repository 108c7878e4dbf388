import pytest

from jsrepl.transpile import compile_cell

DECLARATIONS = {
    "const": "const x = 1",
    "let": "let x = 1",
    "var": "var x = 1",
    "nested var": "if (true) { for (var x of [1]); }",
    "pattern": "const { a: [, ...[x = 1]] } = { a: [] }",
    "function": "function x() {}",
    "class": "class x {}",
    "enum": "enum x { A }",
    "namespace": "namespace x { export const a = 1 }",
    "export": "export const x = 1",
    "default export": "export default function x() {}",
}
KINDS = {"function": "function", "class": "function", "default export": "function"} | dict.fromkeys(
    ["enum", "namespace"], "object"
)


@pytest.mark.parametrize("first", DECLARATIONS)
def test_a_name_persists_and_can_be_redeclared_as_any_kind(run, first):
    for second, declaration in DECLARATIONS.items():
        assert run(DECLARATIONS[first], "typeof x") == KINDS.get(first, "number")
        assert run(declaration, "typeof x") == KINDS.get(second, "number")


def test_redeclaring_starts_afresh(run):
    assert run("let a = 1", "let a", "a === undefined") is True
    assert run("enum E { A }", "enum E { B = 'b' }", "E") == {"B": "b"}


def test_a_failed_initialiser_keeps_the_earlier_value_and_frees_the_name(session, run):
    run("const rows = [1]")
    assert session.eval("const rows = JSON.parse('{')").error.type == "SyntaxError"
    assert run("rows") == [1]
    assert run("class rows {}", "typeof rows") == "function"


def test_an_initialiser_sees_the_earlier_value(run):
    assert run("const total = 1", "const total = total + 1", "total") == 2


def test_a_constant_cannot_be_assigned(session, run):
    run("const a = 1")
    assert session.eval("a = 2").error.type == "TypeError"
    assert run("a") == 1


def test_functions_hoist_and_see_later_values(run):
    assert run("const r = f(); function f() { return 1 }", "r") == 1
    assert run("const rate = 2; function cost() { return rate * f() }", "const rate = 5, f = () => 3", "cost()") == 15


def test_a_recursive_function_calls_its_latest_definition(run):
    assert run("function f(n) { return n ? f(0) : 'old' }", "const g = f; f = () => 'new'", "g(1)") == "new"


@pytest.mark.parametrize(
    "text", ["function walk(n) { return n && walk(n - 1) }", "async function* walk() { yield* walk() }"]
)
def test_a_recursive_function_keeps_its_name_in_its_text(run, text):
    assert run(text, "[walk.name, String(walk)]") == ["walk", text]


def test_block_scopes_and_using_stay_local(run):
    cell = "{ let a; function b() {} class C {} } for (const d of [1]); using e = null; (() => { var f })()"
    assert run(cell, "[typeof a, typeof b, typeof C, typeof d, typeof e, typeof f]") == ["undefined"] * 6


def test_using_is_disposed_when_the_cell_ends(run):
    assert run("const log = []; using r = { [Symbol.dispose]() { log.push(1) } }; log.length") == 0
    assert run("log") == [1]


def test_names_are_listed_once_in_order():
    assert compile_cell("let b, [a] = []; type T = 1; function f() {} var b; { let z }").names == ["b", "a", "f"]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("", None),
        ("// nothing", None),
        ("const a = 1", None),
        ("1; const a = 2; type T = 1", 1),
        ("1; if (false) 2", None),
        ("if (await 1) { await 2 } else { 3 }", 2),
        ("try { 1; throw 0 } catch {}", None),
        ("try { throw 0 } catch { 2 } finally { 3 }", 2),
        ("switch (2) { case 2: 'b'; case 3: 'c'; break; default: 'd' }", "c"),
        ("for await (const x of [1, 2]) x", 2),
        ("if (true) return 1\n2", 1),
        ("{a: 1}", {"a": 1}),
        ("{}", {}),
        ("const a = 1, b = 2;\n{ a, b } // both", {"a": 1, "b": 2}),
        ("const a = 1;\n{ a, list: [a] as number[] }", {"a": 1, "list": [1]}),
        ("{ const a = 1; a + 1 }", 2),
        ("Promise.resolve(1).then((n) => n + 1)", 2),
        ("if (true) Promise.resolve(3)", 3),
        ("export default 4", 4),
        ("```ts\nconst a: number = 1;\na\n```", 1),
        ("\n```\n`a`\n```\n", "a"),
        ("```typescript\r\n1\r\n```", 1),
        ("```js\n1", 1),
        ("import { A } from 'a'; import b from 'b'; const v: A = 1; ((b) => b)(v)", 1),
    ],
)
def test_value_of_a_cell(run, code, expected):
    assert run(code) == expected


@pytest.mark.parametrize(
    "code",
    [
        "import fs from 'fs'; fs.readFileSync('a')",
        "import { a } from 'a'; ({ a })",
        "import 'polyfill'",
        "import fs = require('fs'); fs",
        "await import('fs')",
        "const fs = require('fs')",
        "await fetch('/rows')",
    ],
)
def test_unknown_modules_and_the_network_fail_with_what_to_use(session, code):
    message = session.eval(code).error.message
    assert "readFile" in message


@pytest.mark.parametrize("name", ["task", "tools", "Map", "JSON", "Promise", "Object", "Symbol", "TypeError"])
def test_a_cell_may_take_a_global_name(run, name):
    cell = "enum E { A }\nconst d = (v) => v;\n@d class C { @d accessor v = 2 }\nawait null; [E.A, new C().v]"
    assert run(f"const {name} = 1", cell) == [0, 2]


def test_hiding_a_global_is_noted_and_the_original_stays(session, run):
    assert "jsrepl.Map" in session.eval("const Map = 1").reply
    assert run("new jsrepl.Map([[1, 2]]).size") == 1


@pytest.mark.parametrize(
    "code", ["const total = total + 1", "let [a, total = total] = [1]", "const f = () => total, total = f()"]
)
def test_a_first_declaration_cannot_read_itself(session, code):
    assert session.eval(code).error.type == "ReferenceError"
    assert session.eval("'total' in globalThis").value is False


@pytest.mark.parametrize(
    "value", ["typeof n === 'undefined' ? 0 : n", "globalThis.n ?? 0", "(globalThis as any)['n'] ?? 0", "this.n ?? 0"]
)
def test_a_declaration_may_ask_whether_its_name_exists(run, value):
    assert run(*[f"const n = ({value}) + 1; n"] * 2) == 2


def test_top_level_this_is_the_global_object(run):
    assert run("(function (root) { root.lib = { v: 1 } })(this); const get = () => this.lib", "get().v") == 1
