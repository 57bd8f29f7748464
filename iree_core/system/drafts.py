"""Writing a file so that its name has the whole old content or the whole new one, whenever the writer dies."""

from __future__ import annotations

import contextlib
import io
import os
import pathlib
import stat
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING

from iree_core.system import locks
from iree_core.system.files import Audience, Folder, NotRegular, reachable

if TYPE_CHECKING:
    from _typeshed import StrOrBytesPath


class Draft:
    """A file under a temporary name. It is removed unless it is published, or by a sweep if its writer is killed."""

    def __init__(self, folder: Folder, audience: Audience, like: str | None = None) -> None:
        self._folder, self._audience, self._like = folder, audience, like

    def __enter__(self) -> Draft:
        file = None
        while not file:  # Another's sweep can get between making the file and holding it.
            self._name = locks.file_name(os.urandom(8).hex())
            file = self._folder.try_hold(self._name, self._audience, self._like)
        self._held = contextlib.ExitStack()
        self._held.enter_context(locks.holding(self._folder, self._name, file))
        self.stream: IO[bytes] = io.BufferedWriter(file)
        return self

    def __exit__(self, *exception: object) -> None:
        self._held.close()

    def publish(self, name: str, *, waits: bool) -> None:
        self.stream.flush()
        self._folder.rename(self._name, name, waits=waits)
        self._held.close()


class Replacement(Draft):
    """A durable draft of a user's file. It keeps a link, and the permissions of the old file or of `like`."""

    def __init__(self, path: StrOrBytesPath, like: StrOrBytesPath | None = None) -> None:
        folder, self._target = os.path.split(real_path(path))
        existing = [real for each in (like, path) if each and _is_file(real := real_path(each))]
        super().__init__(Folder(folder), "usual", existing[0] if existing else None)

    def __enter__(self) -> Replacement:
        locks.sweep(self._folder)
        super().__enter__()
        return self

    def sync(self) -> None:
        """Does the slow part of `commit` ahead."""
        self.stream.flush()
        os.fsync(self.stream.fileno())

    def commit(self) -> None:
        self.sync()
        self.publish(self._target, waits=True)
        self._folder.sync()


@contextlib.contextmanager
def replacing(path: StrOrBytesPath) -> Iterator[IO[bytes]]:
    """What is written to the stream becomes the file at the end. An exception leaves the file as it was."""
    with Replacement(path) as replacement:
        yield replacement.stream
        replacement.commit()


def real_path(path: StrOrBytesPath) -> str:
    """Absolute, and of what a link leads to."""
    path = reachable(path)
    return os.path.realpath(path) if os.path.islink(path) else str(pathlib.Path(path).absolute())


def _is_file(path: str) -> bool:
    try:
        if not stat.S_ISREG(os.stat(reachable(path)).st_mode):
            raise NotRegular
    except FileNotFoundError:
        return False
    return True
