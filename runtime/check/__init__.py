"""Checks the static analysis of a cell (`transpile/check/`) against the tools' schemas and the session's variables."""
