"""A conversation that changes replica on every turn pays for its history each time, so it is compacted sooner."""

from unittest import mock

import pytest

from jsrepl.runtime import ReplSession
from jsrepl.runtime.journal import background, compaction
from support.journals import get_record_kinds, restore_session


@pytest.fixture(autouse=True)
def fixed_weights(monkeypatch):
    """Each cell weighs a fifth of the least weight, and no capture runs out of time."""
    monkeypatch.setattr(compaction, "MIN_REPLAY_COST_MS", 50_000)
    monkeypatch.setattr(compaction, "SLOW_REPLAY_COST_MS", 10**9)
    monkeypatch.setattr(compaction, "estimate_replay_cost", lambda *_: 10_000)
    monkeypatch.setattr(background, "_is_due", lambda _: False)


def run_on_new_replicas(cells):
    session = ReplSession()
    for cell in cells:
        with session:
            assert not session.eval(cell).error
        session = restore_session(session)
    return session


def test_cell_that_had_to_replay_compacts_sooner():
    cells = ["let n = 0", "n++", "n++"]
    with ReplSession() as warm:
        for cell in cells:
            warm.eval(cell)
        assert get_record_kinds(warm) == ["cell"] * 3
    with run_on_new_replicas(cells) as moved:
        assert get_record_kinds(moved) == ["base"]
        assert moved.eval("n").text == "2"


def test_failed_try_is_not_repeated_on_the_next_replica():
    with mock.patch.object(compaction, "compact_worker", wraps=compaction.compact_worker) as tries:
        session = run_on_new_replicas(["const g = (function* () {})()", "1", "2", "3", "4"])
    assert get_record_kinds(session) == ["cell"] * 5
    assert tries.call_count == 1
