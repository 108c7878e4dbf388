"""A real MCP server for the slow tests, on stdio or, given a transport and a port, at loopback."""

import os
import subprocess
import sys
from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("depot", instructions="Weights are in grams.", log_level="CRITICAL")


@server.tool()
def text(length: int) -> str:
    return "x" * length


@server.tool()
def start_helper() -> int:
    """Starts a process that would outlive the server, and that holds its stdout."""
    return subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(60)"]).pid


class Person(BaseModel):
    name: str


def elicit_person() -> Elicit[Person]:
    return Elicit("Name?", Person)


@server.tool()
def ask_name(person: Annotated[Person, Resolve(elicit_person)]) -> str:
    return person.name


@server.tool()
async def add_tool(context: Context) -> None:
    server.add_tool(text, name="added")
    await context.notify_tools_changed()
    await context.session.send_tool_list_changed()


@server.tool()
def crash() -> None:
    os._exit(1)


if sys.argv[1:]:
    server.run(sys.argv[1], host="127.0.0.1", port=int(sys.argv[2]))
else:
    server.run()
