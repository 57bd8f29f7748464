"""Binds the epilogue of a layer in float16, behind the dispatch that scales its constants."""

from __future__ import annotations

import numpy as np

from iree_core.compiler.codegen.extents import Pushed
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.kernels.epilogue import Epilogue, Layout, PaddedLayout
from iree_core.compiler.kernels.half_images import Factor, ScaleTerms
from iree_core.compiler.lowering.epilogue import Fusion, Tail
from iree_core.compiler.lowering.half_images.images import Halves, halves_of, kept_halves
from iree_core.compiler.lowering.half_images.terms import ScaledEpilogue
from iree_core.compiler.lowering.site import Site, numbered
from iree_core.compiler.ops.fused import WithEpilogue, producer_of
from iree_core.compiler.schedule.storage import View
from iree_core.dtypes import F16, F32


def scaled_tail(site: Site, node: Node, scaled: ScaledEpilogue, *, keeps_result: bool) -> Tail:
    translation, kept = scaled.translation, kept_halves(site, node.output) if keeps_result else None
    fusion = Fusion.of(node) if isinstance(node.op, WithEpilogue) else None
    site.guard(dims.equal(producer_of(node).output.size, node.output.size))
    rows, image_pitch = _scale_rows(site, producer_of(node).output, scaled, kept)
    layouts: list[Layout | PaddedLayout] = []
    reads: dict[str, Value | View] = {**translation.parameter_binding(site)}
    for number, (value, shape) in enumerate(translation.operands[1:], 1):
        if value in rows:
            layouts.append(Layout.BY_IMAGE)
            reads[f"operand{number}"] = rows[value]
            continue
        layouts.append(fusion.layout(site, value, shape) if fusion else Layout.PER_CHANNEL)
        source = fusion.unpadded.get(value, value) if fusion else value
        is_in_halves = translation.recipe.operands[number] == F16 != source.dtype
        reads[f"operand{number}"] = halves_of(site, source).data if is_in_halves else source
    epilogue = Epilogue(translation.recipe, tuple(layouts), Pushed(image_pitch), has_peaks=keeps_result)
    if kept is None:
        return Tail(epilogue, reads, node.output)
    return Tail(epilogue, reads, kept.as_value(site, node.output), kept.ranges)


def _scale_rows(
    site: Site, produced: Value, scaled: ScaledEpilogue, kept: Halves | None
) -> tuple[dict[Value, View], int]:
    """Where each row is for the first image, and how many elements lie between images."""
    images, channels, dtype = produced.shape[0], site.static(produced.shape[3]), F16 if kept else F32
    rows = {value: scaled.rows[value] for value, _ in scaled.translation.operands if value in scaled.rows}
    sources = [source for source in dict.fromkeys([*scaled.gains, *(row.source for row in rows.values())]) if source]
    pitch = channels + -channels % site.target.lanes(F16)
    row_bytes = pitch * dtype.itemsize
    table = site.temporary(dims.maximum(images, 1) * len(rows) * row_bytes)
    reads = numbered("ranges", (halves_of(site, source).ranges for source in sources))
    reads["rows"] = site.constant(np.pad([row.values for row in rows.values()], ((0, 0), (0, pitch - channels))))
    writes = {"result": table}
    if kept:
        reads["gains"] = site.constant(np.array([scaled.gains.get(source, 0) for source in (None, *sources)], F32))
        writes["ranges"] = kept.ranges
    factors = tuple(Factor(sources.index(row.source) if row.source else None, row.power) for row in rows.values())
    site.dispatch(ScaleTerms(len(sources), factors, Pushed(pitch), dtype), (1, 1, images), reads=reads, writes=writes)
    starts = zip(rows, range(0, len(rows) * row_bytes, row_bytes), strict=True)
    return {value: table.slice(start, table.length - start) for value, start in starts}, len(rows) * pitch
