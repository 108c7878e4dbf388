"""A stored session whose process is killed, or whose write fails, at a chosen point.

Run as `faulty_session.py STORE SESSION LOG POINT`, it kills itself at that point. A point is the moment before or
after a commit, or before or after a tool's effect.
"""

import asyncio
import contextlib
import itertools
import json
import os
import signal
import sys
from unittest import mock

from jsrepl import ReplSession, get_current_call
from jsrepl.runtime.session.stores.databases import Database

CELL = """const paid = [];
for (const cents of [1, 2]) paid.push(await tools.pay({ cents, key: crypto.randomUUID() }));
paid.push(...await Promise.all([3, 4].map((cents) => tools.pay({ cents, key: Date.now() }))));
paid.push(...await Promise.all([5, 6].map((cents) => tools.refund({ cents, key: Math.random() }))));
paid.push(await tools.pay({ cents: 7, key: 0 }));
paid.join()"""
EXPECTED = "1,2,3,4,5,6,7"


class Host:
    """Runs `CELL`, and calls `fault(kind)` at point number `fatal_point`."""

    def __init__(self, store, session_id, log_path, fatal_point=None, fault=None, asynchronous=False):
        self._log_path, self._fatal_point, self._fault = log_path, fatal_point, fault
        self._points, self._asynchronous = itertools.count(), asynchronous
        tools = {"pay": self._apply_effect, "refund": self._apply_effect}
        self.session = ReplSession(tools=tools, needs_approval=["refund"], store=store, session_id=session_id)
        self.approved_ids = []

    def _pass_point(self, kind):
        if next(self._points) == self._fatal_point:
            self._fault(kind)

    def _apply_effect(self, cents, key):
        self._pass_point("effect")
        with open(self._log_path, "a") as log:
            log.write(json.dumps([cents, get_current_call().id, key]) + "\n")
        self._pass_point("effect")
        return cents

    @contextlib.contextmanager
    def watch_commits(self):
        open_transaction = Database.open_transaction

        @contextlib.contextmanager
        def open_watched(database, *, is_write):
            with open_transaction(database, is_write=is_write):
                yield
                if is_write:
                    self._pass_point("commit")
            if is_write:
                self._pass_point("commit")

        self.session.get_pending_calls()  # Creates the schema.
        with mock.patch.object(Database, "open_transaction", open_watched):
            yield

    def run_to_end(self):
        """Starts or continues the cell, approves every call, and returns the value of `paid`."""
        session = self.session
        if not session.has_unfinished_cell() and session.eval("typeof paid").text == "undefined":
            asyncio.run(session.aeval(CELL)) if self._asynchronous else session.eval(CELL)
        while session.has_unfinished_cell():
            decisions = {call.id: True for call in session.get_pending_calls()}
            self.approved_ids += decisions
            asyncio.run(session.aresume_cell(decisions)) if self._asynchronous else session.resume_cell(decisions)
        return session.eval("paid.join()").text


if __name__ == "__main__":
    store, session_id, log_path, point = sys.argv[1:]
    host = Host(
        store, session_id, log_path, int(point), lambda _: os.kill(os.getpid(), signal.SIGKILL), int(point) % 3 == 0
    )
    with host.watch_commits():
        host.run_to_end()
