"""What many tools cost: the characters that a model is sent, a turn's time, and how fast code finds one.

`--mcp` is a JSON list of tools as an MCP server lists them, such as those of github/github-mcp-server. They are
repeated under numbered prefixes to reach each count.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from deepagents import create_deep_agent
from harness import CellModel
from langchain.agents import create_agent
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatResult
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field
from rows import format_amount, format_ratio, print_table

from jsrepl import CodeInterpreterMiddleware
from jsrepl.middleware.tools.specs import get_spec
from jsrepl.runtime.discovery.lookup import search_tools

type McpTools = list[dict[str, Any]]


class CountingModel(CellModel):
    """Notes the characters of the tools' schemas and of the system message, and ends the turn."""

    sent: dict[str, int] = Field(default_factory=dict)

    def bind_tools(self, tools: Any, **kwargs: Any) -> CountingModel:
        self.sent["tools"] = len(json.dumps([convert_to_openai_tool(tool) for tool in tools], separators=(",", ":")))
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        self.sent["prompt"] = sum(len(message.text) for message in messages if message.type == "system")
        return super()._generate(messages)


def make_tools(catalogue: McpTools, count: int) -> list[BaseTool]:
    return [
        StructuredTool(
            name=f"server{number // len(catalogue)}_{tool['name']}",
            description=tool["description"],
            args_schema=tool["inputSchema"],
            func=lambda **arguments: "ok",
        )
        for number in range(count)
        for tool in [catalogue[number % len(catalogue)]]
    ]


def count_characters(catalogue: McpTools) -> Iterator[list[str]]:
    from langchain_quickjs import CodeInterpreterMiddleware as Peer

    def count_sent(tools: list[BaseTool], *middleware: Any) -> str:
        model = CountingModel()
        create_agent(model, tools, middleware=middleware).invoke({"messages": "wait 0"})
        return f"{sum(model.sent.values()):,}"

    for count in (10, 100, 1000):
        tools = make_tools(catalogue, count)
        yield [
            f"{count:,}",
            count_sent(tools),
            count_sent(tools, Peer(ptc=[tool.name for tool in tools])),
            count_sent([], Peer(ptc=list(tools))),
            count_sent(tools, CodeInterpreterMiddleware(ptc=True)),
            count_sent(tools, CodeInterpreterMiddleware(ptc=True, code_only=True)),
        ]


def measure_cpu_seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def measure_turns(catalogue: McpTools) -> Iterator[list[str]]:
    """A new conversation of one cell, in CPU time of the host."""
    for create in (create_agent, create_deep_agent):
        middleware = [CodeInterpreterMiddleware(ptc=True, code_only=True) for _ in range(2)]
        agents: list[Any] = [
            create(CellModel(), make_tools(catalogue, count), middleware=[interpreter])
            for count, interpreter in zip((50, 5000), middleware, strict=True)
        ]
        rounds = [
            [measure_cpu_seconds(agent.invoke, {"messages": "typeof tools"}) for agent in agents] for _ in range(30)
        ]
        few, many = map(statistics.median, zip(*rounds, strict=True))
        yield [f"`{create.__name__}`", format_amount(few), format_amount(many), format_ratio(many / few, 2)]


def measure_searches(catalogue: McpTools) -> Iterator[list[str]]:
    specs = {spec.function: spec for spec in map(get_spec, make_tools(catalogue, 5000))}
    yield [
        "The first search of 5,000 tools, which builds the index",
        format_amount(measure_cpu_seconds(search_tools, specs, {}, "issue")),
    ]
    times = [measure_cpu_seconds(search_tools, specs, {}, tool["description"][:200]) for tool in catalogue]
    yield ["A later search, for a tool's description: median", format_amount(statistics.median(times))]
    yield ["The slowest of those", format_amount(max(times))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mcp", type=Path, required=True, metavar="TOOLS.json")
    options = parser.parse_args()
    catalogue = json.loads(options.mcp.read_bytes())
    peers = ["langchain-quickjs", "langchain-quickjs, tools not on the agent"]
    print_table(["Tools", "Plain tool calling", *peers, "jsrepl", "jsrepl, `code_only`"], count_characters(catalogue))
    print_table(["Host CPU time of a turn", "50 tools", "5,000 tools", "Ratio"], measure_turns(catalogue))
    print_table(["Search", "CPU time"], measure_searches(catalogue))


if __name__ == "__main__":
    main()
