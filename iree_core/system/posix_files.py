"""What `files` needs from Linux and macOS. A path is relative to the descriptor `folder`, if there is one."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import stat
import sys
from typing import TYPE_CHECKING

assert sys.platform != "win32"

if TYPE_CHECKING:
    from iree_core.system.files import Audience

READ_BYTES = os.O_RDONLY
OPENS_RELATIVE_TO_FOLDERS = True

_ROOT = 0
_FIRST_OWN_DESCRIPTOR = 3
_FILE_MODES = {"user": 0o600, "everyone": 0o644, "usual": 0o666}
_FOLDER_MODES = {"user": 0o700, "everyone": 0o755, "usual": 0o777}


def reachable(path: str) -> str:
    return path


def user_cache_folder() -> str | None:
    if os.path.isabs(named := os.environ.get("XDG_CACHE_HOME", "")):
        return named
    home = os.path.expanduser("~")
    if os.environ.get("HOME") == "" or not os.path.isabs(home) or not os.path.isdir(home):
        return None
    return os.path.join(home, "Library/Caches" if sys.platform == "darwin" else ".cache")


def open_for_reading(path: str, folder: int | None, *, follows_link: bool) -> int:
    # Without O_NONBLOCK, opening a pipe would wait for a writer.
    return _open(path, os.O_RDONLY | os.O_NONBLOCK | (0 if follows_link else os.O_NOFOLLOW), folder)


def open_folder(path: str) -> int:
    return _open(path, os.O_RDONLY | os.O_DIRECTORY, None)


def make_folder(path: str, audience: Audience) -> None:
    os.makedirs(path, _FOLDER_MODES[audience])


def sync_folder(path: str) -> None:
    with contextlib.suppress(OSError):  # Not every file system can make a folder's entries durable.
        descriptor = open_folder(path)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def replace(source: str, target: str, folder: int | None, *, waits: bool) -> None:
    os.replace(source, target, src_dir_fd=folder, dst_dir_fd=folder)


def try_hold(path: str, folder: int | None, audience: Audience | None, like: str | None) -> int | None:
    model = os.stat(like, dir_fd=folder) if like else None
    flags = os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        mode = _FILE_MODES["user" if model else audience or "user"]
        descriptor = _open(path, flags | os.O_RDWR | (os.O_CREAT if audience else 0), folder, mode)
    except PermissionError as error:
        try:
            descriptor = _open(path, flags | os.O_RDONLY, folder)  # Another user's file can be locked all the same.
        except FileNotFoundError:
            raise error from None
    with contextlib.ExitStack() as unless_held:
        unless_held.callback(os.close, descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return None
        except OSError:  # This file system has no locks. Its files can be made, but none is known to be abandoned.
            if not audience:
                raise
        try:
            if not os.path.samestat(os.fstat(descriptor), os.lstat(path, dir_fd=folder)):
                return None
        except FileNotFoundError:  # Its last holder has removed it meanwhile.
            return None
        if model:
            _copy_permissions(model, descriptor)
        unless_held.pop_all()
    return descriptor


def let_go(descriptor: int) -> None:
    """Closing is not enough while a child has a copy of the descriptor."""
    with contextlib.suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_UN)


def distrust(descriptor: int) -> str | None:
    status = os.fstat(descriptor)
    if status.st_uid not in (os.geteuid(), _ROOT):
        return f"it belongs to another user, number {status.st_uid}"
    if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        who = "other users" if status.st_mode & stat.S_IWOTH else "other users of its group"
        return f"{who} can write to it (chmod go-w ends that)"
    return None


def is_trusted_by_everyone() -> bool:
    return os.geteuid() == _ROOT


def everyone_can_read(path: str) -> bool:
    """A folder must be open to listing too, since a name in it may be the secret."""
    needed = stat.S_IRGRP | stat.S_IROTH
    while os.lstat(path).st_mode & needed == needed and not _may_have_access_list(path):
        if path == os.sep:
            return True
        path, needed = os.path.dirname(path), needed | stat.S_IXGRP | stat.S_IXOTH
    return False


def _may_have_access_list(path: str) -> bool:
    """Such a list can shut out single users, whatever the mode says."""
    if sys.platform != "linux":
        return True
    try:
        return any(name.startswith("system.") and name != "system.posix_acl_default" for name in os.listxattr(path))
    except OSError as error:
        return error.errno != errno.ENOTSUP


def _copy_permissions(model: os.stat_result, descriptor: int) -> None:
    """As far as this user may. Memory cards have no permissions at all."""
    for owner in ((-1, model.st_gid), (model.st_uid, -1)):
        with contextlib.suppress(OSError):
            os.fchown(descriptor, *owner)
    with contextlib.suppress(OSError):
        os.fchmod(descriptor, stat.S_IMODE(model.st_mode))


def _open(path: str, flags: int, folder: int | None, mode: int = 0) -> int:
    """Never as a standard stream that the program has closed, where whatever it prints would land in the file."""
    descriptor = os.open(path, flags, mode, dir_fd=folder)
    if descriptor >= _FIRST_OWN_DESCRIPTOR:
        return descriptor
    try:
        return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _FIRST_OWN_DESCRIPTOR)
    finally:
        os.close(descriptor)
