"""The kernel builder. Python loops unroll at build time; `k.loop` runs in the kernel.

    def emit(self, k: Builder) -> None:
        x, out, lanes = k.binding(0, f32), k.binding(1, f32), k.target.lanes(f32)
        for offset, live in k.chunks(k.extent(self.count), lanes):
            out.store(offset, k.max(x.load(offset, lanes, live) * 2, 0), live)

Its methods are spread by subject over `emitter` (constants, select, shuffle), `control`, `lanes` and `arithmetic`.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from iree_core.compiler.codegen.arithmetic import Arithmetic
from iree_core.compiler.codegen.control import ControlFlow, Variable
from iree_core.compiler.codegen.kernel import Extent, PushConstant
from iree_core.compiler.codegen.llvm_text import (
    POINTER,
    Term,
    byte_array,
)
from iree_core.compiler.codegen.pointers import Pointer, lane_mask
from iree_core.compiler.codegen.values import Condition, Index, Operand, Vector
from iree_core.compiler.machine.target import Target
from iree_core.dtypes import F32, I32, I64, U8, U32

__all__ = ["Builder", "Condition", "Index", "Operand", "Pointer", "Variable", "Vector"]

_Opaque = TypeVar("_Opaque", Vector, Pointer, Index)

# Byte offsets of the fields of the dispatch state.
_WORKGROUP_COUNT = 0
_PUSH_CONSTANTS = 32
_BINDING_POINTERS = 48
_SCRATCH = 64


class Builder(ControlFlow, Arithmetic):
    """Builds `int symbol(const dispatch_state_v0* state, const uint32_t workgroup_id[3])`."""

    def __init__(self, symbol: str, target: Target) -> None:
        super().__init__(symbol, target)
        self._state, self._workgroup_id = (Pointer(self, argument, U8) for argument in self.ir.arguments)
        self._prologue = self.ir.block
        self._body = self.ir.block = self.ir.new_block()
        self._tables: dict[bytes, Term] = {}
        # One load for each, at the start of the kernel, however often and wherever a generator asks.
        self._binding_address = functools.cache(self._load_binding_address)
        self._push_constant = functools.cache(self._load_push_constant)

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

    def _follow(self, pointer: Pointer, dtype: DTypeLike) -> Pointer:
        return Pointer(self, self.ir.compute(POINTER, f"load {POINTER}, {pointer.llvm.typed}"), np.dtype(dtype))

    def _load_binding_address(self, index: int) -> Pointer:
        with self._in_prologue():
            return self._follow(self._follow(self._state + _BINDING_POINTERS, I64) + index, U8)

    def _load_push_constant(self, index: int) -> Vector:
        with self._in_prologue():
            return self._follow(self._state + _PUSH_CONSTANTS, I32).load(index).astype(I64)

    def binding(self, index: int, dtype: DTypeLike) -> Pointer:
        """The start of a binding. Bindings may overlap."""
        return self._binding_address(index).view(dtype)

    def extent(self, field: Extent) -> Index:
        """A field of a kernel's spec: a Python int, or the signed push constant that stands for it."""
        if isinstance(field, PushConstant):
            return self._push_constant(field.index)
        if not isinstance(field, int | np.integer):
            raise TypeError(f"the extent {field!r} has not been bound to a push constant")
        return int(field)

    def workgroup(self, axis: int = 0) -> Vector:
        """The position of this workgroup."""
        with self._in_prologue():
            return self._workgroup_id.view(U32).load(axis).astype(I64)

    def workgroup_count(self, axis: int = 0) -> Vector:
        with self._in_prologue():
            return (self._state + _WORKGROUP_COUNT).view(U32).load(axis).astype(I64)

    def scratch(self, dtype: DTypeLike) -> Pointer:
        """The memory that the dispatch reserved for each worker."""
        with self._in_prologue():
            return self._follow(self._state + _SCRATCH, dtype)

    def stack(self, dtype: DTypeLike, count: int) -> Pointer:
        """Room for a few elements, aligned for vectors and not initialised."""
        dtype = np.dtype(dtype)
        with self._in_prologue():
            slot = self.ir.compute(POINTER, f"alloca [{count * dtype.itemsize} x i8], align {self.target.vector_bytes}")
        return Pointer(self, slot, dtype)

    def table(self, elements: NDArray[Any]) -> Pointer:
        """Read-only data stored with the kernel."""
        data = elements.tobytes()
        if data not in self._tables:
            self._tables[data] = self.ir.store_constant(byte_array(data), self.target.vector_bytes)
        return Pointer(self, self._tables[data], elements.dtype)

    def opaque(self, value: _Opaque) -> _Opaque:
        """The same index, pointer or vector of 32-bit lanes, with its origin hidden from LLVM.

        Loops then do not grow a counter of their own for each address derived from it, and vectors stay as built.
        """
        if isinstance(value, int):
            return value
        if isinstance(value, Vector) and value.lanes > 1:
            return self.lanewise("arithmetic.fence", value.view(F32)).view(value.dtype)
        return value.like(self.ir.compute(value.llvm.type, f"freeze {value.llvm.typed}"))

    def lane_mask(self, lanes: int, live: Index) -> Vector:
        """A boolean vector whose first `live` lanes are set."""
        return lane_mask(self, lanes, live)
