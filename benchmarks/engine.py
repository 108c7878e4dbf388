"""JavaScript itself. Each cell reads the clock around its work, so neither side's cost per turn counts."""

import re
import statistics
from collections.abc import Iterator

from harness import OURS, PEER, Agent
from rows import COMPARISON_COLUMNS, Row, print_table, scale_count

HEADER = ["JavaScript", *COMPARISON_COLUMNS]
# Each leaves its outcome in `answer`.
WORK = {
    "recursion": """
        function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2) }
        const answer = fib(28);""",
    "loops": """
        const sieve = new Uint8Array(500000);
        let answer = 0;
        for (let n = 2; n < sieve.length; n++) {
          if (sieve[n]) continue;
          answer += n % 10;
          for (let multiple = 2 * n; multiple < sieve.length; multiple += n) sieve[multiple] = 1;
        }""",
    "sort and group": """
        const sales = Array.from({length: 30000}, (_, id) => ({id, city: `c${id * 31 % 211}`, sum: id * 7919 % 10007}));
        sales.sort((a, b) => b.sum - a.sum || a.id - b.id);
        const totals = {};
        for (const sale of sales) totals[sale.city] = (totals[sale.city] ?? 0) + sale.sum;
        const answer = Object.entries(totals).sort((a, b) => b[1] - a[1])[0].join();""",
    "JSON": """
        const users = Array.from({length: 5000}, (_, id) => ({id, name: `user ${id}`, roles: ["a", "b"], at: id / 7}));
        let answer = 0;
        for (let n = 0; n < 6; n++) answer += JSON.parse(JSON.stringify(users)).length;""",
    "regex": """
        const log = Array.from({length: 20000}, (_, n) => `10.0.${n % 255}.7 GET /it/${n} ${200 + n % 5}`).join("\\n");
        let answer = 0;
        for (const match of log.matchAll(/^(\\S+) (GET|POST) (\\S+) (\\d{3})$/gm)) answer += match[4] === "204";
        answer += log.replace(/\\d+/g, "#").length;""",
}
SCOPES = {
    "at top level": "const start = Date.now(); %s `${Date.now() - start} ms ${answer}`",
    "in a function": "(() => { const start = Date.now(); %s return `${Date.now() - start} ms ${answer}` })()",
}


def _time_cell(agent: Agent, code: str) -> tuple[float, str]:
    conversation = agent.start_conversation()
    conversation.run_turn(code, " ms ")
    milliseconds, result = re.findall(r">(\d+) ms (.*)<", conversation.reply)[0]
    return int(milliseconds) / 1000, result


def measure_rows() -> Iterator[Row]:
    agents = [Agent(contender, timeout=60.0) for contender in (OURS, PEER)]
    measured = []
    for name, work in WORK.items():
        for scope, template in SCOPES.items():
            # Interleaved, so that a busy moment costs both alike.
            rounds = [[_time_cell(agent, template % work) for agent in agents] for _ in range(scale_count(3))]
            runs = list(zip(*rounds, strict=True))
            if len({result for run in runs for _, result in run}) != 1:
                raise RuntimeError(f"The answers differ: {runs}")
            measured.append(Row(f"{name[0].upper()}{name[1:]}, {scope}", *(min(run)[0] for run in runs), None))
            yield measured[-1]
    own = statistics.geometric_mean(row.ours for row in measured)
    yield Row("JavaScript, geometric mean", own, statistics.geometric_mean(row.theirs for row in measured), 2.5)


if __name__ == "__main__":
    print_table(HEADER, (row.format_cells() for row in measure_rows()))
