"""Groups the routes of a mixture of experts by expert, so that each chosen matrix is read once for many rows.

The table of routes is int32: a `_Field` record for each of `most_blocks` blocks, and then the routes in the order of
their experts. Blocks that are not needed have no rows.
"""

from __future__ import annotations

import enum

from iree_core.compiler.codegen.builder import Builder, Index, Pointer
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.contraction.rows import Block, Padding
from iree_core.compiler.kernels.contraction.staging import Staging
from iree_core.compiler.machine.tile import Depth
from iree_core.dtypes import I32, I64


class _Field(enum.IntEnum):
    EXPERT = 0
    FIRST = 1  # Among the sorted routes.
    COUNT = 2


RECORD_WORDS = len(_Field)


@frozen
class SortRoutes(Kernel):
    """A counting sort of the routes by their chosen experts. Scratch holds a word for each expert."""

    routes: Extent
    experts: Extent
    block_rows: Extent
    most_blocks: Extent

    def emit(self, k: Builder) -> None:
        chosen, table, cursors = k.binding("chosen", I32), k.binding("routes", I32), k.scratch(I32)
        routes, experts = k.extent(self.routes), k.extent(self.experts)
        with k.loop(experts) as expert:
            cursors.store(expert, k.constant(0, I32))
        with k.loop(routes) as route:
            expert = chosen.load(route).astype(I64)
            k.fail_if((expert < 0) | (expert >= experts))
            cursors.store(expert, cursors.load(expert) + 1)
        self._list_blocks(k, table, cursors)
        order = table + k.extent(self.most_blocks) * RECORD_WORDS
        with k.loop(routes) as route:
            cursor = cursors + chosen.load(route).astype(I64)
            place = cursor.load(0)
            order.store(place.astype(I64), k.value(route).astype(I32))
            cursor.store(0, place + 1)

    def _list_blocks(self, k: Builder, table: Pointer, cursors: Pointer) -> None:
        """Also turns each expert's count of routes into the place of its first."""
        block_rows, block, start = k.extent(self.block_rows), k.variable(0), k.variable(0)

        def write(index: Index, *record: Index) -> None:
            for field, word in zip(_Field, record, strict=True):
                table.store(index * RECORD_WORDS + field.value, k.value(word).astype(I32))

        with k.loop(k.extent(self.experts)) as expert:
            end = start.value + cursors.load(expert).astype(I64)
            with k.loop(start.value, end, block_rows) as first:
                write(block.value, expert, first, k.min(end - first, block_rows))
                block.value += 1
            cursors.store(expert, start.value.astype(I32))
            start.value = end
        with k.loop(block.value, k.extent(self.most_blocks)) as unused:
            write(unused, 0, 0, 0)


@frozen
class Routed:
    """The rows of a contraction, as the table of routes lists them."""

    length: Extent
    routes_per_row: Extent
    most_blocks: Extent

    def open(self, k: Builder, x: Pointer, staging: Staging | None, _: Padding, tile_rows: int) -> Block:
        table, length = k.binding("routes", I32), k.extent(self.length)
        expert, first, count = (table.load(k.workgroup(1) * RECORD_WORDS + field.value).astype(I64) for field in _Field)
        routes = table + (k.extent(self.most_blocks) * RECORD_WORDS + first)

        def route(row: Index) -> Index:
            return routes.load(k.min(row, count - 1)).astype(I64)

        def input_row(row: Index) -> Index:
            return k.value(route(row)).truncated_quotient(k.extent(self.routes_per_row))

        def source(row: Index) -> Pointer:
            return x + input_row(row) * length

        def staged(row: Index) -> Pointer:
            return k.scratch(x.dtype) + k.min(row, count - 1) * length

        if staging:
            with k.loop(count) as row:
                staging.copy(k, source(row), staged(row), length)

        def activations(index: Index, rows: int) -> list[Pointer]:
            return [(staged if staging else source)(index + row) for row in range(rows)]

        return Block(
            count,
            depth=Depth(length),
            activations=activations,
            output_row=route,
            input_row=input_row,
            following=x,
            weight_set=expert,
            repeats=True,
        )
