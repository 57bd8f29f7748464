"""Lets elementwise work read through slices and transposes, and write into a concatenation.

That makes a rotary embedding, or the halves of a gated unit, without any copy.
"""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Shape
from iree_core.compiler.ir.graph import Graph, Node, Value
from iree_core.compiler.ops.core import Reshape
from iree_core.compiler.ops.elementwise import Elementwise
from iree_core.compiler.ops.fused import Chain, StridedChains, operand_shapes
from iree_core.compiler.ops.layouts import layouts_after, strides_of
from iree_core.compiler.ops.movement import Concat, FusedCopy, Slice, Transpose
from iree_core.compiler.passes.rewrite import Links, fuse, rewrite
from iree_core.compiler.target_rules.fuse_elementwise import is_fusable

_MOST_VIEWS = 12
_MOST_CHAINS = 4
_SHORTEST_ROW_BYTES = 64  # Copies move shorter rows faster, as they take several at once.


@rewrite(Concat)
def compute_into_concat(links: Links, node: Node) -> Node | None:
    assert isinstance(node.op, Concat)
    chains = list(dict.fromkeys(filter(None, map(links.producer, node.operands))))
    if not len(chains) == len(node.operands) <= _MOST_CHAINS or dims.product(node.output.shape[: node.op.axis]) == 1:
        return None
    if not all(_can_stride(chain) and links.only_used_by(chain.output, node) for chain in chains):
        return None
    return _fused([*_views_behind(links, chains), *chains, node])


@rewrite(Elementwise, Chain)
def compute_through_views(links: Links, node: Node) -> Node | None:
    views = _views_behind(links, [node]) if _can_stride(node) else []
    return _fused([*views, node]) if views else None


def _fused(parts: list[Node]) -> Node:
    return fuse(StridedChains(), Graph(nodes=parts).captures(), parts)


def _can_stride(node: Node) -> bool:
    return is_fusable(node) and _has_long_rows(node.output, node.output.shape)


def _has_long_rows(value: Value, shape: Shape) -> bool:
    return bool(shape) and isinstance(shape[-1], int) and shape[-1] * value.dtype.itemsize >= _SHORTEST_ROW_BYTES


def _views_behind(links: Links, chains: Sequence[Node]) -> list[Node]:
    """The views, in order, that only `chains` need and can read through. None, if that would save no copy."""
    views: list[Node] = []
    readers, pending = list(chains), [value for chain in chains for value in chain.operands]
    while pending and len(views) < _MOST_VIEWS:
        value = pending.pop(0)
        node = links.producer(value)
        if node is None or node in readers or not links.only_used_by(value, *readers):
            continue
        steps = node.parts if isinstance(node.op, FusedCopy) else (node,)
        if all(isinstance(step.op, Slice | Transpose | Reshape) for step in steps) and _keeps_rows(
            [*steps, *views], chains
        ):
            views[:0] = steps
            readers.append(node)
            pending.append(steps[0].operands[0])
    layouts = layouts_after(views) or {}
    return [] if all(_is_dense(value.shape, layout.strides) for value, layout in layouts.items()) else views


def _keeps_rows(views: Sequence[Node], chains: Sequence[Node]) -> bool:
    """Whether strides describe all operands, with the elements of each row consecutive."""
    if (layouts := layouts_after(views)) is None:
        return False
    for chain in chains:
        for value, shape in operand_shapes(chain).items():
            if value in layouts:
                layout = layouts[value].reshaped(value.shape, shape)
                if layout is None or not _has_long_rows(value, shape) or layout.strides[-1] != 1:
                    return False
    return True


def _is_dense(shape: Shape, strides: Shape) -> bool:
    return all(
        extent == 1 or own == dense for extent, own, dense in zip(shape, strides, strides_of(shape), strict=True)
    )
