import math

import numpy as np
import pytest

from tflite_shim.commands.comparison import metrics
from tflite_shim.commands.comparison.judging import Judge, Values


def judge(ours, *theirs, dtype=np.float32, scale=0.0):
    details = {"dtype": dtype, "quantization": (scale, 0), "index": 0}
    sample = Values(np.array(ours, dtype), {f"set {i}": np.array(each, dtype) for i, each in enumerate(theirs)})
    return Judge(details, 0, [sample], None).report("y", None, (), [sample])


def test_quantised_outputs_may_be_one_step_off():
    near = judge([10, 21], [10, 20], dtype=np.int8, scale=0.5)
    assert (near.passed, near.steps, near.max_error, near.allowed) == (True, 1, 0.5, 0.5)
    assert not judge([10, 22], [10, 20], dtype=np.int8, scale=0.5).passed


def test_indices_must_be_equal_however_large():
    assert not judge([2**60 + 1], [2**60], dtype=np.int64).passed
    assert judge([3], [4], [3], dtype=np.int64).kernel_set == "set 1"


def test_the_spread_of_the_kernel_sets_widens_the_allowance():
    within = judge([100, 1.3], [100, 1.0], [100, 1.1])
    assert within.passed and not within.weak and within.spread == pytest.approx(0.1)
    assert not judge([100, 1.4], [100, 1.0], [100, 1.1]).passed


def test_a_spread_as_wide_as_the_output_is_called_weak():
    assert judge([0, 0.9, 0], [0, 1, 0], [1, 0, 0]).weak and not judge([0, 1, 0], [0, 1, 0], [1, 0, 0]).weak


@pytest.mark.parametrize(
    "ours, passed", [([np.nan, np.inf, 1], True), ([0, np.inf, 1], False), ([np.nan, 9, 1], False)]
)
def test_nans_and_infinities_must_be_in_the_same_places(ours, passed):
    assert judge(ours, [np.nan, np.inf, 1]).passed == passed


def test_other_shapes_and_strings_are_infinitely_far():
    assert judge([1, 2], [1]).max_error == math.inf
    assert judge([b"a"], [b"a"], dtype=object).passed and not judge([b"a"], [b"b"], dtype=object).passed


def test_top_k_counts_ties_as_agreement():
    assert metrics.top_k_agreement(np.array([3.0, 2, 1, 0]), np.array([3.0, 1, 1, 1])) == 1
    assert metrics.top_k_agreement(np.array([3.0, 2, 1, 0]), np.array([3.0, 0, 2, 1])) == 0.5


@pytest.mark.parametrize("error, spread, passed", [(0.9, 0, True), (2, 0, False), (2, 0.01, True), (6, 1, False)])
def test_half_precision_may_cost_more_where_a_model_amplifies_rounding(error, spread, passed):
    details = {"dtype": np.float32, "quantization": (0.0, 0), "index": 0}
    sample = Values(np.float32([100, error]), {"one": np.float32([100, 0]), "other": np.float32([100, -spread])})
    assert Judge(details, 0, [sample], None, is_half=True).report("y", None, (), [sample]).passed == passed
