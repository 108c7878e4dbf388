"""The formats of the messages between the host and a worker or a fork server, and the sizes that both sides must know.

The host's requests are marshalled. A worker is not trusted, so its replies are only numbers and text.
"""

import marshal
import select
import socket
import struct

# A request is its length, then a marshalled tuple: (CPU seconds or None, memory limit, events).
REQUEST_HEADER = struct.Struct("<Q")
# A float instead of the tuple is the idle timeout: the worker exits if nothing arrives within that many seconds, now
# and whenever a later step leaves it between cells.
# A reply is this header, then the guest's report: length, status, CPU seconds, growth of peak memory in bytes.
REPLY_HEADER = struct.Struct("<QBdq")
OK, TIMEOUT, OUT_OF_MEMORY, BROKEN = range(4)
UNKNOWN_PEAK = -1
# The exit code of a worker that could not continue because the seccomp filter denied a system call.
EXIT_SYSCALL_DENIED = 77
# A worker that is a new Python process sends this first.
BOOTED = b"B"

# To the fork server: a command, the host's number for the worker, its memory limit and its stack size.
COMMAND = struct.Struct("<cQQQ")
FORK, FORK_AND_REPORT, KILL, KILL_AND_REPORT = b"F", b"A", b"K", b"R"
# From the fork server, once it has obeyed such a command: the worker's number, and its exit code if it was killed.
WORKER_REPORT = struct.Struct("<Qi")

# Capturing or restoring a state holds it several times over.
COMPACTION_MEMORY_FACTOR = 4
# Room on the real stack beyond QuickJS's own limit.
STACK_MARGIN = 2 * 2**20
# Python, and a step's text in its several encodings.
_OVERHEAD_BYTES = 256 * 2**20


def compute_process_memory_limit(memory_limit: int) -> int:
    """Returns the most memory that a worker's whole process may take."""
    return memory_limit * 2 * COMPACTION_MEMORY_FACTOR + _OVERHEAD_BYTES


def encode_request(request: object) -> bytes:
    """Returns a request as it is sent."""
    body = marshal.dumps(request)  # type: ignore[arg-type]
    return REQUEST_HEADER.pack(len(body)) + body


def wait_until_ready(channel: socket.socket, seconds: float | None, writing: bool = False) -> bool:
    """Waits until `channel` can be read, or written, and returns False if `seconds` pass first."""
    # `select` cannot take a descriptor past 1023, but it is all that Windows has.
    if not hasattr(select, "poll"):
        return any(select.select([] if writing else [channel], [channel] if writing else [], [], seconds))
    poll = select.poll()
    poll.register(channel, select.POLLOUT if writing else select.POLLIN)
    return bool(poll.poll(None if seconds is None else min(seconds * 1000, 2**31 - 1)))
