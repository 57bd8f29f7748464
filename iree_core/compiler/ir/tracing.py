"""Follows run-time integers back to where they come from."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from iree_core.compiler.ir import folding
from iree_core.compiler.ir.builder import GraphBuilder
from iree_core.compiler.ir.dims import Dim, Expr
from iree_core.compiler.ir.graph import Graph, Node, Value
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ops.core import ReadBack
from iree_core.dtypes import Array

# Index arithmetic is short and sits close to its use. The limits keep compile time linear.
_MAX_DISTANCE = 512
_MAX_STEPS = 12


def recent_producer(graph: Graph, value: Value) -> Node | None:
    """The node that defines `value`, in a graph that is being built."""
    return next((node for node in _recent(graph) if value in node.outputs), None)


def traced_dims(builder: GraphBuilder, x: Value) -> list[Dim]:
    """Like `dims_of`, but only the sources of `x` are read back: `[i + 1, 0]` keeps its zero and its tie to `i`."""
    if not folding.can_be_symbolic(x.type):
        return builder.dims_of(x)
    return list(_traced(builder, x, itertools.count()).reshape(-1).tolist())


def read_back_source(nodes: Sequence[Node], dim: Dim) -> tuple[Value, int, int] | None:
    """The tensor, the element's number and the offset, if `dim` is an element that was read back plus a constant."""
    if not isinstance(dim, Expr) or len(dim.symbols) != 1:
        return None
    (symbol,) = dim.symbols
    offset = dim - symbol
    if isinstance(offset, Expr):
        return None
    for node in reversed(nodes):
        if isinstance(node.op, ReadBack) and symbol in node.symbols:
            return node.operands[0], node.symbols.index(symbol), offset
    return None


def _traced(builder: GraphBuilder, value: Value, steps: Iterator[int]) -> Array:
    node = recent_producer(builder.graph, value) if folding.known_dims(value) is None else None
    if node is not None and _is_arithmetic(node) and next(steps) < _MAX_STEPS:
        operands = (operand and _traced(builder, operand, steps) for operand in node.inputs)
        if (folded := node.op.fold_symbolic([value.type], *operands)) is not None:
            return np.asarray(folded[0], object)
    return np.array(builder.dims_of(value), object).reshape(value.type.static_shape)


def _recent(graph: Graph) -> Iterator[Node]:
    return itertools.islice(reversed(graph.nodes), _MAX_DISTANCE)


def _is_arithmetic(node: Node) -> bool:
    folds = type(node.op).fold_symbolic is not Op.fold_symbolic and len(node.outputs) == 1
    return folds and all(folding.can_be_symbolic(value.type) for value in node.operands)
