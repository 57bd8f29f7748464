"""Checkpoints on disk. At every moment of saving, the path holds the whole old checkpoint or a whole new one."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterable, Mapping

import xxhash

from iree_core.dtypes import Array
from iree_core.system import locks
from iree_core.system.drafts import Replacement, real_path, replacing
from iree_core.system.files import Folder, make_folder, open_regular, reachable
from iree_core.vmla.checkpoints.bundles import INDEX_SUFFIX, Bundle, bundle_pieces, data_suffix
from iree_core.vmla.checkpoints.slices import SlicesFile, file_pieces

_SPARE = 2  # While the data is replaced, the index names a copy of it, as the first of this many shards.


def open_checkpoint(path: bytes, *, may_be_bundle: bool) -> Bundle | SlicesFile:
    if may_be_bundle and os.path.exists(reachable(path + INDEX_SUFFIX)):
        return _open_bundle(path)
    return SlicesFile(_read(path))


def save_slices(path: bytes, tensors: Mapping[bytes, Array]) -> None:
    with replacing(path) as stream:
        stream.writelines(file_pieces(tensors))


def save_bundle(prefix: bytes, tensors: Mapping[bytes, Array]) -> None:
    """Two files cannot be replaced at once. So the index first turns to a copy of the new data under another name.

    Savers write side by side, and take turns only to rename.
    """
    with contextlib.ExitStack() as stack:

        def write(suffix: bytes, pieces: Iterable[bytes], like: bytes | None = None) -> Replacement:
            replacement = stack.enter_context(Replacement(prefix + suffix, like))
            replacement.stream.writelines(pieces)
            replacement.sync()
            return replacement

        @functools.cache
        def drafts(shards: int) -> list[Replacement]:
            data, index = bundle_pieces(tensors, shards)
            return [write(data_suffix(0, shards), data, like=prefix + data_suffix(0, 1)), write(INDEX_SUFFIX, index)]

        def steps() -> list[Replacement]:
            return [*drafts(_SPARE), *drafts(1)] if _has_one_shard(prefix) else drafts(1)

        folder, name = os.path.split(real_path(prefix + INDEX_SUFFIX))
        make_folder(folder, "usual")
        steps()
        # Some file systems ignore case.
        with locks.exclusively(Folder(folder), xxhash.xxh3_64_hexdigest(os.fsencode(name.casefold())), "usual"):
            for step in steps():
                step.commit()
            with contextlib.suppress(FileNotFoundError, PermissionError):  # On Windows, a reader may have it open.
                os.remove(reachable(prefix + data_suffix(0, _SPARE)))


def _has_one_shard(prefix: bytes) -> bool:
    try:
        return Bundle(lambda suffix: _read(prefix + suffix)).shards == 1
    except (OSError, ValueError):
        return False


def _open_bundle(prefix: bytes) -> Bundle:
    """The index and the first file of data, both of one save, even while others are saving."""
    contents: dict[bytes, bytes] = {}

    def read(suffix: bytes) -> bytes:
        if suffix not in contents:
            contents[suffix] = _read(prefix + suffix)
        return contents[suffix]

    while True:
        with contextlib.ExitStack() as stack:
            index = stack.enter_context(open_regular(prefix + INDEX_SUFFIX))
            contents[INDEX_SUFFIX] = index.readall()
            bundle, data = Bundle(read), None
            with contextlib.suppress(OSError):  # Reading a tensor reports that.
                data = stack.enter_context(open_regular(prefix + data_suffix(0, bundle.shards)))
            # No saver touches the data that the index names before it has replaced the index.
            if os.path.samestat(os.fstat(index.fileno()), os.stat(reachable(prefix + INDEX_SUFFIX))):
                if data:
                    contents[data_suffix(0, bundle.shards)] = data.readall()
                return bundle


def _read(path: bytes) -> bytes:
    with open_regular(path) as file:
        return file.readall()
