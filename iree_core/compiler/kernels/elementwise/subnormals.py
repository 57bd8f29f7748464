"""Comparisons and conversions that see subnormal floats, which the CPU reads as zero while kernels run."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Vector
from iree_core.dtypes import F32, F64, I32, I64

_SMALLEST_NORMAL = float(np.finfo(F32).smallest_normal)
_SMALLEST_SUBNORMAL = float(np.finfo(F32).smallest_subnormal)


def magnitude_bits(x: Vector) -> Vector:
    return abs(x).view(I32 if x.dtype == F32 else I64)


def is_nonzero(x: Vector) -> Vector:
    return magnitude_bits(x) != 0 if x.dtype in (F32, F64) else x != 0


def compare(k: Builder, predicate: Callable[[Vector, Vector], Vector], a: Vector, b: Vector) -> Vector:
    def ordered(x: Vector) -> Vector:
        magnitude = magnitude_bits(x)
        return k.select(x.view(magnitude.dtype) < 0, -magnitude, magnitude)

    return k.select(a == b, predicate(ordered(a), ordered(b)), predicate(a, b))


def to_double(k: Builder, x: Vector) -> Vector:
    wide = x.astype(F64)
    return k.select(x == 0, k.copysign(magnitude_bits(x).astype(F64) * _SMALLEST_SUBNORMAL, wide), wide)


def to_single(k: Builder, x: Vector) -> Vector:
    narrow, is_subnormal = x.astype(F32), abs(x) < _SMALLEST_NORMAL
    steps = k.round(k.select(is_subnormal, abs(x), 0.0) * (1 / _SMALLEST_SUBNORMAL))
    return k.select(is_subnormal, k.copysign(steps.astype(I32).view(F32), narrow), narrow)
