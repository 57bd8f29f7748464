"""The fixed-point helpers, against exact arithmetic. The operators' tests hold them to LiteRT's bits."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from iree_core.vmla import fixed_point, fixed_point_functions

INT32 = st.integers(-(2**31), 2**31 - 1)
EVERY_INT16 = np.arange(-32768, 32768)


@settings(derandomize=True, deadline=None)
@given(INT32, st.integers(0, 31))
def test_right_shifts_round_halves_away_from_zero(x, shift):
    magnitude = math.floor(Fraction(abs(x), 2**shift) + Fraction(1, 2))
    assert fixed_point.rounding_shift_right(x, shift) == math.copysign(magnitude, x)


@settings(derandomize=True, deadline=None)
@given(INT32, INT32)
def test_products_round_halves_up_and_saturate(a, b):
    exact = math.floor(Fraction(a * b, 2**31) + Fraction(1, 2))
    assert fixed_point.doubling_high_multiply(a, b) == min(exact, 2**31 - 1)


def test_quantized_multipliers():
    multipliers, shifts = fixed_point.quantize_multiplier([0.0, 0.75, 3.0, 1 - 2.0**-40, 2.0**-40])
    assert_array_equal(multipliers, [0, 3 << 29, 3 << 29, 1 << 30, 0])
    assert_array_equal(shifts, [0, 0, 2, 1, 0])


def test_narrow_accumulators_round_twice_and_wide_ones_once():
    quarter = fixed_point.quantize_multiplier(0.25)
    assert_array_equal(fixed_point.multiply_by_quantized_multiplier([1, 2, -1, -2], *quarter), [1, 1, 0, -1])
    assert_array_equal(fixed_point.multiply_by_quantized_multiplier_64([1, 2, -1, -2], *quarter), [0, 1, 0, 0])


def test_round_half_away():
    x = np.array([0.49999997, 0.5, -2.5, 8388609, np.inf], np.float32)
    assert_array_equal(fixed_point.round_half_away(x), np.array([0, 1, -3, 8388609, np.inf], np.float32), strict=True)


def test_activation_ranges():
    assert fixed_point.activation_range((0, 6), np.int8, 0.1, -100) == (-100, -40)
    assert fixed_point.activation_range((-math.inf, 1e30), np.uint8, 1e-20, 3) == (0, 255)


def test_run_time_quantization_is_within_half_a_step():
    x = np.random.default_rng(0).normal(1, 2, (4, 50)).astype(np.float32)
    x[0] = 0
    values, scales = fixed_point.quantize_symmetric(x)
    assert np.all(np.abs(values * scales - x) <= 0.501 * scales)
    values, scales, zero_points = fixed_point.quantize_asymmetric(x)
    assert np.all(np.abs((values - zero_points) * scales - x) <= 0.501 * scales)


@pytest.mark.parametrize(("bits", "tolerance"), [(16, 5e-4), (32, 5e-7)])
@pytest.mark.parametrize(
    ("function", "exact"),
    [(fixed_point_functions.tanh, np.tanh), (fixed_point_functions.logistic, lambda x: 1 / (1 + np.exp(-x)))],
)
def test_saturating_functions(function, exact, bits, tolerance):
    found = function(EVERY_INT16 << (bits - 16), 3, bits) / 2 ** (bits - 1)
    assert_allclose(found, exact(EVERY_INT16 / 4096), rtol=0, atol=tolerance)


def test_reciprocal_inverse_square_root_and_log():
    x = np.geomspace(2, 2**31 - 1, 200).astype(np.int64)
    inverse, excess = fixed_point_functions.reciprocal(x, 31)
    assert_allclose(inverse / 2.0 ** (31 + excess), 1 / x, rtol=1e-7)
    multiplier, shift = fixed_point_functions.inverse_sqrt_multiplier(x)
    assert_allclose(multiplier * 2.0 ** (shift - 31), x**-0.5, rtol=1e-5)
    large = x[x >= 2**19]
    assert_allclose(fixed_point_functions.log(large, 12, 5) / 2**26, np.log(large / 2**19), atol=1e-5)


def test_int16_tables_interpolate():
    # 512 intervals span 65535 steps but are read as 65536, which at this slope accounts for an error of 3.
    table = fixed_point_functions.int16_table(np.sin, (1e-4, 0), (1 / 30000, 0))
    assert_allclose(fixed_point_functions.int16_lookup(table, EVERY_INT16), np.sin(EVERY_INT16 * 1e-4) * 30000, atol=5)
