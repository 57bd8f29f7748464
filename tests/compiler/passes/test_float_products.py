import numpy as np
import pytest

from tests.support.builder import Const, Feed, Out, single_op
from tests.support.differential import BUILTIN, check
from tests.support.samples import sample

STEPS = {"padding": "SAME", "stride_h": 1, "stride_w": 2, "dilation_h_factor": 1, "dilation_w_factor": 1}


@pytest.mark.parametrize(
    "name, weights, options",
    [
        ("FULLY_CONNECTED", (5, 5), {}),
        ("CONV_2D", (5, 3, 3, 5), STEPS),
        ("DEPTHWISE_CONV_2D", (1, 3, 3, 5), {**STEPS, "depth_multiplier": 1}),
    ],
)
def test_float16_layers_are_compiled(name, weights, options):
    x, *constants = (sample(shape, "float32").astype(np.float16) for shape in ((1, 4, 6, 5), weights, (5,)))
    operands = [x, *map(Const, constants)]
    model = single_op(name, operands, Out("float16", shape=(1,)), **options)
    check(*model, reference_oracle=None, oracle="vmla", rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("constant", [None, 0, 1])
@pytest.mark.parametrize("transposed", [False, True])
def test_products_of_int16_matrices_are_compiled(constant, transposed):
    matrices = np.random.default_rng(0).integers(-32767, 32768, (2, 3, 70, 70)).astype(np.int16)
    operands = [(Const if i == constant else Feed)(matrix, (1e-4, 0)) for i, matrix in enumerate(matrices)]
    model = single_op("BATCH_MATMUL", operands, Out("int16", (4e-3, 0)), adj_x=transposed, adj_y=transposed)
    check(*model, reference_oracle=None, oracle=BUILTIN)
