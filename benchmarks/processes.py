"""What needs a process of its own: a cold start, a restore, and many conversations concurrently."""

import asyncio
import contextlib
import gc
import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil
from harness import BASELINE, CONTENDERS, OURS, PEER, Agent, run_async, time_call
from langgraph.checkpoint.sqlite import SqliteSaver
from rows import COMPARISON_COLUMNS, Row, iterate_rounds, print_table, scale_count
from turns import HOLD

HEADER = ["In a new process", *COMPARISON_COLUMNS]
CONVERSATIONS = scale_count(200)


def time_first_cell(contender: str) -> dict[str, float]:
    """Times from importing the middleware to the end of the first turn, less the same with the baseline."""

    def time_first_turn(name: str) -> float:
        return time_call(lambda: Agent(name).start_conversation().run_turn("1 + 1", ">2<"))

    time_first_turn(BASELINE)  # LangChain's own one-time costs.
    baseline_seconds = time_first_turn(BASELINE)
    return {"seconds": time_first_turn(contender) - baseline_seconds}


def time_stored_turn(contender: str, database: str, thread: str, code: str, expect: str) -> dict[str, float]:
    """One turn of a conversation on SQLite, in a process that has served another conversation."""
    with SqliteSaver.from_conn_string(database) as saver:
        agent = Agent(contender, "invoke", checkpointer=saver)
        agent.start_conversation().run_turn("1")
        return {"seconds": agent.start_conversation(thread).run_turn(code, expect)}


def run_concurrent_conversations(contender: str) -> dict[str, float]:
    """Two turns in each conversation, and every conversation at once."""
    agent = Agent(contender)
    agent.start_conversation().run_turn("1")

    async def run_conversation(number: int) -> None:
        conversation = agent.start_conversation()
        await conversation.arun_turn(f"const mine = {number}; mine", f">{number}<")
        await conversation.arun_turn("mine + 1", f">{number + 1}<")

    async def run_all() -> None:
        await asyncio.gather(*map(run_conversation, range(CONVERSATIONS)))

    stalls = _record_callback_durations()
    start = time.perf_counter()
    run_async(run_all())
    return {"seconds": time.perf_counter() - start, "stall": max(stalls), "kept": _measure_memory(psutil.Process())}


def _record_callback_durations() -> list[float]:
    """How long each callback holds the loop. Python's collector pauses every contender, so its time is left out."""
    stalls: list[float] = []
    collected = started = 0.0
    run_callback = asyncio.Handle._run

    def on_collection(phase: str, _: object) -> None:
        nonlocal collected, started
        if phase == "start":
            started = time.perf_counter()
        else:
            collected += time.perf_counter() - started

    def timed(handle: asyncio.Handle) -> None:
        start = time.perf_counter() - collected
        run_callback(handle)
        if threading.current_thread() is threading.main_thread():
            stalls.append(time.perf_counter() - collected - start)

    gc.callbacks.append(on_collection)
    asyncio.Handle._run = timed
    return stalls


def _measure_memory(host: psutil.Process) -> int:
    total = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        for process in (host, *host.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss
    return total


def _run_in_new_process(function: Any, *arguments: str) -> dict[str, float]:
    command = [sys.executable, __file__, function.__name__, *arguments]
    peak = 0
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        while function is run_concurrent_conversations and process.poll() is None:
            peak = max(peak, _measure_memory(process))
            time.sleep(0.05)
        return {**json.loads(process.stdout.read()), "peak": peak}


def _measure_medians(function: Any, rounds: int, peer_rounds: int) -> dict[str, dict[str, float]]:
    runs: dict[str, list[dict[str, float]]] = {contender: [] for contender in CONTENDERS}
    for number in range(scale_count(rounds)):
        for contender in CONTENDERS if number < peer_rounds else (BASELINE, OURS):
            runs[contender].append(_run_in_new_process(function, contender))
    return {
        contender: {key: statistics.median(run[key] for run in done) for key in done[0]}
        for contender, done in runs.items()
    }


def _subtract_baseline(figures: dict[str, dict[str, float]], key: str) -> list[float]:
    return [figures[contender][key] - figures[BASELINE][key] for contender in (OURS, PEER)]


def measure_rows() -> Iterator[Row]:
    rounds = [
        [_run_in_new_process(time_first_cell, contender)["seconds"] for contender in (OURS, PEER)]
        for _ in iterate_rounds(5, 20)
    ]
    yield Row("First cell in a process", *map(statistics.median, zip(*rounds, strict=True)), 10)

    with tempfile.TemporaryDirectory() as directory:
        figures = {}
        for contender in CONTENDERS:
            arguments = time_stored_turn, contender, str(Path(directory, contender)), "held"
            _run_in_new_process(*arguments, HOLD, ">50000<")
            rounds = range(scale_count(3) if contender == OURS else 1)
            runs = [_run_in_new_process(*arguments, "rows[49999].id", ">49999<")["seconds"] for _ in rounds]
            figures[contender] = {"seconds": statistics.median(runs)}
    yield Row("50,000 objects restored in a new process", *_subtract_baseline(figures, "seconds"), 5)

    figures = _measure_medians(run_concurrent_conversations, 3, 1)
    yield Row(f"{CONVERSATIONS} conversations at once: time", *_subtract_baseline(figures, "seconds"), 8)
    yield Row(f"{CONVERSATIONS} conversations at once: peak memory", *_subtract_baseline(figures, "peak"), 2, "B")
    yield Row(f"{CONVERSATIONS} conversations at once: memory kept", *_subtract_baseline(figures, "kept"), 2, "B")
    stalls = (figures[contender]["stall"] for contender in (OURS, PEER))
    yield Row(f"{CONVERSATIONS} conversations at once: longest stall", *stalls, None, limit=0.05)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
    else:
        print_table(HEADER, (row.format_cells() for row in measure_rows()))
