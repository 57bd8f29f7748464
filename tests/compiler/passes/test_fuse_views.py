"""Elementwise work reads through views and writes into concatenations."""

import numpy as np
import pytest

from tests.support.contractions import runnable_targets
from tests.support.movement import Sketch, work


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("float32")


def rotary(positions, heads, depth):
    b = Sketch()
    x, cosine, sine = b.input((1, positions, heads, depth)), *(b.input((1, positions, depth // 2)) for _ in "cs")
    x = b.then("TRANSPOSE", x, [0, 2, 1, 3])
    low, high = (b.then("SLICE", x, [0, 0, 0, start], [1, heads, -1, depth // 2]) for start in (0, depth // 2))
    first = b.then("SUB", b.then("MUL", low, cosine), b.then("MUL", high, sine))
    second = b.then("ADD", b.then("MUL", high, cosine), b.then("MUL", low, sine))
    return b, b.then("CONCATENATION", first, second, axis=3)


def rotary_feeds(positions, heads, depth):
    return [normal(1, positions, heads, depth), *normal(2, 1, positions, depth // 2)]


@pytest.mark.parametrize("target", runnable_targets(), ids=lambda target: target.name)
@pytest.mark.parametrize("sizes", [(1, 3, 64), (7, 1, 32), (37, 5, 42), (300, 2, 256)], ids=str)
def test_a_rotary_embedding_copies_nothing(sizes, target):
    b, result = rotary(*sizes)
    assert work(b.checked([result], rotary_feeds(*sizes), target=target)) == ["StridedChains"]


def test_a_rotary_embedding_of_any_length():
    b, result = rotary(4, 3, 40)
    assert work(b.checked([result], *(rotary_feeds(length, 3, 40) for length in (4, 1, 19)))) == ["StridedChains"]


@pytest.mark.parametrize(("width", "left"), [(24, ["StridedChains"]), (3, ["Slice", "Slice", "Chain"])])
def test_a_gated_unit_reads_its_halves_in_place_if_they_are_long(width, left):
    b = Sketch()
    x = b.input((5, 2 * width))
    gate, value = (b.then("SLICE", x, [0, start], [-1, width]) for start in (0, width))
    result = b.then("MUL", b.then("LOGISTIC", gate), value)
    assert work(b.checked([result], [normal(5, 2 * width)], [normal(2, 2 * width)])) == left


@pytest.mark.parametrize("other", [(), (20,), (3, 1), (4, 1, 1), (4, 1, 20), (4, 3, 20)], ids=str)
def test_reversed_and_stepped_rows_beside_a_broadcast(other):
    b = Sketch()
    view = b.then("STRIDED_SLICE", b.input((5, 7, 30)), [4, 1, 3], [0, 7, 23], [-1, 2, 1])
    result = b.then("SUB", view, b.input(other))
    assert work(b.checked([result], [normal(5, 7, 30), normal(*other)])) == ["StridedChains"]


def test_a_view_that_others_need_is_made_once():
    b = Sketch()
    view = b.then("TRANSPOSE", b.input((3, 4, 32)), [1, 0, 2])
    assert work(b.checked([b.then("ABS", view), view], [normal(3, 4, 32)])) == ["Transpose", "Unary"]


def test_chains_of_integers_join_along_a_middle_axis():
    b = Sketch()
    x, y = b.input((2, 3, 17), "int32"), b.input((2, 1, 17), "int32")
    parts = [b.then("ADD", x, y, dtype="int32"), b.then("MUL", y, y, dtype="int32")]
    feeds = [(normal(2, rows, 17) * 100).astype("int32") for rows in (3, 1)]
    assert work(b.checked([b.then("CONCATENATION", *parts, axis=1, dtype="int32")], feeds)) == ["StridedChains"]
