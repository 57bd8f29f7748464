"""Gathers, scatters, segments and counts."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

import numpy as np

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim, Shape
from iree_core.compiler.ir.types import Element
from iree_core.compiler.ops.indexing import GatherNd
from iree_core.compiler.ops.scatter import Scatter
from iree_core.compiler.ops.search import NonZero, Unique
from iree_core.dtypes import BOOL, I32, I64, STRING
from tflite_shim.importer.flex.complex_numbers import on_parts
from tflite_shim.importer.flex.operator import FlexOp, Promise, Result, converts
from tflite_shim.importer.notation import Operand, Tensor, concat, identity_of, where

_SEGMENT_COMBINERS = {"Max": "maximum", "Mean": "add", "Min": "minimum", "Prod": "mul", "Sum": "add"}
_UPDATES: dict[str, tuple[str, Callable[[Tensor, Tensor], Tensor]]] = {
    "Add": ("add", operator.add),
    "Div": ("mul", operator.truediv),
    "Max": ("maximum", Tensor.at_least),
    "Min": ("minimum", Tensor.at_most),
    "Mul": ("mul", operator.mul),
    "Sub": ("add", operator.sub),
}
"""How the updates of one element combine, and how their result meets the element."""


def _ignores_bad_indices(op: FlexOp) -> bool:
    return op.choice("bad_indices_policy", "", "DEFAULT", "ERROR", "IGNORE") == "IGNORE"


def _lie_within(indices: Tensor, shape: Sequence[Dim], depth: int) -> Tensor:
    """For each row of coordinates, with its axis kept."""
    return ((indices >= 0) & (indices < indices.like(list(shape[:depth])))).reduce("min", -1, keep=True)


@converts("GatherNd", "any index", widens=False)
def gather_nd(op: FlexOp, x: Tensor, indices: Tensor) -> Tensor:
    if not _ignores_bad_indices(op):
        return x.apply(GatherNd(), indices)
    op.require(indices.rank > 0, "the indices must not be a scalar")
    depth = op.static(indices.shape[-1])
    is_good = _lie_within(indices, x.shape, depth)
    taken = x.apply(GatherNd(), where(is_good, indices, 0))
    return where(is_good.reshape(*indices.shape[:-1], *[1] * (x.rank - depth)), taken, x.zero)


@converts("GatherV2", "either integer index", widens=False)
def gather(op: FlexOp, x: Result, indices: Tensor, axis: Tensor) -> Result:
    batch_dims = op.integer("batch_dims", 0)
    if not isinstance(x, Tensor):
        from tflite_shim.importer.flex.ragged_rows import row_of

        return row_of(op, x, indices)
    return x.take(indices, op.axis_of(axis, x.rank), batch_dims + indices.rank * (batch_dims < 0))


@converts("Gather", "any index", widens=False)
def gather_rows(op: FlexOp, x: Tensor, indices: Tensor) -> Tensor:
    return x.take(indices)


@converts("OneHot", "integer index:0 any:0 any:0")
def one_hot(op: FlexOp, indices: Tensor, depth: Tensor, on: Tensor, off: Tensor) -> Tensor:
    axis = op.axis(op.integer("axis", -1), indices.rank + 1)
    classes = op.iota(op.number(depth)).astype(I64)
    return where(
        indices.astype(I64).expand(axis).equals(classes.reshape(classes.size, *[1] * (indices.rank - axis))), on, off
    )


@converts("Where", "any")
def non_zero(op: FlexOp, x: Tensor) -> Tensor:
    flags = x if x.dtype == BOOL else x.differs(x.zero)
    return flags.apply(NonZero())


@converts("InvertPermutation", "index:1")
def invert_permutation(op: FlexOp, permutation: Tensor) -> Tensor:
    count = permutation.size
    if permutation.value.symbolic is None:
        inverse = op.iota(count).astype(permutation.dtype).scatter(permutation, count, "replace", -1)
        (inverse >= 0).require_all("a number of the permutation repeats")
        return inverse
    return invert_permutation(op, permutation.like([op.static(axis) for axis in permutation.dims()]))


def _scattered(op: FlexOp, shape: Shape, indices: Tensor, updates: Tensor, combine: str, initial: Operand) -> Tensor:
    """The last axis of the indices holds coordinates."""
    indices = indices if indices.rank > 1 else indices.reshape(indices.size, 1)
    depth, count = op.static(indices.shape[-1]), dims.product(indices.shape[:-1])
    wanted = (*indices.shape[:-1], *shape[depth:])
    op.same_shape(updates.shape, wanted, "the updates are {}, expected {}", updates.type, wanted)
    if skips := _ignores_bad_indices(op):
        indices = where(_lie_within(indices, shape, depth), indices, -1)
    rows = updates.reshape(count, *shape[depth:])
    return rows.apply(Scatter(shape, combine, skips), indices.reshape(count, depth), rows.like(initial))


def scatter_into(op: FlexOp, how: str, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """`how` is "Update" or a key of `_UPDATES`."""
    if how == "Update":
        indices = indices if indices.rank > 1 else indices.reshape(indices.size, 1)
        indexed = x.shape[: op.static(indices.shape[-1])]
        is_hit = _scattered(op, indexed, indices, op.constant(1, I32).broadcast_to(*indices.shape[:-1]), "replace", 0)
        placed = on_parts(lambda part: _scattered(op, x.shape, indices, part, "replace", part.zero), updates)
        return where(is_hit.reshape(*indexed, *[1] * (x.rank - len(indexed))) > 0, placed, x)
    combine, meet = _UPDATES[how]
    op.require(x.dtype.kind in ("iufc" if combine == "add" else "iuf"), "cannot compute with {}", x.type)

    def combined(old: Tensor, new: Tensor) -> Tensor:
        return meet(old, _scattered(op, x.shape, indices, new, combine, identity_of(combine, old.dtype)))

    return on_parts(combined, x, updates)


@converts("TensorScatterAdd TensorScatterMax TensorScatterMin TensorScatterSub TensorScatterUpdate", "any index any")
def tensor_scatter(op: FlexOp, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return scatter_into(op, op.name.removeprefix("TensorScatter"), x, indices, updates)


@converts("InplaceAdd InplaceSub InplaceUpdate", "any index:1 any")
def update_rows(op: FlexOp, x: Tensor, rows: Tensor, updates: Tensor) -> Tensor:
    """Despite their names, they leave the input as it is. The numbers of the rows wrap around."""
    op.require(x.rank > 0, "a scalar has no rows")
    rows = rows.binary("floor_mod", dims.maximum(x.shape[0], 1))
    return scatter_into(op, op.name.removeprefix("Inplace"), x, rows, updates)


@converts("ScatterNd", "index any index:1")
def scatter_nd(op: FlexOp, indices: Tensor, updates: Tensor, extents: Tensor) -> Tensor:
    shape = tuple(op.extents(extents))
    return on_parts(lambda part: _scattered(op, shape, indices, part, "add", part.zero), updates)


@converts("SparseToDense", "index index:1 any any:0")
def sparse_to_dense(op: FlexOp, indices: Tensor, shape: Tensor, values: Tensor, default: Tensor) -> Tensor:
    def dense(values: Tensor, default: Tensor) -> Tensor:
        return op.builtin("SPARSE_TO_DENSE", indices, shape, values, default, results=[values.dtype])[0]

    if op.flag("validate_indices", True) and indices.rank:
        extents = op.extents(shape)
        strides = indices.like([dims.product(extents[axis + 1 :]) for axis in range(len(extents))])
        places = (indices.reshape(indices.shape[0], len(extents)) * strides).sum(1)
        (places > _predecessors(places, -1)).require_all("the indices are out of order, or repeat")
    return on_parts(dense, values, default)


def _predecessors(x: Tensor, first: int) -> Tensor:
    return x.pad({0: (1, 0)}, first).part(0, 0, x.size)


def _segments(op: FlexOp, x: Tensor, ids: Tensor, count: Dim, combine: str, largest: float = np.inf) -> Tensor:
    """Slices with a negative id are left out. A NaN wins."""
    op.require(x.dtype.kind != "c" or combine == "add", "cannot compute with {}", x.type)

    def combined(part: Tensor, how: str = combine) -> Tensor:
        return part.scatter(ids, count, how, identity_of(how, part.dtype, largest), skips_negative=True)

    if x.dtype.kind == "f" and combine in ("maximum", "minimum"):
        return where(combined(x.is_nan().astype(I32), "add") > 0, np.nan, combined(x))
    return on_parts(combined, x)


@converts("UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd UnsortedSegmentSum", "number index index")
def unsorted_segments(op: FlexOp, x: Tensor, ids: Tensor, count: Tensor) -> Tensor:
    combine = _SEGMENT_COMBINERS[op.name.removeprefix("UnsortedSegment")]
    return _segments(op, x, ids, op.number(count), combine, op.largest_float)


def _sorted_segments(op: FlexOp, kind: str, x: Tensor, ids: Tensor, count: Dim | None = None) -> Tensor:
    (ids >= _predecessors(ids, 0)).require_all("the segment ids are negative or not increasing")
    if count is None:
        count = op.number(concat([ids.like([-1]), ids]).reduce("max", 0)) + 1
    combined = _segments(op, x, ids, count, _SEGMENT_COMBINERS.get(kind, "add"))
    if kind in ("Prod", "Sum"):
        return combined
    sizes = ids.full_like(1).scatter(ids, count).reshape(count, *[1] * (x.rank - 1))
    if kind in ("Max", "Min"):
        return where(sizes > 0, combined, 0)

    def divided(part: Tensor) -> Tensor:
        divisors = sizes.at_least(1).astype(part.dtype)
        return part / (divisors if kind == "Mean" else divisors.sqrt())

    return on_parts(divided, combined)


@converts("SegmentMax SegmentMean SegmentMin SegmentProd SegmentSum", "number index:1")
def sorted_segments(op: FlexOp, x: Tensor, ids: Tensor) -> Tensor:
    return _sorted_segments(op, op.name.removeprefix("Segment"), x, ids)


@converts("SparseSegmentMean SparseSegmentSqrtN SparseSegmentSum", "real index:1 index:1")
@converts(
    "SparseSegmentMeanWithNumSegments SparseSegmentSqrtNWithNumSegments SparseSegmentSumWithNumSegments",
    "real index:1 index:1 index",
)
def segments_of_rows(op: FlexOp, x: Tensor, rows: Tensor, ids: Tensor, count: Tensor | None = None) -> Tensor:
    kind = op.name.removeprefix("SparseSegment").removesuffix("WithNumSegments")
    return _sorted_segments(op, kind, x.take(rows), ids, None if count is None else op.number(count))


@converts("SparseSegmentMeanGrad SparseSegmentSqrtNGrad SparseSegmentSumGrad", "float index:1 index:1 index:0")
@converts("SparseSegmentMeanGradV2 SparseSegmentSqrtNGradV2 SparseSegmentSumGradV2", "float index:1 index:1 index:0")
def segments_gradient(op: FlexOp, gradient: Tensor, rows: Tensor, ids: Tensor, count: Tensor) -> list[Tensor]:
    """The second version gives only the rows that were read, and their numbers."""
    op.require(gradient.rank > 0, "the gradient is a scalar")
    op.alike(rows, ids)
    shares = gradient.take(ids)
    if "Sum" not in op.name:
        sizes = shares.like(1).broadcast_to(ids.size).scatter(ids, gradient.shape[0]).take(ids)
        shares /= (sizes if "Mean" in op.name else sizes.sqrt()).reshape(ids.size, *[1] * (gradient.rank - 1))
    if not op.name.endswith("V2"):
        return [shares.scatter(rows, op.extents(count)[0])]
    ((rows >= 0) & (rows < op.extents(count)[0])).require_all("an index is out of range")
    distinct, places = distinct_rows(op, rows.expand(1))
    return [shares.scatter(places, distinct.shape[0]), distinct.drop(1)]


def distinct_rows(op: FlexOp, matrix: Tensor) -> list[Tensor]:
    """Those rows in rising order, and the number of each row among them."""
    results: list[Promise] = [(matrix.dtype, ["count", matrix.shape[1]]), (I64, matrix.shape[:1])]
    return op.on_numpy("grouping.distinct_rows", [matrix], *results)


def counted(op: FlexOp, values: Tensor, rows: Tensor, shape: tuple[Dim, Dim], weights: Tensor) -> Tensor:
    """Adds each value's weight, or else 1, to the bin with its number in its row. Larger values drop out."""
    values, (_, bins) = values.flatten(), shape
    if (
        op.flag("binary_output")
        or weights.size == 0
        or (dims.hint(weights.size) == 0 and op.guard(dims.equal(weights.size, 0)))
    ):
        weights = weights.like(1).broadcast_to(values.size)
    _, weights = op.alike(values, weights.flatten())
    columns = values.at_most(bins)  # One more bin takes those that drop out.
    indices = concat([rows.astype(values.dtype).broadcast_to(values.size).expand(1), columns.expand(1)], 1)
    scatter = Scatter((shape[0], bins + 1), "replace" if op.flag("binary_output") else "add")
    return weights.apply(scatter, indices, weights.zero).part(1, 0, bins)


@converts("Bincount DenseBincount", "index index:0 real")
def bincount(op: FlexOp, values: Tensor, size: Tensor, weights: Tensor) -> Tensor:
    (bins,) = op.extents(size)
    if op.name == "Bincount" or values.rank < 2:
        return counted(op, values, values.zero, (1, bins), weights).drop(0)
    op.require_rank(values.type, 2)
    rows = op.iota(values.shape[0]).expand(1).broadcast_to(*values.shape).flatten()
    return counted(op, values, rows, (values.shape[0], bins), weights)


@converts("Unique UniqueWithCounts", "any:1")
def unique(op: FlexOp, x: Tensor) -> list[Tensor]:
    found = op.builder.add_many(Unique(), x.value, elements=[Element(x.dtype), Element(op.output_dtype(1, "index"))])
    return [Tensor(op.builder, value) for value in found[: 2 if op.name == "Unique" else 3]]


@converts("ListDiff", "any:1 any:1")
def difference(op: FlexOp, x: Tensor, unwanted: Tensor) -> list[Tensor]:
    op.require_dtype(unwanted.type, x.dtype, role="second input")
    (positions,) = op.on_numpy("grouping.difference", [x, unwanted], (op.output_dtype(1, "index"), ["count"]))
    return [x.take(positions), positions]


@converts("DynamicPartition", "any index", widens=False)
def partition(op: FlexOp, x: Tensor, numbers: Tensor) -> list[Tensor]:
    op.same_shape(numbers.shape, x.shape[: numbers.rank], "the partitions {} do not match {}", numbers.type, x.type)
    count, rows = len(op.operator.outputs), x.reshape(numbers.size, *x.shape[numbers.rank :])
    checked = op.iota(count).take(numbers.flatten())  # A number that is out of range fails here.
    return [rows.take(non_zero(op, checked.equals(number)).flatten()) for number in range(count)]


@converts("DynamicStitch ParallelDynamicStitch", "any*")
def stitch(op: FlexOp, *operands: Tensor) -> Tensor:
    half, odd = divmod(len(operands), 2)
    op.require(half > 0 and not odd, "expected as many tensors of data as of indices")
    for indices, data in zip(operands[:half], operands[half:], strict=True):
        op.require_dtype(indices.type, I32, role="tensor of indices")
        op.same_shape(indices.shape, data.shape[: indices.rank], "{} does not match {}", indices.type, data.type)
    rows = concat([indices.flatten() for indices in operands[:half]])
    slices = concat(
        [data.reshape(i.size, *data.shape[i.rank :]) for i, data in zip(operands, operands[half:], strict=False)]
    )
    count = op.number(concat([rows.like([-1]), rows]).reduce("max", 0)) + 1
    return on_parts(lambda part: part.scatter(rows, count, "replace", b"" if part.dtype == STRING else 0), slices)
