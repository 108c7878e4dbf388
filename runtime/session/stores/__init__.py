"""Durable sessions, in a SQLite file or in PostgreSQL."""
