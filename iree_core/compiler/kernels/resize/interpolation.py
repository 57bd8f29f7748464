"""Reads images between their pixels, one place at a time and with the channels in vectors."""

from __future__ import annotations

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.movement.runs import share
from iree_core.dtypes import F32, I32, I64


@frozen
class Bilinear(Kernel):
    """Runs `Interpolate`."""

    images: tuple[Extent, Extent, Extent, Extent]
    places: Extent
    fades: bool
    lanes: int

    def emit(self, k: Builder) -> None:
        batch, height, width, channels = map(k.extent, self.images)
        fill = k.binding("fill", F32).broadcast(0, self.lanes)
        start, count = share(k, k.extent(self.places))
        with k.loop(start, start + count) as place:
            number = k.binding("numbers", I32).load(place).astype(I64)
            k.fail_if((number < 0) | (number >= batch))
            y, x = (k.binding(name, F32).load(place) for name in ("ys", "xs"))
            out = k.binding("result", F32) + place * channels
            with k.if_(self._is_near(k, y, height) & self._is_near(k, x, width)):
                self._blend(k, k.binding("images", F32) + number * height * width * channels, y, x, fill, out)
            with k.else_():
                for offset, live in k.chunks(channels, self.lanes):
                    out.store(offset, fill, live)

    def _is_near(self, k: Builder, at: Vector, extent: Index) -> Vector:
        if self.fades:
            return (at > -1) & (at < k.value(extent).astype(F32))
        return (at >= 0) & (at <= k.value(extent - 1).astype(F32))

    def _blend(self, k: Builder, image: Pointer, y: Vector, x: Vector, fill: Vector, out: Pointer) -> None:
        _, height, width, channels = map(k.extent, self.images)
        rows, columns = ([side(at).astype(I64) for side in (k.floor, k.ceil)] for at in (y, x))
        down, across = (k.broadcast(at - k.floor(at), self.lanes) for at in (y, x))
        corners = []
        for row in rows:
            for column in columns:
                is_inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
                corners.append((image + k.select(is_inside, row * width + column, 0) * channels, is_inside))
        for offset, live in k.chunks(channels, self.lanes):
            loaded = ((pixel.load(offset, self.lanes, live), is_inside) for pixel, is_inside in corners)
            a, b, c, d = (k.select(is_inside, value, fill) if self.fades else value for value, is_inside in loaded)
            top, bottom = a + (b - a) * across, c + (d - c) * across
            out.store(offset, top + (bottom - top) * down, live)
