"""Under `invoke`, the thread of a cell's only call writes its draft. That must not weaken what is stored, or when."""

import time

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from jsrepl.middleware import CodeInterpreterMiddleware
from jsrepl.middleware.storage.pause_format import LOG_CHANNEL
from jsrepl.runtime.cells import inline_continuation
from support.agents import Chat

SEQUENCE = "let total = 0; for (let n = 0; n < 5; n++) total += await tools.step({n}); total"


def create_chat(events, before_write):
    """Returns a chat that appends its calls and its completed draft writes to `events`."""

    class RecordingSaver(InMemorySaver):
        def put_writes(self, config, writes, *args):
            if writes[0][0] == LOG_CHANNEL:
                before_write()
                events.append("write")
            super().put_writes(config, writes, *args)

    @tool
    def step(n: int) -> int:
        """Returns `n`."""
        events.append(n)
        return n

    return Chat(CodeInterpreterMiddleware(ptc=True), deep=False, tools=[step], checkpointer=RecordingSaver())


@pytest.mark.parametrize("timeout_seconds", [1e-6, 0.003, 0.4])
def test_each_result_is_stored_before_the_next_call_starts(monkeypatch, timeout_seconds):
    monkeypatch.setattr(inline_continuation, "TIMEOUT_SECONDS", timeout_seconds)
    events = []
    assert create_chat(events, lambda: time.sleep(0.005)).run(SEQUENCE) == "<result>10</result>"
    assert events == ["write", 0, "write", 1, "write", 2, "write", 3, "write", 4, "write"]


def test_a_failed_write_stops_the_sequence():
    events = []

    def fail_after_third_call():
        if 2 in events:
            raise ConnectionError("the database is unavailable")

    with pytest.raises(ConnectionError):
        create_chat(events, fail_after_third_call).run(SEQUENCE)
    assert events == ["write", 0, "write", 1, "write", 2]
