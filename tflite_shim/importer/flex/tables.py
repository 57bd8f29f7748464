"""Hash tables of any key and value type. One of constant numbers is a sorted array, and needs no Python."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ops.core import Resource
from iree_core.compiler.ops.tables import SortedLookup
from iree_core.dtypes import I64, STRING, Array
from tflite_shim.importer.flex.operator import FlexOp, converts
from tflite_shim.importer.notation import Tensor, where


@converts("HashTableV2 MutableHashTableV2", "")
def table(op: FlexOp) -> Tensor:
    container, by_node = op.text("container", b""), op.flag("use_node_name_sharing")
    shared = op.text("shared_name", b"") or (op.node.name if by_node else b"")
    name = (container, shared) if shared else (op.scope.index, op.operator.outputs)
    handle = op.builder.add(Resource(f"flex table:{name!r}"))
    if op.name == "HashTableV2":
        op.scope.entry_scope.resources.tables[handle] = repr(name)
    return Tensor(op.builder, handle)


def _constants(op: FlexOp, handle: Tensor) -> tuple[Value, Value] | None:
    resources = op.scope.entry_scope.resources
    return resources.constant_tables.get(resources.tables.get(handle.value, ""))


def _note_constants(op: FlexOp, handle: Tensor, keys: Array | None, values: Array | None) -> bool:
    """Whether they are that, for a table that is filled once and for all."""
    resources = op.scope.entry_scope.resources
    if handle.value not in resources.tables or not resources.runs_before_every_entry(op.scope.index):
        return False
    if keys is None or values is None or not keys.size or STRING in (keys.dtype, values.dtype):
        return False
    distinct, places = np.unique(keys.ravel()[::-1].astype(I64), return_index=True)  # Of equal keys, the last counts.
    resources.constant_tables[resources.tables[handle.value]] = (
        Value.of(distinct),
        Value.of(values.ravel()[::-1][places]),
    )
    return True


def _checked_keys(op: FlexOp, keys: Tensor) -> Tensor:
    op.require(keys.dtype == STRING or keys.dtype.kind == "i", "the keys {} are no strings or integers", keys.type)
    return keys


@converts("InitializeTableV2 LookupTableImportV2 LookupTableInsertV2", "resource any any")
def insert(op: FlexOp, handle: Tensor, keys: Tensor, values: Tensor) -> Sequence[Tensor]:
    operands = [handle, *op.alike(_checked_keys(op, keys), values)]
    if _note_constants(op, handle, keys.value.constant, values.value.constant):
        return ()
    return op.on_numpy("lookup.insert", operands, effects=True, replaces_all=op.name != "LookupTableInsertV2")


@converts("LookupTableRemoveV2", "resource any")
def remove(op: FlexOp, handle: Tensor, keys: Tensor) -> Sequence[Tensor]:
    return op.on_numpy("lookup.remove", [handle, _checked_keys(op, keys)], effects=True)


@converts("LookupTableFindV2", "resource any any")
def find(op: FlexOp, handle: Tensor, keys: Tensor, default: Tensor) -> list[Tensor]:
    operands = [handle, _checked_keys(op, keys), default.broadcast_to(*keys.shape)]
    if (table := _constants(op, handle)) is not None:
        wanted, elements = keys.astype(I64).flatten().value, [table[1].type.element]
        rows, hits = (
            Tensor(op.builder, each) for each in op.builder.add_many(SortedLookup(), wanted, *table, elements=elements)
        )
        return [where(hits.reshape(*keys.shape) > 0, rows.reshape(*keys.shape), operands[2])]
    return op.on_numpy("lookup.find", operands, (default.dtype, keys.shape), effects=True)


@converts("LookupTableSizeV2", "resource")
def size(op: FlexOp, handle: Tensor) -> list[Tensor]:
    if (table := _constants(op, handle)) is not None:
        return [op.constant(table[0].size, I64)]
    return op.on_numpy("lookup.size", [handle], (I64, ()), effects=True)
