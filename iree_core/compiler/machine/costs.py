"""What work costs on each family of CPUs, and the one rule that shares it among workgroups.

Nothing here affects results, rounding aside. `tools/simulate_cores.py` shows how well the rule does.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import replace
from functools import lru_cache

from iree_core.compiler.frozen import frozen_with_keywords
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.machine.target import Target
from iree_core.dtypes import F32
from iree_core.tuples import NamedTuple

MOST_WORKGROUPS = 64
"""Unless their size is limited. With four for each of 16 cores, more would gain little."""

# A step of a tile, in issue slots of one full multiply-add.
LATENCY = 6  # The least: each sum waits for its last addition, three to four cycles on two pipes.
LOAD = 0.15  # Loads have ports of their own, so they mostly cost their place in the front end.

LEAST_SHARED_PS = 3_000_000
"""The executor's `MIN_SHARED_COST_NS`: it runs less work on one thread."""

# How much the speed on each number of cores counts. Most programs use one or two. Twice the weight for the others
# gained 16 cores 4%, and cost one core 0.5%.
_CORES = {1: 0.70, 2: 0.22, 4: 0.04, 8: 0.025, 16: 0.015}
_PARTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)  # Of one axis. Their products divide well among such cores.
_JOINING_PS = 1_000_000  # For workers to enter a job and leave it, and for its operands to reach them.
_WORKGROUP_STEPS = 40  # The call of a kernel, and the loads of its bindings and push constants.
_SETUPS_PER_WORKGROUP = 100  # Where a size is open, a workgroup is as small as a loss of 1% allows.


class Work(NamedTuple):
    operations: Dim = 0  # On 32-bit lanes of vectors. A multiply-add of one word is one.
    bytes: Dim = 0  # To or from memory beyond the nearest cache.
    steps: Dim = 0  # Scalar instructions.


_NOTHING = Work()


class Cut(NamedTuple):
    """An axis along which a dispatch's work may be divided."""

    items: int
    most: int | None = None  # That a workgroup can take.
    repeats: Work = _NOTHING  # What the whole dispatch does once for each part.


@frozen_with_keywords
class Costs:
    """Tile shapes are (rows, vectors), and other costs of tiles are in issue slots of one full multiply-add."""

    picoseconds_of: Work  # One of each kind.
    usual_tile: tuple[int, int]
    unusual_tile: float = 1.04  # Another shape is another kernel to compile, so it has to gain at least this.
    patch_tiles: tuple[tuple[int, int], ...]  # For Winograd's products. The first is the usual one.
    most_vectors: int = 4  # Of a panel.
    narrow_vector: float = 1.0  # A multiply-add of half a vector.
    repeats_words: bool = True  # A load repeats several words across a vector, at no more cost than one.
    has_spare_units: bool = False  # Those that do not multiply have time to flip signs and to widen halves.
    string_bytes: int | None = None  # From so many on, `copy_string` beats vectors.
    indexed_store: float = 0.0  # Adding an index of elements to an address that also has a constant offset.
    narrowing: tuple[float, float, float] = (6, 6, 2.5)  # To 16 bits: for a vector, a row, and a vector of results.
    results_ahead: int = 2  # How many tiles early the lines of a result are fetched, if at all.
    stream_level: int = 2  # The cache into which weights that are read only once are fetched.
    weights_ahead: int = 0  # How many bytes early weights are fetched into the first cache level, if at all.

    def of_narrowing(self, target: Target, length: int, columns: int, runs: int = 1) -> float:
        """What it takes to round a row to 16 bits, and to scale its sums back."""
        lanes, (each_vector, each_row, each_result) = target.lanes(F32), self.narrowing
        return runs * math.ceil(length / lanes) * each_vector + each_row + math.ceil(columns / lanes) * each_result

    def picoseconds(self, work: Work) -> Dim:
        """Roughly what one core takes."""
        return dims.total(amount * each for amount, each in zip(work, self.picoseconds_of, strict=True))

    def split(self, total: Work, *cuts: Cut) -> tuple[int, ...]:
        """How much of each axis one workgroup takes. Symbolic amounts count as they are at present."""
        whole, setup = (dims.estimate(self.picoseconds(work)) for work in (total, Work(steps=_WORKGROUP_STEPS)))
        axes = tuple((max(count, 1), most, dims.estimate(self.picoseconds(work))) for count, most, work in cuts)
        return _best_shares(whole, setup, axes)

    def share(self, count: Dim, each: Work, setup: Work = _NOTHING, multiple: int = 1) -> Dim:
        """`split` for `count` items along one axis. The result suits any value of symbolic sizes."""
        if isinstance(count, int) and dims.is_static(*each, *setup):
            total = Work(*(amount * count for amount in each))
            return self.split(total, Cut(math.ceil(count / multiple), repeats=setup))[0] * multiple
        least = self.picoseconds(setup._replace(steps=setup.steps + _WORKGROUP_STEPS)) * _SETUPS_PER_WORKGROUP
        return dims.round_up(least // dims.maximum(self.picoseconds(each), 1) + 1, multiple)


def weighed_time(picoseconds: float, workgroups: int, longest: float = 0) -> float:
    """The weighted geometric mean of a dispatch's time on each number of cores."""
    if picoseconds < LEAST_SHARED_PS:
        return picoseconds
    mean = 1.0
    for cores, weight in _CORES.items():
        shared = max(longest, math.ceil(workgroups / cores) * picoseconds / workgroups) + _JOINING_PS
        mean *= min(shared, picoseconds) ** weight
    return mean


@lru_cache(maxsize=1024)
def _best_shares(total: int, setup: int, axes: tuple[tuple[int, int | None, int], ...]) -> tuple[int, ...]:
    options = [_options(*axis) for axis in axes]
    most = max(MOST_WORKGROUPS, math.prod(each[0][1] for each in options))
    best, least_loss = tuple(each[0][0] for each in options), math.inf
    for chosen in itertools.product(*options):
        shares, parts, repeated, fractions = zip(*chosen, strict=True)
        if (workgroups := math.prod(parts)) > most:
            continue
        extra = sum(repeated) + workgroups * setup
        loss = weighed_time(total + extra, workgroups, longest=total * math.prod(fractions) + extra / workgroups)
        if loss < least_loss:
            best, least_loss = shares, loss
    return best


def _options(count: int, most: int | None, repeats: int) -> list[tuple[int, int, int, float]]:
    """A workgroup's share of an axis, the number of parts, what they repeat, and the share as a fraction."""
    fewest = math.ceil(count / max(most, 1)) if most is not None else 1
    shares = dict.fromkeys(math.ceil(count / parts) for parts in (fewest, *(n for n in _PARTS if n > fewest)))
    return [(share, parts := math.ceil(count / share), parts * repeats, share / count) for share in shares]


# A core is taken to do four vector operations in a nanosecond, and to read 32 bytes. A Zen 5 peaks at nine, and a Xeon
# or a Cortex-A76 at five. Arm's other rates are estimates for a Raspberry Pi 5 and 4, not measurements.
_SSE = Costs(picoseconds_of=Work(64, 32, 200), usual_tile=(6, 2), patch_tiles=((5, 2), (4, 2), (8, 1)))
_AVX2 = replace(_SSE, picoseconds_of=Work(32, 32, 200), patch_tiles=((6, 2), (4, 2), (8, 1)))
# Seven rows divide most feature maps. Only some of these CPUs take two narrow vectors in place of a full one.
_AVX512 = Costs(
    picoseconds_of=Work(16, 32, 200),
    usual_tile=(7, 2),
    patch_tiles=((8, 2), (7, 2), (4, 4), (8, 1), (8, 3)),
    most_vectors=5,
    narrow_vector=0.75,
)
_ZEN4 = replace(_AVX512, has_spare_units=True)
# It is twice as fast, so more of its dispatches are too short to share.
_ZEN5 = replace(_ZEN4, picoseconds_of=Work(8, 16, 100), narrow_vector=1.0, string_bytes=2048, stream_level=1)
# Rows stay in registers, so they must be few, and a tile's loop is long. Whole lines are written without being read.
_ARM = Costs(
    picoseconds_of=Work(64, 96, 300),
    usual_tile=(4, 4),
    unusual_tile=1.1,
    patch_tiles=((4, 4), (8, 2), (8, 1)),
    repeats_words=False,
    indexed_store=1.0,
    narrowing=(4.5, 6, 4),  # Only one of two pipes converts, and takes two cycles for it.
    results_ahead=0,
)
# The distance is XNNPACK's for the Cortex-A53 and A72. Newer cores foresee what is read.
_EARLY_ARM = replace(_ARM, picoseconds_of=Work(128, 192, 600), weights_ahead=448)
_BY_FEATURE = {"avx512f": _AVX512, "avx2": _AVX2, "sse4.2": _SSE, "dotprod": _ARM, "neon": _EARLY_ARM}
_BY_CPU = {"znver4": _ZEN4, "znver5": _ZEN5}


def costs_of(target: Target) -> Costs:
    costs = next(costs for feature, costs in _BY_FEATURE.items() if feature in target.features)
    return _BY_CPU.get(target.cpu, costs) if costs is _AVX512 else costs
