"""The most memory that this process has ever held, from which the host can tell that a cell came near its limit."""

import sys

if sys.platform == "win32":
    import ctypes

    _THIS_PROCESS = ctypes.c_void_p(-1)
    # PROCESS_MEMORY_COUNTERS: two 32-bit fields, then eight sizes, of which the peak working set is the first.
    _counters = ctypes.create_string_buffer(8 + 8 * ctypes.sizeof(ctypes.c_size_t))

    def get_peak_memory() -> int:
        """Returns the peak memory use of this process, in bytes."""
        ctypes.windll.kernel32.K32GetProcessMemoryInfo(_THIS_PROCESS, _counters, len(_counters))
        return ctypes.c_size_t.from_buffer(_counters, 8).value

else:
    import resource

    def get_peak_memory() -> int:
        """Returns the peak memory use of this process, in bytes."""
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
