"""Random operands for convolutions and matrix products in every number format."""

import math
from typing import Any, NamedTuple

import numpy as np

from tests.support.builder import Const, Feed, Out


class Format(NamedTuple):
    activations: str
    weights: str
    bias: str
    per_channel: bool = False


FORMATS = {
    "float32": Format("float32", "float32", "float32"),
    "dynamic": Format("float32", "int8", "float32", per_channel=True),
    "dynamic-per-tensor": Format("float32", "int8", "float32"),
    "dynamic-uint8": Format("float32", "uint8", "float32"),
    "dynamic-int4": Format("float32", "int4", "float32", per_channel=True),
    "dynamic-int2": Format("float32", "int2", "float32", per_channel=True),
    "int8": Format("int8", "int8", "int32", per_channel=True),
    "int8-per-tensor": Format("int8", "int8", "int32"),
    "int8x4": Format("int8", "int4", "int32", per_channel=True),
    "int8x2": Format("int8", "int2", "int32", per_channel=True),
    "uint8": Format("uint8", "uint8", "int32"),
    "int16x8": Format("int16", "int8", "int64", per_channel=True),
    "int16x8-per-tensor": Format("int16", "int8", "int64"),
    "int16x8-narrow-bias": Format("int16", "int8", "int32", per_channel=True),
    "int16x16": Format("int16", "int16", "int64"),
}
_RANGES = {"int2": (-2, 1), "int4": (-8, 7), "int8": (-128, 127), "uint8": (0, 255), "int16": (-32768, 32767)}
_ZERO_POINTS = {"int8": (-7, 5), "uint8": (119, 133), "int16": (0, 0)}  # Of the input and of the output.


class Layer(NamedTuple):
    x: Feed
    weights: Const
    bias: Const
    out: Out


def random_values(rng, shape, dtype):
    """Floats in [-1, 1], or integers over the whole range of their type."""
    if dtype == "float32":
        return rng.uniform(-1, 1, shape).astype(dtype)
    storage = dtype if hasattr(np, dtype) else "int8"
    return rng.integers(*_RANGES[dtype], shape, storage, endpoint=True)


def random_layer(rng, format_name, input_shape, weight_shape, channel_axis=0) -> Layer:
    """Operands whose results spread over about [-8, 8], so that activations clamp some and few saturate."""
    activations, weight_type, bias_type, per_channel = FORMATS[format_name]
    channels = weight_shape[channel_axis]
    gain = 8 / math.sqrt(max(math.prod(weight_shape) // max(channels, 1), 1))
    x, weights = random_values(rng, input_shape, activations), random_values(rng, weight_shape, weight_type)
    bias: Any = rng.uniform(-1, 1, channels).astype(np.float32)
    if weight_type == "float32":
        return Layer(Feed(x), Const(weights * np.float32(gain)), Const(bias), Out(activations))

    scales = (rng.uniform(0.5, 1, channels if per_channel else 1) * gain / _half_range(weight_type)).astype(np.float32)
    if weight_type == "int8":
        weights = np.maximum(weights, -127)
    if format_name == "dynamic-uint8":
        weights[weights == 128] = 0  # These bytes are signed, and LiteRT mishandles -128.
    zero_point = 121 if activations == "uint8" else 0
    stored = Const(weights, (scales, zero_point, channel_axis % len(weight_shape)), weight_type)
    if activations == "float32":
        return Layer(Feed(x), stored, Const(bias), Out(activations))

    scale, (input_zero_point, output_zero_point) = 1.03 / _half_range(activations), _ZERO_POINTS[activations]
    stored_bias = Const((bias / (scale * scales)).astype(bias_type), (np.float32(scale) * scales, 0, 0))
    return Layer(
        Feed(x, (scale, input_zero_point)), stored, stored_bias, Out(activations, (8 * scale, output_zero_point))
    )


def resized_feeds(rng, feed, *shapes):
    """One list of feeds for each shape, for a model with one input."""
    return [[random_values(rng, shape, feed.dtype.name)] for shape in shapes]


def _half_range(dtype):
    low, high = _RANGES[dtype]
    return (high - low) / 2
