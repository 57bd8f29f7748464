"""Chooses how a picture's 0 to 255 become an input's values."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from iree_core.dtypes import Array
from tflite_shim.commands.inputs.quantization import dequantize, is_quantized
from tflite_shim.file.metadata.records import Normalization, TensorMetadata
from tflite_shim.runtime.details import Details

WHITE = 255
PIXELS = Normalization((0.0,), (1.0,))
ZERO_TO_ONE = Normalization((0.0,), (255.0,))
AROUND_ZERO = Normalization((127.5,), (127.5,))

_CLIPPED_SHARE = 0.25  # Calibration may cut off rare values; to lose more, the scaling must be wrong.
_FEWEST_STEPS = 32
_NEARLY_PIXELS = 2.5
_BLACK_AND_WHITE = np.array([[0], [WHITE]])


def choose_scaling(
    details: Details,
    channels: int,
    metadata: TensorMetadata,
    mean: Sequence[float] | None,
    std: Sequence[float] | None,
    note: Callable[[str], None],
) -> Normalization:
    """The flags', else the metadata's, else the usual one for the input's type."""
    name, stated = details["name"], metadata.normalization
    if mean is not None or std is not None:
        given = Normalization(tuple(mean or PIXELS.mean), tuple(std or PIXELS.std))
        if problem := _problem(given, channels):
            raise ValueError(problem)
        if stated and None in (mean, std) and given != stated:
            note(f"input {name!r} gets {given}, since either flag replaces the model's own {stated}")
        return given
    if stated and (problem := _problem(stated, channels)):
        note(f"ignoring the normalisation of input {name!r} in the model's metadata: {problem}")
    elif stated and _holds(details, stated):
        # Most often it is there to cancel the quantisation, and would only add rounding errors to the pixels.
        plain = onto(*real_range(details)) if np.dtype(details["dtype"]).itemsize == 1 else stated
        return plain if _is_near(plain, stated) else stated
    elif not stated and metadata.value_range and np.dtype(details["dtype"]).kind == "f":
        return onto(*metadata.value_range)
    usual, is_certain = _usual_scaling(details)
    if not is_certain:
        note(f"the scaling of input {name!r} is a guess: {range_text(usual)}; --mean and --std set another")
    return usual


def onto(black: float, white: float) -> Normalization:
    std = WHITE / (white - black)
    return Normalization((-black * std,), (std,))


def range_text(scaling: Normalization) -> str:
    black, white = _ends(scaling)
    return f"black is {black + 0:.4g} and white is {white:.4g}"


def _problem(scaling: Normalization, channels: int) -> str | None:
    for name, values in zip(("mean", "std"), scaling, strict=True):
        if len(values) not in (1, channels):
            return f"the {name} has {len(values)} values, and the input has {channels} channels"
    return "the std must not be zero" if 0 in scaling.std else None


def _holds(details: Details, scaling: Normalization) -> bool:
    """Integer models often carry the normalisation of their float originals, though they take plain pixels."""
    if np.dtype(details["dtype"]).kind == "f":
        return True
    black, white = _ends(scaling)
    lowest, highest = real_range(details)
    kept = min(white, highest) - max(black, lowest)
    step = details["quantization"][0] if is_quantized(details) else 1
    return bool(kept >= (1 - _CLIPPED_SHARE) * (white - black) and kept >= _FEWEST_STEPS * step)


def _usual_scaling(details: Details) -> tuple[Normalization, bool]:
    """Also whether the type leaves no real doubt."""
    dtype = np.dtype(details["dtype"])
    if dtype.kind == "f":
        return AROUND_ZERO, False
    if dtype.itemsize > 1:
        return PIXELS if _holds(details, PIXELS) else AROUND_ZERO, False
    whole_range = onto(*real_range(details))
    return whole_range, any(_is_near(whole_range, familiar) for familiar in (PIXELS, ZERO_TO_ONE, AROUND_ZERO))


def _is_near(scaling: Normalization, other: Normalization) -> bool:
    levels = _black_and_white(scaling) * other.std + other.mean
    return bool(np.allclose(levels, _BLACK_AND_WHITE, atol=_NEARLY_PIXELS))


def real_range(details: Details) -> tuple[float, float]:
    limits = np.iinfo(details["dtype"])
    lowest, highest = dequantize(np.array([limits.min, limits.max]), details).tolist()
    return lowest, highest


def _ends(scaling: Normalization) -> tuple[float, float]:
    ends = _black_and_white(scaling)
    return float(ends.min()), float(ends.max())


def _black_and_white(scaling: Normalization) -> Array:
    """The values of each, by channel."""
    return np.asarray((_BLACK_AND_WHITE - scaling.mean) / scaling.std)
