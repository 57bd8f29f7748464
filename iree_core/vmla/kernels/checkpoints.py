"""Saves and restores named tensors."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator

import numpy as np

from iree_core.dtypes import I32, Array, dtype_name
from iree_core.vmla.call import Call, KernelError, kernel
from iree_core.vmla.checkpoints.files import open_checkpoint, save_bundle, save_slices
from iree_core.vmla.types import ArrayType


@contextlib.contextmanager
def _explaining(action: str, path: bytes) -> Iterator[None]:
    try:
        if not os.path.basename(path):
            raise ValueError("the path names no file")
        yield
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise KernelError(f"Cannot {action} the checkpoint {os.fsdecode(path)!r}: {cause}") from None


@kernel
def save(call: Call, path: Array, names: Array, *tensors: Array, is_bundle: bool) -> None:
    with _explaining("save", path.item()):
        named = dict(zip(names.tolist(), tensors, strict=True))
        if len(named) < len(tensors):
            raise ValueError("two tensors have one name")
        (save_bundle if is_bundle else save_slices)(path.item(), named)


@kernel
def restore(
    call: Call, paths: Array, names: Array, *, may_be_bundles: tuple[bool, ...], has_rank: tuple[bool, ...]
) -> list[Array]:
    """The ranks of the tensors, and then the tensors. One of which no rank is expected gets extents of 1 appended."""
    opened, ranks, tensors = functools.cache(open_checkpoint), [], []
    for number, (path, name) in enumerate(zip(paths.tolist(), names.tolist(), strict=True)):
        with _explaining("restore", path):
            x, wanted = opened(path, may_be_bundle=may_be_bundles[number]).read(name), call.results[1 + number]
            if x is None:
                raise ValueError(f"it has no tensor {name!r}")
            ranks.append(x.ndim)
            tensors.append(x if has_rank[number] else x.reshape(*x.shape, *[1] * (len(wanted.shape) - x.ndim)))
            if not _fits(tensors[-1], wanted):
                expected = f"{dtype_name(wanted.dtype)}{list(wanted.shape) if has_rank[number] else ''}"
                raise ValueError(f"its tensor {name!r} is {dtype_name(x.dtype)}{list(x.shape)}, expected {expected}")
    return [np.array(ranks, I32), *tensors]


def _fits(x: Array, wanted: ArrayType) -> bool:
    pairs = zip(wanted.shape, x.shape, strict=False)
    return x.dtype == wanted.dtype and x.ndim == len(wanted.shape) and all(want in (got, -1) for want, got in pairs)
