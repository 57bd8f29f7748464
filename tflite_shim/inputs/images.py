"""Reads a picture as a model's input."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from iree_core.vmla.types import Array
from tflite_shim.inputs.quantization import quantize
from tflite_shim.runtime.details import Details

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_HALF_RANGE = (127.5,)


def read_image(path: Path, details: Details, mean: Sequence[float] | None, std: Sequence[float] | None) -> Array:
    """The picture at the input's size, as (pixel - mean) / std.

    With neither, a float input gets -1 to 1, and an integer input the pixels themselves, less 128 for int8.
    """
    shape, dtype = tuple(details["shape"].tolist()), np.dtype(details["dtype"])
    layout = _layout(shape)
    if layout is None or dtype.kind not in "fiu":
        raise ValueError(f"{path} is a picture, but input {details['name']!r} is {dtype.name}{list(shape)}")
    height, width, channels, channels_first = layout
    pixels = _pixels(path, (width, height), _MODES[channels]).reshape(height, width, channels)
    for name, values in (("mean", mean), ("std", std)):
        if values is not None and len(values) not in (1, channels):
            raise ValueError(f"the {name} has {len(values)} values, and the input has {channels} channels")
    if std is not None and 0 in std:
        raise ValueError("the std must not be zero")
    if mean is None and std is None and dtype.kind != "f":
        stored = (pixels - 128 * (dtype == np.int8)).astype(dtype)
    else:
        offset, scale = (_HALF_RANGE, _HALF_RANGE) if mean is None and std is None else (mean or (0,), std or (1,))
        stored = quantize((pixels - np.array(offset)) / np.array(scale), details)
    return np.resize(stored.transpose(2, 0, 1) if channels_first else stored, shape)  # Repeats it across a batch.


def _layout(shape: tuple[int, ...]) -> tuple[int, int, int, bool] | None:
    """Height, width, channels, and whether the channels come first."""
    if len(shape) not in (2, 3, 4) or 0 in shape:
        return None
    if len(shape) > 2 and shape[-1] in _MODES:
        return shape[-3], shape[-2], shape[-1], False
    if len(shape) > 2 and shape[-3] in _MODES:
        return shape[-2], shape[-1], shape[-3], True
    return (shape[-2], shape[-1], 1, False) if len(shape) < 4 and shape[-2] > 1 else None


def _pixels(path: Path, size: tuple[int, int], mode: str) -> Array:
    try:
        with Image.open(path) as opened:
            image = ImageOps.exif_transpose(opened)
    except UnidentifiedImageError:
        raise ValueError(f"{path} is not a .npy, .npz or .wav file, nor a picture in a known format") from None
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"{path} cannot be read as a picture: {error}") from None
    if image.mode.startswith("I"):  # Converting 16-bit greys would clip them.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data and mode != "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert(mode).resize(size), np.float64)
