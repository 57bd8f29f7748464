import numpy as np
import pytest

from iree_core.compiler.ir.checks import CompileError
from iree_core.compiler.machine.target import Target
from iree_core.compiler.pipeline import compile_module
from iree_core.vm.errors import VmError
from tests.support.builder import Const, Feed, Out, Variable, single_op
from tests.support.differential import LiteRT, check
from tests.support.modules import Compiled
from tests.support.recurrent import Cell, Layers, lstm_model
from tflite_shim.file.reader import read_model
from tflite_shim.importer.entry import Request, import_entry

CELLS = {
    "plain": Cell(),
    "one_unit": Cell(1),
    "coupled_peephole": Cell(33, coupled=True, peephole=True),
    "projection": Cell(16, projection=7),
    "wide_projection": Cell(5, projection=19, projection_bias=False),
    "everything": Cell(17, peephole=True, projection=17, norm=True),
    "coupled_norm": Cell(32, coupled=True, norm=True),
}


def check_calls(layers, model, *shapes, **options):
    """Two calls, so that the second starts from the state of the first, and one more for each further shape."""
    data, feeds = model
    rounds = [[layers.values(*feed.shape) for feed in feeds], *([layers.values(*shape)] for shape in shapes)]
    return check(data, feeds, *rounds, steps=0, **options)


@pytest.mark.parametrize("form", ["float", "hybrid", "int8"])
@pytest.mark.parametrize("name", CELLS)
def test_structures(form, name):
    layers, cell = Layers(form), CELLS[name]
    model = lstm_model(layers, cell, (2, 5, 11), cell_clip=0.9, proj_clip=0.6)
    check_calls(layers, model)


@pytest.mark.parametrize("form", ["float", "hybrid_uint8", "int8"])
def test_single_step(form):
    layers = Layers(form)
    check_calls(layers, lstm_model(layers, Cell(), (3, 9)))


@pytest.mark.parametrize("form, time_major", [("float", True), ("hybrid", False), ("int8", True)])
def test_one_module_serves_any_length(form, time_major):
    layers = Layers(form)
    first, *others = [(steps, 5, 6) if time_major else (5, steps, 6) for steps in (4, 1, 0, 15)]
    check_calls(
        layers, lstm_model(layers, Cell(), first, time_major=time_major), *others, oracle="vmla", reference_oracle=None
    )


def test_asymmetric_quantisation():
    layers = Layers("hybrid")
    check_calls(layers, lstm_model(layers, Cell(projection=9), (2, 3, 21), asymmetric_quantize_inputs=True))


@pytest.mark.parametrize("activation", ["RELU", "RELU6", "RELU_N1_TO_1"])
def test_activations(activation):
    layers = Layers("float")
    check_calls(layers, lstm_model(layers, Cell(), (1, 4, 3), fused_activation_function=activation))


@pytest.mark.parametrize("form", ["float", "hybrid"])
def test_diagonal_recurrent_weights(form):
    layers = Layers(form)
    check_calls(layers, lstm_model(layers, Cell(diagonal=True), (2, 4, 3)), compiled=False)


@pytest.mark.parametrize("exponent", [-15, -12, -9])
def test_cell_scales(exponent):
    layers = Layers("int8")
    check_calls(layers, lstm_model(layers, Cell(40, exponent=exponent), (1, 60, 4)))


@pytest.mark.parametrize("form", ["float", "hybrid", "int8"])
@pytest.mark.parametrize("target", ["x86-64-v2", "x86-64-v3"])
def test_narrower_targets(form, target):
    if not Target.named(target).features <= Target.host().features:
        pytest.skip(f"this CPU cannot run {target}")
    layers = Layers(form)
    model = lstm_model(layers, Cell(21, projection=10), (3, 4, 13))
    check_calls(layers, model, target=Target.named(target), reference_oracle=None)


@pytest.mark.parametrize("form", ["float", "hybrid", "int8"])
def test_code_is_generated_for_aarch64(form):
    data, _ = lstm_model(Layers(form), CELLS["everything"], (3, 4, 13))
    module = compile_module([import_entry(read_model(data), Request())], Target.named("aarch64+dotprod"))
    assert module.functions[module.exports["_tflite_main"]].attributes["tfl.numpy_operators"] == "[]"


def test_layer_norm_of_equal_sums():
    layers = Layers("int8")
    check_calls(layers, lstm_model(layers, Cell(1, norm=True), (2, 3, 4)))


def test_a_batch_that_does_not_fit_the_state_is_refused():
    layers = Layers("float")
    data, feeds = lstm_model(layers, Cell(), (2, 3, 4))
    model = Compiled(data, Request(shapes=((2, 3, 4), (2, 20), (2, 20)), dynamic=((0, 1), (), ())))
    np.testing.assert_allclose(model.run(feeds), LiteRT(data).run(feeds), atol=1e-5)
    with pytest.raises(VmError, match=r"the state in input 18 is float32\[2, 20\], but the layer needs \[3, 20\]"):
        model.run([layers.values(3, 3, 4)])


def test_weights_that_are_fed_at_run_time():
    layers, cell = Layers("float"), Cell(4)
    inputs = [layers.input(1, 3), *cell.weights(layers, 3), *cell.state(layers, 1)]
    inputs[2] = Feed(inputs[2].value)
    check_calls(layers, single_op("LSTM", inputs, "float32", fused_activation_function="TANH"), compiled=False)


def test_weights_beyond_the_cache():
    layers = Layers("float")
    check_calls(layers, lstm_model(layers, Cell(300), (1, 3, 4)))


def test_eight_bit_gates():
    layers = Layers("int8")
    terms = [(0.001, 0), (0.03, 3), (0.01, -4)]
    intermediates = [Out("int8", (scale * (1 + gate / 7), zero)) for gate in range(4) for scale, zero in terms]
    cell = Cell(12, coupled=True, projection=5, norm=True, exponent=-15)
    model = lstm_model(layers, cell, (2, 7), intermediates=intermediates, cell_clip=0.7)
    check_calls(layers, model, (2, 7), (2, 7), compiled=False)


@pytest.mark.parametrize("form", ["float", "hybrid"])
@pytest.mark.parametrize(
    "aux, merge, time_major", [(None, True, True), ("weighted", False, False), ("backward", False, True)]
)
def test_bidirectional(form, aux, merge, time_major):
    layers, cells = Layers(form), [Cell(9, peephole=True, projection=4), Cell(9, coupled=True, projection=4)]
    batch, aux_depth = 3 if time_major else 4, 5 if aux == "weighted" else 7
    aux_weights = [w for cell in cells for w in cell.per_gate(lambda cell=cell: layers.weights(cell.units, aux_depth))]
    inputs = [
        layers.input(4, 3, 7),
        *(operand for cell in cells for operand in cell.weights(layers, 7)),
        *(operand for cell in cells for operand in cell.state(layers, batch)),
        layers.input(4, 3, aux_depth) if aux else None,
        *(aux_weights if aux == "weighted" else [None] * 8),
    ]
    options = {"fused_activation_function": "TANH", "merge_outputs": merge, "time_major": time_major}
    check_calls(layers, single_op("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, ["float32"] * (2 - merge), **options))


def test_basic_float_cell():
    layers = Layers("float")
    inputs = [layers.input(2, 3), Variable((2, 5)), layers.weights(20, 8), layers.bias(20), Variable((2, 5))]
    model = single_op("LSTM", inputs, ["float32"] * 4, kernel_type="BASIC", fused_activation_function="TANH")
    check_calls(layers, model)


def test_basic_uint8_cell():
    rng, unit, state = np.random.default_rng(0), (1 / 128, 128), (2.0**-11, 0)
    x, hidden, weights = (rng.integers(0, 256, shape).astype(np.uint8) for shape in [(3, 6), (3, 9), (36, 15)])
    inputs = [
        Feed(x, unit),
        Feed(hidden, unit),
        Const(weights, (0.01, 120)),
        Const(rng.integers(-9000, 9000, 36).astype(np.int32), (0.01 / 128, 0)),
        Feed(rng.integers(-20000, 20000, (3, 9)).astype(np.int16), state),
    ]
    outputs = [Out("uint8", unit), Out("int16", state), Out("uint8", unit), Out("int16", (2.0**-12, 0))]
    model = single_op("LSTM", inputs, outputs, kernel_type="BASIC", fused_activation_function="TANH")
    check(*model, steps=0, compiled=False)


@pytest.mark.parametrize(
    "position, operand, message",
    [
        (3, Const(np.zeros((4, 2), np.float32)), r"input weights tensor is float32\[4, 2\], expected the shape \[4, 3"),
        (6, None, "input 6 is missing"),
        (1, None, "no input weights"),
        (10, Const(np.zeros(4, np.float32)), "only some of its gates have peephole"),
        (13, Const(np.zeros(4, np.int32)), "the bias has type int32"),
        (17, Const(np.zeros(4, np.float32)), "projection bias but no projection"),
        (18, Variable((2, 4)), r"the state in input 18 is float32\[2, 4\]"),
        (19, Const(np.zeros((1, 4), np.float32)), "must be a variable tensor"),
    ],
)
def test_bad_operands_are_named(position, operand, message):
    layers, cell = Layers("float"), Cell(4)
    inputs = [layers.input(1, 3), *cell.weights(layers, 3), *cell.state(layers, 1)]
    inputs[position] = operand
    data, _ = single_op("LSTM", inputs, Out("float32", shape=(1, 4)), fused_activation_function="TANH")
    with pytest.raises(CompileError, match=message):
        Compiled(data, reference=True)
