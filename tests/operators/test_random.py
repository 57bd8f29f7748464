import pickle

import numpy as np
import pytest

from tests.support.builder import Const, Out, single_op
from tests.support.differential import BUILTIN, check
from tests.support.modules import Compiled

NUMPY_ONLY = {"compiled": False, "reference_oracle": BUILTIN}
SEEDS = [{"seed": 1, "seed2": 0}, {"seed": -5, "seed2": 2**40 + 3}]


def invoke_thrice(data, feeds):
    return check(data, feeds, feeds, feeds, **NUMPY_ONLY)


@pytest.mark.parametrize("seeds", SEEDS)
@pytest.mark.parametrize(("name", "shape"), [("RANDOM_UNIFORM", [3, 7]), ("RANDOM_STANDARD_NORMAL", [5, 6])])
def test_seeded_streams_continue_across_invokes(name, shape, seeds):
    invoke_thrice(*single_op(name, [Const(shape)], "float32", **seeds))
    invoke_thrice(*single_op(name, [np.int32(shape)], "float32", **seeds))


@pytest.mark.parametrize("seeds", SEEDS)
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_multinomial(dtype, seeds):
    logits = np.float32([[0, 1, 2, 0.5], [-np.inf, 3, np.nan, 3], [100, 100, 99, np.inf]])
    invoke_thrice(*single_op("MULTINOMIAL", [logits, Const(13)], dtype, **seeds))


def test_unseeded_generators_differ_and_can_be_pickled():
    data, _ = single_op("RANDOM_UNIFORM", [Const([8])], "float32")
    first, second = Compiled(data), Compiled(data)
    assert not np.array_equal(first.run([]), second.run([]))
    second.state[0].value = pickle.loads(pickle.dumps(first.state[0].value))
    np.testing.assert_array_equal(first.run([]), second.run([]))


@pytest.mark.parametrize(("algorithm", "length"), [("DEFAULT", 2), ("PHILOX", 3), ("THREEFRY", 2)])
@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_random_bits(algorithm, length, dtype):
    state = np.uint64([2**63 + 12345, 2**64 - 2, 2**35 + 7][:length])
    outputs = [Out("uint64", shape=(length,)), Out(dtype, shape=(3, 5))]
    check(*single_op("STABLEHLO_RNG_BIT_GENERATOR", [state], outputs, algorithm=algorithm), **NUMPY_ONLY)
