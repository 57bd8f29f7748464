"""The matrix products of a mixture of experts."""

from __future__ import annotations

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.inference import Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import TensorType
from iree_core.dtypes import F32, I8, I32


@frozen
class ExpertProduct(Op):
    """Rows [row, depth] meet the matrices that `experts` [route] name among weights [column, expert, depth].

    Each row has `routes_per_row` consecutive routes, and the result is [route, column]. Integer weights, which may come
    as `NIBBLES`, stand for floats: their scales are [column, expert, block].
    """

    kernel = "experts.product"
    routes_per_row: int

    def infer(
        self, s: Inference, x: TensorType, experts: TensorType, weights: TensorType, scales: TensorType | None
    ) -> TensorType:
        weights = weights.unpacked
        s.require_dtype(x, F32)
        s.require_dtype(experts, I32, role="tensor of expert indices")
        s.require_dtype(weights, F32 if scales is None else I8, role="tensor of weights")
        s.require_rank(weights, 3, role="tensor of weights")
        s.require_rank(x, 2)
        s.same(x.shape[1], weights.shape[2], "the input {} and the weights {} differ in depth", x, weights)
        routes = x.shape[0] * self.routes_per_row
        s.same_shape(experts.shape, (routes,), "the expert indices are {}, expected {}", experts, routes)
        if scales is not None:
            problem = ("the scales {} do not fit the weights {}", scales, weights)
            s.require_dtype(scales, F32, role="tensor of scales")
            s.same_shape(scales.shape[:-1], weights.shape[:2], *problem)
            s.require(dims.equal(weights.shape[2] % scales.shape[2], 0), *problem)
        return s.result((routes, weights.shape[0]))
