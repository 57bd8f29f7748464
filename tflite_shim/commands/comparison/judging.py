"""Decides whether one output matches.

TFLite's kernel sets disagree with each other, by many steps on deep quantised models. An output passes if it is as
near to one of them as twice their largest distance from each other, or within what rounding explains.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from iree_core.dtypes import Array
from iree_core.tuples import NamedTuple
from tflite_shim.commands.comparison import metrics
from tflite_shim.commands.comparison.metrics import Distance
from tflite_shim.commands.comparison.report import Basis, OutputReport
from tflite_shim.commands.inputs.quantization import dequantize, is_quantized
from tflite_shim.file.records import Subgraph
from tflite_shim.runtime.details import Details

HALF_SHARE = 0.01
"""What half precision may cost: of a float output's largest magnitude, or of the indices or decisions that flip."""

_SPREAD_FACTOR = 2
# A model that amplifies the rounding of float32 does the same to that of 16 bits, up to so many times `HALF_SHARE`.
_HALF_SPREAD_FACTOR, _MOST_HALF_SHARES = 256, 5


class Tolerance(NamedTuple):
    """A user's own bound on each element, in real values: atol + rtol * |TFLite's|."""

    atol: float
    rtol: float

    def bounds(self, theirs: Array) -> Array:
        return np.asarray(self.atol + self.rtol * metrics.magnitudes(theirs))


class Values(NamedTuple):
    """One invoke's value of an output: ours, and that of each kernel set."""

    ours: Array
    theirs: Mapping[str, Array]


class Judge:
    """Knows what one output may differ by, from all of TFLite's values for it. Distances are in stored units.

    `step` is that of the integers which a float output is made from, or zero.
    """

    def __init__(
        self,
        details: Details,
        step: float,
        invokes: Sequence[Values],
        tolerance: Tolerance | None,
        *,
        is_half: bool = False,
    ) -> None:
        self._details, self._tolerance = details, tolerance
        self._unit = details["quantization"][0] if is_quantized(details) else 1.0
        self._step = 1.0 if is_quantized(details) else step
        pairs = (pair for values in invokes for pair in itertools.combinations(values.theirs.values(), 2))
        spreads = [found for found in itertools.starmap(metrics.distance, pairs) if math.isfinite(found.largest)]
        self._spread = Distance(*np.max([Distance(0.0, 0.0), *spreads], axis=0).tolist())
        self._floor = max(
            metrics.rounding_floor(value, self._step) for values in invokes for value in values.theirs.values()
        )
        half = _half_floor(invokes) if is_half else 0.0
        least = max(self._floor, half, min(_HALF_SPREAD_FACTOR * self._spread.largest, _MOST_HALF_SHARES * half))
        self._allowed = Distance(*(max(least, _SPREAD_FACTOR * spread) for spread in self._spread))
        self._is_half = is_half

    def report(
        self,
        name: str,
        signature: str | None,
        shapes: tuple[tuple[int, ...], ...],
        invokes: Sequence[Values],
        value_range: float | None = None,
    ) -> OutputReport:
        """`value_range` is that of all samples, if there were more than these."""
        nearest = [min(values.theirs, key=lambda key: self._miss(values, key)) for values in invokes]
        values, kernel_set = max(zip(invokes, nearest, strict=True), key=lambda pair: self._miss(*pair))
        ours, theirs = values.ours, values.theirs[kernel_set]
        error = metrics.distance(ours, theirs)
        default_error = max(metrics.largest_gap(each.ours, next(iter(each.theirs.values()))) for each in invokes)
        cosine = top_k = None
        if metrics.is_numeric_pair(ours, theirs) and (ours.dtype.kind in "fc" or self._step):
            real = self._real(ours), self._real(theirs)
            cosine, top_k = metrics.cosine(*real), metrics.top_k_agreement(*real)
        allowed = self._allowed.largest * self._unit if self._tolerance is None else self._bounds(theirs).max(initial=0)
        return OutputReport(
            name=name,
            signature=signature,
            input_shapes=shapes,
            shape=ours.shape,
            dtype="string" if ours.dtype.kind in "SO" else ours.dtype.name,
            kernel_set=kernel_set,
            max_error=error.largest * self._unit,
            rms_error=error.rms * self._unit,
            steps=error.largest / self._step if self._step else None,
            cosine=cosine,
            top_k_agreement=top_k,
            spread=self._spread.largest * self._unit,
            allowed=float(allowed),
            passed=not self._miss(values, kernel_set)[0],
            default_error=default_error * self._unit,
            value_range=value_range or metrics.value_range(self._real(theirs)),
            basis=self._basis(default_error),
            weak=self._tolerance is None and default_error > 0 and self._is_weak(theirs),
        )

    def _basis(self, error: float) -> Basis:
        if self._tolerance or error <= self._floor:
            return "tolerance" if self._tolerance else "rounding"
        return "precision" if self._is_half and error > self._spread.largest else "spread"

    def _miss(self, values: Values, kernel_set: str) -> tuple[bool, float]:
        """Whether we are too far from that kernel set, and how far."""
        theirs = values.theirs[kernel_set]
        if self._tolerance is not None:
            gaps = metrics.gaps(values.ours, theirs) * self._unit
            return bool(np.any(gaps > self._bounds(theirs))), float(gaps.max(initial=0))
        error = metrics.distance(values.ours, theirs)
        if self._is_half and theirs.dtype.kind in "iub" and not self._step and math.isfinite(error.largest):
            return bool(np.count_nonzero(values.ours != theirs) > HALF_SHARE * theirs.size), error.largest
        return error.largest > self._allowed.largest or error.rms > self._allowed.rms, error.largest

    def _bounds(self, theirs: Array) -> Array:
        return (self._tolerance or Tolerance(0, 0)).bounds(self._real(theirs))

    def _real(self, stored: Array) -> Array:
        return dequantize(stored, self._details) if stored.dtype.kind in "iuf" else stored

    def _is_weak(self, theirs: Array) -> bool:
        """Whether a constant would pass as well."""
        if not self._spread.largest or theirs.dtype.kind not in "iuf" or not theirs.size:
            return False
        constant = np.full_like(theirs, np.median(theirs) if theirs.size > 1 else 0)
        error = metrics.distance(constant, theirs)
        return error.largest <= _SPREAD_FACTOR * self._spread.largest and error.rms <= _SPREAD_FACTOR * self._spread.rms


def _half_floor(invokes: Sequence[Values]) -> float:
    floats = (value for values in invokes for value in values.theirs.values() if value.dtype.kind in "fc")
    return HALF_SHARE * max((float(metrics.magnitudes(value).max(initial=0)) for value in floats), default=0)


def dequantization_step(graph: Subgraph | None, index: int) -> float:
    """The scale of the integers that a float tensor is made from, or zero."""
    if graph is None:
        return 0.0
    for operator in graph.operators:
        if operator.name == "DEQUANTIZE" and index in operator.outputs and operator.inputs:
            quantization = graph.tensors[operator.inputs[0]].quantization
            return float(quantization.scales.max(initial=0)) if quantization else 0.0
    return 0.0
