"""Memory that a `CompiledModel` reads and writes in place."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from tflite_shim.runtime.running.loans import Loan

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

    def __init__(self, capsule: Loan, environment: object = None) -> None:
        self._loan: Loan | None = capsule

    @classmethod
    def create_from_host_memory(cls, data_array: NDArray[Any]) -> TensorBuffer:
        """A buffer over the array's own memory, with its shape."""
        if not isinstance(data_array, np.ndarray):
            raise ValueError("data_array must be a NumPy array")
        name = _checked_type(data_array.dtype)
        flags = data_array.flags
        if not (flags.c_contiguous and data_array.dtype.isnative):
            raise ValueError("data_array must be C-contiguous and in native byte order to be used in place")
        return cls(Loan(np.asarray(data_array), name, data_array.shape, is_aligned=flags.aligned))

    def write(self, data_array: NDArray[Any]) -> None:
        """Copies the array's bytes to the start of the buffer."""
        if not isinstance(data_array, np.ndarray):
            raise ValueError("data_array must be a NumPy array")
        dtype = data_array.dtype
        self._start(dtype if dtype.isnative else dtype.newbyteorder("="), data_array)[...] = data_array

    def read(self, num_elements: int | Sequence[int], output_dtype: DTypeLike) -> NDArray[Any]:
        """A copy of the buffer's first bytes, as so many elements of this type, or as an array of this shape."""
        try:
            dtype = np.dtype(output_dtype)
        except TypeError:
            raise ValueError(f"Unsupported dtype: {output_dtype}") from None
        result = np.empty(num_elements, dtype)
        result[...] = self._start(dtype if dtype.isnative else dtype.newbyteorder("="), result)
        return result

    def get_tensor_details(self) -> dict[str, Any]:
        loan = self._loan or _destroyed()
        return {"dtype": loan.dtype, "shape": list(loan.shape)}

    def destroy(self) -> None:
        """Models that have run on the memory let go of it too, as they do when the buffer is dropped."""
        self._loan = None

    @property
    def capsule(self) -> Loan:
        if self._loan is None:
            raise ValueError("TensorBuffer has been destroyed")
        return self._loan

    def _start(self, dtype: np.dtype[Any], like: NDArray[Any]) -> NDArray[Any]:
        loan = self._loan or _destroyed()
        if _name_of(dtype) != loan.dtype:
            _checked_type(dtype)
        if like.nbytes > len(loan.memory):
            size = len(loan.memory)
            raise RuntimeError(f"{like.nbytes} bytes of {dtype} are larger than the tensor buffer, which has {size}.")
        return np.ndarray(like.shape, dtype, loan.memory)


@functools.lru_cache(maxsize=64)
def _name_of(dtype: np.dtype[Any]) -> str:
    """NumPy takes longer over this than a small model does to run."""
    return dtype.name


def _checked_type(dtype: np.dtype[Any]) -> str:
    if (name := _name_of(dtype)) not in _TYPES:
        raise ValueError(f"Unsupported dtype: {dtype}")
    return name


def _destroyed() -> NoReturn:
    raise RuntimeError("TensorBuffer has been destroyed")
