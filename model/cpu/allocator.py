"""Settings of glibc's allocator and of Python's garbage collector that spare them needless work."""

import ctypes
import gc
import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -2, -3, -4  # from malloc.h
REUSED_BYTES = 15 * 2**20  # Pillow holds a large picture in blocks of 16 MiB, and those must go back


def keep_freed_memory() -> None:
    """Stop glibc from handing large blocks back to the kernel, which would zero them anew for every batch.

    This holds for the whole process, so it is for commands that run batches and then exit.
    """
    _tune_allocator({M_MMAP_MAX: 0, M_TRIM_THRESHOLD: 2**31 - 1})


def reuse_small_blocks() -> None:
    """Keep freed memory within a bound that is enough for a pass through the network, but not for a large photo."""
    _tune_allocator({M_MMAP_THRESHOLD: REUSED_BYTES, M_TOP_PAD: 64 * 2**20, M_TRIM_THRESHOLD: 128 * 2**20})


@contextmanager
def starting_up() -> Iterator[None]:
    """Keep the garbage collector off all that the block makes. Searching torch's objects is a fifth of a short run."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _tune_allocator(settings: Mapping[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for parameter, value in settings.items():
            ctypes.CDLL(None).mallopt(parameter, value)
