"""Functions that are too rare for generated code. Reals are computed in float64."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable

import numpy as np

from iree_core.dtypes import F64, Array
from iree_core.vmla.call import Call, KernelError, kernel

_OF_COMPLEX_NUMBERS = (np.cos, np.cosh, np.expm1, np.log, np.log1p, np.sin, np.sinh, np.sqrt, np.tan, np.tanh)
_DIGAMMA_SERIES = (1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760)  # Bernoulli's numbers over their index.
_DIGAMMA_SHIFT = 12  # From here on, that series is as exact as float64.


def _each(function: Callable[[float], float]) -> Callable[[Array], Array]:
    return lambda x: np.asarray(np.frompyfunc(function, 1, 1)(x.astype(F64)), F64)


def _log_gamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


def _normal_quantile(p: float) -> float:
    if 0 < p < 1:
        return statistics.NormalDist().inv_cdf(p)
    return math.copysign(math.inf, p - 0.5) if p in (0, 1) else math.nan


def _inverse_erf(y: float) -> float:
    if abs(y) < 1e-5:  # The quantile would lose digits, and two terms of the series lose none.
        return math.sqrt(math.pi) / 2 * y * (1 + math.pi / 12 * y * y)
    return math.copysign(_normal_quantile((1 - abs(y)) / 2), y) / math.sqrt(2)


def _digamma(x: Array) -> Array:
    x = x.astype(F64)
    positive = np.where(x > 0, x, 1 - x)
    shifted = positive + _DIGAMMA_SHIFT
    series = sum(term / shifted ** (2 * power) for power, term in enumerate(_DIGAMMA_SERIES, 1))
    value = np.log(shifted) - 0.5 / shifted - series - sum(1 / (positive + step) for step in range(_DIGAMMA_SHIFT))
    return np.select([x > 0, x == 0, x == np.floor(x)], [value, -np.inf, np.nan], value - np.pi / np.tan(np.pi * x))


def _on_divisors(function: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    def checked(a: Array, b: Array) -> Array:
        if not b.all():
            raise KernelError("division by zero")
        return function(a, b)

    return checked


_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "Digamma": _digamma,
    "Erfc": _each(math.erfc),
    "Erfinv": _each(_inverse_erf),
    "Lgamma": _each(_log_gamma),
    "Ndtri": _each(_normal_quantile),
    "Pow": np.power,
    # Only stored modules divide here, and only unsigned integers.
    **dict.fromkeys(("Div", "FloorDiv", "TruncateDiv"), _on_divisors(np.floor_divide)),
    **dict.fromkeys(("FloorMod", "Mod"), _on_divisors(np.remainder)),
    **{function.__name__.capitalize(): function for function in _OF_COMPLEX_NUMBERS},
}


@kernel
def function(call: Call, *operands: Array, name: str) -> Array:
    return np.asarray(_FUNCTIONS[name](*operands), call.result.dtype)


@kernel
def accumulate(call: Call, x: Array, *, function: str, axis: int, exclusive: bool, reverse: bool) -> Array:
    combine, direction = {"multiply": np.multiply, "logaddexp": np.logaddexp}[function], -1 if reverse else 1
    totals = combine.accumulate(np.moveaxis(x, axis, 0)[::direction], axis=0, dtype=x.dtype)
    if exclusive:
        totals = np.concatenate([np.full_like(totals[:1], combine.identity), totals[:-1]])
    return np.moveaxis(totals[::direction], 0, axis)
