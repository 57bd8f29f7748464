import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support import api_models as models
from tests.support.api_models import HIDDEN, X, Y, run, sample
from tflite_shim import Interpreter, OpResolverType

HERE = Path(__file__).parent


class Labelled(Interpreter):
    label = None


@pytest.fixture(
    params=[copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))], ids=["copy", "deep", "pickle"]
)
def duplicate(request):
    return request.param


@pytest.mark.parametrize("model, x", [(models.recurrent, sample(1, 2) + 9), (models.accumulator, sample(2) + 9)])
def test_a_copy_goes_on_from_the_same_state_on_its_own(load, duplicate, model, x):
    original = load(model())
    first = run(original, x)
    twin = duplicate(original)
    results = [run(original, x) for _ in range(2)]
    assert_array_equal([run(twin, x) for _ in range(2)], results)
    twin.reset_all_variables()
    assert_array_equal(run(twin, x), first)
    assert_array_equal(run(original, x), results[1] + x)


def test_shapes_tensors_settings_and_attributes_are_kept(load, duplicate):
    original = load(models.dense(), Labelled, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    original.label, x = "mine", sample(5, 4)
    run(original, x)
    original.set_tensor(X, 2 * x)
    twin = duplicate(original)
    assert (type(twin), twin.label) == (Labelled, "mine")
    assert_array_equal(twin.get_tensor(Y), models.dense_result(x), strict=True)
    assert_array_equal(twin.get_tensor(HIDDEN), x @ models.WEIGHTS.T)
    assert any(timing.on_host for timing in twin.profile())
    assert_array_equal(twin.get_tensor(Y), models.dense_result(2 * x))


@pytest.mark.parametrize("allocated", [False, True])
def test_a_pending_resize_stays_pending(duplicate, allocated):
    original = Interpreter(model_content=models.dense())
    if allocated:
        original.allocate_tensors()
    original.resize_tensor_input(X, [6, 4])
    twin = duplicate(original)
    with pytest.raises(RuntimeError, match="not ready"):
        twin.invoke()
    twin.allocate_tensors()
    assert twin.get_tensor(Y).shape == (6, 3)


def test_strings_and_data_dependent_outputs(load, duplicate):
    for model, feeds in [
        (models.gather("string"), (np.array([b"a", b"b", b"c"]), np.int32([2, 1]))),
        (models.where(), (np.array([1, 0, 1, 1], bool),)),
    ]:
        original = load(model)
        expected, twin = run(original, *feeds), duplicate(original)
        assert_array_equal(twin.get_tensor(len(feeds)), expected, strict=True)
        twin.invoke()
        assert_array_equal(twin.get_tensor(len(feeds)), expected, strict=True)


def test_a_runner_is_pickled_with_its_interpreter():
    runner = Interpreter(model_content=models.accumulator()).get_signature_runner("add")
    runner(x=np.float32([1, 1]))
    assert_array_equal(pickle.loads(pickle.dumps(runner))(x=np.float32([1, 1]))["y"], [-8, -18])


def test_a_version_1_pickle_still_loads():
    """The accumulator, after one run on [1, 2]."""
    interpreter = pickle.loads((HERE / "version_1.pickle").read_bytes())
    assert_array_equal(interpreter.get_tensor(3), [-9, -18])
    interpreter.invoke()
    assert_array_equal(interpreter.get_tensor(3), [-8, -16])


def test_a_newer_format_is_refused(load):
    state = {**load(models.dense()).__getstate__(), "version": 2}
    with pytest.raises(ValueError, match="format version 2"):
        Interpreter.__new__(Interpreter).__setstate__(state)
