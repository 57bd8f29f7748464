import math

import numpy as np
import pytest

from iree_core.compiler.codegen import elementary

SPECIAL = np.array([0, -0.0, 0.5, -0.5, 1, -1, 2, -2, 3, -3, 1e-37, 1e30, -1e30, np.inf, -np.inf, np.nan], np.float32)


def samples(seed):
    rng = np.random.default_rng(seed)
    any_bits = rng.integers(0, 1 << 32, 20000, np.uint32).view(np.float32)
    any_bits[abs(any_bits) < np.finfo(np.float32).tiny] = 0
    return np.concatenate([any_bits, *(rng.uniform(-size, size, 20000).astype(np.float32) for size in (1, 10, 110))])


def assert_within_ulps(actual, reference, arguments, ulps):
    with np.errstate(all="ignore"):
        exact = reference(*(argument.astype(np.float64) for argument in arguments))
        rounded = exact.astype(np.float32)
        finite = np.isfinite(rounded)
        error = abs(actual - exact)[finite]
    np.testing.assert_array_equal(actual[~finite], rounded[~finite])
    assert np.max((error - np.finfo(np.float32).tiny) / np.spacing(abs(rounded[finite]))) <= ulps


@pytest.mark.parametrize(
    "name, reference, ulps",
    [
        ("exp", np.exp, 3),
        ("exp_nonpositive", np.exp, 8),
        ("expm1_nonpositive", np.expm1, 2),
        ("log", np.log, 2),
        ("sigmoid", lambda x: 1 / (1 + np.exp(-x)), 8),
        ("tanh", np.tanh, 6),
        ("erf", np.vectorize(math.erf), 7),
        ("sin", np.sin, 3),
        ("cos", np.cos, 3),
    ],
)
def test_unary_functions(apply, name, reference, ulps):
    x = np.concatenate([SPECIAL, samples(0)])
    if name.endswith("nonpositive"):
        x = -abs(x)
    assert_within_ulps(apply(getattr(elementary, name), np.float32, x), reference, [x], ulps)


@pytest.mark.parametrize(
    "name, reference, ulps", [("quick_sqrt", np.sqrt, 0.7), ("reciprocal_sqrt", lambda x: 1 / np.sqrt(x), 2)]
)
def test_roots(apply, name, reference, ulps):
    x = np.concatenate([SPECIAL, np.finfo(np.float32).max[None], np.finfo(np.float32).tiny[None], samples(0)])
    assert_within_ulps(apply(lambda k, x: getattr(k, name)(x), np.float32, x), reference, [x], ulps)


def test_the_roots_of_squares_are_exact(apply):
    roots = np.outer([2.0**-62, 1, 2.0**50], np.arange(4097)).astype(np.float32).ravel()
    np.testing.assert_array_equal(apply(lambda k, x: k.quick_sqrt(x), np.float32, roots * roots), roots)


@pytest.mark.parametrize("name, reference, ulps", [("power", np.power, 1), ("atan2", np.arctan2, 3)])
def test_binary_functions(apply, name, reference, ulps):
    grids = np.meshgrid(SPECIAL, SPECIAL)
    a, b = (np.concatenate([grid.ravel(), samples(seed)]) for seed, grid in enumerate(grids))
    assert_within_ulps(apply(getattr(elementary, name), np.float32, a, b), reference, [a, b], ulps)


@pytest.mark.parametrize(
    "name, expected", [("exp", 1), ("exp_nonpositive", 1), ("cos", 1), ("sin", 0), ("sigmoid", 0.5)]
)
def test_zero_is_exact(apply, name, expected):
    assert apply(getattr(elementary, name), np.float32, np.zeros(1, np.float32)) == expected


@pytest.mark.parametrize("name, low", [("tanh", -1), ("erf", -1), ("sigmoid", 0), ("normal_cdf", 0)])
def test_saturation_is_exact(apply, name, low):
    x = np.array([-np.inf, -100, 100, np.inf], np.float32)
    assert apply(getattr(elementary, name), np.float32, x).tolist() == [low, low, 1, 1]


def test_the_normal_distribution_has_a_small_absolute_error(apply):
    x = np.concatenate([np.linspace(-7, 7, 50001, dtype=np.float32), np.zeros(1, np.float32)])
    exact = np.vectorize(math.erfc)(-x.astype(np.float64) / math.sqrt(2)) / 2
    found = apply(elementary.normal_cdf, np.float32, x)
    assert abs(found - exact).max() < 3e-7
    assert found[-1] == 0.5
