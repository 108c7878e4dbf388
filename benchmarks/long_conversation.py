"""Measures what jsrepl adds to all turns of an agent's conversation, at 100 turns and at 1,000.

A late turn takes a deep agent many times as long as what jsrepl adds. So in the long conversation, the baseline runs
beside only the middle quarter of each 100 turns, on a copy. Conversations of 100 turns alternate with those turns, so
that a drift in the machine's speed affects both figures alike.
"""

import copy
import gc
import statistics
from functools import partial

from growth import freeze_heap, sample_after_collection
from harness import BASELINE, OURS, Agent
from rows import format_difference, format_growth, print_table, scale_count

HEADER = ["A conversation", "100 turns", "1,000 turns", "Growth"]
BLOCK_TURNS = max(8, scale_count(100))
PAIRED_INDEXES = range(3 * BLOCK_TURNS // 8, 5 * BLOCK_TURNS // 8)
CODE = "globalThis.count = (globalThis.count ?? 0) + 1"
THREAD = "long"


class PairedConversation:
    """A conversation with jsrepl, and one of the baseline that can continue from a copy of it."""

    def __init__(self) -> None:
        self._own_agent, self._baseline_agent = Agent(OURS), Agent(BASELINE)
        self._own, self._baseline = (
            agent.start_conversation(THREAD) for agent in (self._own_agent, self._baseline_agent)
        )
        self.turn_count = 0

    def run_own_turn(self) -> float:
        self.turn_count += 1
        return self._own.run_turn(CODE, f">{self.turn_count}<")

    def copy_to_baseline(self) -> None:
        source = self._own_agent.checkpointer
        for name in ("storage", "writes", "blobs"):
            setattr(self._baseline_agent.checkpointer, name, copy.deepcopy(getattr(source, name)))

    def measure_added_seconds(self) -> float:
        """Runs a turn on both sides, and returns the difference."""
        own_seconds = sample_after_collection(self.run_own_turn)
        return own_seconds - sample_after_collection(partial(self._baseline.run_turn, CODE))


def measure_totals() -> tuple[float, float]:
    """Returns the seconds added to a short conversation and to a long one, from the median turn of each block."""
    long, short = PairedConversation(), PairedConversation()
    short_medians, long_medians = [], []
    for _ in range(10):
        for _ in range(PAIRED_INDEXES.start):
            long.run_own_turn()
        long.copy_to_baseline()
        if short.turn_count >= BLOCK_TURNS:
            short = PairedConversation()
        gc.collect()
        with freeze_heap():
            pairs = [(long.measure_added_seconds(), short.measure_added_seconds()) for _ in PAIRED_INDEXES]
        long_medians.append(statistics.median(seconds for seconds, _ in pairs))
        short_medians.append(statistics.median(seconds for _, seconds in pairs))
        for _ in range(PAIRED_INDEXES.stop, BLOCK_TURNS):
            long.run_own_turn()
    return BLOCK_TURNS * statistics.mean(short_medians), BLOCK_TURNS * sum(long_medians)


if __name__ == "__main__":
    totals = measure_totals()
    print_table(HEADER, [["Time added by jsrepl", *map(format_difference, totals), format_growth(*totals)]])
