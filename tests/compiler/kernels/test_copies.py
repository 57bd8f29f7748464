"""Copies at sizes that straddle their tiles, bands and blocks, on each target."""

import dataclasses

import numpy as np
import pytest

from iree_core.compiler.machine.target import Target
from iree_core.compiler.pipeline import plan
from tests.support.builder import Const, single_op
from tests.support.contractions import runnable_targets
from tests.support.differential import BUILTIN, check
from tests.support.movement import ints, noise
from tflite_shim.file.reader import read_model
from tflite_shim.importer.entry import Request, import_entry

targets = pytest.mark.parametrize("target", runnable_targets(), ids=lambda target: target.name)


def same(name, inputs, *more_feeds, target=None, **options):
    data, feeds = single_op(name, inputs, inputs[0].dtype, **options)
    return check(data, feeds, *more_feeds, reference_oracle=None, oracle=BUILTIN, rtol=0, atol=0, target=target)


@targets
@pytest.mark.parametrize("dtype", ["int8", "int16", "float32"])
@pytest.mark.parametrize(
    "shape",
    [(64, 1, 64), (257, 1, 65), (1024, 1, 17), (31, 1, 300), (70, 23, 3), (33, 5, 21), (1024, 1, 256), (64, 16, 40)],
)
def test_transpose(shape, dtype, target):
    same("TRANSPOSE", [noise(shape, dtype), Const([2, 1, 0])], target=target)


@targets
@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_one_transpose_serves_matrices_that_are_smaller_than_its_tiles(dtype, target):
    first, *others = (noise(shape, dtype) for shape in [(64, 64), (63, 300), (300, 16), (15, 99), (521, 130), (0, 3)])
    same("TRANSPOSE", [first, Const([1, 0])], *([x] for x in others), target=target)


@targets
@pytest.mark.parametrize("dtype", ["int8", "int16", "float32"])
@pytest.mark.parametrize("rows", [2, 3, 6, 8])
def test_short_lines_become_long_ones(rows, dtype, target):
    first, *others = (noise((2, length, rows), dtype) for length in (301, 64, 17, 1, 0))
    same("TRANSPOSE", [first, Const([0, 2, 1])], target=target)
    same("TRANSPOSE", [first, Const([0, 2, 1])], *zip(others), target=target)


@targets
@pytest.mark.parametrize(("dtype", "run"), [("int8", 3), ("int8", 5), ("int16", 3), ("int8", 21), ("float32", 24)])
def test_short_runs_are_transposed(dtype, run, target):
    first, *others = (noise((2, *sides, run), dtype) for sides in [(37, 19), (16, 16), (3, 40), (0, 5)])
    same("TRANSPOSE", [first, Const([0, 2, 1, 3])], target=target)
    same("TRANSPOSE", [first, Const([0, 2, 1, 3])], *zip(others), target=target)


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize("sides", [[(17, 9)], [(90, 70)], [(20, 20), (1, 3), (0, 2), (150, 41)]], ids=str)
def test_boxes_take_turns_within_rows(sides, dtype):
    first, *others = ([noise((2, *side, width), dtype) for width in (24, 1, 7)] for side in sides)
    same("CONCATENATION", first, *others, axis=3)
    for paddings in [[0, 0], [1, 2], [3, 1], [0, 0]], [[0, 0], [0, 1], [0, 0], [2, 40]]:
        same("PAD", [first[0], Const(np.int32(paddings))], *(feeds[:1] for feeds in others))


def test_rows_are_shared_only_where_boxes_alternate():
    data, _ = single_op("CONCATENATION", [noise((1, 20, 30, 3))] * 2, "float32", axis=2)
    kernels = []
    plan(import_entry(read_model(data), Request()), Target.host(), kernels.append)
    assert [kernel.joint.extents for kernel in kernels] == [(20,)]


@targets
@pytest.mark.parametrize(("block", "channels"), [(3, 1), (3, 3), (4, 3)])
def test_bytes_are_woven_by_shuffles(block, channels, target):
    same("DEPTH_TO_SPACE", [noise((1, 3, 67, channels * block**2), "int8")], block_size=block, target=target)
    same("SPACE_TO_DEPTH", [noise((1, 2 * block, 67 * block, channels), "int8")], block_size=block, target=target)


@pytest.mark.parametrize("seed", range(12))
def test_blocks_are_cropped_as_they_are_woven(seed):
    rng = np.random.default_rng(seed)
    blocks = rng.integers(2, 5, 2)
    crops = rng.integers(0, 6, (2, 2)) + np.array([[0, 1], [0, 0]])
    least = crops.sum(axis=1) // blocks + 1
    counts = [least + rng.integers(1, 4, 2), least, least + 7][: 1 + 2 * (seed % 2)]
    first, *others = (noise((2 * blocks.prod(), *count, 8)) for count in counts)
    model = same(
        "BATCH_TO_SPACE_ND", [first, Const(blocks.astype("int32")), Const(crops.astype("int32"))], *zip(others)
    )
    assert "WovenCrop" in model.ops


@pytest.mark.parametrize("seed", range(24))
def test_images_are_padded_as_they_are_cut_into_blocks(seed):
    rng = np.random.default_rng(seed)
    blocks, sizes, paddings = rng.integers(2, 5, 2), rng.integers(1, 12, 2), rng.integers(0, 6, (2, 2))
    paddings[0, 0] += 1
    paddings[:, 1] += -(sizes + paddings.sum(axis=1)) % blocks
    x = noise((1 + seed % 2, *sizes, (4, 7, 40)[seed % 3]))
    model = same("SPACE_TO_BATCH_ND", [x, Const(blocks.astype("int32")), Const(paddings.astype("int32"))])
    assert "UnwovenPad" in model.ops


def test_rows_that_are_fetched_ahead():
    indices = np.random.default_rng(1).integers(0, 5, (2, 30, 2), np.int32)
    same("GATHER", [noise((2, 3, 5, 40)), indices[..., 0].copy()], axis=2, batch_dims=1)
    same("GATHER_ND", [noise((5, 5, 300)), indices])


def test_long_runs_on_a_cpu_that_copies_strings():
    target = dataclasses.replace(Target.host(), cpu="znver5") if Target.host().is_x86 else None
    first, *others = ([noise((4, length)), ints(3, 0, 3)] for length in (511, 512, 513, 3000))
    same("GATHER", first, *others, axis=0, target=target)
