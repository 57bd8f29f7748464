"""Hash tables of any key and value type."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.ops.core import Resource
from iree_core.dtypes import I64, STRING
from tflite_shim.importer.flex.operator import FlexOp, converts
from tflite_shim.importer.flex.tensor import Tensor


@converts("HashTableV2 MutableHashTableV2", "")
def table(op: FlexOp) -> Tensor:
    container, by_node = op.text("container", b""), op.flag("use_node_name_sharing")
    shared = op.text("shared_name", b"") or (op.node.name if by_node else b"")
    name = (container, shared) if shared else (op.scope.index, op.operator.outputs)
    return Tensor(op.builder, op.builder.add(Resource(f"flex table:{name!r}")))


def _checked_keys(op: FlexOp, keys: Tensor) -> Tensor:
    op.require(keys.dtype == STRING or keys.dtype.kind == "i", "the keys {} are no strings or integers", keys.type)
    return keys


@converts("InitializeTableV2 LookupTableImportV2 LookupTableInsertV2", "resource any any")
def insert(op: FlexOp, handle: Tensor, keys: Tensor, values: Tensor) -> Sequence[Tensor]:
    operands = [handle, *op.alike(_checked_keys(op, keys), values)]
    return op.on_numpy("lookup.insert", operands, effects=True, replaces_all=op.name != "LookupTableInsertV2")


@converts("LookupTableRemoveV2", "resource any")
def remove(op: FlexOp, handle: Tensor, keys: Tensor) -> Sequence[Tensor]:
    return op.on_numpy("lookup.remove", [handle, _checked_keys(op, keys)], effects=True)


@converts("LookupTableFindV2", "resource any any")
def find(op: FlexOp, handle: Tensor, keys: Tensor, default: Tensor) -> list[Tensor]:
    operands = [handle, _checked_keys(op, keys), default.broadcast_to(*keys.shape)]
    return op.on_numpy("lookup.find", operands, (default.dtype, keys.shape), effects=True)


@converts("LookupTableSizeV2", "resource")
def size(op: FlexOp, handle: Tensor) -> list[Tensor]:
    return op.on_numpy("lookup.size", [handle], (I64, ()), effects=True)
