"""Reads a picture as a model's input."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from iree_core.dtypes import Array
from iree_core.tuples import NamedTuple
from tflite_shim.commands.inputs.layout import MODES, WHOLE, Layout, Window, picture_layout
from tflite_shim.commands.inputs.quantization import quantize
from tflite_shim.commands.inputs.scaling import WHITE, choose_scaling
from tflite_shim.file.metadata.records import Fit, Normalization, TensorMetadata
from tflite_shim.runtime.details import Details

_TIFF_BITS_PER_SAMPLE = 258
_WHITE_OF_16_BITS = 65535
_OVERSHOOT = 0.05  # Filters leave float pictures a little outside their range.
_NEARLY_BLACK = 1 / 16
_LETTERBOX_GREY = 114


class Decoded(NamedTuple):
    """An upright picture at its own size."""

    source: Path | Image.Image
    image: Image.Image


@dataclass(eq=False)
class Picture:
    """How a picture was given to a model. A photograph is large, so its pixels are read again if asked for."""

    source: Path | Image.Image
    size: tuple[int, int]
    scaling: Normalization
    window: Window = WHOLE

    @functools.cached_property
    def image(self) -> Image.Image:
        return _opaque(decode(self.source, lambda text: None).image)


class PictureReader:
    """The value of one input for any picture: the picture at the input's size, as (pixel - mean) / std."""

    def __init__(
        self,
        details: Details,
        metadata: TensorMetadata,
        mean: Sequence[float] | None,
        std: Sequence[float] | None,
        note: Callable[[str], None],
    ) -> None:
        shape, dtype = details["shape"].tolist(), np.dtype(details["dtype"])
        layout = picture_layout(shape)
        if layout is None or dtype.kind not in "fiu":
            raise ValueError(f"that is a picture, but input {details['name']!r} is {dtype.name}{shape}")
        self._details, self._layout, self._fit = details, layout, metadata.fit
        self._scaling = choose_scaling(details, layout.channels, metadata, mean, std, note)
        self._by_level = self._stored(np.arange(WHITE + 1)[:, None]).T.copy()  # One row, or one for each channel.

    def read(self, decoded: Decoded) -> tuple[Array, Picture]:
        image = decoded.image if MODES[self._layout.channels] == "RGBA" else _opaque(decoded.image)
        shape, layout = _sized_for(image, self._details, self._layout)
        fitted, window = _fitted(
            image if image.mode == "F" else _in_mode(image, MODES[layout.channels]), layout, self._fit
        )
        pixels, axis = np.atleast_3d(np.asarray(fitted)), 0 if layout.channels_first else 2
        if fitted.mode == "F":
            grey = np.clip(pixels.astype(np.float64), 0, WHITE)
            colours = np.dstack([grey, grey, grey, np.full_like(grey, WHITE)][: layout.channels])
            stored = np.moveaxis(self._stored(colours), 2, axis)
        elif len(self._by_level) == 1:
            stored = self._by_level[0].take(np.ascontiguousarray(np.moveaxis(pixels, 2, axis)))
        else:
            stored = np.stack([levels.take(pixels[..., at]) for at, levels in enumerate(self._by_level)], axis)
        batch = stored.reshape(shape) if stored.size == math.prod(shape) else np.resize(stored, shape)
        return np.ascontiguousarray(batch), Picture(decoded.source, image.size, self._scaling, window)

    def _stored(self, pixels: Array) -> Array:
        return quantize((pixels - np.array(self._scaling.mean)) / self._scaling.std, self._details)


def _sized_for(image: Image.Image, details: Details, layout: Layout) -> tuple[list[int], Layout]:
    """A model that takes pictures of any size stores 1 for their dynamic axes."""
    shape = details["shape"].tolist()
    axes = slice(-2, None) if layout.channels_first else slice(-3, -1)
    if not layout.height == layout.width == 1 or details["shape_signature"][axes].tolist() != [-1, -1]:
        return shape, layout
    shape[axes] = image.height, image.width
    return shape, layout._replace(height=image.height, width=image.width)


def _fitted(image: Image.Image, layout: Layout, fit: Fit) -> tuple[Image.Image, Window]:
    size = layout.width, layout.height
    if fit == "stretch":
        return image if image.size == size else image.resize(size), WHOLE
    if fit == "crop":
        return ImageOps.fit(image, size, Image.Resampling.BILINEAR), WHOLE
    ratio = min(layout.width / image.width, layout.height / image.height)
    width, height = (max(round(side * ratio), 1) for side in image.size)
    left, top = (layout.width - width) // 2, (layout.height - height) // 2
    if ratio >= 1:
        image = image.resize((width, height), Image.Resampling.BILINEAR)
    else:  # Unlike `resize`, this does not smooth. Nor does OpenCV, with which such models are trained.
        mapping = image.width / width, 0, 0, 0, image.height / height, 0
        image = image.transform((width, height), Image.Transform.AFFINE, mapping, Image.Resampling.BILINEAR)
    canvas = Image.new(image.mode, size, _LETTERBOX_GREY if image.mode in "LF" else (_LETTERBOX_GREY,) * 3)
    canvas.paste(image, (left, top))
    return canvas, Window(left / size[0], top / size[1], width / size[0], height / size[1])


def _in_mode(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)


def _opaque(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))


def decode(source: Path | Image.Image, note: Callable[[str], None]) -> Decoded:
    """Greys of more than 8 bits become floats from 0 to 255, since Pillow's conversions would clip them."""
    image: Image.Image
    name = source if isinstance(source, Path) else "the picture"
    try:
        if isinstance(source, Path):
            with Image.open(source) as opened:
                stated_white, image = _stated_white(opened), opened
                opened.load()
                ImageOps.exif_transpose(image, in_place=True)
        else:
            stated_white, image = _stated_white(source), ImageOps.exif_transpose(source)
    except UnidentifiedImageError:
        raise ValueError(f"{name} is not a .npy, .npz or .wav file, nor a picture in a known format") from None
    except Exception as error:  # Pillow's decoders fail in any way.
        raise ValueError(f"{name} cannot be read as a picture: {error}") from None
    if not image.mode.startswith(("I", "F")):
        return Decoded(source, image)
    greys = np.asarray(image, np.float32)
    white = stated_white or _likely_white(name, greys)
    if not stated_white:
        note(f"{name} does not say which value is white, so {white} is taken for it")
    elif 0 < greys.max() < _NEARLY_BLACK * white:
        note(f"{name} is nearly black: its brightest value is {greys.max():g} of {white}; a smaller --std brightens it")
    return Decoded(source, Image.fromarray(greys * np.float32(WHITE / white)))


def _stated_white(opened: Image.Image) -> int | None:
    if opened.mode.startswith("I;16") or (opened.mode == "I" and opened.format in ("PNG", "PPM")):
        bits: int = getattr(opened, "tag_v2", {}).get(_TIFF_BITS_PER_SAMPLE, (16,))[0]
        return (1 << bits) - 1
    return None


def _likely_white(name: Path | str, greys: Array) -> int:
    lowest, highest = float(greys.min()), float(greys.max())
    for white in (1, WHITE, _WHITE_OF_16_BITS):
        fills_enough = white == 1 or highest >= _NEARLY_BLACK * white
        if fills_enough and -_OVERSHOOT * white <= lowest <= highest <= (1 + _OVERSHOOT) * white:
            return white
    raise ValueError(
        f"{name} has values from {lowest:g} to {highest:g}, and does not say which are black and white; "
        "scale it from 0 to 1, or give the values as a .npy file"
    )
