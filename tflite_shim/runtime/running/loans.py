"""Memory that a user lends to a model."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from iree_core.hal.buffers import Buffer
from tflite_shim.runtime.loading.interface import Shape

if TYPE_CHECKING:
    from numpy.typing import NDArray

_MOST_COPIED_BYTES = 128 << 10  # So many are copied in about half the time that it takes to bind other memory.
_BYTE = np.dtype(np.uint8)


class Loan:
    """A tensor in the user's memory. Plans and modules keep only its buffers, which let go when it is dropped.

    So whoever runs on those buffers holds the loan meanwhile. Many programs make a new loan for each run, so a small
    one *is passing* until it has been in a run: it is not worth binding yet.
    """

    __slots__ = ("__weakref__", "_by_length", "dtype", "form", "is_aligned", "key", "may_grow", "memory", "shape")

    def __init__(
        self, array: NDArray[Any], dtype: str, shape: Shape, may_grow: bool = False, is_aligned: bool = True
    ) -> None:
        self.memory = memory = array.ravel().view(_BYTE)
        self.dtype, self.shape, self.may_grow, self.is_aligned = dtype, shape, may_grow, is_aligned
        self.form = dtype, shape, is_aligned, len(memory), memory.flags.writeable
        """All that decides how a tensor can use it, but for where it lies."""
        self.key: object = self.form if len(memory) <= _MOST_COPIED_BYTES else object()
        """Loans with equal keys may stand in for each other in a call."""
        self._by_length: dict[int, Buffer] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Loan, (self.memory.copy(), self.dtype, self.shape, self.may_grow)

    def stay(self) -> None:
        if self.key is self.form:
            self.key = object()

    def start(self, length: int) -> Buffer:
        if not self._by_length:
            weakref.finalize(self, _release, self._by_length).atexit = False
        if length not in self._by_length:
            self._by_length.setdefault(length, Buffer.over(self.memory[:length]))
        return self._by_length[length]

    def reshaped(self, shape: Shape) -> Loan:
        return Loan(self.memory, self.dtype, shape, self.may_grow, self.is_aligned)


def is_passing(key: object) -> bool:
    return isinstance(key, tuple)


def _release(buffers: dict[int, Buffer]) -> None:
    for buffer in buffers.values():
        buffer.release()
