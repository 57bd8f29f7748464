"""The converters and NumPy kernels of convolutions, against LiteRT."""

import struct

import numpy as np
import pytest

from iree_core.compiler.ir.checks import CompileError
from iree_core.hal.cpu import host_architecture
from tests.support.builder import Const, Feed, ModelBuilder, Out, single_op
from tests.support.differential import check
from tests.support.layers import random_layer, random_values, resized_feeds
from tests.support.modules import Compiled

# Input height and width, filter height and width, strides, dilations, padding, activation.
GEOMETRIES = [
    ((7, 6), (3, 3), (1, 1), (1, 1), "SAME", "NONE"),
    ((8, 7), (3, 2), (2, 3), (1, 1), "SAME", "RELU6"),
    ((9, 11), (2, 3), (1, 2), (3, 2), "VALID", "RELU_N1_TO_1"),
    ((2, 1), (5, 4), (1, 1), (2, 1), "SAME", "RELU"),
    ((5, 5), (1, 1), (2, 2), (1, 1), "VALID", "TANH"),
]
COMMON = ["float32", "dynamic", "int8", "int8-per-tensor", "uint8", "int16x8"]
TOLERANCE = {"atol": 1e-4}


def options(strides=(1, 1), padding="SAME", activation="NONE", dilations=None, axes="hw"):
    chosen = {f"stride_{axis}": stride for axis, stride in zip(axes, strides, strict=True)}
    if dilations:
        chosen |= {f"dilation_{axis}_factor": factor for axis, factor in zip(axes, dilations, strict=True)}
    return {"padding": padding, "fused_activation_function": activation, **chosen}


def bias_option(number_format):
    return {"quantized_bias_type": "int32"} if number_format == "int16x8-narrow-bias" else {}


@pytest.mark.parametrize(
    "number_format", [*COMMON, "dynamic-per-tensor", "dynamic-uint8", "dynamic-int4", "int8x4", "int16x8-narrow-bias"]
)
def test_conv(number_format):
    rng = np.random.default_rng(1)
    for image, size, strides, dilations, padding, activation in GEOMETRIES:
        *operands, out = random_layer(rng, number_format, (2, *image, 4), (5, *size, 4))
        chosen = options(strides, padding, activation, dilations) | bias_option(number_format)
        check(*single_op("CONV_2D", operands, out, **chosen), oracle=None, **TOLERANCE)


@pytest.mark.parametrize("number_format", COMMON)
def test_grouped_conv(number_format):
    *operands, out = random_layer(np.random.default_rng(2), number_format, (2, 5, 4, 6), (9, 3, 2, 2))
    check(*single_op("CONV_2D", operands, out, **options()), oracle=None, **TOLERANCE)


@pytest.mark.parametrize("number_format", [*COMMON, "int8x4"])
@pytest.mark.parametrize("multiplier", [1, 3])
def test_depthwise_conv(number_format, multiplier):
    rng = np.random.default_rng(3)
    for image, size, strides, dilations, padding, activation in GEOMETRIES:
        *operands, out = random_layer(rng, number_format, (2, *image, 4), (1, *size, 4 * multiplier), 3)
        chosen = options(strides, padding, activation, dilations)
        model = single_op("DEPTHWISE_CONV_2D", operands, out, depth_multiplier=multiplier, **chosen)
        check(*model, oracle=None, **TOLERANCE)


@pytest.mark.parametrize("name, weight_shape", [("CONV_2D", (4, 3, 3, 4)), ("DEPTHWISE_CONV_2D", (1, 3, 3, 4))])
def test_weights_fed_at_run_time_and_symbolic_extents(name, weight_shape):
    rng = np.random.default_rng(4)
    weights, bias = random_values(rng, weight_shape, "float32"), random_values(rng, 4, "float32")
    rounds = [[random_values(rng, shape, "float32"), weights, bias] for shape in [(1, 6, 7, 4), (3, 9, 2, 4)]]
    data, _ = single_op(name, rounds[0], "float32", **options((2, 2)))
    check(data, *rounds, oracle=None)


@pytest.mark.parametrize("number_format", [*COMMON, "int16x8-narrow-bias"])
@pytest.mark.parametrize("has_bias", [True, False])
def test_transpose_conv(number_format, has_bias):
    rng = np.random.default_rng(5)
    for size, strides, padding, extents, activation in [
        ((3, 3), (2, 2), "SAME", (8, 5), "RELU"),
        ((4, 2), (2, 3), "VALID", (11, 8), "NONE"),
        ((1, 3), (2, 1), "SAME", (8, 3), "RELU6"),
    ]:
        x, weights, bias, out = random_layer(rng, number_format, (2, 4, 3, 5), (6, *size, 5))
        operands = [Const([2, *extents, 6]), weights, x, *([bias] if has_bias else [])]
        chosen = options(strides, padding, activation) | bias_option(number_format)
        check(*single_op("TRANSPOSE_CONV", operands, out, **chosen), oracle=None, **TOLERANCE)


@pytest.mark.parametrize("size", [1, 3])
def test_generated_code_quantizes_around_zero_for_weights_labelled_uint8(size):
    *operands, out = random_layer(np.random.default_rng(11), "dynamic-uint8", (2, 5, 4, 8), (9, size, size, 8))
    data, (x,) = single_op("CONV_2D", operands, out, **options())
    check(data, [np.abs(x)], **TOLERANCE)
    if host_architecture() == "x86_64":  # Elsewhere LiteRT's compiler may fuse the last multiply and add.
        check(data, [x], reference_oracle=None, atol=0, rtol=0)


def test_transpose_conv_with_a_shape_fed_at_run_time():
    x, weights, _, out = random_layer(np.random.default_rng(6), "float32", (1, 3, 3, 2), (4, 3, 3, 2))
    shapes = [np.array([1, *extents, 4], np.int32) for extents in [(6, 6), (5, 6)]]
    data, _ = single_op("TRANSPOSE_CONV", [shapes[0], weights, x], out, **options((2, 2)))
    check(data, *([shape, x.value] for shape in shapes), oracle=None)


def test_a_constant_output_shape_follows_a_resized_input():
    rng = np.random.default_rng(7)
    x, weights, bias, out = random_layer(rng, "float32", (1, 3, 3, 2), (4, 3, 3, 2))
    data, feeds = single_op("TRANSPOSE_CONV", [Const([1, 6, 5, 4]), weights, x, bias], out, **options((2, 2)))
    check(data, feeds, *resized_feeds(rng, x.value, (2, 5, 4, 2)), oracle=None, reference_oracle="AUTO")


@pytest.mark.parametrize("padding, size, extents", [(1, 3, (8, 6)), (1, 2, (8, 6)), (1, 3, (7, 5)), (2, 3, (9, 8))])
def test_mediapipe_transpose_conv(padding, size, extents):
    x, weights, bias, _ = random_layer(np.random.default_rng(8), "float32", (1, 4, 3, 5), (2, size, size, 5))
    b = ModelBuilder()
    operands = [b.input(x.value.shape), b.constant(weights.value), b.constant(bias.value)]
    out = b.tensor((1, *extents, 2))
    b.output(*b.custom_op("Convolution2DTransposeBias", operands, [out], struct.pack("<3i", padding, 2, 2)))
    check(b.build(), [x.value], oracle=None, reference_oracle="AUTO")


@pytest.mark.parametrize("taps", [(2, 3, 2), (3, 1, 1), (1, 2, 1)])
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_conv_3d(padding, taps):
    *operands, out = random_layer(np.random.default_rng(9), "float32", (2, 5, 6, 7, 3), (*taps, 3, 4), 4)
    chosen = options((1, 2, 3), padding, "RELU", (2, 1, 2), "dhw")
    check(*single_op("CONV_3D", operands, out, **chosen))


@pytest.mark.parametrize("padding, extents", [("SAME", (3, 7, 6)), ("VALID", (5, 9, 6))])
def test_conv_3d_transpose(padding, extents):
    x, weights, bias, out = random_layer(np.random.default_rng(10), "float32", (2, 3, 4, 2, 3), (2, 3, 2, 4, 3), 3)
    chosen = options((1, 2, 3), padding, "RELU6", (2, 1, 2), "dhw")
    model = single_op("CONV_3D_TRANSPOSE", [Const([2, *extents, 4]), weights, x, bias], out, **chosen)
    check(*model, compiled=False)


IMAGE = np.zeros((1, 4, 4, 4), np.float32)


@pytest.mark.parametrize(
    "name, weight_shape, channels, chosen, message",
    [
        ("CONV_2D", (2, 3, 3, 3), 2, options(), "does not divide into groups"),
        ("CONV_2D", (3, 3, 3, 2), 3, options(), "does not divide into groups"),
        ("CONV_2D", (2, 3, 3, 4), 3, options(), r"bias float32\[3\] does not match 2 channels"),
        ("CONV_2D", (2, 3, 3, 4), 2, options((0, 1)), "stride must be positive, but is 0"),
        ("CONV_2D", (2, 3, 3, 4), 2, options(dilations=(1, -2)), "dilation must be positive, but is -2"),
        ("CONV_2D", (2, 7, 3, 4), 2, options(padding="VALID"), "spans 7 does not fit an extent of 4"),
        ("CONV_2D", (2, 3, 4), 2, options(), "expected rank 4"),
        ("CONV_2D", (2, 3, 3, 4), 2, {"present": False}, "padding must be SAME or VALID"),
        ("DEPTHWISE_CONV_2D", (1, 3, 3, 6), 6, options(), "no multiple"),
        ("DEPTHWISE_CONV_2D", (2, 3, 3, 4), 4, options(), "first dimension of 1"),
    ],
)
def test_bad_convolutions_are_refused(name, weight_shape, channels, chosen, message):
    operands = [IMAGE, Const(np.zeros(weight_shape, np.float32)), Const(np.zeros(channels, np.float32))]
    data, _ = single_op(name, operands, Out("float32", shape=()), **chosen)
    with pytest.raises(CompileError, match=rf"{message}.*Node number 0 \({name}\)"):
        Compiled(data)


@pytest.mark.parametrize(
    "input_quant, weight_quant, message",
    [
        (None, (0.1, 0), "input .* has no quantization"),
        ((0.0, 0), (0.1, 0), "not positive"),
        ((0.1, 300), (0.1, 0), "zero point 300"),
        ((0.1, 0), ([0.1] * 4, 0, 3), "must not be quantized along dimension 3"),
    ],
)
def test_bad_quantization_is_refused(input_quant, weight_quant, message):
    operands = [Feed(IMAGE, input_quant, "int8"), Const(np.zeros((4, 1, 1, 4), np.int8), weight_quant), None]
    data, _ = single_op("CONV_2D", operands, Out("int8", (0.1, 0), ()), **options())
    with pytest.raises(CompileError, match=message):
        Compiled(data)


def test_an_output_shape_that_does_not_fit_is_refused():
    operands = [Const([1, 9, 8, 2]), Const(np.zeros((2, 3, 3, 4), np.float32)), IMAGE]
    data, _ = single_op("TRANSPOSE_CONV", operands, Out("float32", shape=()), **options((2, 2)))
    with pytest.raises(CompileError, match=r"size \[9, 8\] does not fit"):
        Compiled(data)
