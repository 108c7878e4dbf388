"""What is stored after each cell restores every variable, whichever kind of compaction came before the cell."""

import contextlib
import json
import random
from unittest import mock

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import StructuredTool

from jsrepl import ReplSession, replay_cell
from jsrepl.middleware import CodeInterpreterMiddleware, list_cells
from jsrepl.runtime.journal import background
from jsrepl.runtime.journal.records import JOURNAL
from jsrepl.runtime.pool import idle
from jsrepl.runtime.session.stores.stored_state import create_state
from support.agents import APPROVE, Chat
from support.journals import compact_only_at_handoff, force_compaction
from support.processes import wait_until
from support.savers import PathlessSaver
from support.scripted import create_cell

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 8))]
STEP_COUNT = 20
PROBE = "[...'abc'].map((name) => globalThis[name] && globalThis[name][0] + globalThis[name].length)"


def create_text(n: int) -> str:
    """Returns one of a few texts, which are long enough to be blobs as a result and in a snapshot."""
    return str(n) * 40_000


TOOLS = dict.fromkeys(["read", "pay", "refund"], create_text)


class History:
    """Generates cells, and tracks what `PROBE` must give after them."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.expected = dict.fromkeys("abc")
        self.last_payment = None

    def generate_cell(self):
        name, n = self.random.choice("abc"), self.random.randrange(3)
        read, pay, refund = (f"await tools.{tool}({{ n: {n} }})" for tool in TOOLS)
        code, is_assigned, is_kept = self.random.choice(
            [
                (f"var {name} = {read}; 0", True, False),
                (f"({read}).length", False, False),
                (f"var {name} = {pay}; throw new Error('after paying')", True, True),
                (f"var {name} = {pay}; await new Promise(() => {{}})", False, True),
                (f"{read}; var {name} = {refund}; 0", True, False),
                ("let = ;", False, False),
            ]
        )
        if is_assigned:
            self.expected[name] = f"{n}40000"
        self.last_payment = f"{n}40000" if is_kept else None
        return code

    @contextlib.contextmanager
    def choose_compaction(self):
        """Lets compaction happen before a reply, between cells, at a handoff, or not at all."""
        kind = self.random.choice(["reply", "idle", "handoff", "none"])
        with (
            compact_only_at_handoff() if kind == "handoff" else force_compaction(kind == "reply"),
            mock.patch.object(background, "_is_due", lambda worker: kind == "idle" and not worker.cell),
            mock.patch.object(background, "DELAY_SECONDS", 0),
        ):
            yield
            assert wait_until(lambda: not background._has_thread)

    def check_journal(self, journal):
        # Another memory limit gives another worker.
        with force_compaction(False), ReplSession.from_state({JOURNAL: journal}, memory_limit=2**27) as copy:
            result = copy.eval(PROBE)
            assert (result.value, result.notes) == ([*self.expected.values()], [])
            if self.last_payment:
                code = "const text = await jsrepl.result((await jsrepl.result()).at(-1).n); text[0] + text.length"
                assert copy.eval(code).value == self.last_payment


def check_audit_records(cells):
    for cell in cells:
        assert replay_cell(cell, PROBE).notes == []
        assert all(call.result == create_text(**call.args) for call in cell.calls)


@pytest.mark.parametrize("is_stored", [True, False])
@pytest.mark.parametrize("seed", SEEDS)
def test_session(seed, is_stored, tmp_path):
    history, options = History(seed), {"tools": TOOLS, "needs_approval": ["refund"], "read_only": ["read"]}
    store = {"store": tmp_path / "s.db", "session_id": "a"} if is_stored else {}
    session = ReplSession(**options, **store)

    def reopen_at_random():
        nonlocal session
        document = session.to_json() if history.random.random() < 0.7 else None
        if document and history.random.random() < 0.3:
            session.close()
            idle.clear()
            session = ReplSession(**options, **store) if is_stored else ReplSession.from_json(document, **options)

    for _ in range(STEP_COUNT):
        with history.choose_compaction():
            for call in session.eval(history.generate_cell(), reuse_calls=False).pending_calls:
                reopen_at_random()
                session.resume_cell({call.id: True})
            reopen_at_random()
        if is_stored:
            (state := create_state(**store)).refresh()
        history.check_journal(state.journal if is_stored else json.loads(session._state.to_json())["journal"])
    check_audit_records(session.list_cells())
    session.close()


@pytest.mark.parametrize("seed", SEEDS)
def test_agent(seed):
    history = History(seed)
    chat = Chat(
        HumanInTheLoopMiddleware({"refund": True}),
        CodeInterpreterMiddleware(ptc=True, read_only=["read"]),
        tools=[StructuredTool.from_function(function, name=name) for name, function in TOOLS.items()],
        checkpointer=PathlessSaver(),
        deep=False,
    )
    for _ in range(STEP_COUNT // 2):
        cells = [create_cell(history.generate_cell(), reuse_calls=False) for _ in range(history.random.randint(1, 3))]
        with history.choose_compaction():
            chat.turn(cells)
        while chat.interrupts:
            if history.random.random() < 0.3:
                idle.clear()
            with history.choose_compaction():
                chat.decide(APPROVE)
        history.check_journal(chat.state.get(JOURNAL, []))
    check_audit_records(list_cells(chat.agent, chat.config))
