"""The kernel builder. Python loops unroll at build time; `k.loop` runs in the kernel.

    def emit(self, k: Builder) -> None:
        x, out, lanes = k.binding("source", f32), k.binding("result", f32), k.target.lanes(f32)
        for offset, live in k.chunks(k.extent(self.count), lanes):
            out.store(offset, k.max(x.load(offset, lanes, live) * 2, 0), live)

Its methods are spread by subject over `emitter` (constants, select, shuffle), `control`, `lanes`, `arithmetic`
and `pointers`. Each instruction set has a subclass in `compiler/machine`, so a generator never asks which it has.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from iree_core.compiler.codegen.control import Variable
from iree_core.compiler.codegen.extents import Extent, PushConstant
from iree_core.compiler.codegen.llvm_text import POINTER
from iree_core.compiler.codegen.pointers import Memory, Pointer
from iree_core.compiler.codegen.products import Product
from iree_core.compiler.codegen.values import Condition, Index, Operand, Vector
from iree_core.compiler.machine.target import Target
from iree_core.dtypes import F32, I32, I64, U8, U32, Array, DType

__all__ = ["Builder", "Condition", "Index", "Multiplier", "Operand", "Pointer", "Variable", "Vector"]

Multiplier: TypeAlias = Callable[["Builder", Vector, Vector, Vector], Vector]
"""Adds to sums the products of a vector of activations with one of weights."""

_Opaque = TypeVar("_Opaque", Vector, Pointer, Index)

# Byte offsets of the fields of the dispatch state.
_WORKGROUP_COUNT = 0
_PUSH_CONSTANTS = 32
_BINDING_POINTERS = 48
_SCRATCH = 64


class Builder(Memory):
    """Builds `int symbol(const dispatch_state_v0* state, const uint32_t workgroup_id[3])`."""

    def __init__(
        self, symbol: str, target: Target, bindings: Sequence[str], multipliers: Mapping[Product, Multiplier]
    ) -> None:
        super().__init__(symbol, target)
        self._state, self._workgroup_id = (Pointer(self, argument, U8) for argument in self.ir.arguments)
        self._binding_numbers = {name: number for number, name in enumerate(bindings)}
        self._multipliers = multipliers
        # One load for each, at the start of the kernel, however often and wherever a generator asks.
        self._binding_address = functools.cache(self._load_binding_address)
        self._push_constant = functools.cache(self._load_push_constant)

    def _follow(self, pointer: Pointer, dtype: DTypeLike) -> Pointer:
        return Pointer(self, self.ir.compute(POINTER, f"load {POINTER}, {pointer.llvm.typed}"), np.dtype(dtype))

    def _load_binding_address(self, index: int) -> Pointer:
        with self._in_prologue():
            return self._follow(self._follow(self._state + _BINDING_POINTERS, I64) + index, U8)

    def _load_push_constant(self, index: int) -> Vector:
        with self._in_prologue():
            return self._follow(self._state + _PUSH_CONSTANTS, I32).load(index).astype(I64)

    def binding(self, name: str, dtype: DTypeLike) -> Pointer:
        """The start of what the dispatch has bound to that name. Bindings may overlap."""
        if name not in self._binding_numbers:
            raise LookupError(f"the kernel needs {name!r}, but its dispatch binds {list(self._binding_numbers)}")
        return self._binding_address(self._binding_numbers[name]).view(dtype)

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

    def lies_inside(self, position: Index, size: Index) -> Vector:
        """Whether `0 <= position < size`, in one comparison."""
        return self.value(position).astype(np.uint64) < self.value(size).astype(np.uint64)

    def opaque(self, value: _Opaque) -> _Opaque:
        """The same index, pointer or vector of 32-bit lanes, with its origin hidden from LLVM.

        Loops then do not grow a counter of their own for each address derived from it, and vectors stay as built.
        """
        if isinstance(value, int):
            return value
        if isinstance(value, Vector) and value.lanes > 1:
            return self.lanewise("arithmetic.fence", value.view(F32)).view(value.dtype)
        return value.like(self.ir.compute(value.llvm.type, f"freeze {value.llvm.typed}"))

    def multiply_add(self, product: Product, total: Vector, activations: Vector, weights: Vector) -> Vector:
        """Adds to each lane of `total` the products of the values in that word of each operand. Integers are exact."""
        if total.dtype == I64:  # A pair of products may be 2**31, but never -2**31.
            return total + ((self.multiply_pairs(activations, weights) - 1).astype(I64) + 1)
        return self._multipliers[product](
            self, total, activations.view(product.activations), weights.view(product.weights)
        )

    def load_widened(self, start: Pointer, lanes: Sequence[int], dtype: DType) -> list[Vector]:
        """Consecutive vectors of bytes, of so many `lanes` each, in a wider type."""
        return [values.astype(dtype) for values in start.load_each(lanes)]

    def copy_string(self, source: Pointer, target: Pointer, nbytes: Index) -> None:
        """By one instruction, which need not read the lines that it overwrites. `Costs` say where that exists."""
        raise NotImplementedError

    def lookup_bytes(self, table: Pointer, indices: Vector) -> Vector:
        """`table[indices]` for a table of 256 bytes, indexed by the unsigned bits of each 8-bit lane."""
        lookup = self._byte_lookup(indices.lanes) if indices.lanes > 1 else None
        if lookup is None:
            return table.gather(indices.view(U8))
        return self.by_register(functools.partial(lookup, table.view(U8)), indices.view(U8)).view(table.dtype)

    def _byte_lookup(self, lanes: int) -> Callable[[Pointer, Vector], Vector] | None:
        """What looks up a register of bytes, unless so many are faster one by one."""
        return None

    def looks_up_words(self, lanes: int) -> bool:
        """Whether `lookup_words` exists for so many lanes, as one instruction."""
        return False

    def lookup_words(self, table: Array, indices: Vector) -> Vector:
        """`table[indices]` for a table of 32 words. Only the lowest bits of an index count."""
        raise NotImplementedError
