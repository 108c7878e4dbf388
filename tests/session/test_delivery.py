"""A cell whose reply may be lost, to a killed server or to an interrupt, is listed in the next reply and guarded."""

import re

import pytest

from jsrepl.runtime.operations.driver import run_sync
from jsrepl.runtime.session.core import CellOptions, Session
from jsrepl.runtime.session.options import ReplOptions
from jsrepl.runtime.session.stores.stored_state import create_state
from jsrepl.runtime.toolsets.functions import FunctionToolset
from support.journals import compact_only_at_handoff

CELL = "await tools.pay({ key: crypto.randomUUID() })"


@pytest.mark.parametrize("ending", ["killed", "confirmed", "another cell"])
@pytest.mark.parametrize("has_snapshot", [False, True])
def test_the_last_cell_of_a_killed_process_is_guarded(store, ending, has_snapshot):
    payments = []
    toolset = FunctionToolset({"pay": lambda key: payments.append(key) or "paid" * 1000})

    def start_server():
        return Session(ReplOptions.create(), toolset, state=create_state(store, "a"), confirms_delivery=True)

    first = start_server()
    with compact_only_at_handoff():
        assert [run_sync(first.run_cell(CELL)).notes for _ in range(2)] == [[], []]
        if has_snapshot:
            first.store_snapshot()
            assert [record["kind"] for record in first.state.journal] == ["base"]
    if ending != "killed":
        run_sync(first.confirm_delivery() if ending == "confirmed" else first.run_cell("1"))
    second = start_server()
    result = run_sync(second.run_cell(CELL))
    if ending == "killed":
        assert (result.error.type, "may not have received its reply" in result.reply) == ("RepeatedCall", True)
        assert run_sync(second.run_cell(f"({CELL}).length", CellOptions(reuse_calls=True))).text == "4000"
    assert len(payments) == (2 if ending == "killed" else 3)


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize("is_committed", [False, True])
@pytest.mark.parametrize("ending", ["", "throw new Error('late')"])
def test_an_interrupt_at_the_commit_of_a_result_loses_no_note(monkeypatch, tmp_path, is_stored, is_committed, ending):
    payments = []
    state = create_state(tmp_path / "sessions.db" if is_stored else None, "a" if is_stored else None)
    toolset = FunctionToolset({"pay": lambda key: payments.append(key) or "paid" * 1000})
    session = Session(ReplOptions.create(), toolset, state=state)
    run_sync(session.report_undelivered(run_sync(session.run_cell("await tools.pay({ key: 'earlier' })"))))
    commit = state.commit

    def interrupt_commit(records, pending, ended=()):
        if is_committed or not ended:
            commit(records, pending, ended)
        if ended:
            monkeypatch.undo()
            raise KeyboardInterrupt

    monkeypatch.setattr(state, "commit", interrupt_commit)
    with pytest.raises(KeyboardInterrupt):
        run_sync(session.run_cell(f"await tools.pay({{ key: 'interrupted' }}); {ending}"))
    cell = "(await tools.pay({ key: 'interrupted' })).length"
    result = run_sync(session.run_cell(cell))
    assert re.findall(r'"key":"(\w+)"', "\n".join(result.notes)) == ["earlier", "interrupted"]
    assert result.error.type == "RepeatedCall"
    assert run_sync(session.run_cell(cell, CellOptions(reuse_calls=True))).text == "4000"
    assert payments == ["earlier", "interrupted"]
    session.close()
