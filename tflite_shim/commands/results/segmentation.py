"""Maps that give each pixel a class."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from iree_core.dtypes import Array
from tflite_shim.commands.inputs.labels import Labels
from tflite_shim.commands.results.evidence import label_of
from tflite_shim.commands.results.maps import Map
from tflite_shim.commands.results.records import Segmentation, Share

_MOST_CLASSES_IN_A_PICTURE = 32
_MOST_CLASSES = 1 << 16
_DOUBT = 0.1
_DECIDED_SHARE = 0.8
_SUM_TOLERANCE = 0.02


def names_for(found: Map, labels: Labels, offset: int | None) -> dict[int, str] | None:
    """The names of its classes, if the labels fit."""
    if found.channels > 1:
        return labels.by_class(found.channels, offset)
    if _are_class_numbers(found.values) and (found.output.holds_indices or len(labels) > 2):
        names = labels.by_class(None, offset) or {}
        return names if offset is not None or found.values.max() <= max(names, default=0) else None
    foreground = labels.by_class(1, 1) if len(labels) == 1 else None
    return {0: "background", **foreground} if foreground else labels.by_class(2, offset)


def is_evident(found: Map) -> bool:
    """Whether the values could hardly be anything else: class numbers, a mask, or chances that add up to 1."""
    values = found.values
    if found.channels > 1:
        step = found.output.quantization[0] or 0
        tolerance = _SUM_TOLERANCE + step * np.sqrt(found.channels)
        return _are_chances(values) and bool(np.all(abs(values.sum(axis=-1) - 1) <= tolerance))
    if _are_class_numbers(values):
        return found.output.holds_indices or len(np.unique(values)) <= _MOST_CLASSES_IN_A_PICTURE
    return _are_chances(values) and bool(np.mean(np.minimum(values, 1 - values) < _DOUBT) >= _DECIDED_SHARE)


def read_segmentation(found: Map, names: Mapping[int, str]) -> Iterator[Segmentation]:
    if found.channels > 1:
        class_maps = found.values.argmax(axis=-1)
    elif _are_class_numbers(found.values) and (found.output.holds_indices or len(names) not in (1, 2)):
        class_maps = found.values[..., 0].astype(np.int64)
    else:
        class_maps = (found.values[..., 0] > _middle(found.values)).astype(np.int64)
        names = names or {0: "background", 1: "foreground"}
    for item, class_map in enumerate(class_maps):
        indices, counts = np.unique(class_map, return_counts=True)
        shares = [
            Share(index, label_of(index, names), count / class_map.size)
            for index, count in zip(indices.tolist(), counts.tolist(), strict=True)
        ]
        height, width = class_map.shape
        shares.sort(key=lambda each: -each.share)
        yield Segmentation((found.output.name,), item, width, height, shares, class_map)


def _middle(mask: Array) -> float:
    """Between background and foreground, for chances, for bytes and for logits."""
    if _are_chances(mask):
        return 0.5
    return 127.5 if _are_class_numbers(mask) else 0.0


def _are_chances(values: Array) -> bool:
    return bool(values.min() >= 0 and values.max() <= 1)


def _are_class_numbers(values: Array) -> bool:
    return bool(values.min() >= 0 and values.max() < _MOST_CLASSES and np.all(values == np.rint(values)))
