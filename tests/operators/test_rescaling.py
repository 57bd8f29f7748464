"""The last bit of a layer's multiplier changes about one result in 100,000, so these tests take millions."""

import numpy as np
import pytest

from tests.support.builder import Const, Feed, Out, single_op
from tests.support.differential import check

POINTWISE = {"padding": "VALID", "stride_w": 1, "stride_h": 1}


@pytest.mark.parametrize(
    "name, dtype, weight_shape, options",
    [
        ("CONV_2D", "uint8", (64, 1, 1, 4), POINTWISE),
        ("CONV_2D", "int8", (64, 1, 1, 4), POINTWISE),
        ("DEPTHWISE_CONV_2D", "uint8", (1, 1, 1, 64), {**POINTWISE, "depth_multiplier": 16}),
        ("FULLY_CONNECTED", "uint8", (64, 4), {}),
        ("FULLY_CONNECTED", "int8", (64, 4), {}),
        ("FULLY_CONNECTED", "int16", (64, 4), {}),
        ("BATCH_MATMUL", "int8", (4, 64), {}),
        ("BATCH_MATMUL", "int16", (4, 64), {}),
    ],
)
def test_reference_multipliers_equal_litert(name, dtype, weight_shape, options):
    limits, zero = np.iinfo(dtype), 128 * (dtype == "uint8")
    weight_type = dtype if name == "BATCH_MATMUL" or dtype == "uint8" else "int8"
    for seed in range(24):
        rng = np.random.default_rng(seed)
        x_scale, weight_scale = rng.uniform(0.01, 0.03, 2).astype(np.float32).tolist()
        x = rng.integers(limits.min, limits.max, (1, 48, 48, 4), dtype)
        weights = (rng.integers(-127, 128, weight_shape) + zero).astype(weight_type)
        operands = [Feed(x, (x_scale, zero)), Const(weights, (weight_scale, zero))]
        if name != "BATCH_MATMUL":
            bias = rng.integers(-9000, 9000, 64, np.int64 if dtype == "int16" else np.int32)
            operands.append(Const(bias, (x_scale * weight_scale, 0)))
        result = Out(dtype, (x_scale * weight_scale * rng.uniform(100, 200), zero))
        check(*single_op(name, operands, result, **options), oracle=None)
