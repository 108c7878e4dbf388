"""How the model learns what code can call: the prompt, and search over the tools that do not fit in it."""
