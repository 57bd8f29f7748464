"""Memory for large results that are computed straight into the arrays that a signature runner returns."""

from __future__ import annotations

import math
import weakref
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from iree_core.hal.buffers import Buffer
from tflite_shim.runtime.loading.interface import Shape

if TYPE_CHECKING:
    from numpy.typing import NDArray

_SETS_REMEMBERED = 3  # A loop holds one set of results while it makes the next.


class _Lease:
    """The base of an array, which every view of that array keeps alive."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.array, self.__array_interface__ = array, array.__array_interface__


class ResultPool:
    """Reuses the memory of results that nothing refers to any more, since new memory costs a fault for each page."""

    def __init__(self) -> None:
        self._leases: dict[Buffer, weakref.ref[_Lease]] = {}  # The oldest first.

    def take(self, tensors: Sequence[tuple[np.dtype[Any], Shape]]) -> list[tuple[Buffer, NDArray[Any]]]:
        """A buffer and its array for each dtype and shape. A loop gets the same sets, so its plans stay bound."""
        free: defaultdict[int, list[Buffer]] = defaultdict(list)
        for buffer in reversed(self._leases):
            if self._leases[buffer]() is None:
                free[buffer.length].append(buffer)
        taken = []
        for dtype, shape in tensors:
            size = math.prod(shape) * dtype.itemsize
            buffer = free[size].pop() if free[size] else Buffer(size).view(0, size)
            lease = _Lease(buffer.array(dtype, shape))
            self._leases[buffer] = weakref.ref(lease)
            taken.append((buffer, np.asarray(lease)))
        self._forget_all_but(
            _SETS_REMEMBERED * sum(array.nbytes for _, array in taken), {buffer for buffer, _ in taken}
        )
        return taken

    def _forget_all_but(self, room: int, kept: set[Buffer]) -> None:
        excess = sum(buffer.length for buffer in self._leases) - room
        for buffer in list(self._leases):
            if excess > 0 and buffer not in kept:
                excess -= buffer.length
                del self._leases[buffer]
                buffer.release()
