"""The checkpointers that keep a conversation in a real database, and one without task paths."""

import contextlib
import os

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver


def get_postgres_address():
    """Skips the test if there is no server."""
    return os.environ.get("JSREPL_TEST_POSTGRES") or pytest.skip(
        "JSREPL_TEST_POSTGRES does not name a PostgreSQL server"
    )


@contextlib.asynccontextmanager
async def open_saver(address, *, asynchronous):
    """A saver that is set up. An address that ends in `.db` is a SQLite file."""
    blocking, awaitable = (
        (SqliteSaver, AsyncSqliteSaver) if address.endswith(".db") else (PostgresSaver, AsyncPostgresSaver)
    )
    if asynchronous:
        async with awaitable.from_conn_string(address) as saver:
            await saver.setup()
            yield saver
    else:
        with blocking.from_conn_string(address) as saver:
            saver.setup()
            yield saver


class PathlessSaver(InMemorySaver):
    """Takes no task paths, so it returns the writes of a step in any order."""

    def put_writes(self, config, writes, task_id):
        return super().put_writes(config, writes, task_id)
