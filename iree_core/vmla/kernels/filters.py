"""The matrices [outputs, inputs] that resample one axis of an image."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from iree_core.dtypes import F32, Array
from iree_core.vmla.call import Call, KernelError, kernel

_SMALLEST_TOTAL = 1000 * np.finfo(F32).tiny


def _lanczos(radius: int) -> Callable[[Array], Array]:
    return lambda x: np.where(x > radius, 0, np.sinc(x) * np.sinc(x / radius))


def _cubic(near: list[float], far: list[float]) -> Callable[[Array], Array]:
    return lambda x: np.where(x >= 2, 0, np.where(x >= 1, np.polyval(far, x), np.polyval(near, x)))


FILTERS: dict[str, Callable[[Array], Array]] = {
    "box": lambda x: np.where(x == 0.5, 0.5, x < 0.5),
    "gaussian": lambda x: np.where(x >= 1.5, 0, np.exp(-2 * x * x)),
    "keyscubic": _cubic([1.5, -2.5, 0, 1], [-0.5, 2.5, -4, 2]),
    "lanczos1": _lanczos(1),
    "lanczos3": _lanczos(3),
    "lanczos5": _lanczos(5),
    "mitchellcubic": _cubic([7 / 6, -2, 0, 8 / 9], [-7 / 18, 2, -10 / 3, 16 / 9]),
    "triangle": lambda x: np.maximum(1 - x, 0),
}
"""The weight at each distance."""
_RADII = {
    "box": 1, "gaussian": 1.5, "keyscubic": 2, "lanczos1": 1, "lanczos3": 3, "lanczos5": 5, "mitchellcubic": 2,
    "triangle": 1,
}  # fmt: skip


def _placed(outputs: int, scale: Array, shift: Array, antialias: bool) -> tuple[Array, np.float32]:
    """A column of the outputs' centres in the input, and the factor by which the filter widens."""
    if not scale > 0:
        raise KernelError(f"the scale {scale} is not positive")
    step = np.float32(1) / scale
    centres = ((np.arange(outputs, dtype=F32) + np.float32(0.5)) * step - step * shift)[:, None]
    return centres, np.float32(max(float(step), 1) if antialias else 1)


@kernel
def weights(call: Call, scale: Array, shift: Array, *, name: str, antialias: bool) -> Array:
    """An output whose centre lies outside the input is zero."""
    outputs, inputs = call.result.shape
    centres, widening = _placed(outputs, scale, shift, antialias)
    narrowing = np.float32(1) / widening
    found = FILTERS[name](np.abs((np.arange(inputs, dtype=F32) + np.float32(0.5) - centres) * narrowing))
    totals = found.sum(axis=1, keepdims=True)
    is_inside = (centres >= 0) & (centres <= inputs) & (np.abs(totals) >= _SMALLEST_TOTAL)
    return np.where(is_inside, found / totals, 0).astype(F32)


@kernel
def spans(call: Call, scale: Array, shift: Array, *, name: str, antialias: bool) -> Array:
    """Ones for the inputs that TensorFlow multiplies by those weights, even by zeros. All spans are equally long."""
    outputs, inputs = call.result.shape
    centres, widening = _placed(outputs, scale, shift, antialias)
    radius = np.float32(_RADII[name]) * widening
    starts = np.clip(np.ceil(centres - radius - np.float32(0.5)), 0, inputs - 1)
    offsets = np.arange(inputs) - np.where((centres >= 0) & (centres <= inputs), starts, 0)
    return np.asarray((offsets >= 0) & (offsets <= 2 * np.ceil(radius)), F32)


@kernel
def areas(call: Call, *, align_corners: bool) -> Array:
    """The share of each output that each input covers. The last input stands for all that lies past it."""
    outputs, inputs = call.result.shape
    step = (inputs - 1) / (outputs - 1) if align_corners and min(inputs, outputs) > 1 else inputs / outputs
    edges, borders = np.arange(outputs + 1)[:, None] * step, np.append(np.arange(inputs), np.inf)
    covered = np.minimum(edges[1:], borders[1:]) - np.maximum(edges[:-1], borders[:-1])
    return np.asarray(np.maximum(covered, 0) / step, F32)
