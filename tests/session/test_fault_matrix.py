"""A kill or a failed write, at every point of a cell with sequential, concurrent and gated calls."""

import collections
import contextlib
import itertools
import json
import subprocess
import sys

import pytest

from jsrepl import SessionBusyError, StoreError
from support import faulty_session
from support.faulty_session import EXPECTED, Host
from support.processes import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def count_repeats(log_path):
    """Returns the calls that ran twice, having checked that each kept its id and arguments."""
    counts = collections.Counter(log_path.read_text().splitlines())
    assert sorted(json.loads(line)[0] for line in counts) == [1, 2, 3, 4, 5, 6, 7]
    assert max(counts.values()) <= 2
    return {json.loads(line)[0] for line, count in counts.items() if count > 1}


def run_when_unlocked(host):
    """PostgreSQL releases a killed client's lock a moment after the kill."""

    def try_run():
        with contextlib.suppress(SessionBusyError):
            return host.run_to_end()

    return wait_until(try_run)


def test_a_kill_anywhere_repeats_only_calls_in_flight(store, tmp_path, record_property):
    for point in itertools.count():
        log_path = tmp_path / f"{point}.log"
        log_path.touch()
        command = [sys.executable, "-P", faulty_session.__file__, store, f"s{point}", log_path, str(point)]
        exit_code = subprocess.run(command, check=False).returncode
        last_effects = [json.loads(line)[0] for line in log_path.read_text().splitlines()[-1:]]
        assert run_when_unlocked(Host(store, f"s{point}", log_path)) == EXPECTED
        in_flight = next((group for group in ({3, 4}, {5, 6}) if group & {*last_effects}), {*last_effects})
        assert count_repeats(log_path) <= in_flight
        if exit_code == 0:
            break
        assert exit_code == -9
    record_property("points", point)
    assert point > 35


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("same_process", [False, True])
def test_a_failed_write_anywhere_repeats_nothing(store, tmp_path, asynchronous, same_process):
    kinds = []

    def fail(kind):
        kinds.append(kind)
        if kind == "commit":
            raise OSError("No space left on device")

    for point in itertools.count():
        log_path = tmp_path / f"{point}.log"
        host = Host(store, f"s{point}", log_path, point, fail, asynchronous)
        with contextlib.suppress(StoreError), host.watch_commits():
            host.run_to_end()
        successor = host if same_process else Host(store, f"s{point}", log_path)
        assert successor.run_to_end() == EXPECTED
        assert count_repeats(log_path) == set()
        if len(kinds) == point:
            break
    assert kinds.count("commit") > 20
