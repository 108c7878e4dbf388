"""What it costs to store each call as it ends. PostgreSQL is measured when JSREPL_TEST_POSTGRES names a server."""

import contextlib
import os
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import INTERFACES, OURS, Agent, make_tool, run_async
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from rows import format_amount, format_difference, iterate_rounds, print_table
from stores import describe_postgres
from turns import AT_ONCE, IN_SEQUENCE, double

HEADER = ["Checkpointer", "A call in sequence", "Of that, for storing it", "A call in `Promise.all`", "Of that"]
_CALL_COUNT = 200


@contextlib.contextmanager
def _open_saver(blocking: Any, awaitable: Any, address: str, interface: str) -> Iterator[Any]:
    if interface == "invoke":
        with blocking.from_conn_string(address) as saver:
            saver.setup()
            yield saver
        return
    stack = contextlib.AsyncExitStack()
    saver = run_async(stack.enter_async_context(awaitable.from_conn_string(address)))
    try:
        run_async(saver.setup())
        yield saver
    finally:
        run_async(stack.aclose())


def _measure_row(name: str, interface: str, saver: Any) -> list[str]:
    """The cost of storing is that over the same agent with no checkpointer, which saves no drafts."""
    tools = [make_tool("double", double, interface)]
    stored, unstored = (Agent(OURS, interface, tools=tools, checkpointer=saver) for _ in range(2))
    unstored.graph.checkpointer = None

    def measure_per_call(agent: Agent, code: str) -> float:
        return (
            agent.start_conversation().run_turn(code, ">39800<") - agent.start_conversation().run_turn("0")
        ) / _CALL_COUNT

    cells = [f"{name}, `{interface}`"]
    for agent in (stored, unstored):
        agent.start_conversation().run_turn("await tools.double({n: 1})")
    for code in (IN_SEQUENCE, AT_ONCE):
        pairs = [(measure_per_call(stored, code), measure_per_call(unstored, code)) for _ in iterate_rounds(7, 1.2)]
        cells.append(format_amount(statistics.median(complete for complete, _ in pairs)))
        cells.append(format_difference(statistics.median(complete - bare for complete, bare in pairs)))
    return cells


def measure_rows() -> Iterator[list[str]]:
    for interface in INTERFACES:
        yield _measure_row("In memory", interface, InMemorySaver())
        with (
            tempfile.TemporaryDirectory() as directory,
            _open_saver(SqliteSaver, AsyncSqliteSaver, str(Path(directory, "threads.db")), interface) as saver,
        ):
            yield _measure_row("SQLite", interface, saver)
        if address := os.environ.get("JSREPL_TEST_POSTGRES"):
            with _open_saver(PostgresSaver, AsyncPostgresSaver, address, interface) as saver:
                yield _measure_row(describe_postgres(address), interface, saver)


if __name__ == "__main__":
    print_table(HEADER, measure_rows())
