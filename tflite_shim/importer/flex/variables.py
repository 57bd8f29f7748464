"""Resource variables. They are the builtins' own, so both kinds of operator may use one."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.ir.types import TensorType
from iree_core.dtypes import BF16, F16, F32, DType
from tflite_shim.importer.flex import indexing
from tflite_shim.importer.flex.indexing import scatter_into
from tflite_shim.importer.flex.movement import strided_slice_update
from tflite_shim.importer.flex.operator import FlexOp, converts
from tflite_shim.importer.notation import Tensor
from tflite_shim.importer.operators.variables import var_handle


def _key(op: FlexOp, handle: Tensor) -> str:
    return op.scope.entry_scope.resource_keys.get(handle.value) or op.fail("an input is no handle of a variable")


def _stored_dtype(op: FlexOp, handle: Tensor) -> DType:
    dtype = op.scope.entry_scope.resources.dtypes.get(_key(op, handle))
    return op.fail("the type of a variable is not known") if dtype is None else dtype


def read(op: FlexOp, handle: Tensor) -> Tensor:
    """16-bit floats are widened."""
    (value,) = op.builtin("READ_VARIABLE", handle, results=[_stored_dtype(op, handle)])
    return value.astype(F32) if value.dtype in (F16, BF16) else value


def assign(op: FlexOp, handle: Tensor, value: Tensor) -> Sequence[Tensor]:
    dtype = _stored_dtype(op, handle)
    value = value.astype(dtype) if dtype in (F16, BF16) else value
    op.require_dtype(value.type, dtype, role="new value")
    return op.builtin("ASSIGN_VARIABLE", handle, value, results=[])


@converts("VarHandleOp", "")
def handle_of(op: FlexOp) -> Tensor:
    _, name = op.text("container", b""), op.text("shared_name", b"") or op.node.name  # They make up its key.
    handle = Tensor(op.builder, var_handle(op))
    dtype, shape = op.dtype("dtype"), op.attribute("shape", "shape")
    if not op.scope.entry_scope.resources.declare(_key(op, handle), dtype, shape):
        op.reject(
            "the variable {} is declared as {}, and elsewhere otherwise",
            name.decode(errors="replace"),
            TensorType(dtype, shape or ()),
        )
    return handle


@converts("ReadVariableOp", "resource")
def read_variable(op: FlexOp, handle: Tensor) -> Tensor:
    return read(op, handle)


@converts("VariableShape", "resource")
def variable_shape(op: FlexOp, handle: Tensor) -> Tensor:
    return op.constant(read(op, handle).shape, op.output_dtype(role="index"))


@converts("AssignVariableOp", "resource any")
def assign_variable(op: FlexOp, handle: Tensor, value: Tensor) -> Sequence[Tensor]:
    held = op.scope.entry_scope.resources.fixed_types.get(_key(op, handle))
    if op.flag("validate_shape") and held is not None:
        op.same_shape(value.shape, held.shape, "cannot assign {} to a variable of {}", value.type, held)
    return assign(op, handle, value)


@converts("AssignAddVariableOp AssignSubVariableOp", "resource number")
def add_to_variable(op: FlexOp, handle: Tensor, change: Tensor) -> Sequence[Tensor]:
    value, change = op.alike(read(op, handle), change)
    return assign(op, handle, value + change if op.name == "AssignAddVariableOp" else value - change)


@converts("ResourceGather", "resource index")
def gather(op: FlexOp, handle: Tensor, indices: Tensor) -> Tensor:
    batch_dims = op.integer("batch_dims", 0)
    batch_dims += indices.rank * (batch_dims < 0)
    table = read(op, handle)
    return table.take(indices, op.axis(batch_dims, table.rank), batch_dims)


@converts("ResourceGatherNd", "resource index")
def gather_nd(op: FlexOp, handle: Tensor, indices: Tensor) -> Tensor:
    return indexing.gather_nd(op, read(op, handle), indices)


@converts(
    "ResourceScatterAdd ResourceScatterDiv ResourceScatterMax ResourceScatterMin ResourceScatterMul "
    "ResourceScatterSub ResourceScatterUpdate",
    "resource index any",
)
def scatter_rows(op: FlexOp, handle: Tensor, rows: Tensor, updates: Tensor) -> Sequence[Tensor]:
    value = read(op, handle)
    updates = updates.broadcast_to(*rows.shape, *value.shape[1:]).reshape(rows.size, *value.shape[1:])
    how = op.name.removeprefix("ResourceScatter")
    if how == "Div":
        updates.differs(0).require_all("the updates must not contain 0")
    return assign(op, handle, scatter_into(op, how, value, rows.reshape(rows.size, 1), updates))


@converts(
    "ResourceScatterNdAdd ResourceScatterNdMax ResourceScatterNdMin ResourceScatterNdSub ResourceScatterNdUpdate",
    "resource index any",
)
def scatter_nd(op: FlexOp, handle: Tensor, indices: Tensor, updates: Tensor) -> Sequence[Tensor]:
    how = op.name.removeprefix("ResourceScatterNd")
    return assign(op, handle, scatter_into(op, how, read(op, handle), indices, updates))


@converts("ResourceStridedSliceAssign", "resource index:1 index:1 index:1 any")
def assign_slice(op: FlexOp, handle: Tensor, *operands: Tensor) -> Sequence[Tensor]:
    return assign(op, handle, strided_slice_update(op, read(op, handle), *operands))
