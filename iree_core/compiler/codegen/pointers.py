"""Typed pointers. No access touches a byte outside its live lanes, and none needs alignment."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import DTypeLike

from iree_core.compiler.codegen.arithmetic import Arithmetic
from iree_core.compiler.codegen.control import ControlFlow
from iree_core.compiler.codegen.llvm_text import POINTER, LlvmValue, byte_array, vector_type
from iree_core.compiler.codegen.llvm_types import llvm_type, mangled
from iree_core.compiler.codegen.values import Index, Vector
from iree_core.compiler.machine.target import Target
from iree_core.dtypes import BOOL, I8, I32, I64, U8, Array, DType

_MOST_BRANCHING_LANES = 4  # LLVM expands a masked access that the target lacks into one branch per lane.

LINE_BYTES = 64


class Pointer:
    """The address of elements of `dtype`. Offsets count elements. Booleans are stored as bytes.

    `live` limits an access to the first so many lanes; it may be known only at run time, exceed the vector, or be
    zero or negative. It may also be a boolean vector, which is fast only where `target.has_masks`.
    """

    __slots__ = ("dtype", "k", "llvm")

    def __init__(self, k: Memory, llvm: LlvmValue, dtype: DType) -> None:
        self.k = k
        self.llvm = llvm
        self.dtype = dtype

    def __repr__(self) -> str:
        return f"<pointer to {self.dtype}>"

    def like(self, llvm: LlvmValue) -> Pointer:
        return Pointer(self.k, llvm, self.dtype)

    def view(self, dtype: DTypeLike) -> Pointer:
        """The same address with another element type."""
        return Pointer(self.k, self.llvm, np.dtype(dtype))

    def __add__(self, offset: Index) -> Pointer:
        if not isinstance(offset, Vector) and offset == 0:
            return self
        return self.like(self._address(self.k.value(offset).astype(I64)))

    def __sub__(self, offset: Index) -> Pointer:
        return self + -offset

    @property
    def address(self) -> Vector:
        """As an int64, which `at` turns back."""
        return self.k.wrap(self.k.ir.cast("ptrtoint", self.llvm, llvm_type(I64)), I64)

    def at(self, address: Vector) -> Pointer:
        """A pointer to the same type."""
        return self.like(self.k.ir.cast("inttoptr", address.llvm, POINTER))

    def where(self, condition: Vector, otherwise: Pointer) -> Pointer:
        """This address if a scalar condition holds."""
        return self.like(self.k.ir.select(condition.llvm, self.llvm, otherwise.llvm))

    def _address(self, offset: Vector) -> LlvmValue:
        element = llvm_type(U8 if self.dtype == BOOL else self.dtype)
        instruction = f"getelementptr {element}, {self.llvm.typed}, {offset.llvm.typed}"
        return self.k.once(vector_type(POINTER, offset.lanes), instruction)

    def load(self, offset: Index = 0, lanes: int = 1, live: Index | None = None) -> Vector:
        """Consecutive elements; lanes that are not live hold zero."""
        k = self.k
        if self.dtype == BOOL:
            return self.view(U8).load(offset, lanes, live) != 0
        source = self + offset
        if live is None or (not isinstance(live, Vector) and live >= lanes):
            kind = llvm_type(self.dtype, lanes)
            return k.wrap(k.ir.compute(kind, f"load {kind}, {source.llvm.typed}, align 1"), self.dtype, lanes)
        zeros = k.constant(0, self.dtype, lanes)
        if not isinstance(live, Vector) and live <= 0:
            return zeros
        if self._uses_mask(lanes, live):
            name = f"masked.load.{mangled(self.dtype, lanes)}.p0"
            return zeros.like(k.call(name, zeros.llvm.type, [source.llvm, k.lane_mask(lanes, live).llvm, zeros.llvm]))
        if not isinstance(live, Vector):
            return k.pad(k.concat([source.load(start, size) for start, size in _pieces(live)]), lanes)
        return source._load_through_stack(zeros, live)

    def load_each(self, lanes: Sequence[int]) -> list[Vector]:
        """Consecutive vectors, of so many lanes each."""
        return [self.load(sum(lanes[:position]), count) for position, count in enumerate(lanes)]

    def store(self, offset: Index, value: Vector, live: Index | None = None) -> None:
        """Write the live lanes of `value` to consecutive elements."""
        k = self.k
        if value.dtype != self.dtype:
            raise TypeError(f"cannot store {value} through {self}")
        if self.dtype == BOOL:
            self.view(U8).store(offset, value.astype(U8), live)
            return
        destination = self + offset
        if live is None or (not isinstance(live, Vector) and live >= value.lanes):
            k.ir.perform(f"store {value.llvm.typed}, {destination.llvm.typed}, align 1")
        elif self._uses_mask(value.lanes, live):
            name = f"masked.store.{mangled(self.dtype, value.lanes)}.p0"
            k.call_for_effect(name, [value.llvm, destination.llvm, k.lane_mask(value.lanes, live).llvm])
        elif not isinstance(live, Vector):
            for start, size in _pieces(live):
                destination.store(start, k.slice(value, start, size))
        else:
            destination._store_in_pieces(value, live)

    def _uses_mask(self, lanes: int, live: Index) -> bool:
        target = self.k.target
        if lanes == 1:
            return False
        if not isinstance(live, Vector):
            return target.has_masks and live > 0 and int(live).bit_count() > 1
        has_word_masks = target.has_word_masks and self.dtype.itemsize >= 4
        return target.has_masks or has_word_masks or live.lanes > 1 or lanes <= _MOST_BRANCHING_LANES

    def _run_time_pieces(self, lanes: int, live: Vector) -> Iterator[tuple[Vector, int]]:
        """Branches that cover fewer than `lanes` live elements, by falling powers of two: (start, size)."""
        count = self.k.max(live.astype(I64), 0)
        for bit in reversed(range((lanes - 1).bit_length())):
            with self.k.if_((count & (1 << bit)) != 0):
                yield count & -(2 << bit), 1 << bit

    def _load_through_stack(self, zeros: Vector, live: Vector) -> Vector:
        k, lanes = self.k, zeros.lanes
        source = k.variable(self)
        with k.if_(live.astype(I64) < lanes):
            source.value = staging = k.stack(self.dtype, lanes)
            staging.store(0, zeros)
            for start, size in self._run_time_pieces(lanes, live):
                staging.store(start, self.load(start, size))
        return source.value.load(0, lanes)

    def _store_in_pieces(self, value: Vector, live: Vector) -> None:
        k = self.k
        with k.if_(live.astype(I64) >= value.lanes):
            self.store(0, value)
        with k.else_():
            rest = k.variable(value)
            for start, size in self._run_time_pieces(value.lanes, live):
                self.store(start, k.slice(rest.value, 0, size))
                rest.value = k.slice(rest.value, size, value.lanes)

    def broadcast(self, offset: Index, lanes: int) -> Vector:
        """One element in every lane."""
        return self.k.broadcast(self.load(offset), lanes)

    def gather(self, offsets: Vector, live: Index | None = None) -> Vector:
        """The elements at a vector of offsets; lanes that are not live hold zero."""
        k, lanes = self.k, offsets.lanes
        if self.dtype == BOOL:
            return self.view(U8).gather(offsets, live) != 0
        if lanes == 1:
            return self.load(offsets, 1, live)
        addresses = self._address(offsets if offsets.dtype in (I32, I64) else offsets.astype(I32))
        mask, zeros = k.lane_mask(lanes, lanes if live is None else live), k.constant(0, self.dtype, lanes)
        name = f"masked.gather.{mangled(self.dtype, lanes)}.v{lanes}p0"
        return zeros.like(k.call(name, zeros.llvm.type, [addresses, mask.llvm, zeros.llvm]))

    def raise_to(self, value: Vector) -> None:
        """Makes the integer here at least this one, while other workgroups may do the same."""
        operation = "max" if self.dtype.kind == "i" else "umax"
        self.k.ir.compute(value.llvm.type, f"atomicrmw {operation} {self.llvm.typed}, {value.llvm.typed} monotonic")

    def prefetch(self, offset: Index = 0, level: int = 1) -> None:
        """Start reading a line into cache `level`. Any address is allowed."""
        read, locality, data = (self.k.constant(number, I32).llvm for number in (0, 4 - level, 1))
        self.k.call_for_effect("prefetch.p0", [(self + offset).llvm, read, locality, data])


class Memory(ControlFlow, Arithmetic):
    """The part of the builder that pointers work with. What a kernel sets up once goes into its prologue."""

    def __init__(self, symbol: str, target: Target) -> None:
        super().__init__(symbol, target)
        self._prologue = self.ir.block
        self._body = self.ir.block = self.ir.new_block()
        self._tables: dict[bytes, LlvmValue] = {}

    def finish(self) -> str:
        """End the kernel with success, and give its module."""
        self.ir.perform("ret i32 0")
        with self._in_prologue():
            self.ir.jump(self._body)
        return str(self.ir)

    @contextmanager
    def _in_prologue(self) -> Iterator[None]:
        current, self.ir.block = self.ir.block, self._prologue
        yield
        self.ir.block = current

    def stack(self, dtype: DTypeLike, count: int) -> Pointer:
        """Room for a few elements, aligned for vectors and not initialised."""
        dtype = np.dtype(dtype)
        with self._in_prologue():
            slot = self.ir.compute(POINTER, f"alloca [{count * dtype.itemsize} x i8], align {self.target.vector_bytes}")
        return Pointer(self, slot, dtype)

    def table(self, elements: Array) -> Pointer:
        """Read-only data stored with the kernel."""
        data = elements.tobytes()
        if data not in self._tables:
            self._tables[data] = self.ir.store_constant(byte_array(data), self.target.vector_bytes)
        return Pointer(self, self._tables[data], elements.dtype)

    def lane_mask(self, lanes: int, live: Index) -> Vector:
        """A boolean vector whose first `live` lanes are set."""
        if not isinstance(live, Vector):
            return self.vector(np.arange(lanes) < live, BOOL)
        if live.dtype == BOOL:
            return self.broadcast(live, lanes)
        if self.target.lanes(I32) < lanes <= np.iinfo(I8).max:
            return self.iota(lanes, I8) < self.clamp(live, 0, lanes).astype(I8)
        return self.iota(lanes) < live.astype(I32)


def _pieces(count: int) -> Iterator[tuple[int, int]]:
    """Cover `count` elements by falling powers of two: (start, size)."""
    start = 0
    while start < count:
        size = 1 << (int(count - start).bit_length() - 1)
        yield start, size
        start += size
