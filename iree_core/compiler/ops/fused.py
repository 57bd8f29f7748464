"""Nodes that fusion makes. Their `parts` say what they compute."""

from __future__ import annotations

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir.dims import Shape
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.ir.op import Op


@frozen
class Chain(Op):
    """Elementwise nodes and the reshapes between them. Read with `shapes`, the inputs broadcast to the result."""

    shapes: tuple[Shape, ...]


@frozen
class WithEpilogue(Op):
    """A producer, any reshapes of its result and pads of other operands, and last an elementwise node or chain."""


@frozen
class StridedChains(Op):
    """Slices and transposes, the elementwise nodes or chains that read them, and last any concatenation of those."""


@frozen
class ConvOfConcat(Op):
    """A concatenation of channels, and the convolution that reads it, with any epilogue."""


@frozen
class InHalves(Op):
    """A layer, with any epilogue, that works on images in float16. The types of values say nothing of that."""

    kept: tuple[bool, ...]  # For each input, whether only its halves exist.
    keeps_result: bool


def producer_of(node: Node) -> Node:
    """The node itself, less its epilogue."""
    return node.parts[0] if isinstance(node.op, WithEpilogue) else node


def operand_shapes(node: Node) -> dict[Value, Shape]:
    """How an elementwise node or a chain reads each of its operands."""
    if isinstance(node.op, Chain):
        return dict(zip(node.operands, node.op.shapes, strict=True))
    return {value: value.shape for value in node.operands}


def elementwise_parts(node: Node) -> tuple[Node, ...]:
    return node.parts if isinstance(node.op, Chain) else (node,)


def trimmed(shape: Shape) -> Shape:
    """Without leading ones, which mean nothing to a broadcast."""
    return shape[next((axis for axis, dim in enumerate(shape) if dim != 1), len(shape)) :]
