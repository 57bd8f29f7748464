"""Resampling of images, against LiteRT."""

import numpy as np
import pytest

from iree_core.compiler.ir.checks import CompileError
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
    check(resize_model(name, *rounds[0], half_pixel_centers=True)[0], *rounds, target=target)


@pytest.mark.parametrize("name", [BILINEAR, NEAREST])
@pytest.mark.parametrize(("dtype", "quant"), [("float32", None), ("int8", (0.1, 2))])
@pytest.mark.parametrize("addend", [(1, 8, 10, 24), (24,)])
def test_an_addition_joins_the_resize(name, dtype, quant, addend):
    b = ModelBuilder()
    x, y = b.input((1, 4, 5, 24), dtype, quant), b.input(addend, dtype, quant)
    resized = b.op(name, [x, b.constant([8, 10])], b.tensor((1, 8, 10, 24), dtype, quant))
    b.output(b.op("ADD", [resized, y], b.tensor((1, 8, 10, 24), dtype, quant)))
    assert len(check(b.build(), [sample((1, 4, 5, 24), dtype), sample(addend, dtype, 1)]).ops) == 1


@pytest.mark.parametrize(
    ("shape", "size", "options", "message"),
    [
        ((1, 2, 2, 1), (0, 2), {}, "not positive"),
        ((1, 0, 2, 1), (2, 2), {}, "empty"),
        ((1, 2, 2, 1), (2, 2, 2), {}, "a height and a width"),
        ((2, 2, 1), (2, 2), {}, "rank 4"),
        ((1, 2, 2, 1), (2, 2), {"align_corners": True, "half_pixel_centers": True}, "must be false"),
    ],
)
def test_bad_models(shape, size, options, message):
    operands = [sample(shape, "float32"), Const(size_of(*size))]
    with pytest.raises(CompileError, match=message):
        Compiled(single_op(BILINEAR, operands, Out("float32", shape=(1,)), **options)[0])
