"""Mapped files and memory."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import mmap
import os
import sys
from typing import IO, Any

import numpy as np

_THREAD_BYTES = 256 << 20  # A stack, the heap that glibc reserves for each thread, and something to work with.

if sys.platform == "win32":

    def allocate(size: int) -> mmap.mmap:
        """Zeroed memory that starts on a page."""
        return mmap.mmap(-1, size)

    def map_file(stream: IO[bytes]) -> mmap.mmap:
        """Windows neither removes nor replaces the file while this lasts."""
        return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)

    def release_pages(mapping: mmap.mmap) -> None:
        """Unlocking pages that are not locked takes them out of the working set."""
        _unlock()(_address(mapping), len(mapping))

    def _is_limited() -> bool:
        """Windows promises no more memory than it has."""
        return True

    @functools.cache
    def _unlock() -> Any:
        return ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t)(
            ("VirtualUnlock", ctypes.windll.kernel32)
        )

else:
    _MAP_FIXED = 0x10  # On Linux and on macOS.

    def allocate(size: int) -> mmap.mmap:
        """Zeroed memory that starts on a page, and that a forked child does not share."""
        return mmap.mmap(-1, size, mmap.MAP_PRIVATE)

    def map_file(stream: IO[bytes]) -> mmap.mmap:
        """A read-only mapping of a whole file. An empty one raises ValueError.

        Python's own mapping of a file keeps a descriptor. A daemon closes that, and the number, which Python will
        close again, then belongs to another file. So the file is mapped over memory that needs none.
        """
        if not (size := os.fstat(stream.fileno()).st_size):
            raise ValueError("cannot map an empty file")
        mapping = mmap.mmap(-1, size, mmap.MAP_PRIVATE, mmap.PROT_READ)
        start = _address(mapping)
        if _mmap()(start, size, mmap.PROT_READ, mmap.MAP_SHARED | _MAP_FIXED, stream.fileno(), 0) != start:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return mapping

    def release_pages(mapping: mmap.mmap) -> None:
        """Gives back the memory of a mapped file, which is read again where it is next used."""
        with contextlib.suppress(OSError):  # A program that has called mlockall wants its pages to stay.
            mapping.madvise(mmap.MADV_DONTNEED)

    def _is_limited() -> bool:
        import resource

        limits = (resource.RLIMIT_AS, resource.RLIMIT_DATA)
        return any(resource.getrlimit(limit)[0] != resource.RLIM_INFINITY for limit in limits)

    @functools.cache
    def _mmap() -> Any:
        pointer, number = ctypes.c_void_p, ctypes.c_int
        parameters = pointer, ctypes.c_size_t, number, number, number, ctypes.c_int64
        return ctypes.CFUNCTYPE(pointer, *parameters, use_errno=True)(("mmap", ctypes.pythonapi))


def has_room(size: int) -> bool:
    """Whether the limits on this process allow so many more bytes. Ask before calling C++ that aborts without them."""
    if _is_limited():
        try:
            allocate(size).close()
        except OSError:
            return False
    return True


def require_room(size: int, purpose: str) -> None:
    if not has_room(size):
        raise MemoryError(f"{purpose} needs {size >> 20} MiB more, which the limit on this process's memory forbids")


def has_room_for_threads(count: int) -> bool:
    return has_room(count * _THREAD_BYTES)


def _address(mapping: mmap.mmap) -> int:
    return int(np.frombuffer(mapping, np.uint8).__array_interface__["data"][0])
