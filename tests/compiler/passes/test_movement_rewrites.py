"""Data movement is merged or dropped, and loops that index at run time need no read-back."""

import numpy as np
import pytest

from iree_core.vm.errors import VmError
from tests.support.movement import Sketch, ints, noise, work


def test_identities_disappear():
    b = Sketch()
    x = b.input((2, 1, 5))
    y = b.then("PAD", x, np.zeros((3, 2), np.int32))
    y = b.then("SLICE", y, [0, 0, 0], [-1, 1, 5])
    y = b.then("CONCATENATION", y, b.input((0, 1, 5)))
    y = b.then("TILE", y, [1, 1, 1])
    y = b.then("GATHER", y, [0, 1, 2, 3, 4], axis=2)
    assert work(b.checked([y], [noise((2, 1, 5)), noise((0, 1, 5))])) == []


def test_slices_merge():
    b = Sketch()
    y = b.then("STRIDED_SLICE", b.input((9, 20)), [1, 18], [8, 0], [1, -1])
    y = b.then("STRIDED_SLICE", y, [2, 1], [6, 15], [2, 3])
    assert work(b.checked([y], [noise((9, 20))])) == ["Slice"]


@pytest.mark.parametrize(("value", "left"), [(0.0, ["Pad"]), (1.0, ["Pad", "Pad"])])
def test_pads_merge_if_their_values_agree(value, left):
    b = Sketch()
    y = b.then("PADV2", b.then("PAD", b.input((3, 4)), [[1, 0], [2, 1]]), [[0, 2], [1, 1]], value)
    assert work(b.checked([y], [noise((3, 4))], [noise((5, 2))])) == left


@pytest.mark.parametrize(("axis", "left"), [(1, ["Concat"]), (0, ["Concat", "Concat"])])
def test_concatenations_along_one_axis_merge(axis, left):
    b = Sketch()
    inner = b.then("CONCATENATION", b.input((2, 3)), b.input((2, 1)), axis=1)
    y = b.then("CONCATENATION", b.input((2, 4)), inner, axis=axis)
    assert work(b.checked([y], [noise((2, 3)), noise((2, 1), seed=1), noise((2, 4), seed=2)])) == left


@pytest.mark.parametrize(("other", "is_needed"), [((4, 3), False), ((4, 1), True)])
def test_elementwise_operators_broadcast_by_themselves(other, is_needed):
    b = Sketch()
    y = b.then("SUB", b.then("TILE", b.input((4, 1)), [1, 3]), b.input(other))
    assert ("Broadcast" in b.checked([y], [noise((4, 1)), noise(other, seed=1)]).ops) == is_needed


def test_concatenation_reads_through_strided_slices():
    b = Sketch()
    x = b.input((1, 8, 40, 3))
    corners = [[0, row, column, 0] for column in range(2) for row in range(2)]
    phases = [b.then("STRIDED_SLICE", x, corner, [1, 8, 40, 3], [1, 2, 2, 1]) for corner in corners]
    assert work(b.checked([b.then("CONCATENATION", *phases, axis=3)], [noise((1, 8, 40, 3))])) == ["FusedCopy"]


@pytest.mark.parametrize(("shape", "left"), [([-1, 2, 2, 6], ["FusedCopy"]), ([-1, 3, 2, 4], ["Transpose", "Pad"])])
def test_pad_reads_through_a_reshape_that_only_splits_axes(shape, left):
    b = Sketch()
    y = b.then("RESHAPE", b.then("TRANSPOSE", b.input((2, 6, 4)), [0, 2, 1]), shape)
    y = b.then("PAD", y, [[0, 0], [1, 0], [0, 1], [2, 2]])
    assert work(b.checked([y], [noise((2, 6, 4))], [noise((3, 6, 4))])) == left


def test_slice_reads_its_start_in_the_kernel():
    b, x = Sketch(), noise((6, 5))
    table = b.input(x.shape)
    begin = b.then("PACK", b.input((), "int32"), np.int32(1), dtype="int32", values_count=2)
    model = b.checked([b.then("SLICE", table, begin, [2, -1])], [x, np.int32(0)], [x, np.int32(4)])
    assert work(model) == ["DynamicSlice"]
    for bad in (-1, 5):
        with pytest.raises(VmError, match="slice index out of bounds"):
            model.run([x, np.int32(bad)])


def test_run_time_index_counts_from_the_end():
    b, x = Sketch(), noise((6, 5))
    y = b.then("STRIDED_SLICE", b.input(x.shape), b.input((1,), "int32"), [0], [1], shrink_axis_mask=1)
    assert work(b.checked([y], [x, ints(2)], [x, ints(-6)])) == ["DynamicSlice"]


@pytest.mark.parametrize("skip", [1, 2])
def test_concatenation_around_a_run_time_index_is_an_update(skip):
    b, x, row = Sketch(), noise((4, 3)), noise((1, 3), seed=1)
    table, update, index = b.input(x.shape), b.input(row.shape), b.input((1,), "int32")
    after = b.then("ADD", index, [skip], dtype="int32")
    head = b.then("SLICE", table, [0, 0], b.then("CONCATENATION", index, [-1], dtype="int32"))
    tail = b.then("SLICE", table, b.then("CONCATENATION", after, [0], dtype="int32"), [-1, -1])
    model = b.checked([b.then("CONCATENATION", head, update, tail)], *([x, row, ints(i)] for i in range(5 - skip)))
    assert (work(model) == ["DynamicUpdateSlice"]) == (skip == 1)
    with pytest.raises(VmError, match=r"out of bounds|Invalid begin"):
        model.run([x, row, ints(4)])
