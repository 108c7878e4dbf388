"""The transpiler beside its floors: the bare parse, and Python's own start-up."""

import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import tree_sitter_typescript
from harness import time_call
from rows import format_amount, format_upper_bound, print_table, scale_count
from tree_sitter import Language, Parser

from jsrepl.transpile import transpile

HEADER = ["Transpiler", "Floor", "jsrepl", "Ratio", "Target"]
# Parts of cells as models write them. Each `#` becomes a number, so that no two parts are alike.
PARTS = [
    """interface Score# { team: string; score: number }
const teams#: string[] = ["Ash", "Birch", "Cedar"];
const scores# = (await Promise.all(teams#.map((team) => tools.getScore({ team })))) as Score#[];
scores#.sort((a, b) => b.score - a.score);
`${scores#[0].team} leads with ${scores#[0].score} points.`;
""",
    """function groupBy#<T, K extends string>(items: T[], key: (item: T) => K): Record<K, T[]> {
  const groups = {} as Record<K, T[]>;
  for (const item of items) (groups[key(item)] ??= []).push(item);
  return groups;
}
""",
    """type Order# = { id: string; lines: { sku: string; cents: number }[]; paid?: boolean };
const orders#: Order#[] = JSON.parse(await readFile("/orders.json"));
let unpaid# = 0;
for (let i = 0; i < orders#.length && unpaid# < 1e9; i++) {
  if (!orders#[i].paid) unpaid# += orders#[i]!.lines.reduce((sum, line) => sum + line.cents, 0);
}
console.log(`Unpaid: ${(unpaid# / 100).toFixed(2)}`);
""",
    """class Retrier# {
  private attempts = 0;
  async run<T>(work: () => Promise<T>, limit: number = 3): Promise<T> {
    try {
      return await work();
    } catch (error: unknown) {
      if (++this.attempts >= limit) throw new Error(`Gave up: ${(error as Error).message}`);
      await new Promise((wake) => setTimeout(wake, 100 * 2 ** this.attempts));
      return this.run(work, limit);
    }
  }
}
""",
]


def create_source(size: int) -> str:
    parts: list[str] = []
    while size > 100:
        parts.append(PARTS[len(parts) % len(PARTS)].replace("#", str(len(parts))))
        size -= len(parts[-1])
    return "".join(parts)


def _measure_row(
    work: str, floor: Callable[[], object], own: Callable[[], object], rounds: int, target: float
) -> list[str]:
    pairs = [(time_call(floor), time_call(own)) for _ in range(scale_count(rounds))]
    medians = [*map(statistics.median, zip(*pairs, strict=True))]
    ratio = medians[1] / medians[0]
    return [work, *map(format_amount, medians), f"{ratio:.1f}x", format_upper_bound(ratio, target)]


def measure_rows() -> Iterator[list[str]]:
    parser = Parser(Language(tree_sitter_typescript.language_typescript()))
    for name, size, rounds in [("300 B", 300, 2001), ("3 kB", 3000, 501), ("300 kB", 300_000, 11)]:
        source = create_source(size)
        parse = partial(parser.parse, source.encode())
        yield _measure_row(f"Transpiling {name}, beside the bare parse", parse, partial(transpile, source), rounds, 2.5)

    run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "cell.ts")
        path.write_text(create_source(3000), encoding="utf-8")
        command = partial(run, [Path(sys.executable).with_name("jsrepl"), "transpile", path])
        yield _measure_row(
            "`jsrepl transpile`, beside `python -c pass`", partial(run, [sys.executable, "-c", "pass"]), command, 21, 5
        )


if __name__ == "__main__":
    print_table(HEADER, measure_rows())
