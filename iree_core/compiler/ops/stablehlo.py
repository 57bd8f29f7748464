"""StableHLO's general forms of window reduction, gather and scatter."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Shape
from iree_core.compiler.ir.inference import Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import TensorType
from iree_core.compiler.ops.movement import moved
from iree_core.dtypes import I32, I64


def _check_steps(s: Inference, steps: Shape, x: TensorType, role: str) -> None:
    is_valid = len(steps) == x.rank and dims.all_of(*(dims.at_most(1, step) for step in steps))
    s.require(is_valid, "the {} are {}, expected a positive one for each axis of {}", role, steps, x)


def _check_axes(s: Inference, axes: Sequence[int], rank: int, role: str) -> None:
    s.require(len(set(axes) & set(range(rank))) == len(axes), "the {} {} are not axes of rank {}", role, axes, rank)


def _batch_shape(s: Inference, indices: TensorType, indexed_axes: Sequence[int], x: TensorType) -> Shape:
    """The shape of `indices` without the last axis, which holds one start for each indexed axis."""
    s.require_dtype(indices, I32, I64, role="indices")
    _check_axes(s, indexed_axes, x.rank, "indexed axes")
    s.same_shape(indices.shape[-1:], (len(indexed_axes),), "the indices {} do not match {}", indices, indexed_axes)
    return indices.shape[:-1]


@frozen
class ReduceWindow(Op):
    """Combines the scalar second operand with the elements of each window that lies wholly within the first."""

    kernel = "stablehlo.reduce_window"
    combine: str
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]

    def infer(self, s: Inference, x: TensorType, initial: TensorType) -> TensorType:
        _check_steps(s, self.sizes, x, "window sizes")
        _check_steps(s, self.strides, x, "window strides")
        _check_steps(s, self.dilations, x, "window dilations")
        s.require_rank(initial, 0, role="initial value")
        shape = [
            dims.maximum((extent - (size - 1) * dilation - 1) // stride + 1, 0)
            for extent, size, stride, dilation in zip(x.shape, self.sizes, self.strides, self.dilations, strict=True)
        ]
        return moved(s, shape, x, initial)


@frozen
class GatherWindows(Op):
    """A window of `sizes` for each row of starts, which are clamped so that it fits. The batch axes come first."""

    kernel = "stablehlo.gather_windows"
    indexed_axes: tuple[int, ...]
    sizes: tuple[int, ...]

    def infer(self, s: Inference, x: TensorType, indices: TensorType) -> TensorType:
        problem = ("slices of {} do not fit {}", self.sizes, x)
        s.require(len(self.sizes) == x.rank, *problem)
        for size, extent in zip(self.sizes, x.shape, strict=True):
            s.require(dims.at_most(size, extent), *problem)
        return moved(s, _batch_shape(s, indices, self.indexed_axes, x) + self.sizes, x)


@frozen
class ScatterWindows(Op):
    """Combines a window of updates with the operand for each row of starts. Elements that fall outside are dropped.

    `window_axes` of the updates run along the operand's axes other than `inserted_axes`; the rest are batch axes.
    """

    kernel = "stablehlo.scatter_windows"
    combine: str
    indexed_axes: tuple[int, ...]
    window_axes: tuple[int, ...]
    inserted_axes: tuple[int, ...]

    def infer(self, s: Inference, x: TensorType, indices: TensorType, updates: TensorType) -> TensorType:
        _check_axes(s, self.window_axes, updates.rank, "window axes")
        _check_axes(s, self.inserted_axes, x.rank, "inserted axes")
        problem = ("the window axes {} and inserted axes {} do not make {}", self.window_axes, self.inserted_axes, x)
        s.require(len(self.window_axes) + len(self.inserted_axes) == x.rank, *problem)
        batch = tuple(extent for axis, extent in enumerate(updates.shape) if axis not in self.window_axes)
        wanted = _batch_shape(s, indices, self.indexed_axes, x)
        s.same_shape(batch, wanted, "the updates {} do not match the indices {}", updates, indices)
        return moved(s, x.shape, x, updates)
