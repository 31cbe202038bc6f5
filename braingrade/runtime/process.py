"""Settings of the memory managers. They hold for a whole process, so only ours ask for them."""

import atexit
import contextlib
import ctypes
import gc
import platform
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h
MADV_POPULATE_WRITE = 23  # from mman.h; before Linux 5.14 it does nothing
MAX_KEPT_BYTES = 1.6 * 2**30


def exit_quickly() -> None:
    """A last search of torch's and pandas's objects for cycles would only delay the exit."""
    # Triton, which training loads in torch's CUDA builds, would report its objects as leaked.
    atexit.register(lambda: gc.unfreeze() if "triton" in sys.modules else gc.freeze())


def keep_freed_memory() -> None:
    """glibc hands each large array back, and fetching it again takes a sixth of a scan's time."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, -1)


@contextlib.contextmanager
def fetching_memory(size: int) -> Iterator[None]:
    """Around imports, which leave a core free to map the pages that the heap will then keep."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc, length = ctypes.CDLL(None), ctypes.c_size_t(size)
    libc.valloc.restype = ctypes.c_void_p
    block = ctypes.c_void_p(libc.valloc(length))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(libc.madvise, block, length, MADV_POPULATE_WRITE)
        yield
    libc.free(block)


@contextlib.contextmanager
def lasting_objects() -> Iterator[None]:
    """Around imports, whose objects live to the end. Searching them for cycles takes 0.4 s."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def limit_kept_memory() -> None:
    """Between tasks, since holes that fit no new array add up in a long run."""
    import psutil

    if platform.libc_ver()[0] == "glibc" and psutil.Process().memory_info().rss > MAX_KEPT_BYTES:
        ctypes.CDLL(None).malloc_trim(0)
