"""NEON's tiles, for each of Arm's feature sets, against the code for this machine. They are emulated on x86-64."""

import math

import numpy as np
import pytest

from iree_core.compiler.backend.llvm import kernel_assembly
from iree_core.compiler.machine.target import Target
from tests.support.builder import Blocks, Const, Feed, ModelBuilder, Out, single_op
from tests.support.contractions import ARITHMETICS, Operands, convolution, matrix
from tests.support.emulation import check_on_neon, run_dispatches
from tests.support.modules import plan_for
from tests.support.raw_kernels import NEON_TARGETS


def dense(arithmetic, rows, depth, units):
    operands = Operands(arithmetic, depth)
    inputs = [operands.input((rows, depth)), operands.weights((units, depth)), operands.bias(units)]
    return single_op("FULLY_CONNECTED", inputs, operands.output)


def four_bit(rows, depth, units, block=None):
    rng = np.random.default_rng([depth, units])
    values, scales = rng.integers(-8, 8, (units, depth)), rng.integers(1, 9, (units, depth // (block or depth))) / 64
    weights = Const(values, Blocks(scales, block) if block else (scales[:, 0], 0, 0), "int4")
    x = np.random.default_rng(depth).uniform(-1, 2, (rows, depth)).astype(np.float32)
    return single_op("FULLY_CONNECTED", [x, weights, None], "float32")


def targets_for(arithmetic):
    """Only bytes are multiplied differently from one feature set to the next."""
    return NEON_TARGETS[:1] if arithmetic in ("float32", "int16") else NEON_TARGETS


@pytest.mark.parametrize("arithmetic", ARITHMETICS)
@pytest.mark.parametrize(
    "filter_shape, stride", [((21, 3, 3, 7), 1), ((8, 3, 3, 3), 2), ((2, 1, 1, 35), 1), ((24, 2, 2, 16), 1)]
)
def test_convolution(filter_shape, stride, arithmetic):
    operands = Operands(arithmetic, math.prod(filter_shape[1:]))
    model = convolution(operands, (2, 5, 6, filter_shape[3]), filter_shape, (stride, stride))
    check_on_neon(*model, targets_for(arithmetic))


@pytest.mark.parametrize("arithmetic", ["float32", "int8", "dynamic"])
@pytest.mark.parametrize("shape", [(1, 48, 67), (3, 24, 15), (9, 4, 12), (37, 33, 40), (18, 64, 32)], ids=str)
def test_fully_connected(shape, arithmetic):
    check_on_neon(*dense(arithmetic, *shape), targets_for(arithmetic))


@pytest.mark.parametrize("rows", [1, 3, 41])
@pytest.mark.parametrize("depth, block", [(96, None), (80, None), (88, None), (96, 32), (256, 128)])
def test_four_bit_weights(depth, block, rows):
    check_on_neon(*four_bit(rows, depth, 403, block))


@pytest.mark.parametrize("rows", [1, 21])
@pytest.mark.parametrize("kind", ["int8", "int8 offset", "int4", "int4 blocks 32"])
def test_weights_that_are_widened_to_floats(kind, rows):
    b, shape = ModelBuilder(), (150, 256)
    weights = b.op("DEQUANTIZE", [matrix(b, kind, shape)], b.tensor(shape))
    b.output(b.op("FULLY_CONNECTED", [b.input((rows, 256)), weights, None], b.tensor((rows, 150))))
    check_on_neon(b.build(), [Operands("dynamic", 1).input((rows, 256)).value], NEON_TARGETS[:1])


@pytest.mark.parametrize("depth", [4, 24, 64])
@pytest.mark.parametrize("lowest_share", [0, 0.02, 0.5, 1])
def test_the_lowest_bytes_are_summed_exactly(lowest_share, depth):
    """Two products of -128 by -128 overflow int16. Each step of a result is far less than that."""
    rng = np.random.default_rng(depth)
    weights = np.where(rng.random((20, depth)) < lowest_share, -128, -127).astype(np.int8)
    weights[:, 1] = -128
    x = np.where(rng.random((7, depth)) < 0.9, -128, 127).astype(np.int8)
    inputs = [Feed(x, (1, 0)), Const(weights, (1, 0)), None]
    check_on_neon(*single_op("FULLY_CONNECTED", inputs, Out("int8", (130 * depth, 0))))


@pytest.mark.parametrize("dtype, zero_point", [("int8", -128), ("int8", 3), ("uint8", 0), ("uint8", 201)])
@pytest.mark.parametrize("scale, bias", [(0.5, 0), (0.5, 60_000), (0.5, 131_000), (300, 0), (1e7, 2**30)])
def test_ties_round_to_even_and_large_results_saturate(scale, bias, dtype, zero_point):
    x = np.arange(256).astype(dtype).reshape(-1, 1)
    weights = Const(np.array([[1], [3], [5], [127]] * 4, dtype), (scale, 0))
    biases = Const(np.int32([bias, -bias] * 8), (scale, 0))
    model = single_op("FULLY_CONNECTED", [Feed(x, (1, zero_point)), weights, biases], Out(dtype, (1, zero_point)))
    check_on_neon(*model, NEON_TARGETS[:1])


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_a_residual_is_added(dtype):
    operands, b = Operands(dtype, 24), ModelBuilder()
    x, weights = operands.input((10, 24)), operands.weights((24, 24))
    source = b.input(x.value.shape, dtype, x.quant)
    product, total = (b.tensor(x.value.shape, dtype, operands.output.quant) for _ in range(2))
    b.op("FULLY_CONNECTED", [source, b.constant(weights.value, quant=weights.quant), None], product)
    b.output(b.op("ADD", [product, source], total))
    check_on_neon(b.build(), [x.value], targets_for(dtype))


@pytest.mark.parametrize("target", NEON_TARGETS, ids=lambda target: target.name)
def test_floats_do_not_depend_on_the_number_of_rows(target):
    one, many = (run_dispatches(*four_bit(rows, 256, 403, 32), target)[0] for rows in (1, 41))
    np.testing.assert_array_equal(one, many[:1])


@pytest.mark.parametrize("name", ["aarch64", "aarch64+dotprod", "aarch64+dotprod+i8mm"])
@pytest.mark.parametrize("arithmetic", ["float32", "int8"])
def test_each_feature_set_multiplies_without_broadcasts(name, arithmetic):
    (segment,) = plan_for(name, dense(arithmetic, 64, 64, 64)[0]).steps
    assert "ld1r" not in kernel_assembly(segment.commands[0].kernel, Target.named(name))
