"""Holds what rules make to the operators' shape rules, and graphs to their form."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.checks import Assumptions, CompileError
from iree_core.compiler.ir.dims import Shape
from iree_core.compiler.ir.graph import Graph, Node, Value
from iree_core.compiler.ir.inference import Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import Element, TensorType
from iree_core.compiler.ops.core import Switch, While


def result_types(op: Op, inputs: Sequence[Value | None], elements: Sequence[Element] = ()) -> list[TensorType]:
    """Runs a shape rule. What it requires of symbolic dims is dropped, since the replaced nodes have required it."""
    elements = elements or [value.type.element for value in inputs if value is not None][:1]
    inferred = op.infer(Inference(Assumptions(), [], None, elements), *(value and value.type for value in inputs))
    return [inferred] if isinstance(inferred, TensorType) else list(inferred)


def shapes_agree(a: Shape, b: Shape) -> bool:
    """One extent may be written in many ways, so those that input shapes decide are compared by their present value."""
    return len(a) == len(b) and all(dims.hint(dims.equal(x, y)) != 0 for x, y in zip(a, b, strict=True))


def check_types(node: Node) -> None:
    """Raises CompileError unless the node's results are what its shape rule gives, if it has one."""
    if type(node.op).infer is Op.infer:
        return
    stated = [value.type for value in node.outputs]
    inferred = result_types(node.op, node.inputs, [tensor.element for tensor in stated])
    pairs = zip(stated, inferred, strict=False)
    if len(stated) != len(inferred) or not all(a.dtype == b.dtype and shapes_agree(a.shape, b.shape) for a, b in pairs):
        raise CompileError(f"{type(node.op).__name__} is said to give {stated}, but its shape rule gives {inferred}")


def verify(graph: Graph, outer: Collection[Value] = ()) -> None:
    """Raises CompileError unless each value is defined once, before its uses, and with the right type."""
    defined = {*outer, *graph.inputs}
    for node in graph.nodes:
        name = type(node.op).__name__
        _require_defined(node.operands, defined, name)
        check_types(node)
        for region in node.regions:
            verify(region, defined)
        _check_results_of_regions(node)
        if node.parts:
            verify(Graph(nodes=list(node.parts), outputs=list(node.outputs)), defined)
        if not defined.isdisjoint(node.outputs):
            raise CompileError(f"{name} defines {node.outputs} a second time")
        defined.update(node.outputs)
    _require_defined(graph.outputs, defined, "the graph's result")


def _require_defined(values: Sequence[Value], defined: Collection[Value], user: str) -> None:
    for value in values:
        if value.constant is None and value not in defined:
            raise CompileError(f"{user} uses {value} before it is defined")
        if value.constant is not None and (value.constant.dtype, value.constant.shape) != (value.dtype, value.shape):
            raise CompileError(f"{user} uses {value}, which holds {value.constant.dtype}{list(value.constant.shape)}")


def _check_results_of_regions(node: Node) -> None:
    """Extents may differ between branches and rounds, but element types and ranks may not."""
    if not isinstance(node.op, While | Switch):
        return
    wanted = [(value.dtype, value.rank) for value in node.outputs]
    for region in node.regions[1:] if isinstance(node.op, While) else node.regions:
        if [(value.dtype, value.rank) for value in region.outputs] != wanted:
            raise CompileError(f"a region of {type(node.op).__name__} gives {region.outputs} for {node.outputs}")
