import pickle

import numpy as np
import pytest

from tests.support.builder import Const, Out, single_op
from tests.support.differential import BUILTIN, check
from tests.support.emulation import check_on_neon
from tests.support.export_models import run
from tflite_shim import Interpreter

SEEDS = [{"seed": 1, "seed2": 0}, {"seed": -5, "seed2": 2**40 + 3}]


def invoke_thrice(data, feeds):
    return check(data, feeds, feeds, feeds, reference_oracle=BUILTIN)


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
    first, second = Interpreter(model_content=data), Interpreter(model_content=data)
    draws = [run(first)[0], run(second)[0]]
    first.reset_all_variables()
    assert len({tuple(each) for each in [*draws, run(first)[0]]}) == 3
    copy = pickle.loads(pickle.dumps(first))
    np.testing.assert_array_equal(run(first), run(copy))


def test_a_generator_in_one_of_the_first_snapshots_carries_on():
    data, _ = single_op("RANDOM_UNIFORM", [Const([8])], "float32", seed=5, seed2=6)
    unseeded, _ = single_op("RANDOM_UNIFORM", [Const([8])], "float32")
    wanted = [run(interpreter)[0] for interpreter in [Interpreter(model_content=data)] * 2][1]
    for model in (data, unseeded):
        snapshot = Interpreter(model_content=model).__getstate__() | {"host_values": {"generator:0:1": (5, 2, 6)}}
        restored = Interpreter.__new__(Interpreter)
        restored.__setstate__(snapshot)
        np.testing.assert_array_equal(run(restored)[0], wanted)


@pytest.mark.parametrize("name", ["RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"])
def test_a_stream_does_not_depend_on_its_workgroups(name):
    invoke_thrice(*single_op(name, [Const([50_003])], "float32", **SEEDS[1]))


@pytest.mark.parametrize(("algorithm", "length"), [("DEFAULT", 2), ("PHILOX", 3), ("THREEFRY", 2)])
@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_random_bits(algorithm, length, dtype):
    state = np.uint64([2**63 + 12345, 2**64 - 2, 2**35 + 7][:length])
    outputs = [Out("uint64", shape=(length,)), Out(dtype, shape=(3, 5))]
    check(*single_op("STABLEHLO_RNG_BIT_GENERATOR", [state], outputs, algorithm=algorithm), reference_oracle=BUILTIN)


@pytest.mark.parametrize("algorithm", ["PHILOX", "THREEFRY"])
def test_random_bits_on_neon(algorithm):
    state, outputs = np.uint64([2**63 + 12345, 2**32 - 9]), [Out("uint64", shape=(2,)), Out("uint32", shape=(7, 19))]
    check_on_neon(*single_op("STABLEHLO_RNG_BIT_GENERATOR", [state], outputs, algorithm=algorithm))
