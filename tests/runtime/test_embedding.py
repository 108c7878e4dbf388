"""What a program needs to put `ReplSession` under another framework."""

import asyncio
import base64
import datetime
import logging
import pickle
import subprocess
import sys

import pytest

from jsrepl import CodeInterpreterMiddleware, ReplSession
from support.agents import Chat
from support.journals import restore_session

PNG = base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC")


@pytest.fixture
def session():
    with ReplSession() as session:
        yield session


def test_the_root_package_loads_no_langchain():
    script = """import sys, jsrepl
assert 'jsrepl.runtime' not in sys.modules
assert jsrepl.ReplSession().eval('1 + 1').value == 2
print(jsrepl.__version__, [name for name in sys.modules if name.startswith(('lang', 'deepagents'))])"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["0.3.0", "[]"]


def test_inputs_are_bound_and_journalled(session):
    inputs = {"rows": [{"n": 2**60, "day": datetime.date(2024, 1, 2)}], "text": "`${nope}` </result>", "raw": b"\xff"}
    assert session.eval("[typeof rows[0].n, rows[0].day, text, raw[0]]", inputs=inputs).value == [
        "bigint",
        "2024-01-02",
        inputs["text"],
        255,
    ]
    assert restore_session(session).eval("rows.length").value == 1
    assert session.eval("typeof $inputs + rows", inputs={"rows": 2}).value == "undefined2"


def test_bad_inputs_are_refused(session):
    with pytest.raises(ValueError, match="cannot be the name"):
        session.eval("1", inputs={"a } = {}; b": 1})
    with pytest.raises((TypeError, ValueError), match="object"):
        session.eval("1", inputs={"a": object()})
    assert "inputs could not be bound" in session.eval("1", inputs={"class": 1}).error.message


def test_from_state_is_a_copy():
    conversation = Chat(CodeInterpreterMiddleware())
    conversation.run("const rows = Array.from({length: 5000}, (_, n) => ({n}))")
    with ReplSession.from_state(conversation.state) as session:
        assert session.eval("rows.pop(); rows").value[-1] == {"n": 4998}
    assert conversation.run("rows.length") == "<result>5000</result>"
    with pytest.raises(TypeError, match=r"\.values"):
        ReplSession.from_state(conversation.agent.get_state(conversation.config))


async def test_queued_cells_run_in_order(session):
    await session.aeval("const seen = []")
    cells = [session.aeval(f"await new Promise((r) => setTimeout(r, 1)); seen.push({n})") for n in range(30)]
    tasks = [asyncio.ensure_future(cell) for cell in cells]
    await asyncio.sleep(0)
    tasks[7].cancel()
    await asyncio.wait(tasks)
    assert (await session.aeval("seen")).value == [n for n in range(30) if n != 7]


def test_a_tool_cannot_wait_for_its_own_session():
    with ReplSession(tools={"inner": lambda: session.eval("1").text}) as session:
        assert "a session of its own" in session.eval("await tools.inner()").error.message


def test_results_pickle(session):
    codes = ["console.log('hi'); ({a: [1n]})", "const o = {}; o.o = o", "await new Promise(() => {})"]
    data, cycle, stopped = (pickle.loads(pickle.dumps(session.eval(code))) for code in codes)
    assert (data.value, data.stdout, data.rolled_back, stopped.rolled_back) == ({"a": [1]}, "hi", False, True)
    with pytest.raises(ValueError, match="not data"):
        _ = cycle.value


def test_output_is_passed_on_whenever_the_cell_waits(session):
    pieces = []
    code = "for (const word of ['é😀', 'b']) { console.log(word); await new Promise((r) => setTimeout(r, 30)) }"
    result = session.eval(code + "; console.log('c')", on_output=pieces.append)
    assert (pieces, result.stdout) == (["é😀\n", "b\n", "c\n"], "é😀\nb\nc")


def test_a_flood_of_output_is_passed_on_cut():
    pieces = []
    code = (
        "for (let n = 0; n < 3; n++) { console.log(`${n}`.repeat(1e5)); await new Promise((r) => setTimeout(r, 30)) }"
    )
    with ReplSession(max_result_chars=100) as session:
        session.eval(code, on_output=pieces.append)
    assert [piece[-3:] for piece in pieces] == ["00\n", "11\n", "22\n"]
    assert all("characters" in piece and len(piece) < 300 for piece in pieces)


def test_stats_and_log(caplog):
    with ReplSession(tools={"one": lambda: 1}) as session, caplog.at_level(logging.INFO, "jsrepl"):
        stats = session.eval("await tools.one(); await tools.one()").stats
        assert (stats["calls"], stats["restore_ms"]) == ({"tools.one": 2}, 0)
        assert session.eval("1").stats["restore_ms"] == 0
        session.eval("'secret'; await new Promise(() => {})")
        assert session.eval("1").stats["restore_ms"] > 0
    assert "Deadlock" in caplog.text
    assert "secret" not in caplog.text


@pytest.mark.parametrize(
    "returned",
    [
        PNG,
        {"type": "image", "base64": base64.b64encode(PNG).decode(), "mime_type": "image/jpeg"},
        [{"type": "text", "text": "A chart"}, {"type": "image", "data": base64.b64encode(PNG).decode()}],
        {"type": "image_url", "image_url": {"url": "data:image/png;base64," + base64.b64encode(PNG).decode()}},
    ],
    ids=["bytes", "block", "list", "data url"],
)
def test_display_takes_what_tools_give(returned):
    with ReplSession(tools={"chart": lambda: returned}) as session:
        result = session.eval("display(await tools.chart()); 1")
    assert (result.attachments, result.reply) == ([("image/png", PNG)], "<result>1</result>")


def test_display_has_limits(session):
    assert "console.log" in session.eval("await display([{a: 1}])").error.message
    result = session.eval("for (;;) await display(png)", inputs={"png": PNG})
    assert (len(result.attachments), result.error.message) == (0, "One cell may display 8 images or files.")
