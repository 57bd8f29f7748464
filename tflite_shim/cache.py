"""The on-disk cache. It holds machine code, so only a folder that no one else can write is used.

Entries are written under a temporary name and renamed, and never change afterwards. Any trouble with the folder or an
entry reads as a miss.
"""

from __future__ import annotations

import contextlib
import functools
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

import numpy as np
import xxhash

import iree_core
from iree_core.hal.cpu import host_fingerprint

DEFAULT_LIMIT = 2 << 30

_PREFIX = "shim-"
_PARTIAL = ".partial"
_ABANDONED_AFTER_SECONDS = 3600
_SETTINGS = ("TFLITE_SHIM_CACHE", "TFLITE_SHIM_CACHE_BYTES")


class CacheInfo(NamedTuple):
    folder: str
    entries: int
    size: int
    limit: int
    problem: str | None  # Why the folder is not used, if it is not.


def folder() -> str:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.environ.get("TFLITE_SHIM_CACHE") or os.path.join(home, "tflite-shim")


def limit() -> int:
    """The most bytes that the entries may take."""
    setting = os.environ.get("TFLITE_SHIM_CACHE_BYTES", "")
    return int(setting) if setting.isdecimal() else DEFAULT_LIMIT


def info() -> CacheInfo:
    sizes, problem = [], None
    try:
        with _trusted_folder() as directory:
            sizes = [status.st_size for _, status in _entries(directory)]
    except FileNotFoundError:
        pass
    except OSError as error:
        problem = error.strerror or str(error)
    return CacheInfo(folder(), len(sizes), sum(sizes), limit(), problem)


def clear() -> int:
    """Removes every entry, and nothing else in the folder. Returns their number."""
    try:
        with _trusted_folder() as directory:
            return sum(_remove(directory, name) for name, _ in _entries(directory))
    except FileNotFoundError:
        return 0


def key(*parts: object) -> str:
    """Names what this version of the compiler, with today's settings and on this CPU, makes of `parts`."""
    settings = sorted(
        (name, os.environ[name]) for name in os.environ if name.startswith("TFLITE_SHIM_") and name not in _SETTINGS
    )
    return xxhash.xxh3_128_hexdigest(ascii((parts, settings, host_fingerprint(), compiler_fingerprint())).encode())


@functools.cache
def compiler_fingerprint() -> str:
    """Changes with any source file of ours, judged by size and time so that none has to be read."""
    files = [_source_files(os.path.dirname(path)) for path in (__file__, iree_core.__file__)]
    return xxhash.xxh3_128_hexdigest(ascii((files, np.__version__, sys.hexversion)).encode())


def open_entry(name: str) -> IO[bytes] | None:
    with contextlib.suppress(OSError), _trusted_folder() as directory:
        descriptor = os.open(_PREFIX + name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory)
        status = os.fstat(descriptor)
        if stat.S_ISREG(status.st_mode) and _is_private(status):
            with contextlib.suppress(OSError):  # A read-only cache is still good.
                os.utime(descriptor)
            return open(descriptor, "rb", buffering=0)
        os.close(descriptor)
    return None


def write_entry(name: str, write: Callable[[IO[bytes]], object]) -> None:
    with contextlib.suppress(OSError):
        os.makedirs(folder(), 0o700, exist_ok=True)
        with _trusted_folder() as directory:
            partial = f"{_PREFIX}{os.urandom(8).hex()}{_PARTIAL}"
            try:
                with open(partial, "xb", opener=functools.partial(os.open, mode=0o600, dir_fd=directory)) as stream:
                    write(stream)
                    fits = stream.tell() <= limit()
                if fits:
                    os.replace(partial, _PREFIX + name, src_dir_fd=directory, dst_dir_fd=directory)
            finally:
                _remove(directory, partial)
            _evict(directory)


def _source_files(directory: str) -> list[object]:
    found: list[object] = []
    for entry in sorted(os.scandir(directory), key=lambda entry: entry.name):
        if entry.name.endswith((".py", ".so")):
            status = entry.stat()
            found += entry.name, status.st_size, status.st_mtime_ns
        elif entry.is_dir() and entry.name != "__pycache__":
            found += _source_files(entry.path)
    return found


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


@contextlib.contextmanager
def _trusted_folder() -> Iterator[int]:
    """A descriptor, so that the folder that was checked is the one that is used."""
    directory = os.open(folder(), os.O_RDONLY | os.O_DIRECTORY)
    try:
        if not _is_private(os.fstat(directory)):
            raise PermissionError("other users can write to the folder")
        yield directory
    finally:
        os.close(directory)


def _entries(directory: int) -> list[tuple[str, os.stat_result]]:
    entries = []
    for name in os.listdir(directory):
        if name.startswith(_PREFIX) and name.endswith((".tfsm", ".model", _PARTIAL)):
            with contextlib.suppress(FileNotFoundError):  # Another process may be evicting too.
                entries.append((name, os.stat(name, dir_fd=directory, follow_symlinks=False)))
    return entries


def _evict(directory: int) -> None:
    """Keeps the most recently used entries that fit, and sweeps up after writers that were killed."""
    room = limit()
    for name, status in sorted(_entries(directory), key=lambda entry: -entry[1].st_mtime_ns):
        if name.endswith(_PARTIAL):
            unwanted = time.time() - status.st_mtime > _ABANDONED_AFTER_SECONDS
        else:
            room -= status.st_size
            unwanted = room < 0
        if unwanted:
            _remove(directory, name)


def _remove(directory: int, name: str) -> bool:
    try:
        os.unlink(name, dir_fd=directory)
    except OSError:
        return False
    return True
