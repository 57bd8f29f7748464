"""The geometry that convolutions and pools share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeAlias

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim, Shape
from iree_core.compiler.ir.inference import Checker
from iree_core.compiler.ir.types import TensorType
from iree_core.tuples import NamedTuple

Bounds: TypeAlias = tuple[float, float]
"""A fused activation: the real values that results are clamped to."""

UNBOUNDED: Bounds = (-math.inf, math.inf)

_MAX_REACH = 2**31 - 1


class Window(NamedTuple):
    """A filter along one axis. Tap `t` of output `i` reads input `i * stride + t * dilation - before`."""

    size: int
    stride: int = 1
    dilation: int = 1
    before: Dim = 0
    after: Dim = 0

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def is_padded(self) -> bool:
        return self.before != 0 or self.after != 0

    def outputs(self, extent: Dim) -> Dim:
        return dims.maximum((extent + self.before + self.after - self.span) // self.stride + 1, 0)

    def padded_as_same(self, extent: Dim) -> Window:
        """With the padding that gives one output for every `stride` inputs. An odd one goes after."""
        reach = (dims.ceil_div(extent, self.stride) - 1) * self.stride + self.span
        total = dims.maximum(reach - extent, 0) if self.span > 1 else 0
        return self._replace(before=total // 2, after=total - total // 2)

    def check(self, s: Checker) -> None:
        s.require(self.size > 0, "the filter size must be positive, but is {}", self.size)
        s.require(self.stride > 0, "the stride must be positive, but is {}", self.stride)
        s.require(self.dilation > 0, "the dilation must be positive, but is {}", self.dilation)
        s.require(self.span <= _MAX_REACH, "the dilated filter size {} is too large", self.span)


def windowed_extents(s: Checker, x: TensorType, windows: Sequence[Window]) -> Shape:
    """The result's extents along the axes of `x` between its batch and its channels."""
    s.require_rank(x, len(windows) + 2)
    for window in windows:
        window.check(s)
        for padding in (window.before, window.after):
            s.require(dims.at_most(0, padding), "the padding {} is negative", padding)
    return tuple(window.outputs(extent) for window, extent in zip(windows, x.shape[1:-1], strict=True))
