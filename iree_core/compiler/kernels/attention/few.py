"""Attention for up to four queries at a time, as when a decoder takes a step with heads that share their keys.

Keys and values may each lie by rows or by columns. Vectors always lie along what is consecutive in memory.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.kernels.attention import faint
from iree_core.compiler.kernels.attention.base import KEY_BLOCK, AttentionKernel, KeyLists, Matrix
from iree_core.dtypes import F32, I64

MOST_QUERIES = 4

_MOST_SUMS_OF_A_QUERY = 8
_SPARE_REGISTERS = 4
_LINE_FLOATS = 16
_KEYS_AHEAD = 16


def scratch_floats(queries: int, keys: Dim, depth: int) -> Dim:
    return queries * (keys + depth + 4 * KEY_BLOCK)


@frozen
class FewQueryAttention(AttentionKernel):
    """Scratch holds each scaled query, and then each query's scores."""

    def emit(self, k: Builder) -> None:
        count, keys = self.queries.width, k.extent(self.keys)
        query_pitch, score_pitch = (self.depth + KEY_BLOCK - 1) & -KEY_BLOCK, (keys + 2 * KEY_BLOCK - 1) & -KEY_BLOCK
        queries = [k.scratch(F32) + number * query_pitch for number in range(count)]
        scores = [k.scratch(F32) + (count * query_pitch + number * score_pitch) for number in range(count)]
        factors, lanes = k.stack(F32, count), _lanes_for(k, self.depth)
        with k.loop(count) as number:
            source = self.matrix(k, "queries").row(self.queries.member(k, number))
            for channel, live in k.chunks(self.depth, lanes):
                queries[0].store(number * query_pitch + channel, source.load(channel, lanes, live) * self.scale)
        tops = k.stack(F32, count)
        needed = self._score_needed_keys(k, queries, scores, score_pitch, tops)
        with k.loop(count) as number:
            factors.store(number, self._soften(k, needed, scores[0] + number * score_pitch, tops.load(number)))
        self._weigh_values(k, needed, scores, factors)

    def _score_needed_keys(
        self, k: Builder, queries: Sequence[Pointer], scores: Sequence[Pointer], pitch: Index, tops: Pointer
    ) -> Pointer | None:
        """Stores the masked scores and the largest of each query. Gives the list of the keys."""

        def score(listed: Pointer | None) -> None:
            self._score(k, listed, queries, scores)
            with k.loop(len(queries)) as number:
                tops.store(number, self._mask(k, listed, self.queries.member(k, number), scores[0] + number * pitch))

        if self.list_words is None:
            score(None)
            return None
        lists, rounds, done = KeyLists.of_workgroup(k, self.list_words), k.variable(1), k.variable(0)
        with k.while_(lambda: done.value < rounds.value):
            score(lists.clear.where(done.value == 0, lists.visible))
            with k.if_((done.value == 0) & (lists.faint.load(0) != 0)):
                rounds.value += faint.may_count(k, self, lists, tops.load_each([1] * len(queries))).astype(I64)
            done.value += 1
        return lists.clear.where(rounds.value == 1, lists.visible)

    def _sums_of_a_query(self, k: Builder) -> int:
        fitting = (k.target.registers - _SPARE_REGISTERS) // self.queries.width
        return min(1 << (fitting.bit_length() - 1), _MOST_SUMS_OF_A_QUERY)

    def _score(self, k: Builder, listed: Pointer | None, queries: Sequence[Pointer], scores: Sequence[Pointer]) -> None:
        matrix, at_once = self.matrix(k, "keys"), self._sums_of_a_query(k)
        with self.visible_keys(k, listed) as (start, end):
            if self.stack("keys").column_stride == 1 or self.depth == 1:
                with k.loop(start, end, at_once) as key:
                    self._fetch(k, key, at_once)
                    lanes = _lanes_for(k, self.depth)
                    sums = _dot_rows(k, queries, matrix, key, end, at_once, lanes, chunks=k.chunks(self.depth, lanes))
                    for target, found in zip(scores, sums, strict=True):
                        target.store(key, found)
                return
            for key, live in k.chunks(end - start, KEY_BLOCK, start):
                self._fetch(k, key, KEY_BLOCK)
                columns = matrix.transposed()._replace(start=matrix.start + key)
                sums = _combine_rows(
                    k,
                    queries,
                    columns,
                    rows=_range(k, self.depth),
                    width=KEY_BLOCK,
                    live=live,
                    lanes=k.target.lanes(F32),
                )
                for target, found in zip(scores, sums, strict=True):
                    target.store(key, found)

    def _fetch(self, k: Builder, key: Index, count: int) -> None:
        """Starts to read so many keys' share of the values, and of later keys. No CPU foresees such short runs."""
        for binding, depth, first in (("keys", self.depth, key + _KEYS_AHEAD), ("values", self.value_depth, key)):
            matrix = self.matrix(k, binding)
            if self.stack(binding).column_stride == 1:
                with k.loop(count) as row:
                    for offset in range(0, depth, _LINE_FLOATS):
                        matrix.row(first + row).prefetch(offset, level=2)
            else:
                share = math.ceil(depth / _LINE_FLOATS)
                line, channel = matrix.start + (first & -_LINE_FLOATS), (first & (_LINE_FLOATS - 1)) * share
                with k.loop(channel, channel + count * share) as column:
                    line.prefetch(column * matrix.column_stride, level=2)

    def _mask(self, k: Builder, listed: Pointer | None, query: Index, scores: Pointer) -> Vector:
        """Finishes one query's scores, with -inf up to a whole block. Gives the largest."""
        mask, lanes = self.mask(k), k.target.lanes(F32)
        largest = k.variable(k.constant(-math.inf, F32, lanes))
        with self.visible_keys(k, listed) as (start, end):
            for key, live in k.chunks(end - start, lanes, start):
                given = None if mask is None else mask.row(query).load(key, lanes, live).astype(F32)
                found = k.select(k.lane_mask(lanes, live), self.finished(k, scores.load(key, lanes), given), -math.inf)
                scores.store(key, found)
                largest.value = k.max(largest.value, found)
        return k.reduce(largest.value, k.max)

    def _soften(self, k: Builder, listed: Pointer | None, scores: Pointer, top: Vector) -> Vector:
        """Turns one query's scores into powers. Gives what normalises them."""
        lanes = k.target.lanes(F32)
        total = k.variable(k.constant(0, F32, lanes))
        with self.visible_keys(k, listed) as (start, end), k.loop(start, end, lanes) as key:
            power = self.power(k, scores.load(key, lanes), top)
            scores.store(key, power)
            total.value += power
        return self.factor(k, k.reduce(total.value, operator.add))

    def _weigh_values(self, k: Builder, listed: Pointer | None, powers: Sequence[Pointer], factors: Pointer) -> None:
        values, at_once = self.matrix(k, "values"), self._sums_of_a_query(k)
        results = [self.matrix(k, "result").row(self.queries.member(k, number)) for number in range(self.queries.width)]

        def store(sums: Sequence[Vector], channel: Index, live: Index) -> None:
            for number, (result, total) in enumerate(zip(results, sums, strict=True)):
                result.store(channel, total * factors.load(number), live)

        if self.stack("values").column_stride == 1 or self.value_depth == 1:
            lanes = _lanes_for(k, self.value_depth)
            for channel, live in k.chunks(self.value_depth, at_once * lanes):
                assert isinstance(live, int)
                part, width = values._replace(start=values.start + channel), -(-live // lanes) * lanes
                store(
                    _combine_rows(k, powers, part, rows=self._each_key(k, listed), width=width, live=live, lanes=lanes),
                    channel,
                    live,
                )
            return
        lanes = k.target.lanes(F32)
        with k.loop(0, self.value_depth, at_once) as channel:
            sums = _dot_rows(
                k,
                powers,
                matrix=values.transposed(),
                first=channel,
                end=self.value_depth,
                count=at_once,
                lanes=lanes,
                chunks=self._key_chunks(k, listed, lanes),
            )
            store(sums, channel, at_once if self.value_depth % at_once == 0 else self.value_depth - channel)

    def _each_key(self, k: Builder, listed: Pointer | None) -> Iterator[Index]:
        with self.visible_keys(k, listed) as (start, end), k.loop(start, end) as key:
            yield key

    def _key_chunks(self, k: Builder, listed: Pointer | None, lanes: int) -> Iterator[tuple[Index, Index]]:
        with self.visible_keys(k, listed) as (start, end):
            yield from k.chunks(end - start, lanes, start)


def _dot_rows(
    k: Builder,
    vectors: Sequence[Pointer],
    matrix: Matrix,
    first: Index,
    end: Index,
    count: int,
    lanes: int,
    chunks: Iterator[tuple[Index, Index]],
) -> list[Vector]:
    """For each vector, its products over the `chunks` with `count` rows, in which the last one repeats."""
    rows = [k.opaque(matrix.row(k.min(first + row, end - 1))) for row in range(count)]
    sums = [[k.variable(k.constant(0, F32, lanes)) for _ in rows] for _ in vectors]
    for offset, live in chunks:
        elements = [row.load(offset, lanes, live) for row in rows]
        for vector, totals in zip(vectors, sums, strict=True):
            factors = vector.load(offset, lanes)
            for total, values in zip(totals, elements, strict=True):
                total.value = k.fma(factors, values, total.value)
    return [k.reduce_each([total.value for total in totals], operator.add) for totals in sums]


def _combine_rows(
    k: Builder, weights: Sequence[Pointer], matrix: Matrix, rows: Iterator[Index], width: int, live: Index, lanes: int
) -> list[Vector]:
    """For each list of weights, the weighted sum of the first `live` of `width` elements of the `rows`."""
    sums = [[k.variable(k.constant(0, F32, lanes)) for _ in range(0, width, lanes)] for _ in weights]
    for row in rows:
        elements = [matrix.row(row).load(first, lanes, live - first) for first in range(0, width, lanes)]
        for weight, totals in zip(weights, sums, strict=True):
            factor = weight.broadcast(row, lanes)
            for total, values in zip(totals, elements, strict=True):
                total.value = k.fma(factor, values, total.value)
    return [k.concat([total.value for total in totals]) for totals in sums]


def _range(k: Builder, count: int) -> Iterator[Index]:
    with k.loop(count) as index:
        yield index


def _lanes_for(k: Builder, count: int) -> int:
    return min(k.target.lanes(F32), max(1 << (count - 1).bit_length(), 4))
