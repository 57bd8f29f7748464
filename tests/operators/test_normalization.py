"""Softmax and the other operators that rescale rows, against LiteRT."""

import numpy as np
import pytest

from iree_core.compiler.ir.checks import CompileError
from tests.support.builder import Feed, Out, single_op
from tests.support.differential import BUILTIN, check
from tests.support.modules import Compiled
from tests.support.raw_kernels import NATIVE_TARGETS
from tests.support.samples import sample

SOFTMAX_TYPES = [
    ("int8", (0.07, 5), Out("int8", (1 / 256, -128))),
    ("uint8", (0.6, 100), Out("uint8", (1 / 256, 0))),
    ("int8", (0.02, 0), Out("int16", (1 / 65536, -32768))),
    ("uint8", (0.02, 0), Out("int16", (1 / 65536, -32768))),
    ("int16", (1e-4, 0), Out("int16", (1 / 32768, 0))),
    ("int16", (7e-4, 0), Out("int16", (1 / 32768, 0))),
]


@pytest.mark.parametrize(
    "shape", [(1,), (7, 1), (1076, 2), (2, 9, 3), (1, 10), (5, 16), (40, 21), (70, 128), (1, 1001)]
)
def test_float_softmax(shape):
    check(*single_op("SOFTMAX", [sample(shape, "float32") * 20], "float32", beta=1.0), atol=1e-7)


@pytest.mark.parametrize("beta", [0.25, 0.0])
def test_softmax_beta(beta):
    check(*single_op("SOFTMAX", [sample((3, 7), "float32")], "float32", beta=beta), compiled=beta > 0)


def test_half_softmax():
    check(*single_op("SOFTMAX", [sample((3, 20), "float32").astype("float16")], "float16", beta=1.0), atol=1e-3)


def test_softmax_of_masked_scores():
    x = np.array([[-np.inf, 1, -1e9, 2, -3e38], [-1e9] * 5], "float32")
    check(*single_op("SOFTMAX", [x], "float32", beta=1.0), atol=0)


@pytest.mark.parametrize(("dtype", "quant", "output"), SOFTMAX_TYPES)
@pytest.mark.parametrize("shape", [(150, 2), (60, 37)])
def test_quantized_softmax(dtype, quant, output, shape):
    model = single_op("SOFTMAX", [Feed(sample(shape, dtype), quant)], output, beta=1.0)
    check(*model, steps=0 if dtype == "int16" else 1)


def test_int16_softmax_applies_beta_in_double_precision():
    x = Feed(sample((1, 70, 4, 129), "int16", 174), (0.003269039, 0))
    check(*single_op("SOFTMAX", [x], Out("int16", (1 / 32768, 0)), beta=0.7), steps=0)


@pytest.mark.parametrize("target", NATIVE_TARGETS[:3], ids=lambda target: target.name)
@pytest.mark.parametrize("shapes", [[(2, 3), (1, 1), (90, 131), (3, 64)], [(5, 3), (2100, 3)]])
def test_softmax_with_symbolic_extents(shapes, target):
    rounds = [[sample(shape, "float32")] for shape in shapes]
    check(single_op("SOFTMAX", rounds[0], "float32", beta=1.0)[0], *rounds, target=target)


@pytest.mark.parametrize("shape", [(50, 3), (9, 45)])
@pytest.mark.parametrize(
    ("dtype", "quant", "output"),
    [("float32", None, None), ("int8", (0.05, 3), (1 / 16, 127)), ("uint8", (0.3, 9), (1 / 16, 255))],
)
def test_log_softmax(shape, dtype, quant, output):
    check(*single_op("LOG_SOFTMAX", [Feed(sample(shape, dtype), quant)], Out(dtype, output)))


@pytest.mark.parametrize("shape", [(50, 3), (20, 40)])
@pytest.mark.parametrize(
    ("dtype", "quant", "output"),
    [("float32", None, None), ("int8", (0.05, 3), (1 / 128, 0)), ("uint8", (0.3, 90), (1 / 128, 128))],
)
def test_l2_normalization(shape, dtype, quant, output):
    x = sample(shape, dtype)
    x[0] = quant[1] if quant else 0
    # LiteRT takes the inverse square root in fixed point, and generated code in floats.
    check(*single_op("L2_NORMALIZATION", [Feed(x, quant)], Out(dtype, output)), steps=1)


@pytest.mark.parametrize(("radius", "beta", "depth"), [(2, 0.75, 35), (20, 0.5, 6), (0, 1.3, 16)])
def test_local_response_normalization(radius, beta, depth):
    options = {"radius": radius, "bias": 1.5, "alpha": 0.3, "beta": beta}
    model = single_op("LOCAL_RESPONSE_NORMALIZATION", [sample((1, 2, 3, depth), "float32")], "float32", **options)
    check(*model, reference_oracle=BUILTIN)  # LiteRT's reference kernel leaves out the last element of each window.


@pytest.mark.parametrize(
    ("name", "x", "output", "message"),
    [
        ("SOFTMAX", sample((), "float32"), "float32", "at least one dimension"),
        ("SOFTMAX", Feed(sample(3, "int8"), (0.1, 0)), Out("int8", (1 / 256, 0)), "zero point 0, expected"),
        ("LOG_SOFTMAX", Feed(sample(3, "int8"), (-0.1, 0)), Out("int8", (1 / 16, 127)), "scale"),
        ("L2_NORMALIZATION", sample(3, "float32"), "int8", "output has type int8"),
        ("LOCAL_RESPONSE_NORMALIZATION", sample(3, "float32"), "float32", "rank 4"),
    ],
)
def test_bad_models(name, x, output, message):
    with pytest.raises(CompileError, match=message):
        Compiled(single_op(name, [x], Out(*output[:2], shape=(3,)) if isinstance(output, Out) else output)[0])
