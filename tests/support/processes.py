"""Finds the processes that jsrepl started from this one, and runs scripts as hosts of their own."""

import signal
import subprocess
import sys
import textwrap
import time

import psutil


def restore_sigint():
    """For a child on a terminal. A test run in the background ignores SIGINT, and its children would too."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def _is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def find_fork_servers(host=None):
    children = (host or psutil.Process()).children()
    return [child for child in children if _is_running(child) and "fork-server" in child.cmdline()]


def find_workers(host=None):
    return [
        worker for fork_server in find_fork_servers(host) for worker in fork_server.children() if _is_running(worker)
    ]


def wait_until(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.01)
    return result


def wait_for_exit(processes):
    return wait_until(lambda: not any(map(_is_running, processes)))


def start_host(script, **options):
    source = "from jsrepl.runtime import ReplSession\n" + textwrap.dedent(script)
    command = [sys.executable, "-W", "error::ResourceWarning", "-c", source]
    pipe = subprocess.PIPE
    return psutil.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, **options)


def run_host(script, **options):
    host = start_host(script, **options)
    output, errors = host.communicate(timeout=100)
    assert (host.returncode, errors) == (0, "")
    return output.strip()
