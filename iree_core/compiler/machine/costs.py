"""What things cost on each family of CPUs. Nothing here affects results, rounding aside."""

from __future__ import annotations

from dataclasses import replace

from iree_core.compiler.frozen import frozen_with_keywords
from iree_core.compiler.machine.target import Target


@frozen_with_keywords
class Costs:
    """Tile shapes are (rows, vectors), and costs are in issue slots of one full multiply-add."""

    usual_tile: tuple[int, int]
    unusual_tile: float = 1.04  # Another shape is another kernel to compile, so it has to gain at least this.
    patch_tiles: tuple[tuple[int, int], ...]  # For Winograd's products. The first is the usual one.
    narrow_vector: float = 1.0  # A multiply-add of half a vector.
    indexed_store: float = 0.0  # Adding an index of elements to an address that also has a constant offset.
    results_ahead: int = 2  # How many tiles early the lines of a result are fetched, if at all.
    weights_ahead: int = 0  # How many bytes early weights are fetched into the first cache level, if at all.


_SSE = Costs(usual_tile=(6, 2), patch_tiles=((5, 2), (4, 2), (8, 1)))
_AVX2 = replace(_SSE, patch_tiles=((6, 2), (4, 2), (8, 1)))
# Seven rows divide most feature maps. Only some of these CPUs take two narrow vectors in place of a full one.
_AVX512 = Costs(usual_tile=(7, 2), patch_tiles=((8, 2), (7, 2), (4, 4), (8, 1), (8, 3)), narrow_vector=0.75)
# Rows stay in registers, so they must be few, and a tile's loop is long. Whole lines are written without being read.
_ARM = Costs(
    usual_tile=(4, 4), unusual_tile=1.1, patch_tiles=((4, 4), (8, 2), (8, 1)), indexed_store=1.0, results_ahead=0
)
_EARLY_ARM = replace(_ARM, weights_ahead=448)  # XNNPACK's distance for the Cortex-A53 and A72. Newer cores foresee it.
_BY_FEATURE = {"avx512f": _AVX512, "avx2": _AVX2, "sse4.2": _SSE, "dotprod": _ARM, "neon": _EARLY_ARM}


def costs_of(target: Target) -> Costs:
    return next(costs for feature, costs in _BY_FEATURE.items() if feature in target.features)
