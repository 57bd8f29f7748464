"""What x86-64 does its own way."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import DTypeLike

from iree_core.compiler.codegen.arithmetic import LAST_BIT_IS_ONE
from iree_core.compiler.codegen.builder import Builder, Index, Multiplier, Pointer, Vector
from iree_core.compiler.codegen.dialect import has_new_intrinsics
from iree_core.compiler.codegen.llvm_text import listed
from iree_core.compiler.codegen.products import WORD_BYTES, Product
from iree_core.compiler.frozen import frozen
from iree_core.compiler.machine.tile import Depth, Lookahead, Reader, Sums, Tile, fetcher
from iree_core.dtypes import F32, I8, I16, I32, U8, Array, DType

_BLOCK_BYTES = 16  # Shuffles of bytes and packing work within blocks of this size.
_CURRENT_ROUNDING = 4


class X86Builder(Builder):
    def quick_sqrt(self, x: Vector) -> Vector:
        if "avx512f" not in self.target.features:
            return super().quick_sqrt(x)
        estimate = self.by_register(self._estimate_reciprocal_sqrt, x)
        root = x * estimate
        error, lost = self.fma(root, -estimate, 1.0), self.fma(x, estimate, -root)
        return self.select((x == 0) | (x == math.inf), x + x, self.fma(self.fma(root, error, lost), 0.5, root))

    def reciprocal_sqrt(self, x: Vector) -> Vector:
        if not self.target.has_fma:
            return super().reciprocal_sqrt(x)
        estimate = self.by_register(self._estimate_reciprocal_sqrt, x)
        error = self.fma(x * estimate, -estimate, 1.0)  # NaN where x is zero or infinite: the estimate is exact there.
        share = 0.5 if "avx512f" in self.target.features else self.fma(error, 0.375, 0.5)  # It has 14 bits, or 12.
        return self.select(error < 1.0, self.fma(estimate * share, error, estimate), estimate)

    def _estimate_reciprocal_sqrt(self, x: Vector) -> Vector:
        if "avx512f" not in self.target.features:
            return self.intrinsic("x86.avx.rsqrt.ps.256" if x.lanes == 8 else "x86.sse.rsqrt.ps", F32, x.lanes, x)
        unmasked = self.constant(-1, I16 if x.lanes == 16 else I8)
        return self.intrinsic(f"x86.avx512.rsqrt14.ps.{32 * x.lanes}", F32, x.lanes, x, x, unmasked)

    def scale_by_power_of_two(self, x: Vector, n: Vector) -> Vector:
        if not self.target.lanes(F32) == x.lanes == 16:
            return super().scale_by_power_of_two(x, n)
        unmasked = x, self.constant(-1, I16), self.constant(_CURRENT_ROUNDING, I32)
        return self.intrinsic("x86.avx512.mask.scalef.ps.512", F32, 16, x, n, *unmasked)

    def _round_register_to_int(self, x: Vector) -> Vector:
        if x.lanes == 16:
            unmasked = self.constant(0, I32, 16), self.constant(-1, I16), self.constant(_CURRENT_ROUNDING, I32)
            return self.intrinsic("x86.avx512.mask.cvtps2dq.512", I32, 16, x, *unmasked)
        return self.intrinsic("x86.avx.cvt.ps2dq.256" if x.lanes == 8 else "x86.sse2.cvtps2dq", I32, x.lanes, x)

    def scale_to_shorts(self, x: Vector, factor: Vector) -> Vector:
        if "avx512bw" not in self.target.features:
            return super().scale_to_shorts(x, factor)
        return self.deinterleave(self.fma(x, factor, LAST_BIT_IS_ONE).view(I16), 2)[0]

    def pack_bytes(self, x: Vector, offset: Vector, dtype: DTypeLike) -> Vector:
        size = self.target.vector_bytes
        if x.lanes != size or size == _BLOCK_BYTES:
            return super().pack_bytes(x, offset, dtype)

        def pack(name: str, result: DType, a: Vector, b: Vector) -> Vector:
            name = f"x86.avx2.{name}" if size == 32 else f"x86.avx512.{name}.512"
            return self.intrinsic(name, result, 2 * a.lanes, a, b)

        words, offset = self.split(x, size // 4), self.slice(offset, 0, size // 2)
        shorts = [self.saturating_add(pack("packssdw", I16, *words[at : at + 2]), offset) for at in (0, 2)]
        packed = pack("packsswb" if np.dtype(dtype).kind == "i" else "packuswb", np.dtype(dtype), *shorts)
        # Each block holds one word from each of the four registers.
        order = np.arange(size // 4).reshape(-1, 4).T.ravel().tolist()
        return self.shuffle(packed.view(I32), order).view(dtype)

    def _multiply_register_of_fractions(self, a: Vector, b: Vector) -> Vector:
        name = {8: "ssse3.pmul.hr.sw.128", 16: "avx2.pmul.hr.sw", 32: "avx512.pmul.hr.sw.512"}[a.lanes]
        return self.intrinsic(f"x86.{name}", I16, a.lanes, a, b)

    def _multiply_register_of_pairs(self, a: Vector, b: Vector) -> Vector:
        name = {8: "sse2.pmadd.wd", 16: "avx2.pmadd.wd", 32: "avx512.pmaddw.d.512"}[a.lanes]
        return self.intrinsic(f"x86.{name}", I32, a.lanes // 2, a, b)

    def copy_string(self, source: Pointer, target: Pointer, nbytes: Index) -> None:
        operands = listed([target.llvm, source.llvm, self.value(nbytes).llvm])
        constraints = "={di},={si},={cx},0,1,2,~{memory}"
        self.ir.compute(
            "{ptr, ptr, i64}", f'call {{ptr, ptr, i64}} asm sideeffect "rep movsb", "{constraints}"({operands})'
        )

    def shuffled_lanes(self, dtype: DType) -> int:
        is_blocked = dtype.itemsize < WORD_BYTES and "avx512vbmi" not in self.target.features
        return _BLOCK_BYTES // dtype.itemsize if is_blocked else super().shuffled_lanes(dtype)

    def _byte_lookup(self, lanes: int) -> Callable[[Pointer, Vector], Vector] | None:
        if "avx512vbmi" in self.target.features:
            return self._lookup_by_permutes
        return self._lookup_by_blocks if lanes >= _BLOCK_BYTES else None

    def _lookup_by_permutes(self, table: Pointer, indices: Vector) -> Vector:
        wide = self.slice(indices, 0, 64)
        low, high = (
            self.intrinsic("x86.avx512.vpermi2var.qi.512", U8, 64, table.load(at, 64), wide, table.load(at + 64, 64))
            for at in (0, 128)
        )
        return self.slice(self.select(wide.view(I8) < 0, high, low), 0, indices.lanes)

    def _lookup_by_blocks(self, table: Pointer, indices: Vector) -> Vector:
        lanes, found = indices.lanes, []
        name = {16: "ssse3.pshuf.b.128", 32: "avx2.pshuf.b", 64: "avx512.pshuf.b.512"}[lanes]
        for start in range(0, 256, _BLOCK_BYTES):
            block = self.shuffle(table.load(start, _BLOCK_BYTES), [lane % _BLOCK_BYTES for lane in range(lanes)])
            # Indices of other blocks get their top bit set, for which the shuffle yields zero.
            within = self.saturating_add(indices ^ start, 0x80 - _BLOCK_BYTES)
            found.append(self.intrinsic(f"x86.{name}", U8, lanes, block, within))
        return functools.reduce(operator.or_, found)

    def looks_up_words(self, lanes: int) -> bool:
        return self.target.lanes(I32) == lanes == 16

    def lookup_words(self, table: Array, indices: Vector) -> Vector:
        low, high = (self.vector(half, I32) for half in np.split(table.view(I32), 2))
        return self.intrinsic("x86.avx512.vpermi2var.d.512", I32, 16, low, indices.view(I32), high).view(table.dtype)


def dot_product(name: str) -> Multiplier:
    """VNNI's instruction of that name, which has one intrinsic for both of its encodings."""

    def multiply_add(k: Builder, total: Vector, *factors: Vector) -> Vector:
        factors = factors if has_new_intrinsics() else tuple(factor.view(I32) for factor in factors)
        return k.intrinsic(f"x86.avx512.{name}.{32 * total.lanes}", total.dtype, total.lanes, total, *factors)

    return lambda k, *operands: k.by_register(functools.partial(multiply_add, k), *operands)


def _multiply_byte_pairs(k: Builder, unsigned: Vector, signed: Vector) -> Vector:
    """The sums of two adjacent products, in int16 lanes, which they must fit."""

    def multiply(a: Vector, b: Vector) -> Vector:
        name = {16: "ssse3.pmadd.ub.sw.128", 32: "avx2.pmadd.ub.sw", 64: "avx512.pmaddubs.w.512"}[a.lanes]
        return k.intrinsic(f"x86.{name}", I16, a.lanes // 2, a, b)

    return k.by_register(multiply, unsigned, signed)


@frozen
class ShortSumTile(Tile):
    """Bytes times 4-bit weights where there is no dot product of bytes. Their sums fit int16 for eight steps."""

    @property
    def step_words(self) -> int:
        return 8

    def multiply(
        self, k: Builder, initial: Sums, rows: Sequence[Pointer], weights: Reader, depth: Depth, ahead: Lookahead | None
    ) -> Sums:
        sums = [[k.variable(value) for value in row] for row in initial]
        fetch = fetcher(k, ahead, 1)
        group = self.step_words * WORD_BYTES
        with depth.runs(k, rows, weights) as (starts, run), k.loop(run, run + depth.length, group) as offset:
            shorts = [[k.constant(0, I16, 2 * total.lanes) for total in row] for row in initial]
            for step, columns in enumerate(weights.steps(self.step_words)):
                fetch()
                for row, partial in zip(starts, shorts, strict=True):
                    word = self.broadcast(k, row + offset, step)
                    for position, column in enumerate(columns):
                        products = _multiply_byte_pairs(k, k.slice(word, 0, column.lanes).view(U8), column.view(I8))
                        partial[position] = k.opaque(partial[position] + products) if step else products
            for totals, partial in zip(sums, shorts, strict=True):
                for total, short in zip(totals, partial, strict=True):
                    total.value = k.multiply_add(Product.PAIRS, total.value, short, k.constant(1, I16, short.lanes))
        return [[total.value for total in row] for row in sums]
