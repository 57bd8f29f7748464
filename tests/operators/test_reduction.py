"""Reductions, running sums and selection by rank, against LiteRT."""

import numpy as np
import pytest

from iree_core.compiler.ir.checks import CompileError
from iree_core.vm.errors import VmError
from tests.support.builder import Const, Feed, ModelBuilder, Out, single_op
from tests.support.differential import check
from tests.support.modules import Compiled
from tests.support.raw_kernels import NATIVE_TARGETS
from tests.support.samples import sample

LAYOUTS = [
    ((1, 7, 7, 192), [1, 2]),
    ((2, 5, 3, 48), [2, 1]),
    ((1, 90, 17), [1]),
    ((3, 301), [-1]),
    ((5, 16), [1]),
    ((2500, 2), [1]),
    ((3, 4, 5, 6), [0, 2]),
    ((2, 9, 3, 7), [1, 3, -1]),
    ((4, 33), [0, 1]),
    ((4, 1, 3), [1]),
    ((4, 3), []),
    ((), [0]),
]


def axis_constant(axes, dtype="int32"):
    return Const(np.array(axes, dtype))


@pytest.mark.parametrize(("shape", "axes"), LAYOUTS)
def test_mean_in_each_layout(shape, axes):
    check(*single_op("MEAN", [sample(shape, "float32"), axis_constant(axes)], "float32", keep_dims=len(shape) == 4))


@pytest.mark.parametrize("target", NATIVE_TARGETS[:2], ids=lambda target: target.name)
@pytest.mark.parametrize(("shape", "axes"), [LAYOUTS[2], LAYOUTS[3], LAYOUTS[5]])
def test_narrow_targets(shape, axes, target):
    x = Feed(sample(shape, "int8"), (0.1, 3))
    check(*single_op("MEAN", [x, axis_constant(axes)], Out("int8", (0.05, -2))), target=target)


@pytest.mark.parametrize("name", ["SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN"])
@pytest.mark.parametrize(("dtype", "axes"), [("float32", [2]), ("int32", [0, 2]), ("int64", [1])])
def test_plain_types(name, dtype, axes):
    x = sample((3, 5, 19), dtype)
    x = x // 256 if name == "SUM" and x.dtype.kind == "i" else x  # LiteRT's sums wrap, and ours saturate.
    check(*single_op(name, [x, axis_constant(axes)], dtype))


FOLDS = [((9, 5), 1), ((17, 33), 1), ((7, 512), 1), ((2, 40000), 1), ((700, 91), 0), ((257, 129), 0), ((3, 1001), 0)]


@pytest.mark.parametrize("target", NATIVE_TARGETS, ids=lambda target: target.name)
@pytest.mark.parametrize(("shape", "axis"), FOLDS)
@pytest.mark.parametrize(("dtype", "extreme"), [("int8", -128), ("uint8", 255)])
def test_sums_of_bytes_do_not_wrap(dtype, extreme, shape, axis, target):
    x = sample(shape, dtype)
    data, _ = single_op("MEAN", [Feed(x, (0.1, 3)), axis_constant([axis])], Out(dtype, (0.1, 3)))
    check(data, [x], [np.full_like(x, extreme)], reference_oracle=None, target=target)


@pytest.mark.parametrize("target", NATIVE_TARGETS, ids=lambda target: target.name)
@pytest.mark.parametrize(("shape", "axis"), FOLDS)
def test_a_nan_reaches_its_own_maximum_alone(shape, axis, target):
    x = -abs(sample(shape, "float32")) - 1
    x[0, 0], x[-1, -1], x[1, 1] = np.nan, np.nan, np.inf
    data, feeds = single_op("REDUCE_MAX", [x, axis_constant([axis])], "float32")
    np.testing.assert_array_equal(Compiled(data, target=target).run(feeds)[0], x.max(axis))


@pytest.mark.parametrize("name", ["MEAN", "SUM", "REDUCE_MIN"])
def test_float16_which_only_xnnpack_takes(name):
    x = sample((3, 5, 19), "float32").astype("float16")
    model = single_op(name, [x, axis_constant([0, 2])], Out("float16", shape=(5,)))
    check(*model, reference_oracle="AUTO", rtol=2e-3, atol=2e-2)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integer_mean_rounds_toward_zero(dtype):
    check(*single_op("MEAN", [sample((9, 7), "int32").astype(dtype), axis_constant([1])], dtype))


@pytest.mark.parametrize(("name", "density"), [("REDUCE_ANY", 0.03), ("REDUCE_ALL", 0.97)])
@pytest.mark.parametrize("axes", [[0], [1]])
def test_booleans(name, density, axes):
    check(*single_op(name, [np.random.default_rng(0).random((21, 30)) < density, axis_constant(axes)], "bool"))


@pytest.mark.parametrize(("dtype", "zero_point"), [("int8", -7), ("uint8", 120), ("int16", 0)])
@pytest.mark.parametrize(("name", "scale"), [("MEAN", 0.03), ("SUM", 0.9), ("REDUCE_MAX", 0.1), ("REDUCE_MIN", 0.1)])
@pytest.mark.parametrize("axes", [[1, 2], [3]])
def test_quantized(name, scale, dtype, zero_point, axes):
    x = Feed(sample((2, 7, 7, 35), dtype), (0.1, zero_point))
    # XNNPACK has no int16, and the built-in kernel rounds a mean twice.
    steps = int((name, dtype) == ("MEAN", "int16"))
    check(*single_op(name, [x, axis_constant(axes)], Out(dtype, (scale, zero_point))), steps=steps)


@pytest.mark.parametrize(("dtype", "scales"), [("int8", (0.02, 0.05)), ("int16", (1e-4, 1e-3))])
def test_quantized_product(dtype, scales):
    x = Feed(sample((40, 2, 2), dtype), (scales[0], 0))
    check(*single_op("REDUCE_PROD", [x, axis_constant([1, 2])], Out(dtype, (scales[1], 0))), compiled=False)


@pytest.mark.parametrize("name", ["MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX"])
def test_nothing_to_reduce(name):
    model = single_op(name, [np.zeros((3, 0), "float32"), axis_constant([1])], Out("float32", shape=(3,)))
    check(*model, reference_oracle="AUTO")


@pytest.mark.parametrize("axes", [[1, 2], [3], [0]])
def test_symbolic_extents(axes):
    rounds = [[sample(shape, "float32")] for shape in [(2, 3, 4, 5), (1, 1, 1, 1), (3, 9, 20, 70)]]
    check(single_op("MEAN", [*rounds[0], axis_constant(axes)], "float32")[0], *rounds)


@pytest.mark.parametrize("keep_dims", [False, True])
@pytest.mark.parametrize("choices", [[[0, 1], [-1, 0], [2, 1]], [[1, 0, -3, -3], [2, 2, 1, -1]]])
def test_axes_at_run_time(keep_dims, choices):
    rounds = [[sample((4, 3, 2), "float32"), np.array(axes, "int32")] for axes in choices]
    check(single_op("SUM", rounds[0], "float32", keep_dims=keep_dims)[0], *rounds, compiled=False)


def test_axis_out_of_range_at_run_time():
    x = sample((4, 3), "float32")
    data, _ = single_op("SUM", [x, np.array([0], "int32")], "float32")
    with pytest.raises(VmError, match="axis 2 is out of range"):
        Compiled(data).run([x, np.array([2], "int32")])


@pytest.mark.parametrize("name", ["SUM", "REDUCE_PROD", "REDUCE_MAX"])
def test_reductions_of_shapes_fold(name):
    b = ModelBuilder()
    shape = b.op("SHAPE", [b.input((2, 3))], b.tensor((2,), "int32"), out_type="INT32")
    b.output(b.op(name, [shape, b.constant([0])], b.tensor((), "int32")))
    compiled = check(b.build(), [np.zeros((2, 3), "float32")], [np.zeros((7, 5), "float32")], compiled=False)
    assert "Reduce" not in compiled.ops


@pytest.mark.parametrize(
    ("name", "dtype", "shape", "axis", "index_type"),
    [
        ("ARG_MAX", "uint8", (300, 21), 1, "int64"),
        ("ARG_MIN", "uint8", (3, 700), 1, "int32"),
        ("ARG_MAX", "int8", (1, 2304, 17), 1, "int64"),
        ("ARG_MIN", "int8", (70, 3), -1, "int32"),
        ("ARG_MAX", "float32", (50, 21), -1, "int32"),
        ("ARG_MIN", "float32", (9, 32), 0, "int64"),
        ("ARG_MAX", "int32", (37, 2), 1, "int32"),
        ("ARG_MAX", "bool", (20, 5), 1, "int32"),
    ],
)
def test_arg_extreme(name, dtype, shape, axis, index_type):
    x = sample(shape, dtype)
    x = np.round(x) if dtype == "float32" else x  # Ties go to the first.
    check(*single_op(name, [x, axis_constant(axis, index_type)], index_type, output_type=index_type.upper()))


def test_arg_max_passes_over_nan():
    x = np.array([[np.nan, 1, 2, np.nan, 0], [np.nan] * 5, [np.nan, *[-np.inf] * 4]], "float32")
    data, feeds = single_op("ARG_MAX", [x, axis_constant(1)], "int32", output_type="INT32")
    for reference in (False, True):
        assert Compiled(data, reference=reference).run(feeds)[0].tolist() == [2, 0, 1]


def test_arg_max_with_symbolic_extents():
    rounds = [[sample(shape, "int8")] for shape in [(2, 3), (1, 1), (30, 500)]]
    check(single_op("ARG_MAX", [*rounds[0], axis_constant(1)], "int32", output_type="INT32")[0], *rounds)


@pytest.mark.parametrize(("name", "options"), [("ARG_MIN", {"output_type": "INT32"}), ("CUMSUM", {})])
def test_one_axis_at_run_time(name, options):
    rounds = [[sample((4, 3, 2), "int32"), np.array(axis, "int32")] for axis in (0, -1, 1)]
    check(single_op(name, rounds[0], "int32", **options)[0], *rounds, compiled=False)


@pytest.mark.parametrize(("exclusive", "reverse"), [(False, False), (False, True), (True, False), (True, True)])
@pytest.mark.parametrize(("dtype", "axis"), [("float32", -1), ("int32", 1), ("int64", 0)])
def test_cumsum(dtype, axis, exclusive, reverse):
    x = sample((4, 5, 18), dtype)
    check(*single_op("CUMSUM", [x, axis_constant(axis)], dtype, exclusive=exclusive, reverse=reverse))


@pytest.mark.parametrize("shapes", [[(1, 9)], [(3, 2)], [(4099, 7)], [(5, 4), (1, 1), (0, 3), (11, 30)]], ids=str)
def test_cumsum_adds_each_row_in_order(shapes):
    first, *others = (sample(shape, "float32") for shape in shapes)
    check(*single_op("CUMSUM", [first, axis_constant(1)], "float32"), *zip(others), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("dtype", "shape", "count", "index_type"),
    [
        ("float32", (3953,), 100, "int32"),
        ("int8", (3, 400), 17, "int16"),
        ("uint8", (2, 2, 9), 9, "int32"),
        ("int16", (5, 1), 1, "int32"),
        ("int32", (5, 33), 2, "int32"),
        ("int64", (5, 33), 2, "int32"),
    ],
)
def test_top_k(dtype, shape, count, index_type):
    model = single_op("TOPK_V2", [sample(shape, dtype), axis_constant(count)], [dtype, index_type])
    check(*model, compiled=dtype != "int64")


@pytest.mark.parametrize("target", NATIVE_TARGETS, ids=lambda target: target.name)
@pytest.mark.parametrize("levels", [1, 3, 1 << 20])
def test_top_k_by_counting_and_by_digits_takes_the_first_of_equals(levels, target):
    rng = np.random.default_rng(levels)
    cases = [(1, 1), (17, 17), (33, 1), (95, 16), (900, 23), (5000, 300), (1700, 1700)]
    rounds = [[rng.integers(0, levels, (3, size)).astype("float32"), np.array(k, "int32")] for size, k in cases]
    check(single_op("TOPK_V2", rounds[0], ["float32", "int32"])[0], *rounds, target=target)


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8", "int16", "int32"])
def test_top_k_sorts_long_rows(dtype):
    x = sample((2, 1500), dtype)
    limits = np.finfo(dtype) if x.dtype.kind == "f" else np.iinfo(dtype)
    x[0, ::7], x[0, 3::11], x[1, 100:] = limits.max, limits.min, limits.max
    rounds = [[x, np.array(count, "int32")] for count in (1500, 700, 3)]
    check(single_op("TOPK_V2", rounds[0], [dtype, "int32"])[0], *rounds)


def test_top_k_with_a_run_time_count_and_special_values():
    x = np.array([np.nan, -0.0, 0.0, -np.inf, -0.0, np.inf, np.nan, -1, 2], "float32")
    rounds = [[x, np.array(count, "int16")] for count in (9, 0, 4)]
    check(single_op("TOPK_V2", rounds[0], ["float32", "int32"])[0], *rounds)


@pytest.mark.parametrize(
    ("name", "x", "operand", "outputs", "message"),
    [
        ("MEAN", sample((2, 3), "float32"), 2, "float32", "axis 2 is out of range"),
        ("SUM", sample((2, 3), "float32"), 0, "int32", "output has type int32"),
        ("SUM", Feed(sample((2, 3), "int8"), (0.1, 0)), 0, Out("int8", (0.0, 0)), "scale"),
        ("REDUCE_MAX", Feed(sample((2, 3), "int8"), (0.1, 0)), 0, Out("int8", (0.2, 0)), "differ"),
        ("ARG_MAX", sample((2, 0), "float32"), 1, "int32", "is empty"),
        ("TOPK_V2", sample((2, 3), "float32"), 4, ["float32", "int32"], "k = 4"),
    ],
)
def test_bad_models(name, x, operand, outputs, message):
    with pytest.raises(CompileError, match=message):
        Compiled(single_op(name, [x, axis_constant(operand)], outputs)[0])
