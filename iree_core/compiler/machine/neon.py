"""What AArch64's NEON does its own way.

It narrows and widens integers one halving at a time, and a conversion costs it twice as much as an addition.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import DTypeLike

from iree_core.compiler.codegen.arithmetic import LAST_BIT_IS_ONE
from iree_core.compiler.codegen.builder import Builder, Pointer, Vector
from iree_core.compiler.codegen.llvm_text import listed
from iree_core.compiler.frozen import frozen
from iree_core.compiler.machine.formats import Decoder, Nibbles
from iree_core.dtypes import F32, I8, I16, I32, U8, DType

_REGISTER_BYTES, _HALF_BYTES = 16, 8


class NeonBuilder(Builder):
    rounded_type = I16
    rounded_together = 4

    def convert(self, value: Vector, dtype: DType) -> Vector:
        are_integers = value.dtype.kind in "iu" and dtype.kind in "iu"
        if are_integers and {value.dtype.itemsize, dtype.itemsize} == {1, 4} and value.lanes > 1:
            value = value.astype(I16)  # LLVM would look the bytes up in a table, before it sees what cancels.
        return super().convert(value, dtype)

    def saturate(self, x: Vector, dtype: DTypeLike) -> Vector:
        if x.dtype == I32 and np.dtype(dtype).itemsize == 1:
            x = super().saturate(x, I16)
        return super().saturate(x, dtype)

    def _float_extremum(self, name: str, x: Vector, limit: Vector) -> Vector:
        return self.lanewise(f"{name}imum", x, limit)

    def _round_register_to_int(self, x: Vector) -> Vector:
        return self.intrinsic("aarch64.neon.fcvtns.v4i32.v4f32", I32, 4, x)

    def round_and_offset(self, values: Iterable[Vector], offset: Vector) -> list[Vector]:
        """Joins vectors by powers of two, so that each halving of their lanes fills registers."""
        waiting, results = list(values), []
        while waiting:
            count = min(1 << len(waiting).bit_length() - 1, self.rounded_together)
            joined, waiting = self.concat(waiting[:count]), waiting[count:]
            results.append((joined + LAST_BIT_IS_ONE).view(I32).astype(I16) + offset.astype(I16))
        return results

    def load_widened(self, start: Pointer, lanes: Sequence[int], dtype: DType) -> list[Vector]:
        if dtype != F32:
            return super().load_widened(start, lanes, dtype)
        return self.split(_as_floats(start.load(0, sum(lanes))), lanes[0])

    def _multiply_register_of_fractions(self, a: Vector, b: Vector) -> Vector:
        return self.intrinsic("aarch64.neon.sqrdmulh.v8i16", I16, a.lanes, a, b)

    def _multiply_register_of_pairs(self, a: Vector, b: Vector) -> Vector:
        return _add_adjacent(self, self.split(a.astype(I32) * b.astype(I32), 4))

    def _byte_lookup(self, lanes: int) -> Callable[[Pointer, Vector], Vector] | None:
        return self._lookup_by_quarters if lanes >= _HALF_BYTES else None

    def _lookup_by_quarters(self, table: Pointer, indices: Vector) -> Vector:
        """An index outside a quarter of the table yields zero."""
        found = []
        for start in range(0, 256, 4 * _REGISTER_BYTES):
            rows = [table.load(start + row * _REGISTER_BYTES, _REGISTER_BYTES) for row in range(4)]
            found.append(self.intrinsic("aarch64.neon.tbl4.v16i8", U8, _REGISTER_BYTES, *rows, indices - start))
        return functools.reduce(operator.or_, found)


@frozen
class FloatNibbles(Nibbles):
    """The same cells, taken apart as bytes before they become floats."""

    def decoder(self, k: Builder, start: Pointer, operand: DType, lanes: Sequence[int]) -> Decoder:
        def decode(cells: Pointer) -> Iterator[list[Vector]]:
            both = cells.view(U8).load(0, sum(lanes))
            return (k.split(_as_floats(half, less=8), lanes[0]) for half in (both & 15, both >> 4))

        return decode


def _as_floats(x: Vector, less: int = 0) -> Vector:
    """`x - less`, of at most 16 bits. It adds instead of converting."""
    return (x.astype(I32) + int(np.float32(LAST_BIT_IS_ONE).view(I32))).view(F32) - (LAST_BIT_IS_ONE + less)


def add_dot_products(k: Builder, total: Vector, a: Vector, b: Vector) -> Vector:
    return k.by_register(functools.partial(k.intrinsic, "aarch64.neon.sdot.v4i32.v16i8", I32, 4), total, a, b)


def add_widened_products(k: Builder, total: Vector, a: Vector, b: Vector) -> Vector:
    def multiply(*registers: Vector) -> Vector:
        return _add_adjacent(k, [pair_sums(k, half) for half in byte_products(k, *registers)])

    return total + k.by_register(multiply, a, b)


def settle(k: Builder, registers: Sequence[Vector]) -> None:
    """Has these values computed before any later load. It emits no instruction.

    Left alone, LLVM starts on all steps of a long loop at once, and then spills their products.
    """
    operands = listed(register.llvm for register in registers)
    k.ir.perform(f'call void asm sideeffect "", "{"w," * len(registers)}~{{memory}}"({operands})')


def byte_products(k: Builder, a: Vector, b: Vector) -> list[Vector]:
    """The int16 products of the low halves of two registers of int8, and of the high halves. Each may be added to
    another for free, but two of -128 by -128 overflow."""
    halves = (k.split(operand.view(I8), _HALF_BYTES) for operand in (a, b))
    return [k.intrinsic("aarch64.neon.smull.v8i16", I16, _HALF_BYTES, *pair) for pair in zip(*halves, strict=True)]


def pair_sums(k: Builder, shorts: Vector) -> Vector:
    """The int32 sums of adjacent int16 lanes. Adding them to a total is free."""
    return k.intrinsic("aarch64.neon.saddlp.v4i32.v8i16", I32, 4, shorts)


def _add_adjacent(k: Builder, words: Sequence[Vector]) -> Vector:
    """The sums of adjacent lanes of two registers of int32."""
    return k.intrinsic("aarch64.neon.addp.v4i32", I32, 4, *words)


def add_half_products(k: Builder, total: Vector, weights: Vector, held: Vector, lane: int) -> Vector:
    """Adds float16 `weights` times one lane of `held` to float16 sums. LLVM would not fold a shuffle of bits."""
    source, lanes = held.number, k.constant(lane, I32, total.lanes).llvm
    repeated = k.once(total.number.type, f"shufflevector {source.typed}, {source.type} poison, {lanes.typed}")
    return total.from_number(k.call(f"fma.v{total.lanes}f16", repeated.type, [weights.number, repeated, total.number]))


def add_matrix_product(k: Builder, total: Vector, rows: Vector, columns: Vector) -> Vector:
    """Adds two rows times two columns, of eight int8 each, to `[row][column]` sums. It needs `i8mm`."""
    return k.intrinsic("aarch64.neon.smmla.v4i32.v16i8", I32, 4, total, rows.view(I8), columns.view(I8))
