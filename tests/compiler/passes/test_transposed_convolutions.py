import numpy as np
import pytest

from tests.support.builder import Const, Feed, Out, single_op
from tests.support.differential import check
from tests.support.samples import sample


@pytest.mark.parametrize(
    "size, stride, dilation, padding, frames",
    [
        (2, 2, 1, "VALID", 6),
        (3, 2, 1, "SAME", 6),
        (3, 2, 1, "SAME", 5),
        (3, 1, 2, "VALID", 7),
        (1, 3, 1, "SAME", 9),
        (5, 2, 1, "VALID", 10),
    ],
)
def test_transposed_convolution_over_three_axes_is_compiled(size, stride, dilation, padding, frames):
    operands = [
        Const(np.array([2, frames, 8, 4, 5], np.int32)),
        Const(sample((size, 2, 2, 5, 3), "float32")),
        sample((2, 3, 4, 2, 3), "float32"),
        Const(sample((5,), "float32")),
    ]
    steps = {"stride_d": stride, "stride_h": 2, "stride_w": 2}
    dilations = {"dilation_d_factor": dilation, "dilation_h_factor": 1, "dilation_w_factor": 1}
    check(*single_op("CONV_3D_TRANSPOSE", operands, "float32", padding=padding, **steps, **dilations), atol=1e-4)


@pytest.mark.parametrize("weights, bias", [(Feed, Const), (Const, Feed), (Feed, Feed)])
def test_computed_weights_and_biases_are_compiled(weights, bias):
    operands = [
        Const(np.array([2, 6, 8, 9], np.int32)),
        weights(sample((9, 3, 4, 5), "float32")),
        sample((2, 3, 4, 5), "float32"),
        bias(sample((9,), "float32")),
    ]
    check(*single_op("TRANSPOSE_CONV", operands, "float32", padding="SAME", stride_h=2, stride_w=2))


@pytest.mark.parametrize("dtype, zero_point", [("int8", 0), ("uint8", 120)])
def test_long_strides_are_compiled(dtype, zero_point):
    operands = [
        Const(np.array([1, 1, 900, 2], np.int32)),
        Const(sample((2, 1, 700, 4), dtype), (0.01, zero_point)),
        Feed(sample((1, 1, 3, 4), dtype), (0.1, 3)),
    ]
    check(*single_op("TRANSPOSE_CONV", operands, Out(dtype, (0.4, 9)), padding="SAME", stride_h=1, stride_w=300))


@pytest.mark.parametrize("size, stride, dilation", [(3, 2, 1), (2, 1, 3), (1, 3, 1), (4, 3, 2)])
def test_a_nan_reaches_only_the_results_of_its_own_taps(size, stride, dilation):
    x, frames = sample((1, 5, 2, 2, 3), "float32"), 4 * stride + (size - 1) * dilation + 1
    x[0, 2, 0, 0, 1] = np.nan
    operands = [Const(np.array([1, frames, 2, 2, 4], np.int32)), Const(sample((size, 1, 1, 4, 3), "float32")), x]
    steps = {"stride_d": stride, "stride_h": 1, "stride_w": 1}
    dilations = {"dilation_d_factor": dilation, "dilation_h_factor": 1, "dilation_w_factor": 1}
    data, feeds = single_op("CONV_3D_TRANSPOSE", operands, "float32", padding="VALID", **steps, **dilations)
    (result,) = check(data, feeds, oracle="vmla", reference_oracle=None, atol=1e-4).run(feeds)
    assert np.isnan(result).sum() == 4 * size
