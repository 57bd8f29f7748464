"""Copies whose rows are only a few elements long. Many rows at a time are loaded, shuffled and stored."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.movement.runs import nest, offset_of, share
from iree_core.dtypes import integer_type
from iree_core.tuples import NamedTuple


class Stream(NamedTuple):
    """Where some of the columns come from. It advances by `strides` along the outer axes and by `step` each row."""

    source: int
    offset: Extent
    strides: tuple[Extent, ...]
    step: int


class Column(NamedTuple):
    stream: int
    offset: int


@frozen
class ShuffledCopy(Kernel):
    """Writes a dense target of shape `[*extents, len(columns)]`."""

    unit: int
    extents: tuple[Extent, ...]
    streams: tuple[Stream, ...]
    columns: tuple[Column, ...]
    shared_axis: int | None

    def emit(self, k: Builder) -> None:
        dtype, width = integer_type(self.unit), len(self.columns)
        counts = [k.extent(extent) for extent in self.extents]
        target_strides: list[Index] = [width]
        for count in reversed(counts[1:]):
            target_strides.insert(0, target_strides[0] * count)
        lanes = k.shuffled_lanes(dtype)
        block = lanes // math.gcd(lanes, width)
        corner: list[Index] = [0] * len(counts)
        if (axis := self.shared_axis) is not None:
            corner[axis], counts[axis] = share(k, counts[axis], block if axis == len(counts) - 1 else 1)
        with nest(k, counts[:-1]) as position:
            first = [start + index for start, index in zip(corner, [*position, 0], strict=True)]
            target = k.binding("result", dtype)
            target += offset_of(first, target_strides)
            sources = [
                k.binding(f"source{stream.source}", dtype)
                + (k.extent(stream.offset) + offset_of(first, [*map(k.extent, stream.strides), stream.step]))
                for stream in self.streams
            ]
            for row, rows in k.chunks(counts[-1], block):
                if isinstance(rows, int):
                    self._copy_rows(k, sources, target, row, rows, lanes)
                else:
                    with k.loop(rows) as index:
                        self._copy_rows(k, sources, target, row + index, 1, lanes)

    def _copy_rows(
        self, k: Builder, sources: Sequence[Pointer], target: Pointer, first: Index, rows: int, lanes: int
    ) -> None:
        wanted = [
            Column(stream, offset + row * self.streams[stream].step)
            for row, (stream, offset) in itertools.product(range(rows), self.columns)
        ]
        vectors: list[Vector] = []
        places: dict[Column, tuple[int, int]] = {}
        for stream, source in enumerate(sources):
            offsets = sorted({column.offset for column in wanted if column.stream == stream})
            window = source + first * self.streams[stream].step
            for start, size in _covering_loads(offsets, lanes):
                places.update({Column(stream, start + lane): (len(vectors), lane) for lane in range(size)})
                vectors.append(k.slice(window.load(start, size), 0, lanes))
        target += first * len(self.columns)
        for start, size in _covering_loads(range(len(wanted)), lanes):
            picks = [places[column] for column in wanted[start : start + size]]
            target.store(start, k.slice(assemble(k, vectors, picks, lanes), 0, size))


def _covering_loads(offsets: Sequence[int], lanes: int) -> list[tuple[int, int]]:
    """The starts and sizes of vectors that cover the sorted `offsets`, and stay between the first and the last."""
    end = offsets[-1] + 1
    size = min(lanes, 1 << ((end - offsets[0]).bit_length() - 1))
    loads: list[tuple[int, int]] = []
    for offset in offsets:
        if not loads or offset >= loads[-1][0] + size:
            loads.append((min(offset, end - size), size))
    return loads


def assemble(k: Builder, vectors: Sequence[Vector], picks: Sequence[tuple[int, int]], lanes: int) -> Vector:
    """The vector whose lanes are `picks`, each the number of a vector and of a lane in it."""
    by_vector: defaultdict[int, dict[int, int]] = defaultdict(dict)
    for place, (vector, lane) in enumerate(picks):
        by_vector[vector][place] = lane
    (first, taken), *others = by_vector.items()
    result = vectors[first]
    if not others:
        return k.shuffle(result, [taken.get(place, -1) for place in range(lanes)])
    for vector, more in others:
        indices = [lanes + more[place] if place in more else taken.get(place, -1) for place in range(lanes)]
        result = k.shuffle(result, indices, vectors[vector])
        taken = {place: place for place in (*taken, *more)}
    return result
