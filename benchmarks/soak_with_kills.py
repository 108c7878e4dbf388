"""Makes payments through each durable front end while its process is killed at random, and checks every payment.

Usage: uv run benchmarks/soak_with_kills.py [--only agent session gateway] [--turns 100] [--conversations 5]
"""

import argparse
import collections
import contextlib
import itertools
import json
import os
import random
import signal
import sys
import tempfile
import time
import traceback
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from harness import OURS, Agent
from langchain.tools import ToolRuntime, tool
from langgraph.checkpoint.sqlite import SqliteSaver
from mcp_peers import JsonRpcClient, write_config
from rows import print_table

from jsrepl import ReplSession, cli, get_current_call

HEADER = ["Front end", "Cells", "Kills", "Payments", "Repeated in flight", "Of those, with a new id or key", "Faults"]
STEP_COUNT = 4
# The longest life of a process, in seconds. Raise it on a busy machine, where a process may be killed before any work.
MAX_LIFETIME = float(os.environ.get("JSREPL_SOAK_LIFETIME", "1.2"))
# Code that runs between two payments. Only an agent has the functions that the later entries call.
EXTRAS = [
    "",
    "new Date().toLocaleString('en-GB', { timeZone: 'Europe/London' })",
    "(await jsrepl.search('pay'))[0].name.length",
]
AGENT_EXTRAS = [
    *EXTRAS,
    "await writeFile('/d.csv', 'n;m\\n1;2'); (await readRows('/d.csv'))[0].m.length",
    "await writeFile('/l.ts', 'export const n: number = 1'); (await import('/l.ts')).n.toFixed()",
    "await task({ description: 'wait 0', subagentType: 'general-purpose' })",
]
# The stored session's reviewer approves step 2 and rejects step -1, which must therefore never be paid.
SESSION_EXTRAS = [*EXTRAS, "await tools.pay({ conversation: 0, turn: 0, step: -1, key: '' }).catch(() => 0)"]


class Payment(NamedTuple):
    """One line of the payment log. `call_id` is None behind the gateway, which sends no id to a server."""

    pid: int
    conversation: int
    turn: int
    step: int
    key: str
    call_id: str | None = None


def create_cell(conversation: int, turn: int, extras: list[str], function: str = "tools.pay") -> str:
    """Returns a cell that makes the payments of `turn`. Its value is the number of payments in the conversation."""
    return f"""globalThis.add ??= ((paid) => (id, count) => (count && paid.add(id), paid.size))(new Set());
        for (let step = 0; step < {STEP_COUNT}; step++) {{
          const key = crypto.randomUUID() + Date.now();
          add(`{turn}.${{step}}`, await {function}({{ conversation: {conversation}, turn: {turn}, step, key }}));
          if (step == 1) {{ {extras[turn % len(extras)]} }}
        }}
        add()"""


def format_expected_reply(turn: int) -> str:
    return f"<result>{STEP_COUNT * (turn + 1)}</result>"


def check_replies(replies: list[str]) -> None:
    assert replies == [*map(format_expected_reply, range(len(replies)))], replies[-2:]


def log_payment(directory: Path, call_id: str | None, **arguments: object) -> int:
    with open(directory / "payments", "a") as log:
        log.write(json.dumps({"pid": os.getpid(), "call_id": call_id, **arguments}) + "\n")
    time.sleep(0.002)
    return 1


def run_agent_host(directory: Path, turn_count: int, conversation_count: int) -> None:
    """Continues each thread from its last checkpoint."""

    @tool
    def pay(conversation: int, turn: int, step: int, key: str, runtime: ToolRuntime) -> int:
        """Pays."""
        return log_payment(directory, runtime.tool_call_id, conversation=conversation, turn=turn, step=step, key=key)

    with SqliteSaver.from_conn_string(str(directory / "threads.db")) as saver:
        graph = Agent(OURS, "invoke", tools=[pay], checkpointer=saver).graph
        for conversation in range(conversation_count):
            config = {"configurable": {"thread_id": str(conversation)}}
            while True:
                state = graph.get_state(config)
                replies = [message.text for message in state.values.get("messages", ()) if message.type == "tool"]
                check_replies(replies)
                if len(replies) == turn_count and not state.tasks:
                    break
                code = create_cell(conversation, len(replies), AGENT_EXTRAS)
                message = {"role": "user", "content": code, "id": uuid.uuid4().hex}
                graph.invoke(None if state.tasks else {"messages": [message]}, config, durability="sync")


def run_session_host(directory: Path, turn_count: int, conversation_count: int) -> None:
    """Continues each stored session, and decides its pending calls."""

    def pay(conversation: int, turn: int, step: int, key: str) -> int:
        """Pays."""
        return log_payment(directory, get_current_call().id, conversation=conversation, turn=turn, step=step, key=key)

    for conversation in range(conversation_count):
        with ReplSession(
            tools=[pay],
            needs_approval=lambda call: call.args["step"] in (2, -1),
            store=directory / "sessions.db",
            session_id=str(conversation),
        ) as session:
            replies = [cell.reply for cell in session.list_cells()]
            while len(replies) < turn_count:
                if session.has_unfinished_cell():
                    decisions = {call.id: call.args["step"] == 2 for call in session.get_pending_calls()}
                    result = session.resume_cell(decisions)
                else:
                    result = session.eval(create_cell(conversation, len(replies), SESSION_EXTRAS))
                if not result.pending_calls:
                    replies.append(result.reply)
            check_replies(replies)


def fork_with_timer(run: Callable[[], object], generator: random.Random) -> int:
    """Calls `run` in a child process that SIGALRM kills at a random time, with no cleanup. Returns the child's pid."""
    seconds = generator.uniform(0.2, MAX_LIFETIME)
    if pid := os.fork():
        return pid
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        run()
    except SystemExit as error:
        os._exit(bool(error.code))
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def wait_for_kill(pid: int) -> bool:
    """Returns whether the timer killed the child. Raises RuntimeError if it failed."""
    exit_code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if exit_code not in (0, -signal.SIGALRM):
        raise RuntimeError(f"The host exited with code {exit_code}.")
    return exit_code != 0


def soak_host(run_host: Callable[[Path, int, int], None], directory: Path, *counts: int) -> int:
    """Restarts `run_host` until it completes, and returns the number of kills."""
    generator = random.Random(7)
    Agent(OURS)  # Building an agent imports more modules, which each host then inherits.
    run = partial(run_host, directory, *counts)
    return next(count for count in itertools.count() if not wait_for_kill(fork_with_timer(run, generator)))


@contextlib.contextmanager
def fork_gateway(arguments: list[str], generator: random.Random, kills: list[bool]) -> Iterator[JsonRpcClient]:
    """Yields a client of a forked `jsrepl mcp`. Suppresses the error of its death, and appends that to `kills`."""
    (request_reader, request_writer), (reply_reader, reply_writer) = os.pipe(), os.pipe()

    def serve() -> None:
        os.dup2(request_reader, 0)
        os.dup2(reply_writer, 1)
        for descriptor in (request_reader, request_writer, reply_reader, reply_writer):
            os.close(descriptor)
        sys.stdin, sys.stdout = os.fdopen(0, closefd=False), os.fdopen(1, "w", closefd=False)
        sys.argv[1:] = ["mcp", *arguments]
        cli.main()

    pid = fork_with_timer(serve, generator)
    os.close(request_reader)
    os.close(reply_writer)
    with (
        contextlib.suppress(EOFError, BrokenPipeError),
        open(request_writer, "wb", buffering=0) as requests,
        open(reply_reader, "rb") as replies,
    ):
        yield JsonRpcClient(requests, replies)
    kills.append(wait_for_kill(pid))


def soak_gateway(directory: Path, turn_count: int, conversation_count: int) -> int:
    """Acts as a client that resends a cell with `reuse_calls` if it got no reply. Returns the number of kills."""
    import jsrepl.cli.mcp.server  # noqa: F401 (each gateway inherits the import)

    generator, kills = random.Random(7), []
    config = write_config(directory, "--payments", str(directory / "payments"))
    for conversation in range(conversation_count):
        arguments = ["--config", config, "--state", str(directory / f"{conversation}.db"), "--yes"]
        turn, is_resent = 0, False
        while turn < turn_count:
            with fork_gateway(arguments, generator, kills) as client:
                client.initialize()
                while turn < turn_count:
                    reuse_calls, is_resent = is_resent or None, True
                    reply = client.run_cell(create_cell(conversation, turn, EXTRAS, "tools.sPay"), reuse_calls)
                    assert format_expected_reply(turn) in reply, reply
                    turn, is_resent = turn + 1, False
    return sum(kills)


def audit_payments(payments: list[Payment], turn_count: int, conversation_count: int) -> tuple[int, int, list[str]]:
    """Returns the number of in-flight repeats, how many of them changed id or key, and a description of each fault."""
    repeat_count = changed_count = 0
    counts: collections.Counter[tuple[int, ...]] = collections.Counter()
    for previous, payment in itertools.pairwise([None, *payments]):
        # Only the last payment of a killed process may be repeated, as the first payment of the next.
        if previous and previous[1:4] == payment[1:4] and previous.pid != payment.pid:
            repeat_count += 1
            changed_count += previous[4:] != payment[4:]
        else:
            counts[payment[1:4]] += 1
    expected = {*itertools.product(range(conversation_count), range(turn_count), range(STEP_COUNT))}
    faults = [
        f"(conversation, turn, step) {key} was paid {counts[key]} times"
        for key in sorted(expected | counts.keys())
        if counts[key] != (key in expected)
    ]
    return repeat_count, changed_count, faults


FRONT_ENDS = {
    "agent": ("An agent on SQLite", partial(soak_host, run_agent_host)),
    "session": ("`ReplSession(store=…)`, with approvals", partial(soak_host, run_session_host)),
    "gateway": ("`jsrepl mcp --state`", soak_gateway),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=FRONT_ENDS, default=FRONT_ENDS)
    parser.add_argument("--turns", type=int, default=100)
    parser.add_argument("--conversations", type=int, default=5)
    options = parser.parse_args()
    counts, failures = (options.turns, options.conversations), []

    def measure_row(title: str, soak: Callable[..., int]) -> list[str]:
        with tempfile.TemporaryDirectory() as directory:
            kill_count = soak(Path(directory), *counts)
            payments = [Payment(**json.loads(line)) for line in Path(directory, "payments").read_text().splitlines()]
        repeat_count, changed_count, faults = audit_payments(payments, *counts)
        failures.extend(f"{title}: {fault}" for fault in faults)
        if changed_count:
            failures.append(f"{title}: {changed_count} in-flight payments were repeated with a new id or key")
        figures = counts[0] * counts[1], kill_count, len(payments), repeat_count, changed_count, len(faults)
        return [title, *(f"{figure:,}" for figure in figures)]

    print_table(HEADER, (measure_row(*FRONT_ENDS[name]) for name in options.only))
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
