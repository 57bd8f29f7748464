"""Ways to walk a tensor [outer, depth, inner] along its depth, so that each kernel is written once for all of them.

    for line in self.lines.walk(k):
        total = line.fold(lambda step: step.load(x), operator.add, k.constant(0, f32))
        for step in line.steps():
            step.store(out, step.load(x) / total)

A fold gives a *summary*, which broadcasts against the values of any step of its line.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from typing import TypeAlias

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.pointers import LINE_BYTES
from iree_core.compiler.frozen import frozen
from iree_core.dtypes import I16, U16, DType

Combine: TypeAlias = Callable[[Vector, Vector], Vector]
StepValue: TypeAlias = Callable[["LineStep"], Vector]

_BLOCK_STEPS = 1024
_BYTE_STEPS = 256  # So many bytes add up within 16 bits.
MOST_GROUPED_DEPTH = 256


class LineStep:
    """One vector of a line, at `position` along the depth. Each lane belongs to a line of its own."""

    def __init__(self, k: Builder, offset: Index, position: Index, lanes: int, live: Index) -> None:
        self.k, self.offset, self.position, self.lanes, self.live = k, offset, position, lanes, live

    def load(self, tensor: Pointer) -> Vector:
        return tensor.load(self.offset, self.lanes, self.live)

    def store(self, tensor: Pointer, value: Vector) -> None:
        tensor.store(self.offset, value, self.live)

    def load_parameter(self, vector: Pointer) -> Vector:
        """Reads a vector that has one element for each position."""
        return vector.broadcast(self.position, self.lanes)

    def fetch_next_line(self, tensor: Pointer) -> None:
        """For a late pass over a line, during which memory would be idle."""

    def positions(self, dtype: DType) -> Vector:
        return self.k.broadcast(self.k.value(self.position).astype(dtype), self.lanes)


class Line:
    """One line, or one in each lane. Its summaries are at `offset` in a tensor [outer, inner]."""

    def __init__(self, k: Builder, offset: Index, lanes: int, live: Index) -> None:
        self.k, self.offset, self.lanes, self.live = k, offset, lanes, live

    def steps(self) -> Iterator[LineStep]:
        raise NotImplementedError

    def fold(self, term: StepValue, combine: Combine, identity: Vector) -> Vector:
        """Combines the terms of all steps, in an order that only the shape decides."""
        raise NotImplementedError

    def fold_in_blocks(self, term: StepValue, combine: Combine, identity: Vector) -> Vector:
        """For float sums, which stop growing once the total dwarfs each term."""
        return self.fold(term, combine, identity)

    def sum_bytes(self, tensor: Pointer, dtype: DType) -> Vector:
        """In that wider type."""
        return self.fold(lambda step: step.load(tensor).astype(dtype), operator.add, self.k.constant(0, dtype))

    def load_summary(self, tensor: Pointer) -> Vector:
        return tensor.load(self.offset, self.lanes, self.live)

    def store_summary(self, tensor: Pointer, value: Vector) -> None:
        tensor.store(self.offset, value, self.live)


@frozen
class Lines:
    """Each workgroup along axis 0 takes `share` outer positions; None stands for a single workgroup."""

    outer: Extent
    share: Extent | None
    depth: Extent
    lanes: int

    def walk(self, k: Builder) -> Iterator[Line]:
        raise NotImplementedError

    def own_range(self, k: Builder) -> tuple[Index, Index]:
        """The first outer position of this workgroup, and their number."""
        if self.share is None:
            return 0, k.extent(self.outer)
        start = k.workgroup() * k.extent(self.share)
        return start, k.min(k.extent(self.outer) - start, k.extent(self.share))


@frozen
class LongRows(Lines):
    """The depth is the last axis, and vectors run along it."""

    def walk(self, k: Builder) -> Iterator[Line]:
        start, count = self.own_range(k)
        with k.loop(count) as index:
            yield _Row(k, start + index, k.extent(self.depth), self.lanes)


class _RowStep(LineStep):
    depth: Index

    def fetch_next_line(self, tensor: Pointer) -> None:
        for lane in range(0, self.lanes, LINE_BYTES // tensor.dtype.itemsize):
            tensor.prefetch(self.offset + self.depth + lane)

    def load_parameter(self, vector: Pointer) -> Vector:
        return vector.load(self.position, self.lanes, self.live)

    def positions(self, dtype: DType) -> Vector:
        return self.k.iota(self.lanes, dtype) + super().positions(dtype)


class _Row(Line):
    def __init__(self, k: Builder, row: Index, depth: Index, width: int) -> None:
        super().__init__(k, row, 1, 1)
        self._start, self._depth, self._width = row * depth, depth, width

    def steps(self) -> Iterator[LineStep]:
        return self._steps(0, self._depth)

    def _steps(self, first: Index, count: Index) -> Iterator[LineStep]:
        for position, live in self.k.chunks(count, self._width, first):
            step = _RowStep(self.k, self._start + position, position, self._width, live)
            step.depth = self._depth
            yield step

    def fold(self, term: StepValue, combine: Combine, identity: Vector) -> Vector:
        return self._fold_range(term, combine, identity, 0, self._depth)

    def fold_in_blocks(self, term: StepValue, combine: Combine, identity: Vector) -> Vector:
        fold_range = functools.partial(self._fold_range, term, combine, identity)
        return _in_blocks(self.k, fold_range, combine, identity, self._depth, _BLOCK_STEPS * self._width)

    def sum_bytes(self, tensor: Pointer, dtype: DType) -> Vector:
        def fold_range(first: Index, count: Index) -> Vector:
            return self._fold_lanes(*_short_sum(self.k, tensor), first, count).astype(dtype)

        zeros = self.k.constant(0, dtype, self._width)
        totals = _in_blocks(self.k, fold_range, operator.add, zeros, self._depth, _BYTE_STEPS * self._width)
        return self.k.reduce(totals, operator.add)

    def _fold_range(self, term: StepValue, combine: Combine, identity: Vector, first: Index, count: Index) -> Vector:
        return self.k.reduce(self._fold_lanes(term, combine, identity, first, count), combine)

    def _fold_lanes(self, term: StepValue, combine: Combine, identity: Vector, first: Index, count: Index) -> Vector:
        total = self.k.variable(self.k.broadcast(identity, self._width))
        for step in self._steps(first, count):
            total.value = combine(total.value, _live_terms(step, term, identity))
        return total.value


def _live_terms(step: LineStep, term: StepValue, identity: Vector) -> Vector:
    if isinstance(step.live, Vector) or step.live < step.lanes:
        return step.k.select(step.k.lane_mask(step.lanes, step.live), term(step), identity)
    return term(step)


def _short_sum(k: Builder, tensor: Pointer) -> tuple[StepValue, Combine, Vector]:
    dtype = I16 if tensor.dtype.kind == "i" else U16
    return lambda step: step.load(tensor).astype(dtype), operator.add, k.constant(0, dtype)


@frozen
class GroupedRows(Lines):
    """Like `LongRows`, without steps. So many rows go `together`, and share the folding of their lanes."""

    together: int

    def walk(self, k: Builder) -> Iterator[Group]:
        start, count = self.own_range(k)
        with k.loop(start, start + count, self.together) as first:
            yield Group(k, first, start + count - first, self)


class _GroupStep(_RowStep):
    def load(self, tensor: Pointer) -> Vector:
        self.fetch_next_line(tensor)  # That of the next group. No CPU foresees several such short runs.
        return super().load(tensor)


class Group(Line):
    """Past the last row, that one repeats."""

    def __init__(self, k: Builder, row: Index, live: Index, lines: GroupedRows) -> None:
        super().__init__(k, row, lines.together, live)
        self._depth, self._width = k.extent(lines.depth), lines.lanes

    def starts(self) -> list[Index]:
        k = self.k
        return [k.opaque((self.offset + k.min(self.live - 1, row)) * self._depth) for row in range(self.lanes)]

    def fold(self, term: StepValue, combine: Combine, identity: Vector) -> Vector:
        return self.k.reduce_each(self._fold_lanes(term, combine, identity), combine)

    def sum_bytes(self, tensor: Pointer, dtype: DType) -> Vector:
        k, shorts = self.k, self._fold_lanes(*_short_sum(self.k, tensor))
        lanes = min(self._width, k.target.lanes(dtype))
        return k.reduce_each([k.reduce(row.astype(dtype), operator.add, lanes) for row in shorts], operator.add)

    def _fold_lanes(self, term: StepValue, combine: Combine, identity: Vector) -> list[Vector]:
        k = self.k
        starts = self.starts()
        totals = [k.variable(k.broadcast(identity, self._width)) for _ in starts]
        for position, live in k.chunks(self._depth, self._width):
            for start, total in zip(starts, totals, strict=True):
                step = _GroupStep(k, start + position, position, self._width, live)
                step.depth = self._depth * self.lanes
                total.value = combine(total.value, _live_terms(step, term, identity))
        return [total.value for total in totals]


@frozen
class ShortRows(Lines):
    """The depth is the last axis, static and tiny. Each lane takes a row, which stays in registers."""

    depth: int

    def walk(self, k: Builder) -> Iterator[Line]:
        start, count = self.own_range(k)
        for row, live in k.chunks(count, self.lanes, start):
            block = _Block(k, row, self.depth, self.lanes, live)
            yield block
            block.flush()


class _Block(Line):
    def __init__(self, k: Builder, row: Index, depth: int, lanes: int, live: Index) -> None:
        super().__init__(k, row, lanes, live)
        self._depth = depth
        self._stored: dict[Pointer, dict[int, Vector]] = {}
        self._columns = functools.cache(self._load_columns)

    def _load_columns(self, tensor: Pointer) -> list[Vector]:
        depth = self._depth
        return self.k.deinterleave(tensor.load(self.offset * depth, self.lanes * depth, self.live * depth), depth)

    def read(self, tensor: Pointer, column: int) -> Vector:
        stored = self._stored.get(tensor, {})
        return stored[column] if column in stored else self._columns(tensor)[column]

    def write(self, tensor: Pointer, column: int, value: Vector) -> None:
        self._stored.setdefault(tensor, {})[column] = value

    def flush(self) -> None:
        for tensor, columns in self._stored.items():
            rows = self.k.interleave([columns[column] for column in range(self._depth)])
            tensor.store(self.offset * self._depth, rows, self.live * self._depth)

    def steps(self) -> Iterator[LineStep]:
        return (_BlockStep(self, column) for column in range(self._depth))

    def fold(self, term: StepValue, combine: Combine, identity: Vector) -> Vector:
        return functools.reduce(combine, map(term, self.steps()), self.k.broadcast(identity, self.lanes))


class _BlockStep(LineStep):
    def __init__(self, block: _Block, column: int) -> None:
        super().__init__(block.k, block.offset, column, block.lanes, block.live)
        self._block, self._column = block, column

    def load(self, tensor: Pointer) -> Vector:
        return self._block.read(tensor, self._column)

    def store(self, tensor: Pointer, value: Vector) -> None:
        self._block.write(tensor, self._column, value)


@frozen
class Columns(Lines):
    """Vectors run along the inner axis. Each workgroup along axis 1 takes `width` columns.

    The last of `whole_vectors` overlaps its neighbour, so the result must not take the place of the operand.
    A fold keeps `ways` partial results, which hides the latency of combining narrow vectors.
    """

    inner: Extent
    width: Extent
    whole_vectors: bool
    ways: int

    def walk(self, k: Builder) -> Iterator[Column]:
        start, count = self.own_range(k)
        depth, inner = k.extent(self.depth), k.extent(self.inner)
        with k.loop(count) as index:
            for column, live in self._vectors(k):
                offset = (start + index) * inner + column
                yield Column(k, offset, live, self, (start + index) * depth * inner + column)

    def _vectors(self, k: Builder) -> Iterator[tuple[Index, Index]]:
        if not self.whole_vectors:
            yield from k.chunks(k.extent(self.inner), self.lanes)
            return
        first = k.workgroup(1) * k.extent(self.width)
        with k.loop(first, k.min(first + k.extent(self.width), k.extent(self.inner)), self.lanes) as column:
            yield k.min(column, k.extent(self.inner) - self.lanes), self.lanes


class Column(Line):
    def __init__(self, k: Builder, offset: Index, live: Index, lines: Columns, start: Index) -> None:
        super().__init__(k, offset, lines.lanes, live)
        self.depth = k.extent(lines.depth)
        self._start, self._stride, self._ways = start, k.extent(lines.inner), lines.ways

    def step(self, position: Index) -> LineStep:
        return LineStep(self.k, self._start + position * self._stride, position, self.lanes, self.live)

    def steps(self) -> Iterator[LineStep]:
        with self.k.loop(self.depth) as position:
            yield self.step(position)

    def fold(self, term: StepValue, combine: Combine, identity: Vector) -> Vector:
        return self._fold_range(term, combine, identity, 0, self.depth)

    def fold_in_blocks(self, term: StepValue, combine: Combine, identity: Vector) -> Vector:
        fold_range = functools.partial(self._fold_range, term, combine, identity)
        start = self.k.broadcast(identity, self.lanes)
        return _in_blocks(self.k, fold_range, combine, start, self.depth, _BLOCK_STEPS * self._ways)

    def sum_bytes(self, tensor: Pointer, dtype: DType) -> Vector:
        def fold_range(first: Index, count: Index) -> Vector:
            return self._fold_range(*_short_sum(self.k, tensor), first, count).astype(dtype)

        zeros = self.k.constant(0, dtype, self.lanes)
        return _in_blocks(self.k, fold_range, operator.add, zeros, self.depth, _BYTE_STEPS)

    def _fold_range(self, term: StepValue, combine: Combine, identity: Vector, first: Index, count: Index) -> Vector:
        k = self.k
        totals = [k.variable(k.broadcast(identity, self.lanes)) for _ in range(self._ways)]
        unrolled = first + (count - count % self._ways)
        with k.loop(first, unrolled, self._ways) as position:
            for way, total in enumerate(totals):
                total.value = combine(total.value, term(self.step(position + way)))
        if self._ways > 1:
            with k.loop(unrolled, first + count) as position:
                totals[0].value = combine(totals[0].value, term(self.step(position)))
        return functools.reduce(combine, (total.value for total in totals))


def _in_blocks(
    k: Builder, fold_range: Callable[[Index, Index], Vector], combine: Combine, start: Vector, depth: Index, block: int
) -> Vector:
    if isinstance(depth, int) and depth <= block:
        return fold_range(0, depth)
    total = k.variable(start)
    with k.loop(0, depth, block) as first:
        total.value = combine(total.value, fold_range(first, k.min(depth - first, block)))
    return total.value
