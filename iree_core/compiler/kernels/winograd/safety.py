"""Decides for each result whether Winograd's algorithm is as accurate there as direct sums.

A direct sum errs in proportion to the magnitudes of its own products, `own = sum(|w| * |x|)`. The transforms instead
spread one error over a whole patch, in proportion to `spread`, the typical size of the patch's results. So a window is
safe unless its `own` is far below `spread`, for some filter.

Both are bounded without a second convolution. Let `a = v * |x|` and `b = |w| / v`, where `v` evens out the input
channels, and scale each filter's `b` to a mean square of 1. For any level, Cauchy and Schwarz give

    own >= level * sum(a) - norm(max(level - b, 0)) * norm(a)

over a window, and `spread` is at most `norm(a)` over the patch times a factor of the weights. A masked window fails
the comparison, as does one near an outlier or a value that is not finite, and is summed directly.

With 16-bit operands, a direct sum errs in proportion to `norm(a)` over its window. So then only the norms are compared.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.winograd.transforms import Transforms
from iree_core.dtypes import F32, I32, Array
from iree_core.tuples import NamedTuple

GAP = np.float32(-0.0)
"""Stands in a filter where it has no tap. Unlike a weight of zero, it does not pass a NaN on."""

MEASURES = 2  # Of each pixel: the sum of `a` over its channels, and the sum of its squares.
SLACK_PIXELS = 8  # Vectors of measures may reach this far past a line.

_LEVELS = (0.25, 0.06)  # The first suits dense inputs, and the second sparse ones.
_LEAST_OWN = 1 / 32  # As a share of `spread`. At this limit errors reach 1e-5 of `own`, and on even data 6e-7.
_USUAL_DENSITY = 0.7  # `sum(a) / norm(a)` over its highest value. Filters that fail even then are not worth trying.
_LARGEST_WEIGHT = 1e12  # With it, no transform overflows unless a square of `a` does.
_LEAST_CHANNEL_SCALE = 2.0**-60  # Likewise.
_LEAST_SQUARES = 1e-30  # Below it, squares that were flushed to zero might matter.
_LEAST_NORM = 1 / 24  # Of a window, as a share of that of its patch.
_MODERATE_SQUARES = 1e-16, 1e30  # Of a patch whose points are narrowed: theirs are then in range, or negligible.
_COARSE_BITS = 10  # A filter is coarse if whole numbers of so many bits, times one power of two, make it up.

Taps = tuple[range, range]


class Bounds(NamedTuple):
    """What the comparison needs to know of a layer's weights."""

    taps: Taps  # Those that have no gaps in any filter. Only they count towards `own`.
    channel_scales: Array  # `v`
    factors: Array  # The shortfall of the weights at each level, and then the least `own` for each unit of `norm(a)`.


def is_gap(weights: Array) -> Array:
    return np.asarray(weights.view(I32) == GAP.view(I32))


def bounds_of(weights: Array, points: int, *, has_gaps: bool) -> Bounds | None:
    """For `[channel][row][column][depth]` weights. None if they should always be summed directly."""
    taps = _taps_without_gaps(weights) if has_gaps else (range(weights.shape[1]), range(weights.shape[2]))
    magnitudes = np.abs(weights)
    peaks = magnitudes.max(axis=(1, 2, 3), keepdims=True)
    if not all(taps) or not 0 < peaks.max() < _LARGEST_WEIGHT or _has_coarse_filter(magnitudes, peaks):
        return None
    magnitudes /= np.where(peaks > 0, peaks, np.float32(1))
    magnitudes = magnitudes if peaks.all() else magnitudes[peaks.ravel() > 0]
    squares = np.einsum("chwd,chwd->cd", magnitudes, magnitudes)
    is_read = squares.any(axis=0)
    shares = (squares / squares.sum(axis=1, keepdims=True)).mean(axis=0)
    scales = np.maximum(np.sqrt(shares / shares.max()), np.float32(_LEAST_CHANNEL_SCALE))

    squares /= scales**2
    sizes = np.sqrt(squares.sum(axis=1) / (math.prod(weights.shape[1:3]) * is_read.sum()), dtype=F32)
    spread = np.sqrt(squares.max(axis=1) / points) / sizes
    magnitudes /= scales
    counted = magnitudes[:, taps[0].start : taps[0].stop, taps[1].start : taps[1].stop]
    counted = (counted if is_read.all() else counted[..., is_read]).reshape(len(sizes), -1) / sizes[:, None]
    shortfalls = [_largest_norm(np.maximum(level - counted, 0)) for level in _LEVELS]

    least_own = _LEAST_OWN * float(spread.max())
    usual_sum, usual_patch = _USUAL_DENSITY * math.sqrt(counted.shape[1]), math.sqrt(points / math.prod(map(len, taps)))
    usual_own = max(level * usual_sum - shortfall for level, shortfall in zip(_LEVELS, shortfalls, strict=True))
    return (
        Bounds(taps, scales, np.array([*shortfalls, least_own], F32)) if usual_own > least_own * usual_patch else None
    )


def _taps_without_gaps(weights: Array) -> Taps:
    gaps: Array = np.asarray(is_gap(weights).any(axis=(0, 3)))
    rows, columns = np.flatnonzero(~gaps.all(axis=1)), np.flatnonzero(~gaps.all(axis=0))
    if not len(rows) or gaps[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].any():
        return range(0), range(0)
    return range(rows[0], rows[-1] + 1), range(columns[0], columns[-1] + 1)


def _has_coarse_filter(magnitudes: Array, peaks: Array) -> bool:
    """Such filters count pixels or take differences. Models rely on their sums of whole numbers being exact."""
    steps = np.ldexp(magnitudes, _COARSE_BITS - np.frexp(peaks)[1])
    return bool(((steps == np.rint(steps)).all(axis=(1, 2, 3)) & (peaks.ravel() > 0)).any())


def _largest_norm(rows: Array) -> float:
    return math.sqrt(np.einsum("ij,ij->i", rows, rows).max())


def unsafe_windows(
    k: Builder,
    transforms: Transforms,
    taps: Taps,
    measures: Pointer,
    line_stride: Index,
    factors: Pointer,
    is_narrow: bool,
) -> list[Vector]:
    """For each line of results of the patch whose first pixel has `measures`, a flag in each of the first lanes."""
    down, across = transforms
    lines = [measures + line * line_stride for line in range(down.size)]
    whole = _total([line.load(0, MEASURES * SLACK_PIXELS, MEASURES * across.size) for line in lines])
    patch_sum, patch_squares = k.split(k.reduce(whole, operator.add, MEASURES), 1)
    least, most = _MODERATE_SQUARES if is_narrow else (_LEAST_SQUARES, math.inf)
    is_measured = (patch_sum == 0) | ((patch_squares > least) & (patch_squares < most))
    needed = patch_squares * _LEAST_NORM**2 if is_narrow else factors.load(len(_LEVELS)) * k.sqrt(patch_squares)
    least_own = k.select(is_measured, needed, math.nan)

    pixels = SLACK_PIXELS if across.outputs > SLACK_PIXELS // 2 else SLACK_PIXELS // 2
    strips = [_total([line.load(MEASURES * tap, MEASURES * pixels) for tap in taps[1]]) for line in lines]
    flags = []
    for line in range(down.outputs):
        sums, squares = k.deinterleave(_total([strips[line + tap] for tap in taps[0]]), MEASURES)
        if is_narrow:
            flags.append(~(squares >= least_own))
            continue
        norms = k.sqrt(squares)
        owns = (k.fma(norms, -factors.load(index), sums * level) for index, level in enumerate(_LEVELS))
        flags.append(~(functools.reduce(k.max, owns) >= least_own))
    return flags


def _total(values: list[Vector]) -> Vector:
    return functools.reduce(operator.add, values)


class Padding(NamedTuple):
    """One axis of an image within that of its measures, which are zero around it."""

    before: Extent
    inputs: Extent
    padded: Extent


@frozen
class MeasurePixels(Kernel):
    """The channels of its sources follow each other, and each has a scale.

    Workgroup axis 0 picks lines, and axis 1 the image.
    """

    height: Padding
    width: Padding
    depths: tuple[Extent, ...]
    lines: Extent  # Per workgroup.
    ragged: bool  # Whether the last vector of channels is partial.

    def emit(self, k: Builder) -> None:
        (top, height, lines), (left, width, pixels) = (map(k.extent, axis) for axis in (self.height, self.width))
        lanes, first = k.target.lanes(F32), k.workgroup(0) * k.extent(self.lines)
        with k.loop(first, k.min(first + k.extent(self.lines), lines)) as line:
            measures = k.binding("measures", F32) + (k.workgroup(1) * lines + line) * pixels * MEASURES
            for offset, live in k.chunks(pixels * MEASURES, lanes):
                measures.store(offset, k.constant(0, F32, lanes), live)
            with k.if_((line >= top) & (line < top + height)), k.loop(0, width, lanes // MEASURES) as pixel:
                start = (k.workgroup(1) * height + line - top) * width
                group = [start + k.min(pixel + index, width - 1) for index in range(lanes // MEASURES)]
                measures.store((left + pixel) * MEASURES, self._measure(k, group), (width - pixel) * MEASURES)

    def _measure(self, k: Builder, pixels: Sequence[Index]) -> Vector:
        lanes, scales = k.target.lanes(F32), k.binding("scales", F32)
        totals = [[k.variable(k.constant(0, F32, lanes)) for _ in range(MEASURES)] for _ in pixels]
        for index, depth in enumerate(map(k.extent, self.depths)):
            starts = [k.binding(f"source{index}", F32) + pixel * depth for pixel in pixels]
            with k.loop(0, depth, lanes) as channel:
                live = depth - channel if self.ragged else None
                scale = scales.load(channel, lanes, live)
                for start, (sums, squares) in zip(starts, totals, strict=True):
                    scaled = abs(start.load(channel, lanes, live)) * scale
                    sums.value, squares.value = sums.value + scaled, k.fma(scaled, scaled, squares.value)
            scales += depth
        return k.reduce_each([total.value for pair in totals for total in pair], operator.add)
