import copy

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support import api_models as models
from tests.support.api_models import CONSTANT, HIDDEN, WEIGHTS, X, Y, run, sample
from tests.support.builder import ModelBuilder
from tflite_shim import Interpreter


def test_new_weights_take_effect_and_leave_the_file_the_cache_and_other_interpreters_alone(cache_folder, load):
    content, x = models.dense(), sample(2, 4)
    interpreter, other = load(content), load(content)
    run(interpreter, x), run(other, x)
    entries = set(cache_folder.iterdir())
    interpreter.set_tensor(CONSTANT, 3 * WEIGHTS)
    interpreter.invoke()
    assert set(cache_folder.iterdir()) == entries
    for weights in (2 * WEIGHTS, WEIGHTS[::-1]):
        interpreter.set_tensor(CONSTANT, weights)
        assert_array_equal(interpreter.get_tensor(X), x)
        interpreter.invoke()
        for each in (interpreter, copy.deepcopy(interpreter)):
            assert_array_equal(each.get_tensor(Y), models.dense_result(x, weights))
            assert_array_equal(each.get_tensor(HIDDEN), x @ weights.T)
            assert_array_equal(each.get_tensor(CONSTANT), weights)
    assert content == models.dense()
    assert_array_equal(run(other, x), models.dense_result(x))


def test_weights_can_be_set_before_allocation_and_are_checked():
    interpreter = Interpreter(model_content=models.dense())
    for value, problem in [(WEIGHTS.T, "Dimension mismatch"), (WEIGHTS.astype(float), "FLOAT64")]:
        with pytest.raises(ValueError, match=problem):
            interpreter.set_tensor(CONSTANT, value)
    interpreter.set_tensor(CONSTANT, -WEIGHTS + 1)
    assert_array_equal(run(interpreter, sample(3, 4)), models.dense_result(sample(3, 4), -WEIGHTS + 1))


def test_state_outlasts_new_weights(load):
    interpreter, x = load(models.recurrent()), np.float32([[1, 2]])
    run(interpreter, x)
    interpreter.set_tensor(3, 10 * np.eye(2, dtype=np.float32))
    assert_array_equal(run(interpreter, x), 11 * x)
    interpreter.set_tensor(3, np.eye(2, dtype=np.float32))
    interpreter.reset_all_variables()
    assert_array_equal(run(interpreter, x), x)


def test_four_bit_weights_are_packed_and_must_fit(load):
    b = ModelBuilder()
    table = b.constant(np.zeros((3, 3), np.int8), "int4", (1.0, 0))
    b.output(b.op("DEQUANTIZE", [table], b.tensor((3, 3))))
    interpreter, values = load(b.build()), np.arange(-4, 5, dtype=np.int8).reshape(3, 3)
    interpreter.set_tensor(table, values)
    with pytest.raises(ValueError, match="do not fit the INT4"):
        interpreter.set_tensor(table, 2 * values)
    assert_array_equal(run(interpreter), values)
