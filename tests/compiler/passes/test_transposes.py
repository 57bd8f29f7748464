"""Transposes merge and cancel, also across the operators between them."""

import numpy as np
import pytest

from tests.support.movement import Sketch, noise, work

TO_FRONT, TO_BACK = [0, 3, 1, 2], [0, 2, 3, 1]


def transposes(model):
    return model.ops.count("Transpose")


def test_moving_unit_axes_is_free():
    b = Sketch()
    assert work(b.checked([b.then("TRANSPOSE", b.input((1, 5, 1, 3)), [1, 2, 0, 3])], [noise((1, 5, 1, 3))])) == []


@pytest.mark.parametrize(("second", "left"), [(TO_BACK, 0), (TO_FRONT, 1)])
def test_neighbours_merge(second, left):
    b = Sketch()
    y = b.then("TRANSPOSE", b.then("TRANSPOSE", b.input((2, 3, 4, 5)), TO_FRONT), second)
    assert transposes(b.checked([y], [noise((2, 3, 4, 5))], [noise((3, 2, 4, 5))])) == left


@pytest.mark.parametrize(("second", "left"), [([2, 3, 0, 1], 0), ([0, 2, 1, 3], 1)])
def test_neighbours_merge_across_unit_axes(second, left):
    b = Sketch()
    y = b.then("RESHAPE", b.then("TRANSPOSE", b.input((3, 4, 1, 5)), [3, 2, 0, 1]), [5, 1, 3, 4])
    assert transposes(b.checked([b.then("TRANSPOSE", y, second)], [noise((3, 4, 1, 5))])) == left


@pytest.mark.parametrize("batch", [1, 2])
def test_channels_first_block_needs_none(batch):
    b, shape = Sketch(), (batch, 3, 4, 5)
    x, skip = (b.then("TRANSPOSE", b.input(shape), TO_FRONT) for _ in range(2))
    y = b.then("MUL", x, b.then("ABS", x))
    y = b.then("ADD", b.then("MUL", y, noise((5, 1, 1))), skip)
    y = b.then("SUB", b.then("ADD", y, noise((3, 4))), np.float32(3))
    y = b.then("CONCATENATION", y, skip, axis=1)
    y = b.then("PAD", y, [[0, 0], [0, 0], [1, 2], [0, 1]])
    y = b.then("STRIDED_SLICE", y, [0, 1, 0, 4], [2, 9, 5, 0], [1, 2, 1, -1])
    assert transposes(b.checked([b.then("TRANSPOSE", y, TO_BACK)], [noise(shape), noise(shape, seed=1)])) == 0


def test_operand_in_the_other_layout_stops_it():
    b = Sketch()
    y = b.then("SUB", b.then("TRANSPOSE", b.input((4, 4)), [1, 0]), b.input((4, 4)))
    assert transposes(b.checked([b.then("TRANSPOSE", y, [1, 0])], [noise((4, 4)), noise((4, 4), seed=1)])) == 2
