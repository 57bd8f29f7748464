"""Values and sizes at the edges: huge sums, NaNs, subnormals, empty axes and oversized windows."""

import itertools

import numpy as np
import pytest

from iree_core.vm.errors import VmError
from tests.support.api_models import run
from tests.support.builder import Const, Feed, ModelBuilder, Out, single_op
from tests.support.differential import BUILTIN, assert_outputs, check
from tests.support.modules import Compiled
from tflite_shim import Interpreter
from tflite_shim.importer.entry import Request

SUBNORMALS = np.float32([0, -0.0, 1e-45, 1e-40, -1e-40, 3e-40, 1.2e-38, -1, np.inf, np.nan])


def on_both(data, feeds):
    """The first output of generated code and of vmla."""
    return [Compiled(data, reference=reference).run(feeds)[0] for reference in (False, True)]


@pytest.mark.parametrize("name", ["SUM", "MEAN"])
@pytest.mark.parametrize(
    "dtype, value, zero_point, shape",
    [("int8", 120, -128, (3000, 3000)), ("uint8", 2, 255, (9_000_000, 1)), ("int16", 30000, 0, (100_000, 3))],
)
def test_quantized_sums_do_not_wrap(name, dtype, value, zero_point, shape):
    axes = [0, 1] if shape[0] == shape[1] else [0]
    count = int(np.prod([shape[axis] for axis in axes]))
    output = Out(dtype, (count if name == "SUM" else 1, zero_point), shape[len(axes) :])
    for result in on_both(*single_op(name, [Feed(np.full(shape, value, dtype), (1, zero_point)), Const(axes)], output)):
        np.testing.assert_array_equal(result, value)


def test_a_quantized_sum_saturates_when_it_is_scaled_up():
    x = Feed(np.full((1, 5000), 100, np.int8), (1, 0))
    for result in on_both(*single_op("SUM", [x, Const([1])], Out("int8", (2.0**-13, 0), (1,)))):
        np.testing.assert_array_equal(result, 127)


@pytest.mark.parametrize("axes", [[1], [0], [0, 2]])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integer_means_are_exact_and_sums_saturate(dtype, axes):
    limits = np.iinfo(dtype)
    x = np.random.default_rng(0).integers(limits.min, limits.max, (7, 37, 3), dtype)
    x[0], x[1] = limits.max, limits.min
    totals = x.astype(object).sum(axis=tuple(axes))
    means = np.sign(totals) * (abs(totals) // (x.size // totals.size))
    for name, expected in (("MEAN", means), ("SUM", np.clip(totals, limits.min, limits.max))):
        for result in on_both(*single_op(name, [x, Const(axes)], Out(dtype, shape=totals.shape))):
            assert result.tolist() == expected.tolist()


@pytest.mark.parametrize("shape", [(6_000_000, 1), (2_000_000, 3)])
def test_a_float_mean_of_millions_stays_accurate(shape):
    data, feeds = single_op("MEAN", [np.full(shape, 0.7, np.float32), Const([0])], Out("float32", shape=shape[1:]))
    np.testing.assert_allclose(Compiled(data).run(feeds)[0], 0.7, rtol=1e-4)


@pytest.mark.parametrize("name", ["REDUCE_MAX", "REDUCE_MIN"])
@pytest.mark.parametrize("depth, axis", [(3, 1), (70, 1), (70, 0)])
def test_a_nan_anywhere_is_the_extreme(name, depth, axis):
    x = np.where(np.eye(depth + 1, depth), np.float32(np.nan), np.float32(3))
    for result in on_both(*single_op(name, [x if axis else x.T.copy(), Const([axis])], "float32")):
        np.testing.assert_array_equal(result, [np.nan] * depth + [3])


@pytest.mark.parametrize("name", ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"])
def test_comparisons_see_subnormals(name):
    check(*single_op(name, [SUBNORMALS[:, None], SUBNORMALS], "bool"))
    check(*single_op(name, [SUBNORMALS, Const(0.0)], "bool"))


@pytest.mark.parametrize("source, target", [*itertools.permutations(["float32", "float64"]), ("float32", "bool")])
def test_casts_keep_subnormals(source, target):
    check(*single_op("CAST", [SUBNORMALS.astype(source)], target), atol=0, rtol=0)


def test_other_decisions_see_subnormals_and_nans():
    divisors = SUBNORMALS[2:]
    check(*single_op("SIGN", [SUBNORMALS], "float32"), atol=0)
    check(*single_op("WHERE", [SUBNORMALS], "int64"))
    check(*single_op("FLOOR_MOD", [SUBNORMALS[:, None], divisors], "float32"), atol=0, rtol=0)
    check(*single_op("FLOOR_DIV", [SUBNORMALS[:7, None], divisors[:5]], "float32"), atol=0)
    check(*single_op("BUCKETIZE", [SUBNORMALS[:-1]], "int32", boundaries=[0.0, 2e-40]))
    for name in ("ARG_MAX", "ARG_MIN"):
        check(*single_op(name, [SUBNORMALS[:6], Const(0)], "int32", output_type="int32"))


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8", "int16", "int32", "int64", "bool"])
@pytest.mark.parametrize("name", ["SUM", "MEAN", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN"])
def test_an_empty_reduction_is_the_same_whichever_shape_came_first(name, dtype):
    if (name, dtype) == ("MEAN", "bool"):
        pytest.skip("no such operator")
    quant = {"int8": (0.5, 3), "int16": (0.5, 0)}.get(dtype)
    data, feeds = single_op(name, [Feed(np.zeros((0, 2), dtype), quant), Const([0])], Out(dtype, quant, (2,)))
    resized = Compiled(data, Request(shapes=((5, 2),), dynamic=((0,),))).run(feeds)[0]
    for result in on_both(data, feeds):
        np.testing.assert_array_equal(result, resized, strict=True)
    if dtype == "float32":
        check(data, feeds, reference_oracle=None)


@pytest.mark.parametrize(
    "name, dtype", [("MAX_POOL_2D", "float32"), ("MAX_POOL_2D", "int8"), ("AVERAGE_POOL_2D", "f4")]
)
@pytest.mark.parametrize("size, stride", [(6, 1), (7, 2), (20, 1)])
def test_a_pool_may_be_larger_than_its_input(name, dtype, size, stride):
    x, quant = np.random.default_rng(0).integers(-99, -1, (2, 5, 9, 3)).astype(dtype), (0.5, 0)
    options = {"filter_height": size, "filter_width": size, "stride_h": stride, "stride_w": stride}
    data, feeds = single_op(name, [Feed(x, quant)], Out(dtype, quant, (2, 1, 1, 3)), padding="VALID", **options)
    (expected,) = check(data, feeds, reference_oracle=None).run(feeds)
    assert_outputs(Compiled(data, reference=True).run(feeds), [expected])


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_shape_arithmetic_outgrows_32_bits_as_in_litert(dtype):
    b = ModelBuilder()
    size = b.op("SHAPE", [b.input((1,), signature=(-1,))], b.tensor((1,), dtype), out_type=dtype)
    product = b.op("MUL", [size, b.constant([-16_000_000], dtype)], b.tensor((1,), dtype))
    b.output(
        b.op(
            "MAXIMUM", [product, b.constant([-(2**31) if dtype == "int32" else -(2**62)], dtype)], b.tensor((1,), dtype)
        )
    )
    interpreter = Interpreter(model_content=b.build())
    for length in (10, 20, 441, 30):
        expected = np.array([length * -16_000_000]).astype(dtype)
        np.testing.assert_array_equal(run(interpreter, np.zeros(length, np.float32)), expected, strict=True)


@pytest.mark.parametrize("name, values", [("RESHAPE", [4, 2]), ("TILE", [2, 3]), ("TRANSPOSE", [1, 0])])
@pytest.mark.parametrize("rank", [2, 3])
def test_shape_operands_of_a_higher_rank(name, values, rank):
    x, operand = np.arange(8, dtype=np.float32).reshape(2, 4), np.array(values, np.int32, ndmin=rank)
    check(*single_op(name, [x, Const(operand)], Out("float32", shape=(4, 2))), reference_oracle=None)


@pytest.mark.parametrize("name", ["ARG_MAX", "SHAPE"])
def test_the_options_decide_the_type_of_an_index(name):
    inputs, options = ([Const(0)], {"output_type": "int64"}) if name == "ARG_MAX" else ([], {"out_type": "int64"})
    check(*single_op(name, [np.float32([[1, 5], [7, 2]]), *inputs], "int32", **options))


@pytest.mark.parametrize("dtype", ["int8", "float16"])
def test_numeric_verify_gives_the_differences(dtype):
    inputs = [Feed(np.arange(-4, 4).astype(dtype), (0.5, 1) if dtype == "int8" else None), SUBNORMALS[:8] + 1]
    check(*single_op("NumericVerify", inputs, "float32", tolerance=5.0, log_if_failed=False), reference_oracle=BUILTIN)


def test_numeric_verify_enforces_its_tolerance():
    x = Feed(np.int8([2, 4]), (0.5, 0))
    data, feeds = single_op("NumericVerify", [x, np.float32([1.2, 2])], "float32", tolerance=1.0, log_if_failed=True)
    model = check(data, feeds, reference_oracle=BUILTIN, compiled=False)
    with pytest.raises(VmError, match="Mismatch"):
        model.run([feeds[0], np.float32([1, 2.6])])


def test_numeric_verify_gives_floats_whatever_its_output_declares():
    operands = [Feed(np.int8([2, -4]), (0.5, 0)), np.float32([1.25, -2])]
    data, feeds = single_op("NumericVerify", operands, Out("int8", (0.5, 0)), tolerance=5.0, log_if_failed=False)
    np.testing.assert_array_equal(Compiled(data).run(feeds)[0], np.float32([-0.25, 0]), strict=True)
