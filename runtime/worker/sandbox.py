"""Confines a worker process with resource limits and, on Linux, a seccomp filter.

JavaScript has no way to make a system call. This is in case a fault in the engine lets a cell run native code.
"""

import contextlib
import ctypes
import errno
import os
import resource
import signal
import struct
import sys

from jsrepl.runtime.worker import wire

_PR_SET_PDEATHSIG, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 1, 22, 38
_SECCOMP_MODE_FILTER = 2
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _FAIL_WITH_EPERM, _KILL = 0x7FFF0000, 0x00050001, 0x80000000
_SYSCALL_OFFSET, _ARCHITECTURE_OFFSET = 0, 4

# The kernel's audit number for each machine, and its column below.
_MACHINES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}
# `sendto` cannot open anything, and the only socket is the connected one to the host.
_ALLOWED_SYSCALLS = {
    "recvfrom": (45, 207),
    "sendto": (44, 206),
    "clock_gettime": (228, 113),
    "setitimer": (38, 103),
    "getrusage": (98, 165),
    # Python 3.14 calls `poll`, and 3.15 `ppoll`. arm64 has only the latter.
    "poll": (7, 73),
    "ppoll": (271, 73),
    "brk": (12, 214),
    "mmap": (9, 222),
    "munmap": (11, 215),
    "mremap": (25, 216),
    "mprotect": (10, 226),
    "madvise": (28, 233),
    "futex": (202, 98),
    "gettimeofday": (96, 169),
    "rt_sigreturn": (15, 139),
    "rt_sigprocmask": (14, 135),
    "restart_syscall": (219, 128),
    "close": (3, 57),
    "exit": (60, 93),
    "exit_group": (231, 94),
}


class _Program(ctypes.Structure):
    """The kernel's `sock_fprog`: a filter in classic BPF."""

    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def _build_filter() -> _Program | None:
    if sys.platform != "linux" or os.uname().machine not in _MACHINES or sys.maxsize < 2**32:
        return None
    architecture, column = _MACHINES[os.uname().machine]
    numbers = [row[column] for row in _ALLOWED_SYSCALLS.values()]
    instructions = [
        (_LOAD, 0, 0, _ARCHITECTURE_OFFSET),
        (_JUMP_IF_EQUAL, 1, 0, architecture),
        (_RETURN, 0, 0, _KILL),
        (_LOAD, 0, 0, _SYSCALL_OFFSET),
        *((_JUMP_IF_EQUAL, len(numbers) - index, 0, number) for index, number in enumerate(numbers)),
        (_RETURN, 0, 0, _FAIL_WITH_EPERM),
        (_RETURN, 0, 0, _ALLOW),
    ]
    return _Program(len(instructions), b"".join(struct.pack("HBBI", *instruction) for instruction in instructions))


# Built once, in the fork server.
_PROGRAM = _build_filter()
_prctl = ctypes.CDLL(None, use_errno=True).prctl if sys.platform == "linux" else None


def _lower_limit(limit: int, value: int) -> None:
    hard = resource.getrlimit(limit)[1]
    value = value if hard == resource.RLIM_INFINITY else min(value, hard)
    # macOS refuses some limits outright.
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(limit, (value, value))


def grow_stack_limit(stack_size: int) -> int:
    """Grows the main thread's stack limit as far as it may go, and returns how much QuickJS can use of it."""
    _lower_limit(resource.RLIMIT_STACK, stack_size + wire.STACK_MARGIN)
    granted = resource.getrlimit(resource.RLIMIT_STACK)[0]
    return stack_size if granted == resource.RLIM_INFINITY else max(granted - wire.STACK_MARGIN, granted // 2)


def die_with_parent() -> None:
    """Has Linux kill this process when its fork server ends. Does nothing on other systems."""
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)


def can_filter() -> bool:
    """Returns False if this system should take a seccomp filter, yet refuses all of them. It installs none."""
    if not (_prctl and _PROGRAM):
        return True
    if _prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0):
        return False
    # A kernel that takes filters gets as far as reading this one, which is not there.
    _prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, None, 0, 0)
    return ctypes.get_errno() == errno.EFAULT


def confine_process(memory_limit: int, *, filtered: bool = True) -> None:
    """Confines this process permanently. Raises OSError if the kernel refuses the filter."""
    _lower_limit(resource.RLIMIT_DATA, wire.compute_process_memory_limit(memory_limit))
    for limit in (resource.RLIMIT_CORE, resource.RLIMIT_FSIZE, resource.RLIMIT_NPROC):
        _lower_limit(limit, 0)
    # `poll` refuses more descriptors than this.
    _lower_limit(resource.RLIMIT_NOFILE, 1)
    if not (filtered and _prctl and _PROGRAM):
        return
    if _prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) or _prctl(
        _PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, ctypes.byref(_PROGRAM), 0, 0
    ):
        raise OSError(os.strerror(ctypes.get_errno()))
