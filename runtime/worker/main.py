"""The entry point of a fork server, or of a single worker on a system without fork."""

import functools
import os
import signal
import socket
import sys
import time

from jsrepl.runtime.worker import wire
from jsrepl.runtime.worker.engine import Engine, NativeEngine
from jsrepl.runtime.worker.serve import refuse_steps, serve_steps, warm_up

if sys.platform != "win32":
    from jsrepl.runtime.worker import sandbox


def _create_engine(name: str, zone_file: str) -> Engine:
    if name == "wasm":
        from jsrepl.runtime.worker.wasm import WasmEngine

        return WasmEngine(zone_file)
    # On Windows, QuickJS asks the system for its zone, whatever TZ says.
    return NativeEngine(zone_file, is_in_utc=sys.platform != "win32")


def _run_worker(engine: Engine, filtered: bool, channel: socket.socket, memory_limit: int, stack_size: int) -> None:
    engine.prepare(memory_limit, stack_size)
    # A prewarmed worker has time to copy the pages that a cell writes to.
    if not wire.wait_until_ready(channel, 0):
        warm_up(engine, stack_size)
    if sys.platform != "win32":
        try:
            sandbox.confine_process(memory_limit, filtered=filtered)
        except OSError as error:
            refuse_steps(
                channel,
                f"this system refused the seccomp filter that confines it ({error}), so no code was run. "
                'The operator must allow seccomp filters, or choose engine="wasm", which needs none',
            )
            return
    serve_steps(channel, engine, stack_size, owns_process=True)


def main(
    role: str, engine_name: str, zone_file: str, descriptor: str, memory_limit: str = "0", stack_size: str = "0"
) -> None:
    """Takes the command line that `pool.launch` wrote, and never returns."""
    engine = _create_engine(engine_name, zone_file)
    os.environ.clear()
    os.environ["TZ"] = "UTC0"
    if sys.platform == "win32":
        channel = socket.fromshare(sys.stdin.buffer.read())
    else:
        time.tzset()
        # The host may have ignored or blocked the signals that stop a runaway cell.
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        channel = socket.socket(fileno=int(descriptor))
    filtered = sys.platform == "win32" or not engine.confines_itself or sandbox.can_filter()
    if not filtered:
        print("jsrepl: this system refuses seccomp filters, so WebAssembly alone confines cells.", file=sys.stderr)
    # Until here, the host's stderr shows why a start failed.
    os.dup2(1, 2)
    work = functools.partial(_run_worker, engine, filtered)
    if role == "fork-server":
        from jsrepl.runtime.worker.fork_server import ForkServer

        if isinstance(engine, NativeEngine):
            warm_up(engine, wire.STACK_MARGIN // 2)
        ForkServer(channel, work).run()
    else:
        # Not in the fork server, where `threading` would run its own code after every fork.
        from jsrepl.runtime.worker.thread import start_thread

        channel.sendall(wire.BOOTED)
        start_thread(lambda: work(channel, int(memory_limit), int(stack_size)), int(stack_size)).join()
    os._exit(0)
