"""Where an input has the rows, columns and channels of a picture."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.tuples import NamedTuple

MODES = {1: "L", 3: "RGB", 4: "RGBA"}
"""Pillow's name for each number of channels."""


class Layout(NamedTuple):
    height: int
    width: int
    channels: int
    channels_first: bool


class Window(NamedTuple):
    """The part of an input that a picture fills, in shares of the input's width and height."""

    left: float
    top: float
    width: float
    height: float


WHOLE = Window(0, 0, 1, 1)


def picture_layout(shape: Sequence[int]) -> Layout | None:
    if len(shape) not in (2, 3, 4) or 0 in shape:
        return None
    if len(shape) > 2 and shape[-1] in MODES and list(shape[-3:]) != [3, 1, 1]:
        return Layout(shape[-3], shape[-2], shape[-1], False)
    if len(shape) > 2 and shape[-3] in MODES:
        return Layout(shape[-2], shape[-1], shape[-3], True)
    return Layout(shape[-2], shape[-1], 1, False) if len(shape) < 4 and shape[-2] > 1 else None
