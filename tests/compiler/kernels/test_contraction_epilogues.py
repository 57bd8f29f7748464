"""Elementwise work fused into convolutions and matrix products."""

import pytest

from tests.support.builder import ModelBuilder
from tests.support.contractions import Operands, runnable_targets
from tests.support.differential import check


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
