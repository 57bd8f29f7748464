"""Memory that a `CompiledModel` reads and writes in place."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from iree_core.hal.buffers import Buffer

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

# The last three come from ml_dtypes. float64 is left out, as in LiteRT: it is what a forgotten dtype looks like.
_TYPES = frozenset(
    {
        "bool",
        "int8",
        "int16",
        "int32",
        "int64",
        "uint8",
        "uint16",
        "uint32",
        "uint64",
        "float16",
        "float32",
        "complex64",
    }
    | {"bfloat16", "float8_e4m3fn", "float8_e5m2"}
)


class TensorBuffer:
    """Made by a `CompiledModel`, or by `create_from_host_memory`."""

    def __init__(self, memory: Buffer, dtype: str, shape: tuple[int, ...], *, is_borrowed: bool = False) -> None:
        self._memory: Buffer | None = memory
        self._dtype, self._shape, self._is_borrowed = dtype, shape, is_borrowed

    @classmethod
    def create_from_host_memory(cls, data_array: NDArray[Any]) -> TensorBuffer:
        """A buffer over the array's own memory, with its shape."""
        if not isinstance(data_array, np.ndarray):
            raise ValueError("data_array must be a NumPy array")
        name = _checked_type(data_array.dtype)
        if not (data_array.flags.c_contiguous and data_array.flags.aligned and data_array.dtype.isnative):
            raise ValueError("data_array must be C-contiguous, aligned and in native byte order to be used in place")
        return cls(Buffer.over(data_array), name, data_array.shape, is_borrowed=True)

    def write(self, data_array: NDArray[Any]) -> None:
        """Copies the array's bytes to the start of the buffer."""
        if not isinstance(data_array, np.ndarray):
            raise ValueError("data_array must be a NumPy array")
        dtype = data_array.dtype
        self._start(dtype.newbyteorder("=") if not dtype.isnative else dtype, data_array.shape)[...] = data_array

    def read(self, num_elements: int, output_dtype: DTypeLike) -> NDArray[Any]:
        """A flat copy of the buffer's first bytes, as so many elements of this type."""
        try:
            dtype = np.dtype(output_dtype)
        except TypeError:
            raise ValueError(f"Unsupported dtype: {output_dtype}") from None
        if num_elements < 0:
            raise ValueError(f"Cannot read {num_elements} elements.")
        return self._start(dtype, (num_elements,)).copy()

    def get_tensor_details(self) -> dict[str, Any]:
        self._open_memory()
        return {"dtype": self._dtype, "shape": list(self._shape)}

    def destroy(self) -> None:
        self._memory = None

    @property
    def capsule(self) -> Buffer:
        if self._memory is None:
            raise ValueError("TensorBuffer has been destroyed")
        return self._memory

    def _open_memory(self) -> Buffer:
        if self._memory is None:
            raise RuntimeError("TensorBuffer has been destroyed")
        return self._memory

    def _start(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> NDArray[Any]:
        if dtype.name != self._dtype:
            _checked_type(dtype)
        memory, size = self._open_memory(), dtype.itemsize * math.prod(shape)
        if size > memory.length:
            raise RuntimeError(f"{size} bytes of {dtype} are larger than the tensor buffer, which has {memory.length}.")
        return memory.array(dtype, shape)


def _checked_type(dtype: np.dtype[Any]) -> str:
    if dtype.name not in _TYPES:
        raise ValueError(f"Unsupported dtype: {dtype}")
    return dtype.name
