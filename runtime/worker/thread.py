"""Where a worker is not a forked process, its engine runs on a thread with a stack of the right size."""

import threading
from collections.abc import Callable

from jsrepl.runtime.worker import wire
from jsrepl.thread_stack import start_thread_with_stack


def start_thread(target: Callable[[], None], stack_size: int) -> threading.Thread:
    """Starts a daemon thread whose stack can hold `stack_size` bytes of JavaScript."""
    thread = threading.Thread(target=target, name="jsrepl-engine", daemon=True)
    start_thread_with_stack(thread, stack_size + wire.STACK_MARGIN)
    return thread
