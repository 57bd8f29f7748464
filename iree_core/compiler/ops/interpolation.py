"""Reads images between their pixels."""

from __future__ import annotations

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir.inference import Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import TensorType
from iree_core.dtypes import F32, I32


@frozen
class Interpolate(Op):
    """Gives [places, channels], bilinearly, from images [batch, height, width, channels].

    Each place has the number of its image, a row and a column. The last operand is a scalar, which a place gets that
    lies beyond the centres of the outer pixels. If it `fades`, that is blended in over the width of one more pixel.
    """

    kernel = "interpolation.bilinear"
    fades: bool

    def infer(
        self, s: Inference, images: TensorType, numbers: TensorType, y: TensorType, x: TensorType, fill: TensorType
    ) -> TensorType:
        s.require_rank(images, 4)
        s.require_rank(numbers, 1)
        s.require_dtype(numbers, I32)
        for operand, shape in ((images, images.shape), (y, numbers.shape), (x, numbers.shape), (fill, ())):
            s.require_dtype(operand, F32)
            s.same_shape(operand.shape, shape, "{} does not have the shape {}", operand, shape)
        return TensorType(F32, (*numbers.shape, images.shape[3]))
