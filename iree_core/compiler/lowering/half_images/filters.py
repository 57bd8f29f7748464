"""The weights of a layer in float16, and which layers have such weights."""

from __future__ import annotations

import numpy as np

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Node
from iree_core.compiler.kernels.contraction.narrowing import MOST_DEPTH
from iree_core.compiler.kernels.contraction.scaling import scaling_for
from iree_core.compiler.kernels.half_images import LARGEST_GAIN
from iree_core.compiler.kernels.sliding.depthwise import can_slide
from iree_core.compiler.ops.contraction import Conv, ConvWithGaps, DepthwiseConv
from iree_core.compiler.ops.pooling import Pool
from iree_core.dtypes import F16, F32, F64, Array
from iree_core.tuples import NamedTuple

# Shares of the largest. Between them, a channel is too faint for float16 and may yet matter. Training leaves dead ones.
_FAINT, _DEAD = 2.0**-19, 1e-15
_LEAST_UNIT = 2.0**-120


class Filters(NamedTuple):
    """A result is the sum of the products with `weights / units`, times its unit, plus its bias."""

    weights: Array  # [channel][taps...][depth]
    units: Array
    bias: Array
    gain: float  # No sum of products is more than so many times the largest input.


def filters_of(layer: Node) -> Filters:
    """A pool has no weights."""
    if isinstance(layer.op, Pool):
        channels = dims.estimate(layer.output.shape[3])
        return Filters(np.zeros(0, F32), np.ones(channels, F32), np.zeros(channels, F32), 1)
    weights, bias = (value.constant if value else None for value in layer.inputs[1:])
    assert weights is not None
    weights = weights.swapaxes(0, 3) if isinstance(layer.op, DepthwiseConv) else weights
    gains = abs(weights).sum(axis=(1, 2, 3), dtype=F64)
    units = np.exp2(np.ceil(np.log2(np.maximum(gains / LARGEST_GAIN, _LEAST_UNIT)))).astype(F32)
    return Filters(weights, units, np.zeros(len(units), F32) if bias is None else np.ravel(bias), float(gains.max()))


def can_work_in_halves(layer: Node) -> bool:
    op, (x, *constants) = layer.op, layer.operands
    if any(value.dtype != F32 or value.size == 0 for value in (*layer.operands, layer.output)):
        return False
    if x.rank != 4 or x.constant is not None or any(value.constant is None for value in constants):
        return False
    if isinstance(op, Pool):
        return op.kind == "max"
    if isinstance(op, DepthwiseConv):
        fits = (
            can_slide(op.windows) and (constants[0].type.static_shape[3] // dims.estimate(x.shape[3])).bit_count() == 1
        )
    elif isinstance(op, Conv) and not isinstance(op, ConvWithGaps):
        fits = constants[0].shape[3] == dims.hint(x.shape[3])
    else:
        return False
    return fits and all(np.isfinite(np.asarray(value.constant)).all() for value in constants) and _are_even(layer)


def _are_even(layer: Node) -> bool:
    """Whether one scale can serve all channels of the input, and one all those of the result."""
    weights, _, bias, _ = filters_of(layer)
    if weights[0].size > MOST_DEPTH:
        return False
    if isinstance(layer.op, Conv) and not scaling_for(weights.reshape(len(weights), 1, -1), F16):
        return False
    magnitudes = abs(weights).sum(axis=(1, 2), dtype=F64)
    gains = magnitudes.sum(axis=1)
    is_live = gains > _DEAD * gains.max()
    if not is_live.any():
        return False
    inputs = (magnitudes[is_live] / gains[is_live, None]).max(axis=0)
    results = gains + abs(bias)
    shares = np.concatenate([inputs, results / results.max()])
    return not ((shares > _DEAD) & (shares < _FAINT)).any()
