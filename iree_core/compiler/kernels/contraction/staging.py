"""Copies activations to where a tile can read them without any check: padded, and in the type that it multiplies."""

from __future__ import annotations

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.frozen import frozen
from iree_core.dtypes import I8, U8, DType

SLACK_BYTES = 256
"""Staging writes whole vectors and tiles read whole words, so a staged region is followed by this much room."""


@frozen
class Span:
    """The positions from `first` on along an axis of `size`. Those outside the axis are padding."""

    first: Index
    count: Index
    size: Index

    def clipped(self, k: Builder) -> Span:
        """Without its padding."""
        first = k.clamp(self.first, 0, self.size)
        return Span(first, k.clamp(self.first + self.count, first, self.size) - first, self.size)


@frozen
class Staging:
    """Converts `source` elements to `staged` ones. Between int8 and uint8, values move by 128."""

    source: DType
    staged: DType
    subtract: Extent = 0  # From each value, where `staged` is wider.

    @property
    def shift(self) -> int:
        """How much larger a staged value is than its source, `subtract` aside."""
        return {(I8, U8): 128, (U8, I8): -128}.get((self.source, self.staged), 0)

    def convert(self, k: Builder, value: Vector) -> Vector:
        value = value.astype(self.staged)
        if self.shift:
            return value ^ 0x80
        return value if self.subtract == 0 else value - k.value(k.extent(self.subtract)).astype(self.staged)

    def copy(self, k: Builder, source: Pointer, target: Pointer, count: Index, *, exact: bool = False) -> None:
        """Converts consecutive elements. Unless `exact`, up to a vector past them is overwritten."""
        lanes = k.target.lanes(self.staged)
        for offset, live in k.chunks(count, lanes):
            target.store(offset, self.convert(k, source.load(offset, lanes, live)), live if exact else None)

    def copy_region(
        self, k: Builder, image: Pointer, target: Pointer, lines: Span, elements: Span, padding: Vector, *, exact: bool
    ) -> None:
        """Converts a rectangle to consecutive lines. `padding` is the source value that stands for zero."""
        lanes = k.target.lanes(self.staged)
        filler = k.broadcast(self.convert(k, padding), lanes)
        start = k.clamp(-elements.first, 0, elements.count)
        stop = k.clamp(elements.size - elements.first, start, elements.count)

        def fill(line: Pointer, begin: Index, end: Index) -> None:
            with k.loop(begin, end, lanes) as offset:
                line.store(offset, filler, end - offset if exact else None)

        with k.loop(lines.count) as index:
            y, line = k.value(lines.first + index), target + index * elements.count
            end = k.select((y >= 0) & (y < lines.size), stop, start)
            fill(line, 0, start)
            source = image + (y * elements.size + elements.first + start)
            self.copy(k, source, line + start, end - start, exact=exact)
            fill(line, end, elements.count)
