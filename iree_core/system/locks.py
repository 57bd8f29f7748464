"""Files that last as long as their holder needs them, and locks between processes and threads that are such files."""

from __future__ import annotations

import contextlib
import io
import re
import threading
import time
from collections.abc import Iterable, Iterator

from iree_core.system import forks, memory
from iree_core.system.files import Audience, Folder

PATIENCE_SECONDS = 5.0
"""A turn is passed over once its holder has done no work for this long."""

_PREFIX, _SUFFIX = ".tflite-shim-", ".held"
_NAME = re.compile(rf"{re.escape(_PREFIX)}[0-9a-f-]+{re.escape(_SUFFIX)}")
_POLL_SECONDS, _BEAT_SECONDS = 0.005, 0.5
_LEAST_WORK_SECONDS = 0.002  # Of CPU time in a beat. The beating itself takes less.

_held: set[io.FileIO] = set()
_our_turns: set[str] = set()


def _disown() -> None:
    """A child's copies would keep the files held after the death of their holder."""
    while _held:
        _held.pop().close()


forks.in_each_child(_disown)


def file_name(key: str) -> str:
    """A key is hexadecimal digits and hyphens."""
    return _PREFIX + key + _SUFFIX


@contextlib.contextmanager
def holding(folder: Folder, name: str, file: io.FileIO) -> Iterator[None]:
    """At the end, removes a file from `try_hold` and lets go of it."""
    _held.add(file)
    try:
        yield
    finally:
        if file in _held:
            folder.remove(name)
            _held.discard(file)
            folder.let_go(file)


def sweep(folder: Folder, names: Iterable[str] | None = None) -> None:
    """Removes the files whose holders were killed. A caller that has listed the folder gives the `names`."""
    with contextlib.suppress(OSError):
        for name in filter(_NAME.fullmatch, folder.names() if names is None else names):
            with contextlib.suppress(OSError):
                if file := folder.try_hold(name, None):
                    with holding(folder, name, file):
                        pass


@contextlib.contextmanager
def exclusively(folder: Folder, key: str, audience: Audience) -> Iterator[None]:
    """Waits for the lock, however long another has it."""
    name = file_name(key)
    while not (file := folder.try_hold(name, audience)):
        time.sleep(_POLL_SECONDS)
    with holding(folder, name, file):
        yield


@contextlib.contextmanager
def in_turn(folder: Folder, key: str) -> Iterator[None]:
    """A lock that only saves work. It waits for other processes while they work, and not for one that is suspended."""
    if key in _our_turns:
        yield
        return
    passed_over = 0
    while not (file := _hold_unless_idle(folder, name := file_name(f"{key}-{passed_over}"))):
        passed_over += 1  # Those who wait then queue for another file.
    _our_turns.add(key)
    try:
        with holding(folder, name, file), _beating(folder, name):
            yield
    finally:
        _our_turns.discard(key)


def _hold_unless_idle(folder: Folder, name: str) -> io.FileIO | None:
    while not (file := folder.try_hold(name, "user")):
        with contextlib.suppress(FileNotFoundError, PermissionError):  # Its holder is just removing it.
            if abs(time.time() - folder.status(name).st_mtime) > PATIENCE_SECONDS:
                return None
        time.sleep(_POLL_SECONDS)
    folder.touch(name)
    return file


@contextlib.contextmanager
def _beating(folder: Folder, name: str) -> Iterator[None]:
    """Keeps touching the file while this process computes: not when it is stopped, or waits in a debugger."""
    ended = threading.Event()

    def beat() -> None:
        worked = time.process_time()
        while not ended.wait(_BEAT_SECONDS):
            earlier, worked = worked, time.process_time()
            if worked - earlier > _LEAST_WORK_SECONDS:
                folder.touch(name)

    thread = threading.Thread(target=beat, name="lock", daemon=True)
    try:
        with contextlib.suppress(RuntimeError):  # No thread starts while Python shuts down, or past a limit.
            if memory.has_room_for_threads(2):  # The work itself comes first.
                thread.start()
        yield
    finally:
        ended.set()
        if thread.is_alive():
            thread.join()
