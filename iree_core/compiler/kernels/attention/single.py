"""Attention for one query at a time, as when a decoder takes a step. Vectors lie along the channels."""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass

from iree_core.compiler.codegen.builder import Builder, Pointer, Value
from iree_core.compiler.codegen.dtypes import f32
from iree_core.compiler.kernels.attention.base import AttentionKernel

KEYS_AT_ONCE = 8
_MOST_VECTORS = 8


@dataclass(frozen=True)
class SingleAttention(AttentionKernel):
    """The rows of keys and values are consecutive elements. Scratch holds the scores, and room for one more vector."""

    def emit(self, k: Builder) -> None:
        scores, lanes = k.scratch(f32), k.target.lanes(f32)
        largest = self._score(k, scores)
        scores.store(k.extent(self.keys), k.constant(-math.inf, f32, lanes))
        total = k.variable(k.constant(0, f32, lanes))
        with k.loop(0, k.extent(self.keys), lanes) as key:
            power = self.power(k, scores.load(key, lanes), largest)
            scores.store(key, power)
            total.value += power
        self._weigh_values(k, scores, self.factor(k, k.reduce(total.value, operator.add)))

    def _score(self, k: Builder, scores: Pointer) -> Value:
        """Stores the masked scores and gives the largest."""
        count, lanes = k.extent(self.keys), _lanes_for(k, self.depth)
        query, keys, mask = self.matrix(k, 0).row(k.workgroup(0)), self.matrix(k, 1), self.mask(k)
        largest = k.variable(k.constant(-math.inf, f32, KEYS_AT_ONCE))
        with k.loop(0, count, KEYS_AT_ONCE) as first:
            rows = [k.opaque(keys.row(k.min(first + row, count - 1))) for row in range(KEYS_AT_ONCE)]
            sums = [k.variable(k.constant(0, f32, lanes)) for _ in rows]
            for channel, live in k.chunks(self.depth, lanes):
                scaled = query.load(channel, lanes, live) * self.scale
                for row, total in zip(rows, sums, strict=True):
                    total.value = k.fma(scaled, row.load(channel, lanes, live), total.value)
            found = k.reduce_each([total.value for total in sums], operator.add)
            if mask is not None:
                given = mask.row(k.workgroup(0)).load(first, KEYS_AT_ONCE, count - first)
                found = self.masked(k, found, given.astype(f32))
            scores.store(first, found)
            largest.value = k.max(largest.value, k.select(k.lane_mask(KEYS_AT_ONCE, count - first), found, -math.inf))
        return k.reduce(largest.value, k.max)

    def _weigh_values(self, k: Builder, weights: Pointer, factor: Value) -> None:
        values, result = self.matrix(k, 2), self.matrix(k, -1).row(k.workgroup(0))
        lanes = _lanes_for(k, self.value_depth)
        for channel, live in k.chunks(self.value_depth, _MOST_VECTORS * lanes):
            assert isinstance(live, int)
            sums = {first: k.variable(k.constant(0, f32, lanes)) for first in range(0, live, lanes)}
            with k.loop(k.extent(self.keys)) as key:
                weight, row = weights.broadcast(key, lanes), values.row(key) + channel
                for first, total in sums.items():
                    total.value = k.fma(weight, row.load(first, lanes, live - first), total.value)
            for first, total in sums.items():
                result.store(channel + first, total.value * factor, live - first)


def _lanes_for(k: Builder, count: int) -> int:
    return min(k.target.lanes(f32), max(1 << (count - 1).bit_length(), 4))
