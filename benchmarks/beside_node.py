"""Ordinary work on 20,000 rows that the guest's own library does, beside Node, bare QuickJS and an earlier checkout.

    python benchmarks/beside_node.py [the Python of the earlier checkout's environment]

Figures are the lowest CPU time of several runs. Each run has a new session or process, so nothing is cached.
"""

import json
import subprocess
import sys
import time
from collections.abc import Iterator

import _quickjs
from rows import format_amount, print_table, scale_count

from jsrepl import ReplSession

HEADER = ["Library work", "Node.js", "jsrepl", "Ratio", "Floor in bare QuickJS"]
RUN_COUNT = scale_count(5)
SETUP = r"""
let seed = 1;
const pick = (items) => items[(seed = (seed * 48271) % 2147483647) % items.length];
const firstNames = "Ann Émile Zoë omar Li Björn Maria José Ivan chloé Noah Priya".split(" ");
const lastNames = "Smith García O'Neil Müller Chen de-Vries Okafor Nguyen Kowalski Singh".split(" ");
const rows = Array.from({ length: 20000 }, (_, id) => ({
  id,
  name: `${pick(firstNames)} ${pick(lastNames)} ${seed % 9973}`,
  url: `https://${pick(["shop", "www", "api"])}.example.com/orders/${id}/items?page=${id % 50}&sort=date#top`,
  total: (seed % 100000) / 100,
  tags: [pick(firstNames), pick(lastNames)],
  address: { city: pick(lastNames), zip: `${seed % 99999}` },
}));
"""
# Each is an expression, whose value all sides must agree on.
WORK = {
    "new URL": "rows.map((row) => new URL(row.url)).filter((url) => url.hostname[0] === 'a').at(-1).pathname",
    "async map": "(await Promise.all(rows.map(async (row) => row.total * 2))).length",
    "async map that awaits": "(await Promise.all(rows.map(async (row) => (await row).total))).length",
    "TextEncoder and TextDecoder": """((encoder, decoder) =>
        rows.filter((row) => decoder.decode(encoder.encode(row.name + row.url)).length > 80).length
    )(new TextEncoder(), new TextDecoder())""",
    "localeCompare sort": "rows.toSorted((a, b) => a.name.localeCompare(b.name))[777].id",
    "structuredClone": "structuredClone(rows)[777].address.zip",
}
# Where QuickJS has no such function, the floor is the least of that work that its built-ins can do.
# Its own localeCompare orders by code point, so that floor does no collation.
FLOORS = WORK | {
    # Splits, and validates nothing.
    "new URL": r"rows.map((row) => /^(\w+):\/\/([^/]*)([^?]*)([^#]*)(.*)$/.exec(row.url)).length",
    # The built-ins that convert between text and UTF-8, with no class around them.
    "TextEncoder and TextDecoder": """rows.filter((row) => {
        const bytes = Uint8Array.fromBase64(btoa(unescape(encodeURI(row.name + row.url))));
        return decodeURIComponent(escape(atob(bytes.toBase64()))).length > 80;
    }).length""",
    # This copy is written for the rows' type, and ignores aliases.
    "structuredClone": "rows.map((row) => ({ ...row, tags: [...row.tags], address: { ...row.address } })).length",
}
_NODE_PROGRAM = """%s
const start = process.cpuUsage();
const value = %s;
const { user, system } = process.cpuUsage(start);
console.log(JSON.stringify([(user + system) / 1000, value]));"""


def _measure_session(work: str) -> list[object]:
    with ReplSession(timeout=60) as session:
        session.eval(SETUP)
        result = session.eval(work)
        assert result.stats and result.error is None, result.error
        return [result.stats["js_ms"], result.value]


def _measure_floor(work: str) -> float:
    """Returns the CPU seconds of `work` in a QuickJS context that has no guest, and no transpiler before it."""
    context = _quickjs.Context()
    context.eval(SETUP)
    started_at = time.process_time()
    context.eval(f"(async () => {{ globalThis.value = {work} }})()")
    while context.execute_pending_job():
        pass
    seconds = time.process_time() - started_at
    assert context.eval("globalThis.value") is not None, f"{work} threw"
    return seconds


def _measure_process(*command: str) -> tuple[float, object]:
    milliseconds, value = json.loads(subprocess.check_output(command))
    return milliseconds, value


def measure_rows(earlier_python: str | None) -> Iterator[list[str]]:
    for name, work in WORK.items():
        commands = {
            "ours": [sys.executable, __file__, "--measure", work],
            "Node": ["node", "--input-type=module", "-e", _NODE_PROGRAM % (SETUP, work)],
        }
        if earlier_python:
            commands["earlier"] = [earlier_python, __file__, "--measure", work]
        # Interleaved, so that a busy moment slows all sides alike.
        runs, floors = [], []
        for _ in range(RUN_COUNT):
            runs.append({side: _measure_process(*command) for side, command in commands.items()})
            floors.append(_measure_floor(FLOORS[name]))
        if len({value for run in runs for _, value in run.values()}) != 1:
            raise RuntimeError(f"The values of {name} differ: {runs}")
        own, node, *earlier = (min(run[side][0] for run in runs) / 1000 for side in commands)
        cells = [name, format_amount(node), format_amount(own), f"{own / node:.1f}x", format_amount(min(floors))]
        yield cells + [f"{format_amount(seconds)}, of which jsrepl takes {own / seconds:.2f}" for seconds in earlier]


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--measure", expression]:
            print(json.dumps(_measure_session(expression)))
        case arguments:
            header = [*HEADER, "Earlier checkout"] if arguments else HEADER
            print_table(header, measure_rows(arguments[0] if arguments else None))
