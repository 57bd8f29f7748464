"""The tensors that live outside the arena: inputs, outputs and variables."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from iree_core.hal.buffers import Buffer
from iree_core.hal.cpu import data_cache_bytes
from tflite_shim.file.tensor_types import first_value
from tflite_shim.runtime._fast_path import FastSlot
from tflite_shim.runtime.element_types import element_type
from tflite_shim.runtime.loading.interface import Shape, TensorInfo
from tflite_shim.runtime.running.workspace import new_ref

if TYPE_CHECKING:
    from numpy.typing import NDArray

NO_DATA = "Tensor data is null. Run allocate_tensors() first"
_LEAST_PAST_CACHE = 4 << 20
_EMPTY_STRING = np.array(b"", object)  # As an object, it is not converted anew for each element.


class Slot(FastSlot):
    """`array` views the buffer `ref` in the present `shape`, and is None until that is allocated."""

    def __init__(self, info: TensorInfo, ref: Any = None) -> None:
        self.info, self.shape = info, info.shape
        self.dtype = np.dtype(element_type(info.type))
        self.ref = Buffer() if ref is None else ref

    def byte_count(self, shape: Shape) -> int:
        return math.prod(shape) * self.dtype.itemsize

    def bind(self, shape: Shape) -> None:
        self.ref.resize(self.byte_count(shape))  # A cached plan leaves the length of another.
        self.shape, self.array = shape, self.held(shape)

    def hold(self, value: NDArray[Any]) -> None:
        """Takes the shape and the contents of `value`, and has no array until it has both."""
        self.ref.resize(value.nbytes)
        array = self.held(value.shape)
        array[...] = value
        self.shape, self.array = value.shape, array

    def held(self, shape: Shape) -> NDArray[Any]:
        """What the buffer holds, in the shape that it was allocated for. A resize alone leaves that as it is."""
        return np.ndarray(shape, self.dtype, self.ref.memory)

    def view(self) -> NDArray[Any]:
        if self.array is None:
            raise ValueError(NO_DATA)
        return self.array

    def read(self) -> Any:
        array = self.view()
        return array.copy() if array.ndim else array[()]

    def checked(self, value: Any) -> NDArray[Any]:
        """`value` as an array that `write` takes. Nothing is cast or broadcast."""
        array = np.asarray(value)
        if array.dtype != self.dtype and array.dtype.newbyteorder("=") != self.dtype:
            raise self._wrong_type(array)
        self._check_shape(array)
        return array

    def require_memory(self) -> None:
        if self.array is None:
            raise ValueError("Cannot set tensor: Tensor is unallocated. Try calling allocate_tensors() first")

    def write(self, array: NDArray[Any]) -> None:
        self.view()[...] = array

    def reset(self) -> None:
        """Gives a variable its initial contents."""
        self.view()[...] = first_value(self.info.type, self.info.zero_points)

    def make_spare(self) -> None:
        """A place for the value that the last run saw. The fast path fills it, or trades places with it."""
        if self.previous is None or self.previous.shape != self.shape:
            self.previous, self.spare = None, self.spare or Buffer()
            self.spare.resize(self.view().nbytes)
            self.outgrows_cache = _outgrows_cache(self.spare.length)
            self.previous = self.spare.array(self.dtype, self.shape)

    def copy_aside(self) -> None:
        self.make_spare()
        self.saved()[...] = self.view()

    def saved(self) -> NDArray[Any]:
        assert self.previous is not None
        return self.previous

    def _wrong_type(self, array: NDArray[Any]) -> ValueError:
        given = "STRING" if array.dtype.kind in "SUO" else array.dtype.name.upper()
        return ValueError(
            f"Cannot set tensor: Got value of type {given} but expected type {self.info.type} "
            f"for input {self.info.number}, name: {self.info.name} "
        )

    def _check_shape(self, array: NDArray[Any]) -> None:
        if array.shape == self.shape:
            return
        problem, number = "Cannot set tensor: Dimension mismatch.", self.info.number
        if array.ndim != len(self.shape):
            raise ValueError(f"{problem} Got {array.ndim} but expected {len(self.shape)} for input {number}.")
        for axis, (given, wanted) in enumerate(zip(array.shape, self.shape, strict=True)):
            if given != wanted:
                raise ValueError(f"{problem} Got {given} but expected {wanted} for dimension {axis} of input {number}.")


class StringSlot(Slot):
    """Strings are an object array of `bytes` in a host value, and can be set before allocation."""

    def __init__(self, info: TensorInfo) -> None:
        super().__init__(info, new_ref(on_host=True))

    def bind(self, shape: Shape) -> None:
        held = self.ref.value
        fits = held is not None and held.size == math.prod(shape)
        self.write(held.reshape(shape) if fits else np.full(shape, _EMPTY_STRING))

    def hold(self, value: NDArray[Any]) -> None:
        self.write(value)

    def held(self, shape: Shape) -> NDArray[Any]:
        value: NDArray[Any] = self.ref.value
        return value

    def make_spare(self) -> None:
        """A write replaces the array, so the old one can be kept as it is."""

    def copy_aside(self) -> None:
        self.previous = self.ref.value

    def read(self) -> Any:
        return self.view().copy()

    def require_memory(self) -> None:
        """A write brings its own."""

    def checked(self, value: Any) -> NDArray[Any]:
        array = np.asarray(value)
        if array.dtype.kind not in "SUO":
            raise self._wrong_type(array)
        self._check_shape(array)
        if array is not value and not isinstance(value, np.ndarray | np.generic):
            raise ValueError("Passed in value type is not a numpy array")
        if array.dtype.kind == "S":
            return array.astype(object) if array.ndim else np.array(array.tobytes(), object)
        return np.array([_as_bytes(item) for item in array.ravel().tolist()], object).reshape(array.shape)

    def write(self, array: NDArray[Any]) -> None:
        self.ref.value, self.array, self.shape = array, array, array.shape


def new_slot(info: TensorInfo) -> Slot:
    return StringSlot(info) if info.type == "STRING" else Slot(info)


def _outgrows_cache(size: int) -> bool:
    """The cache would have to hold both buffers, and two of the caller's arrays."""
    return size >= _LEAST_PAST_CACHE and 0 < data_cache_bytes(3) <= 4 * size


def _as_bytes(item: object) -> bytes:
    if isinstance(item, str):
        return item.encode()
    if isinstance(item, bytes):
        return bytes(item)
    raise ValueError(f"PyBytes_AsStringAndSize() failed: a string tensor cannot hold a {type(item).__name__}.")
