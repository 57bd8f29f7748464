"""Rows of a table, found by key or summed into bags."""

from __future__ import annotations

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.scatter import accumulated_pieces
from iree_core.dtypes import F32, I32, I64, U8, DType

SEARCHES = 8
"""So many bisect side by side, and so wait for memory together."""
_ROWS_AHEAD = 8


@frozen
class LookUpSorted(Kernel):
    """A workgroup takes `share` of the wanted keys. One that is missing gets zeros."""

    key_dtype: DType
    wanted: Extent
    share: Extent
    keys: Extent
    row_bytes: Extent

    def emit(self, k: Builder) -> None:
        keys, width, lanes = k.binding("keys", self.key_dtype), k.extent(self.row_bytes), k.target.lanes(U8)
        start, rows = k.workgroup() * k.extent(self.share), k.stack(I64, SEARCHES)
        stop, asked = k.min(start + k.extent(self.share), k.extent(self.wanted)), k.binding("wanted", self.key_dtype)
        with k.loop(start, stop, SEARCHES) as first:
            found = self._bisect(k, keys, [asked.load(k.min(first + each, stop - 1)) for each in range(SEARCHES)])
            for each, row in enumerate(found):
                rows.store(each, row)
                k.binding("values", U8).prefetch(row * width)
            with k.loop(first, k.min(first + SEARCHES, stop)) as place:
                row = rows.load(place - first)
                is_hit = (keys.load(row) == asked.load(place)).astype(U8)
                k.binding("hits", U8).store(place, is_hit)
                source, target = k.binding("values", U8) + row * width, k.binding("result", U8) + place * width
                for offset, size, live in accumulated_pieces(k, width, lanes):
                    target.store(offset, source.load(offset, size, live) & -is_hit, live)

    def _bisect(self, k: Builder, keys: Pointer, wanted: list[Vector]) -> list[Vector]:
        """The first key that is not smaller, or else the last. No branch depends on the keys."""
        rows, length = [k.variable(0) for _ in wanted], k.variable(k.value(k.extent(self.keys)))
        with k.while_(lambda: length.value > 1):
            half = length.value >> 1
            for row, key in zip(rows, wanted, strict=True):
                row.value += half & k.opaque(-(keys.load(row.value + half - 1) < key).astype(I64))
            length.value -= half
        return [row.value for row in rows]


@frozen
class SumIntoBags(Kernel):
    """The result starts as zeros. As in LiteRT, a bag is normalised at the end of each run of its entries."""

    normalization: str
    entries: Extent
    bags: tuple[Extent, ...]
    rows: Extent
    width: Extent

    def emit(self, k: Builder) -> None:
        ids, table, entries = k.binding("ids", I32), k.binding("table", F32), k.extent(self.entries)
        width, lanes, total = k.extent(self.width), k.target.lanes(F32), k.variable(0.0)
        with k.loop(entries) as entry:
            row, weight, bag = ids.load(entry).astype(I64), k.binding("weights", F32).load(entry), self._bag(k, entry)
            k.fail_if((row < 0) | (row >= k.extent(self.rows)))
            table.prefetch(ids.load(k.min(entry + _ROWS_AHEAD, entries - 1)).astype(I64) * width)
            source, sums = table + row * width, k.binding("result", F32) + bag * width
            for offset, size, live in accumulated_pieces(k, width, lanes):
                sums.store(offset, k.fma(source.load(offset, size, live), weight, sums.load(offset, size, live)), live)
            if self.normalization != "sum":
                total.value += weight if self.normalization == "mean" else weight * weight
                following = k.min(entry + 1, entries - 1)
                with k.if_((self._bag(k, following) != bag) | (following == entry)):
                    divisor = total.value if self.normalization == "mean" else k.sqrt(total.value)
                    for offset, size, live in accumulated_pieces(k, width, lanes):
                        sums.store(offset, sums.load(offset, size, live) / divisor, live)
                    total.value = k.value(0.0)

    def _bag(self, k: Builder, entry: Index) -> Vector:
        coordinates, bag = k.binding("indices", I32) + entry * (len(self.bags) + 1), k.value(0)
        for axis, extent in enumerate(map(k.extent, self.bags)):
            index = coordinates.load(axis).astype(I64)
            k.fail_if((index < 0) | (index >= extent))
            bag = bag * extent + index
        return bag
