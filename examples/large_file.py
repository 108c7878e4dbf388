"""A cell reads a 5 MB JSON file, sums it up and writes a report. The model reads one sentence."""

import json
import tempfile
from pathlib import Path

from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend
from scripted import choose_model, show

from jsrepl import CodeInterpreterMiddleware

CELL = r"""
type Order = { id: number; region: string; product: string; cents: number };
const orders: Order[] = JSON.parse(await readFile("/orders.json"));

const revenue = Object.entries(Object.groupBy(orders, (order) => order.region))
  .map(([region, rows]) => ({ region, dollars: rows!.reduce((sum, order) => sum + order.cents, 0) / 100 }))
  .sort((a, b) => b.dollars - a.dollars);
await writeFile("/revenue.csv", revenue.map((row) => `${row.region},${row.dollars.toFixed(2)}\n`).join(""));

const [best] = revenue;
`Across ${orders.length.toLocaleString()} orders, ${best.region} earns most: $${best.dollars.toLocaleString()}.`
"""

REGIONS = ["North", "South", "East", "West", "West"]
ORDERS = [
    {"id": number, "region": REGIONS[number % 5], "product": f"item-{number % 97}", "cents": 500 + number * 37 % 9000}
    for number in range(72_000)
]

with choose_model(CELL) as model, tempfile.TemporaryDirectory() as folder:
    size = Path(folder, "orders.json").write_text(json.dumps(ORDERS))
    backend = FilesystemBackend(folder, virtual_mode=True)
    agent = create_deep_agent(model, backend=backend, middleware=[CodeInterpreterMiddleware()])
    question = "Which region earns most in /orders.json? Use js_eval, and save each region's total as /revenue.csv."
    show(agent.invoke({"messages": question})["messages"])

    print(f"orders.json has {size / 1e6:.1f} MB.")
    for report in Path(folder).glob("*.csv"):
        print(f"{report.name}:\n{report.read_text()}", end="")
