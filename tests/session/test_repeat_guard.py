"""A corrected cell never repeats a failed cell's calls by accident, in a session and in an agent."""

import asyncio
import random
import re
import threading
import time

import pytest
from deepagents.backends import FilesystemBackend
from langchain_core.tools import StructuredTool

from jsrepl import CodeInterpreterMiddleware, ReplSession, get_current_call
from support.agents import Chat
from support.journals import force_compaction
from support.scripted import create_cell

REFUNDS = "for (const id of [1, 2, 3, 4]) { await tools.refund({ id }); if (id === %s) null.x }"
REPEATED = '<error type="RepeatedCall">'


class Shop:
    def __init__(self):
        self.refunds, self.read_count, self.declined = [], 0, set()

    def refund(self, id: int, key: str = "") -> str:
        """Refunds an order."""
        if id in self.declined:
            raise ValueError("declined")
        self.refunds.append((id, key) if key else id)
        return f"refund {len(self.refunds)}"

    def list_orders(self) -> int:
        """Counts its calls."""
        self.read_count += 1
        return self.read_count


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture(params=["session", "reopened", "agent", "call mode"])
def run(request, shop):
    """A function from a cell and its `reuse_calls` to the reply."""
    tools, options = [shop.refund, shop.list_orders], {"read_only": ["list_*"]}
    if request.param in ("agent", "call mode"):
        mode = "thread" if request.param == "agent" else "call"
        chat = Chat(
            CodeInterpreterMiddleware(ptc=True, mode=mode, **options),
            tools=[*map(StructuredTool.from_function, tools)],
            deep=False,
        )
        return lambda code, **arguments: chat.turn(create_cell(code, **arguments))[0]
    sessions = [ReplSession(tools=tools, **options)]

    def run_cell(code, **arguments):
        if request.param == "reopened":
            sessions[0].close()
            sessions[0] = ReplSession.from_json(sessions[0].to_json(), tools=tools, **options)
        return sessions[0].eval(code, **arguments).reply

    return run_cell


def test_a_corrected_cell_is_stopped_and_then_reuses_the_finished_calls(run, shop):
    assert "`reuse_calls: true`" in run(REFUNDS % 3)
    corrected = "const all = []; for (const id of [1, 2, 3, 4]) all.push(await tools.refund({ id })); all.join()"
    stopped = run(f"try {{ {corrected} }} catch {{ 'caught' }}")
    assert REPEATED in stopped
    assert 'before tools.refund({"id":1})' in stopped
    reply = run(corrected, reuse_calls=True)
    assert "Reused the stored results of 3 call(s)" in reply
    assert "<result>refund 1,refund 2,refund 3,refund 4</result>" in reply
    assert shop.refunds == [1, 2, 3, 4]
    assert "refund 8" in run(corrected)


def test_false_repeats_the_calls_and_settles_the_list(run, shop):
    run(REFUNDS % 1)
    assert "refund 2" in run("await tools.refund({ id: 1 })", reuse_calls=False)
    assert "refund 3" in run("await tools.refund({ id: 1 })")


def test_a_retry_that_fails_early_leaves_the_rest_guarded(run, shop):
    run(REFUNDS % 3)
    assert "Reused the stored results of 1 call(s)" in run(REFUNDS % 1, reuse_calls=True)
    assert REPEATED in run("await tools.refund({ id: 3 })")
    assert "Reused the stored results of 3 call(s)" in run(REFUNDS % 0, reuse_calls=True)
    assert shop.refunds == [1, 2, 3, 4]


def test_each_stored_result_is_reused_once_and_failed_calls_run_again(run, shop):
    shop.declined.add(2)
    run("await tools.refund({ id: 1 }); await tools.refund({ id: 2 })")
    shop.declined.clear()
    run("for (const id of [1, 1, 2]) await tools.refund({ id })", reuse_calls=True)
    assert shop.refunds == [1, 1, 2]


def test_reads_are_neither_guarded_nor_reused(run, shop):
    assert "reuse_calls" not in run("await tools.listOrders(); null.x")
    run("await tools.listOrders(); await tools.refund({ id: 1 }); null.x")
    assert "<result>3</result>" in run("await tools.listOrders()")
    assert "<result>4</result>" in run("await tools.listOrders()", reuse_calls=True)
    assert REPEATED in run("await tools.refund({ id: 1 })")


@pytest.mark.parametrize(
    "key",
    [
        "crypto.randomUUID()",
        "`refund-${Date.now()}`",
        "new Date(Date.now() + 86400000).toISOString()",
        "new Date().toISOString().slice(0, 19) + crypto.randomUUID()",
        "String(Math.floor(Date.now() / 1000))",
    ],
)
def test_generated_values_count_as_equal_and_are_inherited(shop, key):
    session = ReplSession(tools=[shop.refund])
    cell = f"const key = {key}; await tools.refund({{ key, id: 1 }});"
    session.eval(f"{cell} null.x")
    time.sleep(0.003)
    assert session.eval(cell).error.type == "RepeatedCall"
    assert session.eval(f"{cell} key", reuse_calls=True).value == shop.refunds[0][1]
    assert len(shop.refunds) == 1


def test_data_that_looks_generated_and_other_offsets_are_different_calls(shop):
    session = ReplSession(tools=[shop.refund])
    session.eval("const keys = [crypto.randomUUID(), crypto.randomUUID()]")
    cell = "crypto.randomUUID(); await tools.refund({ id: 1, key: keys[%d] });"
    cell += "await tools.refund({ id: 2, key: String(Date.now() + %d * 86400000) });"
    session.eval(cell % (0, 1) + "null.x")
    assert session.eval(cell % (1, 2)).error is None
    assert len(shop.refunds) == 4


@pytest.mark.parametrize("random_seed", range(12))
def test_no_finished_call_repeats_whatever_the_cell_and_its_failures(random_seed):
    generator, log = random.Random(random_seed), []
    tools = {name: lambda id, name=name: log.append((name, id)) or len(log) for name in "abc"}
    calls = [(generator.choice("abc"), generator.randrange(2)) for _ in range(8)]
    groups = [calls[start : start + 2] for start in range(0, 8, 2)]
    lines = [
        f"await Promise.all([{', '.join(f'tools.{name}({{ id: {id} }})' for name, id in group)}]);" for group in groups
    ]
    with ReplSession(tools=tools) as session:
        for attempt in range(3):
            cell = "".join(lines[: generator.randrange(1, 5)])
            assert session.eval(f"{cell} null.x", reuse_calls=True if attempt else None).error.type == "TypeError"
        assert session.eval("".join(lines), reuse_calls=True).error is None
    assert sorted(log) == sorted(calls)


@pytest.mark.parametrize("reuse_calls", [None, True])
@pytest.mark.parametrize(
    "increment",
    [
        "await writeFile('/n', `${+await readFile('n') + 1}`)",
        "await tools.write({ text: `${+await tools.read({ path: 'n' }) + 1}`, path: 'n' })",
    ],
)
def test_a_change_to_a_file_is_not_applied_twice(tmp_path, increment, reuse_calls):
    (tmp_path / "n").write_text("0")
    tools = {
        "read": lambda path: (tmp_path / path).read_text(),
        "write": lambda path, text: (tmp_path / path).write_text(text),
    }
    session = ReplSession(tools=tools, read_only=["read"], backend=FilesystemBackend(tmp_path, virtual_mode=True))
    assert "Read-only calls do run again" in session.eval(f"{increment}; null.x").reply
    assert "would apply twice" in session.eval(increment, reuse_calls=reuse_calls).error.message
    assert session.eval(increment.replace("'/n'", "'/m'").replace(", path: 'n' })", ", path: 'm' })")).error is None
    assert session.eval("await readFile('/n')").value == "1"
    assert session.eval(f"{increment}; await readFile('/n')", reuse_calls=False).value == "2"


def test_the_spelling_of_a_call_does_not_matter(shop):
    session = ReplSession(tools=[shop.refund])
    session.eval("await tools.refund({ id: 1, key: 'a' }); null.x")
    assert session.eval("await Promise.all([{ key: 'a', id: 1.0 }].map(tools.refund))").error.type == "RepeatedCall"


def test_only_the_failed_calls_of_a_fan_out_run_again_under_their_own_uuids():
    created, failing = [], []

    def create(key: str) -> str:
        if key in failing[:1]:
            failing[0] = None
            raise ValueError("busy")
        created.append(key)
        return key

    session = ReplSession(tools={"create": create, "mark": lambda key: failing.append(key)}, read_only=["mark"])
    cell = "const keys = [1, 2, 3, 4].map(() => crypto.randomUUID()); %s"
    cell += "const results = await Promise.all(keys.map((key) => tools.create({ key }))); [keys, results]"
    assert session.eval(cell % "await tools.mark({ key: keys[1] });").error
    keys, results = session.eval(cell % "", reuse_calls=True).value
    assert results == keys
    assert sorted(created) == sorted(keys)


def test_a_call_that_may_have_run_is_made_again_under_its_first_id():
    ids, is_slow = [], threading.Event()

    async def pay() -> None:
        ids.append(get_current_call().id)
        await asyncio.sleep(5 * is_slow.is_set())

    session = ReplSession(tools=[pay], wall_timeout=0.2)
    is_slow.set()
    assert "may or may not have happened" in session.eval("await tools.pay()").reply
    assert session.eval("await tools.pay()").error.type == "RepeatedCall"
    assert session.eval("await tools.pay()", reuse_calls=True).error.type == "Timeout"
    is_slow.clear()
    assert session.eval("await tools.pay({})", reuse_calls=True).error is None
    session.eval("await tools.pay()")
    assert ids[0] == ids[1] == ids[2] != ids[3]


def test_reuse_needs_no_new_approval_and_survives_a_pause_in_another_process(shop):
    options = {"tools": [shop.refund], "needs_approval": ["refund"]}
    session = ReplSession(**options)
    cell = "const at = Date.now(); for (const id of [1, 1, 2]) await tools.refund({ id, key: crypto.randomUUID() })"
    result = session.eval(cell)
    session.resume_cell({result.pending_calls[0].id: True})
    assert "`reuse_calls: true`" in session.cancel_cell().reply
    result = session.eval(cell, reuse_calls=True)
    while result.pending_calls:
        session = ReplSession.from_json(session.to_json(), **options)
        result = session.resume_cell({result.pending_calls[0].id: True})
    assert "Reused the stored results of 1 call(s)" in result.reply
    assert [order for order, _ in shop.refunds] == [1, 1, 2]
    assert len({key for _, key in shop.refunds}) == 3


def test_running_calls_end_before_the_cell_is_stopped(shop):
    def send() -> str:
        time.sleep(0.1)
        return "sent"

    session = ReplSession(tools=[shop.refund, send])
    session.eval(REFUNDS % 1)
    cell = "const sent = tools.send(); await new Promise((r) => setTimeout(r, 20)); await tools.refund({ id: 1 })"
    assert re.search(r"RepeatedCall.*tools.send: 1 finished", session.eval(cell).reply, re.DOTALL)


def test_the_guard_outlasts_compaction_and_failures_that_only_read(shop):
    session = ReplSession(tools={"refund": shop.refund, "read": lambda: "x" * 3000}, read_only=["read"])
    session.eval(REFUNDS % 1)
    for _ in range(10):
        session.eval("await tools.read(); null.x")
    with force_compaction():
        session.eval("1")
    assert '"kind": "base"' in session.to_json()
    assert session.eval(REFUNDS % 0).error.type == "RepeatedCall"


def test_reuse_calls_must_be_a_boolean():
    with pytest.raises(TypeError, match="reuse_calls"):
        ReplSession().eval("1", reuse_calls="false")
