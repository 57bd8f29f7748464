import numpy as np
import pytest

from iree_core.compiler.ir.checks import CompileError
from iree_core.vm.errors import VmError
from tests.support.builder import Const, ModelBuilder, Out, single_op
from tests.support.differential import check
from tests.support.modules import Compiled

SEGMENT_OPERATORS = [f"UNSORTED_SEGMENT_{kind}" for kind in ("SUM", "PROD", "MIN", "MAX")]


def numbers(shape, dtype="float32", low=-4, high=5):
    return np.asarray(np.random.default_rng(shape).integers(low, high, shape)).astype(dtype)


@pytest.mark.parametrize(
    ("dtype", "outer", "depth", "shape"),
    [
        ("float32", (9,), 1, (4, 17)),
        ("int8", (2, 5), 2, (3, 4, 65)),
        ("uint8", (40,), 2, (3, 3)),
        ("int32", (0,), 1, (3, 2)),
        ("int64", (5,), 1, (3,)),
        ("bool", (7,), 1, (3, 2, 9)),
    ],
)
def test_scatter_nd_adds_repeated_updates(dtype, outer, depth, shape):
    inputs = [numbers((*outer, depth), "int32", 0, 3), numbers(outer + shape[depth:], dtype, -1, 2), Const(shape)]
    check(*single_op("SCATTER_ND", inputs, dtype))


def test_scatter_nd_with_run_time_shapes():
    def feeds(count, width):
        return [numbers((count, 1), "int32", 0, 3), numbers((count, width)), np.int32([count + 3, width])]

    check(single_op("SCATTER_ND", feeds(2, 3), "float32")[0], feeds(2, 3), feeds(5, 20), compiled=False)


@pytest.mark.parametrize(
    ("indices", "shape", "values"),
    [
        (np.int32(2), [4], np.float32(7)),
        (np.int64([4, 0, 4]), [6], np.int8([1, 2, 3])),
        (np.int32([[0, 1, 2], [1, 0, 0]]), [2, 2, 3], np.int64(5)),
        (np.int64([[0, 1], [2, 2]]), [3, 30], np.uint8([8, 9])),
    ],
)
def test_sparse_to_dense(indices, shape, values):
    inputs = [indices, Const(shape, dtype=indices.dtype), values, values.dtype.type(3)]
    check(*single_op("SPARSE_TO_DENSE", inputs, values.dtype))


@pytest.mark.parametrize("name", SEGMENT_OPERATORS)
@pytest.mark.parametrize(("dtype", "outer", "inner"), [("float32", (2, 4), (19,)), ("int32", (9,), ())])
def test_unsorted_segments_skip_negative_ids(name, dtype, outer, inner):
    data, feeds = single_op(name, [numbers(outer + inner, dtype), numbers(outer, "int32", -1, 4), Const(6)], dtype)
    check(data, feeds, [feed[:1] for feed in feeds])


@pytest.mark.parametrize("name", SEGMENT_OPERATORS)
def test_segments_of_a_shape_cost_nothing_at_run_time(name):
    b = ModelBuilder()
    shape = b.op("SHAPE", [b.input((2, 3, 4, 5))], b.tensor((4,), "int32"), out_type="INT32")
    b.output(b.op(name, [shape, b.constant([0, 1, 1, -1]), b.constant(2)], b.tensor((2,), "int32")))
    ours = check(b.build(), [numbers((2, 3, 4, 5))], [numbers((1, 7, 2, 5))], compiled=False)
    assert ours.ops == ["FromDims"]


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_segment_sum(dtype):
    data, feeds = single_op("SEGMENT_SUM", [numbers((5, 3), dtype), np.int32([0, 0, 1, 2, 2])], dtype)
    check(data, feeds, [feeds[0], np.zeros(5, np.int32)], [feed[:0] for feed in feeds])
    check(*single_op("SEGMENT_SUM", [feeds[0], Const(feeds[1])], dtype))


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8", "int16", "int32", "int64"])
def test_diagonals(dtype):
    check(*single_op("MATRIX_DIAG", [numbers((2, 3), dtype)], dtype))
    for shape in [(3, 3), (2, 2, 5), (2, 5, 2)]:
        diagonal = numbers((*shape[:-2], min(shape[-2:])), dtype)
        check(*single_op("MATRIX_SET_DIAG", [numbers(shape, dtype), diagonal], dtype))


def test_setting_a_diagonal_leaves_its_operand_for_other_readers():
    b = ModelBuilder()
    negated = b.op("NEG", [b.input((3, 3))], b.tensor((3, 3)))
    changed = b.op("MATRIX_SET_DIAG", [negated, b.input((3,))], b.tensor((3, 3)))
    b.output(b.op("SUB", [changed, negated], b.tensor((3, 3))))
    check(b.build(), [numbers((3, 3)), numbers((3,))])


@pytest.mark.parametrize(
    ("dtype", "shape", "sequence", "batch"),
    [
        ("float32", (4, 5, 17), 1, 0),
        ("uint8", (5, 4), 0, 1),
        ("int16", (2, 5, 3, 6, 2), 1, 3),
        ("int32", (2, 6, 3, 5), 3, 1),
        ("int64", (1, 5, 1), 1, 2),
    ],
)
def test_reverse_sequence(dtype, shape, sequence, batch):
    def feeds(shape):
        return [numbers(shape, dtype, 0, 99), numbers((shape[batch],), f"int{32 << batch % 2}", 0, 6)]

    data, _ = single_op("REVERSE_SEQUENCE", feeds(shape), dtype, seq_dim=sequence, batch_dim=batch)
    check(data, feeds(shape))
    check(data, feeds(shape), feeds(tuple(extent + 1 for extent in shape)))


@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize(
    ("name", "inputs", "options", "message"),
    [
        ("SCATTER_ND", [np.int32([[3]]), numbers((1,)), Const([3])], {}, "out of bounds"),
        ("SCATTER_ND", [np.int32([[1, -1]]), numbers((1,)), Const([3, 3])], {}, "out of bounds"),
        ("UNSORTED_SEGMENT_SUM", [numbers((2,)), np.int32([0, 2]), Const(2)], {}, "out of bounds"),
        ("SEGMENT_SUM", [numbers((2,)), np.int32([0, 2])], {}, "without gaps"),
        ("REVERSE_SEQUENCE", [numbers((1, 3)), np.int32([4])], {"seq_dim": 1}, "exceeds the extent"),
    ],
)
def test_indices_are_checked(name, inputs, options, message, reference):
    data, feeds = single_op(name, inputs, Out("float32", shape=()), **options)
    with pytest.raises(VmError, match=f"{message}.*{name}"):
        Compiled(data, reference=reference).run(feeds)


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("SCATTER_ND", [np.int32([[0]]), numbers((1, 2)), Const([3, 3])], r"updates are float32\[1, 2\]"),
        ("MATRIX_SET_DIAG", [numbers((3, 3)), numbers((2,))], "does not fit"),
        ("REVERSE_SEQUENCE", [numbers((1, 3)), np.int32([1])], "0 and 0 are not two axes"),
    ],
)
def test_bad_operators_are_refused(name, inputs, message):
    with pytest.raises(CompileError, match=message):
        Compiled(single_op(name, inputs, Out("float32", shape=()))[0])
