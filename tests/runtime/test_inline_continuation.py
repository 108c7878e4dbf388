"""Calls in sequence continue the cell on their own thread, which must change nothing that a user can observe."""

import _thread
import contextvars
import threading
import time

import pytest

from jsrepl.runtime import ReplSession
from jsrepl.runtime.cells import inline_continuation

SEQUENCE = "let total = 0; for (let n = 0; n < %d; n++) total += await tools.step({n}); total"


@pytest.mark.parametrize("max_seconds", [1e-6, 3e-4, inline_continuation.TIMEOUT_SECONDS])
def test_each_call_runs_once_whenever_the_caller_takes_the_loop_back(monkeypatch, max_seconds):
    monkeypatch.setattr(inline_continuation, "TIMEOUT_SECONDS", max_seconds)
    calls = []
    with ReplSession(tools={"step": lambda n: calls.append(n) or n}) as session:
        assert session.eval(SEQUENCE % 200).value == 19900
    assert calls == [*range(200)]


def test_each_call_has_its_own_copy_of_the_callers_context():
    variable = contextvars.ContextVar("variable")
    variable.set(5)

    def step(n):
        value = variable.get()
        variable.set(100)
        return value

    with ReplSession(tools=[step]) as session:
        assert session.eval(SEQUENCE % 10).value == 50


def test_output_is_streamed_on_the_callers_thread():
    threads = []
    with ReplSession(tools={"step": lambda n: n}) as session:
        code = "for (let n = 0; n < 6; n++) { if (n % 2) console.log(n); await tools.step({n}) }"
        session.eval(code, on_output=lambda _: threads.append(threading.current_thread()))
    assert threads == [threading.current_thread()] * 3


def test_a_later_call_that_blocks_is_stopped_by_the_wall_timeout():
    is_released = threading.Event()
    with ReplSession(tools={"step": lambda n: n < 3 or is_released.wait(10)}, wall_timeout=0.2) as session:
        result = session.eval(SEQUENCE % 10)
        is_released.set()
    assert result.error.type == "Timeout"
    assert "3 finished" in result.reply
    assert "1 may or may not have happened: #4" in result.reply


def test_a_timer_fires_while_a_later_call_blocks():
    is_released = threading.Event()
    with ReplSession(tools={"step": lambda n: n < 3 or is_released.wait(10), "release": is_released.set}) as session:
        assert session.eval(f"setTimeout(tools.release, 100); {SEQUENCE % 5}").value == 5


def test_an_interrupt_ends_the_sequence():
    calls = []

    def step(n):
        calls.append(n)
        if n == 5:
            _thread.interrupt_main()
        return n

    with ReplSession(tools=[step], max_ptc_calls=None) as session:
        with pytest.raises(KeyboardInterrupt):
            session.eval(SEQUENCE % 10_000)
        time.sleep(0.05)
        listed = session.eval("(await jsrepl.result()).length").value
    assert 6 <= len(calls) <= listed < 10_000
