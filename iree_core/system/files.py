"""Files and folders, and who may read and change them."""

from __future__ import annotations

import contextlib
import io
import os
import stat
import sys
from typing import TYPE_CHECKING, Any, Literal

if sys.platform == "win32":
    from iree_core.system import windows_files as _host
else:
    from iree_core.system import posix_files as _host

if TYPE_CHECKING:
    from _typeshed import StrOrBytesPath

Audience = Literal["user", "everyone", "usual"]
"""Who may read a new file: this user alone, all users, or whoever the system's settings say."""


class NotRegular(ValueError):
    def __init__(self) -> None:
        super().__init__("it is not a regular file")


def reachable(path: StrOrBytesPath) -> str:
    """The path, in a form that `open` and `os` accept however long it is."""
    return _host.reachable(os.fsdecode(path))


def open_regular(path: StrOrBytesPath) -> io.FileIO:
    """For reading. A pipe, a device or a folder raises NotRegular at once."""
    return _regular(_host.open_for_reading(reachable(path), None, follows_link=True), os.fsdecode(path))


def read_small(path: str) -> tuple[os.stat_result, bytes]:
    """Its status, and then its content. With a bare descriptor, for hundreds of files. The path must be `reachable`."""
    descriptor = os.open(path, _host.READ_BYTES)
    try:
        status = os.fstat(descriptor)
        return status, os.read(descriptor, status.st_size)
    finally:
        os.close(descriptor)


def user_cache_folder() -> str | None:
    """Where programs keep this user's caches. None for a user without a home."""
    return _host.user_cache_folder()


def make_folder(path: str, audience: Audience) -> None:
    """With those above it, unless something of that name exists."""
    with contextlib.suppress(FileExistsError):
        _host.make_folder(reachable(path), audience)


def is_trusted_by_everyone() -> bool:
    """Whether this user's files count as trusted for all users."""
    return _host.is_trusted_by_everyone()


def everyone_can_read(path: str, status: os.stat_result) -> bool:
    """Whether the path leads every user to the file of this `status`, unchanged since. In doubt, it does not."""
    try:
        real = os.path.realpath(path)
        now = os.stat(real)
        return os.path.samestat(now, status) and now.st_ctime_ns == status.st_ctime_ns and _host.everyone_can_read(real)
    except OSError:
        return False


class Folder:
    """The files of one folder, by their names."""

    def __init__(self, path: StrOrBytesPath) -> None:
        self.path = os.fsdecode(path)
        self._base: Any = None  # The descriptor that names are relative to, if they are.

    def names(self) -> list[str]:
        return os.listdir(reachable(self.path) if self._base is None else self._base)

    def status(self, name: str) -> os.stat_result:
        return os.lstat(self._place(name), dir_fd=self._base)

    def touch(self, name: str) -> None:
        """If it may: a file that can only be read is still good."""
        with contextlib.suppress(OSError):
            os.utime(self._place(name), dir_fd=self._base)

    def remove(self, name: str) -> bool:
        """False if it is gone already or cannot be removed, as a mapped file on Windows cannot."""
        try:
            os.unlink(self._place(name), dir_fd=self._base)
        except OSError:
            return False
        return True

    def rename(self, name: str, new_name: str, *, waits: bool) -> None:
        """Replaces any file of the new name at one stroke. Where its readers are in the way, it `waits` or fails."""
        _host.replace(self._place(name), self._place(new_name), self._base, waits=waits)

    def sync(self) -> None:
        """Makes the names last through a loss of power."""
        _host.sync_folder(self.path)

    def try_hold(self, name: str, audience: Audience | None, like: str | None = None) -> io.FileIO | None:
        """Opens a file that one holder has at a time, until `let_go` or its death. None if another has it.

        With an `audience`, a missing file is made. It gets the permissions of the file `like`, if that is named.
        """
        descriptor = _host.try_hold(self._place(name), self._base, audience, like and self._place(like))
        return None if descriptor is None else io.FileIO(descriptor, "r+")

    @staticmethod
    def let_go(file: io.FileIO) -> None:
        if not file.closed:
            _host.let_go(file.fileno())
            file.close()

    def _place(self, name: str) -> str:
        return reachable(os.path.join(self.path, name)) if self._base is None else name


class TrustedFolder(Folder):
    """One that no other ordinary user can change. It is kept open, so that the one that was checked is the one used."""

    def __enter__(self) -> TrustedFolder:
        """Raises PermissionError, which says why, if it is not to be trusted."""
        self._descriptor = _host.open_folder(reachable(self.path))
        try:
            _require_trust(self._descriptor)
        except BaseException:
            os.close(self._descriptor)
            raise
        self._base = self._descriptor if _host.OPENS_RELATIVE_TO_FOLDERS else None
        return self

    def __exit__(self, *exception: object) -> None:
        os.close(self._descriptor)

    def open(self, name: str) -> io.FileIO:
        """For reading, if it is a regular file that is to be trusted too."""
        stream = _regular(_host.open_for_reading(self._place(name), self._base, follows_link=False), name)
        try:
            _require_trust(stream.fileno())
        except BaseException:
            stream.close()
            raise
        return stream


def _require_trust(descriptor: int) -> None:
    if reason := _host.distrust(descriptor):
        raise PermissionError(reason)


def _regular(descriptor: int, name: str) -> io.FileIO:
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise NotRegular
    stream = io.FileIO(descriptor)
    stream.name = name
    return stream
