"""The on-disk cache. It holds machine code, so only a folder that no other ordinary user can write is used.

An entry's name starts with the digest of its model, or of the place of our sources. Entries are written under a
temporary name and renamed, and never change afterwards. Any trouble with the folder or an entry reads as a miss.
"""

from __future__ import annotations

import contextlib
import os
import time
import warnings
from collections.abc import Callable, Iterator
from typing import IO

from iree_core.system import files, forks
from iree_core.system.files import Folder, TrustedFolder
from iree_core.tuples import NamedTuple

DEFAULT_LIMIT = 8 << 30

MODEL, MODULE, WEIGHTS, SOURCES = _KINDS = ".model", ".tfsm", ".weights", ".sources"
_PREFIX = "shim-"

_MOST_LISTED_AFRESH = 256
_SECONDS_PER_LISTED_FILE = 1e-4  # Some twenty times what it takes to list a file and ask for its size.

_warned_of: set[str] = set()
_listings: dict[str, _Listing] = {}


class _Listing:
    """A large folder's entries, with the statuses that have been asked for. It knows this process's own changes.

    Listing it for each of a thousand signatures would take longer than compiling them.
    """

    def __init__(self, statuses: dict[str, os.stat_result | None], other_names: list[str], expiry: float) -> None:
        self.statuses, self.other_names, self.expiry = statuses, other_names, expiry


class CacheInfo(NamedTuple):
    folder: str
    entries: int
    size: int
    limit: int
    problem: str | None  # Why nothing is kept in the folder, if nothing can be.


def folder() -> str:
    """Empty if it would be in the home of a user who has none."""
    if named := os.environ.get("TFLITE_SHIM_CACHE"):
        path = os.path.expanduser(named)  # No shell has done so in a Dockerfile or a service's settings.
        return "" if path.startswith("~") else path
    caches = files.user_cache_folder()
    return os.path.join(caches, "tflite-shim") if caches else ""


def limit() -> int:
    """The most bytes that the entries may take."""
    setting = os.environ.get("TFLITE_SHIM_CACHE_BYTES", "")
    return int(setting) if setting.isdecimal() else DEFAULT_LIMIT


def info() -> CacheInfo:
    sizes, problem = [], None
    try:
        with contextlib.suppress(FileNotFoundError), _trusted_folder() as cache:
            sizes = [status.st_size for _, status in _entries(cache, afresh=True)]
        _check_writable(serves_anyway=bool(sizes))
    except OSError as error:
        problem = _reason(error)
    return CacheInfo(folder(), len(sizes), sum(sizes), limit(), problem)


def clear() -> int:
    """Removes every entry that it can, and nothing else in the folder. Returns their number."""
    with forks.importing:
        from iree_core.system.locks import sweep
    with contextlib.suppress(FileNotFoundError), _trusted_folder() as cache:
        sweep(cache)
        return sum(_remove(cache, name) for name, _ in _entries(cache, afresh=True))
    return 0


def open_entry(name: str) -> IO[bytes] | None:
    with contextlib.suppress(OSError, files.NotRegular), _trusted_folder() as cache:
        stream = cache.open(_PREFIX + name)
        cache.touch(_PREFIX + name)
        return stream
    return None


def read_entry(name: str) -> bytes:
    """Empty on a miss."""
    if stream := open_entry(name):
        with contextlib.suppress(OSError), stream:
            return stream.read()
    return b""


def entry_size(name: str) -> int | None:
    with contextlib.suppress(OSError), _trusted_folder() as cache:
        return cache.status(_PREFIX + name).st_size
    return None


def entry_names(start: str, end: str) -> list[str]:
    """The names that start and end so, the most recently used first."""
    with contextlib.suppress(OSError), _trusted_folder() as cache:
        found = sorted(_entries(cache, start, end), key=lambda entry: (-entry[1].st_mtime_ns, entry[0]))
        return [name.removeprefix(_PREFIX) for name, _ in found]
    return []


def write_entry(
    name: str, write: Callable[[IO[bytes]], object], *, size: int = 0, is_public: Callable[[], bool] = bool
) -> None:
    """Skipped if `size` bytes have no room. What root writes in a named folder is for all if its source `is_public`."""
    if not limit():
        return
    with forks.importing:
        from iree_core.system.drafts import Draft
        from iree_core.system.locks import sweep
    try:
        with _writable_folder() as cache:
            sweep(cache, _listing(cache).other_names)
            if size > _room_for(cache, name):
                if name.endswith((MODEL, SOURCES)):  # They save only memory, or a moment.
                    return
                raise OSError(f"the model needs more than its limit of {limit()} bytes, TFLITE_SHIM_CACHE_BYTES")
            with Draft(cache, "everyone" if _serves_all_users() and is_public() else "user") as draft:
                write(draft.stream)
                if draft.stream.tell() <= limit():
                    with _unless_in_use(name):
                        draft.publish(_PREFIX + name, waits=False)
                    _listing(cache).statuses[_PREFIX + name] = None
            _evict(cache, _model_of(name))
    except OSError as error:
        if not name.endswith(SOURCES):
            _warn_once(_reason(error))


@contextlib.contextmanager
def locked(model: str) -> Iterator[None]:
    """Waits for any other process that is making entries for this model. Threads must keep apart by other means."""
    from iree_core.system.locks import in_turn

    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):
            if limit():
                held.enter_context(in_turn(held.enter_context(_writable_folder()), model))
        yield


def _serves_all_users() -> bool:
    """Root warms a folder for others, as in a container image, only where it has named one."""
    is_named = os.environ.get("TFLITE_SHIM_CACHE") or os.path.isabs(os.environ.get("XDG_CACHE_HOME", ""))
    return bool(is_named) and files.is_trusted_by_everyone()


def _trusted_folder() -> TrustedFolder:
    if not (path := folder()):
        raise FileNotFoundError("this user has no home folder")
    return TrustedFolder(path)


def _writable_folder() -> TrustedFolder:
    cache = _trusted_folder()
    files.make_folder(cache.path, "everyone" if _serves_all_users() else "user")
    return cache


@contextlib.contextmanager
def _unless_in_use(name: str) -> Iterator[None]:
    """On Windows, an entry that another process has just written and mapped stays. It is as good as ours."""
    try:
        yield
    except PermissionError:
        if entry_size(name) is None:
            raise


def _check_writable(serves_anyway: bool) -> None:
    """Raises what writing would, without making the folder."""
    with forks.importing:
        from iree_core.system.drafts import Draft
    nearest = os.path.abspath(_trusted_folder().path)
    while not os.path.exists(files.reachable(nearest)) and nearest != os.path.dirname(nearest):
        nearest = os.path.dirname(nearest)
    with contextlib.ExitStack() as stack:
        try:
            stream = stack.enter_context(Draft(Folder(nearest), "user")).stream
        except OSError as error:
            if serves_anyway:
                return
            raise OSError(f"{_reason(error)}: cannot write in {nearest}") from None
        stream.write(b"\0")
        stream.flush()


def _reason(error: OSError) -> str:
    return error.strerror or str(error)


def _warn_once(reason: str) -> None:
    if folder() not in _warned_of:
        _warned_of.add(folder())
        message = (
            f"tflite-shim cannot keep compiled code in {folder() or 'its cache'}: {reason}. What the folder lacks is "
            "compiled again at each start. TFLITE_SHIM_CACHE names another folder."
        )
        warnings.warn(message, RuntimeWarning, stacklevel=1)


def _listing(cache: Folder, afresh: bool = False) -> _Listing:
    listing, now = _listings.get(cache.path), time.monotonic()
    if afresh or listing is None or listing.expiry <= now:
        names = cache.names()
        entries = dict.fromkeys(n for n in names if n.startswith(_PREFIX) and n.endswith(_KINDS))
        seconds = len(names) * _SECONDS_PER_LISTED_FILE if len(names) > _MOST_LISTED_AFRESH else 0
        listing = _listings[cache.path] = _Listing(entries, [n for n in names if n not in entries], now + seconds)
    return listing


def _entries(cache: Folder, start: str = "", end: str = "", afresh: bool = False) -> list[tuple[str, os.stat_result]]:
    statuses, start = _listing(cache, afresh).statuses, _PREFIX + start
    found = {name: status for name, status in statuses.copy().items() if name.startswith(start) and name.endswith(end)}
    for name in [name for name, status in found.items() if status is None]:
        with contextlib.suppress(FileNotFoundError, PermissionError):  # Another process may be evicting too.
            found[name] = statuses[name] = cache.status(name)
    return [(name, status) for name, status in found.items() if status]


def _model_of(name: str) -> str:
    return name.removeprefix(_PREFIX).partition(".")[0].partition("-")[0]


def _room_for(cache: Folder, name: str) -> int:
    """A model's copy gives way to its compiled entries, and our sources' to all. Others push out what is older."""
    if name.endswith(SOURCES):
        return limit() - sum(status.st_size for _, status in _entries(cache))
    kept = _entries(cache, _model_of(name)) if name.endswith(MODEL) else []
    return limit() - sum(status.st_size for other, status in kept if not other.endswith(MODEL))


def _evict(cache: Folder, model: str) -> None:
    """Keeps the most recently used entries that fit. One that cannot be removed now goes at a later write."""

    def rank(entry: tuple[str, os.stat_result]) -> tuple[bool, bool, int]:
        name, status = entry
        is_other = _model_of(name) != model
        return is_other, not is_other and name.endswith(MODEL), -status.st_mtime_ns

    room, entries = limit(), _entries(cache)
    if sum([status.st_size for _, status in entries]) <= room:
        return
    for name, status in sorted(entries, key=rank):
        if status.st_size <= room:
            room -= status.st_size
        else:
            _remove(cache, name)


def _remove(cache: Folder, name: str) -> bool:
    if listing := _listings.get(cache.path):
        listing.statuses.pop(name, None)
    return cache.remove(name)
