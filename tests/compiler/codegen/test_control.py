import numpy as np
import pytest

from iree_core.compiler.codegen.extents import PushConstant
from iree_core.compiler.machine.target import Target
from tests.support.raw_kernels import load


def scalar_function(build):
    """Compile `build(k, n)` into a Python function of `n`."""
    run = load(lambda k: k.binding(0, np.int64).store(0, k.value(build(k, k.extent(PushConstant(0))))), Target.host())

    def call(n):
        result = np.zeros(1, np.int64)
        return None if run(result, push=[n]) else result[0]

    return call


def test_variables_cross_nested_loops_and_branches():
    def build(k, n):
        total, odd, only_read = k.variable(0), k.variable(100), k.variable(3)
        with k.loop(n) as i, k.loop(i, -1, -2) as j:
            with k.if_(j % 3 == 0), k.if_(j > 2):
                total.value += j * only_read.value
            with k.else_():
                odd.value += total.value
        return total.value * 10000 + odd.value + only_read.value

    def expected(n):
        total, odd = 0, 100
        for j in (j for i in range(n) for j in range(i, -1, -2)):
            if j % 3 == 0:
                total += j * 3 * (j > 2)
            else:
                odd += total
        return total * 10000 + odd + 3

    compiled = scalar_function(build)
    assert [compiled(n) for n in range(-1, 12)] == [expected(n) for n in range(-1, 12)]


def test_while_counts_collatz_steps():
    def build(k, n):
        number, steps = k.variable(n), k.variable(0)
        with k.while_(lambda: number.value != 1):
            for even in k.branches(number.value % 2 == 0):
                number.value = number.value // 2 if even else number.value * 3 + 1
            steps.value += 1
        return steps.value

    assert list(map(scalar_function(build), [1, 2, 6, 27])) == [0, 1, 8, 111]


@pytest.mark.parametrize("static", [None, 0, 3, 4, 9])
def test_chunks_cover_each_item_once(static):
    def build(k, n):
        total = k.variable(0)
        for offset, live in k.chunks(n if static is None else static, 4, start=5):
            with k.loop(offset, offset + live) as item:
                total.value += 1 << item
        return total.value

    counts = range(10) if static is None else [static]
    assert list(map(scalar_function(build), counts)) == [(2**count - 1) << 5 for count in counts]


@pytest.mark.parametrize("condition", [True, False])
def test_static_conditions_choose_one_side(condition):
    def build(k, n):
        result = k.variable(n)
        with k.if_(condition):
            result.value += 1
        with k.else_():
            result.value += 2
        return result.value

    assert scalar_function(build)(10) == (11 if condition else 12)


def test_fail_if_returns_a_status():
    def build(k, n):
        k.fail_if(k.iota(4, np.int64) == n)
        return n

    assert list(map(scalar_function(build), [-1, 0, 3, 4])) == [-1, None, None, 4]


def test_run_time_values_have_no_truth():
    with pytest.raises(TypeError, match="only known at run time"):
        scalar_function(lambda k, n: 1 if n else 0)


def test_opaque_values_are_unchanged():
    def build(k, n):
        vector = k.opaque(k.iota(8) * n.astype(np.int32))
        return k.opaque(n) + k.opaque(3) + k.lane(vector, 5).astype(np.int64)

    assert scalar_function(build)(-7) == -7 + 3 - 35
