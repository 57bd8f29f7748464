"""MediaPipe's operators, on geometry whose answers are plain."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support.builder import ModelBuilder
from tests.support.modules import Compiled

CROP = {"output_height": 2, "output_width": 4}
AROUND = {
    **CROP,
    "left_rotation_idx": 1,
    "right_rotation_idx": 3,
    "subset_idxs": [1, 3, 0],
    "scale_x": 2.0,
    "scale_y": 1.0,
}


def run(name, feeds, options=None, version=2):
    feeds, b = [np.asarray(feed, np.float32) for feed in feeds], ModelBuilder()
    b.output(b.custom_op(name, [b.input(feed.shape) for feed in feeds], b.tensor(), options, version=version))
    model = Compiled(b.build())
    assert model.numpy_operators == []
    return model.run(feeds)[0]


def transform(a, b, x, c, d, y):
    return [[[a, b, 0, x], [c, d, 0, y], [0, 0, 1, 0], [0, 0, 0, 1]]]


@pytest.mark.parametrize("angle", [0, 0.7, -2.5])
def test_the_crop_turns_with_the_landmarks(angle):
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    points = np.array([[3, 11], [2, 5], [90, 90], [8, 5]]) @ turn.T  # The subset spans 6 by 6 around (5, 8).
    (matrix,) = run("Landmarks2TransformMatrix", [np.pad(points, ((0, 0), (0, 1)))[None]], AROUND)
    corners = np.array([[0, 0, 0, 1], [4, 0, 0, 1], [0, 2, 0, 1]]) @ matrix.T
    assert_allclose(corners[:, :2], np.array([[-1, 5], [11, 5], [-1, 11]]) @ turn.T, atol=1e-4)
    assert_allclose(matrix[2:], np.eye(4)[2:])


def test_the_target_rotation_turns_the_crop():
    points = [[[3, 11, 0], [2, 5, 0], [0, 0, 0], [8, 5, 0]]]
    matrix = run("Landmarks2TransformMatrix", [points], {**AROUND, "target_rotation_radians": math.pi / 2})
    assert_allclose(matrix, transform(0, 3, 2, -3, 0, 14), atol=1e-4)


@pytest.mark.parametrize("depth", [2, 3])
def test_landmarks_move_and_keep_their_depth(depth):
    moved = run("TransformLandmarks", [np.array([[[1, 2, 7], [0, -1, 8]]])[..., :depth], transform(2, 1, 5, 0, 3, -1)])
    assert_allclose(moved, np.array([[[9, 5, 7], [4, -4, 8]]])[..., :depth])


def ramp(y, x):
    return np.stack([10 * y + x, 1 - x], -1)


def test_a_crop_samples_at_pixel_centres_and_is_zero_outside():
    image = ramp(*np.mgrid[:5, :6])[None]
    crop = run("TransformTensorBilinear", [image, transform(1.5, 0.2, 0.5, -0.3, 2, 1)], CROP)
    rows, columns = np.mgrid[:2, :4] + 0.5
    y, x = -0.3 * columns + 2 * rows + 0.5, 1.5 * columns + 0.2 * rows
    assert_allclose(crop[0], ramp(y, x) * (x <= 5)[..., None], atol=1e-5)
    assert (x > 5).any()


def test_the_resampler_fades_out_over_a_pixel():
    places = [[[[0.5, 0.25], [-0.5, 1]], [[1, 1.75], [np.nan, 0]]]]
    assert_allclose(run("Resampler", [[[[[1], [2]], [[3], [4]]]], places], version=1).ravel(), [2, 1.5, 1, 0])


@pytest.mark.parametrize(
    "options, version, message",
    [
        (AROUND, 1, "its version is 1, expected 2"),
        ({**AROUND, "subset_idxs": "all"}, 2, "subset_idxs is no list of landmarks"),
        ({**AROUND, "subset_idxs": [4]}, 2, "index out of bounds"),
        ({**AROUND, "left_rotation_idx": 4}, 2, "cannot take"),
        ({**AROUND, "output_width": 0}, 2, "the output size .* is not positive"),
    ],
)
def test_bad_options_are_refused(options, version, message):
    with pytest.raises(RuntimeError, match=message):
        run("Landmarks2TransformMatrix", [np.zeros((1, 4, 3))], options, version)
