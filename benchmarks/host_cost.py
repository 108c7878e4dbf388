"""What the worst cells cost the host, under a 64 MiB limit. Each runs in an agent on SQLite, in a new process."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from rows import format_amount, format_bounded_amount, print_table

HEADER = ["One cell, `memory_limit` 64 MiB", "Calls that ran", "The host's peak grew", "Longest stall", "Stored"]
MEMORY_LIMIT = 64 * 2**20
FAN_OUT = "(await Promise.allSettled(Array.from({{length: 256}}, async (_, n) => (await {}).length))).length"
CELLS = {
    "256 different results of 2 MB, at once": FAN_OUT.format("tools.fetch({n})"),
    "256 equal results of 2 MB, at once": FAN_OUT.format("tools.fetch({n: 0})"),
    "256 writes of 5 MB": "for (let n = 256; n--; ) await writeFile(`/${n}`, `${n} `.padEnd(5e6, 'x')).catch(() => 0)",
}


def _get_peak_memory() -> int:
    """Not `ru_maxrss`, which starts from the parent's."""
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


async def measure_cost(code: str, database: Path) -> list[float]:
    from harness import OURS, Agent, make_tool
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    same = os.urandom(10**6).hex()

    def fetch(n: int) -> str:
        return os.urandom(10**6).hex() if n else same[:-1] + "."

    stall = 0.0

    async def watch() -> None:
        nonlocal stall
        while True:
            before = time.perf_counter()
            await asyncio.sleep(0.001)
            stall = max(stall, time.perf_counter() - before)

    async with AsyncSqliteSaver.from_conn_string(str(database)) as saver:
        agent = Agent(OURS, tools=[make_tool("fetch", fetch, "invoke")], checkpointer=saver, memory_limit=MEMORY_LIMIT)
        await agent.start_conversation().arun_turn("(await tools.fetch({n: 1})).length")
        before = _get_peak_memory()
        watching = asyncio.create_task(watch())
        await agent.start_conversation("costly").arun_turn(code, "")
        watching.cancel()
        grown = _get_peak_memory() - before
        state = await agent.graph.aget_state({"configurable": {"thread_id": "costly"}})
    return [sum(state.values["messages"][-2].artifact["calls"].values()), grown, stall, database.stat().st_size]


def measure_rows() -> Iterator[list[str]]:
    for work, code in CELLS.items():
        calls, grown, stall, stored = json.loads(subprocess.check_output([sys.executable, __file__, code]))
        peak_growth = format_bounded_amount(grown, 4 * MEMORY_LIMIT, "B")
        yield [work, str(calls), peak_growth, format_bounded_amount(stall, 0.1), format_amount(stored, "B")]


if __name__ == "__main__":
    if sys.argv[1:]:
        with tempfile.TemporaryDirectory() as directory:
            print(json.dumps(asyncio.run(measure_cost(sys.argv[1], Path(directory, "threads.db")))))
    else:
        print_table(HEADER, measure_rows())
