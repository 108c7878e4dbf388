"""Executes cells, and reports their outcomes."""
