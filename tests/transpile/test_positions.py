"""Errors point at the text as written, however it was saved and whatever was inserted around it."""

import pytest

from jsrepl.transpile import TranspileError, transpile
from jsrepl.transpile.excerpt import format_source_excerpt

PROGRAM = """interface Row {
  名前: string
}
enum Größe { Klein, Groß }
const text: string = `é
😀`;
"""
SAVED = {
    "plain": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "BOM": lambda text: "\ufeff" + text,
    "shebang": lambda text: "#!/usr/bin/env jsrepl\n" + text,
    "all three": lambda text: "\ufeff#!/usr/bin/env jsrepl\r\n" + text.replace("\n", "\r\n"),
    "fence": lambda text: f"```ts\n{text}\n```",
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
}

each_way_of_saving = pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)


def find_position(text, source):
    before = source.removeprefix("\ufeff").partition(text)[0].split("\n")
    return len(before), len(before[-1]) + 1


@each_way_of_saving
def test_value(run, save):
    assert run(save(PROGRAM + "[Größe[1], text]")) == ["Groß", "é\n😀"]


@each_way_of_saving
def test_position_of_a_syntax_error(save):
    source = save(PROGRAM + "const é: Größe = ['😀', %];")
    with pytest.raises(TranspileError) as caught:
        transpile(source)
    error = caught.value
    assert (error.line, error.column) == find_position("%", source)
    assert error.source_line == source.splitlines()[error.line - 1]


@each_way_of_saving
def test_position_of_a_thrown_error(session, save):
    source = save(PROGRAM + "const é: Größe = 1, b = ['😀' as Größe, missing];")
    error = session.eval(source).error
    assert (error.line, error.column) == find_position("missing", source)


@pytest.mark.parametrize(
    "code",
    [
        "missing",
        "let a = 1; var b = 2; a + missing",
        "function f<T>(a?: T): T { return missing } f()",
        "enum E { A, B = 1 + missing }",
        "namespace N { export let a = 1; a + missing }",
        "class A { constructor(public a: number) { [a, missing] } } new A(1)",
        "const d = (v) => v;\nclass A { @d m() {} @d x = [missing] }\nnew A()",
        "for (const a of [1]) { if (a) { [missing] } }",
        "const f = (a: number): {\n  a: 1\n} => [missing]\nf(1)",
    ],
)
def test_position_after_lowered_code(session, code):
    error = session.eval(code).error
    assert (error.type, error.line, error.column) == ("ReferenceError", *find_position("missing", code))


def test_nul_and_a_lone_surrogate_survive_in_a_string(run):
    assert run("[...'a\0\ud800'].map((c) => c.charCodeAt(0)) // \0") == [97, 0, 0xD800]


def test_excerpt_of_a_long_line_is_short_and_keeps_the_caret_aligned():
    displayed, caret = format_source_excerpt("a" * 5000 + "!" + "a" * 5000, 5001).split("\n")
    assert len(displayed) <= 160
    assert displayed[caret.index("^")] == "!"
