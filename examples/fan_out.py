"""One cell asks 40 warehouses at once and retries those that fail. The model is called twice in all."""

import asyncio
from collections import Counter

from deepagents import create_deep_agent
from scripted import choose_model, show

from jsrepl import CodeInterpreterMiddleware

CELL = """
async function retry<T>(call: () => Promise<T>, tries = 3): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await call();
    } catch (error) {
      if (attempt === tries) throw error;
      await new Promise((resolve) => setTimeout(resolve, 20 * 2 ** attempt));
    }
  }
}

const warehouses = Array.from({ length: 40 }, (_, index) => index + 1);
const answers = await Promise.allSettled(warehouses.map((warehouse) => retry(() => tools.getStock({ warehouse }))));
const units = answers.reduce((sum, answer) => sum + (answer.status === "fulfilled" ? answer.value : 0), 0);
const silent = warehouses.filter((_, index) => answers[index].status === "rejected");
`${units} units in stock. No answer from warehouse ${silent.join(", ")}.`
"""

attempts: Counter[int] = Counter()


async def get_stock(warehouse: int) -> int:
    """Gives the units in a warehouse. The line is unreliable."""
    attempts[warehouse] += 1
    await asyncio.sleep(0.05)
    if warehouse == 13 or (warehouse % 5 == 0 and attempts[warehouse] == 1):
        raise ConnectionError("the line dropped")
    return warehouse * 10


with choose_model(CELL) as model:
    agent = create_deep_agent(model, tools=[get_stock], middleware=[CodeInterpreterMiddleware(ptc=["get_stock"])])
    question = "How many units do warehouses 1 to 40 hold? Use js_eval, and try each up to three times."
    show(asyncio.run(agent.ainvoke({"messages": question}))["messages"])
    print(f"get_stock ran {attempts.total()} times.")
