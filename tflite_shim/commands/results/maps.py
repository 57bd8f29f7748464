"""Outputs that have a value, or several, for each place in a picture."""

from __future__ import annotations

from iree_core.dtypes import Array
from iree_core.tuples import NamedTuple
from tflite_shim.commands.inputs.layout import WHOLE, Layout
from tflite_shim.commands.results.evidence import Output, Scene

_ASPECT_TOLERANCE = 0.1


class Map(NamedTuple):
    """`values` are real, by item, row, column and channel. `scale` is its height over the input's, if they match."""

    output: Output
    values: Array
    scale: float | None

    @property
    def channels(self) -> int:
        return int(self.values.shape[-1])


def as_map(output: Output, scene: Scene, is_declared: bool) -> Map | None:
    """Four axes suffice. Fewer could be a table, so they must have the input's proportions, unless `is_declared`."""
    if not output.is_numeric or not output.stored.size or output.stored.ndim not in (2, 3, 4):
        return None
    readings = [values for values in _readings(output.real, scene) if min(values.shape[1:3]) > 1]
    for values in readings:
        if scene.layout and _has_proportions(values, scene.layout):
            return Map(output, _without_bars(values, scene), values.shape[1] / scene.layout.height)
    if readings and (is_declared or (output.stored.ndim == 4 and min(output.stored.shape[1:3]) > 1)):
        return Map(output, min(readings, key=lambda values: values.shape[-1]) if is_declared else readings[0], None)
    return None


def _readings(real: Array, scene: Scene) -> list[Array]:
    """The likeliest first."""
    if real.ndim == 2:
        return [real[None, ..., None]]
    if real.ndim == 3 and len(real) == scene.batch:
        return [real[..., None]]
    batched = real if real.ndim == 4 else real[None]
    readings = [batched, batched.transpose(0, 2, 3, 1)]
    return readings[::-1] if scene.layout and scene.layout.channels_first else readings


def _without_bars(values: Array, scene: Scene) -> Array:
    """Those of a letterbox are no part of the picture."""
    window, (_, height, width, _) = scene.picture.window if scene.picture else WHOLE, values.shape
    left, top = int(window.left * width), int(window.top * height)
    return values[:, top : height - top, left : width - left]


def _has_proportions(values: Array, layout: Layout) -> bool:
    _, height, width, _ = values.shape
    expected_width = height * layout.width / layout.height
    return bool(abs(width - expected_width) <= max(1, _ASPECT_TOLERANCE * expected_width))
