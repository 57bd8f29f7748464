import numpy as np
import pytest

from iree_core.compiler.ir.checks import CompileError
from tests.support.builder import Const, ModelBuilder, Out, single_op
from tests.support.differential import BUILTIN, check
from tests.support.modules import Compiled

NUMPY_ONLY = {"compiled": False, "reference_oracle": BUILTIN, "oracle": BUILTIN}


def numbers(shape, dtype="float32", low=-3, high=4):
    return np.asarray(np.random.default_rng(shape).integers(low, high, shape)).astype(dtype)


def with_body(name, feeds, body, body_option, **options):
    """A model of one operator whose body applies the operator `body`, if any, to two scalars."""
    b, dtype = ModelBuilder(), feeds[0].dtype
    region = b.subgraph()
    operands = [region.input((), dtype), region.input((), dtype)]
    region.output(region.op(body, operands, region.tensor((), dtype)) if body else operands[1])
    inputs = [b.input(feed.shape, feed.dtype) for feed in feeds]
    b.output(b.op(name, inputs, b.tensor(feeds[0].shape, dtype), **{body_option: region.index}, **options))
    return b.build(), feeds


@pytest.mark.parametrize("dtype", ["float32", "int8", "int64"])
def test_dilate(dtype):
    x, value = numbers((3, 1, 4), dtype), np.array(9, dtype)
    check(*single_op("DILATE", [x, Const([2, 5, 3]), value], dtype), reference_oracle=BUILTIN)
    data, feeds = single_op("DILATE", [x, np.int32([1, 1, 2]), value], dtype)
    check(data, feeds, [x, np.int32([3, 1, 1]), value], **NUMPY_ONLY)


@pytest.mark.parametrize("dtype", ["float32", "int16"])
@pytest.mark.parametrize(
    ("low", "high", "interior"),
    [([1, 0], [2, 3], [0, 0]), ([-1, 2], [1, -3], [2, 1]), ([-5, 0], [4, -1], [0, 0]), ([0, -2], [0, -2], [1, 0])],
)
def test_pad(dtype, low, high, interior):
    options = {"edge_padding_low": low, "edge_padding_high": high, "interior_padding": interior}
    data, feeds = single_op("STABLEHLO_PAD", [numbers((3, 5), dtype), np.array(9, dtype)], dtype, **options)
    check(data, feeds, [numbers((4, 7), dtype), feeds[1]], reference_oracle=BUILTIN)


@pytest.mark.parametrize("function", ["ADD", "MUL", "MINIMUM", "MAXIMUM", "ALL", "ANY"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint8", "int16", "int32", "int64"])
def test_reduce_window(function, dtype):
    window = [Const(values, dtype="int64") for values in ([2, 3], [1, 2], [2, 1])]
    inputs = [numbers((5, 8), dtype), np.array(function != "ANY", dtype), *window]
    data, feeds = single_op("REDUCE_WINDOW", inputs, dtype, reduce_function=function)
    check(data, feeds, [numbers((2, 4), dtype), feeds[1]], **NUMPY_ONLY)


@pytest.mark.parametrize(
    ("body", "dtype"),
    [("STABLEHLO_ADD", "float32"), ("STABLEHLO_MAXIMUM", "int8"), ("MUL", "int32"), ("LOGICAL_OR", "bool")],
)
def test_reduce_window_with_a_body(body, dtype):
    options = {
        "window_dimensions": [2, 3],
        "window_strides": [2, 1],
        "base_dilations": [1, 2],
        "window_dilations": [2, 1],
        "padding": [1, 2, -1, 1],
    }
    feeds = [numbers((5, 6), dtype), np.array(body == "MUL", dtype)]
    check(*with_body("STABLEHLO_REDUCE_WINDOW", feeds, body, "body_subgraph_index", **options), **NUMPY_ONLY)


@pytest.mark.parametrize(("dtype", "index_type"), [("float32", "int32"), ("int8", "int64")])
@pytest.mark.parametrize(
    ("indices", "vector_axis", "start_map", "sizes", "collapsed", "offsets"),
    [
        ((2, 3, 2), 2, [1, 0], [1, 2, 2], [0], [2, 3]),
        ((2, 4), 0, [0, 2], [2, 1, 1], [1, 2], [0]),
        ((4, 2, 1), 2, [1], [3, 1, 2], [1], [0, 2]),
    ],
)
def test_gather_clamps_its_starts(dtype, index_type, indices, vector_axis, start_map, sizes, collapsed, offsets):
    options = {
        "offset_dims": offsets,
        "collapsed_slice_dims": collapsed,
        "start_index_map": start_map,
        "index_vector_dim": vector_axis,
        "slice_sizes": sizes,
    }
    output = Out(dtype, shape=(1,) * (len(indices) - 1 + len(offsets)))
    inputs = [numbers((3, 4, 2), dtype, -99, 99), numbers(indices, index_type, -1, 6)]
    check(*single_op("STABLEHLO_GATHER", inputs, output, **options), **NUMPY_ONLY)


@pytest.mark.parametrize("body", [None, *(f"STABLEHLO_{name}" for name in ("ADD", "MULTIPLY", "MINIMUM", "MAXIMUM"))])
@pytest.mark.parametrize(
    ("dtype", "indices", "vector_axis", "start_map", "updates", "window"),
    [("float32", (2, 3, 2), 2, [1, 0], (2, 3, 2, 2), [2, 3]), ("int32", (5, 1), 1, [0], (3, 5, 2), [0, 2])],
)
def test_scatter_drops_what_falls_outside(body, dtype, indices, vector_axis, start_map, updates, window):
    options = {
        "update_window_dims": window,
        "inserted_window_dims": [0],
        "scatter_dims_to_operand_dims": start_map,
        "index_vector_dim": vector_axis,
    }
    feeds = [numbers((3, 4, 2), dtype), numbers(indices, "int64", -1, 4), numbers(updates, dtype)]
    check(*with_body("STABLEHLO_SCATTER", feeds, body, "update_computation_subgraph_index", **options), **NUMPY_ONLY)


def test_the_axis_of_index_vectors_may_be_implicit():
    """LiteRT crashes on this form, so NumPy is the oracle."""
    options = {"offset_dims": [1], "collapsed_slice_dims": [0], "start_index_map": [0], "slice_sizes": [1, 4]}
    x, rows = numbers((3, 4)), np.int32([2, 0])
    data, feeds = single_op("STABLEHLO_GATHER", [x, rows], Out("float32", shape=(2, 4)), index_vector_dim=1, **options)
    np.testing.assert_array_equal(Compiled(data).run(feeds), [x[rows]])


def test_unknown_bodies_are_refused():
    feeds = [numbers((3,)), numbers(())]
    data, _ = with_body("STABLEHLO_REDUCE_WINDOW", feeds, "SUB", "body_subgraph_index", window_dimensions=[2])
    with pytest.raises(CompileError, match=r"the body is \[SUB\]"):
        Compiled(data)


def test_dilations_must_be_positive():
    data, _ = single_op("DILATE", [numbers((3,)), Const([0]), numbers(())], Out("float32", shape=()))
    with pytest.raises(CompileError, match=r"dilations are \[0\]"):
        Compiled(data)
