"""Reductions, running sums and selection by rank."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ops.reduction import ArgExtreme, CumulativeSum, Reduce, ReduceKind, TopK
from iree_core.dtypes import I16, I32, I64, DType
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.layout import checked_axis, without_axes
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
    listed = _values(c, axis) if x.rank else []  # A scalar ignores its axes.
    axes = tuple(dict.fromkeys(checked_axis(c, value, x.rank) for value in listed))
    (kept,) = c.finish(Reduce(_KINDS[c.name], axes), x)
    # Axes that arrive at run time may repeat, so only the stored shape can tell how many go.
    least, stored = max(x.rank - len(axes), 0), len(c.output_tensor().shape)
    return kept if c.options.keep_dims else without_axes(c, kept, axes, stored if least <= stored < x.rank else least)


@converter("ARG_MAX", "ARG_MIN", types="float32 int8 uint8 int32 bool")
def arg_extreme(c: Conversion) -> Value:
    x, operand = c.inputs(2)
    axis = checked_axis(c, _scalar(c, operand, "axis", I32, I64), x.rank)
    (kept,) = c.finish(ArgExtreme(c.name == "ARG_MAX", axis), x)
    return without_axes(c, kept, [axis], x.rank - 1)


@converter("CUMSUM", types="float32 int32 int64")
def cumsum(c: Conversion) -> Sequence[Value]:
    x, operand = c.inputs(2)
    axis = checked_axis(c, _scalar(c, operand, "axis", I32), x.rank)
    return c.finish(CumulativeSum(axis, c.options.exclusive, c.options.reverse), x)


@converter("TOPK_V2", types=_NUMBERS)
def top_k(c: Conversion) -> Sequence[Value]:
    x, operand = c.inputs(2, outputs=2)
    _require_scalar(c, operand, "k", I32, I16)
    return c.finish(TopK(dims.maximum(c.dims(operand)[0], 0)), x)


def _values(c: Conversion, operand: Value) -> Sequence[Dim]:
    """Ints, unless tensor data decides them."""
    known = c.ints(operand)
    return c.dims(operand) if known is None else known


def _require_scalar(c: Conversion, operand: Value, role: str, *allowed: DType) -> None:
    c.require_dtype(operand.type, *allowed, role=role)
    c.require(dims.equal(operand.size, 1), "the {} is {}, expected one element", role, operand.type)


def _scalar(c: Conversion, operand: Value, role: str, *allowed: DType) -> Dim:
    _require_scalar(c, operand, role, *allowed)
    return _values(c, operand)[0]
