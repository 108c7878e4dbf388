"""A stand-in for a worker that has been taken over, on a socket pair of the test's own."""

import json
import socket

import pytest

from jsrepl.runtime import ReplSession
from jsrepl.runtime.pool import connection, idle
from jsrepl.runtime.pool.launch import WorkerProcess
from jsrepl.runtime.worker import wire

QUIET = {"calls": []}
DONE = {"text": ["", 0, "1"], "threw": False, "notes": [], "variables": ""}


def create_frame(text, size=None, used=0.0):
    return wire.REPLY_HEADER.pack(len(text) if size is None else size, wire.OK, used, 0) + text


def create_report(*lines, **fields):
    return create_frame("\n".join([json.dumps(QUIET | fields), *lines]).encode())


@pytest.fixture
def answer_with(monkeypatch):
    class Impostor(WorkerProcess):
        def __init__(self, channel):
            self.channel = channel

        def kill(self):
            self.channel.close()

    def run(reply, wall_timeout=1, **options):
        idle.clear()
        own, remote = socket.socketpair()
        remote.sendall(reply)
        monkeypatch.setattr(connection, "launch_worker", lambda *_: (own, Impostor(remote)))
        with ReplSession(wall_timeout=wall_timeout, **options) as session:
            return session.eval("1")

    yield run
    idle.clear()


@pytest.mark.parametrize(
    "reply",
    [
        create_frame(b"\xff\xfe"),
        create_frame(b"[" * 50_000),
        create_frame(b"{}", used=float("nan")),
        create_report(calls=[1]),
        create_report(calls=["tools.a"]),
        create_report(timers=[1]),
        create_report(timers=[1, "soon"]),
        create_report(output="text"),
        create_report(output=["", -5, None]),
        create_report(result={"text": 1}),
        create_report(result=DONE | {"error": {"type": "E", "message": ["", 0, ""], "frames": [[1]]}}),
        create_report("[]", calls=["tools.a"], result=DONE),
    ],
    ids=range(12),
)
def test_malformed_reply_is_a_crash(answer_with, reply):
    assert answer_with(reply).error.type == "WorkerCrashed"


def test_well_formed_reply_is_taken(answer_with):
    assert answer_with(create_report(result=DONE)).reply == "<result>1</result>"


def test_reply_past_the_limit_is_not_read(answer_with):
    assert answer_with(create_frame(b"", size=2**60)).error.type == "OutOfMemory"


def test_reply_that_never_ends_is_a_timeout(answer_with):
    assert answer_with(create_frame(b"short", size=100), wall_timeout=0.05).error.type == "Timeout"


def test_host_enforces_the_allowlist_and_the_budget(answer_with):
    created = []
    names = ["writeFile", "tools.other", "tools.a", "tools.a", "tools.a"]
    tools = {"a": lambda: created.append(1)}
    answer_with(create_report(*["[]"] * 5, calls=names), wall_timeout=0.4, tools=tools, max_ptc_calls=2)
    assert created == [1, 1]


def test_host_bounds_the_reply(answer_with):
    result = answer_with(create_report(output=["x" * 9000, 0, "y" * 9000], result=DONE | {"notes": ["z" * 900] * 50}))
    assert len(result.reply) < 20_000
