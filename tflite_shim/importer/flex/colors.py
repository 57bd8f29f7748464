"""Colour spaces and adjustments. The last axis holds the three channels."""

from __future__ import annotations

from iree_core.compiler.ir import dims
from tflite_shim.importer.flex.operator import FlexOp, converts
from tflite_shim.importer.notation import Tensor, stack, where


def _channels(op: FlexOp, x: Tensor) -> list[Tensor]:
    op.require(x.rank > 0 and dims.equal(x.shape[-1], 3), "the input {} does not have 3 channels", x.type)
    return [x.at(-1, channel) for channel in range(3)]


def _hue_and_range(red: Tensor, green: Tensor, blue: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The hue, the largest channel, and by how much that exceeds the smallest."""
    value = red.at_least(green).at_least(blue)
    chroma = value - red.at_most(green).at_most(blue)
    if_green, if_blue = (blue - red) / chroma + 2, (red - green) / chroma + 4
    sixths = where(red.equals(value), (green - blue) / chroma, where(green.equals(value), if_green, if_blue))
    hue = where(chroma > 0, sixths / 6, 0)
    return where(hue < 0, hue + 1, hue), value, chroma


def _rgb(hue: Tensor, value: Tensor, chroma: Tensor) -> Tensor:
    sixths = hue * 6
    shares = abs(sixths - 3) - 1, 2 - abs(sixths - 2), 2 - abs(sixths - 4)
    return stack([value - chroma * (1 - share.clamp(0, 1)) for share in shares], -1)


def _saturation(value: Tensor, chroma: Tensor) -> Tensor:
    return where(value > 0, chroma / value, 0)


@converts("RGBToHSV", "float")
def rgb_to_hsv(op: FlexOp, x: Tensor) -> Tensor:
    hue, value, chroma = _hue_and_range(*_channels(op, x))
    return stack([hue, _saturation(value, chroma), value], -1)


@converts("HSVToRGB", "float")
def hsv_to_rgb(op: FlexOp, x: Tensor) -> Tensor:
    hue, saturation, value = _channels(op, x)
    return _rgb(hue, value, saturation * value)


@converts("AdjustHue", "float float:0")
def adjust_hue(op: FlexOp, x: Tensor, turn: Tensor) -> Tensor:
    hue, value, chroma = _hue_and_range(*_channels(op, x))
    return _rgb(hue + turn - (hue + turn).floor(), value, chroma)


@converts("AdjustSaturation", "float float:0")
def adjust_saturation(op: FlexOp, x: Tensor, factor: Tensor) -> Tensor:
    hue, value, chroma = _hue_and_range(*_channels(op, x))
    return _rgb(hue, value, (_saturation(value, chroma) * factor).clamp(0, 1) * value)


@converts("AdjustContrastv2", "float float:0")
def adjust_contrast(op: FlexOp, x: Tensor, factor: Tensor) -> Tensor:
    op.require(x.rank >= 3, "the input {} is no image", x.type)
    mean = x.reduce("mean", -3, -2, keep=True)
    return (x - mean) * factor + mean
