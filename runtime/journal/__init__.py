"""The stored history of a conversation: its records, replaying them, and compacting them."""
