"""What `files` needs from Windows. Nothing opens relative to a descriptor here, so `folder` is always None."""

from __future__ import annotations

import ctypes
import errno
import functools
import msvcrt
import os
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

assert sys.platform == "win32"

from iree_core.system import windows_access
from iree_core.system.windows_calls import POINTER, TEXT, WORD32, declare, kernel32

if TYPE_CHECKING:
    from iree_core.system.files import Audience

_T = TypeVar("_T")

READ_BYTES = os.O_RDONLY | os.O_BINARY
OPENS_RELATIVE_TO_FOLDERS = False

_LONGEST_PLAIN_PATH = 200  # Of 259 characters, which leaves room for the name of a draft beside it or in it.
_EXTENDED, _DEVICE = "\\\\?\\", "\\\\.\\"
_READ, _WRITE = 0x8000_0000, 0x4000_0000
_OTHERS_READ, _OTHERS_WRITE, _OTHERS_REMOVE = 1, 2, 4
_EXISTING, _EXISTING_OR_NEW = 3, 4
_MAY_BE_FOLDER, _LINK_ITSELF = 0x200_0000, 0x20_0000
_SHARING_VIOLATION = 32
_PAUSE_SECONDS, _REMOVAL_SECONDS, _READER_SECONDS = 0.005, 0.25, 10

_create_file = declare(
    kernel32.CreateFileW, ctypes.c_ssize_t, TEXT, WORD32, WORD32, POINTER, WORD32, WORD32, POINTER, failure=-1
)
_create_folder = declare(kernel32.CreateDirectoryW, WORD32, TEXT, POINTER)


class _SecurityAttributes(ctypes.Structure):
    _fields_ = (("size", WORD32), ("descriptor", ctypes.c_char_p), ("is_inherited", WORD32))


def reachable(path: str) -> str:
    whole = os.path.abspath(path)
    length = len(whole.encode("utf-16-le", "surrogatepass")) // 2
    if not path or length <= _LONGEST_PLAIN_PATH or whole.startswith((_EXTENDED, _DEVICE)):
        return path
    return _EXTENDED + ("UNC" + whole[1:] if whole.startswith("\\\\") else whole)


def user_cache_folder() -> str | None:
    folder = os.environ.get("LOCALAPPDATA") or os.path.expanduser("~\\AppData\\Local")
    return folder if os.path.isabs(folder) and os.path.isdir(reachable(folder)) else None


def open_for_reading(path: str, folder: None, *, follows_link: bool) -> int:
    sharing, flags = _OTHERS_READ | _OTHERS_WRITE | _OTHERS_REMOVE, _MAY_BE_FOLDER | (not follows_link) * _LINK_ITSELF
    return _patiently(lambda: _open(path, _READ, sharing, _EXISTING, flags), _REMOVAL_SECONDS)


def open_folder(path: str) -> int:
    """While it is open, neither it nor a folder above it can be renamed or removed."""
    descriptor = _open(path, _READ, _OTHERS_READ | _OTHERS_WRITE, _EXISTING, _MAY_BE_FOLDER)
    if not os.path.isdir(path):
        os.close(descriptor)
        raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), path)
    return descriptor


def make_folder(path: str, audience: Audience) -> None:
    if not os.path.exists(parent := os.path.dirname(os.path.abspath(path))):
        os.makedirs(parent, exist_ok=True)
    _create_folder(path, _security(audience, None))


def sync_folder(path: str) -> None:
    """NTFS keeps a journal of renamings."""


def replace(source: str, target: str, folder: None, *, waits: bool) -> None:
    """A file that is open, if only to a virus scanner, cannot be replaced."""
    _patiently(functools.partial(os.replace, source, target), _READER_SECONDS if waits else _REMOVAL_SECONDS)


def try_hold(path: str, folder: None, audience: Audience | None, like: str | None) -> int | None:
    """Whoever has the file open for writing holds it."""
    disposition, security = _EXISTING_OR_NEW if audience else _EXISTING, _security(audience, like)

    def attempt() -> int | None:
        try:
            return _open(path, _READ | _WRITE, _OTHERS_READ | _OTHERS_REMOVE, disposition, _LINK_ITSELF, security)
        except PermissionError as error:
            if error.winerror == _SHARING_VIOLATION:
                return None
            raise

    return _patiently(attempt, _REMOVAL_SECONDS if audience else 0)


def let_go(descriptor: int) -> None:
    """Closing is enough."""


def distrust(descriptor: int) -> str | None:
    return windows_access.distrust(windows_access.descriptor_of(msvcrt.get_osfhandle(descriptor)))


def is_trusted_by_everyone() -> bool:
    """What an administrator makes belongs to that account, which other users do not trust."""
    return False


def everyone_can_read(path: str) -> bool:
    """Access lists name groups whose members only a domain's server knows."""
    return False


def _security(audience: Audience | None, like: str | None) -> object:
    if not like and audience != "user":
        return None
    descriptor = windows_access.access_list_of(like) if like else windows_access.private_descriptor()
    return ctypes.byref(_SecurityAttributes(ctypes.sizeof(_SecurityAttributes), descriptor, False))


def _open(path: str, access: int, sharing: int, disposition: int, flags: int, security: object = None) -> int:
    if "\0" in path:  # Windows would take that for its end.
        raise ValueError("embedded null character")
    try:
        handle = _create_file(path, access, sharing, security, disposition, flags, None)
    except OSError as error:
        raise OSError(error.errno, os.strerror(error.errno or errno.EINVAL), path, error.winerror) from None
    return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)


def _patiently(action: Callable[[], _T], seconds: float) -> _T:
    """Access is also denied for the moment in which another process removes or replaces a file."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return action()
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
        time.sleep(_PAUSE_SECONDS)
