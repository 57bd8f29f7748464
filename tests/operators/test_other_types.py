"""Types and forms that the converter emits, and for which LiteRT has no built-in kernel."""

import numpy as np
import pytest

from iree_core.compiler.ir.checks import CompileError
from tests.support.builder import Const, Feed, ModelBuilder, Out, single_op
from tests.support.differential import assert_outputs, check
from tests.support.modules import Compiled

UNARY = "ABS CEIL ELU EXP HARD_SWISH LOG RELU RELU6 RELU_N1_TO_1 RSQRT SQRT SQUARE SOFTMAX"
BINARY = "DIV SQUARED_DIFFERENCE SUB"
POOL = {"filter_height": 2, "filter_width": 2, "stride_h": 1, "stride_w": 1}
FLOAT16 = {
    **{name: (1, {"beta": 1.0} if name == "SOFTMAX" else {}) for name in UNARY.split()},
    **dict.fromkeys(BINARY.split(), (2, {})),
    "AVERAGE_POOL_2D": (1, POOL),
}


def uniform(dtype, seed=0, low=0.5, high=2):
    return np.random.default_rng(seed).uniform(low, high, (1, 4, 4, 8)).astype(dtype)


@pytest.mark.parametrize("name", FLOAT16)
def test_float16_operators_that_xnnpack_runs(name):
    count, options = FLOAT16[name]
    inputs = [uniform("float16", seed) for seed in range(count)]
    model = single_op(name, inputs, Out("float16", shape=(1, 4, 4, 8)), **options)
    check(*model, reference_oracle=None, atol=4e-3, rtol=4e-3)  # XNNPACK may round each step to float16.


@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize(
    "name, count, function",
    [("SQUARED_DIFFERENCE", 2, lambda a, b: (a - b) ** 2), ("SQUARE", 1, np.square), ("SIN", 1, np.sin)],
)
def test_int16_operators_with_only_a_float_kernel(name, count, function, reference):
    scale, inputs = 2.0**-14, [uniform("int16", seed, -16000, 16000) for seed in range(count)]
    data, feeds = single_op(name, [Feed(x, (scale, 0)) for x in inputs], Out("int16", (2.0**-13, 0), (1, 4, 4, 8)))
    exact = function(*(x * scale for x in inputs)) * 2**13
    np.testing.assert_allclose(Compiled(data, reference=reference).run(feeds)[0], exact, rtol=0, atol=0.51)


@pytest.mark.parametrize("shape", [(5, 1, 400), (2, 3, 2, 300), (1, 1, 500)], ids=str)
@pytest.mark.parametrize("lengths", [(1, 400), (1, 15), (3, 10), (1, 1500)], ids=str)
def test_fourier_transforms_of_any_length(shape, lengths):
    x = np.random.default_rng(0).standard_normal(shape).astype(np.float32)
    data, feeds = single_op("RFFT2D", [x, Const(list(lengths))], Out("complex64", shape=()))
    model = Compiled(data)
    assert_outputs(model.run(feeds), [np.fft.rfft2(x, lengths).astype(np.complex64)], atol=1e-4)
    assert bool(model.numpy_operators) == (lengths not in [(1, 400), (1, 15)])


def scatter_by(name, swapped=False, **options):
    b = ModelBuilder()
    body = b.subgraph()
    arguments = [body.input(), body.input()]
    body.output(body.op(name, arguments[::-1] if swapped else arguments, body.tensor(), **options))
    inputs = [b.constant([1.0, 2.0, 3.0]), b.constant([[2], [0], [2]]), b.input((3,))]
    axes = {"inserted_window_dims": [0], "scatter_dims_to_operand_dims": [0], "index_vector_dim": 1}
    b.output(b.op("STABLEHLO_SCATTER", inputs, b.tensor((3,)), update_computation_subgraph_index=1, **axes))
    return b.build()


@pytest.mark.parametrize(
    "name, expected",
    [("ADD", [6, 2, 6]), ("SUB", [-4, 2, 0]), ("MUL", [5, 2, -12]), ("MAXIMUM", [5, 2, 4]), ("MINIMUM", [1, 2, -1])],
)
def test_a_scatter_with_a_builtin_body(name, expected):
    np.testing.assert_array_equal(Compiled(scatter_by(name)).run([np.float32([4, 5, -1])])[0], expected)


@pytest.mark.parametrize("options", [{"swapped": True}, {"fused_activation_function": "RELU"}])
def test_a_body_that_does_more_is_refused(options):
    with pytest.raises(CompileError, match="more than combine"):
        Compiled(scatter_by("SUB", **options))
