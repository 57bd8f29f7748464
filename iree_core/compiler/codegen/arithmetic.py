"""Arithmetic beyond Python's operators. Instruction sets override what they do better, and fill in the rest."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import ClassVar, overload

import numpy as np
from numpy.typing import DTypeLike

from iree_core.compiler.codegen.conversions import Conversions
from iree_core.compiler.codegen.lanes import Lanes
from iree_core.compiler.codegen.values import Index, Operand, Vector
from iree_core.dtypes import F32, I16, I32, DType

LAST_BIT_IS_ONE = 1.5 * 2**23
"""Around this float32, the bits count whole numbers."""


class Arithmetic(Lanes, Conversions):
    rounded_type: ClassVar[DType] = I32  # Of the results of `round_and_offset`.
    rounded_together: ClassVar[int] = 1  # How many of its vectors one result may hold.

    def fma(self, a: Operand, b: Operand, addend: Operand) -> Vector:
        """`a * b + addend`, rounded once where the target can."""
        x, y, z = self.unify(a, b, addend)
        return self.lanewise("fma", x, y, z) if x.dtype.kind == "f" and self.target.has_fma else x * y + z

    @overload
    def min(self, data: int, bound: int) -> int: ...
    @overload
    def min(self, data: Vector, bound: Operand) -> Vector: ...
    @overload
    def min(self, data: Index, bound: Index) -> Index: ...
    def min(self, data: Operand, bound: Operand) -> Operand:
        """The smaller one. A NaN in `data` is kept; what a NaN in `bound` does depends on the target."""
        if not isinstance(data, Vector) and not isinstance(bound, Vector):
            return min(data, bound)
        return self._extremum("min", data, bound)

    @overload
    def max(self, data: int, bound: int) -> int: ...
    @overload
    def max(self, data: Vector, bound: Operand) -> Vector: ...
    @overload
    def max(self, data: Index, bound: Index) -> Index: ...
    def max(self, data: Operand, bound: Operand) -> Operand:
        """The larger one, with NaN as in `min`."""
        if not isinstance(data, Vector) and not isinstance(bound, Vector):
            return max(data, bound)
        return self._extremum("max", data, bound)

    def _extremum(self, name: str, data: Operand, bound: Operand) -> Vector:
        x, limit = self.unify(data, bound)
        if x.dtype.kind != "f":
            return self.lanewise(f"{'s' if x.dtype.kind == 'i' else 'u'}{name}", x, limit)
        return self._float_extremum(name, x, limit)

    def _float_extremum(self, name: str, x: Vector, limit: Vector) -> Vector:
        return self.select(limit < x if name == "min" else limit > x, limit, x)

    @overload
    def clamp(self, data: Vector, low: Operand, high: Operand) -> Vector: ...
    @overload
    def clamp(self, data: Index, low: Index, high: Index) -> Index: ...
    def clamp(self, data: Operand, low: Operand, high: Operand) -> Operand:
        """Limit to `[low, high]`, keeping NaN. An infinite Python bound costs nothing."""
        if not any(isinstance(operand, Vector) for operand in (data, low, high)):
            return min(max(data, low), high)
        if isinstance(low, Vector) or low != -math.inf:
            data = self._extremum("max", data, low)
        if isinstance(high, Vector) or high != math.inf:
            data = self._extremum("min", data, high)
        return data

    def max_of_numbers(self, a: Vector, b: Operand) -> Vector:
        """The larger float. A NaN counts as missing."""
        return self.lanewise("maxnum", a, b)

    def sqrt(self, x: Vector) -> Vector:
        return self.lanewise("sqrt", x)

    def quick_sqrt(self, x: Vector) -> Vector:
        """Of float32 lanes, within one unit in the last place. The roots of squares are exact."""
        return self.sqrt(x)

    def reciprocal_sqrt(self, x: Vector) -> Vector:
        """`1 / sqrt(x)` of float32 lanes, within two units in the last place."""
        return 1.0 / self.sqrt(x)

    def scale_by_power_of_two(self, x: Vector, n: Vector) -> Vector:
        """`x * 2**n` for float32 lanes, where `n` is whole and within 200 of zero."""
        first = self.clamp(n, -100.0, 100.0)  # 2**n may be no float although the result is.
        for part in (first, n - first):
            x *= ((part + (LAST_BIT_IS_ONE + 127)).view(I32) << 23).view(F32)
        return x

    def floor(self, x: Vector) -> Vector:
        return self.lanewise("floor", x)

    def ceil(self, x: Vector) -> Vector:
        return self.lanewise("ceil", x)

    def trunc(self, x: Vector) -> Vector:
        return self.lanewise("trunc", x)

    def round(self, x: Vector) -> Vector:
        """The nearest whole float, ties to even."""
        return self.lanewise("roundeven", x)

    def round_away(self, x: Vector) -> Vector:
        """The nearest whole float, ties away from zero, as C's `round`."""
        just_under_half = float(np.nextafter(x.dtype.type(0.5), x.dtype.type(0)))
        return self.trunc(x + self.copysign(just_under_half, x))

    def copysign(self, magnitude: Operand, sign: Vector) -> Vector:
        return self.lanewise("copysign", magnitude, sign)

    def round_to_int(self, x: Vector) -> Vector:
        """float32 to the nearest int32, ties to even. NaN and what does not fit differ by target: clamp first."""
        if x.dtype != F32:
            raise TypeError(f"expected float32, got {x}")
        return self.by_register(self._round_register_to_int, x)

    def _round_register_to_int(self, x: Vector) -> Vector:
        raise NotImplementedError

    def round_and_offset(self, values: Iterable[Vector], offset: Vector) -> list[Vector]:
        """Floats to the nearest integers, ties to even, plus an int32. They must fit `rounded_type`."""
        return [self.round_to_int(value) + offset for value in values]

    def scale_to_shorts(self, x: Vector, factor: Vector) -> Vector:
        """float32 lanes times a factor, to the nearest int16. What does not fit differs by target."""
        return self.saturate(self.round_to_int(x * factor), I16)

    def saturate(self, x: Vector, dtype: DTypeLike) -> Vector:
        """Convert integers to another integer type, clamping to its range."""
        source, result = np.iinfo(x.dtype), np.iinfo(np.dtype(dtype).name)
        low = result.min if result.min > source.min else -math.inf
        high = result.max if result.max < source.max else math.inf
        return self.clamp(x, low, high).astype(dtype)

    def pack_bytes(self, x: Vector, offset: Vector, dtype: DTypeLike) -> Vector:
        """int32 lanes plus an int16 offset, saturated to bytes. It is fastest for a whole register of them."""
        return self.saturate(self.saturating_add(self.saturate(x, I16), offset), dtype)

    def saturating_add(self, a: Vector, b: Operand) -> Vector:
        return self.lanewise("sadd.sat" if a.dtype.kind == "i" else "uadd.sat", a, b)

    def multiply_fractions(self, a: Vector, b: Operand) -> Vector:
        """`a * b / 2**15` on int16 lanes, with halves rounded up. Two times -32768 differs by target."""
        return self.by_register(self._multiply_register_of_fractions, *self.unify(a, b))

    def _multiply_register_of_fractions(self, a: Vector, b: Vector) -> Vector:
        raise NotImplementedError

    def multiply_pairs(self, a: Vector, b: Vector) -> Vector:
        """The int32 sums of the products of two adjacent int16 lanes."""
        return self.by_register(self._multiply_register_of_pairs, a.view(I16), b.view(I16))

    def _multiply_register_of_pairs(self, a: Vector, b: Vector) -> Vector:
        raise NotImplementedError

    def leading_zeros(self, x: Vector) -> Vector:
        name = f"ctlz.{f'v{x.lanes}' if x.lanes > 1 else ''}i{8 * x.dtype.itemsize}"
        return self.intrinsic(name, x.dtype, x.lanes, x, self.value(False))
