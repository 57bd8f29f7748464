"""Finds float attention: two matrix products with a softmax between them, and the scales, mask and views around."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim, Shape
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.ops.attention import Attention, Masking, Stack
from iree_core.compiler.ops.contraction import BatchMatMul
from iree_core.compiler.ops.core import Reshape
from iree_core.compiler.ops.elementwise import Binary, Select, Unary
from iree_core.compiler.ops.fused import trimmed
from iree_core.compiler.ops.layouts import Layout, layout_after, strides_of
from iree_core.compiler.ops.movement import Broadcast, Slice, Transpose
from iree_core.compiler.ops.normalization import Softmax
from iree_core.compiler.passes.rewrite import Links, fuse, rewrite
from iree_core.dtypes import F32
from iree_core.tuples import NamedTuple

_VIEWS = (Reshape, Transpose, Slice, Broadcast)
_MOST_STEPS = 14
_MOST_SCALE = 1e4  # Scales are multiplied together and applied early, which must not overflow.


def _scalar(value: Value) -> float | None:
    return float(value.constant.item()) if value.constant is not None and value.size == 1 else None


def _scaled(node: Node) -> tuple[Value, float] | None:
    """The operand and the factor, if a node only multiplies by a moderate positive constant."""
    if node.op not in (Binary("mul"), Binary("div")) or node.output.dtype != F32:
        return None
    divides = node.op == Binary("div")
    for x, other in [node.operands] if divides else [node.operands, node.operands[::-1]]:
        factor = _scalar(other)
        if factor is not None and 1 / _MOST_SCALE < factor < _MOST_SCALE and x.shape == node.output.shape:
            return x, 1 / factor if divides else factor
    return None


def _regroups_batch(node: Node) -> bool:
    if not isinstance(node.op, Reshape):
        return False
    x = node.operands[0]
    return x.dtype == F32 and x.rank >= 2 and x.shape[-2:] == node.output.shape[-2:]


def _transposes_matrices(node: Node) -> bool:
    rank = node.output.rank
    return node.op == Transpose((*range(rank - 2), rank - 1, rank - 2))


def _stack(shape: Shape, offset: dims.Dim, strides: Shape) -> Stack:
    batch = tuple(axis for axis in zip(shape[:-2], strides, strict=False) if axis[0] != 1)
    return Stack(offset, batch, *strides[-2:])


class _Operand(NamedTuple):
    """A stack of matrices that `parts` make from `source`."""

    source: Value
    stack: Stack
    scale: float
    parts: Sequence[Node]


def _stack_through(source: Value, views: Sequence[Node]) -> Stack | None:
    """Strides cannot describe axes that were merged across a gap, but a stack can if they only count matrices."""
    layout, shape = Layout.dense(source), source.shape
    for index, view in enumerate(views):
        if (following := layout_after(view, layout)) is None:
            if not all(_regroups_batch(node) or _transposes_matrices(node) for node in views[index:]):
                return None
            stack = _stack(shape, layout.offset, layout.strides)
            return stack.transposed() if sum(map(_transposes_matrices, views[index:])) % 2 else stack
        layout, shape = following, view.output.shape
    return _stack(shape, layout.offset, layout.strides)


def _operand(links: Links, value: Value, user: Node, batch: Shape, *, transposed: bool, by_rows: bool) -> _Operand:
    """Reads through as many views and scales as possible. `by_rows` prefers rows of consecutive elements."""
    shape = (*batch, *value.shape[-2:])
    broadcast = [_broadcast(value, shape)] if shape != value.shape else []
    candidates: list[_Operand] = []
    parts: list[Node] = []
    scale = 1.0
    while len(parts) < _MOST_STEPS:
        stack = _stack_through(value, [*(part for part in parts if isinstance(part.op, _VIEWS)), *broadcast])
        if stack is not None:
            candidates.append(_Operand(value, stack.transposed() if transposed else stack, scale, parts))
        node = links.producer(value)
        if node is None or not links.only_used_by(value, user):
            break
        if scaled := _scaled(node):
            value, scale = scaled[0], scale * scaled[1]
        elif isinstance(node.op, _VIEWS) and node.operands[0].dtype == F32:
            value = node.operands[0]
        else:
            break
        parts, user = [node, *parts], node
    return max(reversed(candidates), key=lambda operand: not by_rows or operand.stack.column_stride == 1)


def _broadcast(value: Value, shape: Shape) -> Node:
    return Node(Broadcast(shape), (value,), (Value(value.type.with_shape(shape)),))


class _Scores(NamedTuple):
    """The way from the first product, which begins `parts`, to the second."""

    parts: tuple[Node, ...] = ()
    scale: float = 1.0
    beta: float | None = None  # None between the softmax and the second product.
    masking: Masking | None = None
    mask: _Operand | None = None
    transposed: bool = False
    cap: float | None = None
    mask_rows: Dim = 1  # Of each matrix, in the shape in which the scores are masked.


def _maskings(node: Node) -> list[tuple[Value, Value, Masking]]:
    """Each way to read a node as scores and their mask."""
    if node.op == Binary("add"):
        return [(x, mask, Masking("add")) for x, mask in (node.operands, node.operands[::-1]) if x is not mask]
    if isinstance(node.op, Select):
        mask, chosen, otherwise = node.operands
        if (fill := _scalar(otherwise)) is not None:
            return [(chosen, mask, Masking("keep", fill))]
        if (fill := _scalar(chosen)) is not None:
            return [(otherwise, mask, Masking("replace", fill))]
    return []


def _trace_scores(links: Links, value: Value, user: Node, found: _Scores) -> _Scores | None:
    node = links.producer(value)
    if node is None or value.dtype != F32 or not links.only_used_by(value, user) or len(found.parts) > _MOST_STEPS:
        return None
    op, found = node.op, found._replace(parts=(node, *found.parts))
    steps: list[tuple[Value, _Scores]] = []
    if isinstance(op, Reshape):
        keeps_rows = (
            not found.transposed and node.operands[0].dtype == F32 and node.operands[0].shape[-1:] == value.shape[-1:]
        )
        steps = [(node.operands[0], found)] if _regroups_batch(node) or keeps_rows else []
    elif found.beta is None:
        steps = [(node.operands[0], found._replace(beta=op.beta))] if isinstance(op, Softmax) and op.beta > 0 else []
    elif isinstance(op, BatchMatMul):
        return found if all(operand.dtype == F32 for operand in node.operands) else None
    elif _transposes_matrices(node):
        regroups_rows = any(isinstance(part.op, Reshape) and not _regroups_batch(part) for part in found.parts)
        steps = [] if regroups_rows else [(node.operands[0], found._replace(transposed=not found.transposed))]
    elif op == Unary("tanh") and found.cap is None:
        steps = [(node.operands[0], found._replace(cap=found.scale, scale=1.0))]
    elif scaled := _scaled(node):
        steps = [(scaled[0], found._replace(scale=found.scale * scaled[1]))]
    elif found.masking is None and found.cap is None and not found.transposed and value.rank >= 2:
        for x, mask, masking in _maskings(node):
            stack = _stack_through(mask, [_broadcast(mask, value.shape)])
            if stack is not None and stack.column_stride != 0 and trimmed(x.shape) == trimmed(value.shape):
                # The scales met so far apply to the masked scores.
                masked = found._replace(scale=1.0, beta=found.beta * found.scale, masking=masking)
                steps.append((x, masked._replace(mask=_Operand(mask, stack, 1.0, ()), mask_rows=value.shape[-2])))
    return next(filter(None, (_trace_scores(links, x, node, state) for x, state in steps)), None)


@rewrite(BatchMatMul)
def fuse_attention(links: Links, node: Node) -> Node | None:
    op, (weights, values), result = node.op, node.operands, node.output
    assert isinstance(op, BatchMatMul)
    if op.transpose_left or values.dtype != F32 or weights.shape[:-2] != result.shape[:-2]:
        return None
    scores = _trace_scores(links, weights, node, _Scores())
    if scores is None or scores.beta is None:
        return None
    product = scores.parts[0]
    assert isinstance(product.op, BatchMatMul)
    sides = list(zip(product.operands, (product.op.transpose_left, not product.op.transpose_right), strict=True))
    (queries, by_query), (keys, by_key) = sides[::-1] if scores.transposed else sides
    batch, (count, value_depth) = product.output.shape[:-2], result.shape[-2:]
    operands = [
        _operand(links, queries, product, batch, transposed=by_query, by_rows=True),
        _operand(links, keys, product, batch, transposed=by_key, by_rows=False),
        _operand(links, values, node, result.shape[:-2], transposed=op.transpose_right, by_rows=False),
        *([scores.mask] if scores.mask else []),
    ]
    parts = list(dict.fromkeys([*(part for operand in operands for part in operand.parts), *scores.parts, node]))
    if any(operand.source is part.output for operand in operands for part in parts):
        return None
    stacks = [*(operand.stack for operand in operands), _stack(result.shape, 0, strides_of(result.shape))]
    # The rows of a product may be those of several heads that share their keys, and are masked apart.
    rows = scores.mask_rows if scores.mask else count
    group = count // rows if rows != 0 else 1
    if queries.shape[-1 if by_query else -2] != count or group * rows != count:
        return None
    for position, stack in enumerate(stacks):
        if not (scores.mask and position == 3):
            stacks[position] = stack.with_parts(group, 0 if position in (1, 2) else rows * stack.row_stride)
    attention = Attention(
        heads=dims.product(batch) * group,
        queries=rows,
        keys=weights.shape[-1],
        depth=queries.shape[-2 if by_query else -1],
        value_depth=value_depth,
        stacks=tuple(stacks),
        scale=scores.scale * math.prod(operand.scale for operand in operands[:2]),
        beta=scores.beta,
        value_scale=operands[2].scale,
        masking=scores.masking,
        cap=scores.cap,
    )
    return fuse(attention, [operand.source for operand in operands], parts)


@rewrite(Transpose)
def store_attention_transposed(links: Links, node: Node) -> Node | None:
    """The heads are put side by side as they are stored."""
    op, (x,), parts = node.op, node.operands, [node]
    assert isinstance(op, Transpose)
    while (producer := links.producer(parts[0].operands[0])) and links.only_used_by(producer.output, parts[0]):
        if isinstance(producer.op, Attention):
            if op.permutation[-1] != x.rank - 1 or not isinstance(producer.parts[-1].op, BatchMatMul):
                return None
            if x.shape[-2:] != (producer.op.queries, producer.op.value_depth):
                return None
            placed = dict(zip(op.permutation, strides_of(node.output.shape), strict=True))
            stack = _stack(x.shape, 0, tuple(placed[axis] for axis in range(x.rank)))
            attention = dataclasses.replace(producer.op, stacks=(*producer.op.stacks[:-1], stack))
            return fuse(attention, producer.inputs, [*producer.parts, *parts])
        if not isinstance(producer.op, Reshape) or producer.operands[0].dtype != F32:
            break
        parts.insert(0, producer)
    return None
