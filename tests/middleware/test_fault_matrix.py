"""The host is killed, or a write fails, at one point after another of a cell with every kind of call.

Another process then resumes the run, or sends a new message. Each case takes a different share of the points;
JSREPL_TEST_EVERY_POINT=1 makes each take them all.
"""

import itertools
import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from support.savers import get_postgres_address

HERE = Path(__file__).parent
LABELS = ["1 first", "2 second", "3 a", "3 b", "3 slow", "4 a", "4 b", "4 free", "6 last"]
CASES = list(
    itertools.product(["kill", "failed write"], ["resume", "new message"], ["sqlite", "postgres"], [False, True])
)
STRIDE = 1 if os.environ.get("JSREPL_TEST_EVERY_POINT") else 17


def get_labels(events, kind):
    return [event[1] for event in events if event[0] == kind]


def check_resumed(issue, before, events, report):
    results = [f"did {label}" for label in LABELS]
    assert report["replies"][-1] == f"<result>{','.join([results[0], 'noted', *results[1:]])}</result>"
    assert sorted(report["basket"]) == LABELS
    starts = [tuple(event[1:]) for event in events if event[0] == "start"]
    assert len(set(starts)) == len({label for label, _, _ in starts}), "a call came back with another id or arguments"
    repeated = {label for label, count in Counter(get_labels(events, "start")).items() if count > 1}
    stage = max(get_labels(before, "start"), default="0")[0]
    in_flight = {label for label in get_labels(before, "start") if label[0] == stage} if issue == "kill" else set()
    assert repeated <= in_flight


def check_reported(before, events, report):
    started, ended = get_labels(before, "start"), get_labels(before, "end")
    assert get_labels(events, "start") == started
    if len(report["told"]) == 2 and report["told"][1].startswith("<result>"):
        assert sorted(report["basket"]) == LABELS
        return
    listed = {label: call for label in LABELS for call in report["calls"] if label in call["call"]}
    finished = {label for label, item in listed.items() if item["state"] == "returned"}
    assert sorted(report["basket"]) == sorted(finished)
    for label in finished:
        # One of the last may have ended just as another's result was being stored.
        is_cut_off = label[0] == max(started)[0] and "before the result was ready" in listed[label]["value"]
        assert label in ended
        assert listed[label]["value"] == f"did {label}" or is_cut_off
    for label in set(started) & set(LABELS):
        assert listed[label]["state"] in ("returned", "may or may not have happened")
        assert label in finished or label[0] == max(started)[0]
        assert '<error type="Cancelled">' in report["told"][1]
        assert "tools.act" in report["told"][1]


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.skipif(not hasattr(os, "fork"), reason="The hosts are forked")
@pytest.mark.parametrize(("issue", "recovery", "database", "asynchronous"), CASES)
def test_no_finished_call_repeats_none_is_lost_and_every_list_is_true(
    tmp_path, issue, recovery, database, asynchronous
):
    operation = {
        "fault": issue,
        "recovery": recovery,
        "address": get_postgres_address() if database == "postgres" else str(tmp_path / "threads.db"),
        "async": asynchronous,
        "first": 3 * CASES.index((issue, recovery, database, asynchronous)) % STRIDE,
        "stride": STRIDE,
    }
    command = [sys.executable, HERE / "faulty_hosts.py", json.dumps(operation)]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "PYTHONPATH": str(HERE.parent)})
    assert done.returncode == 0, done.stderr
    diaries = [json.loads(line) for line in done.stdout.splitlines()]
    print(f"{len(diaries)} points")
    assert len(diaries) >= 50 // STRIDE
    for events in diaries:
        before, (report,) = events[: events.index(["restart"])], get_labels(events, "report")
        for index, event in enumerate(events):
            if event[0] == "start" and event[1] in ("4 a", "4 b"):
                assert ["4 a", "4 b"] in get_labels(events[:index], "approved")
        try:
            if recovery == "resume":
                check_resumed(issue, before, events, report)
            else:
                check_reported(before, events, report)
        except (AssertionError, KeyError) as error:
            error.add_note("\n".join(map(str, events)))
            raise
