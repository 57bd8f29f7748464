"""Convolutions of random geometry, so that each choice of tile, block and staging meets its edges."""

import dataclasses
import math

import numpy as np
import pytest

from iree_core.compiler.machine.target import Target
from iree_core.compiler.pipeline import plan
from tests.support.builder import single_op
from tests.support.contractions import ARITHMETICS, Operands, convolution, runnable_targets
from tests.support.differential import check
from tflite_shim.file.reader import read_model
from tflite_shim.importer.entry import Request, import_entry


def check_random_convolution(seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    arithmetic, groups = pick(*ARITHMETICS), pick(1, 1, 1, 3)
    taps = pick((1, 1), (1, 1), (2, 2), (3, 3), (1, 7), (5, 1), (4, 3))
    stride, dilation = pick((1, 1), (1, 1), (2, 2), (1, 3), (5, 2)), pick((1, 1), (1, 1), (2, 3))
    depth, channels = pick(1, 2, 3, 4, 8, 13, 16, 70), groups * pick(1, 2, 4, 5, 8, 16, 23, 24, 56, 97)
    filter_shape = (channels, *taps, depth + (groups > 1))
    spans = [(size - 1) * step for size, step in zip(taps, dilation, strict=True)]
    images = [
        (pick(1, 1, 3), spans[0] + pick(1, 2, 7, 29), spans[1] + pick(1, 3, 8, 61), groups * filter_shape[3])
        for _ in range(pick(1, 1, 3))
    ]
    operands = Operands(arithmetic, math.prod(filter_shape[1:]), seed)
    constant = arithmetic != "float32" or groups > 1 or pick(True, True, False)
    options = {"padding": pick("SAME", "VALID"), "fused_activation_function": pick("NONE", "RELU")}
    data, feeds = convolution(operands, images[0], filter_shape, stride, dilation, constant=constant, **options)
    others = [[operands.input(image).value, *feeds[1:]] for image in images[1:]]
    target = dataclasses.replace(pick(*runnable_targets()), l2_bytes=pick(1 << 12, 1 << 20, 1 << 20))
    check(data, feeds, *others, reference_oracle=None, atol=1e-4, target=target)


@pytest.mark.parametrize("seed", range(40))
def test_random_convolution(seed):
    check_random_convolution(seed)


@pytest.mark.parametrize("arithmetic", ["int8", "uint8"])
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize(("channels", "taps", "stride"), [(8, 3, 2), (2, 3, 1), (24, 5, 2), (3, 7, 3)])
def test_neighbouring_pixels_share_a_vector(channels, taps, stride, padding, arithmetic):
    width = 16 * stride - 1 if padding == "SAME" and stride > 1 else 15 * stride + (taps if padding == "VALID" else 1)
    operands = Operands(arithmetic, 9 * taps)
    model = convolution(operands, (2, 11, width, 3), (channels, 3, taps, 3), (stride, stride), padding=padding)
    check(*model, reference_oracle=None)


def test_a_first_layer_of_half_a_vector_computes_two_pixels_at_once():
    data, _ = convolution(Operands("int8", 27), (1, 96, 96, 3), (8, 3, 3, 3), (2, 2), padding="SAME")
    entry = import_entry(read_model(data), Request())
    plan(entry, Target.named("x86-64-v4+avx512vnni"))
    assert entry.graph.nodes[0].output.shape == (1, 48, 24, 16)


@pytest.mark.parametrize("channels", [3, 6])
def test_joined_groups_are_still_quantised_by_image(channels):
    check(*convolution(Operands("dynamic", 5), (2, 9, 4, 15), (channels, 1, 1, 5)), reference_oracle=None)


def test_a_depthwise_layer_of_one_channel_is_still_quantised_by_image():
    operands = Operands("dynamic", 1)
    inputs = [operands.input((2, 9, 7, 1)), operands.weights((1, 1, 1, 8), 3), operands.bias(8)]
    options = {"stride_h": 1, "stride_w": 1, "depth_multiplier": 8, "padding": "VALID"}
    check(*single_op("DEPTHWISE_CONV_2D", inputs, operands.output, **options), reference_oracle=None)
