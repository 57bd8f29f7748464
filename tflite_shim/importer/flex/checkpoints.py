"""Save and Restore. A model is not trusted with the file system, so only the caller names a file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ir.tracing import recent_producer
from iree_core.compiler.ops.core import Reshape
from iree_core.compiler.ops.indexing import Gather
from iree_core.compiler.ops.movement import Slice
from iree_core.dtypes import I32, DType
from iree_core.tuples import NamedTuple
from tflite_shim.file.records import Operator
from tflite_shim.importer.conversion import CALLERS, Conversion
from tflite_shim.importer.flex.operator import FlexOp, Promise, converts
from tflite_shim.importer.notation import Tensor, concat
from tflite_shim.importer.registry import FLEX_CONVERTERS
from tflite_shim.importer.resources import RESTORERS, resource_key

_HIGHEST_GUESSED_RANK = 6
_MAY_SAVE = ("FlexSave", "FlexSaveSlices", "FlexSaveV2", *CALLERS)


def _path(op: FlexOp, operand: Tensor) -> Tensor:
    """Only a whole string of an input may be a path, and not of one that the file itself fills."""
    source: Value = operand.value
    while (node := recent_producer(op.builder.graph, source)) and isinstance(node.op, Reshape | Slice | Gather):
        source = node.operands[0]
    if source not in op.scope.entry_scope.given_inputs:
        op.reject("its path is not an input. A model may only use a file that its caller names")
    op.require(dims.equal(operand.size, 1), "the path is {}, expected one string", operand.type)
    return operand.reshape()


def _names(op: FlexOp, names: Tensor, slices: Tensor | None, count: int) -> Tensor:
    op.require(dims.equal(names.size, count), "there are {} names for {} tensors", names.size, count)
    is_whole = slices is None or (slices.value.constant is not None and not any(slices.value.constant.flat))
    op.require(is_whole, "slices of partitioned variables are not supported")
    return names.reshape(count)


@converts("Save", "string string any*", widens=False)
@converts("SaveSlices SaveV2", "string string string any*", widens=False)
def save(op: FlexOp, path: Tensor, names: Tensor, *rest: Tensor) -> Sequence[Tensor]:
    slices, tensors = (None, rest) if op.name == "Save" else (rest[0], rest[1:])
    operands = [_path(op, path), _names(op, names, slices, len(tensors)), *tensors]
    return op.on_numpy("checkpoints.save", operands, effects=True, is_bundle=op.name == "SaveV2")


class _Wanted(NamedTuple):
    """One output of a Restore."""

    tensor: int
    dtype: DType
    shape: tuple[int, ...] | None  # -1 is any extent, and None any rank.


@converts("Restore", "string string", widens=False)
@converts("RestoreSlice RestoreV2", "string string string", widens=False)
def restore(op: FlexOp, *operands: Tensor) -> list[Tensor]:
    """The first also reads what the later ones will, so that a fault shows before any variable is assigned."""
    early = op.scope.early_results
    if not early.keys() >= set(op.operator.outputs):
        _read_together([op, *(FlexOp(Conversion(op.scope, each), False) for each in _later_restores(op))])
    return [Tensor(op.builder, early.pop(index)) for index in op.operator.outputs]


def _later_restores(op: FlexOp) -> Iterator[Operator]:
    """Those whose operands are at hand, up to an operator that may write a file."""
    operators = op.scope.subgraph.operators
    start = next(number for number, each in enumerate(operators) if each is op.operator)
    written: set[int] = set()
    for operator in operators[start:]:
        if operator.flex_name in _MAY_SAVE:
            return
        is_ours = op.scope.entry_scope.converters[operator.name] is FLEX_CONVERTERS.get(operator.flex_name)
        if (
            is_ours
            and operator.flex_name in RESTORERS
            and operator is not op.operator
            and written.isdisjoint(operator.inputs)
        ):
            yield operator
        written.update(operator.outputs)


def _read_together(restores: Sequence[FlexOp]) -> None:
    op, paths, names, wanted, bundles = restores[0], [], [], [], []
    receivers = _receivers(op)
    for each in restores:
        each.expect(2 if each.name == "Restore" else 3, outputs=None)
        path, listed, *slices = (each.tensor(position, "string") for position in range(len(each.operator.inputs)))
        count = len(each.operator.outputs)
        paths.append(_path(each, path).broadcast_to(count))
        names.append(_names(each, listed, slices[0] if slices else None, count))
        wanted += [_wanted(each, position, receivers) for position in range(count)]
        bundles += [each.name == "RestoreV2"] * count
    results: list[Promise] = [(each.dtype, _extents(each)) for each in wanted]
    ranks, *values = op.on_numpy(
        "checkpoints.restore",
        [concat(paths), concat(names)],
        (I32, [len(wanted)]),
        *results,
        effects=True,
        may_be_bundles=tuple(bundles),
        has_rank=tuple(each.shape is not None for each in wanted),
    )
    for number, (output, value) in enumerate(zip(wanted, values, strict=True)):
        if output.shape is None:
            forms = {rank: (None,) * rank for rank in range(_HIGHEST_GUESSED_RANK + 1)}
            op.scope.entry_scope.ranks.joined(iter([value.value, ranks.at(0, number).value]), forms)
        op.scope.early_results[output.tensor] = value.value


def _wanted(op: FlexOp, position: int, receivers: Mapping[int, tuple[int, ...] | None]) -> _Wanted:
    """Mostly the file gives the output no rank, and only the variable that receives it tells its shape."""
    stored, index = op.output_tensor(position), op.operator.outputs[position]
    shape = receivers.get(index)
    return _Wanted(
        index, op.output_dtype(position), (stored.shape_signature or stored.shape or None) if shape is None else shape
    )


def _receivers(op: FlexOp) -> dict[int, tuple[int, ...] | None]:
    """For each tensor that is assigned to a variable, the shape that the variable keeps."""
    shapes: dict[int, tuple[int, ...] | None] = {}
    for operator in op.scope.subgraph.operators:
        if operator.name == "FlexVarHandleOp":
            shapes.update(
                dict.fromkeys(
                    operator.outputs, FlexOp(Conversion(op.scope, operator), False).attribute("shape", "shape")
                )
            )
        elif operator.name == "VAR_HANDLE" and not operator.is_custom:
            held = op.scope.entry_scope.resources.fixed_types.get(resource_key(operator))
            shapes.update(dict.fromkeys(operator.outputs, None if held is None else held.static_shape))
        elif operator.name in ("ASSIGN_VARIABLE", "FlexAssignVariableOp") and len(operator.inputs) == 2:
            shapes[operator.inputs[1]] = shapes.get(operator.inputs[0])
    return shapes


def _extents(wanted: _Wanted) -> list[Dim | str]:
    shape = (-1,) * _HIGHEST_GUESSED_RANK if wanted.shape is None else wanted.shape
    return [extent if extent >= 0 else f"{wanted.tensor}.{axis}" for axis, extent in enumerate(shape)]
