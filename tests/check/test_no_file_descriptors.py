"""A lazy import that fails for lack of a file descriptor gives an error reply, and works once there is one."""

import sys

import pytest

from support.processes import run_host

SCRIPT = """
    import contextlib, os, resource

    with ReplSession(tools={"ping": lambda: "pong"}) as session:
        session.eval(%r)
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
        descriptors = []
        with contextlib.suppress(OSError):
            while True:
                descriptors.append(os.dup(1))
        error = session.eval(%r).error
        for descriptor in descriptors:
            os.close(descriptor)
        print("Too many open files" in error.message, session.eval(%r).text)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info < (3, 15) or sys.platform == "win32", reason="Needs lazy imports and rlimits.")
@pytest.mark.parametrize(
    ("first_cell", "cell", "expected"),
    [
        ("1", "await tools.ping()", "pong"),
        ("1", "await import('missing').catch(() => 'caught')", "caught"),
        ("1", "enum Level { Low }; Level.Low", "0"),
        ("await tools.ping()", "(await jsrepl.search('ping'))[0].name", "tools.ping"),
    ],
)
def test_a_failed_lazy_import_is_an_error_of_the_cell(first_cell, cell, expected):
    assert run_host(SCRIPT % (first_cell, cell, cell)) == f"True {expected}"
