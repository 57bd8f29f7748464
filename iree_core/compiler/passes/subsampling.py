"""Leaves out the pixels that only strided 1x1 convolutions would pass over, as between the stages of a ResNet."""

from __future__ import annotations

import dataclasses

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Shape
from iree_core.compiler.ir.graph import Graph, Node, Value
from iree_core.compiler.ops.contraction import Conv
from iree_core.compiler.ops.elementwise import Elementwise
from iree_core.compiler.ops.failures import failure_of
from iree_core.compiler.ops.fused import trimmed
from iree_core.compiler.ops.movement import Slice
from iree_core.compiler.ops.window import Window
from iree_core.compiler.passes.replacement import Replacement
from iree_core.compiler.passes.rewrite import Links, rewrite


def _every(x: Value, steps: Shape) -> Slice:
    return Slice((0,) * x.rank, tuple(map(dims.ceil_div, x.shape, steps)), steps)


def _is_local(node: Node) -> bool:
    """Whether it is a convolution whose results depend on their windows alone. A dynamic range spans the image."""
    if not isinstance(node.op, Conv) or node.output.rank != 4:
        return False
    x, weights = node.operands[:2]
    return (x.dtype.kind == "f") == (weights.dtype.kind == "f")


def _pixels_read(node: Node, x: Value) -> Slice | None:
    """Those of `x`, if they are evenly spaced and not all."""
    op = node.op
    if isinstance(op, Slice):
        is_spatial = x.rank == 4 and op.steps[0] == op.steps[3] == 1 and set(op.steps) != {1}
        are_forward = all(isinstance(step, int) and step > 0 for step in op.steps)
        return op if is_spatial and are_forward and op == _every(x, op.steps) else None
    if not isinstance(op, Conv) or not _is_local(node) or x in node.inputs[1:]:
        return None
    if any(window.size != 1 or window.is_padded for window in op.windows):
        return None
    steps = (1, *(window.stride for window in op.windows), 1)
    return _every(x, steps) if set(steps) != {1} else None


def _can_leave_pixels_out(node: Node | None) -> bool:
    if node is None or not isinstance(node.op, Elementwise):
        return node is not None and _is_local(node)
    if failure_of(node) or any(
        value.type.quant and value.type.quant.per_channel for value in (*node.operands, node.output)
    ):
        return False
    return all(x.shape == node.output.shape or len(trimmed(x.shape)) <= 1 for x in node.operands)


def _subsampled(new: Replacement, x: Value, steps: Shape, like: Value) -> Value:
    found = new.add(_every(x, steps), x)
    found.usual_shape = like.usual_shape[:3] + x.usual_shape[3:]
    return found


@rewrite(Conv)
def subsample_ahead_of_convolution(links: Links, node: Node) -> list[Node] | None:
    """conv(x, stride) -> conv(slice(x)), if no user of `x` needs other pixels. They all share one slice."""
    op, x = node.op, node.operands[0]
    assert isinstance(op, Conv)
    if (pixels := _pixels_read(node, x)) is None or not _can_leave_pixels_out(links.producer(x)):
        return None
    users = links.users(x)
    if not links.only_used_by(x, *users) or any(_pixels_read(user, x) != pixels for user in users):
        return None
    new = Replacement(node)
    # The graph's own slices may come later. One that this rule has made in this sweep does not.
    earlier = (user.output for user in users if isinstance(user.op, Slice) and user not in links.survey(_nodes))
    source = next(earlier, None) or _subsampled(new, x, pixels.steps, node.output)
    return new.ending_in(dataclasses.replace(op, windows=(Window(1),) * 2), source, *node.inputs[1:])


def _nodes(graph: Graph) -> set[Node]:
    return set(graph.nodes)


@rewrite(Slice)
def subsample_ahead_of_producer(links: Links, node: Node) -> list[Node] | None:
    """slice(f(x)) -> f(slice(x)), and slice(conv(x)) -> a conv(x) with longer strides."""
    (whole,), new = node.operands, Replacement(node)
    source, pixels = links.producer(whole), _pixels_read(node, whole)
    if pixels is None or source is None or not links.only_used_by(whole, node) or not _can_leave_pixels_out(source):
        return None
    if whole.type.element != node.output.type.element:
        return None
    op, inputs = source.op, source.inputs
    if isinstance(op, Conv):
        windows = (
            w._replace(stride=w.stride * dims.estimate(step))
            for w, step in zip(op.windows, pixels.steps[1:], strict=False)
        )
        op = dataclasses.replace(op, windows=tuple(windows))
    else:
        images = [x for x in dict.fromkeys(source.operands) if x.shape == whole.shape]
        smaller = {x: _subsampled(new, x, pixels.steps, node.output) for x in images}
        inputs = tuple(x and smaller.get(x, x) for x in inputs)
    return new.ending_with(new.add(op, *inputs, element=whole.type.element, origins=source.origins))
