"""Starts a thread with a stack of a given size. That size is one setting for the whole process, so it has one lock."""

import threading

_MIB = 2**20
_stack_size_lock = threading.Lock()


def start_thread_with_stack(thread: threading.Thread, stack_bytes: int) -> None:
    with _stack_size_lock:
        previous_size = threading.stack_size(-(-stack_bytes // _MIB) * _MIB)
        try:
            thread.start()
        finally:
            threading.stack_size(previous_size)
