"""What the file can say about quantised weights: each field is honoured, or refused."""

import numpy as np
import pytest

from iree_core.compiler.ir.checks import CompileError
from tests.support.builder import Blocks, Const, Feed, Out, single_op
from tests.support.contractions import Operands, runnable_targets
from tests.support.differential import BUILTIN, LiteRT, assert_outputs, check
from tests.support.layers import random_values
from tests.support.modules import Compiled

LAYERS = {
    "FULLY_CONNECTED": ((40, 24), (19, 24), 0),
    "CONV_2D": ((1, 7, 6, 8), (19, 3, 3, 8), 0),
    "DEPTHWISE_CONV_2D": ((1, 7, 6, 19), (1, 3, 3, 19), 3),
    "TRANSPOSE_CONV": ((1, 7, 6, 8), (19, 3, 3, 8), 0),
}
RANGES = {"int2": (-2, 2), "int4": (-8, 8), "uint4": (0, 16), "int8": (-127, 128), "uint8": (0, 256)}
A4W2 = "cint2_fp32_int4_e8m0_drq"


def layer(name, x, weights, bias, out, **options):
    if name == "FULLY_CONNECTED":
        return single_op(name, [x, weights, bias], out, **options)
    inputs = [Const([1, 7, 6, len(weights.value)]), weights, x] if name == "TRANSPOSE_CONV" else [x, weights]
    return single_op(name, inputs + [bias] * (bias is not None), out, stride_h=1, stride_w=1, **options)


@pytest.mark.parametrize("arithmetic", ["int8", "int16", "dynamic"])
@pytest.mark.parametrize("name", LAYERS)
def test_negative_filter_scales(name, arithmetic):
    (image, shape, axis), operands = LAYERS[name], Operands(arithmetic, 24)
    x, weights, bias = operands.input(image), operands.weights(shape, axis), operands.bias(19)
    signs = np.resize([1, -1, -1], 19)
    negated = Const(
        weights.value * signs.reshape(-1, *[1] * (len(shape) - 1 - axis)), (signs * weights.quant[0], 0, axis)
    )
    negated_bias = bias._replace(value=bias.value * signs.astype(bias.value.dtype)) if bias.quant else bias
    options = {"asymmetric_quantize_inputs": True} if name == "FULLY_CONNECTED" else {}
    data, feeds = layer(name, x, negated._replace(dtype="int8"), negated_bias, operands.output, **options)
    # LiteRT's default kernels for int8 round in fixed point here, as XNNPACK refuses the scales.
    model = check(data, feeds, oracle=BUILTIN, steps=int(arithmetic == "int8"), atol=0.02)
    positive = Compiled(layer(name, x, weights, bias, operands.output, **options)[0])
    # Halves are rounded up in int16, whatever their sign.
    assert_outputs(model.run(feeds), positive.run(feeds), [int(arithmetic == "int16")])


@pytest.mark.parametrize("target", runnable_targets(), ids=lambda target: target.name)
@pytest.mark.parametrize("scale", [None, 2.0**-6, 3.0])
@pytest.mark.parametrize(
    "name, bias_type, has_bias",
    [
        *(("FULLY_CONNECTED", bias_type, has_bias) for bias_type in ("int32", "int64") for has_bias in (False, True)),
        *((name, bias_type, True) for name in ("CONV_2D", "TRANSPOSE_CONV") for bias_type in ("int32", "int64")),
    ],
)
def test_int16_layers_round_as_litert_does(name, bias_type, has_bias, scale, target):
    (image, shape, _), rng = LAYERS[name], np.random.default_rng(0)
    shape = (16, *shape[1:])  # LiteRT's TRANSPOSE_CONV rounds halves otherwise in channels that fill no vector.
    reach = 9 if scale == 3.0 else 2000
    x = Feed(rng.integers(-reach, reach, image, np.int16), (1.0, 0))
    scales = rng.uniform(0.001, 0.01, 16) if scale is None else np.full(16, scale)
    weights = Const(random_values(rng, shape, "int8"), (scales, 0, 0))
    bias = Const(rng.integers(-999, 999, 16).astype(bias_type), (scales, 0, 0)) if has_bias else None
    model = layer(name, x, weights, bias, Out("int16", (1.0, 0)), quantized_bias_type=bias_type)
    check(*model, steps=0, reference_oracle=None, target=target)


@pytest.mark.parametrize("arithmetic", ["dynamic", "int8"])
def test_int4_weights_with_a_zero_point_of_8_are_unsigned(arithmetic):
    operands = Operands(arithmetic, 64)
    weights = Const(operands.rng.integers(0, 16, (6, 64)), (np.linspace(0.01, 0.03, 6), 8, 0), "int4")
    model = single_op("FULLY_CONNECTED", [operands.input((3, 64)), weights, None], operands.output)
    check(*model, reference_oracle=None, steps=0)


@pytest.mark.parametrize(
    "name, arithmetic", [("FULLY_CONNECTED", "dynamic"), ("FULLY_CONNECTED", "int8"), ("CONV_2D", "int8")]
)
def test_zero_points_that_litert_refuses_are_not_ignored(name, arithmetic):
    (image, shape, _), operands = LAYERS[name], Operands(arithmetic, 24)
    weights = operands.weights(shape)
    weights = weights._replace(quant=(weights.quant[0], 3, 0))
    data, _ = layer(name, operands.input(image), weights, operands.bias(19), operands.output)
    with pytest.raises(CompileError, match="the filter has the zero point 3"):
        Compiled(data)


@pytest.mark.parametrize("dtype", ["float16", "int8", "int4", "int2"])
def test_float16_activations_with_a_float32_bias(dtype):
    rng = np.random.default_rng(1)
    x, bias = rng.uniform(-1, 1, (3, 64)).astype(np.float16), Const(rng.uniform(-1, 1, 9).astype(np.float32))
    if dtype == "float16":
        weights = Const(rng.uniform(-1, 1, (9, 64)).astype(dtype))
    else:
        weights = Const(rng.integers(*RANGES[dtype], (9, 64)), (rng.uniform(0.5, 1, 9) / RANGES[dtype][1], 0, 0), dtype)
    model = single_op("FULLY_CONNECTED", [x, weights, bias], Out("float16", shape=(3, 9)))
    check(*model, reference_oracle=None, atol=0.05)  # XNNPACK quantises, and may sum, in float16.


def blockwise(dtype, shape, block_shape, zero_point):
    """Weights, and their real values."""
    rng = np.random.default_rng(2)
    counts = -(-np.array(shape) // block_shape)
    values = rng.integers(*RANGES[dtype], shape)
    scales = (rng.uniform(0.5, 1, counts) / RANGES[dtype][1]).astype(np.float16)
    zero_points = rng.integers(-2, 3, counts) if zero_point == "each" else np.full((1, 1), zero_point)
    rows, columns = np.ix_(*(np.arange(extent) // size for extent, size in zip(shape, block_shape, strict=True)))
    real = (values - np.broadcast_to(zero_points, counts)[rows, columns]) * scales[rows, columns].astype(np.float64)
    quant = Blocks(scales, block_shape, zero_points.astype(np.float32) if zero_points.any() else None)
    return Const(values, quant, dtype), real.astype(np.float32)


BLOCKWISE = [
    ("int4", (1, 32), 0),
    ("int4", (2, 24), "each"),
    ("int2", (1, 64), -0.5),
    ("uint4", (3, 16), 8),
    ("int8", (7, 5), 0),
    ("uint8", (1, 32), 3.25),
]


@pytest.mark.parametrize("asymmetric", [False, True])
@pytest.mark.parametrize("dtype, block_shape, zero_point", BLOCKWISE)
def test_block_shapes_in_a_dynamic_range_layer(dtype, block_shape, zero_point, asymmetric):
    weights, _ = blockwise(dtype, (7, 64), block_shape, zero_point)
    operands = Operands("dynamic", 64)
    inputs = [operands.input((3, 64)), weights, operands.bias(7)]
    model = single_op("FULLY_CONNECTED", inputs, "float32", asymmetric_quantize_inputs=asymmetric, version=17)
    check(*model, compiled=dtype not in ("int8", "uint8"), atol=1e-4)


@pytest.mark.parametrize("dtype, block_shape, zero_point", BLOCKWISE)
def test_block_shapes_in_an_int8_layer(dtype, block_shape, zero_point):
    weights, _ = blockwise(dtype, (7, 64), block_shape, zero_point)
    inputs = [Operands("int8", 64).input((3, 64)), weights, Const(np.arange(7, dtype=np.int32) * 40, (0.01, 0))]
    model = single_op("FULLY_CONNECTED", inputs, Out("int8", (0.1, -5)), fused_activation_function="RELU", version=16)
    check(*model, steps=0)


@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize("dtype, block_shape, zero_point", [*BLOCKWISE, ("int4", 32, 0), ("int4", 16, "each")])
def test_blockwise_tensors_dequantize_to_their_real_values(dtype, block_shape, zero_point, reference):
    has_shape = isinstance(block_shape, tuple)
    weights, real = blockwise(dtype, (7, 64), block_shape if has_shape else (1, block_shape), zero_point)
    weights, rows = weights._replace(quant=weights.quant._replace(block_size=block_shape)), np.int32([6, 0, 3])
    for name, inputs, expected in [("DEQUANTIZE", [weights], real), ("EMBEDDING_LOOKUP", [rows, weights], real[rows])]:
        data, feeds = single_op(name, inputs, Out("float32", shape=expected.shape))
        assert_outputs(Compiled(data, reference=reference).run(feeds), [expected], atol=0)


def test_a_fed_blockwise_tensor_dequantizes():
    weights, real = blockwise("int8", (7, 64), (2, 16), "each")
    data, feeds = single_op("DEQUANTIZE", [Feed(weights.value, weights.quant, "int8")], Out("float32", shape=(7, 64)))
    assert_outputs(Compiled(data).run(feeds), [real], atol=0)


def test_an_embedding_table_keeps_its_zero_points():
    table, zero_points = np.arange(-60, 60, 10, np.int8).reshape(3, 4), np.array([0, 5, -100])
    inputs = [np.int32([2, 1]), Const(table, ([0.5] * 3, zero_points, 0))]
    data, feeds = single_op("EMBEDDING_LOOKUP", inputs, Out("float32", shape=(2, 4)))
    np.testing.assert_array_equal(Compiled(data).run(feeds)[0], (table - zero_points[:, None])[[2, 1]] / 2)


@pytest.mark.parametrize("name", ["ADD", "BATCH_MATMUL"])
def test_other_operators_refuse_blockwise_operands(name):
    weights, _ = blockwise("int8", (4, 4), (1, 2), 0)
    data, _ = single_op(name, [np.zeros((4, 4), np.int8), weights], Out("int8", shape=(4, 4)))
    with pytest.raises(CompileError, match="input 1 is quantized in blocks"):
        Compiled(data)


def with_quant_spec(spec):
    rng = np.random.default_rng(3)
    x = (rng.standard_normal((5, 96)) * np.repeat([0.01, 0, 30], 32)).astype(np.float32)
    weights = Const(rng.integers(-2, 2, (8, 96)), (rng.uniform(0.5, 1, 8), 0, 0), "int2")
    inputs = [x, weights, Const(random_values(rng, 8, "float32"))]
    return single_op("FULLY_CONNECTED", inputs, Out("float32", shape=(5, 8)), quant_spec=spec)


@pytest.mark.parametrize("dilation", [0, 1.0, 1.5])
def test_the_quant_spec_for_4_bit_activations(dilation):
    check(*with_quant_spec({"spec": A4W2, "act_dilation": dilation}), compiled=False, atol=1e-4)


@pytest.mark.parametrize("spec", [{"spec": "new", "act_dilation": 1.0}, {"spec": A4W2}, {}, b"\xff\xff\xff"])
def test_any_other_quant_spec_is_refused(spec):
    data, feeds = with_quant_spec(spec)
    with pytest.raises(CompileError, match="quant_spec"):
        Compiled(data)
    with pytest.raises(RuntimeError):
        LiteRT(data).run(feeds)
