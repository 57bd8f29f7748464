import json

import numpy as np
import pytest

from iree_core.vm.errors import Status, VmError
from tests.support.builder import ModelBuilder
from tests.support.modules import Compiled
from tflite_shim.importer.entry import Request


def concatenation(**options):
    """Joins [a, 3] and [2, b] along axis 0, so b must be 3."""
    b = ModelBuilder()
    x, y = b.input((1, 3), name="x;y"), b.input((2, 3), name="z")
    b.output(b.op("CONCATENATION", [x, y], b.tensor((3, 3), name="joined"), axis=0))
    return Compiled(b.build(), Request(dynamic=((0,), (1,))), **options)


def feeds(rows, columns=3):
    return [np.ones((rows, 3), np.float32), np.zeros((2, columns), np.float32)]


def is_dirty(model):
    return model.context.read_global("_tflite_main_shapes_dirty")


def test_the_exports_and_reflection_follow_the_contract():
    model = concatenation()
    suffixes = ["", "_query_input_shape", "_resize_input_shape", "_query_output_shape", "_reset_variables"]
    assert {f"_tflite_main{suffix}" for suffix in suffixes} <= set(model.module.exports)
    assert "_tflite_main_calculate_shapes" not in model.module.exports
    assert model.reflection["tfl.io.names"] == "x%3By;z;joined"
    assert model.reflection["tfl.io.types"] == "FLOAT32;FLOAT32;FLOAT32"
    assert model.reflection["tfl.io.quant"] == "null;null;null"
    assert json.loads(model.reflection["tfl.data_dependent"]) == []
    assert sum("_dim" in each.name for each in model.module.globals) == 2


def test_shapes_are_calculated_once_after_a_resize_and_never_otherwise():
    model = concatenation()
    assert is_dirty(model)
    model.run(feeds(1))
    # Only calculate_shapes writes the parameters, so its writes count its runs.
    name = next(each.name for each in model.module.globals if each.name.startswith("parameters"))
    parameters, writes = model.context.read_global(name), []

    class Recorder:
        def __setitem__(self, index, value):
            writes.append(index)
            parameters.items[index] = value

    parameters.i64_view = Recorder()
    model.run(feeds(1))
    model.shape("output", 0)
    assert not writes
    model.resize(0, (5, 3))
    assert is_dirty(model) and not writes
    for _ in range(3):
        assert model.shape("output", 0) == (7, 3)
        np.testing.assert_array_equal(model.run(feeds(5))[0], np.concatenate(feeds(5)))
    assert writes.count(0) == 1 and not is_dirty(model)


@pytest.mark.parametrize("reference", [False, True])
def test_a_misfit_gives_the_operators_message_and_resizing_back_recovers(reference):
    model = concatenation(reference=reference)
    with pytest.raises(VmError, match=r"\[2, 4\].*Node number 0 \(CONCATENATION\) failed to prepare") as raised:
        model.run(feeds(1, 4))
    assert raised.value.status == Status.INVALID_ARGUMENT and is_dirty(model)
    assert model.run(feeds(0))[0].shape == (2, 3)


@pytest.mark.parametrize("shape", [(1, 4), (3,), (1, 3, 1)])
def test_a_shape_that_the_module_cannot_serve_changes_nothing(shape):
    model = concatenation()
    with pytest.raises(VmError, match="was compiled for input 0") as raised:
        model.resize(0, shape)
    assert raised.value.status == Status.FAILED_PRECONDITION
    assert model.shape("input", 0) == (1, 3)


def test_steady_commands_replay_an_invoke_until_the_next_resize():
    model = concatenation(guard_pages=False)
    assert model.call("_steady_commands") is None
    model.run(feeds(1))
    model.inputs[0].array(np.float32, (3,))[:] = 7
    model.call("_steady_commands").replay()
    assert model.outputs[0].array(np.float32, (3,)).tolist() == [7, 7, 7]
    model.resize(0, (2, 3))
    assert model.call("_steady_commands") is None


def test_a_size_past_the_limit_is_refused():
    model = concatenation()
    model.resize(0, (2**40, 3))
    with pytest.raises(VmError, match="limit") as raised:
        model.call("_allocate", model.inputs, model.outputs, model.state)
    assert raised.value.status == Status.RESOURCE_EXHAUSTED
