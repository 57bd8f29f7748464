"""Values, nodes and graphs, in SSA form. All compare by identity."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from iree_core.compiler.ir.checks import Assumptions, Check, Origin
from iree_core.compiler.ir.dims import Dim, Expr, Shape, symbols_of
from iree_core.compiler.ir.inference import Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import TensorType
from iree_core.dtypes import Array, DType
from iree_core.vmla.types import Quantization


@dataclass(eq=False, repr=False)
class Value:
    """A graph input, a node's result, or a constant, which no node defines."""

    type: TensorType
    constant: Array | None = None
    symbolic: Array | None = None  # An object array of dims, for a small integer tensor computed from shapes.
    usual_shape: tuple[int, ...] = ()  # As the source states it, with 0 for an open extent. No resize changes it.

    @staticmethod
    def of(array: Array, quant: Quantization | None = None) -> Value:
        return Value(TensorType(array.dtype, array.shape, quant), array)

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def rank(self) -> int:
        return self.type.rank

    @property
    def size(self) -> Dim:
        return self.type.size

    def __repr__(self) -> str:
        return f"{'const ' if self.constant is not None else ''}{self.type}"


@dataclass(eq=False)
class Node:
    """Only `origins` and the contents of `regions` ever change."""

    op: Op
    inputs: tuple[Value | None, ...]
    outputs: tuple[Value, ...]
    origins: tuple[Origin, ...] = ()
    symbols: tuple[Expr, ...] = ()  # The data-dependent dims that running it decides.
    regions: tuple[Graph, ...] = ()
    parts: tuple[Node, ...] = ()  # What a fused node replaced; lowered in its place if no lowering takes it.
    operands: tuple[Value, ...] = field(init=False, repr=False)  # The inputs that are present.
    _needed: list[Value] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.operands = tuple(filter(None, self.inputs))
        captured = Graph(nodes=list(self.parts)).captures() if self.parts else []
        self._needed = [*self.operands, *(value for value in captured if value not in self.operands)]

    @property
    def output(self) -> Value:
        return self.outputs[0]

    @property
    def origin(self) -> Origin | None:
        return self.origins[0] if self.origins else None

    @property
    def has_effects(self) -> bool:
        if not self.regions:
            return self.op.has_effects
        return self.op.has_effects or any(
            region.checked_symbols() or any(node.has_effects for node in region.nodes) for region in self.regions
        )

    def uses(self) -> list[Value]:
        """Everything it needs from outside: its inputs, and what its regions and parts capture."""
        used = self._needed.copy()
        for region in self.regions:
            used += region.captures()
        return used


@dataclass(eq=False)
class Graph:
    """Nodes in execution order. As a region of a node, it may use the values around that node."""

    inputs: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)  # Those that wait for a data-dependent dim.

    def captures(self) -> list[Value]:
        defined = {*self.inputs, *(value for node in self.nodes for value in node.outputs)}
        used = [*(value for node in self.nodes for value in node.uses()), *self.outputs]
        return [value for value in dict.fromkeys(used) if value not in defined]

    def checked_symbols(self) -> frozenset[Expr]:
        """Those that must be decided for the sake of its checks, even if nothing else uses them."""
        return symbols_of(check.condition for check in self.checks if not check.is_waived)

    def waive_checks(self, node: Node) -> None:
        """For a node whose place is taken by a kernel that fails wherever the node's shape rule would."""
        required: list[Check] = []
        inference = Inference(Assumptions(), required, None, [value.type.element for value in node.outputs])
        node.op.infer(inference, *(value and value.type for value in node.inputs))
        conditions = {check.condition for check in required}
        for position, check in enumerate(self.checks):
            if check.condition in conditions:
                self.checks[position] = check._replace(is_waived=True)

    def walk(self) -> Iterator[Graph]:
        """The regions within it, innermost first, and then itself."""
        for node in self.nodes:
            for region in node.regions:
                yield from region.walk()
        yield self
