"""Operators that work along axes: reductions, running sums and selection by rank."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim, Shape
from iree_core.compiler.ir.inference import Checker, Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import TensorType
from iree_core.dtypes import BOOL, F16, F32, I8, I16, I32, I64, U8, Array

ReduceKind: TypeAlias = Literal["sum", "mean", "product", "max", "min"]
QUANTIZED_TYPES = (I8, U8, I16)


def require_affine(s: Checker, tensor: TensorType, role: str) -> None:
    """Requires one usable scale and zero point."""
    s.require(tensor.quant is not None and not tensor.quant.per_channel, "the {} needs exactly one scale", role)
    s.require(0 < tensor.scale < np.inf, "the {} has scale {}, expected a positive one", role, tensor.scale)
    limits = np.iinfo(tensor.dtype)
    fits = tensor.zero_point == 0 if tensor.dtype == I16 else limits.min <= tensor.zero_point <= limits.max
    s.require(fits, "the {} is {} and cannot have zero point {}", role, tensor, tensor.zero_point)


def axis_flags(axes: Sequence[Dim], rank: int) -> list[Dim]:
    """For each axis, 1 if it is among `axes` and else 0."""
    return [dims.any_of(*(dims.equal(axis, position) for axis in axes)) for position in range(rank)]


def _collapsed(shape: Shape, axes: Sequence[Dim]) -> list[Dim]:
    return [dims.select(flag, 1, dim) for flag, dim in zip(axis_flags(axes, len(shape)), shape, strict=True)]


@frozen
class Reduce(Op):
    """Leaves extent 1 along `axes`, which count from the front. On booleans, "max" is any and "min" is all."""

    kernel = "reduction.reduce"
    kind: ReduceKind
    axes: tuple[Dim, ...]

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        result = s.result(_collapsed(x.shape, self.axes))
        selects = self.kind in ("max", "min")
        s.require_dtype(x, F32, F16, I32, I64, *QUANTIZED_TYPES, *([] if self.kind == "mean" else [BOOL]))
        s.require_dtype(result, x.dtype, role="output")
        if x.dtype not in QUANTIZED_TYPES:
            return result
        if selects:
            pairs = [(tensor.scale, tensor.zero_point) for tensor in (x, result)]
            s.require(pairs[0] == pairs[1], "the input's scale and zero point {} differ from the output's {}", *pairs)
        elif x.quant or result.quant:
            require_affine(s, x, "input")
            require_affine(s, result, "output")
        return result

    def fold_symbolic(self, results: Sequence[TensorType], x: Array, *unused: Array) -> Sequence[Array] | None:
        if self.kind == "mean" or not x.size or not dims.is_static(*self.axes):
            return None
        combine = {"sum": lambda a, b: a + b, "product": lambda a, b: a * b, "max": dims.maximum, "min": dims.minimum}
        for axis in self.axes:
            x = np.frompyfunc(combine[self.kind], 2, 1).reduce(x, axis=dims.estimate(axis), keepdims=True)
        return [x]


@frozen
class ArgExtreme(Op):
    """The first position of the largest or smallest value along `axis`, which keeps extent 1. NaNs never win."""

    kernel = "reduction.arg_extreme"
    largest: bool
    axis: Dim

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        result = s.result(_collapsed(x.shape, [self.axis]))
        s.require_dtype(x, F32, I8, U8, I32, BOOL)
        s.require_dtype(result, I32, I64, role="output")
        for flag, dim in zip(axis_flags([self.axis], x.rank), x.shape, strict=True):
            s.require(dims.at_most(flag, dim), "axis {} of {} is empty", self.axis, x)
        return result


@frozen
class CumulativeSum(Op):
    kernel = "reduction.cumulative_sum"
    axis: Dim
    exclusive: bool
    reverse: bool

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        result = s.result(x.shape)
        s.require_dtype(x, F32, I32, I64)
        s.require_dtype(result, x.dtype, role="output")
        return result


@frozen
class TopK(Op):
    """The `count` largest values of each row and their positions. Ties keep their order, and NaNs come last."""

    kernel = "reduction.top_k"
    count: Dim

    def infer(self, s: Inference, x: TensorType) -> Sequence[TensorType]:
        s.require(x.rank >= 1, "the input is {}, expected at least one dimension", x)
        s.require(dims.at_most(self.count, x.shape[-1]), "k = {} is higher than the last dim of {}", self.count, x)
        values, positions = (s.result((*x.shape[:-1], self.count), index) for index in range(2))
        s.require_dtype(x, F32, I32, I64, *QUANTIZED_TYPES)
        s.require_dtype(values, x.dtype, role="output")
        s.require_dtype(positions, I16, I32, role="index output")
        reach = int(np.iinfo(positions.dtype).max)
        s.require(dims.at_most(x.shape[-1], reach), "the rows of {} are too long for indices of {}", x, positions)
        return values, positions
