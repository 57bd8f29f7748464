"""Networks whose images stay in float16 from layer to layer."""

import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from iree_core.compiler.ir import dims
from iree_core.compiler.machine.instructions import keeps_halves
from iree_core.compiler.ops.fused import InHalves
from iree_core.compiler.pipeline import plan
from iree_core.compiler.target_rules import half_images
from tests.support.half import NATIVE, TARGETS, relative_error, run_exactly, run_half
from tests.support.modules import Compiled
from tests.support.networks import Network
from tests.support.raw_kernels import HALF_NEON_TARGET
from tflite_shim.file.reader import read_model
from tflite_shim.importer.entry import Request, import_entry

ERROR = 4e-3  # Of a few layers. In bfloat16, their operands alone give three times that.
SEEDS = range(*map(int, os.environ.get("RANDOM_GRAPHS", "0:8").split(":")))
each_target = pytest.mark.parametrize("target", list(filter(keeps_halves, TARGETS))[:1], ids=lambda target: target.name)


@pytest.fixture
def whatever_it_costs(monkeypatch):
    monkeypatch.setattr(half_images, "_saving", lambda *arguments: 1e9)


def kept(data):
    """For each layer that works in halves, whether it keeps its result so."""
    entry = import_entry(read_model(data), Request())
    plan(entry, HALF_NEON_TARGET.with_half())
    return [node.op.keeps_result for node in entry.graph.nodes if isinstance(node.op, InHalves)]


def mobile_block(n, x, channels):
    expanded = n.depthwise(n.conv(x, channels, activation="RELU"), activation="RELU")
    return n.op("ADD", n.conv(expanded, n.shape(x)[3]), x)


def mobile_network(shape, bias=0.3):
    n = Network(shape, bias=bias)
    return n, n.finish(n.max_pool(mobile_block(n, n.conv(n.x, 16, 3, stride=2), 64)))


def random_network(seed):
    rng = np.random.default_rng(seed)

    def one_of(*options):
        return options[rng.integers(len(options))]

    n = Network((one_of(1, 2), one_of(1, 6, 13), one_of(1, 8, 17), one_of(1, 3, 8, 13)), seed)
    earlier = [n.x]
    for _ in range(4):
        x, activation = earlier[-1], one_of("NONE", "RELU", "RELU6", "RELU_N1_TO_1")
        steps = one_of({}, {}, {"stride": 2}, {"dilation": 2})
        match one_of("conv", "conv", "depthwise", "pool"):
            case "conv":
                y = n.conv(x, one_of(2, 8, 12, 21, 40, 100), one_of(1, 1, 2, 3), activation=activation, **steps)
            case "depthwise":
                y = n.depthwise(x, one_of(2, 3, 5), one_of(1, 1, 2), activation=activation, **steps)
            case _:
                y = n.max_pool(x, one_of(2, 3, 4), one_of(1, 2), activation)
        *outer, channels = n.shape(y)
        like = [each for each in earlier if n.shape(each)[:3] == tuple(outer) and n.shape(each)[3] <= channels]
        for other in like[-1:]:
            padded = other if n.shape(other)[3] == channels else n.pad_channels(other, channels)
            y = n.op(one_of("ADD", "ADD", "SUB", "MAXIMUM"), y, padded)
        name, *constants = one_of(
            *(["RELU"], ["PRELU", n.normal(1, 1, channels)], ["HARD_SWISH"], ["TANH"], ["LEAKY_RELU"]),
            *(["MUL", n.normal(channels)], ["ADD", n.normal(1)], ["MINIMUM", abs(n.normal(channels))]),
        )
        earlier.append(n.op(name, y, *constants, **({"alpha": 0.1} if name == "LEAKY_RELU" else {})))
    return n, n.finish(earlier[-1])


@each_target
@pytest.mark.parametrize("seed", SEEDS)
def test_random_networks(target, seed, whatever_it_costs):
    n, data = random_network(seed)
    feeds = [n.sample()]
    found, exact = run_half(data, feeds, target), run_exactly(data, feeds)
    np.testing.assert_allclose(found, exact, rtol=0, atol=5 * ERROR * max(abs(exact).max(), 1))
    assert exact.size < 100 or np.linalg.norm(found - exact) <= ERROR * np.linalg.norm(exact)


@pytest.mark.parametrize("target", list(filter(keeps_halves, NATIVE)), ids=lambda target: target.name)
@pytest.mark.parametrize("seed", SEEDS)
def test_random_networks_give_the_same_bits_in_any_batch_on_any_threads(target, seed, whatever_it_costs):
    n, data = random_network(seed)
    _, *image = n.shape(n.x)
    x = n.normal(3, *image) * np.float32([1, 1e-3, 50]).reshape(3, 1, 1, 1)
    model = Compiled(data, Request(shapes=(x.shape,), dynamic=((0,),)), target=target, threads=3)
    assert_array_equal(
        model.run([x])[0][1:2], Compiled(data, Request(shapes=(x[1:2].shape,)), target=target).run([x[1:2]])[0]
    )
    assert model.run([x[:0]])[0].size == 0


@each_target
def test_each_image_is_accurate_at_its_own_magnitude(target):
    n, data = mobile_network((5, 20, 20, 3), bias=0)
    magnitudes = np.float32([1, 2.0**-100, 2.0**100, 2.0**17, 0]).reshape(5, 1, 1, 1)
    x = n.sample()[:1] * magnitudes
    found = run_half(data, [x], target)
    assert kept(data) == [True, True, True, True, False]
    assert relative_error(found[0], run_exactly(data, [x])[0]) < ERROR
    assert_array_equal(found, found[:1] * magnitudes)


@each_target
def test_nothing_overflows_where_every_sum_reaches_its_bound(target, whatever_it_costs):
    n = Network((1, 5, 5, 64))
    y = n.x
    for gain in (0.99, 63, 1000):
        y = n.op("ADD", n.conv(y, 64, weights=np.full((64, 1, 1, 64), gain)), y)
        y = n.op("MUL", n.depthwise(y, weights=np.full((1, 3, 3, 64), gain)), np.float32([60]))
    data, x = n.finish(y), np.full(n.shape(n.x), 1.999, np.float32)
    exact = run_exactly(data, [x])
    assert kept(data) == [True] * 5 + [False] and exact.min() > 1e20
    np.testing.assert_allclose(run_half(data, [x], target), exact, rtol=0.03)


@each_target
def test_a_long_chain_does_not_fade(target, whatever_it_costs):
    n = Network((1, 4, 4, 48), bias=0)
    y = n.x
    for _ in range(14):  # Each bound is six times too large.
        y = n.conv(y, 48, weights=np.linalg.qr(n.normal(48, 48))[0].reshape(48, 1, 1, 48))
    data, feeds = n.finish(y), [n.sample()]
    assert kept(data) == [True] * 13 + [False]
    assert relative_error(run_half(data, feeds, target), run_exactly(data, feeds)) < 2 * ERROR


@each_target
def test_what_is_not_finite_reaches_the_same_results_and_spoils_no_others(target):
    n, data = mobile_network((2, 40, 40, 3))
    x = n.sample()
    x[0, 9, 13, 0], x[0, 30, 30, 2], x[0, -1, -1, 1] = np.nan, np.inf, np.nan
    found = run_half(data, [x], target)
    spoiled = np.where(np.isfinite(x), x, np.nan)
    reached = np.isnan(run_half(data, [spoiled], target.with_half(False)))
    assert_array_equal(np.isnan(found), reached)
    assert relative_error(found[~reached], run_exactly(data, [spoiled])[~reached]) < ERROR


@each_target
def test_an_outlier_leaves_the_rest_of_its_image_accurate(target):
    n, data = mobile_network((1, 40, 40, 3))
    x = n.sample()
    x[0, 0, 0] = 1e4
    far = np.s_[:, 3:, 3:]
    assert relative_error(run_half(data, [x], target)[far], run_exactly(data, [x])[far]) < ERROR


@pytest.mark.parametrize("share, is_kept", [(1, True), (1e-9, False), (1e-30, True)], ids=["even", "faint", "dead"])
@pytest.mark.parametrize("channel", [np.s_[5], np.s_[..., 5]], ids=["result", "input"])
def test_a_layer_with_a_faint_channel_takes_floats(channel, share, is_kept):
    n = Network((1, 16, 16, 64), bias=0)
    weights = n.normal(64, 1, 1, 64)
    weights[channel] *= share
    assert any(kept(n.finish(n.conv(n.conv(n.x, 64, weights=weights), 64)))) == is_kept


def test_only_what_gains_is_chosen():
    n = Network((1, 16, 16, 32))
    assert not kept(n.finish(n.max_pool(n.depthwise(n.x))))
    n = Network((1, 1, 1, 8))
    assert not kept(n.finish(mobile_block(n, n.x, 16)))
    n = Network((1, 16, 16, 32))
    expanded = n.conv(n.x, 96)
    assert kept(n.finish(n.conv(n.depthwise(expanded), 32), expanded))[-2:] == [True, False]


def test_more_channels_compile_again(whatever_it_costs):
    n = Network((1, 4, 4, 8))
    data = n.finish(n.conv(n.conv(n.x, 16), 16))
    entry = import_entry(read_model(data), Request(shapes=((1, 4, 4, 8),), dynamic=((3,),)))
    plan(entry, HALF_NEON_TARGET.with_half())
    assert isinstance(entry.graph.nodes[0].op, InHalves)
    channels = entry.graph.inputs[0].shape[3]
    guards = [check.condition for check in entry.assumptions.checks.values() if check.is_guard]
    assert not all(dims.evaluate(guard, {channels: 16}) for guard in guards)


@each_target
def test_the_same_bytes_as_other_images_get_scales_of_their_own(target, whatever_it_costs):
    n = Network((2, 4, 4, 8), bias=0)
    joined = n.b.op("RESHAPE", [n.x, n.b.constant(np.int32([1, 8, 4, 8]))], n.b.tensor((1, 8, 4, 8)))
    apart, together = (n.conv(n.conv(x, 16), 16) for x in (n.x, joined))
    data, feeds = n.finish(together, apart), [n.sample() * np.float32([1, 100]).reshape(2, 1, 1, 1)]
    assert relative_error(run_half(data, feeds, target), run_exactly(data, feeds)) < ERROR
