"""The rotation with which quantisers spread outliers over many channels."""

from __future__ import annotations

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.inference import Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import TensorType
from iree_core.dtypes import F32


@frozen
class Hadamard(Op):
    """The orthonormal Walsh-Hadamard transform, in Sylvester's order, of each `size` elements of the last axis."""

    kernel = "hadamard.rotate"
    size: int

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        s.require_dtype(x, F32)
        s.require(self.size > 0 and self.size.bit_count() == 1, "the size {} is no power of two", self.size)
        s.require(x.rank > 0, "the input must not be a scalar")
        s.require(dims.equal(x.shape[-1] % self.size, 0), "the size {} does not divide the rows of {}", self.size, x)
        return x
