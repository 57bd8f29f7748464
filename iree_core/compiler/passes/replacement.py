"""Collects the nodes that a rule puts in the place of its root."""

from __future__ import annotations

from collections.abc import Iterable

from iree_core.compiler.ir.checks import Origin
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import Element
from iree_core.compiler.ops.core import Reshape
from iree_core.compiler.passes.verification import result_types, shapes_agree


class Replacement:
    """Each node gets the type that its shape rule gives."""

    def __init__(self, root: Node) -> None:
        self._result = root.output
        self._nodes: list[Node] = []

    def add(
        self, op: Op, *inputs: Value | None, element: Element | None = None, origins: tuple[Origin, ...] = ()
    ) -> Value:
        """Unless they are given, the element type is the first operand's, and the origins are the root's."""
        (result,) = result_types(op, inputs, [element] if element else [])
        self._nodes.append(Node(op, inputs, (Value(result),), origins))
        return self._nodes[-1].output

    def reshape(self, x: Value, shape: Iterable[Dim]) -> Value:
        result = x.type.with_shape(shape)
        if result.shape == x.shape:
            return x
        if x.constant is not None and result.is_static:
            return Value(result, x.constant.reshape(result.static_shape))
        return self.add(Reshape(result.shape), x)

    def ending_in(self, op: Op, *inputs: Value | None) -> list[Node]:
        """The nodes, and a last one that makes the elements of the root's result."""
        return self.ending_with(self.add(op, *inputs, element=self._result.type.element))

    def ending_with(self, x: Value) -> list[Node]:
        """The nodes, given that the root's result has the elements of `x`."""
        if self._nodes and self._nodes[-1].output is x and shapes_agree(x.shape, self._result.shape):
            self._nodes[-1].outputs = (self._result,)
            return self._nodes
        return [*self._nodes, Node(Reshape(self._result.shape), (x,), (self._result,))]
