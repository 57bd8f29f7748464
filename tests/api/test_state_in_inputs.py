"""Inputs that start with data, and inputs that operators overwrite."""

import pickle

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter as LiteRT

from tests.support.api_models import sample
from tests.support.builder import ModelBuilder
from tflite_shim import Interpreter, OpResolverType

RESOLVERS = [OpResolverType.AUTO, OpResolverType.BUILTIN_REF]
X, STATE = range(2)


def output(interpreter):
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def rnn_with_its_state_as_an_input():
    b = ModelBuilder()
    x, state = b.input((1, 3, 4)), b.input((1, 5), variable=True)
    weights = [b.constant(sample(*shape) / 8) for shape in [(5, 4), (5, 5), (5,)]]
    y = b.tensor((1, 3, 5))
    b.output(b.op("UNIDIRECTIONAL_SEQUENCE_RNN", [x, *weights, state], y, fused_activation_function="TANH"))
    return b.build()


def basic_lstm_with_plain_inputs():
    b = ModelBuilder()
    x, hidden, cell = b.input((1, 3)), b.input((1, 5)), b.input((1, 5))
    inputs = [x, hidden, b.constant(sample(20, 8) / 8), b.constant(sample(20) / 8), cell]
    outputs = [b.tensor((1, size)) for size in (5, 5, 8, 20)]
    b.output(*b.op("LSTM", inputs, outputs, kernel_type="BASIC", fused_activation_function="TANH"))
    return b.build()


def history(interpreter):
    """The output and the state after each of several steps."""
    interpreter.allocate_tensors()
    shapes = {details["index"]: details["shape"] for details in interpreter.get_input_details()}
    for index, shape in shapes.items():
        interpreter.set_tensor(index, sample(*shape) / 4)
    steps = [
        *[lambda: None] * 3,
        lambda: interpreter.set_tensor(STATE, sample(*shapes[STATE], seed=1) / 4),
        interpreter.allocate_tensors,
        interpreter.reset_all_variables,
    ]
    for step in steps:
        step()
        yield output(interpreter)
        yield interpreter.get_tensor(STATE)


@pytest.mark.parametrize("resolver", RESOLVERS)
@pytest.mark.parametrize("model", [rnn_with_its_state_as_an_input, basic_lstm_with_plain_inputs])
def test_state_in_an_input_advances(model, resolver):
    ours = Interpreter(model_content=model(), experimental_op_resolver_type=resolver)
    for got, want in zip(history(ours), history(LiteRT(model_content=model())), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-5)
    np.testing.assert_array_equal(output(pickle.loads(pickle.dumps(ours))), output(ours))


def test_a_real_resize_resets_a_variable_input(load):
    interpreter = load(rnn_with_its_state_as_an_input())
    for steps in (3, 2, 3, 2):
        interpreter.resize_tensor_input(X, (1, steps, 4))
        interpreter.allocate_tensors()
        assert not interpreter.get_tensor(STATE).any()
        interpreter.set_tensor(X, sample(1, steps, 4))
        np.testing.assert_array_equal(output(interpreter)[:, -1], interpreter.get_tensor(STATE))


def test_an_int8_variable_input_starts_at_its_zero_point(load):
    b = ModelBuilder()
    b.output(b.op("DEQUANTIZE", [b.input((3,), "int8", (0.5, -7), variable=True)], b.tensor((3,))))
    np.testing.assert_array_equal(output(load(b.build())), [0, 0, 0])


def scaled_by_an_input_with_data(target):
    b = ModelBuilder()
    x, factors = b.input((1, 4)), b.constant(np.float32([1, 2, 3, 4]))
    b.graph.inputs.append(factors)
    product = b.op("MUL", [x, factors], b.tensor((1, 4)))
    b.output(b.op("RESHAPE", [product, b.constant(target)], b.tensor((1, 4))))
    return b.build()


@pytest.mark.parametrize("batches", [(1, 3, 1), (3, 1)])
@pytest.mark.parametrize("target", [[-1, 4], [1, 4]])
def test_an_input_holds_its_constant_data_until_it_is_set(batches, target):
    interpreter, factors = Interpreter(model_content=scaled_by_an_input_with_data(target)), np.float32([1, 2, 3, 4])
    for batch in batches:
        interpreter.resize_tensor_input(X, (batch, 4))
        interpreter.allocate_tensors()
        interpreter.set_tensor(X, sample(batch, 4))
        np.testing.assert_array_equal(output(interpreter), sample(batch, 4) * factors)
        interpreter.set_tensor(1, factors := factors + 1)


def test_a_string_input_holds_its_constant_data_until_it_is_set(load):
    b = ModelBuilder()
    b.graph.inputs.append(b.constant(np.array([b"a", b"bc"])))
    b.output(b.op("GATHER", [0, b.constant([1])], b.tensor((1,), "string")))
    interpreter = load(b.build())
    assert output(interpreter).tolist() == [b"bc"]
    interpreter.set_tensor(0, np.array([b"d", b"e"]))
    assert output(interpreter).tolist() == [b"e"]
