"""Times the pydantic-ai adapter and Pydantic's CodeMode on Monty, each in a real agent with a scripted model."""

import asyncio
import statistics
import uuid
from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic_ai import Agent, ModelResponse, RunContext, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai_harness import CodeMode
from rows import format_amount, iterate_rounds, print_table, scale_count, time_checked

from jsrepl.adapters.pydantic_ai import CodeInterpreter

HEADER = ["A pydantic-ai run", "CodeMode: median, mean", "jsrepl: median, mean", "Ratio of medians", "Ratio of means"]
CALL_COUNT, ROW_COUNT = scale_count(200), scale_count(50_000)
ORDERS = [{"id": n, "name": f"row {n}", "score": n % 97, "open": n % 2 == 0} for n in range(ROW_COUNT)]


class Workload(NamedTuple):
    """Each pair is in Python, then in TypeScript. With `setup`, all runs are in one conversation that began with it."""

    title: str
    cells: tuple[str, str]
    expected: int
    setup: tuple[str, str] | None = None


LOAD_ROWS = "rows = await orders()\nlen(rows)", "const rows = await tools.orders(); rows.length"
WORKLOADS = [
    Workload("First cell of a conversation", ("1200 + 34", "1200 + 34"), 1234),
    Workload("A cell in a later run", ("n + 34", "n + 34"), 1234, ("n = 1200", "const n = 1200")),
    Workload(
        "200 calls in sequence",
        (
            f"total = 0\nfor i in range({CALL_COUNT}):\n    total += await double(n=i)\ntotal",
            f"let total = 0; for (let n = 0; n < {CALL_COUNT}; n++) total += await tools.double({{ n }}); total",
        ),
        CALL_COUNT * (CALL_COUNT - 1),
    ),
    Workload(
        "200 concurrent calls",
        (
            f"import asyncio\nsum(await asyncio.gather(*[double(n=i) for i in range({CALL_COUNT})]))",
            f"""const all = await Promise.all(Array.from({{ length: {CALL_COUNT} }}, (_, n) => tools.double({{ n }})));
            all.reduce((sum, result) => sum + result)""",
        ),
        CALL_COUNT * (CALL_COUNT - 1),
    ),
    Workload("A result of 50,000 rows", LOAD_ROWS, ROW_COUNT),
    Workload("A later run with those rows held", ("len(rows)", "rows.length"), ROW_COUNT, LOAD_ROWS),
]


async def double(n: int) -> int:
    """Doubles a number."""
    return 2 * n


async def orders() -> list[dict[str, Any]]:
    """Lists the orders."""
    return ORDERS


class MemoryReplStore:
    """Keeps CodeMode's variables between the runs of a conversation, as `CodeInterpreter` does by default."""

    def __init__(self) -> None:
        self._states: dict[str | None, bytes | None] = {}

    async def load(self, ctx: RunContext[Any]) -> bytes | None:
        return self._states.get(ctx.conversation_id)

    async def save(self, ctx: RunContext[Any], state: bytes | None) -> None:
        self._states[ctx.conversation_id] = state


def create_agent(tool_name: str, capability: Any) -> Agent:
    """Returns an agent whose model sends the prompt as a cell, and then outputs the cell's reply."""

    async def respond(messages: list[Any], _: object) -> ModelResponse:
        parts = [part for message in messages for part in message.parts]
        if replies := [part for part in parts if part.part_kind in ("tool-return", "retry-prompt")]:
            return ModelResponse([TextPart(str(replies[0].content))])
        code = next(part.content for part in parts if part.part_kind == "user-prompt")
        return ModelResponse([ToolCallPart(tool_name, {"code": code})])

    return Agent(FunctionModel(respond), tools=[double, orders], capabilities=[capability])


def _measure_row(workload: Workload, runner: asyncio.Runner) -> list[str]:
    # CodeMode's store saves the REPL after every run, so it is on only where a later run needs the variables.
    code_mode = CodeMode(max_tool_calls=256, repl_store=workload.setup and MemoryReplStore())
    agents = create_agent("run_code", code_mode), create_agent("js_eval", CodeInterpreter(ptc=True, code_only=True))

    def time_run(agent: Agent, code: str, expected: object) -> float:
        conversation_id = "ongoing" if workload.setup else uuid.uuid4().hex
        run = agent.run(code, conversation_id=conversation_id)
        return time_checked(lambda: runner.run(run).output, str(expected))

    for agent, code in zip(agents, workload.setup or ("0", "0"), strict=True):
        time_run(agent, code, "")
    rounds = [
        [time_run(agent, code, workload.expected) for agent, code in zip(agents, workload.cells, strict=True)]
        for _ in iterate_rounds(41, 2.5)
    ]
    peer, own = ([statistics.median(samples), statistics.mean(samples)] for samples in zip(*rounds, strict=True))
    return [
        workload.title,
        *(", ".join(map(format_amount, averages)) for averages in (peer, own)),
        *(f"{own_seconds / peer_seconds:.2f}x" for own_seconds, peer_seconds in zip(own, peer, strict=True)),
    ]


def measure_rows() -> Iterator[list[str]]:
    with asyncio.Runner() as runner:
        for workload in WORKLOADS:
            yield _measure_row(workload, runner)


if __name__ == "__main__":
    print_table(HEADER, measure_rows())
