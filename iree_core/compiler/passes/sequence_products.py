"""Converted RNNs multiply the input of each step on its own. One product for all steps reads the weights only once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Graph, Node, Value
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ops.contraction import FullyConnected
from iree_core.compiler.ops.core import Reshape, While
from iree_core.compiler.ops.elementwise import Binary, Compare, Elementwise
from iree_core.compiler.ops.indexing import DynamicSlice, Gather
from iree_core.compiler.ops.movement import Slice
from iree_core.compiler.passes.dead_code import remove_dead_nodes
from iree_core.compiler.passes.loop_invariants import can_run_ahead
from iree_core.compiler.passes.replacement import Replacement
from iree_core.compiler.passes.rewrite import Links, rewrite
from iree_core.compiler.passes.verification import result_types

_FEWEST_UNROLLED_STEPS = 3
_INDEX_DEPTH = 4


@dataclass(eq=False, repr=False)
class _Unrolled:
    """Like products of parts of one sequence."""

    sizes: dict[Node, Dim] = field(default_factory=dict)  # Of each slice.
    whole: Value | None = None  # The one product that serves them all, once it is made.


@rewrite(FullyConnected)
def join_unrolled_products(links: Links, node: Node) -> list[Node] | None:
    """product(slice(x)) -> slice(product(x)), where like products cover all of x."""
    cut = _cut_of_rows(links.producer, node)
    if cut is None or not isinstance(cut.op, Slice):
        return None
    unrolled = links.survey(_covered_sequences).get(_likeness(node, cut))
    if unrolled is None:
        return None
    replacement, (sequence,), result = Replacement(node), cut.operands, node.output.type
    if unrolled.whole is None or links.only_used_by(unrolled.whole):  # With no user it has been dropped.
        unrolled.whole = replacement.add(node.op, sequence, *node.inputs[1:], element=result.element)
    return replacement.ending_in(replace(cut.op, sizes=(*cut.op.sizes[:-1], result.shape[-1])), unrolled.whole)


def _covered_sequences(graph: Graph) -> dict[Hashable, _Unrolled]:
    producers = {value: node for node in graph.nodes for value in node.outputs}
    found = defaultdict[Hashable, _Unrolled](_Unrolled)
    for node in graph.nodes:
        if isinstance(node.op, FullyConnected) and (cut := _cut_of_rows(producers.get, node)):
            found[_likeness(node, cut)].sizes[cut] = cut.output.size
    return {
        likeness: each
        for likeness, each in found.items()
        if len(each.sizes) >= _FEWEST_UNROLLED_STEPS
        and dims.total(each.sizes.values()) == next(iter(each.sizes)).operands[0].size
    }


def _likeness(product: Node, cut: Node) -> Hashable:
    return cut.operands[0], product.op, product.inputs[1:], product.output.type.element


def _cut_of_rows(producer: Callable[[Value], Node | None], product: Node) -> Node | None:
    """The slice that gives a product its input, if it takes whole rows and the weights are constant."""
    x, *weights = product.operands
    source = producer(x)
    while source and isinstance(source.op, Reshape) and source.operands[0].type.element == x.type.element:
        source = producer(source.operands[0])
    if source is None or not isinstance(source.op, Slice) or any(value.constant is None for value in weights):
        return None
    keeps_rows = source.operands[0].shape[-1:] == source.output.shape[-1:] == x.shape[-1:] and source.op.steps[-1] == 1
    return source if keeps_rows and source.operands[0].type.element == x.type.element else None


@rewrite(While)
def hoist_products_of_steps(links: Links, node: Node) -> list[Node] | None:
    """product(x[i]) -> product(x)[i], where the loop counts through all of x."""
    condition, body = node.regions
    sequences = _Sequences(node)
    nodes = [new for inner in body.nodes for new in sequences.rewritten(inner)]
    if nodes == body.nodes:
        return None
    new_body = replace(body, nodes=nodes)
    remove_dead_nodes(new_body)
    ahead = Graph(nodes=sequences.ahead, outputs=new_body.captures())
    remove_dead_nodes(ahead)
    return [*ahead.nodes, replace(node, regions=(condition, new_body))]


class _Sequences:
    """Follows values through a loop's body that are one step of a sequence which can be computed before the loop."""

    def __init__(self, loop: Node) -> None:
        condition, body = loop.regions
        self.ahead: list[Node] = []
        self._producers = {value: node for node in body.nodes for value in node.outputs}
        self._inside = {*body.inputs, *self._producers}
        self._counters = {old for old, new in zip(body.inputs, body.outputs, strict=True) if self._increments(old, new)}
        self._limits = [_known(node.operands[1]) for node in condition.nodes if node.op == Compare("less")]
        self._found: dict[Value, tuple[Value, Node]] = {}  # [step, *shape], and the node that picked the step.

    def rewritten(self, node: Node) -> list[Node]:
        if self._picks_step(node):
            self._extend(node, Reshape((node.operands[0].shape[0], *node.output.shape)), node.operands[:1], node)
        elif (x := self._only_step_among(node)) is not None:
            sequence, picker = self._found[x]
            op = Reshape((sequence.shape[0], *node.output.shape)) if isinstance(node.op, Reshape) else node.op
            self._extend(node, op, tuple(sequence if value is x else value for value in node.inputs), picker)
            if isinstance(node.op, FullyConnected):
                return self._picked(node)
        return [node]

    def _increments(self, old: Value, new: Value) -> bool:
        node = self._producers.get(new)
        if node is None or node.op != Binary("add") or old not in node.operands:
            return False
        return any(_known(value) == 1 for value in node.operands)

    def _picks_step(self, node: Node) -> bool:
        if not isinstance(node.op, Gather | DynamicSlice) or node.operands[0] in self._inside:
            return False
        x, index = node.operands
        if isinstance(node.op, Gather):
            takes_one = node.op.axis == 0 and index.size == 1
        else:
            takes_one = [start.axis for start in node.op.starts] == [0] and node.op.sizes == (1, *x.shape[1:])
        return takes_one and x.shape[0] in self._limits and self._is_counted(index)

    def _is_counted(self, index: Value) -> bool:
        """Whether a counter is among what it is computed from, a few nodes back."""
        sources = {index}
        for _ in range(_INDEX_DEPTH):
            sources |= {value for made in sources & self._producers.keys() for value in self._producers[made].operands}
        return not sources.isdisjoint(self._counters)

    def _only_step_among(self, node: Node) -> Value | None:
        """The one operand that changes, if the node treats a leading axis of it as a batch."""
        changing = self._inside.intersection(node.operands)
        if len(changing) != 1 or not changing <= self._found.keys() or not can_run_ahead(node):
            return None
        (x,) = changing
        if x.type.quant and x.type.quant.per_channel:
            return None
        if isinstance(node.op, Elementwise):
            return x if x.shape == node.output.shape else None
        return x if isinstance(node.op, Reshape | FullyConnected) and x not in node.operands[1:] else None

    def _extend(self, node: Node, op: Op, inputs: tuple[Value | None, ...], picker: Node) -> None:
        sequence = Value(result_types(op, inputs, [node.output.type.element])[0])
        self.ahead.append(Node(op, inputs, (sequence,), node.origins))
        self._found[node.output] = sequence, picker

    def _picked(self, node: Node) -> list[Node]:
        """Picks the node's result from its sequence as the input was picked, so a bad index fails as before."""
        (sequence, picker), shape = self._found[node.output], node.output.shape
        op, index = picker.op, picker.operands[1]
        if isinstance(op, DynamicSlice):
            op = replace(op, origin=(op.origin[0], *(0 for _ in shape)), sizes=(1, *shape))
        replacement = Replacement(node)
        return replacement.ending_with(replacement.add(op, sequence, index, origins=picker.origins))


def _known(value: Value) -> Dim | None:
    """The one element of an integer tensor, if shapes alone decide it."""
    array = value.symbolic if value.constant is None else value.constant
    return None if array is None or array.size != 1 or value.dtype.kind != "i" else array.reshape(-1).tolist()[0]
