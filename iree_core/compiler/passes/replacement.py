"""Collects the nodes that a rule puts in the place of its root."""

from __future__ import annotations

from collections.abc import Iterable

from iree_core.compiler.ir.checks import Origin
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import TensorType
from iree_core.compiler.ops.core import Reshape


class Replacement:
    """The rule states each type itself: the operands have passed their shape rules before."""

    def __init__(self, root: Node) -> None:
        self._result = root.output
        self._nodes: list[Node] = []

    def add(
        self, op: Op, inputs: Iterable[Value | None], result: TensorType, origins: tuple[Origin, ...] = ()
    ) -> Value:
        """Without `origins` the node takes those of the root."""
        self._nodes.append(Node(op, tuple(inputs), (Value(result),), origins))
        return self._nodes[-1].output

    def reshape(self, x: Value, shape: Iterable[Dim]) -> Value:
        result = x.type.with_shape(shape)
        if result.shape == x.shape:
            return x
        if x.constant is not None and result.is_static:
            return Value(result, x.constant.reshape(result.static_shape))
        return self.add(Reshape(result.shape), [x], result)

    def ending_with(self, x: Value) -> list[Node]:
        """The nodes, given that the root's result has the elements of `x`."""
        if self._nodes and self._nodes[-1].output is x and x.shape == self._result.shape:
            self._nodes[-1].outputs = (self._result,)
            return self._nodes
        return [*self._nodes, Node(Reshape(self._result.shape), (x,), (self._result,))]
