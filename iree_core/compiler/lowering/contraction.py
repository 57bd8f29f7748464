"""The steps that the lowerings of convolutions and matrix products share."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from iree_core.compiler.codegen.dtypes import DType, f32, i8, i32
from iree_core.compiler.codegen.kernel import Extent, Pushed
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.kernels.contraction import encoding, tuning
from iree_core.compiler.kernels.contraction.compact import compacted
from iree_core.compiler.kernels.contraction.encoding import Encoded, Layer
from iree_core.compiler.kernels.contraction.kernel import Contraction, Fetching, Panels
from iree_core.compiler.kernels.contraction.numerics import Dequantized, Numerics, Wide
from iree_core.compiler.kernels.contraction.packing import TRANSPOSED_STEPS, PackWeights
from iree_core.compiler.kernels.contraction.preparation import QuantizeRows
from iree_core.compiler.kernels.contraction.rows import Matrix, Window
from iree_core.compiler.kernels.contraction.staging import SLACK_BYTES, Staging
from iree_core.compiler.kernels.contraction.tile import WORD_BYTES, Tile
from iree_core.compiler.kernels.contraction.tuning import Problem
from iree_core.compiler.lowering.epilogue import Tail
from iree_core.compiler.lowering.site import Site
from iree_core.compiler.schedule.storage import View
from iree_core.vmla.types import Array

_QUANTIZED_PER_WORKGROUP = 8192
_FEWEST_FUSED_COLUMNS = 8
_FEW_RESULTS = 64
_TYPICAL_EXTENT = 56  # A symbolic extent may be small now and large later.


def typical(dim: Dim) -> int:
    """The value to tune for."""
    return max(dim, 1) if isinstance(dim, int) else max(dims.estimate(dim), _TYPICAL_EXTENT)


@dataclass(frozen=True)
class Packed:
    """Weights in panels, and how they are to be multiplied."""

    view: View
    problem: Problem
    tile: Tile
    staging: Staging
    numerics: Numerics
    result: DType
    columns: Dim
    depth: Dim
    panel_words: Dim

    @property
    def panel_count(self) -> Dim:
        return dims.ceil_div(self.columns, self.tile.columns)

    @property
    def reads_in_place(self) -> bool:
        """Whether tiles can read unpadded activations as they are. Integer ones read whole words, past the end."""
        return self.staging.source == f32

    @property
    def is_specialized(self) -> bool:
        return dims.is_static(self.columns, self.depth) and tuning.deserves_own_kernel(self.problem, self.tile)

    @property
    def unrolled_tile(self) -> Tile:
        return tuning.unrolled(self.problem, self.tile) if dims.is_static(self.depth) else self.tile

    def extent(self, dim: Dim) -> Extent:
        """A size of the layer: part of the kernel where that pays, and otherwise pushed, so that layers share it."""
        return dim if self.is_specialized else Pushed(dim)

    def panels(self, per_workgroup: int) -> Panels:
        columns, extent = self.columns, self.extent
        if isinstance(columns, int) and columns < self.tile.columns:
            return Panels(columns, 1, extent(self.panel_words), 1, overlap=False)
        count, words = extent(self.panel_count), extent(self.panel_words)
        return Panels(extent(columns), count, words, extent(per_workgroup), overlap=isinstance(columns, int))


def pack_constant(
    site: Site, layer: Layer, weights: Array, bias: Array | None, rows: int, sets: int = 1, scales: Array | None = None
) -> Packed | None:
    """Packs `[column][run][element]` weights, whose columns are those of `sets` matrices, for so many `rows`."""
    encoded = encoding.encode(site.target, layer, weights, bias, scales)
    if encoded is None:
        return None
    total, runs, length = weights.shape
    problem = Problem(encoded.product, rows, total // sets, *encoded.weights.shape[1:])
    has_totals = encoded.run_words is not None or isinstance(encoded.numerics, Wide)
    tile = tuning.choose_tile(site.target, problem, along_depth=not has_totals, totals=has_totals)
    tile = compacted(site.target, tile, rows, encoded.weights)
    panels = encoded.pack(tile, sets)
    view = site.constant(panels)
    return Packed(
        view,
        problem,
        tile,
        encoded.staging,
        encoded.numerics,
        layer.result.dtype,
        total // sets,
        runs * length,
        panels.shape[1],
    )


@dataclass(frozen=True)
class Matrices:
    """Weights that are only known at run time: `count` matrices, each `[depth][columns]` or `transposed`."""

    value: Value
    count: Dim
    depth: Dim
    columns: Dim
    transposed: bool
    runs: int = 1  # Into how many equal runs of whole words the depth divides.


def pack_at_run_time(site: Site, layer: Layer, weights: Matrices, bias: Value | None, rows: int) -> Packed | None:
    encoded = encoding.encode_at_run_time(layer, has_bias=bias is not None)
    if encoded is None:
        return None
    product, staging, conversion, numerics, scaling = encoded
    header: list[Extent | None] = [0 if bias is None else None]
    header += [Pushed(row.view(i32).item()) if row.size == 1 else None for row in scaling]
    reads = [site.view(value) for value in (weights.value, bias) if value is not None]
    reads += [site.constant(row) for row in scaling if row.size > 1]

    problem = Problem(product, rows, typical(weights.columns), weights.runs, typical(weights.depth // weights.runs))
    tile = tuning.choose_tile(site.target, problem, totals=isinstance(numerics, Wide))
    steps = dims.round_up(dims.ceil_div(weights.depth, product.per_word), TRANSPOSED_STEPS)
    words, count = (len(header) + steps) * tile.columns, dims.ceil_div(weights.columns, tile.columns)
    view = site.temporary(weights.count * count * words * WORD_BYTES)
    packed = Packed(view, problem, tile, staging, numerics, layer.result.dtype, weights.columns, weights.depth, words)
    kernel = PackWeights(tile, packed.panels(1), Pushed(weights.depth), weights.transposed, conversion, tuple(header))
    site.dispatch(kernel, reads, [view], (count, 1, weights.count))
    return packed


class Activations(NamedTuple):
    """The bindings that hold a kernel's activations: the values, and the ranges of dynamically quantised ones."""

    views: tuple[View, ...]
    dtype: DType


def activations(site: Site, x: Value, packed: Packed | Encoded, rows: Dim, length: Dim) -> Activations:
    """Quantises `x`, as `rows` of `length`, if the weights call for that."""
    if not isinstance(packed.numerics, Dequantized):
        return Activations((site.view(x),), x.dtype)
    views = site.temporary(x.size), site.temporary(rows * 2 * WORD_BYTES)
    block = math.ceil(_QUANTIZED_PER_WORKGROUP / typical(length))
    kernel = QuantizeRows(Pushed(rows), Pushed(length), Pushed(block), packed.numerics.symmetric)
    site.dispatch(kernel, [x], views, (dims.ceil_div(rows, block),))
    return Activations(views, i8)


class Blocks(NamedTuple):
    """The rows of a contraction, divided among workgroups."""

    layout: Matrix | Window
    per_matrix: Dim
    matrices: Dim
    panels: int  # Per workgroup.
    staged: Dim | None  # How many elements a workgroup stages, if any.
    block_rows: int
    row_inputs: Dim  # How many more input elements each further row needs.
    rows: Dim  # In all.


def _fetching(packed: Packed, blocks: Blocks, source: Activations) -> Fetching | None:
    tile, problem = packed.tile, packed.problem
    if tile.rows == 1 or (packed.is_specialized and isinstance(blocks.layout, Matrix)):
        return None
    if math.ceil(problem.columns / tile.columns) > blocks.panels:
        tiles = math.ceil(blocks.block_rows / tile.rows)
        row_bytes = packed.panel_words * WORD_BYTES // (tiles * tile.rows)
        distance = blocks.panels * packed.panel_words
    else:
        distance, row_bytes = 0, blocks.row_inputs * source.dtype.itemsize
    step_bytes = dims.ceil_div(row_bytes * tile.rows, problem.runs * problem.steps)
    return Fetching(Pushed(distance), Pushed(row_bytes), Pushed(step_bytes))


def suits(tail: Tail, columns: Dim) -> bool:
    """Whether to take an epilogue. On a few lanes at a time, it would cost more than in a pass of its own."""
    return (
        tail.epilogue.is_identity
        or typical(columns) >= _FEWEST_FUSED_COLUMNS
        or dims.estimate(tail.result.size) < _FEW_RESULTS
    )


def dispatch(site: Site, source: Activations, packed: Packed, blocks: Blocks, tail: Tail, groups: int = 1) -> None:
    staging = None if blocks.staged is None else packed.staging
    kernel = Contraction(
        blocks.layout,
        source.dtype,
        staging,
        packed.unrolled_tile,
        packed.panels(blocks.panels),
        packed.numerics,
        packed.result,
        tail.epilogue,
        _fetching(packed, blocks, source),
        Pushed(groups) if groups > 1 else 1,
        single_rows=isinstance(blocks.layout, Matrix) and not dims.is_static(blocks.per_matrix),
    )
    results = blocks.rows * packed.columns * groups
    work, finishing = results * packed.depth, results * (1 + tail.epilogue.cost // 4)
    site.dispatch(
        kernel,
        [*source.views, packed.view, *tail.reads],
        [tail.result],
        (dims.ceil_div(packed.panel_count, blocks.panels), blocks.per_matrix, blocks.matrices),
        scratch=0 if blocks.staged is None else blocks.staged * packed.staging.staged.itemsize + SLACK_BYTES,
        work=work,
        cost=tuning.nanoseconds(packed.tile.product, work, finishing, packed.view.length),
    )
