"""Random numbers. They are a pure function of a key and a counter."""

from __future__ import annotations

from typing import Any

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Shape
from iree_core.compiler.ir.inference import Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import TensorType
from iree_core.dtypes import F16, F32, F64, I32, I64, U32, U64

_RESULT_TYPES = {
    **dict.fromkeys(("normal", "truncated_normal", "uniform"), (F16, F32, F64)),
    **dict.fromkeys(("bits", "threefry_bits", "wrapping_bits"), (I32, I64, U32, U64)),
    **dict.fromkeys(("classes", "integers", "permutation"), (I32, I64)),
}


@frozen
class Draw(Op):
    """`distribution` names a kernel of `vmla.kernels.philox`, which may take the ends of a range or logits too."""

    distribution: str
    shape: Shape

    @property
    def kernel(self) -> str:  # type: ignore[override]
        return f"philox.{self.distribution}"

    def attributes(self) -> dict[str, Any]:
        return {}

    def infer(self, s: Inference, key: TensorType, counter: TensorType, *details: TensorType) -> TensorType:
        result = s.result(self.shape)
        s.require_dtype(result, *_RESULT_TYPES[self.distribution], role="output")
        s.require((key, counter) == (TensorType(U64, (1,)), TensorType(U64, (2,))), "no key and counter are given")
        if self.distribution == "classes":
            s.require_rank(details[0], 2, role="tensor of logits")
            s.require(dims.less(0, details[0].shape[1]), "the logits {} have no classes", details[0])
        for limit in details if self.distribution == "integers" else ():
            s.require_dtype(limit, result.dtype, role="end of the range")
        return result
