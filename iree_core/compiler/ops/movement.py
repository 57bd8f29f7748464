"""Operators that rearrange elements, at positions that the shapes alone decide."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim, Shape
from iree_core.compiler.ir.inference import Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import TensorType
from iree_core.dtypes import RESOURCE, Array, dtype_name
from iree_core.vmla.kernels.movement import strided_window

Paddings = tuple[tuple[Dim, Dim], ...]


def moved(s: Inference, shape: Sequence[Dim], *sources: TensorType) -> TensorType:
    """The type of a result that is made of the elements of `sources`."""
    result = s.result(shape)
    s.require(result.dtype != RESOURCE, "resources cannot be rearranged")
    for source in sources:
        s.require(
            source.dtype == result.dtype, "{} differs from the result's type {}", source, dtype_name(result.dtype)
        )
    return result


@frozen
class Transpose(Op):
    """Axis `i` of the result is axis `permutation[i]` of the operand."""

    kernel = "movement.transpose"
    permutation: tuple[int, ...]

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        is_valid = sorted(self.permutation) == list(range(x.rank))
        s.require(is_valid, "{} is no permutation of the axes of {}", self.permutation, x)
        return moved(s, [x.shape[axis] for axis in self.permutation], x)

    def fold_symbolic(self, results: Sequence[TensorType], x: Array) -> Sequence[Array]:
        return [x.transpose(self.permutation)]


@frozen
class DynamicTranspose(Op):
    """A transpose whose permutation is only known at run time."""

    kernel = "movement.transpose"
    permutation: tuple[Dim, ...]

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        problem = ("{} is no permutation of the axes of {}", self.permutation, x)
        s.require(len(self.permutation) == x.rank, *problem)
        for axis in range(x.rank):
            s.require(dims.any_of(*(dims.equal(source, axis) for source in self.permutation)), *problem)
        return moved(s, [dims.pick(x.shape, source) for source in self.permutation], x)


@frozen
class Slice(Op):
    """Along each axis, `size` elements that lie `step` apart from `start` on. Negative steps reverse."""

    kernel = "movement.strided_slice"
    starts: Shape
    sizes: Shape
    steps: Shape

    @staticmethod
    def box(starts: Sequence[Dim], sizes: Sequence[Dim]) -> Slice:
        return Slice(tuple(starts), tuple(sizes), (1,) * len(sizes))

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        problem = ("Invalid begin and size: cannot take {} at {} from {}", self.sizes, self.starts, x)
        s.require(len(self.starts) == len(self.sizes) == len(self.steps) == x.rank, *problem)
        for extent, start, size, step in zip(x.shape, self.starts, self.sizes, self.steps, strict=True):
            if (start, size, step) == (0, extent, 1):
                continue
            s.require(dims.at_most(0, size), *problem)
            ends = (start, start + (size - 1) * step)
            inside = dims.all_of(*(dims.all_of(dims.at_most(0, end), dims.less(end, extent)) for end in ends))
            s.require(dims.any_of(inside, dims.equal(size, 0)), *problem)
        return moved(s, self.sizes, x)

    def fold_symbolic(self, results: Sequence[TensorType], x: Array) -> Sequence[Array] | None:
        if not dims.is_static(*self.starts, *self.steps):
            return None
        starts, sizes, steps = (list(map(dims.estimate, field)) for field in (self.starts, self.sizes, self.steps))
        return [strided_window(x, starts, sizes, steps)]


@frozen
class Concat(Op):
    """Joins stored values: the operands' quantisation is ignored."""

    kernel = "movement.concatenate"
    axis: int

    def infer(self, s: Inference, *parts: TensorType) -> TensorType:
        s.require(bool(parts), "there is nothing to concatenate")
        axis, first = self.axis, parts[0]
        s.require(0 <= axis < first.rank, "axis {} is out of range for {}", axis, first)
        others = first.shape[:axis] + first.shape[axis + 1 :]
        for part in parts[1:]:
            problem = ("cannot join {} and {} along axis {}", first, part, axis)
            s.require(part.rank == first.rank, *problem)
            others = s.same_shape(others, part.shape[:axis] + part.shape[axis + 1 :], *problem)
        length = dims.total(part.shape[axis] for part in parts)
        return moved(s, (*others[:axis], length, *others[axis:]), *parts)

    def fold_symbolic(self, results: Sequence[TensorType], *parts: Array) -> Sequence[Array]:
        return [np.concatenate(parts, self.axis)]


@frozen
class Pad(Op):
    """Adds (before, after) elements along each axis. The second operand is their value, a scalar."""

    kernel = "movement.pad"
    paddings: Paddings

    def infer(self, s: Inference, x: TensorType, value: TensorType) -> TensorType:
        s.require_rank(value, 0, role="padding value")
        return moved(s, _padded_shape(s, x, self.paddings), x, value)

    def fold_symbolic(self, results: Sequence[TensorType], x: Array, value: Array) -> Sequence[Array] | None:
        if not dims.is_static(*(before for before, _ in self.paddings)):
            return None
        padded = np.full(results[0].static_shape, value.item(), object)
        starts = [dims.estimate(before) for before, _ in self.paddings]
        strided_window(padded, starts, x.shape, [1] * x.ndim)[...] = x
        return [padded]


@frozen
class MirrorPad(Op):
    """Pads with a mirror image, which includes the edge itself if `symmetric`."""

    kernel = "movement.mirror_pad"
    paddings: Paddings
    symmetric: bool

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        shape = _padded_shape(s, x, self.paddings)
        for extent, pair in zip(x.shape, self.paddings, strict=True):
            for amount in pair:
                fits = dims.any_of(dims.at_most(amount, extent - (not self.symmetric)), dims.equal(amount, 0))
                s.require(fits, "{} is too small to be mirrored by {}", x, self.paddings)
        return moved(s, shape, x)


def _padded_shape(s: Inference, x: TensorType, paddings: Paddings) -> list[Dim]:
    s.require(len(paddings) == x.rank, "the paddings {} do not match the rank of {}", paddings, x)
    for pair in paddings:
        s.require(dims.at_most(0, dims.minimum(*pair)), "the paddings {} must not be negative", paddings)
    return [extent + before + after for extent, (before, after) in zip(x.shape, paddings, strict=True)]


@frozen
class Broadcast(Op):
    """Repeats the operand along its axes of extent 1, and along new leading ones."""

    kernel = "movement.broadcast"
    shape: Shape

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        problem = ("cannot broadcast {} to {}", x, self.shape)
        s.require(x.rank <= len(self.shape), *problem)
        for given, wanted in zip(reversed(x.shape), reversed(self.shape), strict=False):
            s.require(dims.any_of(dims.equal(given, 1), dims.equal(given, wanted)), *problem)
        return moved(s, self.shape, x)

    def fold_symbolic(self, results: Sequence[TensorType], x: Array) -> Sequence[Array]:
        return [np.broadcast_to(x, results[0].static_shape)]


@frozen
class FusedCopy(Op):
    """The last of the node's parts, reading through the others: slices, transposes, broadcasts and reshapes."""


@frozen
class WovenCrop(Op):
    """Its parts are views, a reshape that joins pairs of their axes, and a slice without steps."""


@frozen
class UnwovenPad(Op):
    """Its parts are a pad, a reshape that splits some axes in two, and a transpose."""
