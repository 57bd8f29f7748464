"""What NEON's kernels need and other targets have no counterpart of. Operands are whole registers."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.codegen.lanes import Lanes
from iree_core.compiler.codegen.llvm_text import (
    listed,
)
from iree_core.compiler.codegen.values import Vector
from iree_core.dtypes import I8, I16, I32

HALF_BYTES = 8


def settle(k: Lanes, registers: Sequence[Vector]) -> None:
    """Has these values computed before any later load. It emits no instruction.

    Left alone, LLVM starts on all steps of a long loop at once, and then spills their products.
    """
    operands = listed(register.llvm for register in registers)
    k.ir.perform(f'call void asm sideeffect "", "{"w," * len(registers)}~{{memory}}"({operands})')


def byte_products(k: Lanes, a: Vector, b: Vector) -> list[Vector]:
    """The int16 products of the low halves of two registers of int8, and of the high halves. Each may be added to
    another for free, but two of -128 by -128 overflow."""
    halves = (k.split(operand.view(I8), HALF_BYTES) for operand in (a, b))
    return [k.intrinsic("aarch64.neon.smull.v8i16", I16, HALF_BYTES, *pair) for pair in zip(*halves, strict=True)]


def pair_sums(k: Lanes, shorts: Vector) -> Vector:
    """The int32 sums of adjacent int16 lanes. Adding them to a total is free."""
    return k.intrinsic("aarch64.neon.saddlp.v4i32.v8i16", I32, 4, shorts)


def add_adjacent(k: Lanes, words: Sequence[Vector]) -> Vector:
    """The sums of adjacent lanes of two registers of int32."""
    return k.intrinsic("aarch64.neon.addp.v4i32", I32, 4, *words)


def add_matrix_product(k: Lanes, total: Vector, rows: Vector, columns: Vector) -> Vector:
    """Adds two rows times two columns, of eight int8 each, to `[row][column]` sums. It needs `i8mm`."""
    return k.intrinsic("aarch64.neon.smmla.v4i32.v16i8", I32, 4, total, rows.view(I8), columns.view(I8))
