"""Formats measurements as Markdown tables, and sets how often a measurement is repeated."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

# The columns of a `Row`, after the first.
COMPARISON_COLUMNS = ["langchain-quickjs", "jsrepl", "Ratio", "Target"]
IS_SMOKE_RUN = bool(os.environ.get("JSREPL_BENCH_SMOKE"))


@dataclass
class Row:
    """One comparison with langchain-quickjs. Its target is `min_ratio`, or else `limit` on our own figure."""

    work: str
    ours: float
    theirs: float
    min_ratio: float | None
    unit: str = "s"
    limit: float | None = None

    def format_cells(self) -> list[str]:
        ratio = self.theirs / self.ours if self.ours > 0 else float("inf")
        ratio_text = f"{ratio:,.{0 if ratio >= 10 else 1}f}x" if self.ours > 0 else "ours is within noise"
        target = ""
        if self.min_ratio:
            target = _mark_miss(f"{self.min_ratio:g}x", ratio < self.min_ratio)
        elif self.limit:
            target = _mark_miss(f"under {format_amount(self.limit, self.unit)}", self.ours >= self.limit)
        amounts = (format_amount(value, self.unit) for value in (self.theirs, self.ours))
        return [self.work, *amounts, ratio_text, target]


def _mark_miss(text: str, is_missed: bool) -> str:
    return f"{text}: **missed**" if is_missed else text


def format_amount(value: float, unit: str = "s") -> str:
    scales = [(1, "s"), (1e-3, "ms"), (1e-6, "µs")] if unit == "s" else [(1e6, "MB"), (1e3, "kB"), (1, "B")]
    scale, name = next(((scale, name) for scale, name in scales if abs(value) >= scale), scales[-1])
    return f"{value / scale:,.{0 if abs(value) >= 100 * scale else 1}f} {name}"


def format_upper_bound(ratio: float, max_ratio: float | None) -> str:
    return "" if max_ratio is None else _mark_miss(f"at most {max_ratio:g}x", ratio > max_ratio)


def format_bounded_amount(value: float, limit: float, unit: str = "s") -> str:
    return _mark_miss(format_amount(value, unit), value > limit)


def format_difference(seconds: float) -> str:
    return format_amount(seconds) if seconds > 0 else "within noise"


def format_ratio(ratio: float, max_ratio: float) -> str:
    return _mark_miss(f"{ratio:.1f}x", ratio > max_ratio)


def format_growth(usual: float, large: float) -> str:
    """Formats the ratio of the times at two sizes that are 10x apart. The target is at most 13x."""
    return format_ratio(large / usual, 13) if min(usual, large) > 0 else "within noise"


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    """Prints a Markdown table, each row as soon as it is measured."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for cells in rows:
        print(f"| {' | '.join(cells)} |", flush=True)


def scale_count(count: int) -> int:
    """Returns `count`, or a twentieth of it in a smoke run, which only tests that the scripts work."""
    return max(1, count // 20) if IS_SMOKE_RUN else count


def iterate_rounds(max_count: int, max_seconds: float) -> Iterator[int]:
    """Yields up to `max_count` times, and at least once. It starts no round after `max_seconds`."""
    deadline = time.monotonic() + max_seconds
    for index in range(scale_count(max_count)):
        yield index
        if time.monotonic() > deadline:
            return


def time_checked(work: Callable[[], object], expected: str) -> float:
    """Returns the seconds that `work` takes. Raises AssertionError unless its result's text contains `expected`."""
    start = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - start
    assert expected in str(result), f"Expected {expected!r} in {result!r:.1000}"
    return seconds
