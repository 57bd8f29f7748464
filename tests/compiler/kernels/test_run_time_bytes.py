"""Products of two 8-bit tensors, neither of which is constant."""

import numpy as np
import pytest

from iree_core.compiler.machine.tile import Tile
from tests.support.builder import Feed, Out, single_op
from tests.support.contractions import runnable_targets
from tests.support.emulation import check_on_neon
from tests.support.layers import random_values
from tests.support.modules import Compiled, plan_for
from tests.support.raw_kernels import NEON_TARGETS
from tflite_shim.importer.entry import Request

SIZES = [(9, 37, 50), (1, 1, 1), (30, 64, 16), (3, 130, 7)]  # Rows, depth and columns.
_OPEN = Request(dynamic=((1, 2), (1, 2)))


def product(zero_points, transposed):
    rng = np.random.default_rng(1)
    rounds = [
        [
            random_values(rng, shape, "int8")
            for shape in [(2, rows, depth), (2, *(depth, columns)[:: 1 - 2 * transposed])]
        ]
        for rows, depth, columns in SIZES
    ]
    operands = [Feed(value, (1, zero_point)) for value, zero_point in zip(rounds[0], zero_points, strict=True)]
    return single_op("BATCH_MATMUL", operands, Out("int8", (16384, 3)), adj_y=transposed)[0], rounds


cases = pytest.mark.parametrize(
    ("zero_points", "transposed"), [((0, 0), True), ((-128, 127), False), ((5, 0), False), ((127, -128), True)]
)


@cases
@pytest.mark.parametrize("target", runnable_targets(), ids=lambda target: target.name)
def test_zero_points_are_taken_off_exactly(target, zero_points, transposed):
    data, rounds = product(zero_points, transposed)
    for model, served in (Compiled(data, target=target), rounds[:1]), (Compiled(data, _OPEN, target=target), rounds):
        assert not model.numpy_operators
        for feeds in served:
            left, right = (x.astype(np.int64) - zero_point for x, zero_point in zip(feeds, zero_points, strict=True))
            exact = left @ (right.swapaxes(1, 2) if transposed else right)
            np.testing.assert_array_equal(model.run(feeds)[0], np.clip(np.rint(exact / 16384) + 3, -128, 127))


@cases
def test_neon_equals_the_host(zero_points, transposed):
    data, rounds = product(zero_points, transposed)
    check_on_neon(data, rounds[0], NEON_TARGETS)


def test_a_matrix_unit_is_left_to_weights_that_are_packed_beforehand():
    operands = [Feed(np.zeros((1, 128, 128), np.int8), (1, 0))] * 2
    data, _ = single_op("BATCH_MATMUL", operands, Out("int8", (1, 0)))
    (segment,) = plan_for("x86-64-v4+avx512vnni+amx-int8", data).steps
    assert {type(command.kernel.tile) for command in segment.commands} == {Tile}
