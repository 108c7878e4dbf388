"""A suspended call pauses a cell, and the journal alone is enough to continue."""

import json
import time

import pytest

from jsrepl.runtime.cells.evaluator import Evaluator
from jsrepl.runtime.host import HostApi, Suspended
from jsrepl.runtime.journal.records import extend_journal
from jsrepl.runtime.limits import Limits
from jsrepl.runtime.operations.driver import run_sync
from jsrepl.runtime.pool import idle
from jsrepl.runtime.tools.call_result import CallResult
from support.handlers import FunctionHandler

API = HostApi(("tools.gated", "tools.free"), {"tools": 4})


class Conversation:
    def __init__(self, engine, cold):
        self.interpreter = Evaluator(Limits(), engine)
        self.cold = cold
        self.journal = []
        self.made = []
        self.results = {}

    def dispatch(self, call):
        if call.name == "tools.gated":
            return CallResult.from_value(self.results[call.id]) if call.id in self.results else Suspended.BEFORE_START
        self.made.append(call.args)
        return CallResult.from_value(call.args[0])

    def settle(self, outcome):
        self.journal = json.loads(json.dumps(extend_journal(self.journal, outcome.records)))
        if self.cold:
            idle.clear()
        return outcome

    def run(self, code):
        self.results = {}
        return self.settle(
            run_sync(self.interpreter.run(self.journal, code, API, FunctionHandler(self.dispatch), "id"))
        )

    def resume(self, results):
        self.results = results
        return self.settle(run_sync(self.interpreter.resume(self.journal, API, FunctionHandler(self.dispatch))))


@pytest.fixture(params=["warm", "cold"])
def chat(request, engine):
    return Conversation(engine, request.param == "cold")


def test_resume_continues_and_repeats_nothing(chat):
    paused = chat.run(
        "console.log('a'); const all = await Promise.all([tools.gated(1), tools.free(2), tools.gated(3)]); all"
    )
    assert paused.result is None
    assert [(call.id, call.args) for call in paused.suspended] == [(1, [1]), (3, [3])]
    assert [call.id for call in chat.resume({3: "z"}).suspended] == [1]
    assert chat.resume({1: "x"}).result.reply == "<stdout>\na\n</stdout>\n<result>[ 'x', 2, 'z' ]</result>"
    assert chat.run("all.length").result.text == "3"
    assert chat.made == [[2]]


def test_budget_spans_a_pause(chat):
    chat.run("await tools.gated(); for (let i = 0; i < 4; i++) await tools.free(i)")
    assert chat.resume({1: None}).result.error.type == "PTCCallBudgetExceeded"
    assert chat.made == [[0], [1], [2]]


def test_timers_stand_still(chat):
    chat.run("await Promise.race([tools.gated(), new Promise(r => setTimeout(r, 200, 'timer'))])")
    time.sleep(0.25)
    assert chat.resume({1: "answer"}).result.text == "answer"


def test_error_after_a_pause_shows_its_line(chat):
    chat.run("await tools.gated();\nthrow new Error('after')")
    assert "throw new Error('after')" in chat.resume({1: None}).result.error.details


def test_abandoning_rolls_back_and_keeps_finished_results(chat):
    chat.run("let n = 1")
    chat.run("n = 2; await tools.free('done'); await tools.gated('asked'); await tools.free('never')")
    error = chat.settle(run_sync(chat.interpreter.cancel(chat.journal, "The user moved on."))).result.error
    assert (error.type, error.message) == ("Cancelled", "The user moved on.")
    assert 'tools.free: 1 finished: #1 ("done")\n  tools.gated: 1 did not run: #2 ("asked")' in error.details
    assert chat.run("[n, await jsrepl.result(1)]").result.text == "[ 1, 'done' ]"
    assert chat.made == [["done"]]


def test_a_new_cell_abandons_a_paused_one(chat):
    chat.run("let n = 1")
    chat.run("n = 2; await tools.gated(); await tools.gated()")
    chat.resume({1: None})
    first, second = chat.run("n").result, chat.run("n").result
    assert (first.text, second.text, second.notes) == ("1", "1", [])
    assert "tools.gated: 1 finished" in first.notes[0]


def test_a_stop_after_a_pause_rolls_back_the_whole_cell(chat):
    chat.run("let n = 1")
    chat.run("n = 2; await tools.gated(); await new Promise(() => {})")
    assert chat.resume({1: "kept"}).result.error.type == "Deadlock"
    assert chat.run("[n, await jsrepl.result(1)]").result.text == "[ 1, 'kept' ]"


def test_two_resumes_of_one_pause_are_forks(chat):
    chat.run("const got = await tools.gated(); got")
    paused = chat.journal
    assert chat.resume({1: "left"}).result.text == "left"
    chat.journal = paused
    assert chat.resume({1: "right"}).result.text == "right"
