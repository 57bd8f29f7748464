"""Dense layers and convolutions with 16-bit operands."""

import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from iree_core.compiler.kernels.contraction import tuning
from iree_core.compiler.kernels.contraction.narrowing import MOST_DEPTH, NORMS
from iree_core.compiler.kernels.contraction.scaling import narrowed, scaling_for
from iree_core.compiler.kernels.winograd.tuning import ConvSizes, choose_tiling
from iree_core.compiler.machine.target import Target
from iree_core.dtypes import I16
from tests.support.builder import Const, Feed, ModelBuilder, Out, single_op
from tests.support.half import NATIVE, TARGETS, narrows, normal, relative_error, run_exactly, run_half
from tests.support.modules import Compiled
from tests.support.recurrent import Cell, Layers, lstm_model
from tflite_shim.importer.entry import Request

ERROR = 1.6e-3  # The root mean square of rounding both operands to bfloat16 is 2.3e-3.
each_target = pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)
each_native_target = pytest.mark.parametrize("target", NATIVE, ids=lambda target: target.name)


def dense(x, weights, bias=None, **options):
    return single_op("FULLY_CONNECTED", [Feed(x), Const(weights), bias and Const(bias[0])], Out("float32"), **options)


def convolution(x, weights, stride=1, dilation=1, padding="SAME", bias=1):
    steps = {"stride_h": stride, "stride_w": stride, "dilation_h_factor": dilation, "dilation_w_factor": dilation}
    inputs = [Feed(x), Const(weights), Const(bias * normal(9, len(weights)))]
    return single_op("CONV_2D", inputs, Out("float32"), padding=padding, **steps)


@each_target
@pytest.mark.parametrize(
    "rows, depth, columns", [(1, 96, 200), (2, 65, 64), (7, 128, 40), (23, 111, 77), (300, 64, 64), (40, 1500, 520)]
)
def test_each_row_of_a_dense_layer_is_accurate_at_its_own_magnitude(target, rows, depth, columns):
    x = normal(0, rows, depth) * np.float32(10.0) ** np.linspace(-30, 30, rows, dtype=np.float32)[:, None]
    data, feeds = dense(x, normal(1, columns, depth))
    assert narrows(data, target)
    assert relative_error(run_half(data, feeds, target), run_exactly(data, feeds), axis=1).max() < ERROR


@each_target
def test_each_column_is_accurate_at_its_own_magnitude(target):
    weights = normal(1, 64, 128) * np.float32(10.0) ** np.linspace(-15, 15, 64, dtype=np.float32)[:, None]
    data, feeds = dense(normal(0, 50, 128), weights)
    assert narrows(data, target)
    assert relative_error(run_half(data, feeds, target), run_exactly(data, feeds), axis=0).max() < ERROR


@each_target
def test_large_features_with_small_weights_drown_no_others(target):
    units = np.float32(10.0) ** np.linspace(-4, 6, 75, dtype=np.float32)
    weights = normal(1, 64, 75) / units
    weights[:, 70] = 0
    data, feeds = dense(normal(0, 20, 75) * units, weights, [normal(2, 64)], fused_activation_function="RELU")
    assert narrows(data, target)
    assert relative_error(run_half(data, feeds, target), run_exactly(data, feeds)) < ERROR


@each_target
@pytest.mark.parametrize("depth", [64, 1000, MOST_DEPTH])
def test_no_sum_wraps_where_rows_and_columns_are_parallel(target, depth):
    weights = normal(1, 48, depth)
    weights[0], weights[1], weights[2, 1:] = 1, np.sign(weights[1]), 0
    data, feeds = dense(np.concatenate([weights[:8], -weights[:8]]), weights)
    found, exact = run_half(data, feeds, target), run_exactly(data, feeds)
    assert narrows(data, target)
    np.testing.assert_allclose(*(np.diag(each[:8] - each[8:]) for each in (found, exact)), rtol=2e-2)


@settings(max_examples=60)
@given(st.integers(1, MOST_DEPTH), st.floats(0, 2), st.floats(0, 3), st.integers(0, 100))
def test_no_row_can_make_a_column_wrap(depth, tail, unevenness, seed):
    values = normal(seed, 3, 1, depth)
    weights = np.sign(values) * abs(values) ** np.float32(tail) * np.exp(np.float32(unevenness) * normal(seed, depth))
    if scaling := scaling_for(weights, I16):
        longest_row = NORMS[I16].row * 1.001 + np.sqrt(depth) / 2
        columns = narrowed(weights, *scaling, np.dtype(np.int64))
        assert abs(columns).max() <= 32767 and longest_row * np.linalg.norm(columns, axis=2).max() < 2**31


@each_target
def test_what_is_not_finite_stays_in_its_row(target):
    x, weights = normal(0, 12, 80), normal(1, 64, 80)
    weights += np.sign(weights) / 10
    clean = run_half(*dense(x, weights, [normal(2, 64)]), target)
    x[1, 3], x[3, 79], x[4, 0], x[6, :2], x[8] = np.nan, np.inf, -np.inf, (np.inf, -np.inf), 0
    data, feeds = dense(x, weights, [normal(2, 64)])
    found, exact = run_half(data, feeds, target), run_exactly(data, feeds)
    assert_array_equal(found[[1, 3, 4, 8]], exact[[1, 3, 4, 8]])
    assert np.isnan(found[6]).all()
    assert_array_equal(found[[0, 2, 5, 7, 9, 10, 11]], clean[[0, 2, 5, 7, 9, 10, 11]])


@each_target
@pytest.mark.parametrize(
    "weights",
    [
        np.eye(64, dtype=np.float32),
        np.maximum(4 - abs(np.arange(256) - 4 * np.arange(64)[:, None]), 0).astype(np.float32),
        np.where(np.eye(64), np.inf, 1).astype(np.float32),
        np.zeros((64, 64), np.float32),
        normal(1, 2, 512),
        normal(1, 64, 2),
        normal(1, 32, MOST_DEPTH + 2),
    ],
    ids=["selection", "filter bank", "infinite", "zeros", "few columns", "shallow", "deep"],
)
def test_layers_that_would_lose_or_gain_nothing_stay_float32(target, weights):
    assert not narrows(dense(normal(0, 64, weights.shape[1]), weights)[0], target)


@each_target
@pytest.mark.parametrize(
    "image, filters, options",
    [
        ((2, 9, 11, 32), (64, 3, 3, 32), {"stride": 2}),
        ((1, 20, 19, 3), (96, 7, 7, 3), {"stride": 2}),
        ((1, 30, 30, 21), (72, 3, 3, 21), {"dilation": 2}),
        ((3, 5, 5, 64), (48, 2, 2, 64), {"stride": 2, "padding": "VALID"}),
        ((1, 33, 1, 64), (64, 3, 1, 64), {"stride": 2}),
        ((2, 7, 7, 256), (400, 3, 3, 256), {"stride": 2}),
    ],
)
def test_a_window_depends_on_its_own_pixels_alone(target, image, filters, options):
    x = normal(0, *image)
    x[0, -1, -1] *= 1e6
    x[0, 0, 0, 1] = np.nan
    data, feeds = convolution(x, normal(1, *filters), **options)
    found, exact = run_half(data, feeds, target), run_exactly(data, feeds)
    assert narrows(data, target)
    assert_array_equal(np.isnan(found), np.isnan(exact))
    assert np.nanmax(relative_error(found, exact, axis=3)) < ERROR


@each_target
def test_transposed_convolution(target):
    inputs = [Const(np.int32([1, 10, 14, 64])), Const(normal(1, 64, 4, 4, 48)), Feed(normal(0, 1, 5, 7, 48))]
    data, feeds = single_op("TRANSPOSE_CONV", inputs, Out("float32"), padding="SAME", stride_h=2, stride_w=2)
    assert narrows(data, target)
    assert relative_error(run_half(data, feeds, target), run_exactly(data, feeds)) < ERROR


@each_target
def test_a_stack_of_constant_matrices(target):
    data, feeds = single_op("BATCH_MATMUL", [Feed(normal(0, 2, 1, 9, 96)), Const(normal(1, 3, 96, 70))], Out("float32"))
    assert narrows(data, target)
    assert relative_error(run_half(data, feeds, target), run_exactly(data, feeds)) < ERROR


@each_native_target
@pytest.mark.parametrize("depth, columns", [(72, 24), (1024, 600)])
def test_a_row_gives_the_same_bits_in_any_batch_on_any_threads_and_in_any_variant(target, depth, columns):
    x, weights = normal(0, 150, depth), normal(1, columns, depth)
    expected = run_half(*dense(x, weights), target)
    data, _ = dense(x[:1], weights)
    assert_array_equal(run_half(data, [x[7:8]], target), expected[7:8])
    for first in (1, 100):
        model = Compiled(data, Request(shapes=((first, depth),), dynamic=((0,),)), target=target, threads=3)
        for rows in (150, 1, 3, 9, 58):
            assert_array_equal(model.run([x[-rows:]])[0], expected[-rows:])


@each_native_target
def test_an_image_gives_the_same_bits_in_any_batch_and_variant(target):
    x, weights = normal(0, 3, 13, 6, 24), normal(1, 64, 3, 3, 24)
    expected = run_half(*convolution(x, weights, stride=2), target)
    data, _ = convolution(x[:1, :4, :4], weights, stride=2)
    model = Compiled(data, Request(shapes=((1, 4, 4, 24),), dynamic=((0, 1, 2),)), target=target, threads=2)
    assert_array_equal(model.run([x[1:]])[0], expected[1:])


@each_native_target
@pytest.mark.parametrize("batch, cell", [(1, Cell(96)), (5, Cell(130, peephole=True, projection=97))])
def test_lstm(target, batch, cell):
    data, (x,) = lstm_model(Layers("float"), cell, (batch, 12, 71))
    found = run_half(data, [x], target)
    assert 1e-5 < relative_error(found, run_exactly(data, [x])) < ERROR
    x[0, 4, 0] = np.nan
    spoiled = run_half(data, [x], target)
    assert np.isnan(spoiled[0, 4:]).all()
    assert_array_equal(spoiled[1:], found[1:])


def product(left, right, adjoint=False):
    right = np.ascontiguousarray(right.swapaxes(-1, -2)) if adjoint else right
    return single_op("BATCH_MATMUL", [Feed(left), Feed(right)], Out("float32"), adj_y=adjoint)


@pytest.mark.parametrize("target", [target for target in NATIVE if target.is_x86], ids=lambda target: target.name)
@pytest.mark.parametrize("adjoint", [False, True])
def test_a_product_of_two_inputs(target, adjoint):
    left, right = normal(0, 3, 70, 77), normal(1, 3, 77, 300) * np.float32(10.0) ** np.linspace(-20, 20, 300, dtype="f")
    left[0, 0], right[1, 5, 7] = right[0, :, 150], np.nan
    data, feeds = product(left, right, adjoint)
    found, exact = run_half(data, feeds, target), run_exactly(data, feeds)
    assert narrows(data, target)
    assert_array_equal(np.isnan(found), np.isnan(exact))
    assert np.nanmax(relative_error(found.astype(float), exact, axis=1)) < ERROR
    first = tuple(feed[:1, :9, :9].shape for feed in feeds)
    model = Compiled(data, Request(shapes=first, dynamic=((0, 1, 2),) * 2), target=target, threads=2)
    assert_array_equal(model.run([feeds[0][2:, :3], feeds[1][2:]])[0], found[2:, :3])


@pytest.mark.parametrize("seed", range(*map(int, os.environ.get("RANDOM_GRAPHS", "0:8").split(":"))))
def test_random_convolutions_give_the_same_bits_in_every_variant(seed, monkeypatch):
    if not NATIVE:
        pytest.skip("this CPU gains nothing")
    monkeypatch.setattr(tuning, "gains_by_narrowing", lambda *arguments: True)
    rng, target = np.random.default_rng(seed), NATIVE[seed % len(NATIVE)]
    depth, channels = (int(rng.choice([1, 3, 8, 17, 32, 48, 100, 320])) for _ in range(2))
    weights = normal(seed, channels, *rng.integers(1, 4, 2), depth) * np.exp(seed % 2 * 2 * normal(seed, depth))
    options = {"stride": int(rng.integers(1, 3)), "dilation": int(rng.integers(1, 3)), "padding": "SAME"}
    first, *others = (normal(seed, rng.integers(1, 3), *rng.choice([1, 2, 5, 9, 31], 2), depth) for _ in range(3))
    data, _ = convolution(first, weights, **options)
    model = Compiled(data, Request(shapes=(others[0].shape,), dynamic=((0, 1, 2),)), target=target, threads=2)
    for x in (*others, first):
        (found,) = model.run([x])
        assert_array_equal(found, Compiled(data, Request(shapes=(x.shape,)), target=target).run([x])[0])
        (exact,) = Compiled(data, Request(shapes=(x.shape,)), reference=True).run([x])
        assert abs(found - exact).max() < 3 * ERROR * np.linalg.norm(weights[0]) + ERROR * abs(exact).max()
    assert model.run([first[:0]])[0].size == 0


@each_target
@pytest.mark.parametrize("rows", [1, 90])
def test_bytes_that_are_dequantised_meet_narrow_rows_as_they_are(target, rows):
    b, weights = ModelBuilder(), np.random.default_rng(0).integers(-128, 128, (200, 301)).astype(np.int8)
    real = b.op("DEQUANTIZE", [b.constant(weights, quant=(np.linspace(0.01, 1, 200), 0, 0))], b.tensor(weights.shape))
    b.output(b.op("FULLY_CONNECTED", [b.input((rows, 301)), real, None], b.tensor((rows, 200))))
    data, feeds = b.build(), [normal(0, rows, 301)]
    assert narrows(data, target) or not target.is_x86
    assert relative_error(run_half(data, feeds, target), run_exactly(data, feeds)) < ERROR


@pytest.mark.parametrize("side, channels", [(32, 16), (28, 24), (8, 64), (7, 256)])
def test_winograd_stays_where_direct_sums_would_be_slower(side, channels):
    target = Target.named("x86-64-v4+avx512vnni").with_half()
    assert choose_tiling(target, ConvSizes(1, side, side, channels, (3, 3), channels))
