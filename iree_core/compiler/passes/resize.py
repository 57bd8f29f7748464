"""Drops resizes that do nothing, and moves pointwise convolutions to before an enlargement, where pixels are fewer."""

from __future__ import annotations

import numpy as np

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.ops.contraction import Conv
from iree_core.compiler.ops.core import Reshape
from iree_core.compiler.ops.elementwise import Binary, Clamp
from iree_core.compiler.ops.movement import Concat
from iree_core.compiler.ops.resize import Resize, ResizeNearest
from iree_core.compiler.ops.window import UNBOUNDED, Window
from iree_core.compiler.passes.replacement import Replacement
from iree_core.compiler.passes.rewrite import Links, rewrite
from iree_core.dtypes import F32

_POINTWISE = Conv((Window(1), Window(1)))
_LEAST_ENLARGEMENT = 2
_LEAST_CHANNELS = 8  # With fewer, convolving a pixel is as cheap as resizing its results.


@rewrite(Resize)
def drop_resize_to_the_same_size(links: Links, node: Node) -> Node | None:
    op = node.op
    shifts = isinstance(op, Resize) and op.align_corners and op.half_pixel_centers
    if shifts or node.operands[0].shape != node.output.shape:
        return None
    return Node(Reshape(node.output.shape), node.inputs, node.outputs)


@rewrite(Conv)
def convolve_before_enlarging(links: Links, node: Node) -> list[Node] | None:
    """conv(resize(x)) -> resize(conv(x)). Blending commutes with what is affine, and copying with anything."""
    x, weights = node.operands[:2]
    resize = _enlargement(links, x, node)
    if resize is None or not isinstance(node.op, Conv) or node.op.windows != _POINTWISE.windows:
        return None
    (source,), copies = resize.operands, isinstance(resize.op, ResizeNearest)
    if (x.dtype == F32) != (weights.dtype == F32) or source.type.quant != x.type.quant:
        return None
    if x.dtype != F32 and not (copies and node.output.dtype == x.dtype):
        return None
    new = Replacement(node)
    convolved = new.add(node.op if copies else _POINTWISE, source, *node.inputs[1:], element=node.output.type.element)
    enlarged = new.add(resize.op, convolved, origins=resize.origins)
    if copies or node.op.bounds == UNBOUNDED:
        return new.ending_with(enlarged)
    return new.ending_in(Clamp(node.op.bounds), enlarged)


@rewrite(Conv)
def split_off_enlarged_channels(links: Links, node: Node) -> list[Node] | None:
    """conv(concat(resize(x), y)) -> resize(conv(x)) + conv(y), in float."""
    joined, weights, bias = node.inputs
    concat = links.producer(joined)
    if (
        concat is None
        or concat.op != Concat(3)
        or len(concat.operands) < 2
        or not links.only_used_by(concat.output, node)
    ):
        return None
    if not isinstance(node.op, Conv) or node.op.windows != _POINTWISE.windows or weights is None:
        return None
    widths = [piece.shape[-1] for piece in concat.operands]
    if weights.constant is None or weights.dtype != F32 or not dims.is_static(*widths):
        return None
    enlargements = ((index, _enlargement(links, piece, concat)) for index, piece in enumerate(concat.operands))
    index, resize = next((pair for pair in enlargements if pair[1]), (0, None))
    if resize is None or weights.shape[-1] != sum(widths) or 0 in widths:
        return None

    new, (source,) = Replacement(node), resize.operands
    blocks = np.split(weights.constant, np.cumsum(list(map(dims.estimate, widths[:-1]))), axis=-1)
    enlarged = new.add(_POINTWISE, source, Value.of(blocks.pop(index).copy()), None)
    if source.shape[1:3] != (1, 1):  # The addition broadcasts a single pixel.
        enlarged = new.add(resize.op, enlarged, origins=resize.origins)
    rest, *others = concat.operands[:index] + concat.operands[index + 1 :]
    rest_weights = Value.of(np.concatenate(blocks, axis=-1))
    if others:
        rest = new.add(concat.op, rest, *others, origins=concat.origins)
    rest = new.reshape(rest, (*concat.output.shape[:-1], rest.shape[-1]))  # With the extents that are known best.
    convolved = new.add(_POINTWISE, rest, rest_weights, bias)
    return new.ending_in(Binary("add", node.op.bounds), convolved, enlarged)


def _enlargement(links: Links, value: Value, user: Node) -> Node | None:
    """The resize that makes `value` for `user` alone, if it multiplies the pixels enough to be worth moving."""
    resize = links.producer(value)
    if resize is None or not isinstance(resize.op, Resize) or not links.only_used_by(value, user):
        return None
    grows = dims.estimate(value.size) >= _LEAST_ENLARGEMENT * dims.estimate(resize.operands[0].size)
    return resize if grows and dims.estimate(value.shape[-1]) >= _LEAST_CHANNELS else None
