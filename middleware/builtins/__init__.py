"""The built-in functions that an agent answers with its own tools."""
