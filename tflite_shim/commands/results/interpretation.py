"""Decides what each output is. One that nothing speaks for stays a tensor of values."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tflite_shim.commands.inputs.labels import Labels, own_labels
from tflite_shim.commands.inputs.layout import MODES
from tflite_shim.commands.results import classes, pictures, segmentation
from tflite_shim.commands.results.detections import read_detections
from tflite_shim.commands.results.detectors import find_detector
from tflite_shim.commands.results.evidence import LARGEST_CLASS, Output, Query, Scene
from tflite_shim.commands.results.maps import Map, as_map
from tflite_shim.commands.results.records import Result

_COARSEST_MASK = 1 / 8  # Of the input's size. Coarser maps beside other outputs are heat maps or a detector's grids.
_COARSEST_GUESS = 1 / 2
_SMALLEST_GUESS = 64
_MOST_GUESSED_CLASSES = 256


@np.errstate(all="ignore")
def interpret(outputs: Sequence[Output], scene: Scene, query: Query) -> list[Result]:
    """Raises ValueError if no output fits the user's labels, or is of the kind that they asked for."""
    if query.kind == "values":
        return []
    detector = find_detector(outputs, scene, query.threshold) if query.allows("detections") else None
    results: list[Result] = list(read_detections(detector, scene, query)) if detector else []
    rest = [output for output in outputs if output.is_numeric and output.stored.size]
    rest = [output for output in rest if not detector or output not in detector.outputs]
    readers = [_Reader(output, len(outputs) == 1, scene, query) for output in rest]
    labelled, names = _place_labels(readers, query) if query.labels and not detector else (None, None)
    for reader in sorted(readers, key=lambda each: each is not labelled):
        results += reader.read(names if reader is labelled else reader.own_names())
    if query.kind and not results:
        raise ValueError(f"no output can be read as {query.kind}: the shapes are {_shapes(outputs)}")
    return results


def _place_labels(readers: Sequence[_Reader], query: Query) -> tuple[_Reader, dict[int, str]]:
    labels = query.labels
    assert labels is not None

    def misfit(reader: _Reader) -> tuple[bool, int, bool]:
        count = reader.class_count
        return count is None, abs((count or 0) - len(labels)), not reader.output.metadata.labels

    for reader in sorted(readers, key=misfit):
        if (names := reader.names(labels)) is not None:
            return reader, names
    if counts := dict.fromkeys(str(reader.class_count) for reader in readers if reader.class_count):
        raise ValueError(
            f"there are {len(labels)} labels, but the outputs have {' and '.join(counts)} classes; "
            "--label-offset says which class the first label names (1 if the file lacks a background class)"
        )
    shapes = _shapes(reader.output for reader in readers)
    raise ValueError(f"the {len(labels)} labels fit no output as classes, detections or a segmentation: {shapes}")


@dataclass(eq=False)
class _Reader:
    output: Output
    is_alone: bool
    scene: Scene
    query: Query

    @functools.cached_property
    def map(self) -> Map | None:
        if self.query.kind == "classes":
            return None
        is_declared = self.output.metadata.content == "image" or self.query.kind in ("segmentation", "image")
        return as_map(self.output, self.scene, is_declared)

    @functools.cached_property
    def class_count(self) -> int | None:
        """The number of classes that it would score, if its form allows that."""
        if self.map:
            return self.map.channels if self._may_be_segmentation(self.map) and self.map.channels > 1 else None
        output = self.output
        if not self.query.allows("classes") or not output.stored.ndim or output.stored.dtype.kind == "b":
            return None
        if output.holds_indices or output.metadata.content == "boxes" or output.metadata.labels_name_values:
            return None
        count = classes.class_count(output)
        # Many rows for one picture, beside other outputs, are a detector's anchors or a body's joints.
        return count if self._has_a_row_for_each_item(count) or self.is_alone else None

    def names(self, labels: Labels) -> dict[int, str] | None:
        """The names of its classes, if the labels fit."""
        offset = self.query.label_offset
        if self.map:
            return segmentation.names_for(self.map, labels, offset) if self._may_be_segmentation(self.map) else None
        if self.class_count is None:
            return labels.by_class(None, offset) if self._names_classes() else None
        if self.class_count == 1 and len(labels) == 2 and self._has_a_row_for_each_item(1):
            return labels.by_class(2, offset)
        if len(labels) == self.class_count or self._has_a_row_for_each_item(self.class_count):
            return labels.by_class(self.class_count, offset)
        return None

    def own_names(self) -> dict[int, str] | None:
        labels = self.output.metadata.labels
        names = self.names(own_labels(labels)) if labels else None
        if labels and names is None and not self.query.kind:
            self.query.note(f"the model's {len(labels)} labels do not fit its output {_shapes([self.output])}")
        return names

    def read(self, names: Mapping[int, str] | None) -> Iterable[Result]:
        if self.map:
            return self._read_map(self.map, names)
        if self.class_count and (names is not None or self.query.kind == "classes"):
            return [classes.read_scores(self.output, names or {}, self.query)]
        return [] if names is None else [classes.read_class_numbers(self.output, names)]

    def _read_map(self, found: Map, names: Mapping[int, str] | None) -> Iterable[Result]:
        query = self.query
        if np.isnan(found.values).any():
            query.note(f"output {self.output.name!r} holds NaN, so it is shown as values")
            return []
        kind = query.kind or ("segmentation" if names is not None else self._kind_of(found))
        if kind == "segmentation" and self._may_be_segmentation(found):
            return segmentation.read_segmentation(found, names or {})
        if kind == "image" and found.channels in MODES:
            return pictures.read_picture(found, self.scene, query)
        return []

    def _kind_of(self, found: Map) -> str | None:
        """Of a map without labels."""
        stated = self.output.metadata
        may_be_pixels = found.channels in MODES and not self.output.holds_indices
        if stated.content == "image" and may_be_pixels and not stated.labels:
            return "image"
        if stated.content in ("boxes", "audio") or not (self.scene.picture or self.query.wants_picture):
            return None
        guess = self._guess(found)
        if guess:
            what = "an image" if guess == "image" else "a segmentation"
            self.query.note(f"output {self.output.name!r} looks like {what}; --as says otherwise")
        return guess

    def _guess(self, found: Map) -> str | None:
        scale, layout = found.scale or 0, self.scene.layout
        sees_colour = layout is not None and layout.channels > 1
        # A grey page with its noise removed is as black and white as a mask is.
        may_be_mask = sees_colour or found.channels > 1 or self.output.holds_indices
        if scale and may_be_mask and self._may_be_segmentation(found) and segmentation.is_evident(found):
            return "segmentation"
        is_detailed = scale >= _COARSEST_GUESS
        if not (self.query.wants_picture or (self.is_alone and is_detailed)):
            return None
        if found.channels == 1 or (found.channels in MODES and pictures.has_picture_range(found, self.scene)):
            return "image"
        is_large = min(found.values.shape[1:3]) >= _SMALLEST_GUESS
        may_be_logits = found.channels <= _MOST_GUESSED_CLASSES and found.values.min() < 0
        if self.is_alone and is_detailed and is_large and sees_colour and may_be_logits:
            return "segmentation"
        return "image" if self.query.wants_picture and found.channels in MODES else None

    def _may_be_segmentation(self, found: Map) -> bool:
        is_fine = self.is_alone or found.scale is None or found.scale >= _COARSEST_MASK
        return self.query.allows("segmentation") and is_fine

    def _has_a_row_for_each_item(self, columns: int) -> bool:
        """Sounds and texts may have a row for each moment too."""
        is_of_a_picture = self.scene.layout is not None and self.query.kind != "classes"
        return not is_of_a_picture or self.output.stored.size <= columns * self.scene.batch

    def _names_classes(self) -> bool:
        output = self.output
        is_one_each = output.holds_indices and output.stored.size == self.scene.batch
        is_declared = output.metadata.labels_name_values and bool(np.all(abs(output.real) < LARGEST_CLASS))
        return self.query.allows("classes") and (is_one_each or is_declared)


def _shapes(outputs: Iterable[Output]) -> str:
    return ", ".join(dict.fromkeys(str(list(output.stored.shape)) for output in outputs))
