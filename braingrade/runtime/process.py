"""Settings of the memory managers. They hold for a whole process, so only ours ask for them."""

import atexit
import ctypes
import gc
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h
MAX_KEPT_BYTES = 1.6 * 2**30


def exit_quickly() -> None:
    """A last search of torch's and pandas's objects for cycles would only delay the exit."""
    atexit.register(gc.freeze)


def keep_freed_memory() -> None:
    """glibc hands each large array back, and fetching it again takes a sixth of a scan's time."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, -1)


def limit_kept_memory() -> None:
    """Between tasks, since holes that fit no new array add up in a long run."""
    import psutil

    if platform.libc_ver()[0] == "glibc" and psutil.Process().memory_info().rss > MAX_KEPT_BYTES:
        ctypes.CDLL(None).malloc_trim(0)
