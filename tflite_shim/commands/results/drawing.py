"""Draws boxes and masks on a picture."""

from __future__ import annotations

import colorsys
import dataclasses
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from iree_core.dtypes import Array
from tflite_shim.commands.results.evidence import Scene, is_background
from tflite_shim.commands.results.records import Box, Classes, Detections, OutputImage, Result, Segmentation, Share

Colour = tuple[int, int, int]

_GOLDEN_TURN = 0.381966  # Hues this far apart stay distinct for any number of classes.
_MASK_OPACITY = 140
_TEXT_LINES = 32  # Of this size, on the picture's longer side.
_SMALLEST_TEXT = 10
_LONGEST_CAPTION = 30
_SMALLEST_IN_LEGEND = 0.005
_LEGEND_SHARE = 1 / 3  # Of the picture's height.


def draw(
    results: Sequence[Result], scene: Scene, *, or_input: bool = False, within: tuple[int, int] | None = None
) -> Image.Image:
    """The first item's masks and boxes on its input, or else its output picture, or else the bare input if allowed.

    The input is first shrunk to fit `within` a size, if one is given, so that the captions stay legible.
    """
    picture = _input_picture(scene)
    if picture and within:
        picture.thumbnail(within)
    first = [result for result in results if not isinstance(result, Classes) and result.item == 0]
    marks = [result for result in first if not isinstance(result, OutputImage)]
    if not marks:
        for result in first:
            if isinstance(result, OutputImage):
                return _from_pixels(result.pixels)
        if or_input and picture:
            return picture
        raise ValueError("there is nothing for --image to show: the outputs are no detections, segmentation or image")
    canvas = picture or Image.new("RGB", (marks[0].width, marks[0].height), "white")
    for result in sorted(marks, key=lambda each: isinstance(each, Detections)):
        if isinstance(result, Detections):
            _draw_boxes(canvas, result)
        else:
            _draw_mask(canvas, result)
    return canvas


def format_of(path: Path) -> str:
    if not is_picture_name(path):
        raise ValueError(f"{path} needs the ending of a picture format, such as .png or .jpg")
    return Image.registered_extensions()[path.suffix.lower()]


def is_picture_name(path: Path) -> bool:
    """Whether its ending is that of a format which can be written."""
    return Image.registered_extensions().get(path.suffix.lower()) in Image.SAVE


def save(image: Image.Image, path: Path) -> None:
    """Encodes first, so that a failure leaves an earlier file as it was."""
    encoded, name = io.BytesIO(), format_of(path)
    (image.convert("RGB") if name == "JPEG" and image.mode == "RGBA" else image).save(encoded, name)
    path.write_bytes(encoded.getvalue())


def _input_picture(scene: Scene) -> Image.Image | None:
    if scene.picture:
        return scene.picture.image.convert("RGB")
    if scene.first_item is None:
        return None
    values = np.nan_to_num(scene.first_item.astype(np.float64), posinf=0, neginf=0)
    stretched = np.interp(values, (values.min(), values.max()), (0, 255))
    return _from_pixels(stretched.astype(np.uint8)).convert("RGB")


def _from_pixels(pixels: Array) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def _draw_boxes(canvas: Image.Image, result: Detections) -> None:
    pen, size = ImageDraw.Draw(canvas), _text_size(canvas)
    scale = canvas.width / result.width
    corners = [[round(side * scale) for side in dataclasses.astuple(each.box)] for each in result.detections]
    for each, box in zip(result.detections, corners, strict=True):
        pen.rectangle(box, outline=_colour(each.index), width=max(size // 6, 2))
    taken: list[Box] = []
    for each, (left, top, *_) in zip(result.detections, corners, strict=True):
        place = left, top - _caption_height(canvas)
        taken.append(_caption(canvas, place, each.label, f"{each.score:.2f}", _colour(each.index), taken))


def _draw_mask(canvas: Image.Image, result: Segmentation) -> None:
    shown = [each for each in result.classes if not _is_backdrop(each)]
    palette = np.zeros((max(each.index for each in result.classes) + 1, 4), np.uint8)
    for each in shown:
        palette[each.index] = (*_colour(each.index), _MASK_OPACITY)
    overlay = Image.fromarray(palette[result.class_map]).resize(canvas.size, Image.Resampling.NEAREST)
    canvas.paste(overlay, mask=overlay)
    colours = np.asarray(overlay).view(np.uint32)[..., 0]
    is_border = (colours[1:, 1:] != colours[:-1, 1:]) | (colours[1:, 1:] != colours[1:, :-1])
    canvas.paste("white", (0, 0), Image.fromarray(np.pad(is_border, (1, 0))))  # A mask may have its ground's colour.
    height = _caption_height(canvas)
    legend = [each for each in shown if each.share >= _SMALLEST_IN_LEGEND]
    for line, each in enumerate(legend[: int(canvas.height * _LEGEND_SHARE / height)]):
        _caption(canvas, (0, line * height), each.label, f"{each.share:.0%}", _colour(each.index))


def _is_backdrop(share: Share) -> bool:
    return is_background(share.label) or share.label == "class 0"


def _caption(
    canvas: Image.Image, place: tuple[int, int], label: str, figure: str, colour: Colour, taken: Sequence[Box] = ()
) -> Box:
    """Writes it at `place`, or as near as the picture's edges and the places that are `taken` allow."""
    pen, font = ImageDraw.Draw(canvas), ImageFont.load_default(_text_size(canvas))
    text = f" {' '.join(label.split())[:_LONGEST_CAPTION]}: {figure} "
    width, height = round(pen.textlength(text, font)), _caption_height(canvas)
    left, top = max(min(place[0], canvas.width - width), 0), max(place[1], 0)
    for other in sorted(taken, key=lambda box: box.top):
        if left < other.right and other.left < left + width and top < other.bottom and other.top < top + height:
            top = other.bottom
    pen.rectangle((left, top, left + width - 1, top + height - 1), fill=colour)
    pen.text((left, top), text, "black", font)
    return Box(left, top, left + width, top + height)


def _text_size(canvas: Image.Image) -> int:
    return max(max(canvas.size) // _TEXT_LINES, _SMALLEST_TEXT)


def _caption_height(canvas: Image.Image) -> int:
    return _text_size(canvas) * 4 // 3


def _colour(index: int) -> Colour:
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb((index + 1) * _GOLDEN_TURN % 1, 0.7, 1))
    return red, green, blue
