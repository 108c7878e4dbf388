"""What a turn costs over the same turn with a tool that does nothing, in a process that is already warm."""

import gc
import math
import statistics
import tempfile
from collections.abc import Iterator, Mapping

from harness import BASELINE, CONTENDERS, INTERFACES, OURS, PEER, Agent, Conversation, make_tool
from langgraph.checkpoint.sqlite import SqliteSaver
from rows import COMPARISON_COLUMNS, Row, iterate_rounds, print_table, scale_count

HEADER = ["A turn in a warm process", *COMPARISON_COLUMNS]
HOLD = """
const rows = Array.from({length: 50000}, (_, id) => ({id, name: `row ${id}`, score: id % 97, open: id % 2 === 0}));
rows.length
"""
IN_SEQUENCE = "let sum = 0; for (let n = 0; n < 200; n++) sum += Number(await tools.double({n})); sum"
AT_ONCE = """
(await Promise.all(Array.from({length: 200}, (_, n) => tools.double({n})))).reduce((sum, each) => sum + Number(each), 0)
"""
ROWS = "Array.from({length: 1500}, (_, id) => ({id, name: `row ${id}`, score: id % 97, tags: ['a', 'b']}))"
LOGS = "for (let n = 0; n < 1000; n++) console.log('line', n); 'logged'"
_BLOCK_COUNT, _BLOCK_SECONDS = 3, 0.5


def double(n: int) -> int:
    return 2 * n


def _compare(
    agents: Mapping[str, Agent], code: str, expect: str, rounds: int, after: str | None
) -> tuple[float, float]:
    """Medians, ours and the peer's. Each turn is the first of its conversation, or comes in one that ran `after`."""

    def iterate_conversations(agent: Agent) -> Iterator[Conversation]:
        while after is None:
            yield agent.start_conversation()
        ongoing = agent.start_conversation()
        ongoing.run_turn(after)
        while True:
            yield ongoing

    def iterate_added_times(contender: str) -> Iterator[float]:
        # In pairs, so that both have a history of the same length, and a busy moment costs them alike.
        for idle, busy in zip(*(iterate_conversations(agents[name]) for name in (BASELINE, contender)), strict=True):
            yield -idle.run_turn(code) + busy.run_turn(code, expect)

    gc.collect()
    sources = {contender: iterate_added_times(contender) for contender in (OURS, PEER)}
    samples: dict[str, list[float]] = {OURS: [], PEER: []}
    # The contenders alternate in blocks, so that a drift in the machine's speed affects both.
    for _ in range(scale_count(_BLOCK_COUNT)):
        for contender, taken in samples.items():
            if sum(taken) < _BLOCK_COUNT * _BLOCK_SECONDS:
                block = iterate_rounds(math.ceil(rounds / _BLOCK_COUNT), _BLOCK_SECONDS)
                taken.extend(next(sources[contender]) for _ in block)
    return statistics.median(samples[OURS]), statistics.median(samples[PEER])


def measure_rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as directory, SqliteSaver.from_conn_string(f"{directory}/threads.db") as sqlite:
        yield from _measure_turn_rows([*((interface, None) for interface in INTERFACES), ("invoke", sqlite)])
    yield _measure_checkpoint_row()


def _measure_turn_rows(setups: list[tuple[str, SqliteSaver | None]]) -> Iterator[Row]:
    for interface, saver in setups:
        tools = [make_tool("double", double, interface)]
        agents = {contender: Agent(contender, interface, tools=tools, checkpointer=saver) for contender in CONTENDERS}
        for agent in agents.values():
            agent.start_conversation().run_turn(IN_SEQUENCE)
        cases = [
            ("First cell of a conversation", 8, "1 + 1", ">2<", 61, None),
            ("A cell in a later turn", 40, "n + 1", ">2<", 31, "const n = 1"),
            ("A later turn with 50,000 objects held", 100, "rows[49999].id", ">49999<", 21, HOLD),
            ("200 tool calls in sequence", 3, IN_SEQUENCE, ">39800<", 11, None),
            ("200 tool calls in `Promise.all`", 3, AT_ONCE, ">39800<", 11, None),
            ("Returning 1,500 rows", 100, ROWS, "row 1", 21, None),
            ("1,000 `console.log` calls", 40, LOGS, "line 1", 21, None),
        ]
        for work, target, code, expect, rounds, after in cases:
            title = f"{work}, `{interface}` on SQLite" if saver else f"{work}, `{interface}`"
            yield Row(title, *_compare(agents, code, expect, rounds, after), target)


def _measure_checkpoint_row() -> Row:
    def count_stored_bytes(contender: str) -> int:
        agent = Agent(contender)
        agent.start_conversation().run_turn("1 + 1")
        return _count_bytes([agent.checkpointer.storage, agent.checkpointer.writes, agent.checkpointer.blobs])

    baseline = count_stored_bytes(BASELINE)
    own, peer = (count_stored_bytes(contender) - baseline for contender in (OURS, PEER))
    return Row("Checkpoints after `1 + 1`", own, peer, None, "B", limit=2000)


def _count_bytes(value: object) -> int:
    if isinstance(value, dict | list | tuple):
        return sum(map(_count_bytes, value.values() if isinstance(value, dict) else value))
    return len(value) if isinstance(value, bytes) else 0


if __name__ == "__main__":
    print_table(HEADER, (row.format_cells() for row in measure_rows()))
