"""Restoring 50,000 rows after 20 to 40 sorts back to back: from an export, from a store, and in an agent.

Needs the `bench` dependency group. The agent's model answers at once, so nothing is compacted between cells. One more
history has a pause after each cell, as a real model's has.
"""

import statistics
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from harness import CellModel, make_tool, time_call
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from pydantic_monty import Monty
from rows import format_amount, format_upper_bound, print_table, scale_count

from jsrepl import ReplSession
from jsrepl.middleware import CodeInterpreterMiddleware
from jsrepl.runtime.journal import background, compaction
from jsrepl.runtime.journal.records import JOURNAL
from jsrepl.runtime.operations.driver import Operation
from jsrepl.runtime.pool import idle
from jsrepl.runtime.session.stores.stored_state import create_state

HEADER = ["Work", "Compared with", "Median", "Mean", "Worst", "Ratio", "Target"]
CELL_COUNTS = [scale_count(count) for count in (20, 30, 40)]
ROWS = [
    {"id": n, "name": f"customer {n * 7919 % 100003}", "city": f"city {n * 31 % 211}", "score": n * 37 % 9973}
    | {"paid": n % 3 > 0}
    for n in range(scale_count(50_000))
]
LOAD = "const rows = await tools.load(); 0"
PAUSE_SECONDS = scale_count(100) / 100
PROBE = "rows[rows.length >> 1].id"


class History(NamedTuple):
    """The seconds that one history took per sort, with and without its compactions, and that restoring it took."""

    cell: float
    uncompacted_cell: float
    restore: float
    # Of the same variables, just after a compaction.
    fresh_restore: float


def load() -> list[dict[str, Any]]:
    return ROWS


def list_sorts(cell_count: int) -> list[str]:
    factors = range(2, cell_count + 2)
    return [f"rows.sort((a, b) => a.score * {factor} % 9973 - b.score * {factor} % 9973); 0" for factor in factors]


@contextmanager
def set_compaction(*, is_forced: bool) -> Iterator[None]:
    """Makes every cell compact, with time to spare, or else turns all compaction off."""
    with (
        mock.patch.object(compaction, "is_due", return_value=is_forced),
        mock.patch.object(compaction, "_compute_inline_budget", return_value=60_000),
        mock.patch.object(compaction, "_is_due_at_handoff", return_value=False),
        mock.patch.object(background, "_is_due", return_value=False),
    ):
        yield


def time_cells(work: Callable[[], object], cell_count: int) -> tuple[float, float]:
    """Returns the seconds per cell of `work`, and the same less its attempts to compact, including failed ones."""
    compact_worker, durations = compaction.compact_worker, []

    def time_compaction(*args: Any) -> Operation[Any]:
        started_at = time.perf_counter()
        compacted = yield from compact_worker(*args)
        durations.append(time.perf_counter() - started_at)
        return compacted

    with mock.patch.object(compaction, "compact_worker", time_compaction):
        seconds = time_call(work)
    return seconds / cell_count, (seconds - sum(durations)) / cell_count


def time_restore(evaluate: Callable[[str], str], expected: str, repeat_count: int = 3) -> float:
    """Returns the median seconds of a first cell in a new worker, without any compaction that the cell would add."""

    def probe() -> None:
        if (reply := evaluate(PROBE)) != expected:
            raise RuntimeError(f"The restored variables gave {reply!r}, not {expected!r}.")

    durations = []
    with set_compaction(is_forced=False):
        for _ in range(repeat_count):
            idle.clear()
            durations.append(time_call(probe))
    return statistics.median(durations)


def time_fresh_restore(evaluate: Callable[[str], str], expected: str) -> float:
    with set_compaction(is_forced=True):
        evaluate("0")
    return time_restore(evaluate, expected)


def evaluate_once(open_session: Callable[[], ReplSession], code: str) -> str:
    with open_session() as session:
        return session.eval(code).reply


def run_cells(session: ReplSession, cells: Sequence[str]) -> None:
    for code in cells:
        if error := session.eval(code).error:
            raise RuntimeError(error)


def time_monty_export(pool: Monty, cell_count: int) -> float:
    """Returns the seconds of an export and its restore."""
    with pool.checkout() as session:
        session.feed_run("rows = load()", external_lookup={"load": load})
        for factor in range(2, cell_count + 2):
            session.feed_run(f"rows.sort(key=lambda row: row['score'] * {factor} % 9973)")

        def export_and_restore() -> None:
            with pool.checkout() as restored:
                restored.load_session(session.dump())
                restored.feed_run("rows[len(rows) >> 1]['id']")

        return time_call(export_and_restore)


def time_export(cell_count: int) -> tuple[float, float]:
    """Returns the seconds of an export, and of its restore."""
    documents: list[str] = []
    with ReplSession(tools=[load]) as session:
        run_cells(session, [LOAD, *list_sorts(cell_count)])
        expected = session.eval(PROBE).reply
        export = time_call(lambda: documents.append(session.to_json()))
    return export, time_restore(partial(evaluate_once, partial(ReplSession.from_json, documents[0])), expected, 1)


def time_stored_session(directory: str, cell_count: int, unclosed_restores: list[float]) -> History:
    """Also adds to `unclosed_restores` the restore that the history would need if its process died before `close`."""
    open_session = partial(ReplSession, tools=[load], store=Path(directory, "sessions.db"), session_id=uuid.uuid4().hex)
    session, replies, unclosed_state = open_session(), [], {}

    def sort_and_close() -> None:
        with session:
            run_cells(session, list_sorts(cell_count))
            replies.append(session.eval(PROBE).reply)
            unclosed_state[JOURNAL] = [*session._state.journal]

    run_cells(session, [LOAD])
    cells = time_cells(sort_and_close, cell_count)
    evaluate = partial(evaluate_once, partial(ReplSession.from_state, unclosed_state))
    unclosed_restores.append(time_restore(evaluate, replies[0], 1))
    evaluate = partial(evaluate_once, open_session)
    return History(*cells, time_restore(evaluate, replies[0]), time_fresh_restore(evaluate, replies[0]))


def measure_paced_session(directory: str, fresh_baseline: tuple[str, float]) -> Iterator[list[str]]:
    """Times a stored session that is never closed, and the restore of what its store holds after each pause."""
    store, durations, own_durations, stored = Path(directory, "sessions.db"), [], [], []
    with ReplSession(tools=[load], store=store, session_id="paced") as session:
        run_cells(session, [LOAD])
        for code in list_sorts(scale_count(8)):
            started_at = time.perf_counter()
            result = session.eval(f"{code}; {PROBE}")
            durations.append(time.perf_counter() - started_at)
            own_durations.append(result.stats["wall_ms"] / 1000)
            time.sleep(PAUSE_SECONDS)
            (state := create_state(store, "paced")).refresh()
            stored.append((partial(ReplSession.from_state, {JOURNAL: state.journal}), result.reply))
    restores = [time_restore(partial(evaluate_once, open_session), reply, 1) for open_session, reply in stored]
    name = f"An open stored session, {PAUSE_SECONDS:g} s between cells"
    yield format_row(f"{name}: restore", restores, fresh_baseline, 3, max)
    yield format_row(f"{name}: a cell", durations, ("Its own time", statistics.mean(own_durations)), 1.25)


def measure_repeated_snapshots(directory: str) -> list[str]:
    """Returns a row for the bytes that each cell adds to a store, if it only reads the rows and is then compacted."""
    store, sizes = Path(directory, "sessions.db"), []
    queries = [f"const top = rows.filter((row) => row.score === {n}); top.length" for n in range(scale_count(5))]
    with ReplSession(tools=[load], store=store, session_id="queries") as session:
        for code in [LOAD, "0", *queries]:
            with set_compaction(is_forced=code != LOAD):
                run_cells(session, [code])
            sizes.append(sum(len(record["data"]) for record in create_state(store, "queries").read_history()))
    first, *later = [after - before for before, after in pairwise(sizes)]
    work = "A snapshot after a query of the rows: bytes added to a store"
    return format_row(work, later, ("The first snapshot", first), unit="B")


class LineModel(CellModel):
    """Sends each line of the user's message as a cell, in a message of its own."""

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        start = max(index for index, message in enumerate(messages) if message.type == "human")
        remaining = messages[start].text.splitlines()[(len(messages) - start) // 2 :]
        calls = [{"name": "js_eval", "args": {"code": code}, "id": uuid.uuid4().hex} for code in remaining[:1]]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("ok", tool_calls=calls))])


def start_conversation() -> Callable[[str], str]:
    """Returns a function that runs a turn of one cell per line, and returns the last reply. The rows are loaded."""
    middleware = CodeInterpreterMiddleware(ptc=True)
    agent = create_agent(
        LineModel(), [make_tool("load", load, "invoke")], middleware=[middleware], checkpointer=InMemorySaver()
    )

    def run_turn(cells: str) -> str:
        output = agent.invoke({"messages": [("user", cells)]}, {"configurable": {"thread_id": "1"}})
        reply: str = output["messages"][-2].text
        if not reply.startswith("<result"):
            raise RuntimeError(reply)
        return reply

    run_turn(LOAD)
    return run_turn


def time_agent(cell_count: int) -> History:
    run_turn, replies = start_conversation(), []
    cells = time_cells(lambda: replies.append(run_turn("\n".join([*list_sorts(cell_count), PROBE]))), cell_count)
    return History(*cells, time_restore(run_turn, replies[0]), time_fresh_restore(run_turn, replies[0]))


def time_turns(cell_count: int) -> tuple[float, float]:
    """Returns what `time_cells` does for an agent with one sort per turn, where any turn may end in a compaction."""
    run_turn = start_conversation()
    return time_cells(lambda: [run_turn(code) for code in list_sorts(cell_count)], cell_count)


def format_row(
    work: str,
    samples: Sequence[float],
    baseline: tuple[str, float] | None = None,
    max_ratio: float | None = None,
    summarize: Callable[[Sequence[float]], float] = statistics.mean,
    unit: str = "s",
) -> list[str]:
    """Returns a row whose ratio is `summarize(samples)` over the amount of `baseline`."""
    amounts = [format_amount(measure(samples), unit) for measure in (statistics.median, statistics.mean, max)]
    if baseline is None:
        return [work, "", *amounts, "", ""]
    ratio = summarize(samples) / baseline[1]
    ratio_text = f"{ratio:.{2 if ratio >= 0.1 else 3}f}x ({'worst' if summarize is max else 'mean'})"
    compared = f"{baseline[0]}: {format_amount(baseline[1], unit)}"
    return [work, compared, *amounts, ratio_text, format_upper_bound(ratio, max_ratio)]


def get_fresh_baseline(histories: Sequence[History]) -> tuple[str, float]:
    return "A fresh snapshot", statistics.median(history.fresh_restore for history in histories)


def format_histories(name: str, histories: Sequence[History]) -> Iterator[list[str]]:
    cells, uncompacted_cells, restores, _ = zip(*histories, strict=True)
    yield format_row(f"{name}: restore", restores, get_fresh_baseline(histories), 3, max)
    yield format_row(f"{name}: a cell", cells, ("Less compaction", statistics.mean(uncompacted_cells)), 1.25)


def measure_rows() -> Iterator[list[str]]:
    with Monty() as pool:
        monty = statistics.mean(time_monty_export(pool, count) for count in CELL_COUNTS)
    exports = [time_export(count) for count in CELL_COUNTS]
    yield format_row("Export plus restore", [sum(pair) for pair in exports], ("Monty's mean", monty), 2)
    yield format_row("Of that, the restore", [restore for _, restore in exports])
    unclosed_restores: list[float] = []
    with tempfile.TemporaryDirectory() as directory:
        histories = [time_stored_session(directory, count, unclosed_restores) for count in CELL_COUNTS]
        fresh_baseline = get_fresh_baseline(histories)
        yield from format_histories("A stored session", histories)
        yield format_row("A stored session: restore after a kill", unclosed_restores, fresh_baseline, 3, max)
        yield from measure_paced_session(directory, fresh_baseline)
        yield measure_repeated_snapshots(directory)
    yield from format_histories("An agent", [time_agent(count) for count in CELL_COUNTS])
    turn, uncompacted_turn = time_turns(CELL_COUNTS[0])
    yield format_row("An agent: a cell in a turn of its own", [turn], ("Less compaction", uncompacted_turn), 1.25)


if __name__ == "__main__":
    print_table(HEADER, measure_rows())
