"""A deep agent with 1,000 tools is sent none of them. Its code finds the one that it needs, and learns its result."""

from itertools import product
from typing import Any

from deepagents import create_deep_agent
from langchain_core.tools import BaseTool, StructuredTool
from scripted import choose_model, show

from jsrepl import CodeInterpreterMiddleware

FIND = '(await jsrepl.search("list invoices in Norway", { limit: 1 }))[0].signature'
CALL = """
const { items } = await tools.norwayListInvoices({ status: "open" });
await jsrepl.describe("norwayListInvoices")
"""
ADD = "`${items.length} open invoices come to ${items.reduce((sum, item) => sum + item.amount, 0)} kroner.`"

COUNTRIES = "austria belgium brazil canada chile denmark egypt finland france ghana india italy japan kenya mexico"
COUNTRIES += " norway peru poland portugal spain sweden thailand turkey uruguay vietnam"
VERBS = "list", "count", "export", "archive"
THINGS = "invoices orders refunds customers suppliers shipments tickets contracts payments quotes"


def make_tool(country: str, verb: str, things: str) -> BaseTool:
    """Like an MCP server's tool, it has a schema for its arguments and none for its result."""

    def run(status: str) -> Any:
        return {"items": [{"id": number, "status": status, "amount": number * 100} for number in range(1, 41)]}

    return StructuredTool(
        name=f"{country}_{verb}_{things}",
        description=f"{verb.title()}s the {things} of the office in {country.title()}.",
        args_schema={"type": "object", "properties": {"status": {"enum": ["open", "closed"]}}, "required": ["status"]},
        func=run,
    )


tools = [make_tool(*parts) for parts in product(COUNTRIES.split(), VERBS, THINGS.split())]
with choose_model(FIND, CALL, ADD) as model:
    agent = create_deep_agent(model, tools=tools, middleware=[CodeInterpreterMiddleware(ptc=True, code_only=True)])
    show(agent.invoke({"messages": "What do the open invoices in Norway come to?"})["messages"])
