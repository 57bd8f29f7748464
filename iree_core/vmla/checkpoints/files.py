"""Checkpoints on disk. At every moment of saving, the path holds the whole old checkpoint or the whole new one."""

from __future__ import annotations

import contextlib
import functools
import os
import secrets
import stat
from collections.abc import Iterable, Mapping

from iree_core.dtypes import Array
from iree_core.vmla.checkpoints.bundles import INDEX_SUFFIX, Bundle, bundle_pieces, data_suffix
from iree_core.vmla.checkpoints.slices import SlicesFile, file_pieces


def open_checkpoint(path: bytes, *, may_be_bundle: bool) -> Bundle | SlicesFile:
    if may_be_bundle and os.path.exists(path + INDEX_SUFFIX):
        return Bundle(functools.cache(lambda suffix: _read(path + suffix)))
    return SlicesFile(_read(path))


def save_slices(path: bytes, tensors: Mapping[bytes, Array]) -> None:
    _replace(path, file_pieces(tensors))


def save_bundle(prefix: bytes, tensors: Mapping[bytes, Array]) -> None:
    """Two files cannot be replaced at once. So the index first turns to a copy of the new data under another name."""
    try:
        is_in_use = Bundle(lambda suffix: _read(prefix + suffix)).shards == 1
    except (OSError, ValueError):
        is_in_use = False
    for shards in (2, 1) if is_in_use else (1,):
        data, index = bundle_pieces(tensors, shards)
        _replace(prefix + data_suffix(0, shards), data, like=prefix + data_suffix(0, 1))
        _replace(prefix + INDEX_SUFFIX, index)
    with contextlib.suppress(FileNotFoundError):
        os.remove(prefix + data_suffix(0, 2))


def _require_regular(path: bytes) -> os.stat_result:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise ValueError("it is not a regular file")
    return status


def _read(path: bytes) -> bytes:
    _require_regular(path)
    with open(path, "rb") as file:
        return file.read()


def _replace(path: bytes, pieces: Iterable[bytes], like: bytes | None = None) -> None:
    """The new file keeps the permissions of the old, or of the one that it is to be `like`. A link is followed."""
    path = os.path.realpath(path)
    mode = stat.S_IMODE(_require_regular(like or path).st_mode) if os.path.exists(like or path) else None
    folder = os.path.dirname(path)
    temporary = os.path.join(folder, b".checkpoint-" + secrets.token_hex(8).encode())
    try:
        with open(temporary, "xb", opener=functools.partial(os.open, mode=0o666 if mode is None else mode)) as file:
            if mode is not None:
                with contextlib.suppress(OSError):  # Memory cards have no permissions.
                    os.fchmod(file.fileno(), mode)
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.remove(temporary)
        raise
    with contextlib.suppress(OSError):  # Not every file system can make a folder's entries durable.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
