"""The folds that several kernels share."""

from __future__ import annotations

import math
import operator

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Vector
from iree_core.compiler.kernels.reduction.lines import Line, StepValue
from iree_core.dtypes import DType


def fold(line: Line, kind: str, term: StepValue, dtype: DType, *, skips_nans: bool = False) -> Vector:
    """The "sum", "product", "max" or "min" of terms of `dtype`."""
    k = line.k
    if kind == "sum" and dtype.kind == "f":
        return line.fold_in_blocks(term, operator.add, k.constant(0, dtype))
    if kind in ("sum", "product"):
        combine, identity = (operator.add, 0) if kind == "sum" else (operator.mul, 1)
        return line.fold(term, combine, k.constant(identity, dtype))
    if dtype.kind != "f":
        limits = np.iinfo(dtype)
        pick, bound = (k.max, limits.min) if kind == "max" else (k.min, limits.max)
        return line.fold(term, pick, k.constant(bound, dtype))
    beats, worst = (operator.gt, -math.inf) if kind == "max" else (operator.lt, math.inf)

    def better(best: Vector, new: Vector) -> Vector:
        found: Vector = k.select(beats(new, best), new, best)
        return found if skips_nans else k.select(new != new, new, found)

    return line.fold(term, better, k.constant(worst, dtype))


def narrow(k: Builder, whole: Vector, zero_point: int, dtype: DType) -> Vector:
    """Stored values from whole numbers of steps, held as floats."""
    limits = np.iinfo(dtype)
    return (k.clamp(whole + float(zero_point), float(limits.min), float(limits.max))).astype(dtype)
