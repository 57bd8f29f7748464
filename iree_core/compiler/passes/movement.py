"""Drops data movement that changes nothing, and merges steps that one copy can do."""

from __future__ import annotations

import dataclasses

import numpy as np

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.tracing import read_back_source
from iree_core.compiler.ops.core import Reshape
from iree_core.compiler.ops.elementwise import Cast, Elementwise
from iree_core.compiler.ops.indexing import DynamicSlice, Gather, Overrun, Start
from iree_core.compiler.ops.movement import Broadcast, Concat, MirrorPad, Pad, Slice
from iree_core.compiler.passes.replacement import Replacement
from iree_core.compiler.passes.rewrite import Links, rewrite
from iree_core.dtypes import F16, F32

_LEAST_HALVED_BYTES = 1 << 20


def _reshaped(links: Links, value: Value | None) -> Value | None:
    """What `value` is a reshape of."""
    source = links.producer(value)
    return source.operands[0] if source is not None and isinstance(source.op, Reshape) else None


@rewrite(Op)
def bypass_identities(links: Links, node: Node) -> Node | None:
    """Reads past reshapes that change nothing, which is what other rules leave of a node that they drop."""

    def bypassed(value: Value | None) -> Value | None:
        source = _reshaped(links, value)
        return source if source is not None and value is not None and source.type == value.type else value

    inputs = tuple(map(bypassed, node.inputs))
    return None if inputs == node.inputs or node.parts or node.regions else dataclasses.replace(node, inputs=inputs)


@rewrite(Reshape)
def merge_reshapes(links: Links, node: Node) -> Node | None:
    source = _reshaped(links, node.operands[0])
    return None if source is None else Node(node.op, (source,), node.outputs)


@rewrite(Slice, Pad, MirrorPad, Broadcast)
def drop_idle_movement(links: Links, node: Node) -> list[Node] | None:
    x, op = node.operands[0], node.op
    reorders = isinstance(op, Slice) and any(
        step != 1 for step, size in zip(op.steps, op.sizes, strict=True) if size != 1
    )
    is_idle = x.shape == node.output.shape[node.output.rank - x.rank :] and x.size == node.output.size
    # Starts that data decides are still to be checked.
    is_checked = not isinstance(op, Slice) or all(dims.hint(start) is not None for start in op.starts)
    return Replacement(node).ending_with(x) if is_idle and is_checked and not reorders else None


@rewrite(Slice)
def merge_slices(links: Links, node: Node) -> Node | None:
    source, outer = links.producer(node.operands[0]), node.op
    if source is None or not isinstance(source.op, Slice) or not isinstance(outer, Slice):
        return None
    inner = source.op
    starts = tuple(
        base + step * start for base, step, start in zip(inner.starts, inner.steps, outer.starts, strict=True)
    )
    steps = tuple(first * second for first, second in zip(inner.steps, outer.steps, strict=True))
    if not links.only_used_by(source.output, node) or any(dims.hint(start) is None for start in starts):
        return None
    return Node(Slice(starts, outer.sizes, steps), source.inputs, node.outputs)


@rewrite(Pad)
def merge_pads(links: Links, node: Node) -> Node | None:
    source, outer = links.producer(node.operands[0]), node.op
    if source is None or not isinstance(source.op, Pad) or not isinstance(outer, Pad):
        return None
    if not _same_bits(source.operands[1], node.operands[1]):
        return None
    pairs = zip(source.op.paddings, outer.paddings, strict=True)
    paddings = tuple((first[0] + second[0], first[1] + second[1]) for first, second in pairs)
    return Node(Pad(paddings), source.inputs, node.outputs)


def _same_bits(a: Value, b: Value) -> bool:
    return a is b or (
        a.constant is not None and b.constant is not None and a.constant.tobytes() == b.constant.tobytes()
    )


@rewrite(Concat)
def flatten_concat(links: Links, node: Node) -> Node | list[Node] | None:
    """Splices in concatenations along the same axis, and leaves out empty operands."""
    if len(users := links.users(node.output)) == 1 and _spliced_source(links, node.output, users[0]):
        return None  # The outermost takes a whole nest at once, which keeps a long one linear.
    parts: list[Value] = []
    pending = [(part, node) for part in reversed(node.operands)]
    while pending:
        part, user = pending.pop()
        if source := _spliced_source(links, part, user):
            pending += [(inner, source) for inner in reversed(source.operands)]
        elif part.size != 0 or node.output.size == 0:
            parts.append(part)
    if len(parts) == 1:
        return Replacement(node).ending_with(parts[0])
    return None if tuple(parts) == node.inputs else Node(node.op, tuple(parts), node.outputs)


def _spliced_source(links: Links, part: Value, user: Node) -> Node | None:
    """The concatenation that makes `part`, if `user` can take its operands in its place."""
    source = links.producer(part)
    return source if source is not None and source.op == user.op and links.is_used_once(part) else None


@rewrite(Elementwise)
def broadcast_implicitly(links: Links, node: Node) -> Node | None:
    """An operand need not be repeated in memory if another one already gives the result its shape."""
    for position, value in enumerate(node.operands):
        source = links.producer(value)
        if (
            source is None
            or not isinstance(source.op, Broadcast)
            or source.operands[0].type.element != value.type.element
        ):
            continue
        before, after = node.operands[:position], node.operands[position + 1 :]
        if any(other.shape == node.output.shape for other in before + after):
            return Node(node.op, (*before, source.operands[0], *after), node.outputs)
    return None


@rewrite(Elementwise)
def broadcast_explicitly(links: Links, node: Node) -> list[Node] | None:
    """A kernel must know along which axes it repeats an operand. Where tensor data decides that, a copy does it."""
    new = Replacement(node)

    def settled(x: Value) -> Value:
        pairs = zip(x.shape, node.output.shape[node.output.rank - x.rank :], strict=True)
        shape = tuple(whole if dim != 1 and dims.hint(dims.equal(dim, whole)) is None else dim for dim, whole in pairs)
        return x if shape == x.shape else new.add(Broadcast(shape), x)

    operands = tuple(map(settled, node.operands))
    return None if operands == tuple(node.operands) else new.ending_in(node.op, *operands)


@rewrite(Gather)
def slice_instead_of_gather(links: Links, node: Node) -> list[Node] | None:
    """Constant indices that lie evenly apart need neither a lookup nor a check."""
    (x, indices), op = node.operands, node.op
    if not isinstance(op, Gather) or op.batch_dims or indices.constant is None or not indices.constant.size:
        return None
    picks, extent = indices.constant.reshape(-1).astype(np.int64), x.shape[op.axis]
    step = int(picks[1] - picks[0]) if len(picks) > 1 else 1
    if not step or (np.diff(picks) != step).any() or picks.min() < 0 or dims.less(int(picks.max()), extent) != 1:
        return None
    starts, sizes, steps = [0] * x.rank, list(x.shape), [1] * x.rank
    starts[op.axis], sizes[op.axis], steps[op.axis] = int(picks[0]), len(picks), step
    return Replacement(node).ending_in(Slice(tuple(starts), tuple(sizes), tuple(steps)), x)


@rewrite(Gather)
def gather_halves(links: Links, node: Node) -> list[Node] | None:
    """A large table that the file holds as float16 is kept so, and only the chosen rows are widened."""
    table, indices = node.operands
    if table.constant is None or table.dtype != F32 or table.constant.nbytes < _LEAST_HALVED_BYTES:
        return None
    flat = table.constant.reshape(-1)
    if not all(np.array_equal(part.astype(F16), part) for part in (flat[:: len(flat) // 256], flat)):
        return None
    new = Replacement(node)
    return new.ending_in(Cast(), new.add(node.op, Value.of(table.constant.astype(F16)), indices))


@rewrite(Slice)
def read_starts_in_kernel(links: Links, node: Node) -> Node | None:
    """A slice of known size takes its starts straight from their tensor, so that nothing waits to read them back."""
    (x,), op = node.operands, node.op
    if not isinstance(op, Slice) or any(dims.hint(size) is None for size in op.sizes):
        return None
    moving = [axis for axis, start in enumerate(op.starts) if dims.hint(start) is None]
    if not moving or any(step != 1 for step in op.steps):
        return None
    starts, kinds = [], set[tuple[Value, Overrun]]()
    for axis in moving:
        start = op.starts[axis]
        symbol = next(symbol for symbol in dims.symbols_of([start]) if symbol.hint is None)
        wraps = start == symbol + dims.less(symbol, 0) * x.shape[axis]
        source = read_back_source(links.graph.nodes, symbol if wraps else start)
        if source is None:
            return None
        indices, element, offset = source
        starts.append(Start(axis, element, offset))
        kinds.add((indices, "wrap" if wraps else "fail"))
    if len(kinds) > 1:
        return None
    ((indices, overrun),) = kinds
    links.graph.waive_checks(node)
    origin = tuple(0 if axis in moving else start for axis, start in enumerate(op.starts))
    return Node(DynamicSlice(origin, op.sizes, tuple(starts), overrun), (x, indices), node.outputs)
