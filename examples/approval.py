"""A cell stops for approval, the program restarts, and the cell continues where it was. No call runs twice."""

import os
import shutil
import sys
import tempfile

from deepagents import create_deep_agent
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
from scripted import choose_model, show

from jsrepl import CodeInterpreterMiddleware

CELL = """
const orders: { id: string; dollars: number; damaged: boolean }[] = await tools.listOrders();
const damaged = orders.filter((order) => order.damaged);
await Promise.all(damaged.map(({ id, dollars }) => tools.refund({ order: id, dollars })));
`Refunded $${damaged.reduce((sum, order) => sum + order.dollars, 0)} on ${damaged.length} orders.`
"""


def list_orders() -> list[dict[str, object]]:
    """Gives every order as {id, dollars, damaged}."""
    print("list_orders runs\n", end="")
    return [
        {"id": "A1", "dollars": 40, "damaged": True},
        {"id": "A2", "dollars": 15, "damaged": False},
        {"id": "A3", "dollars": 25, "damaged": True},
    ]


def refund(order: str, dollars: int) -> str:
    """Pays an order back."""
    print(f"refund runs for {order}\n", end="")
    return f"Paid ${dollars}."


restarted = "EXAMPLE_CHECKPOINTS" in os.environ

with choose_model(CELL) as model:
    folder = os.environ["EXAMPLE_CHECKPOINTS"] if restarted else tempfile.mkdtemp()
    with SqliteSaver.from_conn_string(os.path.join(folder, "threads.db")) as checkpointer:
        agent = create_deep_agent(
            model,
            tools=[list_orders, refund],
            middleware=[CodeInterpreterMiddleware(ptc=["list_orders", "refund"])],
            interrupt_on={"refund": True},
            checkpointer=checkpointer,
        )
        thread = {"configurable": {"thread_id": "refunds"}}
        if restarted:
            [pause] = agent.get_state(thread).interrupts
            decisions = [{"type": "approve"} for _ in pause.value["action_requests"]]
            print(f"Approving {len(decisions)} calls.")
            output = agent.invoke(Command(resume={"decisions": decisions}), thread)
        else:
            output = agent.invoke({"messages": "Refund every damaged order, in one js_eval cell."}, thread)

if pauses := output.get("__interrupt__"):
    for request in pauses[0].value["action_requests"]:
        print(f"Waiting for approval: {request['name']} {request['args']}")
    print("\nRestarting. Only the SQLite file is kept.\n", flush=True)
    os.execve(sys.executable, [sys.executable, *sys.argv], {**os.environ, "EXAMPLE_CHECKPOINTS": folder})

print()
show(output["messages"])
shutil.rmtree(folder)
