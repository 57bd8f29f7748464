"""Construction and inspection, as they hold for us and for TFLite alike."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support import api_models as models
from tests.support.builder import Blocks, ModelBuilder


def test_the_module_exports_the_same_names(api):
    assert {member.name: member.value for member in api.OpResolverType} == {
        "AUTO": 0,
        "BUILTIN": 1,
        "BUILTIN_REF": 2,
        "BUILTIN_WITHOUT_DEFAULT_DELEGATES": 3,
    }
    assert issubclass(api.InterpreterWithCustomOps, api.Interpreter)
    assert all(map(callable, (api.SignatureRunner, api.Delegate, api.load_delegate)))


def test_a_model_loads_from_a_path_or_from_bytes(api, runtime, tmp_path):
    path, x = tmp_path / "model.tflite", models.sample(1, 4)
    path.write_bytes(models.dense())
    sources = [(str(path),), (bytes(path),), (None, models.dense() + b"trailing")]
    for source in sources if runtime == "tflite_runtime" else [*sources, (path,)]:
        assert_array_equal(models.run(api.Interpreter(*source), x), models.dense_result(x), strict=True)


def test_every_resolver_and_the_positional_order(api):
    x = models.sample(2, 4)
    for resolver in api.OpResolverType:
        interpreter = api.Interpreter(None, models.dense(), [], True, resolver, False, True)
        assert_array_equal(models.run(interpreter, x), models.dense_result(x))


@pytest.mark.parametrize(
    "arguments, error, message",
    [
        ({"model_content": None}, ValueError, "`model_path` or `model_content` must be specified."),
        ({"model_content": b""}, ValueError, "must be specified"),
        ({"model_path": "model.tflite"}, ValueError, "Can't both provide"),
        ({"model_content": None, "model_path": "missing.tflite"}, ValueError, "Could not open 'missing.tflite'"),
        ({"model_content": None, "model_path": "."}, ValueError, "Mmap of|Could not open"),
        ({"model_content": None, "model_path": 3}, TypeError, None),
        ({"model_content": b"no model at all"}, ValueError, "not a valid Flatbuffer|has model identifier"),
        ({"model_content": bytearray(64)}, TypeError, None),
        ({"model_content": memoryview(bytes(64))}, TypeError, None),
        ({"model_content": "text"}, TypeError, None),
        ({"model_content": np.zeros(64, np.uint8)}, ValueError, None),
        ({"experimental_delegates": ["gpu"]}, AttributeError, None),
        ({"num_threads": 0}, ValueError, "num_threads should >= 1"),
        ({"num_threads": -1}, ValueError, "num_threads should >= 1"),
        ({"num_threads": 2.0}, ValueError, "type of num_threads should be int"),
        ({"num_threads": np.int32(2)}, ValueError, "type of num_threads should be int"),
        ({"experimental_op_resolver_type": 1}, ValueError, "Unrecognized passed in op resolver type: 1"),
        ({"experimental_op_resolver_type": None}, ValueError, "Unrecognized passed in op resolver type: None"),
        ({"unknown": 1}, TypeError, None),
    ],
)
def test_bad_arguments(api, arguments, error, message):
    with pytest.raises(error, match=message):
        api.Interpreter(**{"model_content": models.binary(), **arguments})


def test_models_that_are_refused_at_construction(api):
    b = ModelBuilder()
    b.output(b.op("ADD", [b.input((1,)), b.input((1,))], b.tensor((1,)), version=99))
    with pytest.raises(ValueError, match="Didn't find op for builtin opcode 'ADD' version '99'"):
        api.Interpreter(model_content=b.build())
    b.model.subgraphs, b.model.operatorCodes = [], []
    with pytest.raises(ValueError, match="No subgraph in the model"):
        api.Interpreter(model_content=b.build())


@pytest.mark.parametrize(
    "name, message",
    [("Mystery", "Encountered unresolved custom op: Mystery."), ("FlexMystery", r"Select TensorFlow op\(s\)")],
)
def test_unknown_operators_can_be_inspected_but_not_allocated(api, name, message):
    interpreter = api.Interpreter(model_content=models.custom(name))
    assert [details["op_name"] for details in interpreter._get_ops_details()] == [name, "NEG"]
    with pytest.raises(RuntimeError, match=message):
        interpreter.allocate_tensors()


def test_tensor_details(api):
    b = ModelBuilder()
    weights = b.constant(np.ones((2, 3), np.int8), quant=([0.5, 0.25], 0, 0))
    x = b.input((1, 3), "int8", (0.1, -3), signature=(-1, 3), name="in;put")
    b.output(b.op("FULLY_CONNECTED", [x, weights, None], b.tensor((1, 2), "int8", (1.0, 0), name="")))
    interpreter = api.Interpreter(model_content=b.build())
    (details,) = interpreter.get_input_details()
    keys = "name index shape shape_signature dtype quantization quantization_parameters sparsity_parameters"
    assert list(details) == keys.split()
    assert (details["name"], details["index"], details["sparsity_parameters"]) == ("in;put", 1, {})
    assert details["dtype"] is np.int8
    assert details["quantization"] == (float(np.float32(0.1)), -3)
    assert list(map(type, details["quantization"])) == [float, int]
    assert_array_equal(details["shape"], np.int32([1, 3]), strict=True)
    assert_array_equal(details["shape_signature"], np.int32([-1, 3]), strict=True)
    per_channel = interpreter.get_tensor_details()[0]
    assert per_channel["quantization"] == (0.0, 0)
    assert_array_equal(per_channel["quantization_parameters"]["scales"], np.float32([0.5, 0.25]), strict=True)
    assert_array_equal(per_channel["quantization_parameters"]["zero_points"], np.int32([0, 0]), strict=True)
    assert interpreter.get_output_details()[0]["name"] == ""
    details["shape"][0] = 7
    assert interpreter._get_tensor_details(1, 0)["shape"][0] == 1


def test_sparse_constants(api):
    b, dense = ModelBuilder(), np.float32([[0, 5, 0], [7, 0, 9]])
    b.output(b.op("DENSIFY", [b.constant(dense, sparse=True)], b.tensor((2, 3))))
    interpreter = api.Interpreter(model_content=b.build())
    sparsity = interpreter.get_tensor_details()[0]["sparsity_parameters"]
    assert_array_equal(sparsity["traversal_order"], np.int32([0, 1]), strict=True)
    rows, columns = sparsity["dim_metadata"]
    assert rows == {"format": 0, "dense_size": 2}
    assert (columns["format"], list(columns["array_segments"]), list(columns["array_indices"])) == (
        1,
        [0, 1, 3],
        [1, 0, 2],
    )
    assert_array_equal(interpreter.get_tensor(0), np.float32([5, 7, 9]), strict=True)


def test_operator_details(api, runtime):
    interpreter = api.Interpreter(model_content=models.dense())
    details = interpreter._get_op_details(0)
    assert (details["index"], details["op_name"]) == (0, "FULLY_CONNECTED")
    assert_array_equal(details["inputs"], np.int32([models.X, models.CONSTANT, -1]), strict=True)
    assert_array_equal(details["outputs"], np.int32([models.HIDDEN]), strict=True)
    if runtime != "tflite_runtime":
        assert (details["operand_types"], details["result_types"]) == ([np.float32] * 2, [np.float32])
    with pytest.raises(ValueError, match="Invalid node index"):
        interpreter._get_op_details(3)
    assert isinstance(interpreter._native_handle(), int)


def test_what_newer_releases_added(api, runtime):
    if runtime == "tflite_runtime":
        pytest.skip("2.14 lacks these")
    interpreter = api.Interpreter(model_content=models.accumulator())
    assert interpreter.num_subgraphs() == 3
    assert [details["dtype"] for details in interpreter.get_tensor_details(1)] == [np.object_, np.float32]
    assert_array_equal(interpreter.get_tensor(1, subgraph_index=1), [10, 20])
    for index in (-1, 3):
        with pytest.raises(ValueError, match="subgraph_index is out of range"):
            interpreter.get_tensor_details(index)
    b = ModelBuilder()
    b.output(b.constant(np.ones((2, 3), np.int8), quant=([0.5, 0.25], 0, 0)))
    interpreter = api.Interpreter(model_content=b.build(), experimental_compress_quantization_zero_points=True)
    parameters = interpreter.get_output_details()[0]["quantization_parameters"]
    assert interpreter.experimental_compress_quantization_zero_points
    assert (list(parameters["zero_points"]), parameters["block_size"]) == ([0], 0)


def test_blockwise_details(api, runtime):
    if runtime == "tflite_runtime":
        pytest.skip("2.14 lacks these")
    b = ModelBuilder()
    b.output(b.constant(np.ones((1, 64), np.int8), "int4", Blocks([[0.5, 0.25]], 32)))
    (details,) = api.Interpreter(model_content=b.build()).get_output_details()
    assert (details["quantization"], details["quantization_parameters"]["block_size"]) == ((0.0, 0), 32)
    assert_array_equal(details["quantization_parameters"]["scales"], np.float16([0.5, 0.25]), strict=True)


def test_signature_lists(api):
    interpreter = api.Interpreter(model_content=models.accumulator())
    assert interpreter.get_signature_list() == {
        "add": {"inputs": ["x"], "outputs": ["y"]},
        "peek": {"inputs": ["x"], "outputs": ["total"]},
    }
    assert interpreter._get_full_signature_list()["add"] == {"inputs": {"x": 0}, "outputs": {"y": 3}}
    assert api.Interpreter(model_content=models.binary()).get_signature_list() == {}


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_missing_delegate_library_is_an_os_error(api):
    with pytest.raises(OSError, match="libno_such_delegate"):
        api.load_delegate("libno_such_delegate.so")


def test_custom_op_registerers(api):
    assert api.InterpreterWithCustomOps(model_content=models.binary()).get_input_details()
    with pytest.raises(ValueError, match="Looking up symbol 'NoSuchRegisterer' failed"):
        api.InterpreterWithCustomOps(["NoSuchRegisterer"], model_content=models.binary())


def test_signatures_keep_the_order_of_the_file(api):
    b = ModelBuilder()
    for g, key in ((b, "encode"), (b.subgraph(), "decode")):
        g.output(g.op("NEG", [g.input((2,))], g.tensor((2,))))
        g.signature(key)
    assert list(api.Interpreter(model_content=b.build()).get_signature_list()) == ["encode", "decode"]


def test_the_calls_that_programs_make_on_the_inner_object(api):
    inner = api.Interpreter(model_content=models.dense())._interpreter
    assert [inner.NodeName(node) for node in range(inner.NumNodes())] == ["FULLY_CONNECTED", "SQUARE", "NEG"]
    assert (inner.NodeInputs(1).tolist(), inner.NodeOutputs(1).tolist()) == ([models.HIDDEN], [models.SQUARED])
