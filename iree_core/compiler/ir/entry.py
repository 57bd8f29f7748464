"""A graph as a module exports it."""

from __future__ import annotations

from dataclasses import dataclass, field

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.checks import Assumptions, BrokenCheck, Check, CompileError, Message
from iree_core.compiler.ir.dims import Expr, Shape
from iree_core.compiler.ir.graph import Graph, Value
from iree_core.compiler.ops.core import Variable
from iree_core.errors import ShapeError


@dataclass(eq=False, repr=False)
class EntryPoint:
    """Each dim of its inputs and variables is an int or a symbol of its own, whose hint is its first value."""

    name: str
    graph: Graph
    assumptions: Assumptions
    variables: list[Variable] = field(default_factory=list)  # Resized like inputs; they lead the state list.
    attributes: dict[str, str] = field(default_factory=dict)
    initial_inputs: dict[int, Value] = field(default_factory=dict)  # By position: what it holds until it is set.
    output_ranks: dict[int, Expr] = field(default_factory=dict)  # Where data decides one; extents of 1 pad the shape.

    def refusal(self, broken: Check) -> EntryPoint:
        """An entry point that serves no shapes, but knows without the compiler which ones break this check too."""
        assumptions = Assumptions()
        assumptions.checks = {**self.assumptions.checks, broken.condition: broken}
        fails_too = dims.equal(broken.condition, 0)
        assert isinstance(fails_too, Expr)
        assumptions.checks[fails_too] = Check(fails_too, Message("the module only refuses shapes"), is_guard=True)
        return EntryPoint(self.name, Graph(self.graph.inputs), assumptions, self.variables)

    @property
    def resizable_shapes(self) -> list[Shape]:
        return [value.shape for value in self.graph.inputs] + [variable.type.shape for variable in self.variables]


class RefusedShapes(CompileError, ShapeError):
    """The shapes fail, but other values of their symbolic dims may pass: the check, or else a guard ahead of it."""

    def __init__(self, entry: EntryPoint, error: BrokenCheck) -> None:
        super().__init__(str(error), error.origin)
        self.refusal = entry.refusal(error.check or _present_shapes_only(entry, error.message))
        self.breaks_a_check = error.check is not None

    def __reduce__(self) -> tuple[type[ShapeError], tuple[object, ...]]:
        return ShapeError, (str(self), self.origin)


def _present_shapes_only(entry: EntryPoint, message: Message) -> Check:
    """Guards every symbolic dim, and gives a check that then fails."""
    symbols = [dim for shape in entry.resizable_shapes for dim in shape if isinstance(dim, Expr)]
    values = [entry.assumptions.static(symbol, None) for symbol in symbols]
    never = dims.equal(symbols[0], values[0] + 1)
    assert isinstance(never, Expr)
    return Check(never, message)
