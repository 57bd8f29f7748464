"""A graph as a module exports it."""

from __future__ import annotations

from dataclasses import dataclass, field

from iree_core.compiler.ir.checks import Assumptions
from iree_core.compiler.ir.dims import Shape
from iree_core.compiler.ir.graph import Graph, Value
from iree_core.compiler.ops.core import Variable


@dataclass
class EntryPoint:
    """Each dim of its inputs and variables is an int or a symbol of its own, whose hint is its first value."""

    name: str
    graph: Graph
    assumptions: Assumptions
    variables: list[Variable] = field(default_factory=list)  # Resized like inputs; they lead the state list.
    attributes: dict[str, str] = field(default_factory=dict)
    initial_inputs: dict[int, Value] = field(default_factory=dict)  # By position: what it holds until it is set.

    @property
    def resizable_shapes(self) -> list[Shape]:
        return [value.shape for value in self.graph.inputs] + [variable.type.shape for variable in self.variables]
