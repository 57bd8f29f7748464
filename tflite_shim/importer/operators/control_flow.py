"""Operators that call subgraphs."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.checks import CompileError, DependsOnData
from iree_core.compiler.ir.dims import Dim, Expr
from iree_core.compiler.ir.graph import Graph, Node, Value
from iree_core.compiler.ir.types import Element, TensorType
from iree_core.compiler.ops import core
from iree_core.compiler.ops.elementwise import Cast
from iree_core.vmla.types import BOOL, I32, RESOURCE, DType
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.registry import converter

_MOST_UNROLLED_ROUNDS = 4


@converter("STABLEHLO_COMPOSITE")
def composite(c: Conversion) -> Sequence[Value]:
    if c.options.name == "odml.scaled_dot_product_attention":
        from tflite_shim.importer.genai import attention

        if (attended := attention.composite(c)) is not None:
            return [attended]
    return c.scope.call(c.options.decomposition_subgraph_index, c.inputs(outputs=None))


@converter("CALL_ONCE")
def call_once(c: Conversion) -> Sequence[Value]:
    c.expect(0, outputs=0)
    with c.builder.region() as region:
        c.scope.call(c.options.init_subgraph_index, [])
    c.builder.append(Node(core.Once(f"once:{c.options.init_subgraph_index}"), (), (), regions=(region,)))
    return ()


@converter("IF")
def if_(c: Conversion) -> Sequence[Value]:
    return _switch(c, BOOL, [c.options.else_subgraph_index, c.options.then_subgraph_index])


@converter("STABLEHLO_CASE")
def case(c: Conversion) -> Sequence[Value]:
    c.require(len(c.options.branch_subgraph_indices) > 0, "it has no branches")
    return _switch(c, I32, c.options.branch_subgraph_indices)


@converter("WHILE")
def while_(c: Conversion) -> Sequence[Value]:
    initial = c.inputs(outputs=len(c.operator.inputs))
    for _ in range(_MOST_UNROLLED_ROUNDS):
        if (results := _loop(c, initial)) is not None:
            return results
        runs = _condition(c, initial)
        if runs.constant is None:
            _require_first_round(c, runs)
        elif not runs.constant:
            return initial
        initial = c.scope.call(c.options.body_subgraph_index, initial)
    c.fail_on_data("the rank of a value keeps changing around the loop")


def _require_first_round(c: Conversion, runs: Value) -> None:
    number, symbol = c.builder.add(Cast(), runs, element=Element(I32)), dims.symbol("runs")
    c.builder.append(Node(core.ReadBackForCheck(), (number,), (), symbols=(symbol,)))
    c.builder.checker.require(dims.equal(symbol, 1), "the body changes a rank, so it must run at least once")


def _loop(c: Conversion, initial: Sequence[Value]) -> list[Value] | None:
    """None if the body changes a rank, as when a scalar starts a sum of vectors. Nothing is added then."""
    carried = {position: initial[position].type for position in _changing_positions(c, initial)}
    symbols: list[Expr] = []
    while True:  # Until the body gives the shapes that it was given. Each round turns some dim into a symbol.
        inputs = {position: Value(tensor) for position, tensor in carried.items()}
        arguments = [inputs.get(position, value) for position, value in enumerate(initial)]
        with c.builder.region(list(inputs.values())) as body:
            results = c.scope.call(c.options.body_subgraph_index, arguments)
        c.require(len(results) == len(initial), "the body gives {} values for {}", len(results), len(initial))
        if any(results[position].rank != tensor.rank for position, tensor in carried.items()):
            return None
        body.outputs = [results[position] for position in carried]
        widened = {i: _common_type(c, [tensor, results[i].type], symbols) for i, tensor in carried.items()}
        if widened == carried:
            break
        carried = widened
    same_resources = (new is old for new, old in zip(results, initial, strict=True) if old.dtype == RESOURCE)
    c.require(all(same_resources), "a resource changes around the loop")
    with c.builder.region(body.inputs) as condition:
        condition.outputs = [_condition(c, arguments)]
    final = {position: Value(tensor) for position, tensor in carried.items()}
    operands = tuple(initial[position] for position in carried)
    c.builder.append(Node(core.While(), operands, tuple(final.values()), (), tuple(symbols), (condition, body)))
    return [final.get(position, value) for position, value in enumerate(initial)]


def _condition(c: Conversion, arguments: Sequence[Value]) -> Value:
    flags = c.scope.call(c.options.cond_subgraph_index, arguments)
    c.require(len(flags) == 1, "the condition gives {} values", len(flags))
    return _scalar(c, flags[0], BOOL)


def _changing_positions(c: Conversion, initial: Sequence[Value]) -> list[int]:
    """What the body passes straight through is not carried, so that constants and shapes stay known inside it."""
    subgraphs, index = c.scope.session.model.subgraphs, c.options.body_subgraph_index
    c.require(0 <= index < len(subgraphs), "there is no subgraph {}", index)
    kept = {
        i for i, (a, b) in enumerate(zip(subgraphs[index].inputs, subgraphs[index].outputs, strict=False)) if a == b
    }
    return [position for position, value in enumerate(initial) if position not in kept and value.dtype != RESOURCE]


def _switch(c: Conversion, selector_type: DType, subgraphs: Sequence[int]) -> Sequence[Value]:
    selector, arguments = _scalar(c, c.input(0), selector_type), c.inputs(outputs=None)[1:]
    if selector.constant is not None:
        chosen = int(selector.constant)
        return c.scope.call(subgraphs[chosen if 0 <= chosen < len(subgraphs) else -1], arguments)
    regions: list[Graph] = []
    for index in subgraphs:
        with c.builder.region() as region:
            try:
                region.outputs = c.scope.call(index, arguments)
            except CompileError as error:  # Static shapes may show that the branch is not taken.
                raise DependsOnData(str(error)) from None
        wanted, given = len(c.operator.outputs), len(region.outputs)
        c.require(given == wanted, "subgraph {} gives {} values for {}", index, given, wanted)
        regions.append(region)
    results: list[Value] = []
    symbols: list[Expr] = []
    for values in zip(*(region.outputs for region in regions), strict=True):
        if values[0].dtype == RESOURCE:
            c.require(len(set(values)) == 1, "its branches give different resources")
            results.append(values[0])
        else:
            results.append(Value(_common_type(c, [value.type for value in values], symbols)))
    for region in regions:
        region.outputs = [value for value in region.outputs if value.dtype != RESOURCE]
    outputs = tuple(value for value in results if value.dtype != RESOURCE)
    c.builder.append(Node(core.Switch(), (selector,), outputs, (), tuple(symbols), tuple(regions)))
    return results


def _scalar(c: Conversion, value: Value, dtype: DType) -> Value:
    c.require_dtype(value.type, dtype, role="condition")
    c.builder.checker.require(dims.equal(value.size, 1), "the condition is {}, expected one element", value.type)
    return c.builder.reshape(value, ())


def _common_type(c: Conversion, tensors: Sequence[TensorType], symbols: list[Expr]) -> TensorType:
    """The first type, with a symbol, which is added to `symbols`, for each dim on which the others disagree."""
    first = tensors[0]
    if any((tensor.dtype, tensor.rank) != (first.dtype, first.rank) for tensor in tensors):
        c.fail_on_data("one value takes the types {}, which differ in rank or element type", tensors)
    shape: list[Dim] = []
    for dim, *others in zip(*(tensor.shape for tensor in tensors), strict=True):
        if dim in symbols or all(other == dim for other in others):
            shape.append(dim)
        else:
            symbols.append(dims.symbol("size"))
            shape.append(symbols[-1])
    return first.with_shape(shape)
