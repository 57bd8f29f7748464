"""Operators that work along an axis."""

from __future__ import annotations

import math

from iree_core.compiler.ir import dims
from iree_core.compiler.ops.normalization import LogSoftmax, Softmax
from iree_core.compiler.ops.reduction import ReduceKind, TopK, axis_flags
from iree_core.dtypes import F32, I32, I64, U64
from tflite_shim.importer.flex.complex_numbers import on_parts
from tflite_shim.importer.flex.operator import FlexOp, converts
from tflite_shim.importer.layout import checked_axis, without_axes
from tflite_shim.importer.notation import Tensor, where

_KINDS: dict[str, ReduceKind] = {
    "All": "min", "Any": "max", "Max": "max", "Mean": "mean", "Min": "min", "Prod": "product", "Sum": "sum",
}  # fmt: skip
_DEEPEST_BAND = 384  # Past this depth, TensorFlow's LRN keeps a running sum if beta is 0.5 or 1.


@converts("All Any", "bool index")
@converts("Max Min Prod", "real index")
@converts("Mean Sum", "number index")
def reduce(op: FlexOp, x: Tensor, listed: Tensor) -> Tensor:
    axes, kind = [checked_axis(op, axis, x.rank) for axis in listed.dims()], _KINDS[op.name]
    op.require(dims.equal(dims.total(axis_flags(axes, x.rank)), len(axes)), "the axes {} repeat", axes)
    if all(dims.hint(axis) is not None for axis in axes):
        axes = [*sorted(map(op.static, axes))]
    if x.dtype == I32 and kind != "max" and kind != "min":
        kept = x.astype(I64).collapse(kind, axes).astype(x.dtype)  # TensorFlow's sums wrap around.
    else:
        kept = on_parts(lambda part: part.collapse(kind, axes), x)
    return kept if op.flag("keep_dims") else Tensor(op.builder, without_axes(op, kept.value, axes, x.rank - len(axes)))


@converts("ArgMax ArgMin", "any index")
def arg_extreme(op: FlexOp, x: Tensor, axis: Tensor) -> Tensor:
    op.require(x.dtype.kind in "biuf", "{} has no order", x.type)
    return x.argmax(op.axis_of(axis, x.rank), largest=op.name == "ArgMax").astype(op.output_dtype(role="integer"))


@converts("Cumsum", "number index")
def cumulative_sum(op: FlexOp, x: Tensor, axis: Tensor) -> Tensor:
    along = op.axis_of(axis, x.rank)
    return on_parts(lambda part: part.cumsum(along, exclusive=op.flag("exclusive"), reverse=op.flag("reverse")), x)


@converts("Cumprod", "number index")
@converts("CumulativeLogsumexp", "float index")
def accumulate(op: FlexOp, x: Tensor, axis: Tensor) -> list[Tensor]:
    return op.on_numpy(
        "special.accumulate",
        [x],
        (x.dtype, x.shape),
        function="multiply" if op.name == "Cumprod" else "logaddexp",
        axis=op.axis_of(axis, x.rank),
        exclusive=op.flag("exclusive"),
        reverse=op.flag("reverse"),
    )


def softmax_of(op: FlexOp, x: Tensor, *, logarithm: bool = False) -> Tensor:
    op.require(x.rank >= 1, "the logits must not be a scalar")
    if x.dtype == F32:
        return x.apply(LogSoftmax() if logarithm else Softmax(1.0))
    shifted = x - x.reduce("max", -1, keep=True)
    total = shifted.exp().sum(-1, keep=True)
    return shifted - total.log() if logarithm else shifted.exp() / total


@converts("LogSoftmax Softmax", "float")
def softmax(op: FlexOp, x: Tensor) -> Tensor:
    return softmax_of(op, x, logarithm=op.name == "LogSoftmax")


@converts("LRN", "float:4")
def normalize_response(op: FlexOp, x: Tensor) -> Tensor:
    """A square that is not finite also spoils the windows that do not hold it, as in TensorFlow.

    Its product with a band matrix spoils all of them, and its running sum spoils the later ones.
    """
    radius, beta, depth = op.integer("depth_radius", 5), op.real("beta", 0.5), x.shape[-1]
    bias, alpha = op.real("bias", 1), op.real("alpha", 1)
    (normalized,) = op.builtin("LOCAL_RESPONSE_NORMALIZATION", x, radius=radius, bias=bias, alpha=alpha, beta=beta)
    channels, is_finite = op.iota(depth), (x * x).is_finite()
    is_later = channels - where(is_finite, depth, channels).reduce("min", -1, keep=True) > radius
    is_earlier = where(is_finite, -1, channels).reduce("max", -1, keep=True) - channels > radius
    if beta in (0.5, 1):
        is_earlier &= channels.like(depth) <= _DEEPEST_BAND
    return where(is_later | is_earlier, math.nan, normalized)


@converts("TopKV2", "real integer:0")
def top_k(op: FlexOp, x: Tensor, count: Tensor) -> list[Tensor]:
    source = x.astype(I64) if x.dtype.kind in "iu" and x.dtype not in (I32, U64) else x
    values, positions = source.apply_widely(
        TopK(op.number(count)), compiled=(F32, I32, I64), results=[source.dtype, I32]
    )
    return [values.astype(x.dtype), positions.astype(op.output_dtype(1, "integer"))]


@converts("InTopKV2", "float:2 index:1 index:0")
def in_top_k(op: FlexOp, scores: Tensor, targets: Tensor, count: Tensor) -> Tensor:
    is_class = (targets >= 0) & (targets < scores.shape[1])
    own = scores.take(targets.at_least(0).at_most(scores.shape[1] - 1), axis=1, batch_dims=1)
    better = (scores > own.expand(1)).astype(count.dtype).sum(1)
    return is_class & scores.is_finite().reduce("min", 1) & (better < count)


@converts("LowerBound UpperBound", "real:2 real:2")
def search_sorted(op: FlexOp, rows: Tensor, values: Tensor) -> list[Tensor]:
    op.require(dims.equal(rows.shape[0], values.shape[0]), "{} and {} differ in rows", rows.type, values.type)
    result = op.output_dtype(role="index"), values.shape
    return op.on_numpy("grouping.search_sorted", [rows, values], result, after_equals=op.name == "UpperBound")


@converts("Bucketize", "real")
def bucketize(op: FlexOp, x: Tensor) -> list[Tensor]:
    op.require(x.dtype.itemsize >= 4 and x.dtype.kind != "u", "{} cannot be put in buckets", x.type)
    return op.builtin("BUCKETIZE", x, boundaries=op.attribute("boundaries", "float", is_list=True))
