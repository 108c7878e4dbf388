"""Runs the parser on a thread with a large stack.

tree-sitter frees its parse stack by recursion in C, so `{a:{a:…` without end would overflow a usual one.
"""

import threading
from collections.abc import Callable

from jsrepl.thread_stack import start_thread_with_stack

_MIB = 2**20
# Three times what the worst known input takes. Only the pages that are touched cost memory.
_STACK_PER_BYTE = 64


def run_on_deep_stack[T](source_size: int, parse: Callable[[], T]) -> T:
    """Calls `parse` on a thread whose stack is deep enough for any source of this size."""
    results: list[T] = []
    thread = threading.Thread(target=lambda: results.append(parse()), name="jsrepl-parse")
    start_thread_with_stack(thread, source_size * _STACK_PER_BYTE + 2 * _MIB)
    thread.join()
    return results[0]
