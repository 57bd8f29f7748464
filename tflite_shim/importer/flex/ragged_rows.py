"""Ragged tensors in variants, as `map_fn` makes them. A vector of such variants is a list of the tensor's rows."""

from __future__ import annotations

from collections.abc import Iterator

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Value
from iree_core.dtypes import I32
from tflite_shim.importer.bundles import Bundle, Packing
from tflite_shim.importer.flex.operator import FlexOp, converts
from tflite_shim.importer.flex.tensor_list import Form, TensorList
from tflite_shim.importer.notation import Tensor

_ONE_AXIS_ONLY = "a variant may only hold a row of a tensor with one ragged axis"


@frozen
class _RowForm:
    """Between subgraphs, a row travels as a list of one."""

    form: Form

    def union(self, other: Packing, horizon: int) -> _RowForm:
        assert isinstance(other, _RowForm)
        return _RowForm(self.form.union(other.form, horizon))

    def parts(self, bundle: Value) -> list[Value]:
        assert isinstance(bundle, Row)
        return self.form.parts(bundle.listed)

    def joined(self, parts: Iterator[Value]) -> Row:
        listed = self.form.joined(parts)
        return Row(listed.item(listed.count.zero))


class Row(Bundle):
    kind = "row"

    def __init__(self, values: Tensor) -> None:
        self.values, self.listed = values, TensorList.of_rows(values.expand(0))
        super().__init__(_RowForm(self.listed.form))

    def zeroed(self) -> Row:
        return Row(self.values.full_like(self.values.zero))


def row_of(op: FlexOp, rows: Bundle, index: Tensor) -> Row:
    assert isinstance(rows, TensorList)
    op.require_rank(index.type, 0, role="index of a variant")
    return Row(rows.shaped(None).item(index.astype(I32)))


@converts("RaggedTensorToVariant", "index:1* any", widens=False)
def to_variant(op: FlexOp, *operands: Tensor) -> Bundle:
    *levels, values = operands
    op.require(len(levels) == op.flag("batched_input") and values.rank >= len(levels), _ONE_AXIS_ONLY)
    if not levels:
        return Row(values)
    splits, count = levels[0].astype(I32), levels[0].size - 1
    op.require(dims.at_most(0, count), "the splits are empty")
    return TensorList.of_runs(values, splits.part(0, 1, count) - splits.part(0, 0, count))


@converts("RaggedTensorFromVariant", "bundle", widens=False)
def from_variant(op: FlexOp, held: Bundle) -> list[Tensor]:
    ragged_axes = op.integer("output_ragged_rank", 0)
    if isinstance(held, Row):
        return [held.values]
    if not isinstance(held, TensorList) or ragged_axes != 1:
        op.reject(_ONE_AXIS_ONLY)
    values, lengths = held.concatenated()
    return [lengths.cumsum().pad({0: (1, 0)}).astype(op.output_dtype(role="index")), values]
