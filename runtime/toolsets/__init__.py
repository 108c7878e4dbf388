"""The sources of the functions that a session's code can call: Python functions, files and MCP servers."""
