"""Transposes, slices, joins, pads and repeats."""

import numpy as np
import pytest

from iree_core.compiler.ir.checks import CompileError
from iree_core.compiler.machine.target import Target
from iree_core.vm.errors import VmError
from tests.support.builder import Const, Feed, Out, single_op
from tests.support.differential import BUILTIN, check
from tests.support.modules import Compiled
from tests.support.movement import ints, noise, same_as_litert

WORDS = np.array([[b"a", b"", b"ccc"], [b"dd", b"e", b"f"]], object)


@pytest.mark.parametrize(
    ("shape", "permutation", "dtype"),
    [
        ((33, 50), (1, 0), "float32"),
        ((2, 17, 40), (0, 2, 1), "int8"),
        ((5, 19), (-1, -2), "int16"),
        ((9, 11), (1, 0), "int64"),
        ((1, 3, 9, 11), (0, 2, 3, 1), "uint8"),
        ((2, 9, 11, 3), (0, 3, 1, 2), "float32"),
        ((7, 5, 4), (1, 0, 2), "int8"),
        ((40, 2, 3), (0, 2, 1), "float32"),
        ((3, 4, 5, 24), (0, 2, 1, 3), "float32"),
        ((2, 3, 4, 2, 3, 2), (5, 2, 0, 4, 1, 3), "bool"),
        ((130, 161), (1, 0), "float32"),
        ((3, 9001), (1, 0), "float32"),
        ((0, 4), (1, 0), "float32"),
    ],
)
def test_transpose(shape, permutation, dtype):
    same_as_litert("TRANSPOSE", [noise(shape, dtype), Const(permutation)], dtype)


def test_transpose_with_symbolic_extents():
    shapes = [(20, 33), (1, 1), (3, 70), (0, 5), (200, 131)]
    same_as_litert("TRANSPOSE", [noise(shapes[0]), Const([1, 0])], "float32", *([noise(s)] for s in shapes[1:]))


def test_transpose_with_run_time_permutation():
    x = noise((2, 3, 4))
    same_as_litert("TRANSPOSE", [x, ints(2, 0, 1)], "float32", [x, ints(1, -1, 0)], compiled=False)


@pytest.mark.parametrize("dtype", ["float32", "int8", "int64"])
@pytest.mark.parametrize(
    ("begin", "size"),
    [((1, 0, 0), (2, -1, -1)), ((0, 2, 1), (-1, 20, 3)), ((0, 0, 4), (4, 37, 1)), ((4, 0, 0), (0, 1, 1))],
)
def test_slice(begin, size, dtype):
    same_as_litert("SLICE", [noise((4, 37, 5), dtype), Const(begin), Const(size)], dtype)


def test_slice_with_run_time_bounds():
    x = noise((6, 20))
    more = [[x, ints(0, 3), ints(-1, -1)], [x, ints(6, 0), ints(0, 4)], [x, ints(5, 19), ints(1, 1)]]
    model = same_as_litert("SLICE", [x, ints(1, 2), ints(3, 4)], "float32", *more, oracle="vmla", reference_oracle=None)
    np.testing.assert_array_equal(model.run(more[0])[0], x[:, 3:])
    with pytest.raises(VmError, match="Invalid begin and size"):
        model.run([x, ints(4, 0), ints(3, 1)])


def _random_index(rng, rank):
    count = rng.integers(1, rank + 1)
    masks = {name: int(rng.integers(1 << count) & rng.integers(1 << count)) for name in ("begin_mask", "end_mask")}
    begin, end = rng.integers(-9, 10, (2, count), np.int32)
    strides = rng.choice(ints(1, 1, -1, 2, -2, 3), count)
    special = int(rng.integers(count))
    if kind := rng.choice(["", "shrink_axis_mask", "new_axis_mask", "ellipsis_mask"]):
        masks[kind] = 1 << special
        begin[special], strides[special] = rng.integers(-3, 3), 1
    end = np.where(begin % 3 > 0, np.sign(strides) * 99, end).astype(np.int32)  # Most ranges should not be empty.
    return [begin, end, strides], masks


@pytest.mark.parametrize("seed", range(40))
def test_strided_slice(seed):
    rng = np.random.default_rng(seed)
    dtype = rng.choice(["float32", "int8", "int16", "int64"])
    x = noise(rng.choice([3, 4, 7, 45], rng.integers(1, 4)), dtype)
    index, masks = _random_index(rng, x.ndim)
    if seed % 4 == 0:
        same_as_litert("STRIDED_SLICE", [x, *index], dtype, **masks)
    else:
        more = [[noise([extent + 2 for extent in x.shape], dtype)]] * (seed % 4 == 1)
        same_as_litert("STRIDED_SLICE", [x, *map(Const, index)], dtype, *more, **masks)


def test_strided_slice_with_offset():
    same_as_litert("STRIDED_SLICE", [noise((6, 9)), ints(1, 2), Const([3, 4]), Const([1, 1])], "float32", offset=True)


@pytest.mark.parametrize(("shape", "axes"), [((70,), [0]), ((21, 3), [-1]), ((3, 5, 18), [1]), ((3, 5, 4), [0, 1])])
@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_reverse(shape, axes, dtype):
    same_as_litert("REVERSE_V2", [noise(shape, dtype), Const(axes)], dtype)


def test_reverse_along_a_run_time_axis():
    x = noise((4, 5))
    same_as_litert("REVERSE_V2", [x, ints(0)], "float32", [x, ints(1)])


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("operand", [Const, Feed])
def test_splits(axis, operand):
    x = noise((6, 2, 6), "int16")
    same_as_litert("SPLIT", [operand(axis), x], ["int16"] * 3, num_splits=3)
    same_as_litert("SPLIT_V", [x, operand([1, -1, 2]), operand(axis)], ["int16"] * 3, num_splits=3)


def test_high_ranks_with_run_time_operands():
    x = noise((2,) * 6)
    same_as_litert("SPLIT_V", [x, ints(1, -1), Feed(3)], ["float32"] * 2, num_splits=2)
    same_as_litert("TRANSPOSE", [x, ints(5, 0, 3, 1, 2, 4)], "float32", compiled=False)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_pack_and_unpack(axis):
    same_as_litert("PACK", [noise((5, 9), seed=seed) for seed in range(3)], "float32", values_count=3, axis=axis)
    same_as_litert("UNPACK", [noise((3, 3, 3), "int8")], ["int8"] * 3, num=3, axis=axis)


@pytest.mark.parametrize("dtype", ["float32", "int8", "bool", "int64"])
@pytest.mark.parametrize(("rows", "widths"), [(1, (3, 70)), (77, (1, 2)), (9, (16, 0, 67, 5)), (3, (2,) * 19)])
def test_concatenation(rows, widths, dtype):
    parts = [noise((rows, width), dtype, seed) for seed, width in enumerate(widths)]
    same_as_litert("CONCATENATION", parts, dtype, axis=-1)


@pytest.mark.parametrize("axis", [0, 1])
def test_concatenation_with_symbolic_extents(axis):
    first, *more = [[noise((rows, 3, 1)), noise((rows, 3, 1), seed=1)] for rows in (2, 0, 3001)]
    same_as_litert("CONCATENATION", first, "float32", *more, axis=axis)


def test_concatenation_requantizes_uint8():
    values = np.arange(256, dtype=np.uint8).reshape(2, 128)
    parts = [Feed(values, quant) for quant in [(0.1, 128), (0.05, 3), (0.37, 200)]]
    same_as_litert("CONCATENATION", parts, Out("uint8", (0.1, 128)), axis=1)


PADDINGS = [
    ((1, 6, 7, 8), [[0, 0], [1, 2], [2, 1], [0, 0]]),
    ((1, 9, 9, 3), [[0, 0], [0, 0], [0, 0], [0, 1]]),
    ((3, 4, 5), [[1, 2], [0, 3], [4, 1]]),
    ((150,), [[70, 3]]),
    ((1, 100, 120, 3), [[0, 0], [1, 1], [1, 1], [0, 0]]),
]


@pytest.mark.parametrize(("shape", "paddings"), PADDINGS)
def test_pad(shape, paddings):
    quant = (0.5, -7)
    same_as_litert("PAD", [Feed(noise(shape, "int8"), quant), Const(paddings)], Out("int8", quant))
    same_as_litert("PADV2", [noise(shape), Const(paddings, dtype="int64"), np.float32([1.5])], "float32")


@pytest.mark.parametrize(("shape", "paddings"), PADDINGS)
@pytest.mark.parametrize(("mode", "dtype"), [("REFLECT", "float32"), ("SYMMETRIC", "uint8")])
def test_mirror_pad(shape, paddings, mode, dtype):
    same_as_litert("MIRROR_PAD", [noise(shape, dtype), Const(paddings)], dtype, mode=mode)


@pytest.mark.parametrize(("name", "options"), [("PAD", {}), ("MIRROR_PAD", {"mode": "REFLECT"})])
def test_pads_with_run_time_amounts(name, options):
    first, second = ints(1, 0, 2, 3).reshape(2, 2), ints(0, 2, 0, 0).reshape(2, 2)
    same_as_litert(name, [noise((3, 4)), first], "float32", [noise((90, 200)), second], **options)


@pytest.mark.parametrize(
    ("shape", "counts"), [((50, 1), (1, 3)), ((2, 3), (4, 5)), ((3, 1, 20), (2, 2, 1)), ((2,), (0,))]
)
@pytest.mark.parametrize("operand", [Const, Feed])
def test_tile(shape, counts, operand):
    same_as_litert("TILE", [noise(shape, "uint8"), operand(counts)], "uint8")


@pytest.mark.parametrize("dtype", ["float32", "bool", "complex64"])
def test_broadcast_to(dtype):
    more = [noise((4, 1), dtype), ints(1, 4, 33)], [noise((1, 5), dtype), ints(3, 2, 5)]
    same_as_litert("BROADCAST_TO", [noise((1, 1), dtype), ints(2, 3, 4)], dtype, *more)


def test_fill_and_zeros_like():
    same_as_litert("FILL", [ints(3, 25), np.float32(2.5)], "float32", [ints(0, 2), np.float32(1)])
    same_as_litert("FILL", [ints(3, 25), Const(-1, dtype="int64")], "int64")
    same_as_litert("ZEROS_LIKE", [noise((2, 3))], "float32", [noise((9, 3))])


@pytest.mark.parametrize(("depth", "block", "dtype"), [(1, 2, "float32"), (3, 2, "int8"), (8, 3, "float32")])
def test_space_and_depth(depth, block, dtype):
    same_as_litert("SPACE_TO_DEPTH", [noise((2, 6, 36, depth), dtype)], dtype, block_size=block)
    same_as_litert("DEPTH_TO_SPACE", [noise((2, 3, 19, depth * block**2), dtype)], dtype, block_size=block)


@pytest.mark.parametrize("operand", [Const, Feed])
@pytest.mark.parametrize(("extents", "blocks", "margins"), [((5, 7), (2, 3), [[1, 0], [0, 2]]), ((4,), (3,), [[1, 1]])])
def test_space_and_batch(extents, blocks, margins, operand):
    quant = (0.5, 9)
    x = Feed(noise((6, *extents, 3), "uint8"), quant)
    for name in ("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"):
        same_as_litert(name, [x, operand(blocks), operand(margins)], Out("uint8", quant))


@pytest.mark.parametrize(
    ("name", "operands"),
    [
        ("SLICE", [WORDS, Const([0, 1]), Const([2, 2])]),
        ("STRIDED_SLICE", [WORDS, Const([1, 2]), Const([2, 0]), Const([1, -1])]),
        ("TILE", [WORDS, Const([2, 2])]),
        ("FILL", [ints(2, 2), Const(np.array(b"word", object))]),
    ],
)
def test_strings(name, operands):
    same_as_litert(name, operands, "string", compiled=False)


@pytest.mark.parametrize("level", ["x86-64-v2", "x86-64-v3"])
def test_narrower_targets(level):
    target = Target.named(level)
    if not target.features <= Target.host().features:
        pytest.skip(f"this CPU is no {level}")
    for shape, dtype in [((3, 70), "uint8"), ((70, 3), "float32"), ((20, 35), "int16")]:
        data, feeds = single_op("TRANSPOSE", [noise(shape, dtype), Const([1, 0])], dtype)
        check(data, feeds, [feeds[0][:-1]], oracle=BUILTIN, target=target, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("name", "operands", "options", "message"),
    [
        ("TRANSPOSE", [Const([0, 0])], {}, "no permutation"),
        ("SLICE", [Const([-1, 0]), Const([1, 1])], {}, "Invalid begin and size"),
        ("STRIDED_SLICE", [Const([0]), Const([1]), Const([0])], {}, "non-zero"),
        ("STRIDED_SLICE", [Const([2]), Const([3]), Const([1])], {"shrink_axis_mask": 1}, "Invalid begin"),
        ("CONCATENATION", [noise((3, 3))], {"axis": 1}, r"cannot join float32\[2, 3\] and float32\[3, 3\]"),
        ("CONCATENATION", [noise((2, 3), "int32")], {}, "differs from the result's type"),
        ("PAD", [Const([[0, -1], [0, 0]])], {}, "must not be negative"),
        ("MIRROR_PAD", [Const([[2, 0], [0, 0]])], {"mode": "REFLECT"}, "too small to be mirrored"),
        ("TILE", [Const([1, -2])], {}, "negative"),
        ("BROADCAST_TO", [Const([4, 3])], {}, "cannot broadcast"),
    ],
)
def test_bad_operands_are_named(name, operands, options, message):
    data, _ = single_op(name, [noise((2, 3)), *operands], Out("float32", shape=(1,)), **options)
    with pytest.raises(CompileError, match=rf"{message}.*Node number 0 \({name}\)"):
        Compiled(data)
