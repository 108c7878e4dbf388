"""A cell answers a question on a 500 MB CSV file through a DuckDB tool. Only small results reach the REPL's memory.

It needs `pip install duckdb`. The environment variable ORDERS sets the number of rows.
"""

import os
import tempfile
from pathlib import Path
from typing import Any

import duckdb
from deepagents import create_deep_agent
from scripted import choose_model, show

from jsrepl import CodeInterpreterMiddleware

CELL = """
const regions = await tools.query({
  sql: "SELECT region, sum(cents) AS cents FROM orders GROUP BY region ORDER BY cents DESC",
});
const [product] = await tools.query({
  sql: "SELECT product FROM orders WHERE region = ? GROUP BY product ORDER BY count(*) DESC LIMIT 1",
  parameters: [regions[0].region],
});
`${regions[0].region} earns most: $${(regions[0].cents / 100).toLocaleString()}. Its best seller is ${product.product}.`
"""

MAX_ROWS = 10_000
MAKE_ORDERS = """
SELECT id, DATE '2024-01-01' + (id % 366)::INTEGER AS day,
    ['North', 'South', 'East', 'West', 'West'][id % 5 + 1] AS region,
    'item-' || greatest(id % 97, 6) AS product, 'customer-' || id % 50021 AS customer, 500 + id * 37 % 9000 AS cents
FROM range(?) AS numbers(id)
"""

database = duckdb.connect()


def query(sql: str, parameters: list[str | float] | None = None) -> list[dict[str, Any]]:
    """Runs DuckDB SQL on the view orders(id, day, region, product, customer, cents), and gives the rows."""
    with database.cursor() as cursor:  # One for each call, since a cell may make several concurrently.
        rows = cursor.execute(sql, parameters).fetchmany(MAX_ROWS + 1)
        if len(rows) > MAX_ROWS:
            raise ValueError(f"The result has more than {MAX_ROWS:,} rows. Group or filter them in SQL.")
        return [dict(zip((column[0] for column in cursor.description), row, strict=True)) for row in rows]


with choose_model(CELL) as model, tempfile.TemporaryDirectory() as folder, database:
    file = Path(folder, "orders.csv")
    database.sql(MAKE_ORDERS, params=[int(os.environ.get("ORDERS", 10_000_000))]).write_csv(str(file))
    database.read_csv(str(file)).create_view("orders")
    # The model writes the SQL, which may then open this file and no other.
    database.execute("SET allowed_paths = ?", [[str(file)]])
    database.execute("SET enable_external_access = false; SET lock_configuration = true")

    agent = create_deep_agent(model, tools=[query], middleware=[CodeInterpreterMiddleware(ptc=["query"])])
    question = "Which region earns most, and what sells best there? Use js_eval."
    show(agent.invoke({"messages": question})["messages"])
    print(f"orders.csv has {file.stat().st_size / 1e6:.0f} MB.")
