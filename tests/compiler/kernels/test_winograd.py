"""Convolutions by Winograd's algorithm."""

import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from iree_core.compiler.kernels.winograd import safety, tuning
from iree_core.compiler.kernels.winograd.kernel import Winograd
from iree_core.compiler.lowering.site import Site
from tests.support.api_models import run
from tests.support.builder import ModelBuilder
from tests.support.contractions import runnable_targets
from tests.support.differential import LiteRT, assert_outputs, check
from tests.support.emulation import run_dispatches
from tests.support.modules import Compiled, plan_for
from tests.support.raw_kernels import EMULATED_TARGETS
from tflite_shim import Interpreter

TOLERANCE = {"atol": 4e-5, "rtol": 0}  # For results that reach about five.


@pytest.fixture
def kernels(monkeypatch):
    """The Winograd kernels that have been dispatched."""
    seen, dispatch = [], Site.dispatch

    def record(site, kernel, *arguments, **options):
        seen.extend([kernel] if isinstance(kernel, Winograd) else [])
        dispatch(site, kernel, *arguments, **options)

    monkeypatch.setattr(Site, "dispatch", record)
    return seen


@pytest.fixture(params=[4, 6])
def forced(request, monkeypatch, kernels):
    """Takes patches of one size, however little that gains."""
    monkeypatch.setattr(tuning, "PATCH_SIZES", (request.param,))
    monkeypatch.setattr(tuning, "_LEAST_GAIN", 0)
    monkeypatch.setattr(tuning, "_LEAST_SAVING", -math.inf)
    monkeypatch.setattr(tuning, "_cheapest", tuning._cheapest.__wrapped__)
    yield
    assert {kernel.transforms.across.size for kernel in kernels} == {request.param}


def normal(*shape, scale=1.0):
    return np.random.default_rng(shape).normal(0, scale, shape).astype(np.float32)


def conv(b, x, depth, channels, taps=(3, 3), padding="SAME", activation="NONE", stride=1, dilation=1):
    weights = b.constant(normal(channels, *taps, depth, scale=1 / math.sqrt(math.prod(taps) * depth)))
    options = {
        "stride_h": 1,
        "stride_w": stride,
        "dilation_w_factor": dilation,
        "padding": padding,
        "fused_activation_function": activation,
    }
    stated = (*b.graph.tensors[x].shape[:3], channels)
    return b.op("CONV_2D", [x, weights, b.constant(normal(channels))], b.tensor(stated), **options)


def layers(shape, channels, *, count=1, **options):
    b = ModelBuilder()
    x = b.input(shape, "float32")
    for depth in [shape[3], *[channels] * (count - 1)]:
        x = conv(b, x, depth, channels, **options)
    b.output(x)
    return b.build(), [normal(*shape)]


@pytest.mark.parametrize(
    ("shape", "channels", "padding", "activation"),
    [
        ((1, 16, 12, 16), 32, "SAME", "NONE"),
        ((3, 9, 14, 21), 37, "SAME", "RELU6"),
        ((2, 13, 7, 3), 5, "VALID", "RELU"),
        ((1, 1, 1, 48), 112, "SAME", "NONE"),
        ((1, 3, 70, 34), 16, "VALID", "RELU_N1_TO_1"),
    ],
)
def test_edges_and_partial_vectors(forced, shape, channels, padding, activation):
    check(*layers(shape, channels, padding=padding, activation=activation), reference_oracle=None, **TOLERANCE)


@pytest.mark.parametrize("target", runnable_targets()[1:], ids=lambda target: target.name)
def test_lower_targets(forced, target):
    check(*layers((2, 10, 11, 19), 27), reference_oracle=None, target=target, **TOLERANCE)


@pytest.mark.parametrize("target", EMULATED_TARGETS[:1], ids=lambda target: target.name)
def test_emulated_target(forced, target):
    data, feeds = layers((1, 10, 11, 9), 18)
    assert_outputs(run_dispatches(data, feeds, target), LiteRT(data).run(feeds), **TOLERANCE)


def test_one_module_serves_all_batches_and_sizes(forced):
    data, feeds = layers((1, 8, 8, 16), 24)
    others = [[normal(*shape, 16)] for shape in [(3, 1, 5), (2, 33, 18), (1, 4, 1)]]
    check(data, feeds, *others, reference_oracle=None, **TOLERANCE)


@pytest.mark.parametrize("taps", [(2, 2), (4, 4), (5, 5), (1, 3), (3, 1), (5, 2)], ids=str)
def test_other_filters(kernels, taps):
    check(*layers((1, 40, 41, 64), 64, taps=taps), reference_oracle=None, **TOLERANCE)
    assert len(kernels) == 1


@pytest.mark.parametrize(
    ("shape", "channels", "options"),
    [
        ((1, 64, 264, 8), 8, {"taps": (3, 39)}),
        ((2, 33, 131, 5), 7, {"taps": (3, 20), "padding": "VALID", "activation": "RELU"}),
        ((1, 1, 4001, 32), 32, {"taps": (1, 9)}),
        ((1, 60, 120, 16), 32, {"taps": (3, 8), "stride": 3}),
        ((1, 60, 120, 16), 16, {"taps": (3, 6), "stride": 2, "padding": "VALID"}),
    ],
    ids=str,
)
def test_wide_filters_are_folded_into_channels(kernels, shape, channels, options):
    data, feeds = layers(shape, channels, **options)
    plan_for("x86-64-v3", data)
    (kernel,) = kernels
    assert kernel.depths[0].dim > shape[3]
    for target in runnable_targets():
        check(data, feeds, reference_oracle=None, target=target, **TOLERANCE)


@pytest.mark.parametrize(("taps", "padding"), [((10, 4), "SAME"), ((7, 3), "VALID")], ids=str)
def test_tall_filters_are_cut_into_bands(kernels, taps, padding):
    data, feeds = layers((1, 50, 20, 32), 32, taps=taps, padding=padding)
    check(data, feeds, [normal(2, 7, 20, 32)], reference_oracle=None, **TOLERANCE)
    (kernel,) = kernels
    assert kernel.transforms.down.taps < taps[0]


def test_a_folded_filter_serves_all_widths(kernels):
    data, feeds = layers((1, 64, 200, 8), 8, taps=(3, 21))
    check(data, feeds, [normal(1, 5, 1, 8)], [normal(1, 7, 47, 8)], reference_oracle=None, **TOLERANCE)
    assert len(kernels) == 1


@pytest.mark.parametrize(("depths", "fused"), [((16, 32, 5), True), ((16, 16), True), ((6, 26), False)])
def test_concatenated_inputs_and_residual(kernels, depths, fused):
    b, image = ModelBuilder(), (2, 23, 26)
    *parts, residual = (b.input((*image, depth), "float32") for depth in (*depths, 40))
    y = conv(b, b.op("CONCATENATION", parts, b.tensor((), "float32"), axis=3), sum(depths), 40)
    b.output(b.op("ADD", [y, residual], b.tensor((), "float32"), fused_activation_function="RELU"))
    feeds = [normal(*image, depth) + index / 8 for index, depth in enumerate((*depths, 40))]
    compiled = check(b.build(), feeds, reference_oracle=None, **TOLERANCE)
    assert (compiled.ops == ["ConvOfConcat"]) == fused
    assert [kernel.epilogue.is_identity for kernel in kernels] == [False]


def test_a_deep_model_stays_accurate_on_any_threads(kernels):
    data, feeds = layers((1, 32, 32, 64), 64, count=20, activation="RELU")
    (expected,), (actual,) = LiteRT(data).run(feeds), Compiled(data).run(feeds)
    assert len(kernels) == 20
    assert np.abs(actual - expected).max() < 1e-5 * np.ptp(expected)
    np.testing.assert_array_equal(Compiled(data, threads=2).run(feeds)[0], actual)


def spoiled(kind, x):
    """`x`, made hard for an algorithm that mixes a window with its neighbours."""
    rng, x = np.random.default_rng(0), x.copy()
    places = tuple(rng.integers(0, extent, 6) for extent in x.shape)
    height, width = x.shape[1:3]
    match kind:
        case "masked":
            x[:, 3 : height - 5, 2 : width - 7] = 0
        case "faint":
            x[:, 3 : height - 5, 2 : width - 7] *= 1e-6
        case "sparse":
            x *= rng.random(x.shape) < 0.003
        case "one channel":
            x[..., 1:] *= 1e-7
        case "grid of spikes":
            x[:, ::3, ::3, 0] *= 1e7
        case "wide range":
            x *= np.exp(rng.normal(0, 4, x.shape))
        case "tiny":
            x[:, 3 : height - 5] = 0
            x *= 1e-25
        case _:
            x[places] = kind
    return x


def assert_accurate_in_each_window(data, x, weights):
    """Against the magnitudes of each result's own products."""
    padding = [(0, 0), *(((size - 1) // 2, size // 2) for size in weights.shape[1:3]), (0, 0)]
    windows = sliding_window_view(np.pad(x.astype(np.float64), padding), weights.shape[1:3], (1, 2))
    with np.errstate(invalid="ignore"):
        exact, own = (np.tensordot(f(windows), f(weights), ((4, 5, 3), (1, 2, 3))) for f in (np.asarray, np.abs))
    (actual,), finite = Compiled(data).run([x]), np.isfinite(exact)
    np.testing.assert_array_equal(actual[~finite], exact[~finite])
    assert (np.abs(actual[finite] - exact[finite]) <= 1e-5 * own[finite]).all()


def convolution_by(weights, shape, *consumers):
    b = ModelBuilder()
    inputs = [b.input(shape), b.constant(weights), b.constant(np.zeros(len(weights), np.float32))]
    y = b.op("CONV_2D", inputs, b.tensor(), padding="SAME", stride_h=1, stride_w=1)
    for name in consumers:
        y = b.op(name, [y], b.tensor())
    b.output(y)
    return b.build()


HARD_DATA = ["masked", "faint", "sparse", "one channel", "grid of spikes", "wide range", "tiny"]
HARD_DATA += [1e4, 1e9, 1e25, np.inf, np.nan]


def test_each_result_is_accurate_in_its_own_window(forced):
    shape, weights = (2, 21, 23, 19), normal(21, 3, 3, 19)
    weights[..., 5] = 0
    weights[3] *= 1e-5
    for kind in HARD_DATA:
        assert_accurate_in_each_window(convolution_by(weights, shape), spoiled(kind, normal(*shape)), weights)


@pytest.mark.parametrize("shape, taps", [((1, 24, 264, 8), (3, 39)), ((1, 50, 20, 32), (7, 3))], ids=str)
def test_the_gaps_of_folded_filters_pass_nothing_on(kernels, shape, taps):
    weights = normal(shape[3], *taps, shape[3])
    weights[0, 0, 0, 0] = -0.0
    for kind in ("masked", 1e9, np.nan):
        assert_accurate_in_each_window(convolution_by(weights, shape), spoiled(kind, normal(*shape)), weights)
    assert [kernel.has_gaps for kernel in kernels] == [True] * 3


def test_ordinary_data_is_transformed(forced, monkeypatch):
    data, (x,) = layers((1, 16, 16, 32), 32)
    (usual,) = Compiled(data).run([np.maximum(x, 0)])
    monkeypatch.setattr(safety, "_LEAST_OWN", 0)
    np.testing.assert_array_equal(Compiled(data).run([np.maximum(x, 0)])[0], usual)


@pytest.mark.parametrize("kind", ["counting", "one tap", "half of the channels", "pruned"])
def test_filters_that_few_patches_would_suit_are_summed_directly(kernels, kind):
    weights = normal(32, 3, 3, 32)
    match kind:
        case "counting":
            weights[7] = 1
        case "one tap":
            weights[7] *= np.arange(9).reshape(3, 3, 1) == 4
        case "half of the channels":
            weights[:16, ..., 16:] = weights[16:, ..., :16] = 0
        case "pruned":
            weights *= np.abs(weights) > 1
    Compiled(convolution_by(weights, (1, 32, 32, 32)))
    assert not kernels


@pytest.mark.parametrize("consumers, transformed", [(["TANH"], True), (["FLOOR"], False), (["ABS", "SQRT"], False)])
def test_sums_stay_direct_before_a_consumer_that_magnifies_noise(kernels, consumers, transformed):
    Compiled(convolution_by(normal(32, 3, 3, 32), (1, 32, 32, 32), *consumers))
    assert bool(kernels) == transformed


@pytest.mark.parametrize(("shape", "channels"), [((1, 64, 64, 1), 32), ((1, 6, 6, 8), 8), ((1, 2, 2, 256), 256)])
def test_direct_method_stays_where_it_is_as_fast(kernels, shape, channels):
    Compiled(layers(shape, channels)[0])
    assert not kernels


@pytest.mark.parametrize("label, transformed", [("int8", True), ("uint8", False)])
def test_sums_stay_direct_before_layers_on_which_all_of_tflites_kernels_agree(kernels, label, transformed):
    b = ModelBuilder()
    x = conv(b, b.input((1, 32, 32, 32)), 32, 32)
    operands = [x, b.constant(np.ones((8, 1, 1, 32)), label, (0.01, 0)), b.constant(normal(8))]
    b.output(b.op("CONV_2D", operands, b.tensor(()), padding="SAME", stride_w=1, stride_h=1))
    Compiled(b.build())
    assert bool(kernels) == transformed


@pytest.mark.parametrize("stored", [2, 40])
def test_earlier_sizes_change_no_bit(monkeypatch, stored):
    monkeypatch.setenv("TFLITE_SHIM_CACHE_BYTES", "0")
    data, _ = layers((1, stored, stored, 64), 64)
    used = Interpreter(model_content=data)
    for side in (3, 90, 4, 24):
        x = normal(1, side, side, 64)
        np.testing.assert_array_equal(run(used, x), run(Interpreter(model_content=data), x))
