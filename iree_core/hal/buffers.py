"""`hal.buffer`: aligned host memory that kernels read and write."""

from __future__ import annotations

import itertools
from array import array
from collections.abc import Sequence
from struct import Struct
from typing import TYPE_CHECKING, Any

import numpy as np

from iree_core.hal._native import ffi
from iree_core.vm.errors import Status, VmError

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

ALIGNMENT = 64

# A shrinking buffer gives its memory back once it would use less than this fraction of it, and waste this much.
_MIN_USED_FRACTION = 8
_MAX_WASTED_BYTES = 4 << 20

_LENGTH = 1
_BYTE = np.dtype(np.uint8)
_ADDRESS = ffi.typeof("uintptr_t")
_NO_MEMORY = np.empty(0, _BYTE)
_INTEGERS: dict[int, Any] = {each.size: each.unpack_from for each in map(Struct, ("<b", "<h", "<i", "<q"))}
_serials = itertools.count()


class Region(array):  # type: ignore[type-arg]
    """The executor's `hal_region` struct: address, length and whether it is writable.

    A buffer has one for each memory that it moves to. Whoever holds it keeps that memory alive.
    """

    __slots__ = ("memory",)
    memory: NDArray[np.uint8]


class Buffer:
    """A resizable run of bytes. Only `resize` and `release` change its attributes.

    `memory` may be longer than `length`. `serial` names it: unlike an address, no other memory ever gets that number.
    Arrays, views and bound command buffers keep the memory they were made from, even after a resize replaces it.
    """

    __slots__ = ("__weakref__", "_resizable", "address", "length", "memory", "region", "serial", "writable")

    def __init__(self, length: int = 0) -> None:
        self.writable = self._resizable = True
        self._move(*allocate(length), length)

    @classmethod
    def wrap(cls, source: Any) -> Buffer:
        """A read-only buffer over a contiguous bytes-like object, which is copied only if it is not aligned."""
        memory = np.frombuffer(source, _BYTE)
        address = _address_of(memory)
        if address % ALIGNMENT:
            unaligned = memory
            memory, address = allocate(len(unaligned))
            memory[:] = unaligned
        memory.flags.writeable = False
        return cls._over(memory, address, writable=False)

    @classmethod
    def over(cls, values: NDArray[Any]) -> Buffer:
        """A buffer of fixed length over the very memory of a row-major array."""
        memory = values.reshape(-1).view(_BYTE)
        return cls._over(memory, _address_of(memory), writable=memory.flags.writeable)

    @classmethod
    def from_array(cls, values: NDArray[Any]) -> Buffer:
        """A new buffer holding a copy of `values`, in row-major order."""
        buffer = cls(values.nbytes)
        buffer.array(values.dtype, values.shape)[...] = values
        return buffer

    @classmethod
    def _over(cls, memory: NDArray[np.uint8], address: int, *, writable: bool) -> Buffer:
        buffer = cls.__new__(cls)
        buffer.writable, buffer._resizable = writable, False
        buffer._move(memory, address, len(memory))
        return buffer

    def _move(self, memory: NDArray[np.uint8], address: int, length: int) -> None:
        region, serial = Region("Q", (address, length, self.writable)), next(_serials)
        region.memory = memory
        # At once, so that no exception from a signal's handler leaves kernels and arrays on different memory.
        self.memory, self.address, self.serial, self.region, self.length = memory, address, serial, region, length

    def __repr__(self) -> str:
        return f"<hal.buffer of {self.length} bytes>"

    def __reduce__(self) -> tuple[Any, ...]:
        contents = self.memory[: self.length]
        return (Buffer.from_array, (contents,)) if self.writable else (Buffer.wrap, (contents.tobytes(),))

    def resize(self, length: int) -> None:
        """Keep the memory and its contents if it suits `length`; otherwise move to zeroed memory.

        An exception leaves the buffer as it was.
        """
        if length == self.length:
            return
        if not self._resizable:
            raise VmError(Status.FAILED_PRECONDITION, "a view or a wrapped buffer cannot be resized")
        spare = len(self.memory) - length
        if length < 0 or spare < 0 or (spare > _MAX_WASTED_BYTES and length * _MIN_USED_FRACTION < length + spare):
            self._move(*allocate(length), length)
        else:
            self.region[_LENGTH] = self.length = length

    def release(self) -> None:
        """Empties a buffer of fixed length. Command buffers let go of its memory too, and must not be replayed."""
        self.region.memory = _NO_MEMORY
        self._move(_NO_MEMORY, 0, 0)

    def view(self, offset: int, length: int) -> Buffer:
        """A buffer that shares part of this one's memory."""
        return self._over(self._range(offset, length), self.address + offset, writable=self.writable)

    def array(self, dtype: DTypeLike, shape: Sequence[int], offset: int = 0) -> NDArray[Any]:
        """A row-major NumPy view of the bytes from `offset` on."""
        try:
            view: NDArray[Any] = np.ndarray(shape, dtype, self.memory, offset)
        except (TypeError, ValueError, OverflowError):
            pass
        else:
            # NumPy reads a shape of (-1,) as "all that is left", and accepts object types.
            if offset >= 0 and offset + view.nbytes <= self.length and -1 not in shape and not view.dtype.hasobject:
                return view
        wanted = f"{np.dtype(dtype)} array of shape {list(shape)} at offset {offset}"
        raise VmError(Status.OUT_OF_RANGE, f"a buffer of {self.length} bytes holds no {wanted}")

    def load(self, offset: int, width: int) -> int:
        """The signed integer of `width` bytes at `offset`."""
        if width not in _INTEGERS:
            raise VmError(Status.INVALID_ARGUMENT, f"cannot load an integer of {width} bytes")
        if not 0 <= offset <= self.length - width:
            raise self._outside(offset, width)
        value: int = _INTEGERS[width](self.memory, offset)[0]
        return value

    def fill(self, byte: int, offset: int = 0, length: int | None = None) -> None:
        """Set bytes to the low 8 bits of `byte`: by default all from `offset` on."""
        self._writable_range(offset, self.length - offset if length is None else length).fill(byte & 0xFF)

    def copy_from(self, source: Buffer, offset: int = 0) -> None:
        """Copy all of `source`, which may overlap this buffer, to `offset`."""
        self._writable_range(offset, source.length)[:] = source._range(0, source.length)

    def _range(self, offset: int, length: int) -> NDArray[np.uint8]:
        if offset < 0 or length < 0 or offset + length > self.length:
            raise self._outside(offset, length)
        return self.memory[offset : offset + length]

    def _outside(self, offset: int, length: int) -> VmError:
        message = f"{length} bytes at offset {offset} are outside a buffer of {self.length} bytes"
        return VmError(Status.OUT_OF_RANGE, message)

    def _writable_range(self, offset: int, length: int) -> NDArray[np.uint8]:
        if not self.writable:
            raise VmError(Status.PERMISSION_DENIED, "the buffer is read-only")
        return self._range(offset, length)


def _address_of(memory: NDArray[np.uint8]) -> int:
    return int(ffi.cast(_ADDRESS, ffi.from_buffer(memory)))


def allocate(length: int) -> tuple[NDArray[np.uint8], int]:
    """Zeroed, aligned memory and its address."""
    if length < 0:
        raise VmError(Status.OUT_OF_RANGE, f"a buffer cannot have {length} bytes")
    try:
        block = np.zeros(length + ALIGNMENT, _BYTE)
    except (MemoryError, ValueError, OverflowError):
        raise MemoryError(f"cannot allocate a buffer of {length} bytes") from None
    address = _address_of(block)
    padding = -address % ALIGNMENT
    return block[padding : padding + length], address + padding
