"""A real MCP server for test_mcp.py, on stdio or, given a port, on HTTP at loopback."""

import asyncio
import base64
import os
import sys

from mcp.server.mcpserver import Image, MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("shop", log_level="CRITICAL")
READ_ONLY = ToolAnnotations(read_only_hint=True)
refunded = []


@server.tool(annotations=READ_ONLY)
def list_orders() -> list[dict]:
    """Lists the open orders."""
    return [{"id": 1, "note": None}, {"id": 2, "note": "3.10"}]


@server.tool()
def refund(order_id: int, dry_run: bool = False) -> str:
    """Pays an order back."""
    refunded.append(order_id)
    return f"refunded {order_id}"


@server.tool(annotations=READ_ONLY)
def refunds() -> list[int]:
    """The orders that were paid back."""
    return sorted(refunded)


@server.tool(annotations=READ_ONLY)
def chart():
    """Draws the sales."""
    pixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
    return Image(data=base64.b64decode(pixel), format="png")


@server.tool(annotations=READ_ONLY)
async def hang() -> None:
    """Never ends."""
    await asyncio.sleep(600)


@server.tool(annotations=READ_ONLY)
def crash() -> None:
    """Ends the server."""
    os._exit(1)


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
