"""A refund that is approved after a restart, with no framework and no API key.

The first process runs a cell until it needs approval, and exits. A second process opens the same session, approves
the refund, and the cell continues. The order is looked up once.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from jsrepl import ReplSession, get_current_call

CELL = """
const order = await tools.getOrder({ order_id: 7 });
await tools.refund({ order_id: order.id, cents: order.cents })
"""


def get_order(order_id: int) -> dict[str, int]:
    """Returns an order."""
    print(f"Looking up order {order_id}.")
    return {"id": order_id, "cents": 1250}


def refund(order_id: int, cents: int) -> str:
    """Refunds an order."""
    # A payment provider would take this id as its idempotency key.
    print(f"Refunding {cents} cents under the key {get_current_call().id[:10]}….")
    return f"Order {order_id} is refunded."


def run_process(store: str) -> None:
    with ReplSession(
        tools=[get_order, refund], needs_approval=["refund"], store=store, session_id="ticket-7"
    ) as session:
        if pending_calls := session.get_pending_calls():
            print(session.resume_cell({call.id: True for call in pending_calls}).text)
        else:
            for call in session.eval(CELL).pending_calls:
                print(f"Waiting for approval of {call.name} {call.args}. This process exits.")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        run_process(sys.argv[1])
    else:
        with tempfile.TemporaryDirectory() as directory:
            for _ in range(2):
                subprocess.run([sys.executable, __file__, Path(directory, "sessions.db")], check=True)
