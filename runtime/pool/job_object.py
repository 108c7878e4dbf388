"""A Windows job object, which limits a worker's memory and lifetime where there are no resource limits."""

import _winapi
import ctypes
import sys
from ctypes import wintypes

assert sys.platform == "win32"

_EXTENDED_LIMIT_INFORMATION = 9
_ACTIVE_PROCESS, _PROCESS_MEMORY, _DIE_ON_UNHANDLED_EXCEPTION, _KILL_ON_JOB_CLOSE = 0x8, 0x100, 0x400, 0x2000
_PROCESS_TERMINATE, _PROCESS_SET_QUOTA = 0x1, 0x100


class _JobLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION, with the fields that we leave at zero run together."""

    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set", ctypes.c_size_t * 2),
        ("active_processes", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("priorities", wintypes.DWORD * 2),
        ("io_counters", ctypes.c_uint64 * 6),
        ("process_memory", ctypes.c_size_t),
        ("other_memory", ctypes.c_size_t * 3),
    )


_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel32.CreateJobObjectW.restype = wintypes.HANDLE


def _check_result(result: int | None) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


class JobObject:
    """Holds one process to `max_bytes` and lets it start no other. The process ends with `close`, or with the host.

    Raises OSError if Windows refuses.
    """

    def __init__(self, pid: int, max_bytes: int) -> None:
        self._handle = _check_result(_kernel32.CreateJobObjectW(None, None))
        flags = _ACTIVE_PROCESS | _PROCESS_MEMORY | _DIE_ON_UNHANDLED_EXCEPTION | _KILL_ON_JOB_CLOSE
        limits = _JobLimits(flags=flags, active_processes=1, process_memory=max_bytes)
        operation = wintypes.HANDLE(self._handle)
        try:
            _check_result(
                _kernel32.SetInformationJobObject(
                    operation, _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits)
                )
            )
            process = _winapi.OpenProcess(_PROCESS_TERMINATE | _PROCESS_SET_QUOTA, False, pid)
            try:
                _check_result(_kernel32.AssignProcessToJobObject(operation, wintypes.HANDLE(process)))
            finally:
                _winapi.CloseHandle(process)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Ends the process. A second call does nothing."""
        handle, self._handle = self._handle, 0
        if handle:
            _winapi.CloseHandle(handle)
