"""Settings of the memory managers. They hold for a whole process, so only ours ask for them."""

import atexit
import ctypes
import gc
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def collect_garbage_seldom() -> None:
    """Searching torch's and pandas's objects for cycles slows their import, and the exit."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def keep_freed_memory() -> None:
    """glibc hands each large array back, and fetching it again takes a sixth of a scan's time."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, -1)
