"""A pydantic-ai agent whose code pauses for an approval. It needs `jsrepl[pydantic-ai]`; the model is scripted."""

from pydantic_ai import Agent, DeferredToolRequests, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from jsrepl.adapters.pydantic_ai import CodeInterpreter

CELL = """
const teams = ["Ash", "Birch", "Cedar"];
const scores = await Promise.all(teams.map((team) => tools.getScore({ team })));
await tools.payPrize({ team: teams[scores.indexOf(Math.max(...scores))] })
"""


def respond(messages, _):
    if len(messages) == 1:
        return ModelResponse([ToolCallPart("js_eval", {"code": CELL})])
    return ModelResponse([TextPart(f"The REPL said {messages[-1].parts[0].content}")])


agent = Agent(FunctionModel(respond), output_type=[str, DeferredToolRequests], capabilities=[CodeInterpreter(ptc=True)])


@agent.tool_plain
def get_score(team: str) -> int:
    """Returns a team's score."""
    return {"Ash": 71, "Birch": 94, "Cedar": 88}[team]


@agent.tool_plain(requires_approval=True)
def pay_prize(team: str) -> str:
    """Pays the prize to a team."""
    return f"paid {team}"


result = agent.run_sync("Pay the prize to the leading team.")
while isinstance(requests := result.output, DeferredToolRequests):
    for call in requests.approvals:
        print("Approving", call.tool_name, call.args)
    results = requests.build_results(approve_all=True)
    result = agent.run_sync(message_history=result.all_messages(), deferred_tool_results=results)
print(result.output)
