"""The operators on tensor lists."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from iree_core.compiler.ir import dims, folding
from iree_core.compiler.ir.dims import Dim
from iree_core.dtypes import I32, I64
from iree_core.protobuf import TENSORFLOW_TYPES
from tflite_shim.importer.bundles import VARIANT, Bundle
from tflite_shim.importer.flex.indexing import scatter_into
from tflite_shim.importer.flex.operator import FlexOp, Result, converts
from tflite_shim.importer.flex.ragged_rows import Row
from tflite_shim.importer.flex.tensor_list import StatedShape, TensorList
from tflite_shim.importer.notation import Tensor, concat

_LARGEST_RESERVED_LIMIT = 1024  # A larger constant is mostly a safeguard that no run comes near.


def _stated_shape(listed: Tensor) -> tuple[Dim | None, ...] | None:
    """A scalar stands for an unknown rank, and -1 for an unknown extent."""
    if not listed.rank:
        return None
    return tuple(None if extent == -1 else extent for extent in listed.dims())


def _shaped(held: TensorList, listed: Tensor) -> TensorList:
    return held if held.form.element is not None else held.shaped(_stated_shape(listed))


def _expected(held: TensorList, listed: Tensor) -> StatedShape:
    """It only matters for items that were never written, and may have to be read back."""
    return _stated_shape(listed) if held.form.has_gaps else None


def _holds_ragged_rows(op: FlexOp) -> bool:
    return TENSORFLOW_TYPES.get(op.attribute("element_dtype", "type", 0)) == "variant"


def _blank(op: FlexOp, listed: Tensor, length: Dim) -> TensorList:
    op.require(dims.at_most(0, length), "the number of items {} is negative", length)
    if _holds_ragged_rows(op):
        return TensorList.blank(op.builder, VARIANT, length)
    declared = None if folding.known_dims(listed.value) is None else _stated_shape(listed)
    return TensorList.blank(op.builder, op.dtype("element_dtype"), length).changed(declared=declared)


def _rows(op: FlexOp, x: Tensor) -> TensorList:
    op.require(x.rank > 0, "a scalar has no rows to make a list of")
    return TensorList.of_rows(x)


@converts("TensorListReserve", "index index:0")
def reserve(op: FlexOp, shape: Tensor, count: Tensor) -> TensorList:
    return _blank(op, shape, op.number(count))


@converts("EmptyTensorList", "index index:0")
def empty(op: FlexOp, shape: Tensor, most: Tensor) -> TensorList:
    limit = op.number(most) if folding.known_dims(most.value) is not None else -1
    is_tight = dims.bounds(limit)[0] >= 0 and not (isinstance(limit, int) and limit > _LARGEST_RESERVED_LIMIT)
    return _blank(op, shape, 0).changed(limit=limit if is_tight else None)


@converts("TensorListFromTensor", "any index", widens=False)
def from_tensor(op: FlexOp, x: Tensor, shape: Tensor) -> TensorList:
    return _rows(op, x)


@converts("TensorListSplit", "any index index:1", widens=False)
def split(op: FlexOp, x: Tensor, shape: Tensor, lengths: Tensor) -> TensorList:
    op.require(x.rank > 0, "a scalar cannot be split")
    return TensorList.of_runs(x, lengths.astype(I32))


@converts("TensorListLength", "list")
def length(op: FlexOp, held: TensorList) -> Tensor:
    return held.count


@converts("TensorListElementShape", "list")
def element_shape(op: FlexOp, held: TensorList) -> Tensor:
    """It may be more exact than TensorFlow's, which is what the model has stated."""
    shape = held.form.declared if held.form.element is None else held.form.element
    extents = -1 if shape is None else [-1 if extent is None else extent for extent in shape]
    return op.constant(extents, op.output_dtype(role="index"))


@converts("TensorListGetItem", "list index:0 index", widens=False)
def get_item(op: FlexOp, held: TensorList, index: Tensor, shape: Tensor) -> Tensor:
    return _shaped(held, shape).without_repetition().item(index.astype(I32), _expected(held, shape))


@converts("TensorListSetItem", "list index:0 item", widens=False)
def set_item(op: FlexOp, held: TensorList, index: Tensor, item: Tensor | Row) -> TensorList:
    item = item.values if isinstance(item, Row) else item
    return held.with_item(index.astype(I32), item, grows=op.flag("resize_if_index_out_of_bounds"))


@converts("TensorListPushBack", "list any", widens=False)
def push(op: FlexOp, held: TensorList, item: Tensor) -> TensorList:
    return held.appended(item)


@converts("TensorListPopBack", "list index", widens=False)
def pop(op: FlexOp, held: TensorList, shape: Tensor) -> Sequence[Result]:
    if held.form.length is not None:
        op.require(dims.less(0, held.form.length), "the list is empty")
    last = held.count - 1
    return held.shortened(last), _shaped(held, shape).item(last, _expected(held, shape))


@converts("TensorListResize", "list index:0")
def resize(op: FlexOp, held: TensorList, count: Tensor) -> TensorList:
    return held.resized(op.extents(count)[0])


@converts("TensorListStack", "list index", widens=False)
def stack(op: FlexOp, held: TensorList, shape: Tensor) -> Result:
    count = op.integer("num_elements", -1)
    if _holds_ragged_rows(op):
        return held
    items = _shaped(held, shape).stacked(stated=_expected(held, shape) if held.form.is_pooled else None)
    if count != -1:
        op.same(items.shape[0], count, "the list has {} items, expected {}", items.shape[0], count)
        items = items.reshape(count, *items.shape[1:])
    return items


@converts("TensorListGather", "list index:1 index", widens=False)
def gather(op: FlexOp, held: TensorList, indices: Tensor, shape: Tensor) -> Tensor:
    return _shaped(held, shape).stacked(indices.astype(I32), _expected(held, shape))


@converts("TensorListConcat", "list", widens=False)
@converts("TensorListConcatV2", "list index index:1", widens=False)
def concatenate(
    op: FlexOp, held: TensorList, shape: Tensor | None = None, lengths: Tensor | None = None
) -> list[Tensor]:
    if shape is None:
        listed = op.attribute("element_shape", "shape", None)
        shape = op.constant(-1 if listed is None else listed, I32)
    joined, extents = held.concatenated(_stated_shape(shape), None if lengths is None or lengths.size == 0 else lengths)
    return [joined, extents.astype(I64)]


@converts("TensorListScatter", "any index:1 index", widens=False)
@converts("TensorListScatterV2", "any index:1 index index:0", widens=False)
def scatter(op: FlexOp, x: Tensor, indices: Tensor, shape: Tensor, count: Tensor | None = None) -> TensorList:
    least = -1 if count is None else op.number(count)
    if least != -1:
        ((indices < least) | indices.like(least).equals(-1)).require_all("an index is beyond the {} items", least)
    least = dims.maximum(least, 0)
    return scatter_into_list(op, TensorList.blank(op.builder, x.dtype, least), x, indices)


@converts("TensorListScatterIntoExistingList", "list any index:1", widens=False)
def scatter_into_list(op: FlexOp, held: TensorList, x: Tensor, indices: Tensor) -> TensorList:
    """The list grows to hold the highest index."""
    op.require(x.rank > 0, "a scalar has no rows to scatter")
    count = op.number(concat([held.count.reshape(1), indices.astype(I32) + 1]).reduce("max", 0))
    held = held.shaped(x.shape[1:]).resized(dims.maximum(count, 0))
    return held.scattered(lambda old, new: scatter_into(op, "Update", old, indices, new), x)


def summed(op: FlexOp, lists: Sequence[Bundle]) -> Bundle:
    """Gradients of lists are added like this."""
    terms = [held for held in lists if isinstance(held, TensorList)]
    return functools.reduce(TensorList.plus, terms) if terms else lists[0]
