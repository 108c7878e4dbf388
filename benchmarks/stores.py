"""Measures what `store=` adds to each call of a `ReplSession`. JSREPL_TEST_POSTGRES names the PostgreSQL server."""

import os
import statistics
import tempfile
import uuid
from collections.abc import Iterator
from functools import partial
from unittest import mock
from urllib.parse import urlencode

import psycopg
from rows import format_amount, iterate_rounds, print_table, scale_count, time_checked

from jsrepl import ReplSession
from jsrepl.runtime.session.stores.databases import Database

HEADER = [
    "`store`",
    "A trivial cell",
    "An effectful call in sequence",
    "Commits per such call",
    "An effectful call in `Promise.all`",
    "A `read_only` call in sequence",
]
CALL_COUNT = scale_count(200)
TRIVIAL_CELL = "'done'"
IN_SEQUENCE = f"for (let n = 0; n < {CALL_COUNT}; n++) await tools.%s({{ n }}); 'done'"
CONCURRENT = f"await Promise.all(Array.from({{ length: {CALL_COUNT} }}, (_, n) => tools.pay({{ n }}))); 'done'"


def echo(n: int) -> int:
    return n


def _count_commits(session: ReplSession, code: str) -> int:
    with mock.patch.object(Database, "open_transaction", autospec=True, side_effect=Database.open_transaction) as spy:
        session.eval(code)
    return sum(call.kwargs["is_write"] for call in spy.call_args_list)


def _measure_row(title: str, store: str | None) -> list[str]:
    tools, session_id = {"pay": echo, "read": echo}, store and uuid.uuid4().hex
    with ReplSession(tools=tools, read_only=["read"], store=store, session_id=session_id) as session:

        def time_cell(code: str, max_rounds: int) -> float:
            run_cell = partial(session.eval, code)
            return statistics.median(
                time_checked(lambda: run_cell().reply, "<result>done<") for _ in iterate_rounds(max_rounds, 2)
            )

        session.eval(CONCURRENT)
        cell_seconds = time_cell(TRIVIAL_CELL, 51)
        sequential, concurrent, read_only = (
            format_amount((time_cell(code, 5) - cell_seconds) / CALL_COUNT)
            for code in (IN_SEQUENCE % "pay", CONCURRENT, IN_SEQUENCE % "read")
        )
        commit_count = _count_commits(session, IN_SEQUENCE % "pay") - _count_commits(session, TRIVIAL_CELL)
    return [title, format_amount(cell_seconds), sequential, f"{commit_count / CALL_COUNT:.2f}", concurrent, read_only]


def describe_postgres(address: str) -> str:
    with psycopg.connect(address) as connection:
        return f"PostgreSQL, `fsync` {connection.execute('SHOW fsync').fetchone()[0]}"


def measure_rows() -> Iterator[list[str]]:
    yield _measure_row("None", None)
    with tempfile.TemporaryDirectory() as directory:
        yield _measure_row("SQLite, `synchronous = FULL`", f"{directory}/sessions.db")
    if address := os.environ.get("JSREPL_TEST_POSTGRES"):
        url = f"postgresql://?{urlencode(psycopg.conninfo.conninfo_to_dict(address))}"
        yield _measure_row(describe_postgres(address), url)


if __name__ == "__main__":
    print_table(HEADER, measure_rows())
