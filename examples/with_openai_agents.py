"""An OpenAI agent whose code pauses for an approval. It needs `jsrepl[openai-agents]`; the model is scripted."""

from agents import Agent, Runner, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

from jsrepl.adapters.openai_agents import create_interpreter_tool

CELL = """
const late = (await tools.listOrders()).filter((order) => order.late);
await tools.sendApologies({ order_ids: late.slice(0, 3).map((order) => order.id) });
late.length
"""


@function_tool
def list_orders() -> list[dict]:
    """Returns every order, as {id, late}."""
    return [{"id": number, "late": number % 7 == 0} for number in range(1, 5001)]


@function_tool(needs_approval=True)
def send_apologies(order_ids: list[int]) -> str:
    """Sends an apology for each order."""
    return "sent"


set_tracing_disabled(True)
model = ScriptedModel([[function_call("js_eval", {"code": CELL}, call_id="1")], [assistant_message("Counted.")]])
agent = Agent("Clerk", model=model, tools=[create_interpreter_tool(tools=[list_orders, send_apologies])])

result = Runner.run_sync(agent, "Count the late orders, and apologise for the first three.")
while result.interruptions:
    state = result.to_state()
    for call in result.interruptions:
        print("Approving", call.name, call.arguments)
        state.approve(call)
    result = Runner.run_sync(agent, state)
print(f"The REPL said {result.new_items[-2].output}")
