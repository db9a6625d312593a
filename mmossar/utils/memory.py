"""How the process's memory is allocated."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def keep_freed_memory() -> None:
    """Let this process reuse its freed memory, and no longer hand it back to the system.

    By default glibc unmaps each large tensor when it is freed, so every training step on a CPU
    pays for its page faults again. With another C library this does nothing.
    """
    if platform.libc_ver()[0] == 'glibc':
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, -1)  # never
