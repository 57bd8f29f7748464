"""Values that are other values walked with strides, so that a copy can read through them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim, Shape
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.ops.core import Reshape
from iree_core.compiler.ops.movement import Broadcast, Slice, Transpose
from iree_core.tuples import NamedTuple


class Layout(NamedTuple):
    """Where the elements of some value lie in `source`."""

    source: Value
    offset: Dim
    strides: Shape

    @staticmethod
    def dense(value: Value) -> Layout:
        return Layout(value, 0, strides_of(value.shape))

    def reshaped(self, old: Shape, new: Shape) -> Layout | None:
        regrouped = _regrouped(old, self.strides, new)
        return None if regrouped is None else self._replace(strides=regrouped)


def strides_of(shape: Sequence[Dim]) -> Shape:
    return tuple(dims.product(shape[axis + 1 :]) for axis in range(len(shape)))


def dot(position: Iterable[Dim], strides: Iterable[Dim]) -> Dim:
    return dims.total(index * stride for index, stride in zip(position, strides, strict=True))


def layout_after(node: Node, operand: Layout) -> Layout | None:
    """The layout of a node's result, given that of its operand. None if strides cannot describe it."""
    (source, offset, strides), x, result = operand, node.operands[0], node.output
    match node.op:
        case Transpose(permutation):
            return Layout(source, offset, tuple(strides[axis] for axis in permutation))
        case Slice(starts, _, steps):
            stepped = tuple(stride * step for stride, step in zip(strides, steps, strict=True))
            return Layout(source, offset + dot(starts, strides), stepped)
        case Broadcast(shape):
            new = len(shape) - x.rank
            axes = zip(x.shape, shape[new:], strides, strict=True)
            kept = (stride if given == wanted else stride * dims.less(1, given) for given, wanted, stride in axes)
            return Layout(source, offset, (*[0] * new, *kept))
        case Reshape(shape) if x.dtype == result.dtype:
            return operand.reshaped(x.shape, shape)
    return None


def layouts_after(views: Iterable[Node]) -> dict[Value, Layout] | None:
    """The layouts of the results of `views`, which are in execution order, in the values that none of them makes."""
    layouts: dict[Value, Layout] = {}
    for view in views:
        x = view.operands[0]
        if (layout := layout_after(view, layouts.get(x) or Layout.dense(x))) is None:
            return None
        layouts[view.output] = layout
    return layouts


def strides_before(op: Transpose, result: Shape) -> Shape:
    """How far each axis of the operand moves in the result."""
    return tuple(stride for _, stride in sorted(zip(op.permutation, strides_of(result), strict=True)))


def woven_axes(old: Shape, strides: Shape, new: Shape) -> list[list[tuple[Dim, Dim]]] | None:
    """For each axis of a new shape, the extents and strides of the one or two old axes that it is made of.

    The inner one of two is static.
    """
    rest = [(extent, stride) for extent, stride in zip(old, strides, strict=True) if extent != 1]
    axes: list[list[tuple[Dim, Dim]]] = []
    for extent in new:
        counts = (count for count in range(3) if dims.product(size for size, _ in rest[:count]) == extent)
        if (count := next(counts, None)) is None or (count == 2 and not isinstance(rest[1][0], int)):
            return None
        axes.append(rest[:count] or [(1, 0)])
        del rest[:count]
    return None if rest else axes


def _regrouped(old: Shape, strides: Shape, new: Shape) -> Shape | None:
    """The strides under another shape, whose axes must not straddle a gap."""
    runs: list[tuple[Dim, Dim]] = []  # The extent and the stride of each evenly spaced group of axes.
    for extent, stride in zip(old, strides, strict=True):
        if runs and runs[-1][1] == extent * stride:
            runs[-1] = (runs[-1][0] * extent, stride)
        elif extent != 1:
            runs.append((extent, stride))
    regrouped: list[Dim] = []
    covered: Dim = 1
    for extent in reversed(new):
        if extent != 1 and not runs:
            return None
        regrouped.append(0 if extent == 1 else runs[-1][1] * covered)
        covered *= extent
        if runs and covered == runs[-1][0]:
            runs.pop()
            covered = 1
    return None if runs else tuple(reversed(regrouped))
