"""Makes room ahead of a counted loop for what it appends to a tensor, so that its shapes stay fixed."""

from __future__ import annotations

import numpy as np

from iree_core.compiler.ir import dims, folding
from iree_core.compiler.ir.builder import GraphBuilder
from iree_core.compiler.ir.dims import Dim, Expr
from iree_core.compiler.ir.graph import Graph, Node, Value
from iree_core.compiler.ops.core import Reshape
from iree_core.compiler.ops.elementwise import Binary, Compare
from iree_core.compiler.ops.indexing import DynamicUpdateSlice, Start
from iree_core.compiler.ops.movement import Concat, Pad
from iree_core.compiler.passes.dead_code import symbols_used
from iree_core.dtypes import I32


class Appends:
    """It changes the parts of a loop that is about to be added. New carried values come last."""

    def __init__(
        self, builder: GraphBuilder, operands: list[Value], condition: Graph, body: Graph, symbols: list[Expr]
    ) -> None:
        self._builder, self._operands, self._symbols = builder, operands, symbols
        self._condition, self._body = condition, body
        self._producers = {value: node for graph in (condition, body) for node in graph.nodes for value in node.outputs}

    def make_room(self) -> None:
        for position in range(len(self._operands) if self._symbols else 0):
            node = self._producers.get(self._body.outputs[position])
            if node is not None and isinstance(node.op, Concat) and self._only_appends(node, node.op.axis, position):
                if (rounds := self._rounds(self._condition.outputs[0])) is None:
                    return
                if dims.hint(rounds) is not None and not self._builder.checker.guard(dims.less(0, rounds)):
                    return  # There might be no room for the part that the body would write.
                self._write_into_place(node, node.op.axis, position, rounds)

    def _only_appends(self, join: Node, axis: int, position: int) -> bool:
        """Whether a part of a fixed size is added to that carried value, and nothing else in the loop looks at it."""
        body, graphs = self._body, [graph for region in (self._condition, self._body) for graph in region.walk()]
        held, nodes = body.inputs[position], [node for graph in graphs for node in graph.nodes if node is not join]
        length, inner = held.shape[axis], {*self._symbols, *(symbol for node in nodes for symbol in node.symbols)}
        if len(join.operands) != 2 or join.operands[0] is not held or held.type.on_host or length not in self._symbols:
            return False
        others = [
            *(value for node in nodes for value in node.operands),
            *body.inputs,
            *(v for g in graphs for v in g.outputs),
        ]
        others.remove(held)
        others.remove(join.output)
        used = dims.symbols_of(dim for value in others for dim in value.shape).union(
            *map(symbols_used, nodes), *(check.condition.symbols for graph in graphs for check in graph.checks)
        )
        across = held.shape[:axis] + held.shape[axis + 1 :]
        return length not in used and inner.isdisjoint(dims.symbols_of((*join.operands[1].shape, *across)))

    def _rounds(self, flag: Value) -> Dim | None:
        """For how many the flag holds, if it only compares counters with limits."""
        node = self._producers.get(flag)
        if node is not None and (node.op == Binary("and") or isinstance(node.op, Reshape)):
            counts = [count for operand in node.operands if (count := self._rounds(operand)) is not None]
            return dims.minimum(counts[0], counts[-1]) if len(counts) == len(node.operands) else None
        if node is None or node.op != Compare("less") or node.operands[0] not in self._body.inputs:
            return None
        (counter, limit), position = node.operands, self._body.inputs.index(node.operands[0])
        step = self._producers.get(self._body.outputs[position])
        if counter.dtype.kind != "i" or counter.type.quant or step is None or step.op != Binary("add"):
            return None
        increments = [value.constant.tolist() for value in step.operands if value.constant is not None]
        if counter not in step.operands or increments not in ([1], [[1]]) or counter.size != 1 or limit.size != 1:
            return None
        if limit in self._producers or limit in self._body.inputs:
            known = folding.known_dims(limit)
            if known is None or dims.hint(known.item()) is None:
                return None
        (start,), (stop,) = self._builder.dims_of(self._operands[position]), self._builder.dims_of(limit)
        return dims.maximum(stop - start, 0)

    def _write_into_place(self, join: Node, axis: int, position: int, rounds: Dim) -> None:
        builder, body, (held, part), first = self._builder, self._body, join.operands, self._operands[position]
        paddings = tuple((0, rounds * part.shape[axis] * (each == axis)) for each in range(held.rank))
        self._operands[position] = builder.add(Pad(paddings), first, Value.of(np.zeros((), held.dtype)))
        self._operands.append(builder.from_dims([first.shape[axis]], I32))
        self._symbols[:] = [symbol for symbol in self._symbols if symbol is not held.shape[axis]]
        shape = (*held.shape[:axis], self._operands[position].shape[axis], *held.shape[axis + 1 :])
        whole, start = Value(held.type.with_shape(shape)), Value(self._operands[-1].type)
        body.nodes.remove(join)
        with builder.region(extended=body):
            body.outputs[position] = builder.add(DynamicUpdateSlice((Start(axis, 0),), "fail"), whole, part, start)
            body.outputs.append(builder.add(Binary("add"), start, builder.from_dims([part.shape[axis]], I32)))
        body.inputs = self._condition.inputs = [*(whole if each is held else each for each in body.inputs), start]
