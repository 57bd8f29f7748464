"""Convolutions that leave out the taps in their padding."""

import dataclasses

import numpy as np
import pytest

from iree_core.compiler.kernels.contraction import tuning
from iree_core.compiler.kernels.contraction.taps import ClippedWindow
from iree_core.compiler.lowering.site import Site
from iree_core.compiler.machine.target import Target
from tests.compiler.kernels.test_contraction import compare, transposed_convolution
from tests.compiler.kernels.test_contraction_shapes import check_random_convolution
from tests.support.builder import Const, single_op
from tests.support.contractions import ARITHMETICS, Operands, convolution, runnable_targets
from tests.support.modules import Compiled, plan_for

targets = pytest.mark.parametrize("target", runnable_targets(), ids=lambda target: target.name)
arithmetics = pytest.mark.parametrize("arithmetic", ARITHMETICS)


@pytest.fixture
def clipped(monkeypatch):
    """The kernels that skip taps, which all do that can."""
    seen, dispatch = [], Site.dispatch

    def record(site, kernel, *arguments, **options):
        seen.extend([kernel] if isinstance(getattr(kernel, "layout", None), ClippedWindow) else [])
        dispatch(site, kernel, *arguments, **options)

    monkeypatch.setattr(Site, "dispatch", record)
    monkeypatch.setattr(tuning, "gains_by_listing", lambda *_, **__: True)
    return seen


@targets
@arithmetics
@pytest.mark.parametrize("l2_bytes", [256, 1 << 20])
def test_one_dilated_convolution_serves_images_smaller_and_larger_than_its_reach(arithmetic, target, l2_bytes, clipped):
    operands = Operands(arithmetic, 45)
    data, feeds = convolution(operands, (1, 9, 11, 5), (35, 3, 3, 5), dilation=(6, 4))
    others = [[operands.input(shape).value] for shape in [(2, 1, 1, 5), (1, 6, 4, 5), (1, 7, 5, 5), (2, 14, 270, 5)]]
    compare(data, feeds, *others, target=dataclasses.replace(target, l2_bytes=l2_bytes))
    assert clipped


@arithmetics
@pytest.mark.parametrize("columns", [1, 8, 32])
def test_adjacent_taps_become_runs_of_their_own(arithmetic, columns, clipped):
    host = Target.host()
    target = dataclasses.replace(host, features=host.features - {"amx-int8"})  # That unit takes whole windows.
    data, feeds = convolution(Operands(arithmetic, 1280), (2, 5, 9, 64), (columns, 5, 4, 64), stride=(2, 2))
    compare(data, feeds, target=target)
    assert clipped


@arithmetics
def test_transposed_convolution(arithmetic, clipped):
    compare(*transposed_convolution(Operands(arithmetic, 32), (2, 5, 7, 8), (17, 5, 1, 8), (2, 3), "VALID"))
    assert clipped


@pytest.mark.parametrize("seed", range(100, 130))
def test_random_convolution(seed, clipped):
    check_random_convolution(seed)


def dilated(x, weights):
    options = {"padding": "SAME", "stride_h": 1, "stride_w": 1, "dilation_h_factor": 5, "dilation_w_factor": 5}
    return single_op("CONV_2D", [x, weights, Const(np.zeros(len(weights.value), np.float32))], "float32", **options)


@pytest.mark.parametrize("special", [np.inf, np.nan])
@pytest.mark.parametrize("place", ["input", "weights"])
def test_skipping_changes_no_bit(special, place, clipped, monkeypatch):
    operands = Operands("float32", 72)
    x, weights = operands.input((1, 4, 12, 8)), operands.weights((16, 3, 3, 8))
    (x if place == "input" else weights).value[0, 0, 0, 0] = special
    data, feeds = dilated(x, weights)
    (skipping,) = Compiled(data).run(feeds)
    assert bool(clipped) == (place == "input")
    monkeypatch.setattr(tuning, "gains_by_listing", lambda *_, **__: False)
    (whole,) = Compiled(data).run(feeds)
    assert not np.isfinite(whole).all()
    np.testing.assert_array_equal(skipping, whole)


@arithmetics
def test_a_reach_far_beyond_its_block_is_staged_once(arithmetic, monkeypatch):
    monkeypatch.setattr(tuning, "gains_by_listing", lambda *_, **__: False)
    monkeypatch.setattr(tuning, "choose_split", lambda target, problem, tile, *_: tuning.Split(tile.rows, 1))
    data, feeds = convolution(Operands(arithmetic, 36), (1, 60, 70, 4), (5, 3, 3, 4), dilation=(18, 18))
    compare(data, feeds)
    (segment,) = plan_for("x86-64-v3", data).steps
    assert "StageImages" in [type(command.kernel).__name__ for command in segment.commands]
