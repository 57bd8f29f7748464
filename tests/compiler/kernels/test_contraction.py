"""Generated convolutions and matrix products, against LiteRT, at sizes that straddle tiles and vectors."""

import dataclasses
import math

import numpy as np
import pytest

from iree_core.compiler.kernels.contraction import tuning
from iree_core.compiler.machine.target import Target
from tests.support.builder import Blocks, Const, Feed, Out, single_op
from tests.support.contractions import ARITHMETICS, Operands, convolution, runnable_targets
from tests.support.differential import check

targets = pytest.mark.parametrize("target", runnable_targets(), ids=lambda target: target.name)
arithmetics = pytest.mark.parametrize("arithmetic", ARITHMETICS)


def compare(data, *rounds, **options):
    return check(data, *rounds, reference_oracle=None, atol=1e-4, **options)


CONVOLUTIONS = {
    "pointwise": ((2, 5, 5, 19), (41, 1, 1, 19), {"fused_activation_function": "RELU_N1_TO_1"}),
    "strided pointwise": ((1, 9, 8, 8), (32, 1, 1, 8), {"stride": (2, 2)}),
    "stem": ((2, 21, 18, 3), (24, 3, 3, 3), {"stride": (2, 2), "fused_activation_function": "RELU"}),
    "unpadded": ((1, 9, 12, 5), (32, 2, 4, 5), {"padding": "VALID", "stride": (1, 3)}),
    "dilated": ((1, 7, 10, 6), (32, 3, 3, 6), {"dilation": (2, 3)}),
    "grouped": ((1, 6, 7, 15), (18, 3, 2, 5), {}),
    "one channel": ((1, 9, 11, 9), (1, 5, 5, 9), {}),
    "three channels": ((1, 6, 6, 33), (3, 3, 3, 33), {}),
    "line": ((1, 1, 3000, 1), (5, 1, 64, 1), {"stride": (1, 2)}),
    "column": ((2, 40, 1, 6), (32, 5, 1, 6), {}),
    "many blocks": ((1, 9, 300, 2), (32, 3, 3, 2), {}),
    "many panels": ((1, 3, 3, 300), (130, 3, 3, 300), {}),
}


@arithmetics
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolution(name, arithmetic):
    image, filter_shape, options = CONVOLUTIONS[name]
    operands = Operands(arithmetic, math.prod(filter_shape[1:]))
    compare(*convolution(operands, image, filter_shape, **options))


@targets
@arithmetics
@pytest.mark.parametrize("name", ["pointwise", "stem", "one channel"])
def test_convolution_on_each_target(name, arithmetic, target):
    image, filter_shape, options = CONVOLUTIONS[name]
    operands = Operands(arithmetic, math.prod(filter_shape[1:]))
    compare(*convolution(operands, image, filter_shape, **options), target=target)


@arithmetics
def test_convolution_too_wide_for_the_cache_is_staged_once(arithmetic):
    model = convolution(Operands(arithmetic, 54), (2, 9, 9, 6), (32, 3, 3, 6), dilation=(7, 7))
    compare(*model, target=dataclasses.replace(Target.host(), l2_bytes=1024))


@arithmetics
def test_one_convolution_serves_all_image_sizes(arithmetic):
    operands = Operands(arithmetic, 45)
    data, feeds = convolution(operands, (1, 8, 8, 5), (32, 3, 3, 5), (2, 2))
    others = [[operands.input(shape).value] for shape in [(2, 1, 1, 5), (3, 7, 130, 5), (1, 121, 2, 5)]]
    compare(data, feeds, *others)


@pytest.mark.parametrize("arithmetic", ["float32", "int8", "uint8"])
def test_convolution_with_weights_fed_at_run_time(arithmetic):
    compare(*convolution(Operands(arithmetic, 36), (1, 6, 5, 4), (21, 3, 3, 4), constant=False))


def test_padding_and_neighbours_do_not_spread_infinities():
    operands = Operands("float32", 27)
    data, (x,) = convolution(operands, (1, 8, 8, 3), (2, 3, 3, 3))
    x[0, 3, 3, 0] = np.inf
    (result,) = compare(data, [x], oracle="vmla").run([x])
    assert np.isfinite(result).all(axis=-1).sum() == 64 - 9


def transposed_convolution(operands, image, filter_shape, stride, padding):
    extra = [max(size - step, 0) * (padding == "VALID") for size, step in zip(filter_shape[1:3], stride, strict=True)]
    shape = [image[0], *(np.multiply(image[1:3], stride) + extra), filter_shape[0]]
    inputs = [Const(np.array(shape, np.int32)), operands.weights(filter_shape), operands.input(image)]
    options = {"padding": padding, "stride_h": stride[0], "stride_w": stride[1]}
    return single_op("TRANSPOSE_CONV", [*inputs, operands.bias(filter_shape[0])], operands.output, **options)


@arithmetics
@pytest.mark.parametrize(
    ("filter_shape", "stride", "padding"),
    [
        ((32, 2, 2, 6), (2, 2), "SAME"),
        ((32, 3, 5, 6), (2, 3), "VALID"),
        ((1, 4, 3, 6), (2, 1), "SAME"),
        ((9, 1, 2, 6), (2, 3), "SAME"),
    ],
)
def test_transposed_convolution(filter_shape, stride, padding, arithmetic):
    compare(*transposed_convolution(Operands(arithmetic, 24), (2, 5, 7, 6), filter_shape, stride, padding))


def fully_connected(operands, rows, depth, units, *, constant=True):
    inputs = [operands.input((rows, depth)), operands.weights((units, depth), constant=constant)]
    return single_op("FULLY_CONNECTED", [*inputs, operands.bias(units, constant=constant)], operands.output)


@arithmetics
@pytest.mark.parametrize(("rows", "depth", "units"), [(1, 1, 1), (1, 701, 2), (1, 67, 257), (3, 16, 15), (300, 33, 70)])
def test_fully_connected(rows, depth, units, arithmetic):
    compare(*fully_connected(Operands(arithmetic, depth), rows, depth, units))


@arithmetics
def test_one_fully_connected_layer_serves_any_number_of_rows(arithmetic):
    operands = Operands(arithmetic, 21)
    data, feeds = fully_connected(operands, 1, 21, 40)
    compare(data, feeds, *([operands.input((rows, 21)).value] for rows in (2, 5, 7, 8, 131)))


@pytest.mark.parametrize("arithmetic", ["float32", "int8", "uint8"])
def test_fully_connected_with_weights_fed_at_run_time(arithmetic):
    compare(*fully_connected(Operands(arithmetic, 37), 9, 37, 43, constant=False))


def test_int16_sums_do_not_overflow():
    operands = Operands("int16", 2000)
    weights = Const(np.full((9, 2000), 127, np.int8), (1e-6, 0))
    x = Feed(np.full((2, 2000), -32768, np.int16), operands.input_quant)
    compare(*single_op("FULLY_CONNECTED", [x, weights, None], operands.output), oracle="vmla", steps=0)


@pytest.mark.parametrize(("rows", "units"), [(9, 20), (1, 403), (9, 403)])
@pytest.mark.parametrize("blockwise", [False, True])
def test_four_bit_weights(blockwise, rows, units):
    operands = Operands("dynamic", 96)
    scales = operands.rng.integers(1, 9, (units, 3)) / 64
    quant = Blocks(scales, 32) if blockwise else (scales[:, 0], 0, 0)
    weights = Const(operands.rng.integers(-8, 8, (units, 96)), quant, "int4")
    compare(*single_op("FULLY_CONNECTED", [operands.input((rows, 96)), weights, operands.bias(units)], "float32"))


def batch_matmul(operands, left, right, *, adj_x=False, adj_y=False, constant=False):
    left, right = ((*s[:-2], s[-1], s[-2]) if swap else s for s, swap in ((left, adj_x), (right, adj_y)))
    inputs = [operands.input(left), operands.weights(right, constant=constant, per_channel=False)]
    return single_op("BATCH_MATMUL", inputs, operands.output, adj_x=adj_x, adj_y=adj_y)


@targets
@pytest.mark.parametrize("arithmetic", ["float32", "int8"])
@pytest.mark.parametrize("adj_y", [False, True])
def test_one_batch_matmul_serves_all_sizes(adj_y, arithmetic, target):
    operands = Operands(arithmetic, 20)
    sizes = [(2, 9, 17, 33), (1, 1, 1, 1), (3, 20, 8, 5), (2, 3, 35, 70)]
    models = [batch_matmul(operands, (b, m, k), (b, k, n), adj_y=adj_y) for b, m, k, n in sizes]
    steps = int(arithmetic == "int8")  # vmla scales these sums in fixed point, and generated code in floats.
    compare(models[0][0], *(feeds for _, feeds in models), target=target, oracle="vmla", steps=steps)


@pytest.mark.parametrize(("arithmetic", "constant"), [("float32", False), ("float32", True), ("dynamic", True)])
@pytest.mark.parametrize("batches", [((2, 1), (3,)), ((2, 3), ()), ((), (2,)), ((2, 3), (2, 3))])
def test_batch_matmul_broadcasts(batches, arithmetic, constant):
    left, right = (*batches[0], 7, 10), (*batches[1], 10, 32)
    compare(*batch_matmul(Operands(arithmetic, 10), left, right, constant=constant))


@pytest.mark.parametrize("adj_y", [False, True])
def test_batch_matmul_with_transposed_left(adj_y):
    compare(*batch_matmul(Operands("float32", 10), (2, 7, 10), (2, 10, 32), adj_x=True, adj_y=adj_y))


@pytest.mark.parametrize("arithmetic", ["float32", "int8", "uint8"])
@pytest.mark.parametrize(("filter_shape", "padding"), [((1, 6, 3, 6), "SAME"), ((3, 4, 9, 6), "VALID")])
def test_transposed_convolution_with_few_channels_is_one_convolution(filter_shape, padding, arithmetic):
    compiled = compare(*transposed_convolution(Operands(arithmetic, 24), (2, 5, 7, 6), filter_shape, (2, 3), padding))
    assert ("TransposedConv" in compiled.ops) == (2 * filter_shape[0] >= Target.host().lanes(np.float32))


@pytest.mark.parametrize(("frames", "stride", "padding"), [(1, 1, "SAME"), (3, 2, "SAME"), (2, 1, "VALID")])
def test_convolution_over_three_axes(frames, stride, padding):
    operands = Operands("float32", 1)
    inputs = [operands.input((2, 6, 5, 4, 3)), operands.weights((frames, 3, 2, 3, 32)), operands.bias(32)]
    steps = {
        f"{name}_{axis}{suffix}": 1 for name, suffix in (("stride", ""), ("dilation", "_factor")) for axis in "dhw"
    }
    data, feeds = single_op("CONV_3D", inputs, "float32", padding=padding, **{**steps, "stride_d": stride})
    compare(data, feeds, [operands.input((1, 9, 5, 4, 3)).value])


@pytest.mark.parametrize(("padding", "dilation", "activation"), [("SAME", 1, "NONE"), ("VALID", 2, "RELU")])
@pytest.mark.parametrize("channels", [1, 3])
def test_convolution_over_three_axes_into_few_channels(channels, padding, dilation, activation):
    operands = Operands("float32", 100)
    inputs = [operands.input((2, 6, 5, 4, 24)), operands.weights((3, 3, 2, 24, channels)), operands.bias(channels)]
    options = {"stride_d": 1, "stride_h": 2, "stride_w": 1, "padding": padding, "fused_activation_function": activation}
    options |= {"dilation_d_factor": dilation, "dilation_h_factor": 1, "dilation_w_factor": 1}
    compare(*single_op("CONV_3D", inputs, "float32", **options), [operands.input((1, 9, 5, 4, 24)).value])


def test_int16_batch_matmul_honours_a_scale_for_each_column():
    """LiteRT returns zeros here, so the oracle is real arithmetic."""
    operands = Operands("int16", 20)
    x, weights = operands.input((5, 20)), operands.weights((20, 9), axis=1)
    data, feeds = single_op("BATCH_MATMUL", [x, weights], operands.output)
    real = (x.value * x.quant[0]) @ (weights.value * operands.weight_scales)
    (result,) = compare(data, feeds, oracle="vmla").run(feeds)
    np.testing.assert_allclose(result, real / operands.output.quant[0], rtol=1e-4, atol=1)


def test_enormous_dilation_stages_nothing():
    model = convolution(Operands("float32", 18), (1, 3, 3, 2), (4, 3, 3, 2), dilation=(30000, 30000))
    assert compare(*model, compiled=False).numpy_operators == ["CONV_2D"]


def test_four_bit_filters_with_runs_of_odd_words():
    operands = Operands("int8", 1)
    weights = Const(operands.rng.integers(-8, 8, (200, 3, 3, 19)), (np.full(200, 0.01), 0, 0), "int4")
    operands.weight_scales = weights.quant[0]
    steps = dict.fromkeys(("stride_h", "stride_w", "dilation_h_factor", "dilation_w_factor"), 1)
    inputs = [operands.input((1, 1, 7, 19)), weights, operands.bias(200)]
    # XNNPACK has no 4-bit filters, and the built-in kernel scales its sums in fixed point.
    compare(*single_op("CONV_2D", inputs, operands.output, padding="SAME", **steps), steps=1)


@pytest.mark.parametrize("nudge", [0, 2**-14])
def test_weights_are_stored_as_float16_only_if_that_is_exact(nudge):
    weights = Operands("float32", 1).values((130, 99))
    weights[-1, -1] = 1 + nudge
    data, feeds = single_op("FULLY_CONNECTED", [np.eye(99, dtype=np.float32)[-2:], Const(weights), None], "float32")
    np.testing.assert_array_equal(compare(data, feeds).run(feeds)[0], weights.T[-2:])


@targets
@pytest.mark.parametrize("name", ["pointwise", "stem"])
def test_float16_convolution(name, target):
    image, filter_shape, options = CONVOLUTIONS[name]
    compare(*convolution(Operands("float16", 1), image, filter_shape, **options), oracle="vmla", target=target)


def test_transposed_convolution_over_three_axes():
    operands = Operands("float32", 1)
    inputs = [Const(np.array([2, 6, 4, 15, 7], np.int32)), operands.weights((4, 3, 3, 7, 3))]
    steps = {f"dilation_{axis}_factor": 1 for axis in "dhw"} | {"stride_d": 2, "stride_h": 1, "stride_w": 3}
    inputs += [operands.input((2, 3, 4, 5, 3)), operands.bias(7)]
    compare(*single_op("CONV_3D_TRANSPOSE", inputs, "float32", padding="SAME", **steps))


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("adj_y", [False, True])
def test_batch_matmul_of_two_int16_operands(adj_y, constant):
    operands = Operands("int16", 1)
    left, right = operands.values((2, 9, 9)), operands.values((2, 9, 9))
    left[0, 0] = right[0, 0] = right[0, :, 0] = -32768
    inputs = [Feed(left, (2**-15, 0)), (Const if constant else Feed)(right, (2**-15, 0))]
    compare(*single_op("BATCH_MATMUL", inputs, Out("int16", (2**-11, 0)), adj_y=adj_y))


def test_float16_batch_matmul():
    compare(*batch_matmul(Operands("float16", 1), (2, 7, 10), (2, 10, 19)), oracle="vmla")


@targets
@pytest.mark.parametrize("arithmetic", ["float32", "int8", "uint8", "dynamic"])
@pytest.mark.parametrize(
    ("units", "depth"), [(2, 9), (5, 131), (6, 64), (7, 102), (8, 3), (11, 70), (20, 45), (72, 258)]
)
def test_each_way_to_lay_vectors_along_the_depth(units, depth, arithmetic, target, monkeypatch):
    operands = Operands(arithmetic, depth, units)

    def any_depth_tile(target, problem, *, along_depth):
        shapes = list(tuning._depth_shapes(target, problem)) if along_depth else []
        return shapes[operands.rng.integers(len(shapes))] if shapes else usual(target, problem)

    usual = tuning.choose_packing
    monkeypatch.setattr(tuning, "choose_packing", any_depth_tile)
    data, feeds = fully_connected(operands, 19, depth, units)
    compare(data, feeds, [operands.input((1, depth)).value], target=target)


@pytest.mark.parametrize("units", [3, 8, 12])
def test_a_nan_stays_in_its_row(units):
    data, (x,) = fully_connected(Operands("float32", 203), 600, 203, units)
    x[7, 0] = np.nan
    (result,) = compare(data, [x], oracle="vmla").run([x])
    assert np.isnan(result).any(axis=1).sum() == 1


@pytest.mark.parametrize("arithmetic", ["float32", "uint8"])
@pytest.mark.parametrize("block", [1, 8, 50])
def test_blocks_begin_and_end_within_lines(block, arithmetic, monkeypatch):
    def small_blocks(target, problem, tile, matrices, most_rows):
        return tuning.Split(block * tile.rows, 1)

    monkeypatch.setattr(tuning, "choose_split", small_blocks)
    operands = Operands(arithmetic, 18)
    data, feeds = convolution(operands, (1, 5, 59, 2), (17, 3, 3, 2))
    sizes = [(1, 1), (400, 1), (2, 60), (7, 61), (9, 58), (3, 300)]
    compare(data, feeds, *([operands.input((1, *size, 2)).value] for size in sizes))
