"""The fingerprint of the source files that have a say in an entry of the cache.

It follows their content alone. Reading them all would be a fifth of a warm start, so the cache remembers it, for as
long as each file and folder keeps its status.
"""

from __future__ import annotations

import contextlib
import marshal
import operator
import os
import stat
import time
from collections.abc import Callable, Iterable

import xxhash

import iree_core
from iree_core.system.files import reachable, read_small
from tflite_shim import cache

_WITHOUT_A_SAY = frozenset({"__pycache__", "bundles", "metadata", "system"})
_TICK_SECONDS = 0.016  # By so much a file's time may lag behind the clock.
_SETTLING_SECONDS = 2  # The coarsest step of a file's time. A second change within it may leave the status as it is.
_EARLIEST_TRUE_TIME = 1e9  # Some images give the files of every release one made-up time.

_status_fields = operator.attrgetter("st_mtime_ns", "st_ctime_ns", "st_size", "st_ino")


class Sources:
    def __init__(self, fingerprint: str, last_change: float, paths: list[str], seal: str = "") -> None:
        self.fingerprint, self.last_change, self._paths = fingerprint, last_change, paths
        self._seal = seal  # Of all the rest, and of the files' statuses. Empty if those would prove nothing.
        self._is_new = False

    @staticmethod
    def unknown() -> Sources:
        return Sources(os.urandom(16).hex(), 0.0, [])

    @staticmethod
    def read() -> Sources:
        now, digest, statuses = time.time(), xxhash.xxh3_128(), dict[str, os.stat_result]()
        try:
            for folder in _folders():
                _read_folder(reachable(folder), digest, statuses)
        except OSError:
            return Sources.unknown()
        past = [each for each in statuses.values() if each.st_mtime <= now]
        last_change = max([each.st_mtime for each in past if stat.S_ISREG(each.st_mode)], default=0.0)
        sources = Sources(digest.hexdigest(), last_change, list(statuses))
        if all(each.st_mtime < now - _SETTLING_SECONDS and each.st_ctime > _EARLIEST_TRUE_TIME for each in past):
            sources._seal, sources._is_new = sources._sealed(statuses.values()), True
        return sources

    @staticmethod
    def recall() -> Sources | None:
        """What the cache remembers, whether or not it still holds."""
        with contextlib.suppress(ValueError):
            fingerprint, last_change, seal, *paths = os.fsdecode(cache.read_entry(_entry_name())).split("\0")
            return Sources(fingerprint, float(last_change), paths, seal)
        return None

    def remember(self, is_public: Callable[[], bool]) -> None:
        """One attempt, if it has been read from the files."""
        is_new, self._is_new = self._is_new, False
        if is_new and os.access(cache.folder(), os.W_OK):
            content = os.fsencode("\0".join([self.fingerprint, repr(self.last_change), self._seal, *self._paths]))
            cache.write_entry(
                _entry_name(), lambda stream: stream.write(content), size=len(content), is_public=is_public
            )

    def refreshed(self) -> Sources:
        with contextlib.suppress(OSError, ValueError):
            if self._seal and self._seal == self._sealed(map(os.stat, self._paths)):
                return self
        return Sources.read()

    def changed_since_import(self) -> bool:
        """An installer may keep a release's older times, but then this file has another."""
        return self.last_change > _IMPORTED_AT - _TICK_SECONDS or _own_status()[:1] != _OWN_STATUS[:1]

    def _sealed(self, statuses: Iterable[os.stat_result]) -> str:
        facts = self.fingerprint, self.last_change, list(map(_status_fields, statuses))
        return xxhash.xxh3_128_hexdigest(marshal.dumps(facts, 2))  # Later versions depend on reference counts.


def _folders() -> list[str]:
    shim = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    ours = (os.path.join(shim, name) for name in ("file", "importer", "runtime/loading"))
    return [os.path.dirname(iree_core.__file__), *ours]


def _read_folder(folder: str, digest: xxhash.xxh3_128, statuses: dict[str, os.stat_result]) -> None:
    """Each status is taken first, so that no change falls between it and the content."""
    statuses[folder] = os.stat(folder)
    for name in sorted(os.listdir(folder)):
        path = folder + os.sep + name
        if name.endswith((".py", ".pyc")):
            statuses[path], content = read_small(path)
            digest.update(os.fsencode(name))
            digest.update(content)
        elif name.isidentifier() and name not in _WITHOUT_A_SAY and os.path.isdir(path):
            _read_folder(path, digest, statuses)


def _entry_name() -> str:
    """A copy or a reinstall has another, which saves asking for every status in vain."""
    return xxhash.xxh3_64_hexdigest(ascii((_folders(), _OWN_STATUS)).encode()) + cache.SOURCES


def _own_status() -> tuple[int, ...]:
    with contextlib.suppress(OSError):
        return tuple(_status_fields(os.stat(reachable(__file__))))
    return ()


_IMPORTED_AT, _OWN_STATUS = time.time(), _own_status()
