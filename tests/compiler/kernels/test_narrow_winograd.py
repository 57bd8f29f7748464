"""Winograd's algorithm with 16-bit operands at its points."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from iree_core.compiler.kernels.winograd import tuning
from tests.compiler.kernels.test_narrowing import convolution
from tests.support.half import NATIVE, normal, relative_error, run_exactly, run_half
from tests.support.modules import Compiled
from tflite_shim.importer.entry import Request

ERROR = 1.5e-3
pytestmark = pytest.mark.parametrize("target", [each for each in NATIVE if each.is_x86], ids=lambda each: each.name)


@pytest.fixture(autouse=True, params=[4, 6])
def forced(request, monkeypatch):
    """Takes patches of one size and a tile of int16, however little that gains."""
    tiles, used = tuning._tiles, []

    def narrow_tiles(target):
        used.append(target)
        return [tile for tile in tiles(target) if tile.product.per_word == 2]

    monkeypatch.setattr(tuning, "PATCH_SIZES", (request.param,))
    monkeypatch.setattr(tuning, "_tiles", narrow_tiles)
    monkeypatch.setattr(tuning, "_LEAST_GAIN", 0)
    monkeypatch.setattr(tuning, "_LEAST_SAVING", -np.inf)
    monkeypatch.setattr(tuning, "_cheapest", tuning._cheapest.__wrapped__)
    yield
    assert used


@pytest.mark.parametrize("image, channels", [((1, 16, 12, 64), 64), ((4, 9, 14, 37), 45)])
def test_each_image_is_accurate_at_its_own_magnitude(target, image, channels):
    magnitudes = np.float32([1, 1e-20, 1e20, 1e-6])[: image[0], None, None, None]
    data, feeds = convolution(normal(0, *image) * magnitudes, normal(1, channels, 3, 3, image[3]), bias=0)
    found, exact = (each.reshape(image[0], -1) for each in (run_half(data, feeds, target), run_exactly(data, feeds)))
    errors = relative_error(found, exact, axis=1)
    assert errors[0] > 1e-5 and errors.max() < ERROR


def test_uneven_channels_are_balanced_and_a_nan_reaches_only_its_windows(target):
    units = np.float32(10.0) ** np.linspace(-3, 3, 40, dtype=np.float32)
    x = normal(0, 1, 20, 20, 40) * units
    x[0, 9, 9, 3] = np.nan
    data, feeds = convolution(x, normal(1, 32, 3, 3, 40) / units)
    found, exact = run_half(data, feeds, target), run_exactly(data, feeds)
    assert_array_equal(np.isnan(found), np.isnan(exact))
    assert 1e-5 < relative_error(np.nan_to_num(found), np.nan_to_num(exact)) < ERROR


def test_an_image_gives_the_same_bits_in_any_batch_on_any_threads(target):
    x = normal(0, 3, 10, 11, 32)
    data, _ = convolution(x[:1], normal(1, 48, 3, 3, 32))
    model = Compiled(data, Request(shapes=(x.shape,), dynamic=((0,),)), target=target, threads=3)
    assert_array_equal(model.run([x])[0][2:], run_half(data, [x[2:]], target))
