"""Recovers dilated convolutions, which TensorFlow writes as space-to-batch, convolution, batch-to-space."""

from __future__ import annotations

import dataclasses

from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.ops.contraction import Conv, DepthwiseConv
from iree_core.compiler.ops.core import Reshape
from iree_core.compiler.ops.movement import Transpose
from iree_core.compiler.passes.replacement import Replacement
from iree_core.compiler.passes.rewrite import Links, Stage, rewrite

# Between [batch, rows, row phases, columns, column phases, depth] and [row phases, column phases, batch, ...].
_TO_PHASES = Transpose((2, 4, 0, 1, 3, 5))
_FROM_PHASES = Transpose((2, 3, 0, 4, 1, 5))


def _behind_reshape(links: Links, value: Value) -> Node | None:
    reshape = links.producer(value)
    if reshape is None or not isinstance(reshape.op, Reshape) or reshape.operands[0].type.element != value.type.element:
        return None
    return links.producer(reshape.operands[0])


@rewrite(Stage.SIMPLIFY, Transpose)
def dilate_convolution(links: Links, node: Node) -> list[Node] | None:
    conv = _behind_reshape(links, node.operands[0]) if node.op == _FROM_PHASES else None
    if conv is None or not isinstance(conv.op, Conv | DepthwiseConv) or len(conv.op.windows) != 2:
        return None
    phases, weights = conv.operands[:2]
    split = _behind_reshape(links, phases)
    # A dynamic-range convolution quantises each phase on its own.
    if split is None or split.op != _TO_PHASES or (phases.dtype.kind == "f") != (weights.dtype.kind == "f"):
        return None
    (image,) = split.operands
    batch, rows, down, columns, across, depth = image.shape
    if not isinstance(down, int) or not isinstance(across, int) or any(w.stride != 1 for w in conv.op.windows):
        return None
    _, new_rows, new_columns, channels = conv.output.shape
    is_paired = node.operands[0].shape == (down, across, batch, new_rows, new_columns, channels)
    if not is_paired or phases.shape[1:] != (rows, columns, depth) or image.type.element != phases.type.element:
        return None
    windows = tuple(
        window._replace(dilation=window.dilation * block, before=window.before * block, after=window.after * block)
        for window, block in zip(conv.op.windows, (down, across), strict=True)
    )
    new = Replacement(node)
    x = new.reshape(image, (batch, rows * down, columns * across, depth))
    result = conv.output.type.with_shape((batch, new_rows * down, new_columns * across, channels))
    dilated = new.add(dataclasses.replace(conv.op, windows=windows), (x, *conv.inputs[1:]), result, conv.origins)
    return new.ending_with(dilated)
