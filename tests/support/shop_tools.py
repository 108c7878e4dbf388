"""The tools of the shared front-end suite. Run as a program, this serves them over MCP on stdio."""

from typing import Any


def get_order(order_id: int) -> dict[str, Any]:
    """Returns one order."""
    return {"id": order_id, "total": 12.5, "tags": ["a", None]}


def pay(cents: int, dry_run: bool = False) -> str:
    """Pays an amount."""
    return f"paid {cents}"


def echo(text: str) -> str:
    """Returns its text."""
    return text


def fail() -> str:
    """Raises an error."""
    raise ValueError("out of stock")


# Under the names that `jsrepl mcp` gives the tools of a server called "shop".
TOOLS = {f"shop_{function.__name__}": function for function in (get_order, pay, echo, fail)}

if __name__ == "__main__":
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("shop", log_level="CRITICAL")
    for function in TOOLS.values():
        server.add_tool(function)
    server.run()
