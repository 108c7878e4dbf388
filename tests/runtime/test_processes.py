import asyncio
import os
import signal
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

from jsrepl.runtime import ReplSession
from jsrepl.runtime.pool import idle, launch, prewarm
from support.processes import find_fork_servers, find_workers, run_host, start_host, wait_for_exit, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture
def lone_worker():
    idle.clear()
    assert wait_until(lambda: not find_workers())
    with ReplSession(tools={"ping": lambda: "pong"}) as session:
        session.eval("let n = 1")
        (worker,) = find_workers()
        yield session, worker


def test_worker_is_confined(lone_worker):
    _, worker = lone_worker
    status = Path(f"/proc/{worker.pid}/status").read_text()
    assert "Seccomp:\t2" in status
    assert "NoNewPrivs:\t1" in status
    assert set(worker.environ()) <= {"LD_LIBRARY_PATH"}
    targets = sorted(os.readlink(entry).partition(":")[0] for entry in Path(f"/proc/{worker.pid}/fd").iterdir())
    assert targets == ["/dev/null"] * 3 + ["socket"]
    assert worker.rlimit(psutil.RLIMIT_FSIZE) == worker.rlimit(psutil.RLIMIT_NPROC) == (0, 0)
    assert worker.rlimit(psutil.RLIMIT_DATA)[1] < 10 * 256 * 2**20


def test_confinement_refuses_files_sockets_and_processes(tmp_path):
    (tmp_path / "secret").write_text("x")
    attempts = f"open({str(tmp_path / 'secret')!r})", "socket.socket()", "os.fork()", "os.kill(os.getpid(), 0)"
    output = run_host(f"""
        import os, socket
        from jsrepl.runtime.worker import sandbox
        ours, theirs = socket.socketpair()
        if os.fork() == 0:
            sandbox.confine_process(2**26)
            for attempt in {attempts!r}:
                try:
                    eval(attempt)
                except PermissionError:
                    theirs.send(b"refused ")
            os._exit(0)
        os.wait()
        print(ours.recv(100).decode())
        ours.close(), theirs.close()
    """)
    assert output.split() == ["refused"] * 4


def test_where_seccomp_is_refused_only_webassembly_runs_and_says_so():
    host = start_host("""
        import ctypes, struct
        from jsrepl.runtime.worker import sandbox
        # As some container runtimes do: prctl(PR_SET_SECCOMP, ...) fails in this process and its children.
        prctl = {"x86_64": 157, "aarch64": 167}[__import__("platform").machine()]
        rules = [(0x20, 0, 0, 0), (0x15, 0, 3, prctl), (0x20, 0, 0, 16), (0x15, 0, 1, 22)]
        rules += [(6, 0, 0, 0x50001), (6, 0, 0, 0x7FFF0000)]
        program = sandbox._Program(len(rules), b"".join(struct.pack("HBBI", *rule) for rule in rules))
        assert sandbox._prctl(38, 1, 0, 0, 0) == sandbox._prctl(22, 2, ctypes.byref(program), 0, 0) == 0
        error = ReplSession(tools={"say": print}).eval("await tools.say()").error
        print(error.type, error.message)
        print(ReplSession(engine="wasm").eval("1 + 1").text)
    """)
    output, errors = host.communicate(timeout=100)
    refusal, result = output.splitlines()
    assert refusal.startswith("WorkerCrashed") and "refused the seccomp filter" in refusal and "wasm" in refusal
    assert (result, "refuses seccomp filters" in errors) == ("2", True)


def test_a_socket_is_kept_open_until_the_fork_server_has_taken_it(lone_worker, monkeypatch):
    monkeypatch.setattr(launch, "MUST_AWAIT_TRANSFER", True)
    fork_server = lone_worker[1].parent()
    launched = []
    launching = threading.Thread(target=lambda: launched.extend(launch.launch_worker("process", 2**24, 2**20)))
    fork_server.suspend()
    try:
        launching.start()
        launching.join(0.1)
        assert not launched
    finally:
        fork_server.resume()
    launching.join()
    channel, process = launched
    assert process.kill_and_get_exit_code() == -signal.SIGKILL
    channel.close()
    with ReplSession() as session:
        assert asyncio.run(session.aeval("1 + 1")).text == "2"


def test_worker_runs_in_utc_whatever_the_host_does():
    script = "print(ReplSession().eval('new Date(2024, 0, 1).toISOString()').text)"
    assert run_host(script, env={**os.environ, "TZ": "JST-9"}) == "2024-01-01T00:00:00.000Z"


@pytest.mark.parametrize("code", ["for (;;) {}", "await new Promise(r => setTimeout(r, 60000))"])
def test_worker_killed_in_a_cell(lone_worker, code):
    session, worker = lone_worker
    threading.Timer(0.1, worker.kill).start()
    error = session.eval(f"n = 2; await tools.ping(); {code}", timeout=None).error
    assert (error.type, "signal 9" in error.message) == ("WorkerCrashed", True)
    assert session.eval("n").value == 1


@pytest.mark.slow
def test_killing_an_idle_worker_never_fails_the_next_cell(lone_worker):
    session, _ = lone_worker
    for expected in range(2, 42):
        for worker in find_workers():
            worker.kill()
        result = session.eval("await tools.ping(); ++n")
        for worker in find_workers():
            worker.kill()
        assert (result.error, result.value) == (None, expected)


def test_a_cell_that_has_made_no_call_is_retried_once(lone_worker):
    session, worker = lone_worker
    threading.Timer(0.05, worker.kill).start()
    assert session.eval("n++; await new Promise(r => setTimeout(r, 300)); n").value == 2


def test_a_worker_that_exits_on_a_denied_system_call_is_logged_as_a_warning():
    printed = run_host("""
        import logging, sys, time
        from jsrepl.runtime.pool import launch
        logging.basicConfig(stream=sys.stdout, format="%(levelname)s %(message)s")
        without_polling = (
            "from jsrepl.runtime.worker import sandbox\\n"
            "del sandbox._ALLOWED_SYSCALLS['poll'], sandbox._ALLOWED_SYSCALLS['ppoll']\\n"
            "sandbox._PROGRAM = sandbox._build_filter()\\n"
        )
        launch._BOOTSTRAP = launch._BOOTSTRAP.replace("main(*", without_polling + "main(*")
        with ReplSession() as session:
            session.eval("let n = 1")
            time.sleep(0.2)
            print(session.eval("n").text)
    """)
    warning, value = printed.splitlines()
    assert warning.startswith("WARNING A worker exited because the seccomp filter denied a system call")
    assert value == "1"


def test_fork_server_killed_between_cells(lone_worker):
    session, worker = lone_worker
    worker.parent().kill()
    assert wait_for_exit([worker])
    assert session.eval("n").reply == "<result>1</result>"


def test_closing_leaves_no_worker_thread_or_descriptor():
    async def later():
        return 1

    def use(engine):
        with ReplSession(engine=engine, timeout=0.05, tools={"now": lambda: 1, "later": later}) as session:
            assert session.eval("await tools.now() + await tools.later()").value == 2
            assert session.eval("for (;;) {}").error.type == "Timeout"
            session.eval("1")

    def usage():
        return len(find_workers()), threading.active_count(), psutil.Process().num_fds()

    idle.clear()
    use("process")
    prewarm.clear()
    assert wait_until(lambda: not find_workers())
    before = usage()
    for engine in ("process", "inline") * 3:
        use(engine)
    ReplSession().eval("'dropped without close'")
    prewarm.clear()
    assert wait_until(lambda: all(now <= then for now, then in zip(usage(), before, strict=True)))


def test_idle_worker_exits_by_itself(lone_worker, monkeypatch):
    session, worker = lone_worker
    monkeypatch.setattr(idle, "IDLE_SECONDS", 0.05)
    session.eval("n++")
    assert wait_for_exit([worker])
    assert session.eval("n").value == 2


@pytest.mark.parametrize("ending", ["exit", "exception", "sigkill"])
def test_nothing_outlives_the_host(ending):
    host = start_host("""
        import threading
        idle, busy = ReplSession(), ReplSession(timeout=None, tools={"hang": threading.Event().wait, "say": print})
        idle.eval("1")
        code = "tools.hang(); await tools.say({end: 'spinning\\\\n', flush: true}); for (;;) {}"
        threading.Thread(target=busy.eval, args=(code,), daemon=True).start()
        assert input() == "exit"
    """)
    assert host.stdout.readline() == "spinning\n"
    descendants = host.children(recursive=True)
    assert len(descendants) == 3
    if ending == "sigkill":
        host.kill()
    host.communicate(ending, timeout=10)
    assert wait_for_exit(descendants)


def test_ctrl_c_stops_the_cell_and_keeps_the_variables():
    host = start_host("""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        session = ReplSession(timeout=None, tools={"say": print})
        session.eval("let n = 1")
        try:
            session.eval("n = 2; await tools.say({flush: true}); for (;;) {}")
        except KeyboardInterrupt:
            print(session.eval("n").text)
    """)
    host.stdout.readline()
    spinning = find_workers(host)
    host.send_signal(signal.SIGINT)
    assert host.stdout.readline() == "1\n"
    assert wait_for_exit(spinning)
    host.communicate()


def test_forked_host_and_its_parent_both_go_on():
    output = run_host("""
        import os, sys
        session = ReplSession()
        session.eval("let n = 1")
        for add in (10, 20):
            if os.fork() == 0:
                print(session.eval(f"n += {add}").text, flush=True)
                sys.exit()
            os.wait()
        print(session.eval("n").text)
    """)
    assert output.split() == ["11", "21", "1"]


@pytest.mark.slow
def test_a_thousand_conversations_concurrently_under_a_low_descriptor_limit():
    output = run_host("""
        import asyncio, resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))

        async def talk(n):
            session = ReplSession()
            await session.aeval(f"const mine = {n}; await new Promise(r => setTimeout(r, 5))")
            return session

        async def main():
            sessions = await asyncio.gather(*map(talk, range(1000)))
            print(all(each.eval("mine").reply == f"<result>{n}</result>" for n, each in enumerate(sessions)))

        asyncio.run(main())
    """)
    assert output == "True"


def test_without_fork_each_worker_is_spawned(monkeypatch):
    monkeypatch.setattr(launch, "CAN_FORK", False)
    idle.clear()
    before = set(psutil.Process().children())
    with ReplSession() as session:
        session.eval("const depth = (n: number): number => n && 1 + depth(n - 1)")
        assert session.eval("new Array(2 ** 32 - 1).sort()", timeout=0.05).error.type == "Timeout"
        assert session.eval("depth(5000)").value == 5000
        (spawned,) = set(psutil.Process().children()) - before
        assert spawned not in find_fork_servers()
    assert wait_for_exit([spawned])


def test_host_that_cannot_start_a_worker_says_so_and_loses_nothing(monkeypatch):
    with ReplSession() as session:
        session.eval("const kept = 1")
        idle.clear()
        with monkeypatch.context() as patch:
            patch.setattr(launch, "CAN_FORK", False)
            patch.setattr(sys, "executable", "/bin/false")
            assert session.eval("kept").error.type == "WorkerCrashed"
        assert session.eval("kept").reply == "<result>1</result>"


def test_among_many_idle_workers_those_that_are_quick_to_rebuild_go_first(lone_worker, monkeypatch):
    session, costly = lone_worker
    session.eval("while (n < 5e5) n++")
    monkeypatch.setattr(idle, "MAX_IDLE_CHEAP_WORKERS", 2)
    others = [ReplSession() for _ in range(5)]
    for number, other in enumerate(others):
        other.eval(f"const mine = {number}")
    prewarm.clear()
    prewarm.clear()
    assert wait_until(lambda: len(find_workers()) == 2)
    assert costly in find_workers()
    assert [other.eval("mine").value for other in others] == [0, 1, 2, 3, 4]


def test_nothing_blocks_an_event_loop_in_a_way_that_langgraph_dev_refuses():
    printed = run_host("""
        import asyncio
        from blockbuster import BlockBuster

        for name, function in BlockBuster().functions.items():
            if not name.startswith(("threading.", "io.", "os.path.", "os.stat", "os.listdir")):
                function.activate()

        async def main():
            session = ReplSession(timeout=0.1, tools={"one": lambda: 1})
            for code in ["let n = await tools.one()", "for (;;) {}", "new Array(2 ** 32 - 1).sort()", "n"]:
                result = await session.aeval(code)
                print(result.error.type if result.error else result.text)

        asyncio.run(main())
    """)
    assert printed.split() == ["undefined", "Timeout", "Timeout", "1"]


@pytest.mark.slow
async def test_a_fork_server_that_is_behind_does_not_block_the_event_loop(lone_worker, monkeypatch):
    monkeypatch.setattr(idle, "get_max_workers", lambda: 1000)
    (fork_server,) = [template for template in find_fork_servers() if "process" in template.cmdline()]
    fork_server.suspend()
    try:
        # More requests than its socket holds. Only a loop that still turns can wake it.
        cells = asyncio.gather(*(ReplSession().aeval(str(n)) for n in range(320)))
        await asyncio.sleep(0.05)
    finally:
        fork_server.resume()
    assert [result.text for result in await cells] == [str(n) for n in range(320)]


def test_a_worker_has_the_scheduling_policy_of_the_host(lone_worker):
    _, worker = lone_worker
    assert os.sched_getscheduler(worker.pid) == os.sched_getscheduler(0)


def test_the_worker_of_a_paused_cell_exits_by_itself(monkeypatch):
    idle.clear()
    monkeypatch.setattr(idle, "IDLE_SECONDS", 0.05)
    with ReplSession(tools={"pay": lambda: 7}, needs_approval=["pay"]) as session:
        session.eval("1")
        (call,) = session.eval("await tools.pay()").pending_calls
        ((worker, _),) = idle._idle.values()
        assert wait_until(lambda: not worker.connection.is_alive())
        assert session.resume_cell({call.id: True}).value == 7


def test_the_idle_timeout_does_not_apply_while_a_cell_waits(monkeypatch):
    monkeypatch.setattr(idle, "IDLE_SECONDS", 0.1)
    with ReplSession(tools={"wait": lambda: time.sleep(0.2) or 7}) as session:
        session.eval("1")
        assert session.eval("await tools.wait()").reply == "<result>7</result>"
