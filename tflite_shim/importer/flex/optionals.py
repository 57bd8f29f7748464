"""Values that only one branch makes, and that the same branch of the gradient needs. Each is a list of at most one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir.graph import Value
from iree_core.dtypes import I32
from tflite_shim.importer.bundles import Bundle, Packing
from tflite_shim.importer.flex.operator import FlexOp, converts
from tflite_shim.importer.flex.tensor_list import Form, TensorList
from tflite_shim.importer.notation import Tensor


def _empty(form: Form) -> TensorList:
    return TensorList.blank(form.builder, form.dtype, 0).changed(limit=1)


@frozen
class _Forms:
    forms: tuple[Form, ...]

    def union(self, other: Packing, horizon: int) -> _Forms:
        assert isinstance(other, _Forms)
        own, others = (each.forms or [_empty(form).form for form in self.forms + other.forms] for each in (self, other))
        if own:
            own[0].builder.checker.require(len(own) == len(others), "one optional holds different values")
        return _Forms(tuple(a.union(b, horizon) for a, b in zip(own, others, strict=True)))

    def parts(self, bundle: Value) -> list[Value]:
        assert isinstance(bundle, Optional)
        lists = bundle.lists or map(_empty, self.forms)
        return [part for form, held in zip(self.forms, lists, strict=True) for part in form.parts(held)]

    def joined(self, parts: Iterator[Value]) -> Optional:
        return Optional([form.joined(parts) for form in self.forms])


class Optional(Bundle):
    kind = "optional"

    def __init__(self, lists: Sequence[TensorList]) -> None:
        super().__init__(_Forms(tuple(held.form for held in lists)))
        self.lists = lists

    def zeroed(self) -> Optional:
        return Optional([held.zeroed() for held in self.lists])


@converts("OptionalNone", "")
def none(op: FlexOp) -> Optional:
    return Optional([])


@converts("OptionalFromValue", "any*", widens=False)
def from_values(op: FlexOp, *values: Tensor) -> Optional:
    return Optional([TensorList.blank(op.builder, x.dtype, 0).changed(limit=1).appended(x) for x in values])


@converts("OptionalGetValue", "optional")
def values_of(op: FlexOp, optional: Optional) -> list[Tensor]:
    op.require(bool(optional.lists), "the optional has no value")
    return [held.item(op.constant(0, I32)) for held in optional.lists]
