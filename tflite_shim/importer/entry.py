"""Imports a subgraph as an entry point, for given shapes."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping

from iree_core import progress
from iree_core.compiler import limits
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.builder import GraphBuilder
from iree_core.compiler.ir.checks import BrokenCheck, CompileError
from iree_core.compiler.ir.dims import Dim, Shape
from iree_core.compiler.ir.entry import EntryPoint, RefusedShapes
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ir.types import TensorType
from iree_core.dtypes import RESOURCE
from iree_core.tuples import NamedTuple
from tflite_shim.file.composites import place_of
from tflite_shim.file.records import Model, Operator, StoredTensor, Subgraph
from tflite_shim.file.state import resizable_tensors
from tflite_shim.importer.calls import inlined_size, reachable_operators
from tflite_shim.importer.conversion import Converter
from tflite_shim.importer.registry import converters_for
from tflite_shim.importer.resources import VariableIsResized
from tflite_shim.importer.scope import EntryScope, Scope
from tflite_shim.importer.survey import Survey
from tflite_shim.importer.tensors import constant_of, element_of

_MOST_SEPARATE_SYMBOLS = 16
_ACCELERATORS = {
    "DISPATCH_OP": "an NPU, by LiteRT's ahead-of-time compiler",
    "edgetpu-custom-op": "a Coral Edge TPU, by edgetpu_compiler",
    "ethos-u": "an Arm Ethos-U NPU, by Vela",
    "NeutronGraph": "an NXP Neutron NPU, by neutron-converter",
    "vsi-npu": "a VeriSilicon NPU",
}
"""By the custom operator that holds the compiled network."""


class Request(NamedTuple):
    """Which subgraph to import, and how.

    `shapes` and `dynamic` (the symbolic axes) have an item for each of `resizable_tensors`; None means the stored
    shapes, all static. `outputs` are tensor indices or inner numbers; None means the subgraph's own.
    """

    name: str = "main"
    subgraph: int = 0
    shapes: tuple[tuple[int, ...], ...] | None = None
    dynamic: tuple[tuple[int, ...], ...] | None = None
    outputs: tuple[int, ...] | None = None


@progress.stage("reading operators")
def import_entry(
    model: Model, request: Request, extra: Mapping[str, Converter] | None = None, survey: Survey | None = None
) -> EntryPoint:
    """`extra` holds converters for custom operators beyond the built-in ones."""
    survey = survey or Survey(model)
    known = converters_for(survey.kinds, extra)
    _refuse_unsupported(model, request.subgraph, known)
    if inlined_size(model, request.subgraph) > limits.MAX_NODES:
        raise CompileError(f"The model has more than {limits.MAX_NODES} nodes, counting a subgraph once for each call.")
    resized_variables: set[str] = set()
    while True:
        try:
            return _import(EntryScope(model, known, survey.resources, resized_variables), request)
        except VariableIsResized as found:
            resized_variables.update(found.args)


def _import(entry_scope: EntryScope, request: Request) -> EntryPoint:
    subgraph = entry_scope.model.subgraphs[request.subgraph]
    builder, count = entry_scope.builder, len(subgraph.inputs)
    shaped = list(zip(resizable_tensors(subgraph), _shapes(subgraph, request), strict=True))
    initial_inputs = {}
    for position, (index, shape) in enumerate(shaped[:count]):
        dtype, quant = element_of(subgraph.tensors[index])
        builder.input(TensorType(dtype, shape, quant))
        if index in entry_scope.state_tensors(request.subgraph):
            entry_scope.variable(request.subgraph, index, shape, input=position)
        if (constant := constant_of(subgraph.tensors[index])) is not None:
            initial_inputs[position] = constant
    variables = [entry_scope.variable(request.subgraph, index, shape) for index, shape in shaped[count:]]
    scope = Scope(entry_scope, request.subgraph)
    outputs = [place_of(number, -1) for number in (subgraph.outputs if request.outputs is None else request.outputs)]
    entry_scope.shows_composites = any(inner >= 0 for inner, _ in outputs)
    arguments = _with_shared_dims(builder)
    entry_scope.given_inputs.update(value for position, value in enumerate(arguments) if position not in initial_inputs)
    try:
        scope.run(arguments)
    except BrokenCheck as error:
        refused = EntryPoint(request.name, builder.graph, builder.assumptions, variables)
        if error.check is None and not any(check.is_guard for check in builder.assumptions.checks.values()):
            error.holds_for_any_size = any(request.dynamic or ())
            raise
        raise RefusedShapes(refused, error) from None
    sources = [(scope if inner < 0 else entry_scope.last_calls[inner], index) for inner, index in outputs]
    builder.graph.outputs = [source.output(index) for source, index in sources]
    if any(value.dtype == RESOURCE for value in builder.graph.inputs + builder.graph.outputs):
        raise CompileError("A resource cannot be an input or an output of a model.")
    reflection = _reflection(
        [subgraph.tensors[index] for index in subgraph.inputs] + [each.subgraph.tensors[i] for each, i in sources]
    )
    varying = entry_scope.ranks.varying
    ranks = {
        i: builder.kept_dim(varying[value].rank) for i, value in enumerate(builder.graph.outputs) if value in varying
    }
    return EntryPoint(request.name, builder.graph, builder.assumptions, variables, reflection, initial_inputs, ranks)


def unsupported_operators(model: Model, subgraph: int, known: Mapping[str, Converter]) -> list[Operator]:
    """One operator of each kind that the subgraph reaches and that has no converter."""
    missing = {}
    for operator in reachable_operators(model, subgraph):
        if operator.name not in known or known[operator.name].is_custom != operator.is_custom:
            missing[operator.name] = operator
    return list(missing.values())


def _refuse_unsupported(model: Model, subgraph: int, known: Mapping[str, Converter]) -> None:
    lines, missing = [], unsupported_operators(model, subgraph, known)
    for operator in missing:
        if not operator.is_custom:
            lines.append(f"Didn't find op for builtin opcode '{operator.name}' version '{operator.version}'.")
        elif operator.name.startswith("Flex"):
            lines.append(f"Select TensorFlow op(s) are not built in: {operator.name}.")
        else:
            lines.append(f"Encountered unresolved custom op: {operator.name}.")
    if accelerators := [_ACCELERATORS[each.name] for each in missing if each.name in _ACCELERATORS]:
        lines.append(
            f"This file was compiled for {accelerators[0]}, and holds code that only that chip can run. "
            "Use the original .tflite file, from before that step."
        )
    elif any(operator.is_custom for operator in missing):
        lines.append("A custom or Flex operator can be written in Python: see tflite_shim.register_operator.")
    if lines:
        raise CompileError("\n".join(["The model has unsupported operators.", *lines]))


def _shapes(subgraph: Subgraph, request: Request) -> Iterator[Shape]:
    for position, index in enumerate(resizable_tensors(subgraph)):
        shape = subgraph.tensors[index].shape if request.shapes is None else request.shapes[position]
        dynamic = () if request.dynamic is None else request.dynamic[position]
        yield tuple(dims.symbol(f"in{position}.{axis}", n) if axis in dynamic else n for axis, n in enumerate(shape))


def _with_shared_dims(builder: GraphBuilder) -> list[Value]:
    """The inputs. Where very many agree on an axis, as features do on the batch, one symbol stands for them all."""
    inputs = builder.graph.inputs
    shared: dict[Dim, Dim] = {}
    for axis in range(max((value.rank for value in inputs), default=0)):
        symbols = [dim for value in inputs for dim in value.shape[axis : axis + 1] if not dims.is_static(dim)]
        if len(symbols) > _MOST_SEPARATE_SYMBOLS and len(set(map(dims.hint, symbols))) == 1:
            shared |= {
                symbol: symbols[0] for symbol in symbols if builder.checker.guard(dims.equal(symbol, symbols[0]))
            }
    return [builder.reshape(value, [shared.get(dim, dim) for dim in value.shape]) for value in inputs]


def _reflection(tensors: list[StoredTensor]) -> dict[str, str]:
    """An item for each input and then each output."""
    return {
        "tfl.io.names": ";".join(tensor.name.replace("%", "%25").replace(";", "%3B") for tensor in tensors),
        "tfl.io.types": ";".join(tensor.type for tensor in tensors),
        "tfl.io.quant": ";".join(json.dumps(element_of(tensor).quant) for tensor in tensors),
    }
