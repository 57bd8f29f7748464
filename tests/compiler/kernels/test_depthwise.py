"""Generated depthwise convolutions."""

import numpy as np
import pytest

from tests.support.builder import Const, Feed, ModelBuilder, Out, single_op
from tests.support.contractions import runnable_targets
from tests.support.differential import check
from tests.support.emulation import check_on_neon
from tests.support.layers import random_layer, random_values, resized_feeds
from tests.support.modules import Compiled
from tests.support.raw_kernels import NEON_TARGETS
from tflite_shim.file.reader import read_model


def depthwise(number_format, shape, size, strides=(1, 1), dilations=(1, 1), padding="SAME", *, multiplier=1, **options):
    rng = np.random.default_rng([*shape, *size])
    *operands, out = random_layer(rng, number_format, shape, (1, *size, shape[3] * multiplier), 3)
    options |= {"stride_h": strides[0], "stride_w": strides[1], "padding": padding, "depth_multiplier": multiplier}
    options |= {"dilation_h_factor": dilations[0], "dilation_w_factor": dilations[1]}
    return single_op("DEPTHWISE_CONV_2D", operands, out, **options)


def check_compiled(data, *rounds, **options):
    graph = read_model(data).subgraphs[0]
    x, weights = (graph.tensors[index] for index in graph.operators[0].inputs[:2])
    # A dynamic-range input that lies halfway between two steps may round to either.
    tolerance = 0.03 if x.type == "FLOAT32" != weights.type else 1e-4
    steps = int(x.type == "UINT8")  # XNNPACK leaves these to the built-in kernel, which scales in fixed point.
    return check(data, *rounds, reference_oracle=None, atol=tolerance, steps=steps, **options)


GEOMETRIES = [
    ((2, 13, 9, 40), (3, 3)),
    ((1, 14, 67, 17), (3, 3), (2, 2)),
    ((1, 9, 10, 16), (5, 5), (2, 2), (1, 1), "VALID"),
    ((1, 11, 7, 3), (3, 2), (1, 1), (4, 3)),
    ((1, 2, 1, 12), (5, 4)),
    ((1, 23, 1, 33), (23, 1), (1, 1), (1, 1), "VALID"),
    ((1, 7, 10, 64), (3, 3), (2, 2)),
    ((2, 1, 2, 16), (3, 3), (1, 2), (2, 1)),
    ((1, 1, 2100, 4), (1, 5)),
    ((1, 2, 9, 1000), (3, 3)),
    ((1, 8, 11, 8), (1, 2), (3, 4)),
    ((1, 15, 16, 20), (3, 3), (1, 1), (6, 6), "VALID"),
]


@pytest.mark.parametrize("number_format", ["float32", "int8", "uint8", "int16x8", "dynamic"])
@pytest.mark.parametrize("geometry", GEOMETRIES, ids=str)
def test_geometries(number_format, geometry):
    activation = "RELU6" if geometry[0][3] % 2 else "NONE"
    check_compiled(*depthwise(number_format, *geometry, fused_activation_function=activation))


@pytest.mark.parametrize("number_format, strides", [("float32", (1, 1)), ("int8", (2, 2)), ("dynamic", (2, 1))])
def test_symbolic_extents(number_format, strides):
    data, feeds = depthwise(number_format, (1, 8, 8, 20), (3, 3), strides)
    others = resized_feeds(np.random.default_rng(1), feeds[0], (3, 5, 11, 20), (1, 1, 1, 20), (2, 31, 150, 20))
    check_compiled(data, feeds, *others)


@pytest.mark.parametrize("target", runnable_targets()[1:], ids=lambda target: target.name)
@pytest.mark.parametrize("number_format", ["float32", "int8", "int16x8"])
def test_other_targets(target, number_format):
    check_compiled(*depthwise(number_format, (1, 9, 7, 13), (3, 3)), target=target)
    check_compiled(*depthwise(number_format, (1, 9, 7, 3), (3, 2), (2, 2)), target=target)


@pytest.mark.parametrize("number_format", ["float32", "int8", "uint8"])
@pytest.mark.parametrize(
    "geometry, multiplier, kind",
    [
        (((1, 6, 5, 5), (3, 3)), 4, "DepthwiseConv"),
        (((1, 12, 9, 1), (4, 3), (2, 2)), 8, "Conv"),
        (((1, 9, 9, 4), (3, 3), (2, 2), (2, 2)), 1, "Conv"),
        (((1, 5, 5, 4), (15, 15)), 2, "Conv"),
    ],
)
def test_multipliers_and_unusual_windows(number_format, geometry, multiplier, kind):
    assert kind in check_compiled(*depthwise(number_format, *geometry, multiplier=multiplier)).ops


@pytest.mark.parametrize("number_format", ["float32", "int8", "dynamic"])
@pytest.mark.parametrize("seed", range(6))
def test_taps_that_meet_only_padding_are_dropped(number_format, seed):
    rng = np.random.default_rng(seed)
    shape, size, steps = (2, *rng.integers(1, 4, 2).tolist(), 9), rng.integers(8, 12, 2), rng.integers(1, 4, 2).tolist()
    strides, dilations = (steps, (1, 1)) if seed % 2 else ((1, 1), steps)
    data, feeds = depthwise(number_format, shape, size.tolist(), strides, dilations)
    check_compiled(data, feeds, *resized_feeds(rng, feeds[0], (1, 14, 13, 9)))
    (node,) = Compiled(data).entry.graph.nodes
    assert all(window.size <= 2 * extent - 1 for window, extent in zip(node.op.windows, shape[1:3], strict=True))


def test_an_infinite_tap_in_the_padding_is_kept():
    weights = np.ones((1, 5, 5, 4), np.float32)
    weights[0, 0, 0] = np.inf
    options = {"stride_h": 1, "stride_w": 1, "depth_multiplier": 1, "padding": "SAME"}
    data, _ = single_op("DEPTHWISE_CONV_2D", [Feed(weights[:, :1, :1]), Const(weights), None], "float32", **options)
    assert Compiled(data).entry.graph.nodes[0].op.windows[0].size == 5


def test_a_huge_dilation_costs_no_more_than_a_small_one():
    data, feeds = depthwise("float32", (1, 3, 4, 5), (3, 3), (1, 1), (10**9, 10**9))
    check_compiled(data, feeds, oracle="vmla")


@pytest.mark.parametrize("channels", [3, 21])
def test_weights_fed_at_run_time(channels):
    rng = np.random.default_rng(2)
    operands = [random_values(rng, shape, "float32") for shape in [(1, 7, 6, channels), (1, 3, 2, channels), channels]]
    check_compiled(*single_op("DEPTHWISE_CONV_2D", operands, "float32", stride_h=1, stride_w=1, depth_multiplier=1))


@pytest.mark.parametrize("number_format", ["float32", "int8"])
def test_a_residual_and_an_activation_are_fused(number_format):
    x, weights, bias, out = random_layer(np.random.default_rng(3), number_format, (2, 9, 6, 20), (1, 3, 3, 20), 3)
    b = ModelBuilder()
    source = b.input(x.value.shape, x.value.dtype, x.quant)
    convolved, added, activated = (b.tensor(x.value.shape, out.dtype, out.quant) for _ in range(3))
    constants = [b.constant(operand.value, quant=operand.quant) for operand in (weights, bias)]
    b.op("DEPTHWISE_CONV_2D", [source, *constants], convolved, stride_h=1, stride_w=1, depth_multiplier=1)
    b.output(b.op("HARD_SWISH", [b.op("ADD", [convolved, source], added)], activated))
    assert check_compiled(b.build(), [x.value]).ops == ["WithEpilogue"]


@pytest.mark.parametrize("geometry", GEOMETRIES, ids=str)
@pytest.mark.parametrize("number_format", ["float32", "int8", "uint8", "int16x8", "dynamic"])
def test_neon_equals_the_host(number_format, geometry):
    activation = "RELU6" if geometry[0][3] % 2 else "NONE"
    data, feeds = depthwise(number_format, *geometry, fused_activation_function=activation)
    check_on_neon(data, feeds, NEON_TARGETS[: 2 if number_format in ("int8", "dynamic") else 1])


@pytest.mark.parametrize("target", runnable_targets(), ids=lambda target: target.name)
@pytest.mark.parametrize("zero_point", [0, 1, 127, 200, 255])
def test_weights_that_lie_more_than_a_byte_from_their_zero_point(zero_point, target):
    rng = np.random.default_rng(zero_point)
    weights = (zero_point + rng.integers(-20, 20, (1, 3, 3, 100))).clip(0, 255).astype(np.uint8)
    weights[0, 1, 2, 40], weights[0, :, :, 99], weights[0, 2, 0, 70] = 0, 255, 255
    operands = [Feed(random_values(rng, (1, 5, 23, 100), "uint8"), (1, 77)), Const(weights, (1, zero_point))]
    operands.append(Const(np.zeros(100, np.int32), (1, 0)))
    options = {"stride_h": 1, "stride_w": 1, "depth_multiplier": 1, "padding": "SAME"}
    check_compiled(*single_op("DEPTHWISE_CONV_2D", operands, Out("uint8", (1000, 128)), **options), target=target)


@pytest.mark.parametrize("target", runnable_targets(), ids=lambda target: target.name)
@pytest.mark.parametrize("seed", range(12))
def test_random_windows_of_integers(seed, target):
    rng = np.random.default_rng(seed)
    shape = (1, *rng.integers(1, 30, 2).tolist(), int(rng.choice([5, 16, 24, 48, 70])))
    size, steps = rng.integers(1, 8, 2).tolist(), rng.integers(1, 4, 2).tolist()
    strides, dilations = (steps, (1, 1)) if seed % 3 else ((1, 1), steps)
    number_format, activation = ("int8", "uint8", "int16x8", "dynamic")[seed % 4], ("NONE", "RELU6")[seed // 6]
    model = depthwise(number_format, shape, size, strides, dilations, fused_activation_function=activation)
    check_compiled(*model, target=target)


@pytest.mark.parametrize("lowest", [0, 1, 2, 9])
def test_neon_sums_the_lowest_bytes_exactly(lowest):
    weights = np.repeat(np.int8([-128] * lowest + [-127] * (9 - lowest)), 8).reshape(1, 3, 3, 8)
    operands = [Feed(np.full((1, 4, 5, 8), -128, np.int8), (1, 0)), Const(weights, (1, 0)), None]
    options = {"stride_h": 1, "stride_w": 1, "depth_multiplier": 1, "padding": "SAME"}
    check_on_neon(*single_op("DEPTHWISE_CONV_2D", operands, Out("int8", (1200, 0)), **options))


@pytest.mark.parametrize("target", runnable_targets(), ids=lambda target: target.name)
@pytest.mark.parametrize("number_format", ["float32", "int8", "dynamic"])
@pytest.mark.parametrize(("depth", "multiplier"), [(3, 2), (11, 4), (5, 8), (2, 32)])
def test_channels_are_multiplied_as_they_are_loaded(depth, multiplier, number_format, target):
    model = depthwise(number_format, (2, 9, 14, depth), (3, 3), (2, 1), multiplier=multiplier)
    assert check_compiled(*model, target=target).ops == ["DepthwiseConv"]


@pytest.mark.parametrize("number_format", ["float32", "int8"])
def test_multiplied_channels_on_neon(number_format):
    check_on_neon(*depthwise(number_format, (1, 6, 7, 5), (3, 3), multiplier=4))
