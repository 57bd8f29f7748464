"""Ragged tensors, which are values and row partitions, and sparse ones, which are indices, values and a shape."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ops.scatter import Scatter
from iree_core.compiler.ops.search import NonZero
from iree_core.dtypes import BOOL, I64, STRING
from tflite_shim.importer.flex.indexing import counted
from tflite_shim.importer.flex.operator import FlexOp, Promise, converts
from tflite_shim.importer.notation import Tensor, concat

_PARTITIONS = (b"FIRST_DIM_SIZE", b"ROW_SPLITS", b"VALUE_ROWIDS")


def _require_splits(op: FlexOp, splits: Sequence[Tensor], values: Tensor) -> None:
    op.require(bool(splits) and values.rank > 0, "a ragged tensor needs splits, and values that are no scalar")
    for each in splits:
        op.require(dims.less(0, each.size), "the splits {} are empty", each.type)


@converts("RaggedTensorToTensor", "index any any index*", widens=False)
def ragged_to_dense(op: FlexOp, listed: Tensor, values: Tensor, default: Tensor, *partitions: Tensor) -> Tensor:
    kinds = op.attribute("row_partition_types", "string", is_list=True)
    has_size = kinds[:1] == [b"FIRST_DIM_SIZE"]
    is_valid = len(kinds) == len(partitions) > has_size and set(kinds[has_size:]) <= set(_PARTITIONS[1:])
    op.require(is_valid and kinds[0] != b"VALUE_ROWIDS", "the partitions {} are not supported", kinds)
    op.require(values.rank > 0, "the values must not be a scalar")
    op.require_dtype(default.type, values.dtype, role="default value")
    levels = [each.flatten() for each in partitions[has_size:]]
    rows = op.number(partitions[0]) if has_size else levels[0].size - 1

    rank = len(levels) + values.rank
    wanted: list[Dim] = listed.dims() if listed.rank else [-1] * rank
    op.require(len(wanted) == rank, "the shape {} does not have rank {}", wanted, rank)
    extents: list[Dim | str] = [dims.select(dims.less(wanted[0], 0), rows, wanted[0])]
    extents += [
        extent if dims.bounds(extent)[0] >= 0 else f"axis {axis}"
        for axis, extent in enumerate(wanted[1 : len(levels) + 1])
    ]
    (sources,) = op.on_numpy(
        "ragged.sources",
        levels,
        (I64, extents),
        are_splits=tuple(kind == b"ROW_SPLITS" for kind in kinds[has_size:]),
        rows=rows,
        count=values.shape[0],
        wanted=tuple(wanted[: len(levels) + 1]),
    )
    for axis, extent in enumerate(wanted[len(levels) + 1 :], 1):
        fits = dims.any_of(dims.less(extent, 0), dims.equal(extent, values.shape[axis]))
        op.require(fits, "the shape {} does not fit the values {}", wanted, values.type)
    return concat([values, default.broadcast_to(1, *values.shape[1:])]).take(sources)


@converts("RaggedTensorToSparse", "index:1* any", widens=False)
def ragged_to_sparse(op: FlexOp, *operands: Tensor) -> list[Tensor]:
    *splits, values = operands
    _require_splits(op, splits, values)
    rank = len(splits) + values.rank
    results: list[Promise] = [(I64, [values.size, rank]), (I64, [rank])]
    indices, shape = op.on_numpy("ragged.coordinates", splits, *results, shape=values.shape)
    return [indices, values.flatten(), shape]


@converts("RaggedGather", "index:1* any index", widens=False)
def ragged_gather(op: FlexOp, *operands: Tensor) -> list[Tensor]:
    *splits, values, indices = operands
    _require_splits(op, splits, values)
    dtype = splits[0].dtype
    results: list[Promise] = [(dtype, [f"splits {level}"]) for level in range(len(splits))]
    *gathered, rows = op.on_numpy(
        "ragged.gather", [indices, *splits], *results, (I64, ["count"]), count=values.shape[0]
    )
    regular = [
        op.iota(dims.product(indices.shape[:axis]) + 1, 0, indices.shape[axis]).astype(dtype)
        for axis in range(1, indices.rank)
    ]
    return [*regular, *gathered[not indices.rank :], values.take(rows)]


@converts("RaggedRange", "real real real")
def ragged_range(op: FlexOp, *operands: Tensor) -> list[Tensor]:
    (rows,) = op.broadcast((1,), *(operand.flatten().shape for operand in operands))
    results: list[Promise] = [(op.output_dtype(role="index"), [rows + 1]), (operands[0].dtype, ["count"])]
    return op.on_numpy("ragged.ranges", [operand.flatten().broadcast_to(rows) for operand in operands], *results)


@converts("RaggedBincount", "index:1 index index:0 real")
def ragged_bincount(op: FlexOp, splits: Tensor, values: Tensor, size: Tensor, weights: Tensor) -> Tensor:
    (rows,) = op.on_numpy("ragged.row_numbers", [splits], (I64, [values.size]))
    return counted(op, values, rows, (splits.size - 1, op.extents(size)[0]), weights)


def _sparse(op: FlexOp, indices: Tensor, values: Tensor | None, shape: Tensor) -> list[Dim]:
    """Checks that the parts agree, and gives the dense shape."""
    wanted = (indices.shape[0] if values is None else values.size, shape.size)
    op.same_shape(indices.shape, wanted, "the indices of a sparse tensor are {}, expected {}", indices.type, wanted)
    op.require_dtype(indices.type, I64, role="tensor of indices")
    extents = op.extents(shape)
    op.require(bool(extents), "a sparse tensor must not be a scalar")
    return extents


@converts("SparseBincount", "index:2 index:1 index:1 index:0 real")
def sparse_bincount(
    op: FlexOp, indices: Tensor, values: Tensor, shape: Tensor, size: Tensor, weights: Tensor
) -> Tensor:
    extents, (bins,) = _sparse(op, indices, values, shape), op.extents(size)
    if len(extents) == 1:
        return counted(op, values, values.zero, (1, bins), weights).drop(0)
    return counted(op, values, indices.at(1, 0), (extents[0], bins), weights)


@converts("SparseReshape", "index:2 index:1 index:1")
def sparse_reshape(op: FlexOp, indices: Tensor, shape: Tensor, wanted: Tensor) -> list[Tensor]:
    _sparse(op, indices, None, shape)
    results: list[Promise] = [(I64, [indices.shape[0], wanted.size]), (I64, wanted.shape)]
    return op.on_numpy("sparse.reshape", [indices, shape, wanted], *results)


@converts("SparseReorder", "index:2 any:1 index:1", widens=False)
def sparse_reorder(op: FlexOp, indices: Tensor, values: Tensor, shape: Tensor) -> list[Tensor]:
    _sparse(op, indices, values, shape)
    (order,) = op.on_numpy("sparse.order", [indices], (I64, values.shape))
    return [indices.take(order), values.take(order)]


def _chosen(flags: Tensor, *tensors: Tensor) -> list[Tensor]:
    rows = flags.apply(NonZero()).drop(1)
    return [each.take(rows) for each in tensors]


@converts("SparseAdd", "index:2 real:1 index:1 index:2 real:1 index:1 real:0")
def sparse_add(op: FlexOp, *operands: Tensor) -> list[Tensor]:
    """The last operand is a threshold. Where both have a value and their sum is smaller, it is left out."""
    a, b, threshold = operands[:3], operands[3:6], operands[6]
    op.require(len(_sparse(op, *a)) == len(_sparse(op, *b)), "the sparse tensors differ in rank")
    a[2].equals(b[2]).require_all("the sparse tensors differ in shape")
    results: list[Promise] = [(I64, ["count", a[2].size]), (I64, [a[1].size + b[1].size])]
    indices, places = op.on_numpy("sparse.merge", [a[0], b[0]], *results)
    sums, terms = (each.scatter(places, indices.shape[0]) for each in (concat([a[1], b[1]]), places.full_like(1)))
    return [*_chosen(terms.equals(1) | (abs(sums) >= threshold), indices, sums), a[2]]


@converts("SparseReduceSum", "index:2 real:1 index:1 index")
def sparse_sum(op: FlexOp, indices: Tensor, values: Tensor, shape: Tensor, listed: Tensor) -> Tensor:
    extents = _sparse(op, indices, values, shape)
    axes = set(op.axes_of(listed, len(extents)))
    kept = tuple(1 if axis in axes else extent for axis, extent in enumerate(extents))
    places = indices * indices.like([int(axis not in axes) for axis in range(len(extents))])
    sums = values.apply(Scatter(kept, "add"), places, values.zero)
    return sums if op.flag("keep_dims") else sums.drop(*axes)


@converts("SparseSlice", "index:2 any:1 index:1 index:1 index:1", widens=False)
def sparse_slice(
    op: FlexOp, indices: Tensor, values: Tensor, shape: Tensor, start: Tensor, size: Tensor
) -> list[Tensor]:
    _sparse(op, indices, values, shape)
    op.alike(shape, start, size)
    moved = indices - start
    is_inside = ((moved >= 0) & (moved < size)).reduce("min", 1)
    return [*_chosen(is_inside, moved, values), (shape - start).at_most(size).at_least(0)]


@converts("DenseToDenseSetOperation", "any any")
def combine_sets(op: FlexOp, a: Tensor, b: Tensor) -> list[Tensor]:
    op.require(min(a.rank, b.rank) > 1, "sets need a rank of at least 2")
    op.require(
        a.dtype == b.dtype and (a.dtype == STRING or a.dtype.kind in "iu"),
        "cannot make sets of {} and {}",
        a.type,
        b.type,
    )
    outer = op.same_shape(a.shape[:-1], b.shape[:-1], "the sets {} and {} do not match", a.type, b.type)
    operation = op.choice("set_operation", "a-b", "b-a", "intersection", "union")
    operands, operation = ([b, a], "a-b") if operation == "b-a" else ([a, b], operation)
    results: list[Promise] = [(I64, ["count", a.rank]), (a.dtype, ["count"]), (I64, ["largest", 0])]
    indices, values, largest = op.on_numpy("sparse.combine_sets", operands, *results, operation=operation)
    return [indices, values, op.constant([*outer, largest.shape[0]], I64)]


@converts("SparseFillEmptyRows", "index:2 any:1 index:1 any:0", widens=False)
def fill_empty_rows(op: FlexOp, indices: Tensor, values: Tensor, shape: Tensor, default: Tensor) -> list[Tensor]:
    extents = _sparse(op, indices, values, shape)
    results: list[Promise] = [
        (I64, ["count", len(extents)]),
        (I64, ["count"]),
        (BOOL, extents[:1]),
        (I64, values.shape),
    ]
    filled, sources, is_empty, places = op.on_numpy("sparse.fill_empty_rows", [indices], *results)
    return [filled, concat([values, default.reshape(1)]).take(sources), is_empty, places]


@converts("SparseTensorDenseMatMul", "index:2 real:1 index:1 real:2")
def sparse_product(op: FlexOp, indices: Tensor, values: Tensor, shape: Tensor, dense: Tensor) -> Tensor:
    order = -1 if op.flag("adjoint_a") else 1
    extents, dense = (
        _sparse(op, indices.astype(I64), values, shape),
        dense.transpose(1, 0) if op.flag("adjoint_b") else dense,
    )
    op.require(len(extents) == 2, "the sparse operand is no matrix")
    (count, depth), (rows, columns) = extents[::order], (indices.at(1, axis) for axis in (0, 1)[::order])
    op.same(depth, dense.shape[0], "the inner dimensions of {} and {} differ", extents, dense.type)
    return (dense.take(columns) * values.expand(1)).scatter(rows, count)


@converts("SparseCross", "any*")
def cross(op: FlexOp, *operands: Tensor) -> list[Tensor]:
    """The indices of the sparse features come first, then their values and their shapes, and then the dense ones."""
    count = op.integer("N")
    op.require(0 <= 3 * count <= len(operands) > 0, "{} inputs do not hold {} sparse features", len(operands), count)
    indices, values, shapes = (operands[part * count : (part + 1) * count] for part in range(3))
    batches = []
    for dense in operands[3 * count :]:
        op.require_rank(dense.type, 2, role="dense feature")
        batches.append(dense.shape[0])
    for parts in zip(indices, values, shapes, strict=True):
        op.require_rank(parts[1].type, 1, role="tensor of values")
        op.require(dims.equal(parts[2].size, 2), "a sparse feature is no matrix")
        batches.append(_sparse(op, *parts)[0])
    for batch in batches:
        op.same(batch, batches[0], "the features have the batches {}", batches)
    features = [*values, *operands[3 * count :]]
    for feature in features:
        op.require_dtype(feature.type, I64, STRING, role="feature")
    is_hashed = op.flag("hashed_output")
    crossed, result, widest = op.on_numpy(
        "hashing.cross",
        [*indices, *features],
        (I64, ["count", 2]),
        (I64 if is_hashed else STRING, ["count"]),
        (I64, ["widest", 0]),
        batch=batches[0],
        sparse=count,
        buckets=op.attribute("num_buckets", "integer", 0),
        key=op.attribute("hash_key", "integer", 0),
    )
    return [crossed, result, op.constant([batches[0], widest.shape[0]], I64)]
