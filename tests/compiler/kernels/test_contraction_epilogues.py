"""Elementwise work fused into convolutions and matrix products."""

import numpy as np
import pytest

from tests.support.builder import Const, ModelBuilder
from tests.support.contractions import Operands, runnable_targets
from tests.support.differential import check
from tests.support.layers import random_layer


def block(arithmetic, image, filter_shape, follower):
    """A convolution, then `follower`: a residual ADD, a per-channel PRELU or a unary function."""
    operands, b = Operands(arithmetic, filter_shape[1] * filter_shape[2] * filter_shape[3]), ModelBuilder()
    shape, (dtype, quant, _) = (*image[:3], filter_shape[0]), operands.output
    x, residual = operands.input(image), operands.input(shape)
    constants = [operands.weights(filter_shape), operands.bias(filter_shape[0])]
    inputs = [b.input(image, dtype, x.quant), *(b.constant(c.value, quant=c.quant) for c in constants)]
    steps = dict.fromkeys(("stride_h", "stride_w", "dilation_h_factor", "dilation_w_factor"), 1)
    inputs = [b.op("CONV_2D", inputs, b.tensor(shape, dtype, quant), padding="SAME", **steps)]
    if follower == "ADD":
        inputs.append(b.input(shape, dtype, residual.quant))
    if follower == "PRELU":
        inputs.append(b.constant(operands.values((1, 1, shape[3]))))
    b.output(b.op(follower, inputs, b.tensor(shape, dtype, quant and (2 * quant[0], quant[1]))))
    return b.build(), [x.value, residual.value][: 1 + (follower == "ADD")]


@pytest.mark.parametrize("target", runnable_targets()[:2], ids=lambda target: target.name)
@pytest.mark.parametrize("filter_shape", [(41, 1, 1, 6), (30, 3, 3, 3)])
@pytest.mark.parametrize(
    ("arithmetic", "follower"),
    [("float32", "ADD"), ("float32", "PRELU"), ("float32", "TANH"), ("int8", "ADD"), ("uint8", "ADD")],
)
def test_follower_runs_in_the_convolution(arithmetic, follower, filter_shape, target):
    compiled = check(*block(arithmetic, (2, 5, 5, 6), filter_shape, follower), reference_oracle=None, target=target)
    assert compiled.ops == ["WithEpilogue"]


def test_follower_of_a_single_channel():
    check(*block("float32", (1, 12, 12, 6), (1, 3, 3, 6), "LOGISTIC"), reference_oracle=None)


@pytest.mark.parametrize("name", ["DEPTHWISE_CONV_2D", "MAX_POOL_2D", "RESIZE_NEAREST_NEIGHBOR"])
def test_a_cast_that_only_widens_the_results(name):
    x, weights, bias, _ = random_layer(np.random.default_rng(4), "int8", (1, 6, 7, 64), (1, 3, 3, 64), 3)
    b, window = ModelBuilder(), {"stride_h": 1, "stride_w": 1, "padding": "SAME"}
    constants, options = {
        "DEPTHWISE_CONV_2D": ([weights, bias], {"depth_multiplier": 1, **window}),
        "MAX_POOL_2D": ([], {"filter_height": 2, "filter_width": 2, **window}),
        "RESIZE_NEAREST_NEIGHBOR": ([Const(np.int32([9, 9]))], {}),
    }[name]
    operands = [b.input(x.value.shape, "int8", x.quant), *(b.constant(c.value, quant=c.quant) for c in constants)]
    found = b.op(name, operands, b.tensor(x.value.shape, "int8", x.quant), **options)
    b.output(b.op("CAST", [found], b.tensor(x.value.shape, "int32")))
    assert check(b.build(), [x.value], reference_oracle=None).ops == ["WithEpilogue"]
