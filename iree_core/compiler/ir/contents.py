"""The bytes of a constant, which are made only when they are stored, and only if they have not been stored before."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
import xxhash

from iree_core.dtypes import U8, Array


class Contents:
    """The `size` bytes of `function(*arguments)`. The function is pure; an argument is an array or has a true repr."""

    def __init__(self, size: int, function: Callable[..., Array], *arguments: object) -> None:
        self.size, self._function, self._arguments = size, function, arguments

    @staticmethod
    def of(array: Array) -> Contents:
        return Contents(array.nbytes, np.asarray, array.reshape(-1) if array.flags.c_contiguous else array)

    @property
    def as_it_lies(self) -> Array | None:
        """The array that already has these very bytes, if there is one."""
        array = self._arguments[0] if self._function is np.asarray else None
        return array if isinstance(array, np.ndarray) and array.flags.c_contiguous else None

    @functools.cached_property
    def key(self) -> bytes:
        """Equal keys mean equal bytes, in every process."""
        digest = xxhash.xxh3_128(f"{self._function.__module__}.{self._function.__qualname__}".encode())
        for argument in self._arguments:
            if isinstance(argument, np.ndarray):
                digest.update(repr((argument.dtype, argument.shape)).encode())
                digest.update(_as_bytes(argument).data)
            else:
                digest.update(repr(argument).encode())
        return digest.digest()

    def make(self) -> Array:
        made = _as_bytes(self._function(*self._arguments))
        assert made.size == self.size, f"{self._function.__qualname__} made {made.size} bytes, not {self.size}"
        return made


def _as_bytes(array: object) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(U8)
