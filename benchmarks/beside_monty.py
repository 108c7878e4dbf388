"""Times `ReplSession` and pydantic-monty on the same work, interleaved. restoring.py times restores.

python benchmarks/beside_monty.py [session] [cell] [calls] [rows]
"""

import itertools
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from pydantic_monty import Monty
from rows import format_amount, format_upper_bound, print_table, scale_count, time_checked

from jsrepl import ReplSession

HEADER = ["Work", "Monty: median, mean", "jsrepl: median, mean", "Ratio of medians", "Ratio of means", "Target"]
ORDERS = [{"id": n, "name": f"row {n}", "score": n * 37 % 9973, "open": n % 2 == 0} for n in range(50_000)]
type Work = Callable[[], object]
type Durations = tuple[list[float], list[float]]  # Monty's, then jsrepl's.


def double(n: int) -> int:
    return 2 * n


def get_orders():
    return ORDERS


TOOLS = {"double": double, "orders": get_orders}


def _time_interleaved(
    peer_work: Work, own_work: Work, expected: str, round_count: int, batch_size: int = 1, delay: float = 0
) -> Durations:
    """Runs `batch_size` rounds of each side in turn, and sleeps for `delay` seconds before each round."""
    durations: Durations = [], []
    for _ in range(scale_count(round_count // batch_size)):
        for work, samples in zip((peer_work, own_work), durations, strict=True):
            for _ in range(batch_size):
                if delay:
                    time.sleep(delay)
                samples.append(time_checked(work, expected))
    return durations


def format_row(work: str, durations: Durations, max_ratio: float | None) -> list[str]:
    """Formats one comparison. `max_ratio` is met only if both the medians and the means meet it."""
    peer, own = ([statistics.median(samples), statistics.mean(samples)] for samples in durations)
    ratios = [own_seconds / peer_seconds for own_seconds, peer_seconds in zip(own, peer, strict=True)]
    return [
        work,
        *(", ".join(map(format_amount, averages)) for averages in (peer, own)),
        *(f"{ratio:.2f}x" for ratio in ratios),
        format_upper_bound(max(ratios), max_ratio),
    ]


def measure_new_session() -> Iterator[list[str]]:
    # By default, Monty reuses one process for 1,000 sessions.
    with Monty(max_checkouts_per_worker=1, pre_warm=1) as pool:

        def start_monty() -> object:
            with pool.checkout() as session:
                return session.feed_run("1200 + 34")

        def start_jsrepl() -> object:
            with ReplSession() as session:
                return session.eval("1200 + 34").text

        start_jsrepl()  # Starts the fork server, as entering `Monty` starts its pool.
        time_both = partial(_time_interleaved, start_monty, start_jsrepl, "1234")
        yield format_row("New session and first cell, in a fresh process, 50 ms apart", time_both(40, delay=0.05), 1)
        yield format_row("The same, back to back", time_both(150, batch_size=50), 1)


def measure_small_cell() -> Iterator[list[str]]:
    with Monty() as pool, pool.checkout() as monty, ReplSession(tools=TOOLS) as session:
        monty.feed_run("n = 1234")
        session.eval("const n = 1234")
        # Each cell has a different source, as a model's cells do.
        counter = itertools.count()
        durations = _time_interleaved(
            lambda: monty.feed_run(f"n + {next(counter)} * 0"),
            lambda: session.eval(f"n + {next(counter)} * 0").text,
            "1234",
            3000,
            batch_size=100,
        )
    yield format_row("A small cell in a warm session", durations, 5)


def measure_calls() -> Iterator[list[str]]:
    python = "total = 0\nfor i in range(1000):\n    total += double(n=i)\ntotal"
    typescript = "let total = 0; for (let i = 0; i < 1000; i++) total += await tools.double({n: i}); total"
    with (
        Monty() as pool,
        pool.checkout(limits={"max_suspensions": 10**9}) as monty,
        ReplSession(tools=TOOLS, max_ptc_calls=None) as session,
    ):
        durations = _time_interleaved(
            lambda: monty.feed_run(python, external_lookup=TOOLS), lambda: session.eval(typescript).text, "999000", 11
        )
    yield format_row("1,000 calls in sequence", durations, 3)


def measure_large_result() -> Iterator[list[str]]:
    with Monty() as pool:

        def load_in_monty() -> object:
            with pool.checkout() as session:
                return session.feed_run("rows = orders()\nlen(rows)", external_lookup=TOOLS)

        def load_in_jsrepl() -> object:
            with ReplSession(tools=TOOLS) as session:
                return session.eval("const rows = await tools.orders(); rows.length").text

        durations = _time_interleaved(load_in_monty, load_in_jsrepl, "50000", 11, delay=0.1)
    yield format_row("A result of 50,000 rows", durations, 0.5)


MEASUREMENTS = {
    "session": measure_new_session,
    "cell": measure_small_cell,
    "calls": measure_calls,
    "rows": measure_large_result,
}


def measure_rows(names: Sequence[str] = ()) -> Iterator[list[str]]:
    for name in names or MEASUREMENTS:
        yield from MEASUREMENTS[name]()


if __name__ == "__main__":
    print_table(HEADER, measure_rows(sys.argv[1:]))
