"""A signature runner computes large results straight into the arrays that it returns, and nobody can tell."""

import copy
import gc
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support import api_models as models
from tests.support.api_models import HIDDEN, WEIGHTS, X, Y, dense_result, sample
from tests.support.builder import ModelBuilder
from tflite_shim import Interpreter

ROWS = 100_000


@pytest.fixture
def interpreter():
    return Interpreter(model_content=models.dense())


def call(interpreter, seed=0, rows=ROWS):
    x = sample(rows, 4, seed=seed)
    return x, interpreter.get_signature_runner()(x=x)["y"]


def test_a_loop_takes_turns_between_two_sets_of_memory(interpreter):
    addresses = set()
    for seed in range(6):
        x, y = call(interpreter, seed)
        assert_array_equal(y, dense_result(x))
        addresses.add(y.ctypes.data)
    assert len(addresses) == 2
    assert y.flags.writeable
    assert not y.flags.owndata


def test_results_and_slices_of_them_never_change(interpreter):
    chance, kept = random.Random(0), []
    for seed in range(16):
        x, y = call(interpreter, seed, chance.choice([ROWS, ROWS, ROWS + 1, 2]))
        part = chance.choice([np.s_[:], np.s_[1:], np.s_[::-1, 1]])
        kept = [*chance.sample(kept, min(len(kept), chance.choice([0, 2, 5]))), (y[part], dense_result(x)[part])]
        del y
        for result, expected in kept:
            assert_array_equal(result, expected)
    del interpreter
    gc.collect()
    assert_array_equal(*kept[-1])


def set_the_input(it):
    it.set_tensor(X, sample(ROWS, 4, seed=9))


def write_through_a_view(it):
    it.tensor(X)()[:] = 3


def set_the_weights(it):
    it.set_tensor(models.CONSTANT, WEIGHTS + 1)


def pass_the_wrong_type(it):
    with pytest.raises(ValueError, match="FLOAT64"):
        it.get_signature_runner()(x=np.zeros((ROWS, 4)))


STEPS = [
    lambda it: None,
    set_the_input,
    write_through_a_view,
    set_the_weights,
    pass_the_wrong_type,
    copy.deepcopy,
    Interpreter.invoke,
    lambda it: it.resize_tensor_input(X, [3, 4]),
]


@pytest.mark.parametrize("step", STEPS)
def test_the_interpreter_still_has_its_output(interpreter, step):
    x, y = call(interpreter)
    expected = dense_result(x)
    x[:], y[:] = 1, 1
    assert_array_equal((step(interpreter) or interpreter).get_tensor(Y), expected)
    assert (y == 1).all()


def test_the_interpreter_still_has_its_input_and_intermediates(interpreter):
    x, _ = call(interpreter)
    given, x[:] = x.copy(), 1
    assert_array_equal(interpreter.get_tensor(X), given)
    assert_array_equal(interpreter.get_tensor(HIDDEN), given @ WEIGHTS.T)
    x, y = call(interpreter, seed=1)
    assert_array_equal(y, dense_result(x))


def test_a_result_that_is_fed_back_beside_small_and_repeated_ones():
    b = ModelBuilder()
    state = b.input((ROWS, 4), name="state")
    new = b.op("ADD", [state, b.constant(1.0)], b.tensor((ROWS, 4), name="new"))
    top = b.op("REDUCE_MAX", [new, b.constant([0])], b.tensor((4,), name="top"))
    b.output(new, top)
    b.signature(outputs={"new": new, "again": new, "top": top})
    runner, value = Interpreter(model_content=b.build()).get_signature_runner(), np.zeros((ROWS, 4), "float32")
    for step in range(1, 5):
        results = runner(state=value)
        assert all((result == step).all() for result in results.values())
        results["again"][:] = 0
        value = results["new"]
