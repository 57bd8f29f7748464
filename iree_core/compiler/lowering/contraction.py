"""The steps that the lowerings of convolutions and matrix products share."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from iree_core.compiler.codegen.extents import Extent, Pushed
from iree_core.compiler.codegen.pointers import LINE_BYTES
from iree_core.compiler.codegen.products import WORD_BYTES
from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.kernels.contraction import encoding, tuning
from iree_core.compiler.kernels.contraction.encoding import Encoded, Layer
from iree_core.compiler.kernels.contraction.gathering import GatheringContraction, row_pitch
from iree_core.compiler.kernels.contraction.kernel import Contraction, Expansion, Fetching, Panels
from iree_core.compiler.kernels.contraction.narrowed_rows import NarrowBlocks, Narrowed
from iree_core.compiler.kernels.contraction.numerics import Dequantized, Numerics, Requantized, Wide
from iree_core.compiler.kernels.contraction.packing import SLACK_STEPS
from iree_core.compiler.kernels.contraction.preparation import QuantizeRows
from iree_core.compiler.kernels.contraction.rows import Matrix, RowLayout
from iree_core.compiler.kernels.contraction.run_time_packing import TRANSPOSED_STEPS, PackWeights
from iree_core.compiler.kernels.contraction.staging import SLACK_BYTES, Staging
from iree_core.compiler.kernels.contraction.tuning import Problem
from iree_core.compiler.lowering.epilogue import Tail
from iree_core.compiler.lowering.extents import typical
from iree_core.compiler.lowering.narrowing import Narrowing
from iree_core.compiler.lowering.site import Bindings, Site, named
from iree_core.compiler.machine.costs import Work, costs_of
from iree_core.compiler.machine.formats import Halves
from iree_core.compiler.machine.target import Target
from iree_core.compiler.machine.tile import BlockTile, DepthTile, Tile
from iree_core.compiler.schedule.storage import View
from iree_core.dtypes import F16, F32, I8, I32, U8, Array, DType
from iree_core.tuples import NamedTuple

_QUANTIZING, _RANGE_STEPS = 8, 100  # Operations for each element, and the divisions that wait for a row's range.
_FEWEST_FUSED_COLUMNS = 8
_FEW_RESULTS = 64
_FEWEST_EXPANDING_TILES = 4
_SMALL_WINDOWS_BYTES, _MOST_ELEMENTS_OF_A_RESULT = 16 << 20, 12
_NARROWING = 6  # Operations for each element.


@frozen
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
    leading_words: int
    narrowing: Narrowing | None = None

    @property
    def panel_count(self) -> Dim:
        return dims.ceil_div(self.columns, self.tile.columns)

    def reads_in_place(self, target: Target) -> bool:
        """Whether tiles can read unpadded activations as they are, and never past the end of a run."""
        tile, staging = self.tile, self.staging
        words = 1 if isinstance(tile, DepthTile) else tile.step_words
        has_whole_steps = dims.is_static(self.depth) and self.problem.length % (words * tile.product.per_word) == 0
        sums_rows = isinstance(self.numerics, Requantized) and self.numerics.term_words > 0
        may_flip = costs_of(target).has_spare_units and not (self.gathers_rows or sums_rows)
        is_flipped = staging == Staging(I8, U8) and may_flip
        if staging != Staging(staging.staged, staging.staged) and not is_flipped:
            return False
        if isinstance(self.numerics, Dequantized):  # What is quantised at run time has slack.
            return True
        return (target.has_masks or not sums_rows) and (has_whole_steps or staging.staged.kind == "f")

    def in_groups(self, groups: int) -> Packed:
        return replace(self, problem=self.problem._replace(groups=groups))

    def with_runs_of(self, length: int) -> Packed:
        """The same weights, in shorter runs."""
        problem = self.problem
        return replace(self, problem=problem._replace(runs=problem.runs * problem.length // length, length=length))

    @property
    def gathers_rows(self) -> bool:
        """Whether the kernel copies each tile's rows, and converts them on the way."""
        return isinstance(self.tile, BlockTile)

    @property
    def is_specialized(self) -> bool:
        return dims.is_static(self.columns, self.depth) and tuning.deserves_own_kernel(self.problem, self.tile)

    @property
    def unrolled_tile(self) -> Tile:
        return tuning.unrolled(self.problem, self.tile) if dims.is_static(self.depth) else self.tile

    def split(self, target: Target, matrices: int, most_rows: int) -> tuning.Split:
        problem = self.problem
        if self.narrowing:  # The narrow rows of a block stay in the cache.
            problem = problem._replace(narrowing=_NARROWING)
            most_rows = min(most_rows, target.l2_bytes // 4 // (problem.steps * WORD_BYTES))
        return tuning.choose_split(target, problem, self.tile, matrices, most_rows)

    def extent(self, dim: Dim) -> Extent:
        """A size of the layer: part of the kernel where that pays, and otherwise pushed, so that layers share it."""
        return dim if self.is_specialized else Pushed(dim)

    def panels(self, per_workgroup: int) -> Panels:
        columns, extent = self.columns, self.extent
        is_header_only = self.leading_words == self.numerics.header_rows * self.tile.columns
        words, leading = extent(self.panel_words), self.leading_words if is_header_only else Pushed(self.leading_words)
        if isinstance(columns, int) and columns < self.tile.columns:
            return Panels(columns, 1, words, leading, per_workgroup=1, overlap=False)
        count, overlap = extent(self.panel_count), isinstance(columns, int)
        return Panels(
            columns=extent(columns),
            count=count,
            words=words,
            leading_words=leading,
            per_workgroup=extent(per_workgroup),
            overlap=overlap,
        )


def pack_constant(
    site: Site,
    layer: Layer,
    weights: Array,
    bias: Array | None,
    rows: int,
    sets: int = 1,
    scales: Array | None = None,
    *,
    interleaved: bool = False,
) -> Packed | None:
    """Packs `[column][run][element]` weights, whose columns are those of `sets` matrices, for so many `rows`."""
    target = site.target
    encoded = encoding.encode(target, layer, weights, bias, scales)
    if encoded is None:
        return None
    (total, runs, _), length = weights.shape, encoded.weights.length
    has_totals = scales is not None or isinstance(encoded.numerics, Wide)
    problem = Problem(encoded.instruction, rows, columns=total // sets, runs=runs, length=length, has_totals=has_totals)
    may_be_plain = encoded.format.is_plain or problem.columns <= tuning.VERY_FEW_COLUMNS
    packing = tuning.choose_packing(target, problem._replace(rows=0), along_depth=may_be_plain and not has_totals)
    if isinstance(packing, DepthTile) and not encoded.format.is_plain:
        encoded = encoded.plain()
    tile = tuning.choose_tile(target, problem, replace(packing, format=encoded.format))
    # Whatever the number of rows, so that all signatures and sizes share them. A window's weights serve many pixels.
    if runs == 1 and not isinstance(tile, DepthTile) and _are_halves(target, weights):
        tile = replace(tile, format=Halves())
    stored = encoded.weights._replace(sets=sets, interleaved=interleaved)
    return store(site, replace(encoded, weights=stored), problem, tile, layer.result.dtype)


def store(site: Site, encoded: Encoded, problem: Problem, tile: Tile, result: DType) -> Packed:
    stored = encoded.weights
    return Packed(
        view=site.constant(stored.packed(tile)),
        problem=problem,
        tile=tile,
        staging=encoded.staging,
        numerics=encoded.numerics,
        result=result,
        columns=problem.columns,
        depth=problem.runs * problem.length,
        panel_words=stored.panel_words(tile),
        leading_words=stored.leading_words(tile),
    )


def _are_halves(target: Target, weights: Array) -> bool:
    """Whether these are floats that are worth storing in half the space, and lose nothing by it."""
    if weights.dtype.kind != "f" or not target.converts_halves or weights.size * F32.itemsize <= target.l1_bytes:
        return False
    samples = weights[:1], weights  # The first column rules most weights out at little cost.
    with np.errstate(over="ignore"):
        return all(np.array_equal(part.astype(F16), part) for part in samples)


@frozen
class Matrices:
    """Weights that are only known at run time: `count` matrices, each `[depth][columns]` or `transposed`."""

    value: Value
    count: Dim
    depth: Dim
    columns: Dim
    transposed: bool
    runs: int = 1  # Into how many equal runs of whole words the depth divides.


def pack_at_run_time(site: Site, layer: Layer, weights: Matrices, bias: Value | None, rows: int) -> Packed | None:
    encoded = encoding.encode_at_run_time(site.target, layer, has_bias=bias is not None, runs=weights.runs)
    if encoded is None:
        return None
    instruction, staging, conversion, numerics, scaling, zero_points = encoded
    header: list[Extent | None] = [0 if bias is None else None]
    header += [Pushed(row.view(I32).item()) if row.size == 1 else None for row in scaling]
    reads = {"source": site.view(weights.value)} | ({"header0": site.view(bias)} if bias else {})
    reads |= {f"header{number}": site.constant(row) for number, row in enumerate(scaling, 1) if row.size > 1}

    length, has_totals = typical(weights.depth // weights.runs), isinstance(numerics, Wide)
    columns = typical(weights.columns)
    problem = Problem(instruction, rows, columns, weights.runs, length, has_totals=has_totals, is_fixed=False)
    tile = tuning.choose_tile(site.target, problem, tuning.choose_packing(site.target, problem._replace(rows=0)))
    steps = dims.round_up(dims.ceil_div(weights.depth, instruction.product.per_word), TRANSPOSED_STEPS)
    words, count = (len(header) + steps) * tile.columns, dims.ceil_div(weights.columns, tile.columns)
    view = site.temporary(weights.count * count * words * WORD_BYTES)
    packed = Packed(
        view,
        problem,
        tile=tile,
        staging=staging,
        numerics=numerics,
        result=layer.result.dtype,
        columns=weights.columns,
        depth=weights.depth,
        panel_words=words,
        leading_words=len(header) * tile.columns,
    )
    kernel = PackWeights(
        tile.packing,
        panels=packed.panels(1),
        depth=Pushed(weights.depth),
        transposed=weights.transposed,
        conversion=conversion,
        header=tuple(header),
        zero_points=zero_points,
    )
    site.dispatch(kernel, (count, 1, weights.count), reads=reads, writes={"result": view})
    return packed


class Activations(NamedTuple):
    """The bindings that hold a kernel's activations: the values, and the ranges of dynamically quantised ones."""

    views: Bindings
    dtype: DType


def activations(
    site: Site, x: Value, packed: Packed | Encoded, rows: Dim, length: Dim, *, staged: bool = False
) -> Activations:
    """Quantises `x`, as `rows` of `length`, if the weights call for that: to int8, or else `staged` for a tile."""
    if not isinstance(packed.numerics, Dequantized):
        return Activations({"source": site.view(x)}, x.dtype)
    block = site.costs.share(rows, Work(_QUANTIZING * length, bytes=F32.itemsize * length, steps=_RANGE_STEPS))
    staging = packed.staging if staged else Staging(I8, I8)
    kernel = QuantizeRows(Pushed(rows), Pushed(length), Pushed(block), packed.numerics.symmetric, staging)

    def quantize() -> tuple[View, ...]:
        views = site.temporary(x.size * staging.staged.itemsize + SLACK_BYTES), site.temporary(rows * 2 * WORD_BYTES)
        site.dispatch(kernel, (dims.ceil_div(rows, block),), reads={"source": x}, writes=named("result ranges", views))
        return views

    return Activations(named("source ranges", site.derived(x, kernel, quantize)), staging.staged)


class Blocks(NamedTuple):
    """The rows of a contraction, divided among workgroups."""

    layout: RowLayout
    per_matrix: Dim
    matrices: Dim
    panels: int  # Per workgroup.
    staged: Dim | None  # How many elements a workgroup stages, if any.
    block_rows: int
    row_inputs: Dim  # How many more input elements each further row needs.
    rows: Dim  # In all.
    has_any_rows: bool = False  # A block may turn out to have fewer than a tile.
    padding: int = 0  # How many elements of it a workgroup keeps, after those that it stages.

    @property
    def may_lack_a_tile(self) -> bool:
        return self.has_any_rows or (isinstance(self.layout, Matrix) and not dims.is_static(self.per_matrix))


def staged_bytes(packed: Packed, elements: Dim) -> Dim:
    return dims.round_up(elements * packed.staging.staged.itemsize + SLACK_BYTES, LINE_BYTES)


def _fetching(target: Target, packed: Packed, blocks: Blocks, source: Activations) -> Fetching | None:
    tile, problem = packed.tile, packed.problem
    is_near = dims.estimate(blocks.rows * blocks.row_inputs) * source.dtype.itemsize <= target.l2_bytes // 4
    if tile.rows == 1 or (packed.is_specialized and (isinstance(blocks.layout, Matrix) or is_near)):
        return None
    if math.ceil(problem.columns / tile.columns) > blocks.panels:
        if not tuning.holds_two_panels(target, problem, tile):
            return None
        tiles = math.ceil(blocks.block_rows / tile.rows)
        row_bytes = packed.panel_words * WORD_BYTES // (tiles * tile.rows)
        distance = blocks.panels * packed.panel_words
    else:
        distance, row_bytes = 0, blocks.row_inputs * source.dtype.itemsize
    row_bytes //= problem.groups
    step_bytes = dims.ceil_div(row_bytes * tile.rows, problem.runs * problem.steps)
    return Fetching(Pushed(distance), Pushed(row_bytes), Pushed(step_bytes))


def suits(tail: Tail, columns: Dim) -> bool:
    """Whether to take an epilogue. On a few lanes at a time, it would cost more than in a pass of its own."""
    return (
        tail.epilogue.is_identity
        or typical(columns) >= _FEWEST_FUSED_COLUMNS
        or dims.estimate(tail.result.size) < _FEW_RESULTS
    )


def _narrowed(
    site: Site, source: Activations, packed: Packed, blocks: Blocks, staging: Staging | None, scratch: Dim
) -> tuple[RowLayout, Activations, Staging | None, Dim]:
    """What a contraction takes in place of these, so that its rows have 16 bits."""
    narrowing, rows = packed.narrowing, blocks.block_rows
    assert narrowing is not None
    narrower, size = narrowing.narrower(site.target, rows, packed.tile.rows, has_any_rows=blocks.may_lack_a_tile)
    length = packed.extent(narrowing.depth)
    # Windows overlap, so those of a large image could take many times the memory of the layer's own tensors.
    is_small = dims.at_most(blocks.per_matrix * size, _SMALL_WINDOWS_BYTES) == 1
    fits = (
        narrowing.runs == 1 or is_small or packed.problem.length <= _MOST_ELEMENTS_OF_A_RESULT * packed.problem.columns
    )
    if not fits or dims.estimate(packed.panel_count) <= blocks.panels:  # Or no other workgroup needs the same rows.
        layout = Narrowed(blocks.layout, narrower.slots, length, narrower, offset=Pushed(scratch))
        return layout, source._replace(views={**source.views, **narrowing.reads}), staging, scratch + size
    each = Work(_NARROWING * narrowing.depth, bytes=F32.itemsize * narrowing.length)
    share = dims.round_up(rows, narrower.together)
    if staging is None:
        share = site.costs.share(rows, each, multiple=narrower.together)
    kernel = NarrowBlocks(blocks.layout, staging, narrower, Pushed(share))
    slots = site.temporary(blocks.matrices * blocks.per_matrix * size)
    site.dispatch(
        kernel,
        (dims.ceil_div(rows, share), blocks.per_matrix, blocks.matrices),
        reads={**source.views, **narrowing.reads},
        writes={"result": slots},
        scratch=scratch,
        cost=Work(*(amount * blocks.rows for amount in each)),
    )
    return Narrowed(blocks.layout, narrower.slots, length), Activations({"source": slots}, narrowing.dtype), None, 0


def dispatch(site: Site, source: Activations, packed: Packed, blocks: Blocks, tail: Tail) -> None:
    tile, problem, groups = packed.unrolled_tile, packed.problem, packed.problem.groups
    scratch: Dim = 0
    if blocks.staged is not None:
        scratch = staged_bytes(packed, blocks.staged)
    if blocks.padding:
        scratch += staged_bytes(packed, blocks.padding)
    layout, staging = blocks.layout, None if blocks.staged is None else packed.staging
    if packed.narrowing:
        layout, source, staging, scratch = _narrowed(site, source, packed, blocks, staging, scratch)
    run_steps, expansion = tile.padded_steps(problem.length), None
    has_many_tiles = min(blocks.block_rows, problem.rows) >= _FEWEST_EXPANDING_TILES * tile.rows
    if not tile.format.is_plain and (packed.gathers_rows or (has_many_tiles and tuning.expands(site.target, tile))):
        expansion = Expansion(Pushed(scratch), Pushed(problem.runs * run_steps))
        scratch += (blocks.panels * problem.runs * run_steps + SLACK_STEPS) * tile.columns * WORD_BYTES
    make: Callable[..., Contraction] = Contraction
    if isinstance(tile, BlockTile):
        pitch, scratch = row_pitch(run_steps * WORD_BYTES, problem.runs), dims.round_up(scratch, LINE_BYTES)
        fetches = tile.fetches_for(math.ceil(min(blocks.block_rows, problem.rows) / tile.rows))
        make = partial(GatheringContraction, gathered=Pushed(scratch), pitch=Pushed(pitch), fetches=Pushed(fetches))
        scratch += tile.rows * pitch + SLACK_BYTES
    has_any_rows = blocks.may_lack_a_tile
    kernel = make(
        layout=layout,
        source=source.dtype,
        staging=staging,
        tile=tile,
        panels=packed.panels(blocks.panels),
        numerics=packed.numerics,
        result=packed.result,
        epilogue=tail.epilogue,
        fetching=_fetching(site.target, packed, blocks, source),
        groups=Pushed(groups) if groups > 1 else 1,
        single_row=tuning.choose_tile(site.target, problem._replace(rows=1), tile.packing) if has_any_rows else None,
        expansion=expansion,
        has_tap_sums="tap_sums" in source.views,
    )
    results = blocks.rows * packed.columns * groups
    work, finishing = results * packed.depth, results * (1 + tail.epilogue.cost // 4)
    site.dispatch(
        kernel,
        (dims.ceil_div(packed.panel_count, blocks.panels), blocks.per_matrix, blocks.matrices),
        reads={**source.views, "weights": packed.view, **tail.reads},
        writes=tail.writes,
        scratch=scratch,
        multiply_adds=work,
        cost=tuning.work_of(packed.tile.product, work, finishing, packed.view.length),
    )
