"""Asking what kind of value a promise is does not count as handling it, and a `var` hides no failure."""

import pytest

from jsrepl.runtime import ReplSession

BROKEN = "const p = (async () => { throw new RangeError('lost') })();"


@pytest.fixture
def session():
    with ReplSession() as session:
        yield session


@pytest.mark.parametrize(
    "question",
    [
        "p.constructor.name",
        "p?.constructor?.name",
        "({ p })?.p?.constructor.name",
        "(p as any).constructor === Promise",
        "Promise.reject(new RangeError('lost')).constructor.name; await p.catch(() => {})",
    ],
)
def test_a_rejection_is_reported_after_its_promise_was_examined(session, question):
    assert session.eval(f"{BROKEN} {question}").error.message == "lost"


def test_an_examined_promise_can_still_be_handled(session):
    assert session.eval(f"{BROKEN} p.constructor.name + await p.catch((error) => error.message)").value == "Promiselost"


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("const none = null; String(none?.a.constructor.name)", "undefined"),
        ("const a = 1\nString.constructor.name\n'x'.constructor.name", "String"),
        ("new ([].constructor)(2).length + new (new Map().constructor)().size", 2),
        ("class A { kind() { return super.constructor.name + this.constructor.name } }; new A().kind()", "ObjectA"),
        ("const p = Promise.resolve(); p.constructor = Map; p.constructor.name + await 1", "Map1"),
        ("(await Promise.resolve(1)).constructor.name.constructor.name", "String"),
        (
            "const kind = async (x) => x.constructor.name; [await kind(1), `${kind}`]",
            ["Number", "async (x) => x.constructor.name"],
        ),
        ("try { throw [].constructor.name } catch (name) { globalThis.got = name }; got", "Array"),
        ("const n = 5; await (async ({ a = n }) => { var n = 1; return a })({})", 5),
    ],
)
def test_code_computes_what_it_would_anywhere(session, code, value):
    assert session.eval(code).value == value


def test_a_bad_argument_is_reported_beside_defaults_and_a_var(session):
    code = "[null].forEach(async ({ id, retries = 2 }) => { for (var i = 0; i < retries; i++); })"
    assert session.eval(code).error.type == "TypeError"
