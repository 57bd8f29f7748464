"""The on-disk cache. It holds machine code, so only a folder that no other ordinary user can write is used.

An entry's name starts with the digest of its model. Entries are written under a temporary name and renamed, and never
change afterwards. Any trouble with the folder or an entry reads as a miss.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import stat
import time
import warnings
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

DEFAULT_LIMIT = 8 << 30

MODEL, MODULE, WEIGHTS = ".model", ".tfsm", ".weights"
_PARTIAL, _LOCK = ".partial", ".lock"
_PREFIX = "shim-"
_ABANDONED_AFTER_SECONDS = 3600
_ROOT = 0

_warned_of: set[str] = set()


class CacheInfo(NamedTuple):
    folder: str
    entries: int
    size: int
    limit: int
    problem: str | None  # Why nothing is kept in the folder, if nothing can be.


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
        with contextlib.suppress(FileNotFoundError), _trusted_folder() as directory:
            sizes = [status.st_size for _, status in _entries(directory)]
        _check_writable(serves_anyway=bool(sizes))
    except OSError as error:
        problem = _reason(error)
    return CacheInfo(folder(), len(sizes), sum(sizes), limit(), problem)


def clear() -> int:
    """Removes every entry, and nothing else in the folder. Returns their number."""
    try:
        with _trusted_folder() as directory:
            return sum(_remove(directory, name) for name, _ in _entries(directory))
    except FileNotFoundError:
        return 0


def open_entry(name: str) -> IO[bytes] | None:
    with contextlib.suppress(OSError), _trusted_folder() as directory:
        descriptor = os.open(_PREFIX + name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory)
        status = os.fstat(descriptor)
        if stat.S_ISREG(status.st_mode) and _distrust(status) is None:
            with contextlib.suppress(OSError):  # A read-only cache is still good.
                os.utime(descriptor)
            return open(descriptor, "rb", buffering=0)
        os.close(descriptor)
    return None


def entry_names(start: str, end: str) -> list[str]:
    """The names that start and end so, the most recently used first."""
    with contextlib.suppress(OSError), _trusted_folder() as directory:
        found = sorted(_entries(directory, start), key=lambda entry: (-entry[1].st_mtime_ns, entry[0]))
        return [name.removeprefix(_PREFIX) for name, _ in found if name.endswith(end)]
    return []


def write_entry(name: str, write: Callable[[IO[bytes]], object], *, size: int = 0, private: bool = True) -> None:
    """Skipped if `size` bytes have no room. Unless it is `private`, what root writes in a named folder is for all."""
    if not limit():
        return
    try:
        with _writable_folder() as directory:
            if size > _room_for(directory, name):
                if name.endswith(MODEL):  # It saves only memory.
                    return
                raise OSError(f"the model needs more than its limit of {limit()} bytes, TFLITE_SHIM_CACHE_BYTES")
            partial = f"{_PREFIX}{os.urandom(8).hex()}{_PARTIAL}"
            mode = 0o644 if _serves_all_users() and not private else 0o600
            try:
                with open(partial, "xb", opener=functools.partial(os.open, mode=mode, dir_fd=directory)) as stream:
                    write(stream)
                    stream.flush()
                    if stream.tell() <= limit():
                        os.replace(partial, _PREFIX + name, src_dir_fd=directory, dst_dir_fd=directory)
            finally:
                _remove(directory, partial)
            _evict(directory, _model_of(name))
    except OSError as error:
        _warn_once(_reason(error))


@contextlib.contextmanager
def locked(model: str) -> Iterator[None]:
    """Waits for any other process that is making entries for this model. Threads must keep apart by other means."""
    import fcntl

    name = f"{_PREFIX}{model}{_LOCK}"
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):
            directory = held.enter_context(_writable_folder()) if limit() else None
            while directory is not None:
                lock = os.open(name, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600, dir_fd=directory)
                held.callback(os.close, lock)
                fcntl.lockf(lock, fcntl.LOCK_EX)  # This kind ends with its process, and a fork does not inherit it.
                if os.fstat(lock).st_nlink:  # Otherwise the holder has left, and another may hold a new file.
                    held.callback(_remove, directory, name)
                    break
                fcntl.lockf(lock, fcntl.LOCK_UN)
        yield


def _serves_all_users() -> bool:
    """Root warms a folder for others, as in a container image, only where it has named one."""
    return os.geteuid() == _ROOT and bool(os.environ.get("TFLITE_SHIM_CACHE") or os.environ.get("XDG_CACHE_HOME"))


def _distrust(status: os.stat_result) -> str | None:
    if status.st_uid not in (os.geteuid(), _ROOT):
        return f"it belongs to another user, number {status.st_uid}"
    if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        who = "other users" if status.st_mode & stat.S_IWOTH else "other users of its group"
        return f"{who} can write to it (chmod go-w ends that)"
    return None


@contextlib.contextmanager
def _trusted_folder() -> Iterator[int]:
    """A descriptor, so that the folder that was checked is the one that is used."""
    directory = os.open(folder(), os.O_RDONLY | os.O_DIRECTORY)
    try:
        if reason := _distrust(os.fstat(directory)):
            raise PermissionError(reason)
        yield directory
    finally:
        os.close(directory)


def _writable_folder() -> contextlib.AbstractContextManager[int]:
    with contextlib.suppress(FileExistsError):  # Opening it says what is in the way.
        os.makedirs(folder(), 0o755 if _serves_all_users() else 0o700)
    return _trusted_folder()


def _check_writable(serves_anyway: bool) -> None:
    """Raises what writing would, without making the folder."""
    nearest = os.path.abspath(folder())
    while not os.path.exists(nearest):
        nearest = os.path.dirname(nearest)
    if not os.access(nearest, os.W_OK, effective_ids=True):
        if not serves_anyway:
            is_read_only = os.statvfs(nearest).f_flag & os.ST_RDONLY
            raise OSError(f"{os.strerror(errno.EROFS if is_read_only else errno.EACCES)}: cannot write in {nearest}")
    elif (disk := os.statvfs(nearest)).f_blocks and not disk.f_bavail:
        raise OSError(os.strerror(errno.ENOSPC))


def _reason(error: OSError) -> str:
    return error.strerror or str(error)


def _warn_once(reason: str) -> None:
    if folder() not in _warned_of:
        _warned_of.add(folder())
        message = (
            f"tflite-shim cannot keep compiled code in {folder()}: {reason}. What the folder lacks is compiled "
            "again at each start. TFLITE_SHIM_CACHE names another folder."
        )
        warnings.warn(message, RuntimeWarning, stacklevel=1)


def _entries(directory: int, start: str = "") -> list[tuple[str, os.stat_result]]:
    entries = []
    for name in os.listdir(directory):
        if name.startswith(_PREFIX + start) and name.endswith((MODEL, MODULE, WEIGHTS, _PARTIAL)):
            with contextlib.suppress(FileNotFoundError):  # Another process may be evicting too.
                entries.append((name, os.stat(name, dir_fd=directory, follow_symlinks=False)))
    return entries


def _model_of(name: str) -> str:
    return name.removeprefix(_PREFIX).partition(".")[0].partition("-")[0]


def _room_for(directory: int, name: str) -> int:
    """A model's copy gives way to its compiled entries. Anything else may push out what is older."""
    kept = _entries(directory, _model_of(name)) if name.endswith(MODEL) else []
    return limit() - sum(status.st_size for other, status in kept if not other.endswith(MODEL))


def _evict(directory: int, model: str) -> None:
    """Keeps the most recently used entries that fit, and sweeps up after writers that were killed."""

    def rank(entry: tuple[str, os.stat_result]) -> tuple[bool, bool, int]:
        name, status = entry
        is_other = _model_of(name) != model
        return is_other, not is_other and name.endswith(MODEL), -status.st_mtime_ns

    room = limit()
    for name, status in sorted(_entries(directory), key=rank):
        if name.endswith(_PARTIAL):
            if time.time() - status.st_mtime > _ABANDONED_AFTER_SECONDS:
                _remove(directory, name)
        elif status.st_size <= room:
            room -= status.st_size
        else:
            _remove(directory, name)


def _remove(directory: int, name: str) -> bool:
    try:
        os.unlink(name, dir_fd=directory)
    except OSError:
        return False
    return True
