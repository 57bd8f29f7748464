"""Memory that a user lends to a model."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from iree_core.hal.buffers import Buffer
from tflite_shim.runtime.loading.interface import Shape

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Loan:
    """A tensor in the user's memory. Plans and modules keep only its buffers, which let go when it is dropped.

    So whoever runs on those buffers holds the loan meanwhile.
    """

    __slots__ = ("__weakref__", "_by_length", "buffer", "dtype", "form", "is_aligned", "may_grow", "shape")

    def __init__(
        self, memory: NDArray[Any], dtype: str, shape: Shape, may_grow: bool = False, is_aligned: bool = True
    ) -> None:
        self.buffer = buffer = Buffer.over(memory)
        self.dtype, self.shape, self.may_grow, self.is_aligned = dtype, shape, may_grow, is_aligned
        self.form = dtype, shape, is_aligned, buffer.length, buffer.writable
        """All that decides how a tensor can use it, but for where it lies."""
        self._by_length = {self.buffer.length: self.buffer}
        weakref.finalize(self, _release, self._by_length).atexit = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Loan, (self.buffer.memory.copy(), self.dtype, self.shape, self.may_grow)

    def start(self, length: int) -> Buffer:
        if length not in self._by_length:
            self._by_length[length] = self.buffer.view(0, length)
        return self._by_length[length]

    def reshaped(self, shape: Shape) -> Loan:
        return Loan(self.buffer.memory, self.dtype, shape, self.may_grow, self.is_aligned)


def _release(buffers: dict[int, Buffer]) -> None:
    for buffer in buffers.values():
        buffer.release()
