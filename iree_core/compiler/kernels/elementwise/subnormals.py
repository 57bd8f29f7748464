"""Comparisons and conversions that see subnormal floats, which the CPU reads as zero while kernels run."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Value
from iree_core.compiler.codegen.dtypes import f32, f64, i32, i64

_SMALLEST_NORMAL = float(np.finfo(f32).smallest_normal)
_SMALLEST_SUBNORMAL = float(np.finfo(f32).smallest_subnormal)


def magnitude_bits(x: Value) -> Value:
    return abs(x).view(i32 if x.dtype == f32 else i64)


def is_nonzero(x: Value) -> Value:
    return magnitude_bits(x) != 0 if x.dtype in (f32, f64) else x != 0


def compare(k: Builder, predicate: Callable[[Value, Value], Value], a: Value, b: Value) -> Value:
    def ordered(x: Value) -> Value:
        magnitude = magnitude_bits(x)
        return k.select(x.view(magnitude.dtype) < 0, -magnitude, magnitude)

    return k.select(a == b, predicate(ordered(a), ordered(b)), predicate(a, b))


def to_double(k: Builder, x: Value) -> Value:
    wide = x.astype(f64)
    return k.select(x == 0, k.copysign(magnitude_bits(x).astype(f64) * _SMALLEST_SUBNORMAL, wide), wide)


def to_single(k: Builder, x: Value) -> Value:
    narrow, is_subnormal = x.astype(f32), abs(x) < _SMALLEST_NORMAL
    steps = k.round(k.select(is_subnormal, abs(x), 0.0) * (1 / _SMALLEST_SUBNORMAL))
    return k.select(is_subnormal, k.copysign(steps.astype(i32).view(f32), narrow), narrow)
