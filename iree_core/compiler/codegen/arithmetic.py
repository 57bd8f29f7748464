"""Arithmetic beyond Python's operators, spelled so that each target gets its best instruction."""

from __future__ import annotations

import math
from typing import overload

import numpy as np
from numpy.typing import DTypeLike

from iree_core.compiler.codegen import neon
from iree_core.compiler.codegen.lanes import Lanes
from iree_core.compiler.codegen.values import Index, Operand, Vector
from iree_core.compiler.machine.target import DotProduct
from iree_core.dtypes import F32, I8, I16, I32, U8, DType, integer_type

_PACKED_BLOCK = 16
_CURRENT_ROUNDING = 4
_LAST_BIT_IS_ONE = 1.5 * 2**23  # Around this float32, the bits count whole numbers.


class Arithmetic(Lanes):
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
        if not self.target.is_x86:
            return self.lanewise(f"{name}imum", x, limit)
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

    def sqrt(self, x: Vector) -> Vector:
        return self.lanewise("sqrt", x)

    def reciprocal_sqrt(self, x: Vector) -> Vector:
        """`1 / sqrt(x)` of float32 lanes, within two units in the last place."""
        if not (self.target.is_x86 and self.target.has_masks):
            return 1.0 / self.sqrt(x)
        estimate = self.by_register(self._estimate_reciprocal_sqrt, x)
        error = self.fma(x * estimate, -estimate, 1.0)  # NaN where x is zero or infinite: the estimate is exact there.
        return self.select(error < 1.0, self.fma(estimate * 0.5, error, estimate), estimate)

    def _estimate_reciprocal_sqrt(self, x: Vector) -> Vector:
        unmasked = self.constant(-1, I16 if x.lanes == 16 else I8)
        return self.intrinsic(f"x86.avx512.rsqrt14.ps.{32 * x.lanes}", F32, x.lanes, x, x, unmasked)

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
        return self.by_register(self._round_register_to_int, x)

    def _round_register_to_int(self, x: Vector) -> Vector:
        if x.dtype != F32:
            raise TypeError(f"expected float32, got {x}")
        if not self.target.is_x86:
            return self.intrinsic("aarch64.neon.fcvtns.v4i32.v4f32", I32, 4, x)
        if x.lanes == 16:
            unmasked = self.constant(0, I32, 16), self.constant(-1, I16), self.constant(_CURRENT_ROUNDING, I32)
            return self.intrinsic("x86.avx512.mask.cvtps2dq.512", I32, 16, x, *unmasked)
        return self.intrinsic("x86.avx.cvt.ps2dq.256" if x.lanes == 8 else "x86.sse2.cvtps2dq", I32, x.lanes, x)

    def round_to_shorts(self, x: Vector) -> Vector:
        """float32 to the nearest int16, which must hold it, ties to even. It adds instead of converting."""
        return (x + _LAST_BIT_IS_ONE).view(I32).astype(I16)

    def small_integers_as_floats(self, x: Vector, less: int = 0) -> Vector:
        """`x - less`, of at most 16 bits. It adds instead of converting."""
        return (x.astype(I32) + int(np.float32(_LAST_BIT_IS_ONE).view(I32))).view(F32) - (_LAST_BIT_IS_ONE + less)

    def saturate(self, x: Vector, dtype: DTypeLike) -> Vector:
        """Convert integers to another integer type, clamping to its range."""
        if self.target.narrows_by_halves and x.dtype == I32 and np.dtype(dtype).itemsize == 1:
            x = self.saturate(x, I16)
        source, result = np.iinfo(x.dtype), np.iinfo(np.dtype(dtype).name)
        low = result.min if result.min > source.min else -math.inf
        high = result.max if result.max < source.max else math.inf
        return self.clamp(x, low, high).astype(dtype)

    def pack_bytes(self, x: Vector, offset: Vector, dtype: DTypeLike) -> Vector:
        """int32 lanes plus an int16 offset, saturated to bytes. It is fastest for a whole register of them."""
        size = self.target.vector_bytes
        if not self.target.is_x86 or x.lanes != size or size == _PACKED_BLOCK:
            return self.saturate(self.saturating_add(self.saturate(x, I16), offset), dtype)

        def pack(name: str, result: DType, a: Vector, b: Vector) -> Vector:
            return self.intrinsic(
                f"x86.avx2.{name}" if size == 32 else f"x86.avx512.{name}.512", result, 2 * a.lanes, a, b
            )

        words, offset = self.split(x, size // 4), self.slice(offset, 0, size // 2)
        shorts = [self.saturating_add(pack("packssdw", I16, *words[at : at + 2]), offset) for at in (0, 2)]
        packed = pack("packsswb" if np.dtype(dtype).kind == "i" else "packuswb", np.dtype(dtype), *shorts)
        # Packing works within blocks, so each holds one word from each of the four registers.
        order = np.arange(size // 4).reshape(-1, 4).T.ravel().tolist()
        return self.shuffle(packed.view(I32), order).view(dtype)

    def saturating_add(self, a: Vector, b: Operand) -> Vector:
        return self.lanewise("sadd.sat" if a.dtype.kind == "i" else "uadd.sat", a, b)

    def multiply_fractions(self, a: Vector, b: Operand) -> Vector:
        """`a * b / 2**15` on int16 lanes, with halves rounded up. Two times -32768 differs by target."""

        def multiply(x: Vector, y: Vector) -> Vector:
            x86 = {8: "ssse3.pmul.hr.sw.128", 16: "avx2.pmul.hr.sw", 32: "avx512.pmul.hr.sw.512"}
            name = f"x86.{x86[x.lanes]}" if self.target.is_x86 else "aarch64.neon.sqrdmulh.v8i16"
            return self.intrinsic(name, I16, x.lanes, x, y)

        return self.by_register(multiply, *self.unify(a, b))

    def leading_zeros(self, x: Vector) -> Vector:
        name = f"ctlz.{f'v{x.lanes}' if x.lanes > 1 else ''}i{8 * x.dtype.itemsize}"
        return self.intrinsic(name, x.dtype, x.lanes, x, self.value(False))

    def dot_pairs(self, total: Vector | None, a: Vector, b: Vector) -> Vector:
        """Add to each int32 lane of `total`, if there is one, the products of two adjacent int16 lanes."""
        a, b = a.view(I16), b.view(I16)
        if total is not None and self.target.dot_product is DotProduct.VNNI:
            return self.by_register(lambda *operands: self._vnni("vpdpwssd", *operands), total, a, b)
        products = self.by_register(self._multiply_pairs, a, b)
        return products if total is None else total + products

    def _multiply_pairs(self, a: Vector, b: Vector) -> Vector:
        if self.target.is_x86:
            name = {8: "sse2.pmadd.wd", 16: "avx2.pmadd.wd", 32: "avx512.pmaddw.d.512"}[a.lanes]
            return self.intrinsic(f"x86.{name}", I32, a.lanes // 2, a, b)
        return neon.add_adjacent(self, self.split(a.astype(I32) * b.astype(I32), 4))

    def multiply_byte_pairs(self, unsigned: Vector, signed: Vector) -> Vector:
        """The sums of two adjacent products, in int16 lanes, which they must fit. Only x86 has this."""

        def multiply(a: Vector, b: Vector) -> Vector:
            name = {16: "ssse3.pmadd.ub.sw.128", 32: "avx2.pmadd.ub.sw", 64: "avx512.pmaddubs.w.512"}[a.lanes]
            return self.intrinsic(f"x86.{name}", I16, a.lanes // 2, a, b)

        return self.by_register(multiply, unsigned, signed)

    def dot_quads(self, total: Vector, a: Vector, b: Vector) -> Vector:
        """Add to each int32 lane of `total` the products of four adjacent 8-bit lanes, exactly.

        One instruction where the types match `target.dot_product`, several otherwise.
        """
        if self.target.dot_product is DotProduct.VNNI and {a.dtype, b.dtype} == {U8, I8}:
            unsigned, signed = (a, b) if a.dtype == U8 else (b, a)
            return self.by_register(lambda *operands: self._vnni("vpdpbusd", *operands), total, unsigned, signed)
        if self.target.dot_product is DotProduct.SDOT and a.dtype == b.dtype:
            name = f"aarch64.neon.{'s' if a.dtype == I8 else 'u'}dot.v4i32.v16i8"
            return self.by_register(lambda *operands: self.intrinsic(name, I32, 4, *operands), total, a, b)
        if self.target.dot_product is DotProduct.WIDENING and a.dtype == b.dtype == I8:
            return total + self.by_register(self._multiply_quads, a, b)
        (a_even, a_odd), (b_even, b_odd) = _widen_alternate_bytes(a), _widen_alternate_bytes(b)
        return self.dot_pairs(self.dot_pairs(total, a_even, b_even), a_odd, b_odd)

    def _multiply_quads(self, a: Vector, b: Vector) -> Vector:
        return neon.add_adjacent(self, [neon.pair_sums(self, half) for half in neon.byte_products(self, a, b)])

    def _vnni(self, name: str, total: Vector, a: Vector, b: Vector) -> Vector:
        return self.intrinsic(f"x86.avx512.{name}.{32 * total.lanes}", I32, total.lanes, total, a, b)


def _widen_alternate_bytes(x: Vector) -> tuple[Vector, Vector]:
    if x.dtype.itemsize != 1:
        raise TypeError(f"expected 8-bit integers, got {x}")
    pairs = x.view(integer_type(2, signed=x.dtype == I8))
    return (pairs << 8) >> 8, pairs >> 8
