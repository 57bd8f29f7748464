"""Padding, cropping and batching that fold into windows."""

import numpy as np
import pytest

from iree_core.compiler.machine.target import Target
from tests.support.builder import ModelBuilder, single_op
from tests.support.differential import BUILTIN, check
from tests.support.layers import random_layer, resized_feeds

SHAPE = (2, 9, 8, 6)
SPATIAL = [[0, 0], [1, 2], [2, 0], [0, 0]]
CONVOLUTIONS = {"CONV_2D": ("Conv", (6, 3, 3, 6), 0), "DEPTHWISE_CONV_2D": ("DepthwiseConv", (1, 3, 3, 6), 3)}


class Chain:
    """A model whose operators each take the result of the one before."""

    def __init__(self, name, number_format="float32"):
        self.name, self.rng, self.b = name, np.random.default_rng(1), ModelBuilder()
        self.layer = random_layer(self.rng, number_format, SHAPE, *CONVOLUTIONS[name][1:])
        self.x, self.quant = self.layer.x.value, self.layer.x.quant
        self.last = self.b.input(SHAPE, self.x.dtype, self.quant)

    def then(self, name, *constants, **options):
        return self._add(name, [self.b.constant(constant) for constant in constants], options)

    def convolve(self, stride=1, padding="VALID", **options):
        self.quant = self.layer.out.quant
        operands = [self.b.constant(operand.value, quant=operand.quant) for operand in self.layer[1:3]]
        return self._add(self.name, operands, {"stride_h": stride, "stride_w": stride, "padding": padding, **options})

    def _add(self, name, operands, options):
        self.last = self.b.op(name, [self.last, *operands], self.b.tensor((), self.x.dtype, self.quant), **options)
        return self

    def ops(self, *shapes):
        """Checks the results, and names the nodes that are left."""
        self.b.output(self.last)
        others = resized_feeds(self.rng, self.x, *shapes)
        # The built-in kernels scale sums in fixed point, and generated code does so in float as XNNPACK does.
        tolerance = {"atol": 1e-4, "steps": 1}
        compiled = check(self.b.build(), [self.x], *others, reference_oracle=None, oracle=BUILTIN, **tolerance)
        return [op for op in compiled.ops if op != "Reshape"]


@pytest.mark.parametrize("name", CONVOLUTIONS)
@pytest.mark.parametrize("number_format", ["float32", "int8"])
def test_zero_padding_folds(name, number_format):
    chain = Chain(name, number_format).then("PAD", SPATIAL).convolve(2, "SAME")
    assert chain.ops((1, 4, 13, 6)) == [CONVOLUTIONS[name][0]]


def test_other_padding_stays():
    assert "Pad" in Chain("CONV_2D").then("PADV2", SPATIAL, 1.0).convolve().ops()
    assert "Pad" in Chain("CONV_2D").then("PAD", [[1, 0], *SPATIAL[1:]]).convolve().ops()


@pytest.mark.parametrize(
    "pool, activation, size, folds",
    [
        ("MAX_POOL_2D", "RELU", 3, True),
        ("MAX_POOL_2D", "NONE", 3, False),
        ("MAX_POOL_2D", "RELU", 2, False),
        ("AVERAGE_POOL_2D", "RELU", 3, False),
    ],
)
def test_padding_folds_into_a_maximum_that_it_cannot_win(pool, activation, size, folds):
    chain = Chain("CONV_2D").convolve(fused_activation_function=activation).then("PAD", SPATIAL)
    chain.then(pool, filter_height=size, filter_width=size, stride_h=2, stride_w=2, padding="VALID")
    assert ("Pad" not in chain.ops()) == folds


@pytest.mark.parametrize("name", CONVOLUTIONS)
@pytest.mark.parametrize("number_format", ["float32", "int8"])
def test_batching_becomes_dilation(name, number_format):
    chain = Chain(name, number_format).then("SPACE_TO_BATCH_ND", [2, 3], [[2, 3], [3, 4]]).convolve()
    assert chain.then("BATCH_TO_SPACE_ND", [2, 3], [[0, 1], [0, 1]]).ops() == [CONVOLUTIONS[name][0]]


def test_batching_with_other_blocks_stays():
    chain = Chain("CONV_2D").then("SPACE_TO_BATCH_ND", [2, 3], [[2, 3], [3, 4]]).convolve()
    assert "Transpose" in chain.then("BATCH_TO_SPACE_ND", [3, 2], [[0, 0], [0, 0]]).ops()


@pytest.mark.parametrize("top, folds", [(1, True), (2, False)])
def test_a_crop_folds_as_far_as_there_is_padding(top, folds):
    chain = Chain("DEPTHWISE_CONV_2D").convolve(1, "SAME").then("SLICE", [0, top, 0, 0], [2, 9 - top, 7, 6])
    assert ("Slice" not in chain.ops()) == folds


@pytest.mark.parametrize(
    "name, number_format, passes",
    [
        ("MAX_POOL_2D", "float32", 2),
        ("MAX_POOL_2D", "int8", 2),
        ("AVERAGE_POOL_2D", "float32", 2),
        ("AVERAGE_POOL_2D", "int8", 1),
    ],
)
def test_large_overlapping_pools_take_one_axis_at_a_time(name, number_format, passes):
    window = {"filter_height": 11, "filter_width": 6, "stride_h": 2, "stride_w": 1, "padding": "SAME"}
    chain = Chain("CONV_2D", number_format).then(name, **window, fused_activation_function="RELU")
    assert chain.ops((1, 14, 3, 6)).count("Pool") == passes


@pytest.mark.parametrize("number_format", ["int8", "uint8"])
@pytest.mark.parametrize("groups, depth, width", [(8, 4, 4), (6, 3, 2), (10, 1, 1)])
def test_narrow_groups_are_joined(number_format, groups, depth, width):
    shapes = (1, 5, 7, groups * depth), (groups * width, 15 if depth == 1 else 3, 13 if depth == 1 else 2, depth)
    *operands, out = random_layer(np.random.default_rng(2), number_format, *shapes, 0)
    compiled = check(*single_op("CONV_2D", operands, out, stride_h=1, stride_w=1, padding="SAME"), atol=1e-4)
    (node,) = compiled.entry.graph.nodes
    assert (node.operands[1].shape[-1] > depth) == (2 * width <= Target.host().lanes(np.float32))
