"""`list_cells` says what each cell did, and `replay_cell` runs one again offline."""

import asyncio
import json
import sqlite3
import time
from contextlib import closing

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.sqlite import SqliteSaver
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from typer.testing import CliRunner

from jsrepl import CellRecord, CodeInterpreterMiddleware, Reject, ReplSession, replay_cell
from jsrepl.cli.app import app
from jsrepl.middleware import alist_cells, list_cells
from support.agents import Chat
from support.journals import force_compaction
from support.scripted import create_cell

REFUNDS = "await Promise.allSettled(ids.map((id) => tools.refund({ id })))"


def refund(id: int, key: str = "") -> dict:
    """Refunds an order."""
    if id < 0:
        raise ValueError("no such order")
    return {"id": id, "key": key, "receipt": "r" * 3000}


def export(record):
    return CellRecord.from_json(record.to_json())


@pytest.fixture(params=["memory", "store"])
def options(request, tmp_path):
    stored = {"store": tmp_path / "sessions.db", "session_id": "a"} if request.param == "store" else {}
    return {"tools": [refund], **stored}


def test_cells_have_their_calls_and_decisions_also_after_compaction(options):
    session = ReplSession(**options, needs_approval=["refund"])
    session.eval("const total = 0", inputs={"ids": [1, 2, 3, -1]})
    pending = session.eval(f"({REFUNDS}).map((item) => item.status)").pending_calls
    decisions = [True, Reject("too much"), {"id": 30}, True]
    with force_compaction():
        reply = session.resume_cell({call.id: item for call, item in zip(pending, decisions, strict=True)}).reply
        session.eval("ids = []")
    session.eval("const = 1")
    cells = (ReplSession(**options) if "store" in options else session).list_cells()
    assert [cell.code[:10] for cell in cells] == ["const tota", "(await Pro", "ids = []", "const = 1"]
    cell = export(cells[1])
    assert (cell.reply, cell.id) == (reply, pending[0].cell_id)
    assert [(call.id, call.name, call.args) for call in cell.calls] == [(c.id, c.name, c.args) for c in pending]
    assert [call.decision for call in cell.calls] == decisions
    assert [call.state for call in cell.calls] == ["returned", "did not run", "returned", "failed"]
    assert (cell.calls[2].result, cell.calls[3].error.type) == (refund(30), "ValueError")
    assert all(cell.reply.endswith(replay_cell(export(cell)).reply) for cell in cells)


def test_pruning_keeps_the_latest_cells_replayable(options):
    session = ReplSession(**options)
    session.eval("let text = ''")
    for number in range(4):
        with force_compaction(number % 2 == 0):
            session.eval(f"text += (await tools.refund({{ id: {number % 2} }})).receipt; text.length")
    assert (session.prune_history(3), session.prune_history(3)) == (2, 0)
    assert [replay_cell(export(cell)).value for cell in session.list_cells()] == [6000, 9000, 12000]
    assert (session.prune_history(), session.list_cells(), session.eval("text.length").value) == (3, [], 12000)
    if "store" in options:
        with closing(sqlite3.connect(options["store"])) as connection:
            assert connection.execute("SELECT count(*) FROM jsrepl_history").fetchone() == (1,)


def test_memory_holds_a_bounded_history():
    session = ReplSession()
    for number in range(105):
        session.eval(f"{number}")
    assert [cell.code for cell in session.list_cells()] == [str(number) for number in range(5, 105)]


def test_a_changed_cell_runs_against_the_recorded_results():
    session = ReplSession(tools=[refund])
    session.eval("const rate = 2")
    cell = "const paid = await tools.refund({ id: 7, key: crypto.randomUUID() + Date.now() + Math.random() }); %s"
    session.eval(cell % "paid.order.id * rate")
    session.eval("const rate = 3")
    record = export(session.list_cells()[1])
    assert replay_cell(record).reply == record.reply
    assert replay_cell(record, cell % "paid.id * rate").value == 14
    for code in (
        "try { await tools.refund({ id: 8 }) } catch {}",
        cell % "await tools.refund({ id: 7, key: paid.key })",
    ):
        error = replay_cell(record, code).error
        assert (error.type, "has no recorded result" in error.message) == ("UnrecordedCall", True)


def test_replay_keeps_the_order_of_results_and_timers_without_waiting():
    async def wait(seconds: float) -> float:
        await asyncio.sleep(seconds)
        return seconds

    session = ReplSession(tools=[wait], wall_timeout=0.6)
    session.eval("""
        const order = [], note = (value) => order.push(value);
        await Promise.all([0.3, 0].map((seconds) => tools.wait({ seconds }).then(note)).concat(
            new Promise((resolve) => setTimeout(resolve, 150, "timer")).then(note)));
        order
    """)
    session.eval("await tools.wait({ seconds: 9 })")
    ordered, stopped = session.list_cells()
    assert replay_cell(ordered).value == [0, "timer", 0.3]
    assert replay_cell(stopped).reply == stopped.reply
    assert stopped.calls[0].state == "may or may not have happened"
    session = ReplSession(wall_timeout=None)
    session.eval("1")
    started_at = time.monotonic()
    assert replay_cell(session.list_cells()[0], "await new Promise((r) => setTimeout(r, 600000, 5))").value == 5
    assert time.monotonic() - started_at < 300


def test_modules_and_reused_calls_replay_without_the_host(tmp_path):
    (tmp_path / "double.js").write_text("export default (n) => 2 * n")
    session = ReplSession(tools=[refund], modules={"double": tmp_path / "double.js"})
    session.eval("await tools.refund({ id: 1 }); null.x")
    session.eval("import double from 'double'; double((await tools.refund({ id: 1 })).id)", reuse_calls=True)
    (tmp_path / "double.js").unlink()
    first, second = map(export, session.list_cells())
    assert [(call.id, call.is_reused) for call in second.calls] == [(first.calls[0].id, True)]
    assert replay_cell(second).reply == second.reply


def test_large_arguments_are_listed_and_replayed(options):
    session = ReplSession(**options)
    session.eval("(await tools.refund({ id: 1, key: 'é'.repeat(200000) })).key.length")
    cell = export(session.list_cells()[0])
    assert (cell.calls[0].args, replay_cell(cell).value) == ({"id": 1, "key": "é" * 200_000}, 200_000)


def test_a_cancelled_cell_is_listed():
    session = ReplSession(tools=[refund], needs_approval=lambda call: call.args["id"] == 2)
    session.eval("for (const id of [1, 2]) await tools.refund({ id })")
    session.eval("1")
    cancelled, _ = session.list_cells()
    assert [(call.args, call.state) for call in cancelled.calls] == [
        ({"id": 1}, "returned"),
        ({"id": 2}, "did not run"),
    ]
    assert 'type="Cancelled"' in cancelled.reply
    assert replay_cell(cancelled).error.type == "UnrecordedCall"


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"type": "jsrepl-session"}', '{"type": "jsrepl-cell", "v": 9}'])
def test_other_text_is_no_record(text):
    with pytest.raises(ValueError, match=r"CellRecord\.to_json"):
        CellRecord.from_json(text)


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("mode", ["thread", "call"])
def test_a_thread_lists_its_cells(tmp_path, mode, durability):
    with SqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver:
        chat = Chat(
            CodeInterpreterMiddleware(ptc=True, mode=mode),
            HumanInTheLoopMiddleware({"refund": True}),
            tools=[StructuredTool.from_function(refund)],
            deep=False,
            checkpointer=saver,
        )
        chat.invoke = lambda arguments, invoke=chat.invoke: invoke(arguments, durability=durability)
        chat.run("const rate = 2")
        chat.run(f"const ids = [1, 2, 3]; [typeof rate, ({REFUNDS}).map((item) => item.value?.id)]")
        (interrupt,) = chat.output["__interrupt__"]
        edit = {"type": "edit", "edited_action": {"name": "refund", "args": {"id": 30}}}
        with force_compaction():
            chat.decide({"type": "approve"}, {"type": "reject"}, edit)
            chat.run("const rate = null")
        cells = list_cells(chat.agent, chat.config)
        assert "audit" not in json.dumps(chat.agent.get_state(chat.config).values.get("jsrepl_journal"))
    assert len(cells) == 3
    cell = export(cells[1])
    assert cell.id == interrupt.value["cell_id"]
    assert [(call.name, call.args["id"]) for call in cell.calls] == [("refund", 1), ("refund", 2), ("refund", 3)]
    approved, rejected, edited = (call.decision for call in cell.calls)
    assert (approved, type(rejected), edited, cell.calls[2].result) == (True, Reject, {"id": 30}, refund(30))
    assert replay_cell(cell).value == ["number" if mode == "thread" else "undefined", [1, None, 30]]


def test_a_thread_lists_its_cells_asynchronously():
    chat = Chat(CodeInterpreterMiddleware(), deep=False, asynchronous=True)
    replies = chat.turn([create_cell("const a = 1"), create_cell("a + 1")])
    assert [cell.reply for cell in asyncio.run(alist_cells(chat.agent, chat.config))] == replies
    with pytest.raises(ValueError, match="thread_id"):
        list_cells(chat.agent, {})


def test_the_commands_print_and_replay_a_stored_cell(tmp_path):
    store, record, fixed = (str(tmp_path / name) for name in ("sessions.db", "cell.json", "fixed.ts"))
    session = ReplSession(tools=[refund], store=store, session_id="a")
    session.eval("(await tools.refund({ id: 7 })).order.id")
    (tmp_path / "fixed.ts").write_text("(await tools.refund({ id: 7 })).id")

    def run(*arguments):
        result = CliRunner().invoke(app, arguments)
        return result.exit_code, result.output

    assert run("history", store) == (0, "a\n")
    assert 'refund {"id": 7}: returned {"id": 7' in run("history", store, "a")[1]
    (tmp_path / "cell.json").write_text(run("history", store, "a", session.list_cells()[0].id[:6])[1])
    assert run("replay", record) == (1, f"{session.list_cells()[0].reply}\n")
    assert run("replay", record, "--code", fixed) == (0, "<result>7</result>\n")
    assert run("history", f"{store}x") == (1, f"There is no store at {store}x.\n")
    assert "CellRecord.to_json" in run("replay", fixed)[1]


@pytest.mark.parametrize("captures_content", [False, True])
def test_cells_and_calls_are_spans(monkeypatch, captures_content):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer", provider.get_tracer)
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", str(captures_content))

    def pay(secret: str) -> str:
        with provider.get_tracer("app").start_as_current_span("inner"):
            raise ValueError(secret)

    with provider.get_tracer("app").start_as_current_span("request"):
        ReplSession(tools=[pay]).eval("await tools.pay({ secret: 's3cret' })")
    inner, call, cell, request = exporter.get_finished_spans()
    assert (call.name, cell.name) == ("execute_tool pay", "jsrepl.cell")
    assert [span.parent.span_id for span in (inner, call, cell)] == [s.context.span_id for s in (call, cell, request)]
    assert call.attributes["error.type"] == cell.attributes["error.type"] == "ValueError"
    assert ("s3cret" in call.to_json(), "s3cret" in cell.to_json()) == (captures_content, captures_content)
