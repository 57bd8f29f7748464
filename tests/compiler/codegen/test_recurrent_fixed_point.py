import numpy as np
import pytest
from numpy.testing import assert_array_equal

from iree_core.compiler.kernels.recurrent import fixed_point
from iree_core.vmla import fixed_point as reference
from iree_core.vmla import fixed_point_functions as functions

EVERY_INT16 = np.arange(-32768, 32768).astype(np.int16)


@pytest.mark.parametrize("name, bits", [("logistic", 3), ("tanh", 0), ("tanh", 3), ("tanh", 4), ("tanh", 6)])
def test_activations_are_exact_for_every_input(apply, target, name, bits):
    function = getattr(fixed_point, name)
    actual = apply(lambda k, x: function(k, x, bits), np.int16, EVERY_INT16, lanes=target.lanes(np.int16))
    assert_array_equal(actual, getattr(functions, name)(EVERY_INT16, bits, 16))


def test_factors_round_twice(apply):
    rng = np.random.default_rng(0)
    x = (rng.integers(-(2**31), 2**31, 4000) >> rng.integers(0, 31, 4000)).astype(np.int32)
    multiplier, shift = reference.quantize_multiplier(2.0 ** rng.uniform(-32, 4, 4000))
    words = [word.astype(np.int32) for word in (multiplier, np.maximum(shift, 0), np.maximum(-shift, 0))]
    actual = apply(lambda k, x, *factor: fixed_point.Factor(*factor).apply(k, x), np.int32, x, *words)
    assert_array_equal(actual, reference.multiply_by_quantized_multiplier(x, multiplier, shift))


def test_inverse_square_roots(apply):
    rng = np.random.default_rng(0)
    x = np.array([*range(1, 300), *2 ** np.arange(31), *(2 ** rng.uniform(0, 31, 3000))], np.int32)
    multiplier, shift = functions.inverse_sqrt_multiplier(x)
    assert_array_equal(apply(lambda k, x: fixed_point.inverse_sqrt(k, x).multiplier, np.int32, x, lanes=1), multiplier)
    assert_array_equal(apply(lambda k, x: fixed_point.inverse_sqrt(k, x).right, np.int32, x, lanes=1), -shift)
