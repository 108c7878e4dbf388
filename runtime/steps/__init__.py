"""Tracks a cell step by step, with no I/O: its requests, the events that it received, and its outcome."""
