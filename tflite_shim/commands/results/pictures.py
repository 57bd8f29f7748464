"""Maps that are pictures."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from iree_core.dtypes import Array
from tflite_shim.commands.inputs.quantization import is_quantized
from tflite_shim.commands.inputs.scaling import AROUND_ZERO, PIXELS, WHITE, ZERO_TO_ONE, onto, range_text
from tflite_shim.commands.results.evidence import Query, Scene
from tflite_shim.commands.results.maps import Map
from tflite_shim.commands.results.records import OutputImage
from tflite_shim.file.metadata.records import Normalization

_OVERSHOOT = 0.15
_STRAY_SHARE = 0.02
_VISIBLE = 2
_LEAST_CONTRAST = 0.25  # Of the input's.
_THUMBNAIL = (64, 64)


def has_picture_range(found: Map, scene: Scene) -> bool:
    return bool(_stated_scalings(found) or _likely_scalings(found, scene))


def read_picture(found: Map, scene: Scene, query: Query) -> Iterator[OutputImage]:
    name, stated = found.output.name, found.output.metadata
    scaling = next(iter(_stated_scalings(found)), None)
    if scaling is None and (stated.normalization or stated.value_range):
        values = f"goes from {found.values.min():.3g} to {found.values.max():.3g}"
        advice = ". It may be wrong about the input too: --mean 0 --std 1 gives plain pixels"
        advice = advice if scene.picture and scene.picture.scaling != PIXELS else ""
        query.note(f"output {name!r} {values}, which is not what the model's metadata says{advice}")
    if scaling is None:
        scaling = next(iter(_likely_scalings(found, scene)), None) or _stretching(found.values)
        if query.wants_picture:
            query.note(f"the scaling of output {name!r} is a guess: {range_text(scaling)}")
    pixels = np.rint(np.clip(np.nan_to_num(_levels(found.values, scaling)), 0, WHITE)).astype(np.uint8)
    for item, picture in enumerate(pixels):
        height, width, channels = picture.shape
        yield OutputImage((found.output.name,), item, width, height, channels, picture)


def _stated_scalings(found: Map) -> list[Normalization]:
    """Those of the metadata and the type that the values bear out."""
    output, stated = found.output, []
    if normalization := output.metadata.normalization:
        # On an output, (value - mean) / std gives the pixels. Some writers copy the input's numbers instead.
        stds = 1 / np.array(normalization.std)
        if len(normalization.mean) == len(stds) or 1 in (len(normalization.mean), len(stds)):
            stated += [Normalization(tuple(-stds * normalization.mean), tuple(stds)), normalization]
    if output.metadata.value_range:
        stated.append(onto(*output.metadata.value_range))
    stated = [scaling for scaling in stated if _fits(found, scaling)]
    if output.stored.dtype == np.uint8 and not is_quantized(output.details):
        stated.append(PIXELS)
    return stated


def _likely_scalings(found: Map, scene: Scene) -> list[Normalization]:
    """Those that fit, and keep some of the input's contrast. The first keeps its brightness best."""
    lowest, highest = np.quantile(found.values, [_STRAY_SHARE, 1])
    usual = [ZERO_TO_ONE]
    usual += [PIXELS] if lowest >= -_OVERSHOOT * highest else []  # Logits are as often below zero as above it.
    usual += [AROUND_ZERO] if found.values.min() < 0 else []
    if scene.picture is None:
        return [scaling for scaling in usual if _fits(found, scaling)]
    source = np.asarray(scene.picture.image.resize(_THUMBNAIL).convert("RGB"))
    fitting = [scaling for scaling in (scene.picture.scaling, *usual) if _fits(found, scaling)]
    least_contrast = _LEAST_CONTRAST * _contrast(source)
    clear = [scaling for scaling in fitting if _contrast(_levels(found.values, scaling)) >= least_contrast]
    return sorted(clear, key=lambda scaling: abs(np.mean(_levels(found.values, scaling)) - source.mean()))


def _contrast(levels: Array) -> float:
    return float(levels.reshape(-1, levels.shape[-1]).std(axis=0).mean())


def _fits(found: Map, scaling: Normalization) -> bool:
    """Whether nearly all values lie between black and white, and are not all next to zero."""
    if not {len(scaling.mean), len(scaling.std)} <= {1, found.channels}:
        return False
    levels = _levels(found.values, scaling)
    inside = np.mean((levels >= -_OVERSHOOT * WHITE) & (levels <= (1 + _OVERSHOOT) * WHITE))
    is_visible = np.max(abs(found.values * scaling.std)) >= _VISIBLE or not found.values.any()
    return bool(inside >= 1 - _STRAY_SHARE and is_visible)


def _stretching(values: Array) -> Normalization:
    """Each channel's own range, but for a few strays."""
    finite = np.nan_to_num(values.reshape(-1, values.shape[-1]), posinf=0, neginf=0)
    ends = np.quantile(finite, [_STRAY_SHARE / 2, 1 - _STRAY_SHARE / 2], axis=0).T.tolist()
    channels = [onto(black, white) if white > black else PIXELS for black, white in ends]
    return Normalization(tuple(each.mean[0] for each in channels), tuple(each.std[0] for each in channels))


def _levels(values: Array, scaling: Normalization) -> Array:
    return np.asarray(values * scaling.std + scaling.mean)
