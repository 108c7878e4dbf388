"""Takes each call from code through the agent's hooks and wrappers to its tool."""
