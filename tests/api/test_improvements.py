"""Where we differ from TFLite on purpose."""

import ctypes.util

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support import api_models as models
from tests.support.api_models import CONSTANT, HIDDEN, X, Y, run, sample
from tests.support.builder import ModelBuilder
from tflite_shim import Interpreter, load_delegate


def test_big_endian_arrays_are_converted(load):
    assert_array_equal(run(load(models.dense()), sample(1, 4).astype(">f4")), models.dense_result(sample(1, 4)))


def test_intermediates_cannot_be_set_and_views_of_constants_are_read_only(load):
    interpreter = load(models.dense())
    run(interpreter, sample(1, 4))
    with pytest.warns(RuntimeWarning, match="Setting tensor 1 has no effect"):
        interpreter.set_tensor(HIDDEN, sample(1, 3))
    with pytest.raises(ValueError, match="Dimension mismatch"):
        interpreter.set_tensor(HIDDEN, sample(1, 4))
    for index in (CONSTANT, HIDDEN):
        with pytest.raises(ValueError, match="read-only"):
            interpreter.tensor(index)()[...] = 0
    interpreter.get_tensor(CONSTANT)[...] = 0
    assert_array_equal(interpreter.get_tensor(CONSTANT), models.WEIGHTS)


def test_an_output_that_is_a_constant_can_be_read_at_once_and_set():
    b = ModelBuilder()
    b.output(b.constant([1.0, 2.0]))
    interpreter = Interpreter(model_content=b.build())
    for number, step in enumerate([interpreter.allocate_tensors, interpreter.invoke, interpreter.invoke], 1):
        assert_array_equal(interpreter.get_tensor(0), [number, 2])
        interpreter.set_tensor(0, np.float32([number + 1, 2]))
        step()


def test_empty_outputs_read_as_empty_arrays(load):
    assert_array_equal(run(load(models.where()), np.zeros(4, bool)), np.empty((0, 1), np.int64), strict=True)


def test_an_error_does_not_repeat_earlier_ones(load):
    interpreter, messages = load(models.binary("DIV", (1,), "int32")), set()
    for _ in range(3):
        with pytest.raises(RuntimeError, match=r"\(DIV\) failed to invoke") as raised:
            run(interpreter, np.int32([1]), np.int32([0]))
        messages.add(str(raised.value))
    assert len(messages) == 1


def test_invoke_works_beside_a_live_runner(load):
    interpreter = load(models.dense())
    runner = interpreter.get_signature_runner()
    assert_array_equal(run(interpreter, sample(2, 4)), runner(x=sample(2, 4))["y"])


def test_reset_reaches_resource_variables_through_any_signature():
    interpreter, x = Interpreter(model_content=models.accumulator()), np.float32([1, 1])
    add, peek = map(interpreter.get_signature_runner, ("add", "peek"))
    for _ in range(2):
        add(x=x), peek(x=x)
        assert_array_equal(add(x=x)["y"], [-8, -18])
        interpreter.reset_all_variables()
        assert_array_equal(peek(x=x)["total"], [10, 20])


def test_unset_strings_are_empty_and_strings_have_no_views(load):
    interpreter = load(models.gather("string"))
    interpreter.invoke()
    assert [list(interpreter.get_tensor(index)) for index in (0, 2)] == [[b""] * 3, [b""] * 2]
    with pytest.raises(ValueError, match="holds strings"):
        interpreter.tensor(0)()


def test_a_library_that_exists_is_refused_as_a_delegate():
    with pytest.raises(ValueError, match=r"(?s)Failed to load delegate from .*Delegates are not supported"):
        load_delegate(ctypes.util.find_library("m") or "kernel32", {"option": 1})


def test_profile_names_the_source_operators(load):
    interpreter = load(models.dense())
    expected = run(interpreter, sample(1, 4))
    timings = interpreter.profile(runs=3)
    assert all(name in " ".join(each.label for each in timings) for name in ("FULLY_CONNECTED 0", "SQUARE 1", "NEG 2"))
    assert {(each.calls, each.on_host) for each in timings} == {(3, False)}
    assert sum(each.nanoseconds for each in timings) > 0
    interpreter.set_tensor(X, 2 * sample(1, 4))
    interpreter.invoke()
    assert_array_equal(interpreter.get_tensor(Y), 4 * expected)


def test_profile_includes_numpy_operators(load):
    timings = load(models.gather("string")).profile(runs=2)
    assert ("GATHER 0", 2, True) in [(each.label, each.calls, each.on_host) for each in timings]
