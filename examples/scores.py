"""A deep agent calls a tool three times from one TypeScript cell. Only the cell's last value enters its context."""

from deepagents import create_deep_agent
from scripted import choose_model, show

from jsrepl import CodeInterpreterMiddleware

RANK = """
interface Score { team: string; score: number }
const descending = <T>(rows: T[], key: (row: T) => number): T[] => rows.toSorted((a, b) => key(b) - key(a));

const teams = ["Ash", "Birch", "Cedar"];
const scores = (await Promise.all(teams.map((team) => tools.getScore({ team })))) as Score[];
const ranked = descending(scores, (row) => row.score);
`${ranked[0].team} leads with ${ranked[0].score} points.`
"""
COMPARE = "`${ranked[1].team} is ${ranked[0].score - ranked[1].score} behind.`"


def get_score(team: str) -> dict[str, str | int]:
    """Gives {team, score} for a team."""
    return {"team": team, "score": {"Ash": 71, "Birch": 94, "Cedar": 88}.get(team, 0)}


with choose_model(RANK, COMPARE) as model:
    agent = create_deep_agent(model, tools=[get_score], middleware=[CodeInterpreterMiddleware(ptc=["get_score"])])
    question = "Which of Ash, Birch and Cedar leads, and by how much? Use js_eval."
    show(agent.invoke({"messages": question})["messages"])
