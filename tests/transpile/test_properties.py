"""Generated programs keep the value that QuickJS gives for their JavaScript, with and without added types."""

import json
import re

import pytest
import quickjs
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from jsrepl.runtime import ReplSession
from jsrepl.transpile import TranspileError, strip_types, transpile

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=250)

NAMES = "const a = 1, b = 2, unique = 3, unknown = 0, in_x = 4, xs = [5, 6], f = (...all) => all.join();\n"
TYPES = ["T", "number", "A.B.C", "T[]", "A<B<C>>", "{ a: 1;\n b: 2 }", "A | B", "typeof a", "[A,\n B]", "(() => T)"]
OPERATORS = ["<", "<", "<", ">", ">", ">", "&&", "&&", "||", "<=", ">=", "<<", ">>", ">>>", "|", "&", "+", "-", "==="]
# tsc reads `a < b > (c)` as a call, and `a < b >` at a line's end as an instantiation. JavaScript does not.
MEANS_SOMETHING_ELSE = re.compile(r"<(?:[^&|]|(?<![&|])[&|](?![&|]))*>(?:\s*\(| *\n)")

gaps = st.sampled_from([" ", " ", " ", "\n", " // why\n"])
types = st.sampled_from(TYPES)
atoms = st.sampled_from(["a", "b", "unique", "unknown", "in_x", "xs.length", "xs[a]", "0", "1", "-1", "+b", "!a"])


def create_compound(inner):
    """Text in which « and » enclose the types."""
    return st.one_of(
        st.builds("{}{}{}{}{}".format, inner, gaps, st.sampled_from(OPERATORS), gaps, inner),
        st.builds("{} < {} && {} > {}".format, inner, inner, inner, inner),
        st.builds("f({} < {},{}{} > {})".format, inner, inner, gaps, inner, inner),
        st.builds("{}{}? {} : {}".format, inner, gaps, inner, inner),
        st.builds("({})«!»".format, inner),
        st.builds("[{},{}{}][0]".format, inner, gaps, inner),
        st.builds("({}« {} {}»)".format, inner, st.sampled_from(["as", "satisfies"]), types),
        st.builds("(«<{}>»({}))".format, types, inner),
        st.builds("f«<{}>»({})".format, types, inner),
        st.builds("(«<T,>»(x«: {}»)«: {}» => x)({})".format, types, types, inner),
    )


expressions = st.recursive(atoms, create_compound, max_leaves=10)
programs = st.builds(
    "let r«: {}» = {}« as {}»{}[r, {}]".format, types, expressions, types, st.just(";\n"), expressions
) | st.builds("let r«: {}» = {}{}r".format, types, expressions, st.sampled_from(["\n", " // why\n"]))


@pytest.fixture(scope="module")
def shared_session():
    with ReplSession() as session:
        yield session


@seeded
@given(programs)
@example("let r = a < (-1) && a > a;\n[r, (a), { b: (b) }]")
def test_a_program_keeps_its_value(shared_session, program):
    plain, typed = re.sub("«[^»]*»", "", program), re.sub("[«»]", "", program)
    assume(not MEANS_SOMETHING_ELSE.search(plain.replace("// why", "")))
    expected = json.loads(quickjs.Context().eval(f"JSON.stringify(eval({json.dumps(NAMES + plain)}))"))
    assert strip_types(plain) == plain
    for code in (plain, typed):
        result = shared_session.eval(NAMES + code)
        assert result.error is None, result.text
        assert json.loads(json.dumps(result.value), parse_constant=lambda _: None) == expected


TOKENS = (
    "a a T 1 'b' ` ${ / // /* */ \n \n ( ) [ ] { } < > , ; : ? ! = => . ... @ # * \0 é \\ as async await class const "
    "constructor declare enum export function import interface let namespace new private static type using var"
)


@settings(seeded, max_examples=500)
@given(st.lists(st.sampled_from(TOKENS.split(" ")), max_size=12).map(" ".join))
def test_any_text_keeps_its_lines_or_is_refused_at_a_real_position(source):
    try:
        script = transpile(source)
    except TranspileError as error:
        assert 1 <= error.column <= len(source.split("\n")[error.line - 1]) + 1
    else:
        assert script.count("\n") == source.count("\n") + 1
