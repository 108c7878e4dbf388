"""A cell answers a question over a document too long for the context: `llm()` reads each part, all concurrently."""

import re
from typing import Any

from deepagents import create_deep_agent
from deepagents.backends.utils import create_file_data
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from scripted import ScriptedModel, choose_model, show

from jsrepl import CodeInterpreterMiddleware

CELL = r"""
const entries = (await readFile("/logbook.txt")).split("\n\n");
const parts: string[] = [];
for (let at = 0; at < entries.length; at += 250) parts.push(entries.slice(at, at + 250).join("\n\n"));

const responseSchema = { type: "array", items: { type: "integer" } };
const found: number[][] = await Promise.all(
  parts.map((part) => llm(`On which days did the lamp fail? Give their numbers.\n\n${part}`, { responseSchema })),
);
`The lamp failed on days ${found.flat().join(", ")}, by ${parts.length} parts of the logbook.`
"""

ROUTINE = "Wind from the west, and a moderate sea. Wound the clockwork, cleaned the lens and logged two passing ships."
FAILURES = {
    412: "The light went out at midnight.",
    6020: "No light from dusk until the wick was replaced.",
    9377: "A gale broke the glass, and the light went out.",
}
LOGBOOK = "\n\n".join(f"Day {day}. {ROUTINE} {FAILURES.get(day, '')}" for day in range(1, 12_001))


class ScriptedReader(ScriptedModel):
    """Stands in for the model behind `llm()`."""

    def bind_tools(self, tools: Any, **kwargs: Any) -> ScriptedReader:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        days = [int(day) for day in re.findall(r"Day (\d+)\..* light ", messages[-1].text)]
        result = AIMessage("", tool_calls=[{"name": "response", "args": {"value": days}, "id": "answer"}])
        return ChatResult(generations=[ChatGeneration(message=result)])


with choose_model(CELL) as model:
    reader = ScriptedReader(cells=()) if isinstance(model, ScriptedModel) else model
    agent = create_deep_agent(model, middleware=[CodeInterpreterMiddleware(llm=reader)])
    question = "On which days did the lamp fail, by /logbook.txt? It is too long to read: use llm() in js_eval."
    show(agent.invoke({"messages": question, "files": {"/logbook.txt": create_file_data(LOGBOOK)}})["messages"])
    print(f"logbook.txt has {len(LOGBOOK) / 1e6:.1f} million characters.")
