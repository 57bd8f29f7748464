"""Colour spaces and adjustments. The last axis holds the three channels.

Each operator compares the channels in the order that TensorFlow's does on x86-64, which decides what a NaN becomes.
"""

from __future__ import annotations

import math

from iree_core.compiler.ir import dims
from tflite_shim.importer.flex.operator import FlexOp, converts
from tflite_shim.importer.notation import Tensor, stack, where


def _channels(op: FlexOp, x: Tensor) -> list[Tensor]:
    op.require(x.rank > 0 and dims.equal(x.shape[-1], 3), "the input {} does not have 3 channels", x.type)
    return [x.at(-1, channel) for channel in range(3)]


def _hue(red: Tensor, green: Tensor, blue: Tensor, value: Tensor, chroma: Tensor) -> Tensor:
    """`value` is the largest channel, and `chroma` is by how much that exceeds the smallest."""
    if_green, if_blue = (blue - red) / chroma + 2, (red - green) / chroma + 4
    sixths = where(red.equals(value), (green - blue) / chroma, where(green.equals(value), if_green, if_blue))
    hue = where(chroma.equals(0), 0, sixths / 6)
    return where(hue < 0, hue + 1, hue)


def _shares(hue: Tensor) -> list[Tensor]:
    """Where each channel lies between the smallest, at 0 or less, and the largest, at 1 or more."""
    sixths = hue * 6
    return [abs(sixths - 3) - 1, 2 - abs(sixths - 2), 2 - abs(sixths - 4)]


def _saturation(value: Tensor, chroma: Tensor) -> Tensor:
    return where(value > 0, chroma / value, 0)


@converts("RGBToHSV", "float")
def rgb_to_hsv(op: FlexOp, x: Tensor) -> Tensor:
    red, green, blue = _channels(op, x)
    value = blue.at_least(green.at_least(red))
    chroma = value - blue.at_most(green.at_most(red))
    return stack([where(chroma > 0, _hue(red, green, blue, value, chroma), 0), _saturation(value, chroma), value], -1)


@converts("HSVToRGB", "float")
def hsv_to_rgb(op: FlexOp, x: Tensor) -> Tensor:
    hue, saturation, value = _channels(op, x)
    return stack([(1 - saturation + saturation * share.clamp(0, 1)) * value for share in _shares(hue)], -1)


@converts("AdjustHue", "float float:0")
def adjust_hue(op: FlexOp, x: Tensor, turn: Tensor) -> Tensor:
    red, green, blue = _channels(op, x)
    high, low = red.at_least(green).at_least(blue), green.at_most(red).at_most(blue)
    turned = _hue(red, green, blue, high, high - low) + turn
    channels = (
        where(share <= 0, low, where(share >= 1, high, low + share * (high - low)))
        for share in _shares(turned - turned.floor())
    )
    without_hue = high, low, x.like(math.nan)
    return stack([where(turned.is_nan(), *pair) for pair in zip(without_hue, channels, strict=True)], -1)


@converts("AdjustSaturation", "float float:0")
def adjust_saturation(op: FlexOp, x: Tensor, factor: Tensor) -> Tensor:
    red, green, blue = _channels(op, x)
    value = red.at_least(green.at_least(blue))
    chroma = value - red.at_most(green.at_most(blue))
    saturation = _saturation(value, chroma) * factor
    new_chroma = where(saturation > 0, saturation.at_most(1), 0) * value
    shares = (where(share > 0, share.at_most(1), 0) for share in _shares(_hue(red, green, blue, value, chroma)))
    return stack([value - new_chroma * (1 - share) for share in shares], -1)


@converts("AdjustContrastv2", "float float:0")
def adjust_contrast(op: FlexOp, x: Tensor, factor: Tensor) -> Tensor:
    op.require(x.rank >= 3, "the input {} is no image", x.type)
    mean = x.reduce("mean", -3, -2, keep=True)
    return (x - mean) * factor + mean
