"""Convolutions over any number of spatial axes, one filter tap at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from iree_core.dtypes import Array
from iree_core.vmla import contraction
from iree_core.vmla.call import Call, kernel
from iree_core.vmla.contraction import Products, Rescaling
from iree_core.vmla.windows import Window, image_taps


@kernel
def conv(
    call: Call,
    x: Array,
    weights: Array,
    bias: Array | None,
    *,
    windows: Sequence[Window],
    bounds: tuple[float, float],
    always_symmetric: bool,
) -> Array:
    channels, depth = weights.shape[0], weights.shape[-1]
    groups = x.shape[-1] // depth

    def products(x: Array, weights: Array) -> Array:
        sums = np.zeros(call.result.shape, x.dtype)
        for tap, source, target in image_taps(windows, x.shape, sums.shape):
            pixels = x[source].reshape(-1, groups, depth).transpose(1, 0, 2)
            filters = np.moveaxis(weights, 0, -2)[tap].reshape(groups, channels // groups, depth).transpose(0, 2, 1)
            sums[target] += (pixels @ np.ascontiguousarray(filters)).transpose(1, 0, 2).reshape(sums[target].shape)
        return sums

    one_scale = len(set(contraction.scales_of(call.operands[1]).tolist())) == 1
    symmetric = always_symmetric or (groups == 1 and one_scale)
    return _convolve(products, call, x, weights, bias, bounds, asymmetric=not symmetric)


@kernel
def depthwise_conv(
    call: Call, x: Array, weights: Array, bias: Array | None, *, windows: Sequence[Window], bounds: tuple[float, float]
) -> Array:
    def products(x: Array, weights: Array) -> Array:
        sums = np.zeros(call.result.shape, x.dtype)
        repeated = np.repeat(x, weights.shape[-1] // x.shape[-1], axis=-1)
        for tap, source, target in image_taps(windows, x.shape, sums.shape):
            sums[target] += repeated[source] * weights[(0, *tap)]
        return sums

    return _convolve(products, call, x, weights, bias, bounds)


@kernel
def transposed_conv(
    call: Call,
    x: Array,
    weights: Array,
    bias: Array | None,
    *,
    windows: Sequence[Window],
    extents: Sequence[int],
    bounds: tuple[float, float],
) -> Array:
    def products(x: Array, weights: Array) -> Array:
        sums = np.zeros((x.shape[0], *extents, weights.shape[0]), x.dtype)
        for tap, target, source in image_taps(windows, sums.shape, x.shape):
            sums[target] += np.tensordot(x[source], np.moveaxis(weights, 0, -2)[tap], (-1, -1))
        return sums

    return _convolve(products, call, x, weights, bias, bounds)


def _convolve(
    products: Products,
    call: Call,
    x: Array,
    weights: Array,
    bias: Array | None,
    bounds: tuple[float, float],
    *,
    asymmetric: bool = True,
) -> Array:
    if weights.dtype.kind == "f":
        return contraction.contract_floats(products, call, x, weights, bias, bounds)
    if x.dtype.kind != "f":
        return contraction.contract_integers(products, call, x, weights, bias, bounds, Rescaling.FIXED_POINT)
    images = x.reshape(len(x), math.prod(x.shape[1:]))
    steps, image_scales = contraction.quantize_rows(images, asymmetric=asymmetric)
    sums = products(steps.reshape(x.shape), weights.astype(np.float64)).astype(np.float32)
    scales = contraction.scales_of(call.operands[1]) * image_scales.reshape((-1,) + (1,) * (x.ndim - 1))
    return contraction.finish_floats(call, sums * scales, bias, bounds)
