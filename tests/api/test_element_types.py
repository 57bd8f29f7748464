"""Types that NumPy lacks cross the API as those of ml_dtypes, and never as their bits."""

import pickle
import sys

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support.builder import ModelBuilder
from tflite_shim import Interpreter, register_operator, unregister_operator

VALUES = np.float32([1.5, -2, 0.25, 96])
X, CONSTANT, JOINED = 0, 1, 2


def joined_with_a_constant(name):
    b, values = ModelBuilder(), VALUES.astype(getattr(ml_dtypes, name))
    x, constant = b.input((4,), name, name="x"), b.constant(values.view(f"u{values.itemsize}"), name)
    joined = b.op("CONCATENATION", [x, constant], b.tensor((8,), name), axis=0)
    b.output(b.op("RESHAPE", [joined, b.constant([2, -1])], b.tensor((2, 4), name, name="y")))
    b.signature()
    return b.build(), values


def assert_values(array, dtype, expected):
    assert array.dtype == dtype
    assert_array_equal(array.astype(np.float32), expected)


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])
def test_a_float8_constant(name):
    content, values = joined_with_a_constant(name)
    assert_values(Interpreter(model_content=content).get_tensor(CONSTANT), values.dtype, VALUES)


def test_every_way_in_and_out(load):
    content, values = joined_with_a_constant("bfloat16")
    interpreter, dtype = load(content), values.dtype
    assert {details["dtype"] for details in interpreter.get_tensor_details()} == {dtype.type, np.int32}
    assert interpreter._get_op_details(0)["result_types"] == [dtype.type]
    with pytest.raises(ValueError, match="Got value of type UINT16 but expected type BFLOAT16"):
        interpreter.set_tensor(X, values.view(np.uint16))
    assert_values(interpreter.get_signature_runner()(x=values[::-1])["y"], dtype, [VALUES[::-1], VALUES])
    interpreter.tensor(X)()[:] = 3
    interpreter.set_tensor(CONSTANT, -values)
    interpreter.invoke()
    for each in (interpreter, pickle.loads(pickle.dumps(interpreter))):
        assert_values(each.get_tensor(X), dtype, 3)
        assert_values(each.get_tensor(CONSTANT), dtype, -VALUES)
        assert_values(each.tensor(JOINED)(), dtype, [3, 3, 3, 3, *-VALUES])


def test_a_python_operator_computes_with_bfloat16_numbers(load):
    b = ModelBuilder()
    b.output(b.custom_op("Halve", [b.input((4,), "bfloat16", name="x")], b.tensor((4,), "bfloat16", name="y")))
    b.signature()
    register_operator("Halve", lambda shapes, options: shapes, lambda inputs, options: inputs[0].astype(float) / 2)
    try:
        result = load(b.build()).get_signature_runner()(x=VALUES.astype(ml_dtypes.bfloat16))["y"]
    finally:
        unregister_operator("Halve")
    assert_values(result, ml_dtypes.bfloat16, VALUES / 2)


def test_without_ml_dtypes_the_error_says_what_to_install(monkeypatch):
    content, _ = joined_with_a_constant("bfloat16")
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(ValueError, match="pip install ml_dtypes"):
        Interpreter(model_content=content)
