import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from tests.support.builder import Blocks, Const, Feed, ModelBuilder, Out, single_op
from tflite_shim.file.reader import read_model


def run_litert(data, feeds):
    interpreter = Interpreter(model_content=data)
    interpreter.allocate_tensors()
    for details, feed in zip(interpreter.get_input_details(), feeds, strict=True):
        interpreter.set_tensor(details["index"], feed)
    interpreter.invoke()
    return [interpreter.get_tensor(details["index"]).tolist() for details in interpreter.get_output_details()]


def test_single_op_carries_quantisation_and_options():
    inputs = [Feed([-9, 5], (0.5, 1), "int8"), Const([1, 2], (1.0, 0), "int8")]
    model = single_op("ADD", inputs, Out("int8", (0.25, -3)), fused_activation_function="RELU")
    assert run_litert(*model) == [[-3, 13]]


def test_single_op_stores_data_dependent_output_shapes():
    data, _ = single_op("UNIQUE", [np.int32([4, 4, 7])], ["int32", "int64"], idx_out_type="int64")
    assert [tensor.shape for tensor in read_model(data).subgraphs[0].tensors] == [(3,), (2,), (3,)]


def test_blockwise_weights_run_in_litert():
    weights = Const(np.full((2, 64), -2), Blocks([[1, 2], [0.5, 0.25]], 32), "int4")
    (result,) = run_litert(*single_op("FULLY_CONNECTED", [np.ones((1, 64), np.float32), weights, None], "float32"))
    np.testing.assert_allclose(result, [[-192, -48]], rtol=0.01)


@pytest.mark.parametrize("appended_buffers", [False, True])
def test_subgraphs_and_signatures_run_in_litert(appended_buffers):
    b = ModelBuilder()
    b.output(b.input((1,)))
    double = b.subgraph()
    x = double.input((2,), name="x")
    double.output(double.op("MUL", [x, double.constant(2.0)], double.tensor((2,), name="y")))
    double.signature("double")
    runner = Interpreter(model_content=b.build(appended_buffers=appended_buffers)).get_signature_runner("double")
    assert runner(x=np.float32([1, 3]))["y"].tolist() == [2, 6]


def test_a_misspelt_option_is_refused():
    with pytest.raises(TypeError, match="CONV_2D has no option"):
        ModelBuilder().op("CONV_2D", [], [], strides=1)
