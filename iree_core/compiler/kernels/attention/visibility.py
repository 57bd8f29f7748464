"""Finds the runs of keys that a mask leaves visible to any of a workgroup's queries.

A mask of -1e4 or -1e9 hides a key only if its score is not huge, so such keys are merely *faint*.
"""

from __future__ import annotations

import math

from iree_core.compiler.codegen.builder import Builder, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.attention.base import KEY_BLOCK, KeyLists, Matrices, Queries
from iree_core.compiler.ops.attention import Masking
from iree_core.dtypes import F32, I32, I64, U8

HIDDEN = -1e30
"""No score makes up for a mask this low, so beside a plainly visible key its power is exactly zero."""

FAINT = -1000.0
_PLAINLY_VISIBLE = HIDDEN / 10


@frozen
class FindVisibleKeys(Kernel):
    """Writes lists of `words` each for each workgroup. Scratch holds a float for each key."""

    queries: Queries
    keys: Extent
    mask: Matrices
    masking: Masking
    words: Extent

    def emit(self, k: Builder) -> None:
        keys, levels = k.extent(self.keys), k.scratch(F32)
        mask = self.mask.select(k, k.binding("mask", F32 if self.masking.mode == "add" else U8), k.workgroup(1))
        with k.loop(0, keys, KEY_BLOCK) as key:
            levels.store(key, k.constant(-math.inf, F32, KEY_BLOCK))
        needs_all = k.variable(False)
        with k.loop(*self.queries.share(k)) as query:
            highest = k.variable(k.constant(-math.inf, F32, KEY_BLOCK))
            for key, live in k.chunks(keys, KEY_BLOCK):
                level = self._level(k, mask.row(query).load(key, KEY_BLOCK, live))
                level = k.select(k.lane_mask(KEY_BLOCK, live), level, -math.inf)
                levels.store(key, k.max(levels.load(key, KEY_BLOCK), level))
                highest.value = k.max(highest.value, level)
            needs_all.value |= ~k.any(highest.value > _PLAINLY_VISIBLE)

        lists, faintest = KeyLists.of_workgroup(k, self.words), k.variable(-math.inf)
        counts = [k.variable(0) for _ in lists[:3]]
        with k.loop(0, keys, KEY_BLOCK) as key:
            level = k.reduce(levels.load(key, KEY_BLOCK), k.max)
            is_visible, is_clear = needs_all.value | (level > HIDDEN), needs_all.value | (level > FAINT)
            faintest.value = k.select(is_clear, faintest.value, k.max(faintest.value, level))
            kinds = is_visible, is_clear, is_visible ^ is_clear
            for found, count, belongs in zip(lists, counts, kinds, strict=False):
                found.store(count.value + 1, k.value(key).astype(I32))
                count.value += (belongs ^ (count.value & 1 != 0)).astype(I64)
        for found, count in zip(lists, counts, strict=False):
            found.store(count.value + 1, k.value(keys).astype(I32))  # It counts only if a run is still open.
            found.store(0, count.value.astype(I32))
        lists.faint_level.store(0, faintest.value)

    def _level(self, k: Builder, mask: Vector) -> Vector:
        if self.masking.mode == "add":
            return k.select(mask != mask, 0.0, mask)
        return k.select(mask != 0 if self.masking.mode == "keep" else mask == 0, 0.0, self.masking.fill)
