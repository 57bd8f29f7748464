"""Pixels that only strided 1x1 convolutions would pass over are not computed."""

import math

import numpy as np
import pytest

from tests.support.builder import ModelBuilder
from tests.support.differential import check
from tests.support.layers import random_layer, resized_feeds

SHAPE = (2, 9, 12, 8)


def stage_end(number_format, strides=(2, 2), *, last_taps=1, shows_block=False):
    """A residual block, and the two strided convolutions that begin the next stage."""
    rng, b = np.random.default_rng(1), ModelBuilder()
    first = random_layer(rng, number_format, SHAPE, (8, 1, 1, 8), 0).x
    x = b.input(SHAPE, first.value.dtype, first.quant)

    def tensor():
        return b.tensor(SHAPE, first.value.dtype, first.quant)

    def conv(source, taps, stride=(1, 1)):
        layer = random_layer(rng, number_format, SHAPE, (8, taps, taps, 8), 0)
        constants = [b.constant(operand.value, quant=operand.quant) for operand in layer[1:3]]
        return b.op("CONV_2D", [source, *constants], tensor(), stride_h=stride[0], stride_w=stride[1], padding="SAME")

    block = b.op("RELU", [b.op("ADD", [conv(conv(conv(x, 1), 3), 1), x], tensor())], tensor())
    b.output(conv(block, 1, strides), conv(block, last_taps, strides), *[block] * shows_block)
    return b.build(), first.value


def convolutions(model):
    parts = (part for node in model.entry.graph.nodes for part in node.parts or [node])
    return [part for part in parts if type(part.op).__name__ == "Conv"]


@pytest.mark.parametrize("number_format", ["float32", "int8"])
@pytest.mark.parametrize("strides", [(2, 2), (1, 3)])
def test_a_stride_moves_up_to_the_last_wide_window(number_format, strides):
    data, x = stage_end(number_format, strides)
    layers = convolutions(check(data, [x], reference_oracle=None, atol=1e-3))
    kept = 2 * math.ceil(9 / strides[0]) * math.ceil(12 / strides[1]) * 8
    assert [layer.output.size for layer in layers] == [x.size, *[kept] * 4]


def test_symbolic_extents():
    data, x = stage_end("int8")
    others = resized_feeds(np.random.default_rng(2), x, (1, 1, 1, 8), (3, 4, 7, 8))
    layers = convolutions(check(data, [x], *others, reference_oracle=None))
    assert [layer.op.windows[0].stride for layer in layers] == [1, 2, 1, 1, 1]


@pytest.mark.parametrize(
    ("number_format", "options"), [("dynamic", {}), ("float32", {"last_taps": 3}), ("float32", {"shows_block": True})]
)
def test_pixels_that_something_needs_are_kept(number_format, options):
    data, x = stage_end(number_format, **options)
    layers = convolutions(check(data, [x], reference_oracle=None, atol=0.1 if number_format == "dynamic" else 1e-3))
    assert [layer.output.size for layer in layers[:3]] == [x.size] * 3
