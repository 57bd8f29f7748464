"""What a model decides about a sample, and how far two decisions agree."""

from __future__ import annotations

import dataclasses
import statistics
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from iree_core.dtypes import Array
from tflite_shim.commands.inputs.labels import Labels
from tflite_shim.commands.results import boxes
from tflite_shim.commands.results.classes import class_count
from tflite_shim.commands.results.evidence import Output, Query, Scene, label_of
from tflite_shim.commands.results.interpretation import interpret
from tflite_shim.commands.results.records import Classes, Detections, Result, Segmentation

_KINDS = ("detections", "segmentation", "classes")
_SAME_BOX_OVERLAP = 0.5
_ROUND_WIDTH = 64
_GIVERS_OF_CHANCES = ("SOFTMAX", "LOG_SOFTMAX")


class Decider:
    """Reads every sample's outputs as it read the first one's. `kind` is None if they are no decisions."""

    def __init__(self, outputs: Sequence[Output], scene: Scene, query: Query, *, has_truth: bool) -> None:
        found = interpret(outputs, scene, query)
        if query.kind is None and not any(result.kind in _KINDS for result in found):
            found, query = _unlabelled_classes(outputs, scene, query, has_truth)
        self.kind = next((kind for kind in _KINDS for result in found if result.kind == kind), None)
        found = [result for result in found if result.kind == self.kind]
        self._outputs = {name for result in found for name in result.outputs}
        self._query = dataclasses.replace(query, kind=self.kind, top=1 if self.kind == "classes" else None)
        self.names: Mapping[int, str] = {}
        self.class_count: int | None = None
        if found and isinstance(found[0], Classes | Detections):
            self.names = {index: name for index, name in found[0].names.items() if name != label_of(index, {})}
            scores = next(output for output in outputs if output.name == found[0].outputs[0])
            if self.kind == "classes" and not scores.holds_indices and not scores.metadata.labels_name_values:
                self.class_count = max(class_count(scores), 2)

    def decide(self, outputs: Sequence[Output], scene: Scene) -> list[Result]:
        """Nothing if the outputs cannot be read so, as when they are NaN."""
        try:
            return (
                interpret([each for each in outputs if each.name in self._outputs], scene, self._query)
                if self.kind
                else []
            )
        except ValueError:
            return []


def _unlabelled_classes(
    outputs: Sequence[Output], scene: Scene, query: Query, has_truth: bool
) -> tuple[list[Result], Query]:
    """Scores need no labels to have a top class. An embedding or a regression has none."""
    vectors = [
        each for each in outputs if each.stored.dtype.kind in "fiu" and each.stored.ndim > 0 and each.stored.size
    ]
    vectors = [each for each in vectors if scene.layout is None or each.stored.size == class_count(each) * scene.batch]
    chosen = [each for each in vectors if each.maker in _GIVERS_OF_CHANCES and class_count(each) > 1]
    if len(outputs) == len(vectors) == 1 and not chosen:
        (only,) = vectors
        if only.holds_indices and only.stored.size == scene.batch:
            query = dataclasses.replace(query, labels=Labels([label_of(0, {})]))
        elif class_count(only) == 1 and (has_truth or only.maker == "LOGISTIC"):
            query.note(
                f"output {only.name!r} is taken to decide between two classes; --as values says that it does not"
            )
            query = dataclasses.replace(query, labels=Labels([label_of(0, {}), label_of(1, {})]))
        elif only.stored.size == class_count(only) * scene.batch > scene.batch and (
            has_truth or not _is_embedding(only)
        ):
            query.note(f"output {only.name!r} is taken for the scores of classes; --as values says that it is not")
        else:
            return [], query
        chosen = [only]
    query = dataclasses.replace(query, kind="classes")
    try:
        return interpret(chosen, scene, query), query
    except ValueError:
        return [], query


def _is_embedding(output: Output) -> bool:
    """Designers choose round widths for features, and the number of classes is seldom one."""
    return output.maker == "L2_NORMALIZATION" or class_count(output) % _ROUND_WIDTH == 0


def agreement(ours: Sequence[Result], theirs: Sequence[Result]) -> float:
    """From 0 to 1: the share of rows with the same top class, of boxes that have a partner, or of equal pixels."""
    if len(ours) != len(theirs):
        return 0.0
    shares = [_COMPARISONS[type(first)](first, second) for first, second in zip(ours, theirs, strict=True)]
    return sum(shares) / len(shares) if shares else 1.0


def top_class(decision: Sequence[Result]) -> int | None:
    """The class that is held against the truth: that of most rows, or of the best box."""
    match decision:
        case [Classes(rows=rows), *_] if any(rows):
            return statistics.mode(row[0].index for row in rows if row)
        case [Detections(detections=[best, *_]), *_]:
            return best.index
    return None


def _same_classes(ours: Classes, theirs: Classes) -> float:
    mine, others = ([[choice.index for choice in row] for row in each.rows] for each in (ours, theirs))
    return sum(a == b for a, b in zip(mine, others, strict=False)) / max(len(mine), len(others), 1)


def _same_boxes(ours: Detections, theirs: Detections) -> float:
    """Each box takes the partner of its class that it overlaps most, the closest pairs first."""
    if not ours.detections or not theirs.detections:
        return float(ours.detections == theirs.detections)
    (mine, my_classes), (others, other_classes) = _shares(ours), _shares(theirs)
    overlaps = boxes.overlaps(mine[:, None], others) * (my_classes[:, None] == other_classes)
    pairs = 0
    while overlaps.max() >= _SAME_BOX_OVERLAP:
        row, column = np.unravel_index(overlaps.argmax(), overlaps.shape)
        overlaps[row] = overlaps[:, column] = 0
        pairs += 1
    return 2 * pairs / (len(mine) + len(others))


def _shares(found: Detections) -> tuple[Array, Array]:
    corners = np.array([list(vars(each.box).values()) for each in found.detections]) / ((found.width, found.height) * 2)
    return corners, np.array([each.index for each in found.detections])


def _same_pixels(ours: Segmentation, theirs: Segmentation) -> float:
    other = theirs.class_map
    if other.shape != ours.class_map.shape:
        rows, columns = (
            np.arange(mine) * its // mine for mine, its in zip(ours.class_map.shape, other.shape, strict=True)
        )
        other = other[rows][:, columns]
    return float(np.mean(ours.class_map == other))


_COMPARISONS: dict[type, Callable[..., float]] = {
    Classes: _same_classes,
    Detections: _same_boxes,
    Segmentation: _same_pixels,
}
