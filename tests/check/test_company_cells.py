"""Model-written cells for a second set of tools, which were written without sight of the check.

Each line of fixtures/check/company*.txt is a cell. An empty line starts a session, and ` ⏎ ` parts a mistake's cells.
"""

from pathlib import Path

import pytest
from deepagents.backends import FilesystemBackend
from langchain_core.tools import StructuredTool

from jsrepl import CodeInterpreterMiddleware, ReplSession
from support.agents import Chat
from support.small_company import FUNCTIONS, SCHEMAS

FOLDER = Path(__file__).parents[2] / "fixtures" / "check"


def read_lines(name):
    return (FOLDER / f"{name}.txt").read_text(encoding="utf-8").strip()


SESSIONS = [text.split("\n") for text in read_lines("company").split("\n\n")]


@pytest.fixture
def new_session(tmp_path):
    return lambda: ReplSession(tools=FUNCTIONS, backend=FilesystemBackend(tmp_path, virtual_mode=True))


def is_refused(result):
    return result.error is not None and result.error.type == "CheckError"


@pytest.mark.parametrize("cells", SESSIONS)
def test_working_cells_run_in_a_session(new_session, cells):
    with new_session() as session:
        assert [(code, str(error)) for code in cells if (error := session.eval(code).error)] == []


@pytest.mark.slow
@pytest.mark.parametrize("cells", SESSIONS)
def test_working_cells_run_in_an_agent(cells):
    tools = [
        StructuredTool.from_function(function, description="A tool.", args_schema=SCHEMAS.get(function))
        for function in FUNCTIONS
    ]
    conversation = Chat(CodeInterpreterMiddleware(ptc=True), tools=tools)
    assert [(code, reply) for code in cells if "<error" in (reply := conversation.run(code))] == []


def test_a_wrong_call_that_is_only_caught_is_refused_with_what_it_would_have_learnt(new_session):
    with new_session() as session:
        for code in read_lines("company-probes").split("\n"):
            result = session.eval(code)
            assert is_refused(result)
            assert "must be one of" in result.error.message or "The keys are" in result.error.message


@pytest.mark.slow
def test_most_mistakes_are_caught(new_session):
    """Prints the figure with `-s`."""
    slips, caught = read_lines("company-slips").split("\n"), 0
    for slip in slips:
        with new_session() as session:
            caught += is_refused([session.eval(code) for code in slip.split(" ⏎ ")][-1])
    print(f"{caught} of {len(slips)}")
    assert caught >= 0.9 * len(slips)


ORDER = 'const o = await tools.getOrder({ order_id: "o1" });'


@pytest.mark.parametrize(
    ("code", "refused"),
    [
        (ORDER + "let n; if (o.region) n = o.totalCents; else n = o.total_cents", False),
        (ORDER + "switch (o.source) { case 'sql': o.totalCents; break; default: o.total_cents }", False),
        (ORDER + "if (!o.alreadyRefunded) console.log(1); else console.log(o.already_refunded)", True),
        (ORDER + "if (o.note) console.log(o.totalCents); console.log(o.total_cents)", True),
        ('try { await tools.refund({ orderId: "o1" }) } catch { await tools.refund({ orderId: "o1" }) }', True),
        ('try { await tools.refund({ orderId: "o1" }) } catch { await tools.getRates({}) }', True),
        ('await tools.refund({ order_id: "o1" }); await fetch("https://example.com")', True),
        ("const f = tools.archive; await f?.(); await tools.getRates({})", False),
    ],
)
def test_what_excuses_a_mistake(new_session, code, refused):
    with new_session() as session:
        result = session.eval(code)
    assert is_refused(result) if refused else result.error is None


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("[typeof tools.archive, typeof tools.refund, typeof fetch]", ["undefined", "function", "undefined"]),
        ("['archive', 'refund'].map(name => !(tools as any)[name])", [True, False]),
        ("[tools.archive?.(), await tools.countRows?.({ table: 'ab' })]", [None, 2]),
        ("tools.refund === (tools.archive ?? tools.refund)", True),
        ("String(() => !tools.a)", "() => !tools.a"),
        (
            "(tools => [tools.f?.(), new tools.a.B().n])({ n: 1, f() { return this.n }, a: { B: class { n = 2 } } })",
            [1, 2],
        ),
        ("(fetch => typeof fetch)(() => 1)", "function"),
        ("await tools['arch' + 'ive']().catch(error => /not available/.test(error.message))", True),
        ("await writeFile('/a.ts', 'export default !tools.archive'); (await import('/a.ts')).default", True),
    ],
)
def test_what_is_not_on_offer_reads_as_undefined(new_session, code, expected):
    with new_session() as session:
        assert session.eval(code).value == expected


def test_a_test_for_a_tool_survives_a_restore(new_session):
    with new_session() as session:
        session.eval("const has = name => typeof tools[name] === 'function'; const before = has('refund')")
        with ReplSession.from_json(session.to_json()) as restored:
            assert restored.eval("[before, has('refund')]").value == [True, False]
