"""Lowers fused work on rows to passes. Values per element are computed anew in each pass that needs them."""

from __future__ import annotations

from iree_core.compiler.ir.dims import Shape
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.kernels.reduction.fused import Pass, RowFusionKernel, Source
from iree_core.compiler.lowering.elementwise.translation import translate
from iree_core.compiler.lowering.lines import Extents, plan_lines
from iree_core.compiler.lowering.site import Site, lowering
from iree_core.compiler.machine.costs import Work
from iree_core.compiler.ops.fused import Chain
from iree_core.compiler.ops.normalization import RowFusion
from iree_core.compiler.ops.reduction import Reduce
from iree_core.compiler.schedule.storage import View
from iree_core.dtypes import F32


@lowering(RowFusion)
def lower_row_fusion(site: Site, node: Node, op: RowFusion) -> bool:
    planner = _Planner(site, node, op)
    if node.output.size == op.rows:
        planner.summary(node.output)
    else:
        planner.add_pass("store", node.output)
    walk = plan_lines(site.target, Extents(op.rows, op.depth), F32)
    kernel = RowFusionKernel(walk.lines, tuple(planner.passes))
    effort = sum(current.recipe.cost + 4 for current in planner.passes if current.kind != "summary")
    cost = Work(op.rows * op.depth * effort)
    site.dispatch(kernel, walk.workgroups, reads=planner.reads, writes={"result": node.output}, cost=cost)
    return True


class _Planner:
    def __init__(self, site: Site, node: Node, op: RowFusion) -> None:
        self.passes: list[Pass] = []
        self.reads: dict[str, Value | View] = {}
        self._names: dict[Value, str] = {}
        self._site, self._rows, self._parts = site, op.rows, node.parts
        self._input_shapes = dict(zip(node.operands, op.shapes, strict=True))
        self._producers = {part.output: part for part in node.parts}
        self._summaries: dict[Value, str] = {}

    def summary(self, value: Value) -> str:
        """The name of the pass that makes a value per row."""
        if value not in self._summaries:
            part = self._producers[value]
            if isinstance(part.op, Reduce):
                self.add_pass(part.op.kind, part.operands[0])
            else:
                self.add_pass("summary", value)
            self._summaries[value] = self.passes[-1].name
        return self._summaries[value]

    def add_pass(self, kind: str, value: Value) -> None:
        translation = translate(self._chain(value))
        operands = tuple(self._operand(*operand) for operand in translation.operands)
        name = f"pass{len(self.passes)}"
        self.passes.append(Pass(name, kind, translation.recipe, operands))
        self.reads |= translation.parameter_binding(self._site, name)

    def _chain(self, result: Value) -> Node:
        """The elementwise parts behind `result` that are as large as it is."""
        needed, parts = {result: None}, []
        for part in reversed(self._parts):
            if part.output in needed and part.output.size == result.size and not isinstance(part.op, Reduce):
                del needed[part.output]
                needed.update(dict.fromkeys(part.operands))
                parts.append(part)
        shapes = tuple(self._input_shapes.get(value, (self._rows, 1)) for value in needed)
        return Node(Chain(shapes), tuple(needed), (result,), parts=tuple(reversed(parts)))

    def _operand(self, value: Value, shape: Shape) -> tuple[Source, str]:
        if value in self._producers:
            return Source.PASS, self.summary(value)
        name = self._names.setdefault(value, f"operand{len(self._names)}")
        self.reads[name] = value
        if len(shape) == 2:
            return Source.PER_ROW if shape[1] == 1 else Source.ELEMENTS, name
        return Source.PER_POSITION if shape else Source.SCALAR, name
