"""`jsrepl mcp`: an MCP server that gives any client one js_eval tool in front of the user's own servers."""
