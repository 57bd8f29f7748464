"""Resampling of images, laid out as [batch, height, width, channels]."""

from __future__ import annotations

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.inference import Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import TensorType


@frozen
class Resize(Op):
    """Stored values are resampled as they are, whatever the scales of the input and the result."""

    size: tuple[Dim, Dim]
    align_corners: bool
    half_pixel_centers: bool

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        s.require_rank(x, 4)
        result = s.result((x.shape[0], *self.size, x.shape[3]))
        s.require_dtype(result, x.dtype, role="output")
        for source, target in zip(x.shape[1:3], self.size, strict=True):
            s.require(dims.at_most(dims.minimum(target, 1), source), "cannot resize the empty {} to {}", x, self.size)
        return result


@frozen
class ResizeNearest(Resize):
    kernel = "resize.nearest"


@frozen
class ResizeBilinear(Resize):
    kernel = "resize.bilinear"

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        both = self.align_corners and self.half_pixel_centers
        s.require(not both, "if half_pixel_centers is true, align_corners must be false")
        for extent in self.size:
            s.require(dims.less(0, extent), "the size {} is not positive", self.size)
        return super().infer(s, x)
