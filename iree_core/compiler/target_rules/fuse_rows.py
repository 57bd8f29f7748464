"""Joins reductions over rows with the elementwise work around them.

Converters spell layer norm, RMS norm and softmax in many ways. Matching none of them in particular, and keeping their
arithmetic as it is written, covers them all.
"""

from __future__ import annotations

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim, Shape
from iree_core.compiler.ir.graph import Graph, Node, Value
from iree_core.compiler.lowering.elementwise.formulas import is_compilable
from iree_core.compiler.ops.core import Reshape
from iree_core.compiler.ops.elementwise import Elementwise
from iree_core.compiler.ops.failures import failure_of
from iree_core.compiler.ops.normalization import RowFusion
from iree_core.compiler.ops.reduction import Reduce
from iree_core.compiler.passes.rewrite import Links, fuse, rewrite
from iree_core.dtypes import F32

_MOST_VISITED = 40  # Bounds both the search and the code of one kernel.


@rewrite(Elementwise, Reduce)
def fuse_rows(links: Links, node: Node) -> Node | None:
    """Everything from the reductions behind `node` up to it, unless a later node can end a larger fusion."""
    fused = _fusion_ending_at(links, node)
    if fused is None or not isinstance(fused.op, RowFusion):
        return None
    is_summary = node.output.size == fused.op.rows
    for user in _users_past_reshapes(links, node.output):
        if (is_summary and isinstance(user.op, Elementwise)) or _fusion_ending_at(links, user) is not None:
            return None
    return fused


def _users_past_reshapes(links: Links, value: Value) -> list[Node]:
    users = links.users(value)
    for user in users:
        users += links.users(user.output) if isinstance(user.op, Reshape) else []
    return [user for user in users if not isinstance(user.op, Reshape)]


def _fusion_ending_at(links: Links, root: Node) -> Node | None:
    if links.survey(_values_after_reductions).isdisjoint(root.outputs):
        return None
    parts = _Search(links, root).parts
    if sum(not isinstance(part.op, Reshape) for part in parts) < 2:
        return None
    if not all(links.only_used_by(part.output, *parts) for part in parts[:-1]):
        return None
    layouts = {_row_layout(part) for part in parts if isinstance(part.op, Reduce)}
    if len(layouts) != 1 or (layout := layouts.pop()) is None:
        return None
    shapes = _input_shapes(parts, *layout)
    return None if shapes is None else fuse(RowFusion(*layout, tuple(shapes.values())), shapes, parts)


def _values_after_reductions(graph: Graph) -> set[Value]:
    found: set[Value] = set()
    for node in graph.nodes:
        follows = isinstance(node.op, Elementwise | Reshape) and not found.isdisjoint(node.operands)
        if follows or isinstance(node.op, Reduce):
            found.update(node.outputs)
    return found


class _Search:
    """`parts` are the nodes from reductions up to the root, in execution order, and those that only feed one."""

    def __init__(self, links: Links, root: Node) -> None:
        self.parts: list[Node] = []
        self._links = links
        self._unvisited = _nearest_behind(links, root)
        self._visit(root)

    def _visit(self, node: Node | None) -> bool:
        """Whether the node is a part."""
        if node is None or node not in self._unvisited or not _can_join(node):
            return node in self.parts
        self._unvisited.remove(node)
        sources = [self._links.producer(value) for value in node.operands]
        joined = [self._visit(source) for source in sources]
        if isinstance(node.op, Reduce):
            self.parts += [] if any(joined) else self._feeder(node)
        elif not any(joined):
            return False
        self.parts.append(node)
        return True

    def _feeder(self, reduction: Node) -> list[Node]:
        (value,) = reduction.operands
        source = self._links.producer(value)
        if source is None or not isinstance(source.op, Elementwise) or not _can_join(source):
            return []
        return [source] if self._links.only_used_by(value, reduction) else []


def _nearest_behind(links: Links, root: Node) -> set[Node]:
    """Of the nodes that come from reductions. Breadth first, so that a long chain does not hide a close one."""
    found, reduced = [root], links.survey(_values_after_reductions)
    for node in found:
        sources = (links.producer(value) for value in node.operands if value in reduced)
        found += (source for source in sources if source is not None and source not in found)
        if len(found) >= _MOST_VISITED:
            break
    return set(found)


def _can_join(node: Node) -> bool:
    if any(value.dtype != F32 for value in (*node.operands, *node.outputs)):
        return False
    if isinstance(node.op, Elementwise):
        return is_compilable(node) and failure_of(node) is None
    return isinstance(node.op, Reshape) or _row_layout(node) is not None


def _row_layout(node: Node) -> tuple[Dim, Dim] | None:
    """The rows and the depth of a reduction over trailing axes."""
    if not isinstance(node.op, Reduce) or not dims.is_static(*node.op.axes):
        return None
    shape, kept = node.operands[0].shape, node.output.shape
    first = next((axis for axis, dim in enumerate(shape) if axis in node.op.axes and dim != 1), len(shape))
    depth = dims.product(shape[first:])
    if depth in (0, 1) or dims.product(kept[first:]) != 1:
        return None
    return dims.product(shape[:first]), depth


def _input_shapes(parts: list[Node], rows: Dim, depth: Dim) -> dict[Value, Shape] | None:
    """How each input lines up with [rows, depth]. None if some value does so in no way, or in two."""
    by_size: dict[Dim, Shape] = {rows: (rows, 1), rows * depth: (rows, depth)}
    inside = {part.output: by_size.get(part.output.size) for part in parts}
    inputs: dict[Value, Shape] = {}
    for part in parts:
        for value in part.operands:
            if isinstance(part.op, Reduce) or value.size == part.output.size:
                shape = by_size.get(value.size)
            else:
                shape = _broadcast_shape(value.shape, part.output.shape, rows, depth)
            if shape is None or inside[part.output] is None:
                return None
            if shape != (inside[value] if value in inside else inputs.setdefault(value, shape)):
                return None
    return inputs


def _broadcast_shape(operand: Shape, result: Shape, rows: Dim, depth: Dim) -> Shape | None:
    if dims.product(operand) == 1:
        return (rows, 1) if rows == 1 else ()
    padded = (1,) * (len(result) - len(operand)) + operand
    for split in range(len(result)):
        if (dims.product(result[:split]), dims.product(result[split:])) == (rows, depth):
            if padded == result[:split] + (1,) * (len(result) - split):
                return (rows, 1)
            if padded == (1,) * split + result[split:]:
                return (depth,)
    return None
