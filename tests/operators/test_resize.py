"""Resampling of images, against LiteRT."""

import numpy as np
import pytest

from iree_core.compiler.ir.checks import CompileError
from iree_core.compiler.ops.contraction import Conv
from iree_core.compiler.ops.fused import producer_of
from tests.support.builder import Const, Feed, ModelBuilder, Out, single_op
from tests.support.differential import check
from tests.support.modules import Compiled
from tests.support.raw_kernels import NATIVE_TARGETS
from tests.support.samples import sample

BILINEAR, NEAREST = "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"
PLACEMENTS = [{}, {"align_corners": True}, {"half_pixel_centers": True}]


def resize_model(name, x, size, **options):
    quant = (0.1, 0) if x.dtype.name in ("int8", "uint8", "int16") else None
    return single_op(name, [Feed(x, quant), size], Out(x.dtype, quant), **options)


def size_of(*size):
    return np.array(size, "int32")


@pytest.mark.parametrize("options", PLACEMENTS)
@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8", "int16"])
@pytest.mark.parametrize("name", [BILINEAR, NEAREST])
def test_types_and_placements(name, dtype, options):
    check(*resize_model(name, sample((2, 6, 26, 21), dtype), Const(size_of(29, 22)), **options), steps=0)


@pytest.mark.parametrize("name", [BILINEAR, NEAREST])
@pytest.mark.parametrize(
    ("shape", "size"),
    [((1, 1, 1, 256), (5, 5)), ((1, 9, 7, 1), (18, 35)), ((3, 20, 20, 3), (1, 1)), ((1, 4, 5, 8), (4, 5))],
)
def test_shapes(name, shape, size):
    check(*resize_model(name, sample(shape, "float32"), Const(size_of(*size)), align_corners=True))


@pytest.mark.parametrize("target", NATIVE_TARGETS, ids=lambda target: target.name)
@pytest.mark.parametrize("dtype", ["float32", "int8", "int16"])
@pytest.mark.parametrize("name", [BILINEAR, NEAREST])
def test_wide_pixels_are_sampled_directly(name, dtype, target):
    first, *others = (sample(shape, dtype) for shape in [(2, 13, 9, 67), (1, 2, 3, 67)])
    data, feeds = resize_model(name, first, Const(size_of(4, 5)), half_pixel_centers=True)
    check(data, feeds, others, target=target)


@pytest.mark.parametrize("dtype", ["int32", "bool"])
def test_nearest_moves_other_types(dtype):
    options = {"align_corners": True, "half_pixel_centers": True}
    check(*resize_model(NEAREST, sample((1, 3, 4, 5), dtype), Const(size_of(7, 6)), **options))


@pytest.mark.parametrize(
    ("name", "dtype", "target"),
    [
        (BILINEAR, "float32", NATIVE_TARGETS[0]),
        (BILINEAR, "int8", None),
        (BILINEAR, "uint8", NATIVE_TARGETS[0]),
        (NEAREST, "int8", None),
    ],
)
def test_symbolic_shape_and_run_time_size(name, dtype, target):
    cases = [((1, 3, 4, 5), (6, 8)), ((2, 7, 2, 19), (40, 3)), ((1, 1, 1, 1), (2, 2))]
    rounds = [[sample(shape, dtype), size_of(*size)] for shape, size in cases]
    # XNNPACK takes only a constant size, and the built-in kernel blends bytes in floats.
    steps = int(name == "RESIZE_BILINEAR")
    check(resize_model(name, *rounds[0], half_pixel_centers=True)[0], *rounds, target=target, steps=steps)


@pytest.mark.parametrize("name", [BILINEAR, NEAREST])
@pytest.mark.parametrize(("dtype", "quant"), [("float32", None), ("int8", (0.1, 2))])
@pytest.mark.parametrize("addend", [(1, 8, 10, 24), (24,)])
def test_an_addition_joins_the_resize(name, dtype, quant, addend):
    b = ModelBuilder()
    x, y = b.input((1, 4, 5, 24), dtype, quant), b.input(addend, dtype, quant)
    resized = b.op(name, [x, b.constant([8, 10])], b.tensor((1, 8, 10, 24), dtype, quant))
    b.output(b.op("ADD", [resized, y], b.tensor((1, 8, 10, 24), dtype, quant)))
    assert len(check(b.build(), [sample((1, 4, 5, 24), dtype), sample(addend, dtype, 1)]).ops) == 1


def test_a_resize_to_the_same_size_is_dropped():
    model = resize_model(BILINEAR, sample((1, 4, 5, 3), "float32"), Const(size_of(4, 5)), half_pixel_centers=True)
    assert "ResizeBilinear" not in check(*model).ops


def pointwise(b, x, depth, dtype="float32", quant=None):
    weights = b.constant(sample((5, 1, 1, depth), dtype, 1), quant=quant and (0.002, 0))
    bias = b.constant(np.arange(5, dtype="int32" if quant else dtype), quant=quant and (0.002 * quant[0], 0))
    options = {"stride_w": 1, "stride_h": 1, "fused_activation_function": "RELU"}
    return b.op("CONV_2D", [x, weights, bias], b.tensor((2, 6, 8, 5), dtype, quant), **options)


def convolved_pixels(compiled):
    producers = map(producer_of, compiled.entry.graph.nodes)
    return sorted(node.output.shape[1:3] for node in producers if isinstance(node.op, Conv))


@pytest.mark.parametrize(
    ("name", "dtype", "quant", "pixels"),
    [
        (BILINEAR, "float32", None, (3, 4)),
        (NEAREST, "float32", None, (3, 4)),
        (NEAREST, "int8", (0.1, 2), (3, 4)),
        (BILINEAR, "int8", (0.1, 2), (6, 8)),  # Rounding in between would change the result.
    ],
)
def test_a_pointwise_convolution_moves_before_an_enlargement(name, dtype, quant, pixels):
    b = ModelBuilder()
    x = b.input((2, 3, 4, 9), dtype, quant)
    b.output(pointwise(b, b.op(name, [x, b.constant([6, 8])], b.tensor((2, 6, 8, 9), dtype, quant)), 9, dtype, quant))
    assert convolved_pixels(check(b.build(), [sample((2, 3, 4, 9), dtype)])) == [pixels]


@pytest.mark.parametrize(("pixels", "before", "after"), [((1, 1), 0, 1), ((3, 4), 1, 0), ((3, 4), 1, 2)])
def test_enlarged_channels_are_convolved_apart(pixels, before, after):
    b = ModelBuilder()
    x, y = b.input((2, *pixels, 9)), b.input((2, 6, 8, 3))
    resized = b.op(BILINEAR, [x, b.constant([6, 8])], b.tensor((2, 6, 8, 9)), align_corners=True)
    depth = 9 + 3 * (before + after)
    joined = b.op("CONCATENATION", [*[y] * before, resized, *[y] * after], b.tensor((2, 6, 8, depth)), axis=3)
    b.output(pointwise(b, joined, depth))
    compiled = check(b.build(), [sample((2, *pixels, 9), "float32"), sample((2, 6, 8, 3), "float32", 2)])
    assert convolved_pixels(compiled) == [pixels, (6, 8)]


@pytest.mark.parametrize(
    ("shape", "size", "options", "message"),
    [
        ((1, 2, 2, 1), (0, 2), {}, "not positive"),
        ((1, 0, 2, 1), (2, 2), {}, "empty"),
        ((1, 2, 2, 1), (2, 2, 2), {}, "a height and a width"),
        ((2, 2, 1), (2, 2), {}, "rank 4"),
    ],
)
def test_bad_models(shape, size, options, message):
    operands = [sample(shape, "float32"), Const(size_of(*size))]
    with pytest.raises(CompileError, match=message):
        Compiled(single_op(BILINEAR, operands, Out("float32", shape=(1,)), **options)[0])


def test_bilinear_with_both_flags_aligns_the_corners():
    inputs = [sample((1, 3, 4, 2), "float32"), Const([5, 9])]
    options = {"align_corners": True, "half_pixel_centers": True}
    check(*single_op("RESIZE_BILINEAR", inputs, Out("float32", shape=(1, 5, 9, 2)), **options), reference_oracle=None)
