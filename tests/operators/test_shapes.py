"""Operators on shapes, and the arithmetic that they take part in."""

import numpy as np
import pytest

from iree_core.compiler.ir.checks import CompileError
from tests.support.builder import Const, Feed, ModelBuilder, Out, single_op
from tests.support.differential import BUILTIN, check
from tests.support.export_models import run
from tests.support.modules import Compiled
from tests.support.movement import ints, noise, same_as_litert
from tflite_shim import Interpreter


@pytest.mark.parametrize(
    ("shape", "target"), [((2, 6), (3, -1, 2)), ((1, 1), ()), ((0, 6), (0, -1, 2)), ((0, 6), (-1, 3)), ((4,), (2, 2))]
)
def test_reshape(shape, target):
    same_as_litert("RESHAPE", [noise(shape), Const(ints(*target))], "float32")
    same_as_litert("RESHAPE", [noise(shape), ints(*target)], "float32")
    same_as_litert("RESHAPE", [noise(shape)], "float32", new_shape=target or [0])


def test_reshape_follows_a_resize():
    same_as_litert("RESHAPE", [noise((2, 6)), Const([-1, 4])], "float32", [noise((6, 6))], [noise((0, 6))])


def test_reshape_of_strings():
    same_as_litert("RESHAPE", [np.array([b"a", b"bc"], object), Const([2, 1])], "string", compiled=False)


@pytest.mark.parametrize(
    ("target", "message"),
    [([4, -1], r"num_output_elements \(6 != 4\)"), ([-1, -1], "more than one"), ([-2, 3], "negative")],
)
def test_impossible_reshape(target, message):
    data, _ = single_op("RESHAPE", [noise((2, 3)), Const(target)], Out("float32", shape=(1,)))
    with pytest.raises(CompileError, match=message):
        Compiled(data)


@pytest.mark.parametrize("axes", [[], [0], [-2, 0, 0]])
def test_squeeze(axes):
    same_as_litert("SQUEEZE", [noise((1, 3, 1, 2))], "float32", [noise((1, 5, 1, 2))], squeeze_dims=axes)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("operand", [Const, Feed])
def test_expand_dims(axis, operand):
    same_as_litert("EXPAND_DIMS", [noise((3, 2)), operand(axis)], "float32")


@pytest.mark.parametrize(("old", "new"), [("float32", "int32"), ("uint32", "uint8"), ("int16", "int64")])
def test_bitcast(old, new):
    same_as_litert("BITCAST", [noise((3, 4), old)], new)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_shape_and_rank(dtype):
    same_as_litert("SHAPE", [noise((3, 2))], dtype, [noise((7, 2))], out_type=dtype)
    same_as_litert("RANK", [noise((3, 2), dtype)], "int32")


def test_broadcast_args():
    data, feeds = single_op("BROADCAST_ARGS", [ints(3, 1, 4), ints(5, 1)], "int32")
    check(data, feeds, [ints(1, 0, 1), ints(1, 2)], oracle=BUILTIN)


def test_densify():
    weights = noise((4, 8)) * (noise((4, 8), "bool", seed=1))
    same_as_litert("DENSIFY", [Const(weights, sparse=True)], "float32")


def test_shape_arithmetic_leaves_no_work():
    b = ModelBuilder()
    x = b.input((2, 3, 4), signature=(-1, 3, 4))
    shape = b.op("SHAPE", [x], b.tensor((3,), "int32"), out_type="int32")
    index = [b.constant([value]) for value in (0, 1, 1)]
    batch = b.op("STRIDED_SLICE", [shape, *index], b.tensor((), "int32"), shrink_axis_mask=1)
    head = b.op("PACK", [b.constant(-1), batch], b.tensor((2,), "int32"), values_count=2)
    tail = b.op("GATHER", [shape, b.constant([2])], b.tensor((1,), "int32"))
    target = b.op("CONCATENATION", [head, tail], b.tensor((3,), "int32"))
    b.output(b.op("RESHAPE", [x, target], b.tensor((3, 2, 4))))
    model = check(b.build(), [noise((2, 3, 4))], [noise((5, 3, 4))], oracle=BUILTIN)
    assert model.ops == ["Reshape"]


@pytest.mark.parametrize("is_fed", [False, True])
def test_the_wildcard_of_an_empty_reshape_does_not_depend_on_earlier_shapes(is_fed):
    b = ModelBuilder()
    x = b.input((1, 6), signature=(-1, 6))
    rows = b.op(
        "SLICE",
        [b.op("SHAPE", [x], b.tensor((2,), "int32")), b.constant([0]), b.constant([1])],
        b.tensor((1,), "int32"),
    )
    wanted = b.op("CONCATENATION", [rows, b.constant([2, -1])], b.tensor((3,), "int32"))
    b.output(b.op("RESHAPE", [x, b.input((3,), "int32") if is_fed else wanted], b.tensor((1, 2, 3))))
    interpreter = Interpreter(model_content=b.build())
    for count in (4, 5, 0, 3, 0):
        feeds = [np.zeros((count, 6), np.float32), *[np.int32([count, 2, -1])] * is_fed]
        assert run(interpreter, *feeds)[0].shape == (count, 2, 3)
