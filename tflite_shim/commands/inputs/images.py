"""Reads a picture as a model's input."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from iree_core.dtypes import Array
from tflite_shim.commands.inputs.layout import MODES, Layout, picture_layout
from tflite_shim.commands.inputs.quantization import quantize
from tflite_shim.commands.inputs.scaling import WHITE, choose_scaling
from tflite_shim.file.metadata.records import Normalization, TensorMetadata
from tflite_shim.runtime.inspection.details import Details

_TIFF_BITS_PER_SAMPLE = 258
_WHITE_OF_16_BITS = 65535
_OVERSHOOT = 0.05  # Filters leave float pictures a little outside their range.
_NEARLY_BLACK = 1 / 16


class Picture(NamedTuple):
    """An upright picture at its own size, and how it was scaled for the model."""

    image: Image.Image
    scaling: Normalization


def read_image(
    path: Path,
    details: Details,
    metadata: TensorMetadata,
    mean: Sequence[float] | None,
    std: Sequence[float] | None,
    note: Callable[[str], None],
) -> tuple[Array, Picture]:
    """The input's value is the picture at the input's size, as (pixel - mean) / std."""
    shape, dtype = details["shape"].tolist(), np.dtype(details["dtype"])
    image, layout = _open(path, note), picture_layout(shape)
    if layout is None or dtype.kind not in "fiu":
        raise ValueError(f"{path} is a picture, but input {details['name']!r} is {dtype.name}{shape}")
    if layout.height == layout.width == 1:
        shape, layout = _at_own_size(image, details, layout)
    if image.has_transparency_data and MODES[layout.channels] != "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    scaling = choose_scaling(details, layout.channels, metadata, mean, std, note)
    stored = quantize((_pixels(image, layout) - scaling.mean) / scaling.std, details)
    batch = np.resize(stored.transpose(2, 0, 1) if layout.channels_first else stored, shape)
    return batch, Picture(image, scaling)


def _at_own_size(image: Image.Image, details: Details, layout: Layout) -> tuple[list[int], Layout]:
    """A model that takes pictures of any size stores 1 for their dynamic axes."""
    shape = details["shape"].tolist()
    axes = slice(-2, None) if layout.channels_first else slice(-3, -1)
    if details["shape_signature"][axes].tolist() != [-1, -1]:
        return shape, layout
    shape[axes] = image.height, image.width
    return shape, layout._replace(height=image.height, width=image.width)


def _pixels(image: Image.Image, layout: Layout) -> Array:
    size = layout.width, layout.height
    if image.mode != "F":
        return np.atleast_3d(np.asarray(image.convert(MODES[layout.channels]).resize(size), np.float64))
    grey = np.clip(np.asarray(image.resize(size), np.float64), 0, WHITE)
    return np.stack([grey, grey, grey, np.full_like(grey, WHITE)][: layout.channels], axis=-1)


def _open(path: Path, note: Callable[[str], None]) -> Image.Image:
    """Greys of more than 8 bits become floats from 0 to 255, since Pillow's conversions would clip them."""
    try:
        with Image.open(path) as opened:
            stated_white = _stated_white(opened)
            image = ImageOps.exif_transpose(opened)
    except UnidentifiedImageError:
        raise ValueError(f"{path} is not a .npy, .npz or .wav file, nor a picture in a known format") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ValueError(f"{path} cannot be read as a picture: {error}") from None
    if not image.mode.startswith(("I", "F")):
        return image
    greys = np.asarray(image, np.float32)
    white = stated_white or _likely_white(path, greys)
    if not stated_white:
        note(f"{path} does not say which value is white, so {white} is taken for it")
    elif 0 < greys.max() < _NEARLY_BLACK * white:
        note(f"{path} is nearly black: its brightest value is {greys.max():g} of {white}; a smaller --std brightens it")
    return Image.fromarray(greys * np.float32(WHITE / white))


def _stated_white(opened: Image.Image) -> int | None:
    if opened.mode.startswith("I;16") or (opened.mode == "I" and opened.format in ("PNG", "PPM")):
        bits: int = getattr(opened, "tag_v2", {}).get(_TIFF_BITS_PER_SAMPLE, (16,))[0]
        return (1 << bits) - 1
    return None


def _likely_white(path: Path, greys: Array) -> int:
    lowest, highest = float(greys.min()), float(greys.max())
    for white in (1, WHITE, _WHITE_OF_16_BITS):
        fills_enough = white == 1 or highest >= _NEARLY_BLACK * white
        if fills_enough and -_OVERSHOOT * white <= lowest <= highest <= (1 + _OVERSHOOT) * white:
            return white
    raise ValueError(
        f"{path} has values from {lowest:g} to {highest:g}, and does not say which are black and white; "
        "scale it from 0 to 1, or give the values as a .npy file"
    )
