"""A two-stage subagent pipeline with uneven latencies.

Each item goes through two subagents, and its second stage may start as soon as its own first has ended. An interpreter
that waits for a whole batch takes as long as the slowest first stage plus the slowest second.
"""

import json
import random
import statistics
from collections.abc import Iterator

from harness import OURS, PEER, Agent
from langchain.agents.middleware import ToolCallLimitMiddleware
from rows import format_amount, print_table, scale_count

HEADER = ["Pipeline of 20 items", "Time", "Over the ideal"]
ITEMS = 20
CELL = """
const wait = seconds => task({description: `wait ${seconds}`, subagentType: "general-purpose"});
(await Promise.all(%s.map(async ([first, second]) => [await wait(first), await wait(second)]))).flat().join()
"""


def _measure_seconds(agent: Agent, latencies: list[list[float]]) -> float:
    return agent.start_conversation().run_turn(CELL % json.dumps(latencies), ",".join(["ok"] * 2 * len(latencies)))


def measure_rows() -> Iterator[list[str]]:
    generator = random.Random(1)
    first, second = (
        sorted(round(min(generator.lognormvariate(-1.2, 1), 2), 3) for _ in range(ITEMS)) for _ in range(2)
    )
    # Items that are slow in one stage are quick in the other, which is where waiting for a batch costs most.
    latencies = [list(pair) for pair in zip(first, reversed(second), strict=True)]
    ideal = max(map(sum, latencies))
    agents = {
        "jsrepl": Agent(OURS),
        "jsrepl, through an `after_model` hook": Agent(OURS, middleware=[ToolCallLimitMiddleware(run_limit=10**6)]),
        "langchain-quickjs": Agent(PEER, timeout=120.0),
    }
    for agent in agents.values():
        _measure_seconds(agent, [[0, 0]])
    # Interleaved, so that a busy moment costs all contenders alike.
    runs = [[_measure_seconds(agent, latencies) for agent in agents.values()] for _ in range(scale_count(3))]
    times = {
        "The ideal, calculated: the slowest item": ideal,
        "Waiting for each batch, calculated": max(first) + max(second),
        **dict(zip(agents, map(statistics.median, zip(*runs, strict=True)), strict=True)),
    }
    for name, seconds in times.items():
        yield [name, f"{seconds:.2f} s", format_amount(seconds - ideal) if seconds > ideal else ""]


if __name__ == "__main__":
    print_table(HEADER, measure_rows())
