"""Adapters that give other agent frameworks the REPL. Each module needs its own extra."""
