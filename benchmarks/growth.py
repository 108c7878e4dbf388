"""Times one piece of work at two sizes, in alternation, so that a drift in the machine's speed affects both alike."""

import contextlib
import gc
import statistics
import time
from collections.abc import Callable, Iterator

from rows import IS_SMOKE_RUN, format_amount, format_growth, iterate_rounds, scale_count

# Does the work once, and returns its seconds.
type Sampler = Callable[[], float]
# Holds what the work needs. It gives None where the work does not apply.
type OpenedSampler = contextlib.AbstractContextManager[Sampler | None]
# Takes the size of the work.
type OpenSampler = Callable[[int], OpenedSampler]

_MAX_USUAL_RUNS_PER_ROUND, _USUAL_SECONDS_PER_ROUND = 3, 0.1
# Quick work is repeated for this long, up to this many rounds.
_QUICK_SECONDS, _MAX_ROUNDS = 0.7, 7
# Two runs at the large size that differ by more than this factor get a third, so that the median excludes an outlier.
_MAX_SPREAD = 1.15


@contextlib.contextmanager
def freeze_heap() -> Iterator[None]:
    """Hides existing objects from the garbage collector, which still runs for new ones.

    A full collection of the imported frameworks takes 0.2 s or more, and would be charged to whichever run triggers it.
    """
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def sample_after_collection(sample: Sampler) -> float:
    """Collects garbage and then runs `sample`, so that no run pays for the garbage of another."""
    gc.collect()
    return sample()


def measure_growth(open_sampler: OpenSampler, size: int, *, first_run_only: bool = False) -> tuple[float, float] | None:
    """Returns the median seconds at `size` and at ten times that, or None if the work does not apply.

    Each run at the large size lies between runs at the usual size. `first_run_only` is for work that a cache would skip
    in a second run.
    """
    with open_sampler(size) as sample_usual, open_sampler(10 * size) as sample_large, freeze_heap():
        if not (sample_usual and sample_large):
            return None
        if first_run_only or IS_SMOKE_RUN:
            return sample_after_collection(sample_usual), sample_after_collection(sample_large)
        deadline = time.monotonic() + _QUICK_SECONDS
        usual, large = _sample_usual_size(sample_usual), []
        while _needs_another_round(large, deadline):
            large.append(sample_after_collection(sample_large))
            usual += _sample_usual_size(sample_usual)
    return statistics.median(usual), statistics.median(large)


def _sample_usual_size(sample: Sampler) -> list[float]:
    rounds = iterate_rounds(_MAX_USUAL_RUNS_PER_ROUND, _USUAL_SECONDS_PER_ROUND)
    return [sample_after_collection(sample) for _ in rounds]


def _needs_another_round(large_seconds: list[float], deadline: float) -> bool:
    round_count = len(large_seconds)
    if round_count < 2 or (round_count == 2 and max(large_seconds) > _MAX_SPREAD * min(large_seconds)):
        return True
    return round_count < _MAX_ROUNDS and time.monotonic() < deadline


def format_measured_growth(open_sampler: OpenSampler, size: int, *, first_run_only: bool = False) -> str:
    """Measures the work, and returns its time at the usual `size` and its growth, as a table's entry."""
    seconds = measure_growth(open_sampler, scale_count(size), first_run_only=first_run_only)
    return f"{format_amount(seconds[0])}, {format_growth(*seconds)}" if seconds else ""
