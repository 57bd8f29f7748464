"""Gathers, dynamic updates, one-hot encoding and ranges."""

import numpy as np
import pytest

from iree_core.vm.errors import VmError
from tests.support.builder import Blocks, Const, Feed, ModelBuilder, Out, single_op
from tests.support.differential import check
from tests.support.modules import Compiled
from tests.support.movement import ints, noise, same_as_litert


def indices(shape, extent, dtype="int32"):
    return np.asarray(np.random.default_rng(extent).integers(extent, size=shape), dtype)


@pytest.mark.parametrize(
    ("shape", "picks", "axis", "batch_dims", "dtype", "index_type"),
    [
        ((9, 20), (2, 3), 0, 0, "float32", "int32"),
        ((9, 3), (), 0, 0, "int8", "int64"),
        ((4, 5, 6), (7,), -1, 0, "int16", "int16"),
        ((2, 3, 5, 2), (2, 4), 2, 1, "bool", "int32"),
        ((2, 3, 5), (2, 3, 4), 2, -1, "int64", "int32"),
        ((50, 70), (400,), 0, 0, "float32", "int32"),
        ((3, 2), (0,), 0, 0, "float32", "int32"),
    ],
)
def test_gather(shape, picks, axis, batch_dims, dtype, index_type):
    operands = [noise(shape, dtype), indices(picks, shape[axis], index_type)]
    same_as_litert("GATHER", operands, dtype, axis=axis, batch_dims=batch_dims)


@pytest.mark.parametrize("picks", [2, [1, 3, 5], [4, 3], [[0, 1], [2, 3]], [2, 2], [5, 0, 1]])
def test_gather_with_constant_indices(picks):
    same_as_litert("GATHER", [noise((3, 6, 2)), Const(picks)], "float32", axis=1)


def test_gather_with_symbolic_extents():
    same_as_litert("GATHER", [noise((5, 3)), indices(4, 5)], "float32", [noise((9, 100)), indices(300, 9)])


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_gather_nd(depth):
    same_as_litert("GATHER_ND", [noise((4, 5, 6)), indices((2, 7, depth), 4, "int64")], "float32")


def test_gathers_of_strings():
    words = np.array([b"a", b"", b"ccc"], object)
    same_as_litert("GATHER", [words, ints(2, 0, 2)], "string", compiled=False)
    same_as_litert("GATHER_ND", [words, ints(2, 1).reshape(2, 1)], "string", compiled=False)


@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize("bad", [-1, 4, 2**32])
@pytest.mark.parametrize("name", ["GATHER", "GATHER_ND"])
def test_bad_indices_raise_and_leave_the_module_usable(name, bad, reference):
    x, good = noise((4, 3)), np.int64([[3]])
    model = Compiled(single_op(name, [x, good], "float32")[0], reference=reference)
    with pytest.raises(VmError, match=f"{name.lower()} index out of bounds"):
        model.run([x, np.int64([[bad]])])
    np.testing.assert_array_equal(model.run([x, good])[0].ravel(), x[3])


@pytest.mark.parametrize(
    "table",
    [
        Const(noise((6, 2, 5))),
        Const(noise((6, 2, 19), "int8"), (0.03, 0)),
        Const(noise((6, 5), "uint8"), (0.03, 0)),
        Const(noise((6, 20), "int8"), (np.linspace(0.1, 0.9, 6), 0, 0)),
        Const(noise((6, 8), "int8") >> 4, (np.linspace(0.1, 0.9, 6), 0, 0), "int4"),
        Const(noise((6, 64), "int8") >> 4, Blocks(np.linspace(0.1, 0.9, 12).reshape(6, 2), 32), "int4"),
    ],
)
def test_embedding_lookup(table):
    same_as_litert("EMBEDDING_LOOKUP", [indices(5, 6), table], "float32", [indices(11, 6)])


@pytest.mark.parametrize(("update", "dtype"), [((1, 5, 6), "float32"), ((2, 3, 1), "int8"), ((4, 5, 6), "int64")])
def test_dynamic_update_slice_clamps_its_start(update, dtype):
    tensors = [noise((4, 5, 6), dtype), noise(update, dtype, seed=1)]
    same_as_litert("DYNAMIC_UPDATE_SLICE", [*tensors, ints(1, 2, 3)], dtype, [*tensors, ints(9, -4, 6)])


@pytest.mark.parametrize(("axis", "dtype"), [(-1, "float32"), (0, "int8"), (1, "int64")])
@pytest.mark.parametrize("operand", [Const, Feed])
def test_one_hot(axis, dtype, operand):
    values = [operand(value, dtype=dtype) for value in (5, -3)]
    same_as_litert("ONE_HOT", [indices((3, 4), 7) - 1, operand(5), *values], dtype, axis=axis)


@pytest.mark.parametrize("dtype", ["int32", "int64", "float32"])
@pytest.mark.parametrize("bounds", [(2, 75, 3), (9, -4, -2), (3, 3, 1)])
def test_range(bounds, dtype):
    bounds = np.array(bounds, dtype) / 7 if dtype == "float32" else np.array(bounds, dtype)
    same_as_litert("RANGE", list(bounds), Out(dtype), compiled=dtype == "int32")
    same_as_litert("RANGE", list(map(Const, bounds)), Out(dtype))


def test_float_range_up_to_an_extent():
    b = ModelBuilder()
    shape = b.op("SHAPE", [b.input((3,), signature=(-1,))], b.tensor((1,), "int32"), out_type="INT32")
    limit = b.op("CAST", [b.op("SQUEEZE", [shape], b.tensor((), "int32"))], b.tensor())
    b.output(b.op("RANGE", [b.constant(-1.0), limit, b.constant(2.0)], b.tensor((1,))))
    check(b.build(), *([np.zeros(size, np.float32)] for size in (3, 40, 1)))


def test_int64_shape_of_a_size_that_data_decides():
    b = ModelBuilder()
    found = b.op("WHERE", [b.input((4,), "bool")], b.tensor((1, 1), "int64"))
    b.output(b.op("SHAPE", [found], b.tensor((2,), "int64"), out_type="INT64"))
    check(b.build(), [np.array([True, False, True, True])])


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_range_that_never_arrives(dtype):
    data, feeds = single_op("RANGE", list(np.array([0, 5, -1], dtype)), Out(dtype, shape=(1,)))
    with pytest.raises(VmError, match="do not lead from 0"):
        Compiled(data).run(feeds)
