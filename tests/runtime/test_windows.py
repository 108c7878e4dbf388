"""A worker on Windows, which has an operation object instead of resource limits. `.ci/wine` runs these."""

import ctypes
import os
import sys

import psutil
import pytest

from jsrepl.runtime.pool import launch
from jsrepl.runtime.worker import wire
from support.processes import start_host, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")


def test_a_worker_is_held_by_a_job_object(monkeypatch):
    from jsrepl.runtime.pool import job_object

    jobs = []
    hold = job_object.JobObject
    monkeypatch.setattr(job_object, "JobObject", lambda *arguments: jobs.append(hold(*arguments)) or jobs[-1])
    channel, worker = launch.launch_worker("process", 2**24, 2**20)
    with channel:
        (operation,) = jobs
        # JOBOBJECT_BASIC_PROCESS_ID_LIST: two counts in the first word, then the ids.
        members = (ctypes.c_size_t * 4)()
        query = job_object._kernel32.QueryInformationJobObject
        assert query(ctypes.c_void_p(operation._handle), 3, members, ctypes.sizeof(members), None)
        assert members[1:] == [worker._process.pid, 0, 0]
        channel.sendall(wire.encode_request((None, 2**24, [])))
        assert channel.recv(1000)
        operation.close()
        worker._process.wait(10)


def test_a_busy_worker_ends_when_its_host_is_killed():
    host = start_host("""
        import os
        from jsrepl.runtime.pool import launch
        pids, spawn = [os.getpid()], launch._spawn
        launch._spawn = lambda *arguments: (process := spawn(*arguments), pids.append(process.pid))[0]
        say = lambda: print(*pids, flush=True)
        ReplSession(timeout=None, tools={"say": say}).eval("await tools.say(); for (;;) {}")
    """)
    line = host.stdout.readline()
    assert line, host.stderr.read()
    host_pid, *worker_pids = map(int, line.split())
    assert worker_pids and all(map(psutil.pid_exists, worker_pids))
    os.kill(host_pid, 9)
    host.communicate(timeout=10)
    assert wait_until(lambda: not any(map(psutil.pid_exists, worker_pids)))
