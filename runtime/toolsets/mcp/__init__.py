"""The user's MCP servers as a toolset. It needs the `mcp` extra."""
