"""Reductions, running sums and selection by rank."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ops.reduction import ArgExtreme, CumulativeSum, Reduce, ReduceKind, TopK
from iree_core.dtypes import I16, I32, I64, DType
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.layout import checked_axis, integer, scalar, without_axes
from tflite_shim.importer.registry import converter

_NUMBERS = "float32 int8 uint8 int16 int32 int64"
_KINDS: dict[str, ReduceKind] = {
    "MEAN": "mean",
    "SUM": "sum",
    "REDUCE_PROD": "product",
    "REDUCE_MAX": "max",
    "REDUCE_MIN": "min",
    "REDUCE_ANY": "max",
    "REDUCE_ALL": "min",
}


@converter("MEAN", types=f"{_NUMBERS} float16")
@converter("SUM", "REDUCE_MAX", "REDUCE_MIN", types=f"{_NUMBERS} float16 bool")
@converter("REDUCE_PROD", types=f"{_NUMBERS} bool")
@converter("REDUCE_ANY", "REDUCE_ALL", types="bool")
def reduce(c: Conversion) -> Value:
    x, axis = c.inputs(2)
    c.require_dtype(axis.type, I32, role="axis")
    axes = tuple(dict.fromkeys(_axes(c, axis, x.rank))) if x.rank else ()  # A scalar ignores its axes.
    (kept,) = c.finish(Reduce(_KINDS[c.name], axes), x)
    # Axes that arrive at run time may repeat, so only the stored shape can tell how many go.
    least, stored = max(x.rank - len(axes), 0), len(c.output_tensor().shape)
    return kept if c.options.keep_dims else without_axes(c, kept, axes, stored if least <= stored < x.rank else least)


@converter("ARG_MAX", "ARG_MIN", types="float32 int8 uint8 int32 bool")
def arg_extreme(c: Conversion) -> Value:
    x, operand = c.inputs(2)
    axis = _axis(c, operand, x.rank, I32, I64)
    (kept,) = c.finish(ArgExtreme(c.name == "ARG_MAX", axis), x)
    return without_axes(c, kept, [axis], x.rank - 1)


@converter("CUMSUM", types="float32 int32 int64")
def cumsum(c: Conversion) -> Sequence[Value]:
    x, operand = c.inputs(2)
    axis = _axis(c, operand, x.rank, I32)
    return c.finish(CumulativeSum(axis, c.options.exclusive, c.options.reverse), x)


@converter("TOPK_V2", types=_NUMBERS)
def top_k(c: Conversion) -> Sequence[Value]:
    x, operand = c.inputs(2, outputs=2)
    c.require_dtype(operand.type, I32, I16, role="k")
    return c.finish(TopK(dims.maximum(integer(c, operand, "k"), 0)), x)


def _axes(c: Conversion, operand: Value, rank: int) -> list[Dim]:
    """Ints, unless tensor data decides them."""
    known = c.ints(operand)
    return [checked_axis(c, axis, rank) for axis in (c.dims(operand) if known is None else known)]


def _axis(c: Conversion, operand: Value, rank: int, *allowed: DType) -> Dim:
    c.require_dtype(operand.type, *allowed, role="axis")
    return _axes(c, scalar(c, operand, "axis"), rank)[0]
