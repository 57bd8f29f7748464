import numpy as np
import pytest

from iree_core.compiler.ir.checks import CompileError
from tests.support.builder import Const, Feed, Out, Variable, single_op
from tests.support.differential import check
from tests.support.modules import Compiled
from tests.support.recurrent import Layers


def check_calls(layers, model, calls=2):
    data, feeds = model
    rounds = [[layers.values(*feed.shape) for feed in feeds] for _ in range(calls)]
    check(data, *rounds, steps=0)


def rnn_operands(layers, units, depth, batch):
    return [layers.weights(units, depth), layers.weights(units, units), layers.bias(units), Variable((batch, units))]


def svdf_operands(layers, batch, filters, taps, units):
    shape = (batch, filters * taps)
    return [
        layers.input(batch, 13),
        layers.weights(filters, 13),
        layers.weights(filters, taps, integer_type="int16"),
        layers.bias(units) if units else None,
        Variable(shape, "int16", (2.0**-10, 0)) if layers.is_integer else Variable(shape),
    ]


@pytest.mark.parametrize(
    "form, activation",
    [("float", "NONE"), ("float", "SIGN_BIT"), ("float", "TANH"), ("hybrid", "RELU"), ("hybrid_uint8", "RELU6")],
)
def test_single_step(form, activation):
    layers = Layers(form)
    inputs = [layers.input(3, 5), *rnn_operands(layers, 17, 5, 3)]
    check_calls(layers, single_op("RNN", inputs, "float32", fused_activation_function=activation))


@pytest.mark.parametrize("form, asymmetric", [("float", False), ("hybrid", False), ("hybrid", True)])
@pytest.mark.parametrize("time_major", [False, True])
def test_sequence(form, asymmetric, time_major):
    layers = Layers(form)
    inputs = [layers.input(2, 7, 9), *rnn_operands(layers, 33, 9, 7 if time_major else 2)]
    options = {"time_major": time_major, "asymmetric_quantize_inputs": asymmetric, "fused_activation_function": "TANH"}
    check_calls(layers, single_op("UNIDIRECTIONAL_SEQUENCE_RNN", inputs, "float32", **options))


@pytest.mark.parametrize("form", ["float", "hybrid"])
@pytest.mark.parametrize("time_major", [False, True])
@pytest.mark.parametrize("aux, merge", [(None, False), ("weighted", True), ("backward", True)])
def test_bidirectional(form, time_major, aux, merge):
    layers, batch = Layers(form), 3 if time_major else 2
    inputs = [
        layers.input(2, 3, 4),
        *rnn_operands(layers, 5, 4, batch),
        *rnn_operands(layers, 5, 4, batch),
        layers.input(2, 3, 4) if aux else None,
        *(layers.weights(5, 4) if aux == "weighted" else None for _ in range(2)),
    ]
    options = {"time_major": time_major, "merge_outputs": merge, "fused_activation_function": "TANH"}
    options["asymmetric_quantize_inputs"] = merge  # LiteRT crashes on merged outputs without it.
    check_calls(layers, single_op("BIDIRECTIONAL_SEQUENCE_RNN", inputs, ["float32"] * (2 - merge), **options))


@pytest.mark.parametrize("form", ["float", "hybrid", "int8"])
@pytest.mark.parametrize(
    "batch, units, rank, taps, biased", [(1, 17, 1, 8, True), (3, 4, 2, 1, False), (2, 9, 3, 35, True)]
)
def test_svdf(form, batch, units, rank, taps, biased):
    layers = Layers(form)
    inputs = svdf_operands(layers, batch, units * rank, taps, units * biased)
    output = Out("int8", (0.03, -20)) if layers.is_integer else "float32"
    options = {"rank": rank, "fused_activation_function": "RELU", "asymmetric_quantize_inputs": biased}
    check_calls(layers, single_op("SVDF", inputs, output, **options), calls=taps + 2)


@pytest.mark.parametrize("rank, message", [(0, "rank must be positive"), (4, "does not divide 6"), (3, "the bias is")])
def test_svdf_rank_must_fit(rank, message):
    data, _ = single_op("SVDF", svdf_operands(Layers("float"), 1, 6, 2, 6), Out("float32", shape=(1, 6)), rank=rank)
    with pytest.raises(CompileError, match=message):
        Compiled(data, reference=True)


@pytest.mark.parametrize("reference", [True, False])
@pytest.mark.parametrize("zero_point", [0, -37])
def test_svdf_with_an_int8_state_gives_the_true_result(reference, zero_point):
    """LiteRT reads such a state and its time weights as int16."""
    rng, (units, rank, taps, depth) = np.random.default_rng(3), (5, 2, 6, 13)
    features, weights = (rng.integers(-99, 100, (units * rank, n)).astype(np.int8) for n in (depth, taps))
    operands = [
        Feed(np.zeros((2, depth), np.int8), (0.02, 3)),
        Const(features, (0.01, 0)),
        Const(weights, (0.01, 0)),
        None,
        Variable((2, units * rank * taps), "int8", (0.02, zero_point)),
    ]
    data, _ = single_op("SVDF", operands, Out("int8", (0.1, -4)), rank=rank, fused_activation_function="RELU")
    model, memory = Compiled(data, reference=reference), np.zeros((2, units * rank, taps))
    for x in rng.integers(-128, 128, (taps + 2, 2, depth)).astype(np.int8):
        newest = np.clip(np.round((x - 3.0) @ features.T * 0.01), -128 - zero_point, 127 - zero_point)
        memory = np.concatenate([memory[..., 1:], newest[..., None]], -1)
        sums = (memory * weights).reshape(2, units, -1).sum(-1) * 0.002
        np.testing.assert_allclose(model.run([x])[0], np.clip(sums - 4, -128, 127), atol=1)
    assert reference or not model.numpy_operators
