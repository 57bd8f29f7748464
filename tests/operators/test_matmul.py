"""The converters and NumPy kernels of matrix products, against LiteRT."""

import itertools

import numpy as np
import pytest

from iree_core.compiler.ir.checks import CompileError
from tests.support.builder import Blocks, Const, Feed, Out, single_op
from tests.support.differential import BUILTIN, LiteRT, check
from tests.support.layers import FORMATS, random_layer, random_values, resized_feeds
from tests.support.modules import Compiled

REFERENCE_ONLY = {"oracle": None, "atol": 1e-4}


@pytest.mark.parametrize("number_format", FORMATS)
def test_fully_connected(number_format):
    rng = np.random.default_rng(1)
    is_wide = FORMATS[number_format].activations == "int16"
    typed = {"quantized_bias_type": FORMATS[number_format].bias} if is_wide else {}
    for shape, keep, activation, has_bias in [
        ((3, 24), False, "NONE", True),
        ((2, 3, 24), True, "RELU6", False),
        ((2, 4, 2, 6), False, "RELU_N1_TO_1", True),
        ((24,), False, "RELU", True),
    ]:
        x, weights, bias, out = random_layer(rng, number_format, shape, (17, 24))
        options = {"keep_num_dims": keep, "fused_activation_function": activation, "asymmetric_quantize_inputs": keep}
        model = single_op("FULLY_CONNECTED", [x, weights, bias if has_bias else None], out, **options, **typed)
        check(*model, **REFERENCE_ONLY)


@pytest.mark.parametrize("activation", ["TANH", "SIGN_BIT"])
def test_dynamic_range_layers_apply_activations_that_are_no_clamp(activation):
    *operands, out = random_layer(np.random.default_rng(2), "dynamic", (3, 16), (5, 16))
    check(*single_op("FULLY_CONNECTED", operands, out, fused_activation_function=activation), **REFERENCE_ONLY)


def test_fully_connected_with_fed_weights_and_a_symbolic_batch():
    rng = np.random.default_rng(3)
    rounds = [[random_values(rng, shape, "float32") for shape in [(batch, 2, 6), (5, 12), 5]] for batch in (1, 4)]
    check(single_op("FULLY_CONNECTED", rounds[0], "float32")[0], *rounds, **REFERENCE_ONLY)


@pytest.mark.parametrize("asymmetric", [False, True])
def test_generated_code_follows_the_option_for_weights_labelled_uint8(asymmetric):
    *operands, out = random_layer(np.random.default_rng(11), "dynamic-uint8", (3, 40), (9, 40))
    data, (x,) = single_op("FULLY_CONNECTED", operands, out, asymmetric_quantize_inputs=asymmetric)
    check(data, [np.abs(x)], atol=1e-4)


def test_fully_connected_without_depth_gives_zeros():
    operands = [np.zeros((3, 0), np.float32), np.zeros((2, 0), np.float32), Const(np.ones(2, np.float32))]
    data, feeds = single_op("FULLY_CONNECTED", operands, "float32")
    np.testing.assert_array_equal(Compiled(data).run(feeds)[0], np.zeros((3, 2), np.float32), strict=True)


def test_blockwise_weights():
    rng = np.random.default_rng(4)
    weights = Const(random_values(rng, (8, 96), "int4"), Blocks(rng.uniform(0.01, 0.1, (8, 3)), 32), "int4")
    operands = [random_values(rng, (3, 96), "float32"), weights, Const(random_values(rng, 8, "float32"))]
    check(*single_op("FULLY_CONNECTED", operands, "float32"), reference_oracle=BUILTIN, **REFERENCE_ONLY)


@pytest.mark.parametrize("number_format, block", [("float32", True), ("float32", (1, 4)), ("int8-per-tensor", (1, 16))])
def test_sparse_weights(number_format, block):
    x, weights, bias, out = random_layer(np.random.default_rng(5), number_format, (3, 48), (8, 48))
    weights.value[::2, 16:32] = 0
    model = single_op("FULLY_CONNECTED", [x, weights._replace(sparse=block), bias], out)
    check(*model, reference_oracle=BUILTIN, **REFERENCE_ONLY)


@pytest.mark.parametrize("batch", [1, 4])
def test_shuffled_weights(batch):
    x, weights, bias, _ = random_layer(np.random.default_rng(6), "uint8", (batch, 32), (8, 32))
    outputs = [Out("int16", (2.0**-12, 0)), Out("uint8", x.quant, (batch, 32))]
    data, feeds = single_op("FULLY_CONNECTED", [x, weights, bias], outputs, weights_format="SHUFFLED4x16INT8")
    expected = LiteRT(data, "BUILTIN_REF").run(feeds)[0]
    np.testing.assert_array_equal(Compiled(data, reference=True).run(feeds)[0], expected, strict=True)


def test_uint8_input_with_int16_output():
    *operands, _ = random_layer(np.random.default_rng(7), "uint8", (3, 20), (9, 20))
    check(*single_op("FULLY_CONNECTED", operands, Out("int16", (2.0**-12, 0))), oracle=None)


@pytest.mark.parametrize(
    "number_format", ["float32", "dynamic", "dynamic-per-tensor", "int8-per-tensor", "int16x8-per-tensor", "int16x16"]
)
def test_batch_matmul(number_format):
    rng = np.random.default_rng(8)
    batches = itertools.cycle([((2, 3), ()), ((2, 3), (2, 3)), ((2, 1), (1, 3)), ((), ())])
    for adj_x, adj_y in itertools.product((False, True), repeat=2):
        left_batch, right_batch = ((2,), ()) if number_format.startswith("dynamic") else next(batches)
        left, right = (*left_batch, *((7, 4) if adj_x else (4, 7))), (*right_batch, *((5, 7) if adj_y else (7, 5)))
        x, weights, _, out = random_layer(rng, number_format, left, right, -2 if adj_y else -1)
        options = {"adj_x": adj_x, "adj_y": adj_y, "asymmetric_quantize_inputs": adj_y}
        check(*single_op("BATCH_MATMUL", [x, weights], out, **options), **REFERENCE_ONLY)


@pytest.mark.parametrize("out", [Out("int8", (0.9, -3)), Out("int32", (0.01, 0))])
def test_batch_matmul_of_two_activations_with_zero_points(out):
    rng = np.random.default_rng(9)
    left, right = (Feed(random_values(rng, shape, "int8"), (0.07, 9)) for shape in [(2, 4, 7), (2, 7, 5)])
    check(*single_op("BATCH_MATMUL", [left, right], out), oracle=None)


def test_batch_matmul_with_symbolic_rows():
    rng = np.random.default_rng(10)
    x, weights, _, out = random_layer(rng, "float32", (2, 3, 6), (6, 4), 1)
    model = single_op("BATCH_MATMUL", [x, weights], out)
    check(*model, *resized_feeds(rng, x.value, (3, 1, 6)), **REFERENCE_ONLY)


@pytest.mark.parametrize(
    "name, left, right, options, message",
    [
        ("FULLY_CONNECTED", (2, 5), (3, 4), {}, "does not divide into rows of 4"),
        ("FULLY_CONNECTED", (2, 8), (3, 4), {"keep_num_dims": True}, "differ in depth"),
        ("FULLY_CONNECTED", (2, 4), (1, 3, 4), {}, "expected rank 2"),
        ("FULLY_CONNECTED", (2, 4), (3, 4), {"fused_activation_function": "TANH"}, "activation TANH"),
        ("BATCH_MATMUL", (2, 4), (3, 4), {}, "inner dimensions"),
        ("BATCH_MATMUL", (2, 1, 4), (3, 4, 1), {}, "not broadcastable"),
        ("BATCH_MATMUL", (4,), (4, 1), {}, "expected matrices"),
    ],
)
def test_bad_products_are_refused(name, left, right, options, message):
    operands = [np.zeros(left, np.float32), np.zeros(right, np.float32)]
    data, _ = single_op(name, operands, Out("float32", shape=()), **options)
    with pytest.raises(CompileError, match=rf"{message}.*Node number 0 \({name}\)"):
        Compiled(data)


@pytest.mark.parametrize("reference", [False, True])
def test_int16_batch_matmul_with_per_channel_weights_gives_the_true_product(reference):
    """LiteRT gives zeros here, so float arithmetic is the oracle."""
    rng = np.random.default_rng(3)
    x, weights = rng.integers(-3000, 3000, (5, 24), np.int16), rng.integers(-127, 128, (24, 7), np.int8)
    scales = rng.uniform(0.001, 0.003, 7).astype(np.float32)
    data, feeds = single_op(
        "BATCH_MATMUL", [Feed(x, (0.5, 0)), Const(weights, (scales, 0, 1))], Out("int16", (0.25, 0))
    )
    (result,) = Compiled(data, reference=reference).run(feeds)
    np.testing.assert_allclose(result, 0.5 * x @ (weights * scales) / 0.25, atol=1)


@pytest.mark.parametrize("side, axis", [(0, 0), (0, 1), (1, 0)])
@pytest.mark.parametrize("other", ["float32", "int8", "int16"])
def test_a_constant_of_batch_matmul_may_have_scales_along_any_axis(side, axis, other):
    rng = np.random.default_rng([side, axis])
    steps, scales = rng.integers(-127, 128, (6, 6)).astype(np.int8), rng.uniform(0.002, 0.01, 6).astype(np.float32)
    x, quants = rng.integers(-99, 100, (6, 6)).astype(other), [(0.02, 0), (0.05, 0)]
    (x_scale, _), (result_scale, _) = [(1, 0)] * 2 if other == "float32" else quants
    fed, result = (Feed(x), Out(other)) if other == "float32" else (Feed(x, quants[0]), Out(other, quants[1]))
    operands = [Const(steps, (scales, 0, axis)), fed]
    reals = [steps * np.expand_dims(scales, 1 - axis), x * x_scale]
    order = -1 if side else 1
    data, feeds = single_op("BATCH_MATMUL", operands[::order], result)
    wanted = np.matmul(*reals[::order]) / result_scale
    np.testing.assert_allclose(Compiled(data).run(feeds)[0], wanted, atol=1e-3 if other == "float32" else 0.51)
