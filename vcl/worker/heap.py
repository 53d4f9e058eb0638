"""Lets a step on a CPU reuse the memory of its freed tensors, as a GPU's allocator does."""

import contextlib
import ctypes
from collections.abc import Iterator

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_REUSED, _MOST_KEPT = 2**28, 2**31 - 1


@contextlib.contextmanager
def reusing_freed_memory() -> Iterator[None]:
    """glibc otherwise hands each large tensor back, and the kernel zeroes its pages again.

    Outside the main thread this needs `vcl.environment.step_environment`.
    """
    libc = ctypes.CDLL(None)
    # Before 2.35 it refuses the first, and the second alone would make matters worse.
    if libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED):
        libc.mallopt(_M_TRIM_THRESHOLD, _MOST_KEPT)
    try:
        yield
    finally:
        libc.malloc_trim(0)
