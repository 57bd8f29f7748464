import numpy as np
import pytest

from iree_core.compiler.ir.checks import CompileError
from tests.support.builder import Out, single_op
from tests.support.contractions import runnable_targets
from tests.support.differential import check
from tests.support.modules import Compiled


def rotation(x, **options):
    return single_op("aeq.hadamard_rotation", [x], Out(x.dtype, None, x.shape), **options)[0]


def sample(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("target", runnable_targets(), ids=lambda target: target.name)
@pytest.mark.parametrize("size", [1, 2, 8, 16, 64, 512, 8192])
def test_every_number_of_passes(size, target):
    x = sample(1, 3, 3 * size)
    check(rotation(x, hadamard_size=size), [x], target=target, reference_oracle="AUTO", rtol=3e-7, atol=0)


def test_the_signs_are_not_applied():
    x = sample(700, 8)
    check(rotation(x, hadamard_size=4, random_binary_vector=[1, -1, -1, 1]), [x], reference_oracle="AUTO")


@pytest.mark.parametrize("shapes", [[(64,), (96,)], [(2, 1, 3, 32), (1, 50, 3, 64)]], ids=str)
def test_any_rank_and_any_size_rotate_the_last_axis(shapes):
    """LiteRT knows only ranks 2 and 3, and keeps the stored shape of the result."""
    matrix = np.array([[(-1) ** (row & column).bit_count() for column in range(32)] for row in range(32)]) / 32**0.5
    rounds = [[sample(*shape)] for shape in shapes]
    ours = check(rotation(*rounds[0], hadamard_size=32), *rounds, reference_oracle=None, oracle="vmla")
    for (x,) in rounds:
        np.testing.assert_allclose(ours.run([x])[0], (x.reshape(-1, 32) @ matrix).reshape(x.shape), atol=1e-5)


@pytest.mark.parametrize(
    "x, options, message",
    [
        (sample(2, 12), {}, "hadamard_size is missing"),
        (sample(2, 12), {"hadamard_size": 0}, "hadamard_size is 0"),
        (sample(2, 12), {"hadamard_size": "4"}, "hadamard_size is no number"),
        (sample(2, 12), {"hadamard_size": 6}, "6 is no power of two"),
        (sample(2, 12), {"hadamard_size": 8}, "8 does not divide"),
        (np.ones((2, 4), np.int32), {"hadamard_size": 4}, "has type int32"),
    ],
)
def test_malformed_operators_are_refused(x, options, message):
    with pytest.raises(CompileError, match=message):
        Compiled(rotation(x, **options))
