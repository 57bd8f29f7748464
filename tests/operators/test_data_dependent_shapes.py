"""Operators stay compiled when tensor data decides every extent of their operands."""

import numpy as np
import pytest

from tests.support.builder import ModelBuilder
from tests.support.differential import BUILTIN, check
from tests.support.samples import sample

STEPS = {"padding": "SAME", "stride_h": 1, "stride_w": 1, "dilation_h_factor": 1, "dilation_w_factor": 1}


def unknown(b, rank):
    return b.tensor((1,) * rank, signature=(-1,) * rank)


def reshaped_input(b, size, rank):
    return b.op("RESHAPE", [b.input((size,)), b.input((rank,), "int32")], unknown(b, rank))


def shape(*extents):
    return np.array(extents, np.int32)


@pytest.mark.parametrize(
    "name, weights, options",
    [("CONV_2D", (8, 3, 3, 4), {}), ("DEPTHWISE_CONV_2D", (1, 3, 3, 8), {"depth_multiplier": 2})],
)
def test_convolutions(name, weights, options):
    b = ModelBuilder()
    operands = [reshaped_input(b, 96, 4), b.constant(sample(weights, "float32")), b.constant(sample(8, "float32"))]
    b.output(b.op(name, operands, unknown(b, 4), **STEPS, **options))
    x = sample(96, "float32")
    check(b.build(), [x, shape(1, 4, 6, 4)], [x, shape(2, 4, 3, 4)], oracle=BUILTIN)


def test_data_decides_what_is_broadcast():
    b = ModelBuilder()
    b.output(b.op("SUB", [reshaped_input(b, 6, 2), reshaped_input(b, 6, 2)], unknown(b, 2)))
    x, y = sample((2, 6), "float32")
    pairs = [(shape(2, 3), shape(2, 3)), (shape(6, 1), shape(1, 6)), (shape(1, 6), shape(6, 1))]
    check(b.build(), *([x, left, y, right] for left, right in pairs), oracle=BUILTIN)


def test_squeeze_drops_an_extent_that_data_makes_1():
    b = ModelBuilder()
    x = b.input((5,))
    found = b.op("WHERE", [b.op("GREATER", [x, b.constant(0.0)], b.tensor((5,), "bool"))], b.tensor((1, 1), "int64"))
    squeezed = b.op("SQUEEZE", [found], b.tensor((), "int64"))
    b.output(squeezed, b.op("GATHER", [x, squeezed], b.tensor()))
    rounds = [[np.float32(values)] for values in ([1, -1, 2, -1, 3], [-1, -1, 2, -1, -3], [1, 1, 0, 0, 0])]
    check(b.build(), *rounds, oracle=BUILTIN)
