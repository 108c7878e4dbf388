"""Runs mixed good and bad cells over many conversations, checks every result, and watches the host's memory.

Usage: uv run benchmarks/soak.py [--cells 10000] [--conversations 200]
"""

import argparse
import asyncio
import collections
import gc
import random
import sys
import tempfile
import time
from pathlib import Path

import psutil

from jsrepl.cli.directory import DirectoryBackend
from jsrepl.runtime import ReplSession

# Code that follows `total += n`, the error that it must give, and whether the addition must then be kept.
GOOD = [
    "",
    "const rows: number[] = Array.from({ length: 2000 }, (_, i) => i); console.log(rows)",
    "await new Promise(r => setTimeout(r, 1))",
    "(await Promise.all([1, 2, 3].map(n => tools.double({ n })))).forEach(n => seen.add(n))",
    "class Point { constructor(public x: number) {} }; const point = new Point(total)",
    "const text = await tools.text({ size: 20000 })",
    "import { twice } from '/lib.ts'; same(twice(total), 2 * total)",
    "same((await readRows('/data.csv'))[1].id, '008')",
    "const counters = { next: ((n) => () => ++n)(total) }; same(counters.next(), total + 1)",
    "same(new Date(0).toLocaleDateString('de-DE', { timeZone: 'America/Lima' }), '31.12.1969')",
    "same((await jsrepl.search('double a number'))[0].name, 'tools.double')",
    "same((await crypto.subtle.digest('SHA-1', new Uint8Array(total % 99))).byteLength, 20)",
]
BAD = [
    ("null.x", "TypeError", True),
    ("await tools.missing()", "CheckError", False),
    ("await tools.double({ n: 1 }); null.x", "TypeError", True),
    ("[1].forEach(async () => null.x)", "TypeError", True),
    ("const deep = (): number => deep() + 1; deep()", "RangeError", True),
    ("const = ;", "SyntaxError", False),
    ("await tools.double({ n: 1 }); await new Promise(() => {})", "Deadlock", False),
    ("const hoard = []; for (;;) hoard.push(new Uint8Array(1e5))", "OutOfMemory", False),
    ("let list; for (;;) list = { list }", "OutOfMemory", False),
]
RUNAWAYS = ["for (;;) {}", "for (;;) await null", "for (;;) console.log('flood')", "new Array(2 ** 32 - 1).sort()"]


async def double(n: int) -> int:
    return 2 * n


class Conversation:
    def __init__(self, directory: Path) -> None:
        tools = {"double": double, "text": lambda size: random.randbytes(size // 2).hex()}
        self.session = ReplSession(tools=tools, backend=DirectoryBackend(directory, 2**20), memory_limit=8 * 2**20)
        self.total = 0
        self.session.eval("let total = 0; const seen = new Set(); function same(a, b) { if (a !== b) throw a }")

    async def run_random_cell(self, generator: random.Random) -> tuple[str, bool]:
        draw, addend = generator.random(), generator.randrange(1000)
        if draw < 0.02:
            code, error, is_kept = generator.choice(RUNAWAYS), "Timeout", False
        else:
            code, error, is_kept = generator.choice(BAD) if draw < 0.25 else (generator.choice(GOOD), None, True)
        cell, timeout = f"total += {addend}; {code}; total", 0.05 if draw < 0.02 else 5
        # Cells repeat the calls of failed cells on purpose.
        result = await self.session.aeval(cell, timeout=timeout, reuse_calls=False)
        self.total += addend * is_kept
        received = result.error.type if result.error else result.text
        is_right = received == (error or str(self.total)) and not result.notes
        if not is_right:
            print(f"wrong: {code!r} gave {result.reply!r:.300}, not {error or self.total}", file=sys.stderr)
        return error or "ok", is_right


async def run_soak(cells: int, count: int, directory: Path) -> int:
    (directory / "lib.ts").write_text("export const twice = (n: number) => 2 * n")
    (directory / "data.csv").write_text("id;name\n007;a\n008;b\n")
    generator = random.Random(4)
    conversations = [Conversation(directory) for _ in range(count)]
    outcomes: collections.Counter[str] = collections.Counter()
    wrong = 0
    started = time.monotonic()
    print("cells  host MB  of which journals  descriptors")
    for round_number in range(1, cells // count + 1):
        for outcome, is_right in await asyncio.gather(
            *(conversation.run_random_cell(generator) for conversation in conversations)
        ):
            outcomes[outcome] += 1
            wrong += not is_right
        if round_number % max(1, cells // count // 10) == 0:
            gc.collect()
            host = psutil.Process()
            # With no checkpointer, the journals live in this process.
            journals = sum(len(conversation.session.to_json()) for conversation in conversations)
            megabytes = host.memory_info().rss / 2**20
            print(f"{round_number * count:5} {megabytes:8.1f} {journals / 2**20:18.1f} {host.num_fds():12}")
    wrong += sum(conversation.session.eval("total").value != conversation.total for conversation in conversations)
    print(f"{wrong} wrong in {time.monotonic() - started:.0f} s: {dict(outcomes)}")
    return wrong


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=10_000)
    parser.add_argument("--conversations", type=int, default=200)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(1 if asyncio.run(run_soak(options.cells, options.conversations, Path(scratch))) else 0)
