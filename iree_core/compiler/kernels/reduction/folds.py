"""The folds that several kernels share."""

from __future__ import annotations

import math
import operator

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Value
from iree_core.compiler.codegen.dtypes import DType
from iree_core.compiler.kernels.reduction.lines import Line, Term


def fold(line: Line, kind: str, term: Term, dtype: DType, *, skips_nans: bool = False) -> Value:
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

    def better(best: Value, new: Value) -> Value:
        wins: Value = beats(new, best)
        return k.select(wins if skips_nans else wins | (new != new), new, best)

    return line.fold(term, better, k.constant(worst, dtype))


def narrow(k: Builder, whole: Value, zero_point: int, dtype: DType) -> Value:
    """Stored values from whole numbers of steps, held as floats."""
    limits = np.iinfo(dtype)
    return (k.clamp(whole + float(zero_point), float(limits.min), float(limits.max))).astype(dtype)
