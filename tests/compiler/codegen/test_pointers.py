import numpy as np
import pytest

from iree_core.compiler.codegen.extents import PushConstant
from tests.support.raw_kernels import load


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.float32, np.int64, np.bool_])
@pytest.mark.parametrize("static", [None, 0, 3, 13])
def test_partial_accesses_touch_only_live_lanes(target, dtype, static):
    lanes = target.lanes(dtype)

    def emit(k):
        live = k.extent(PushConstant(0) if static is None else static)
        vector = k.binding(0, dtype).load(0, lanes, live)
        k.binding(1, dtype).store(0, vector, live)
        k.binding(2, dtype).store(0, vector)

    run = load(emit, target)
    for live in [-1, 0, 1, 2, lanes - 3, lanes - 1, lanes, lanes + 1] if static is None else [static]:
        source = np.arange(1, np.clip(live, 0, lanes) + 1).astype(dtype)
        copy, whole = np.zeros_like(source), np.ones(lanes, dtype)
        run(source, copy, whole, push=[live])
        np.testing.assert_array_equal(copy, source)
        np.testing.assert_array_equal(whole, np.pad(source, (0, lanes - len(source))))


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_gather_reads_a_table(apply, dtype):
    table = np.arange(100, 0, -1).astype(dtype)
    indices = np.random.default_rng(0).integers(0, 100, 37, np.int32)
    np.testing.assert_array_equal(apply(lambda k, i: k.table(table).gather(i), dtype, indices), table[indices])


@pytest.mark.parametrize("lanes", [1, 8, 64])
def test_byte_lookup(apply, lanes):
    table, indices = np.random.default_rng(0).permutation(256).astype(np.uint8), np.arange(256).astype(np.int8)
    actual = apply(lambda k, i: k.lookup_bytes(k.table(table), i), np.uint8, indices, lanes=lanes)
    np.testing.assert_array_equal(actual, table)


def test_pointer_variables_stack_and_prefetch(apply):
    def reverse(k, x):
        start = k.stack(np.int32, 4)
        cursor = k.variable(start + 3)
        with k.loop(4) as lane:
            cursor.value.prefetch(1 << 20)
            cursor.value.store(0, k.lane(x, lane))
            cursor.value -= 1
        return start.load(0, 4)

    assert apply(reverse, np.int32, np.arange(4, dtype=np.int32), lanes=4).tolist() == [3, 2, 1, 0]
