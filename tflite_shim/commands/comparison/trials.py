"""One sample on both sides, and how far apart the outputs are."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from iree_core.tuples import NamedTuple
from tflite_shim.commands.comparison import metrics
from tflite_shim.commands.comparison.judging import Tolerance
from tflite_shim.commands.inputs.datasets import Sample
from tflite_shim.commands.inputs.feeding import Feed
from tflite_shim.commands.results.evidence import Output, Scene
from tflite_shim.commands.results.records import Result


class Answer(NamedTuple):
    """One side's, for one sample."""

    feed: Feed
    outputs: list[Output]
    scene: Scene
    decision: Sequence[Result] = ()


class Trial(NamedTuple):
    """The figures are by the positions of our outputs, in real values."""

    sample: Sample
    ours: Answer
    theirs: Answer
    errors: dict[int, float]
    excesses: dict[int, float]  # The errors, less the user's tolerance.
    extremes: dict[int, tuple[float, float]]  # The least and the greatest of the reference's values.
    agreement: float = 1.0

    @staticmethod
    def of(
        sample: Sample, ours: Answer, theirs: Answer, pairs: Mapping[int, int], tolerance: Tolerance | None
    ) -> Trial:
        paired = {mine: (ours.outputs[mine], theirs.outputs[other]) for mine, other in pairs.items()}
        errors = {position: _error(*pair) for position, pair in paired.items()}
        excesses = {position: _excess(*pair, tolerance) for position, pair in paired.items()} if tolerance else errors
        return Trial(sample, ours, theirs, errors, excesses, {at: _extremes(pair[1]) for at, pair in paired.items()})

    @property
    def difference(self) -> tuple[float, float]:
        return 1 - self.agreement, max(self.errors.values(), default=0)


def _error(ours: Output, theirs: Output) -> float:
    if ours.stored.dtype == theirs.stored.dtype and ours.quantization == theirs.quantization:
        return metrics.largest_gap(ours.stored, theirs.stored) * (ours.quantization[0] or 1)
    return metrics.largest_gap(ours.real, theirs.real)


def _extremes(output: Output) -> tuple[float, float]:
    if not output.is_numeric or not output.stored.size:
        return math.inf, -math.inf
    scale, zero_point = output.quantization
    lowest, highest = (
        (float(each) - (zero_point or 0)) * (scale or 1) for each in (output.stored.min(), output.stored.max())
    )
    return lowest, highest


def _excess(ours: Output, theirs: Output, tolerance: Tolerance) -> float:
    if not (ours.is_numeric and theirs.is_numeric and ours.stored.shape == theirs.stored.shape and ours.stored.size):
        return _error(ours, theirs)
    return float((metrics.gaps(ours.real, theirs.real) - tolerance.bounds(theirs.real)).max())
