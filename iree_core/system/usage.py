"""What this process has used. It imports next to nothing, so that asking does not change the answer."""

import sys


def peak_resident_bytes() -> int:
    """The most memory that this program has had at once."""
    if sys.platform == "win32":
        import ctypes

        from iree_core.system.windows_calls import POINTER, WORD32, current_process, declare, kernel32

        counters = (ctypes.c_size_t * 9)()  # PROCESS_MEMORY_COUNTERS, whose second word is the peak working set.
        read_counters = declare(kernel32.K32GetProcessMemoryInfo, WORD32, POINTER, POINTER, WORD32)
        read_counters(current_process(), counters, ctypes.sizeof(counters))
        return int(counters[1])
    elif sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    else:
        with open("/proc/self/status", "rb") as status:  # Here `ru_maxrss` would count the parent's memory too.
            return next(int(line.split()[1]) << 10 for line in status if line.startswith(b"VmHWM:"))
