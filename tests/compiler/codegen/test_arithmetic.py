import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from iree_core.compiler.backend.llvm import kernel_assembly
from iree_core.compiler.codegen.products import Product
from iree_core.compiler.machine.instructions import multipliers
from iree_core.compiler.machine.target import Target
from tests.support.raw_kernels import Snippet


def integers(dtype, count, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max, count, dtype, endpoint=True)


@pytest.mark.parametrize("divisor", [4, 7, -3])
def test_division_rounds_down(apply, divisor):
    x = np.arange(-16, 16, dtype=np.int32)
    assert_array_equal(
        apply(lambda k, v: v // divisor * 100 + v % divisor, np.int32, x), x // divisor * 100 + x % divisor
    )


def test_clamp_keeps_nan(apply):
    x = np.array([np.nan, -np.inf, -1, 3, 7, np.inf], np.float32)
    assert_array_equal(apply(lambda k, v: k.clamp(v, 0, 6), np.float32, x), np.clip(x, 0, 6))


@pytest.mark.parametrize("lanes", [1, 3, 16, 24])
def test_rounding_and_saturation(apply, lanes):
    x = np.arange(-300, 300, 0.5, dtype=np.float32)
    actual = apply(lambda k, v: k.saturate(k.round_to_int(v), np.int8), np.int8, x, lanes=lanes)
    assert_array_equal(actual, np.clip(np.rint(x), -128, 127))


def test_round_away(apply):
    x = np.array([0.49999997, 0.5, 1.5, 2.5, -2.5, 8388609], np.float32)
    assert apply(lambda k, v: k.round_away(v), np.float32, x).tolist() == [0, 1, 2, 3, -3, 8388609]


def test_float16_conversions(apply):
    halves = np.arange(1 << 16).astype(np.uint16).view(np.float16)
    assert_array_equal(apply(lambda k, v: v.astype(np.float32), np.float32, halves), halves.astype(np.float32))
    floats = (integers(np.uint32, 1 << 16) & 0xFFFFF800).view(np.float32)  # Coarse enough to hit ties.
    with np.errstate(all="ignore"):
        assert_array_equal(apply(lambda k, v: v.astype(np.float16), np.float16, floats), floats.astype(np.float16))


@pytest.mark.parametrize("product", [product for product in Product if product.word == np.int32])
@pytest.mark.parametrize("lanes", [2, 16])
def test_dot_products(apply, target, product, lanes):
    if product not in multipliers(target):
        pytest.skip("the target has no such instruction")
    total = integers(np.int32, 32)
    a, b = (integers(dtype, 32 * product.per_word, seed) for seed, dtype in enumerate(product.value[:2], 1))
    expected = total + (a.astype(np.int32) * b).reshape(32, -1).sum(1, dtype=np.int32)
    words = total, a.view(np.int32), b.view(np.int32)
    assert_array_equal(apply(lambda k, *each: k.multiply_add(product, *each), np.int32, *words, lanes=lanes), expected)


@pytest.mark.parametrize(
    "dtype, rows, columns", [(np.int32, 8, 8), (np.int8, 16, 16), (np.int64, 4, 4), (np.int16, 3, 5)]
)
def test_transpose_and_interleave(apply, dtype, rows, columns):
    x = integers(dtype, rows * columns)
    for function in (
        lambda k, v: k.concat(k.transpose(k.split(v, columns))),
        lambda k, v: k.interleave(k.split(v, columns)),
    ):
        assert_array_equal(apply(function, dtype, x, lanes=x.size), x.reshape(rows, columns).T.ravel())


@pytest.mark.parametrize("rows, columns", [(1, 8), (3, 16), (8, 4)])
def test_horizontal_reductions(apply, rows, columns):
    x = integers(np.int16, rows * columns).astype(np.int32)

    def sums(k, v):
        return k.pad(k.reduce_each(k.split(v, columns), operator.add) + k.reduce(v, k.max), x.size)

    assert_array_equal(apply(sums, np.int32, x, lanes=x.size)[:rows], x.reshape(rows, -1).sum(1) + x.max())


def test_lane_bits(apply):
    x = np.array([1, 0, 0, 1, 1, 0, 0, 0], np.int64)
    assert apply(lambda k, v: k.broadcast(k.lane_bits(v != 0), 8), np.int64, x, lanes=8)[0] == 0b11001


@pytest.mark.parametrize(
    "name, instructions",
    [
        ("x86-64-v3", ["vfmadd", "vmaxps", "vminps", "ymm"]),
        ("x86-64-v4", ["vfmadd", "vmaxps", "vminps", "zmm"]),
        ("aarch64", ["fmla", "fmax", "fmin"]),
    ],
)
def test_targets_get_their_instructions(name, instructions):
    def emit(k):
        x = k.binding(0, np.float32).load(0, k.target.lanes(np.float32))
        k.binding(1, np.float32).store(0, k.clamp(k.fma(x, x, x), 0, 6))

    assembly = kernel_assembly(Snippet(emit), Target.named(name))
    assert [instruction for instruction in instructions if instruction not in assembly] == []
