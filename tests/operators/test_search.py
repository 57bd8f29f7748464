import numpy as np
import pytest

from iree_core.compiler.ir.checks import CompileError
from tests.support.builder import Out, single_op
from tests.support.differential import check
from tests.support.modules import Compiled


def numbers(shape, dtype, high):
    return np.random.default_rng(shape).integers(0, high, shape).astype(dtype)


@pytest.mark.parametrize("dtype", ["bool", "float32", "int8", "uint8", "int32", "uint32", "int64"])
@pytest.mark.parametrize("shape", [(7,), (2, 3, 7)])
def test_where(dtype, shape):
    data, feeds = single_op("WHERE", [numbers(shape, dtype, 2)], "int64")
    check(data, feeds, [np.zeros(shape, dtype)], [np.ones(shape, dtype)[:1]])


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8", "int16", "int32", "int64"])
@pytest.mark.parametrize("index", ["INT32", "INT64"])
def test_unique_keeps_the_order_of_appearance(dtype, index):
    data, feeds = single_op("UNIQUE", [numbers(20, dtype, 9)], [dtype, index], idx_out_type=index)
    check(data, feeds, [numbers(1, dtype, 9)], [numbers(0, dtype, 9)], [numbers(700, dtype, 9)])


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
def test_bucketize(dtype):
    x = np.array([[-3, 0, 1, 2], [2.5, 3, 2**24 + 3, 0.1]]).astype(dtype)
    check(*single_op("BUCKETIZE", [x], "int32", boundaries=[0, 0.1, 2, 2, 2.5, 2**24 + 4]))


@pytest.mark.parametrize("count", [1, 2, 7, 8, 100])
def test_any_number_of_boundaries(count):
    x = np.append(np.arange(-1, count + 1, 0.5), np.nan).astype(np.float32)
    check(*single_op("BUCKETIZE", [x], "int32", boundaries=list(range(count))))


def test_boundaries_must_be_sorted():
    with pytest.raises(CompileError, match="sorted boundaries"):
        Compiled(single_op("BUCKETIZE", [np.float32([1])], Out("int32", shape=(1,)), boundaries=[2, 1])[0])


def test_unique_of_many_distinct_elements_and_of_both_zeros():
    x = np.random.default_rng(0).integers(-3000, 3000, 4096).astype(np.float32)
    x[[5, 9]] = -0.0, 0.0
    check(*single_op("UNIQUE", [x], ["float32", "int32"], idx_out_type="INT32"))
