"""Each path at a usual size and at ten times that. Nothing should grow faster than its work."""

import contextlib
import gc
import json
import random
import statistics
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from deepagents.backends import FilesystemBackend
from growth import OpenedSampler, OpenSampler, Sampler, measure_growth
from harness import BASELINE, OURS, PEER, Agent, make_tool, time_call
from langchain.agents.middleware import ToolCallLimitMiddleware
from rows import format_amount, format_difference, format_growth, iterate_rounds, print_table, scale_count
from turns import double

from jsrepl.runtime import ReplSession
from jsrepl.runtime.pool import idle

HEADER = ["Path", "Usual size", "Ten times that", "Growth", "langchain-quickjs, usual size"]
HIGH_LIMITS = {"memory_limit": 2**30, "timeout": 120.0}


def _create_records(size: int) -> list[dict[str, object]]:
    """About `size` bytes of JSON that compresses as real records do."""
    generator = random.Random(size)
    words = ["".join(generator.choices("abcdefghijklmnopqrstuvwxyzé", k=7)) for _ in range(2000)]
    return [
        {
            "id": n,
            "title": " ".join(generator.choices(words, k=6)),
            "price": round(generator.random() * 500, 2),
            "open": n % 3 == 0,
        }
        for n in range(size // 108)
    ]


@contextlib.contextmanager
def _open_added_time(contender: str, code: str, expect: str, **options: object) -> Iterator[Sampler]:
    """Times a first turn, less the baseline's."""
    idle, busy = (Agent(item, **options) for item in (BASELINE, contender))
    for agent in (idle, busy):
        agent.start_conversation().run_turn("0")
    yield lambda: busy.start_conversation().run_turn(code, expect) - idle.start_conversation().run_turn(code)


def open_session_cells(count: int) -> OpenedSampler:
    def time_cells() -> float:
        with ReplSession() as session:
            session.eval("let total: number = 0")
            return time_call(lambda: [session.eval(f"total += {n}") for n in range(count)])

    return contextlib.nullcontext(time_cells)


def open_session_value(count: int) -> OpenedSampler:
    code = f"Array.from({{length: {count}}}, (_, id) => ({{id, name: `row ${{id}}`, at: id / 8}}))"

    def time_value() -> float:
        with ReplSession(**HIGH_LIMITS) as session:
            result = session.eval(code)
            return time_call(lambda: result.value)

    return contextlib.nullcontext(time_value)


def open_restore(first_cell: str, count: int) -> OpenedSampler:
    """Each cell of the history adds a row and reads a tool."""
    tools = {"double": double}
    with ReplSession(tools=tools) as session:
        session.eval(f"const seen = new Map(); {first_cell}")
        for n in range(count):
            row = f"row{n % 20}"
            session.eval(f"const {row} = {{n: await tools.double({{n: {n}}}), t: new Date()}}; seen.set({n}, {row}); 0")
        stored = session.to_json()

    def reopen() -> None:
        with ReplSession.from_json(stored, tools=tools) as session:
            assert session.eval("seen.size").text == str(count)

    return contextlib.nullcontext(partial(time_call, reopen))


@contextlib.contextmanager
def open_read_file(size: int) -> Iterator[Sampler]:
    with tempfile.TemporaryDirectory() as directory:
        text = json.dumps(_create_records(size), ensure_ascii=False)
        Path(directory, "data.json").write_text(text, encoding="utf-8")
        backend = FilesystemBackend(directory, virtual_mode=True, max_file_size_mb=100)
        code = "(await readFile('/data.json')).length"
        with _open_added_time(OURS, code, f">{len(text)}<", backend=backend, **HIGH_LIMITS) as sample:
            yield sample


@contextlib.contextmanager
def open_write_file(size: int) -> Iterator[Sampler]:
    code = f"await writeFile('/out.csv', 'née,\"a b\",12.5,true\\n'.repeat({size // 21})); 'written'"
    with tempfile.TemporaryDirectory() as directory:
        backend = FilesystemBackend(directory, virtual_mode=True)
        with _open_added_time(OURS, code, "written", backend=backend, **HIGH_LIMITS) as sample:
            yield sample


def open_large_result(contender: str, size: int) -> OpenedSampler:
    records = _create_records(size)
    tool = make_tool("search", lambda: records, "ainvoke")
    return _open_added_time(
        contender, "(await tools.search({})).length", f">{len(records)}<", tools=[tool], **HIGH_LIMITS
    )


def open_calls(contender: str, count: int, *, hooked: bool = False) -> OpenedSampler:
    code = f"let sum = 0; for (let n = 0; n < {count}; n++) sum += Number(await tools.double({{n}})); sum"
    middleware = [ToolCallLimitMiddleware(run_limit=10**6)] if hooked else []
    options = {"tools": [make_tool("double", double, "ainvoke")], "middleware": middleware, "max_ptc_calls": None}
    return _open_added_time(contender, code, f">{count * (count - 1)}<", **options, **HIGH_LIMITS)


def open_subagents(contender: str, count: int) -> OpenedSampler:
    start = "() => task({description: 'wait 0', subagentType: 'general-purpose'})"
    code = f"(await Promise.all(Array.from({{length: {count}}}, {start}))).filter(text => text === 'ok').length"
    return _open_added_time(contender, code, f">{count}<", **HIGH_LIMITS)


def open_exposed_tools(contender: str, count: int) -> OpenedSampler:
    tools = [make_tool(f"double{n}", double, "ainvoke") for n in range(count)]
    return _open_added_time(contender, "await tools.double7({n: 4})", ">8<", tools=tools)


def _pair_with_peer(open_sampler: Callable[[str, int], OpenedSampler]) -> tuple[OpenSampler, OpenSampler]:
    return partial(open_sampler, OURS), partial(open_sampler, PEER)


PATHS: list[tuple[str, int, OpenSampler, OpenSampler | None]] = [
    ("`ReplSession.eval`, 100 cells", 100, open_session_cells, None),
    ("`.value`, 10,000 rows", 10_000, open_session_value, None),
    ("Restore of 10 cells", 10, partial(open_restore, ""), None),
    ("Restore of 100 cells", 100, partial(open_restore, ""), None),
    (
        "Restore of 100 cells, with a closure",
        100,
        partial(open_restore, "const next = (n => () => ++n)(0)"),
        None,
    ),
    ("`readFile`, 5 MB", 5 * 10**6, open_read_file, None),
    ("`writeFile`, 5 MB", 5 * 10**6, open_write_file, None),
    ("A tool result of 1 MB", 10**6, *_pair_with_peer(open_large_result)),
    ("200 tool calls in sequence", 200, *_pair_with_peer(open_calls)),
    ("The same, each through an `after_model` hook", 200, partial(open_calls, OURS, hooked=True), None),
    ("`task()`, 20 at once, the subagents' own time included", 20, *_pair_with_peer(open_subagents)),
    ("A turn with 200 exposed tools", 200, *_pair_with_peer(open_exposed_tools)),
]


def _measure_peer(open_sampler: OpenSampler, size: int) -> float:
    with open_sampler(size) as sample:
        return statistics.median(sample() for _ in iterate_rounds(3, 1))


def measure_rows() -> Iterator[list[str]]:
    for work, size, open_own, open_peer in PATHS:
        size = max(10, scale_count(size))
        idle.clear()
        gc.collect()
        usual, large = measure_growth(open_own, size)
        peer = _measure_peer(open_peer, size) if open_peer else None
        beside = f"{format_amount(peer)} ({peer / usual:.1f}x)" if peer and usual > 0 else ""
        yield [work, format_difference(usual), format_difference(large), format_growth(usual, large), beside]


if __name__ == "__main__":
    print_table(HEADER, measure_rows())
