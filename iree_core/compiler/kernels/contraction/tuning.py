"""Picks tiles and workgroup sizes from shapes and target data. Nothing here affects results, rounding aside."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator

from iree_core.compiler.codegen.products import WORD_BYTES, Product
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.machine import instructions
from iree_core.compiler.machine.costs import LATENCY, LOAD, Cut, Work, costs_of
from iree_core.compiler.machine.formats import Halves
from iree_core.compiler.machine.instructions import Instruction
from iree_core.compiler.machine.target import Target
from iree_core.compiler.machine.tile import BlockTile, DepthTile, Tile
from iree_core.dtypes import I32
from iree_core.tuples import NamedTuple

_MOST_ROWS = 8  # Each row takes a general register for its address.
_MOST_SPANNED_PANELS = 4
_USUAL_MOST_VECTORS = 4
_MANY_ROWS = 840  # Every height of a tile divides this.
_TALLEST = 2  # Of each shape, so many tiles can be the best for many rows.
_STREAM_DISTANCE = 4096
_NARROWEST_VECTOR = 4
_MOST_DEPTH_VECTORS = 8
_MOST_DEPTH_COLUMNS = 128  # Among more, a partial vector hardly counts.
VERY_FEW_COLUMNS = 4

# Costs, in issue slots of one full multiply-add.
_FINISH_VECTOR = 2.5
_FINISH_TILE = 12
_FOLD_VECTOR = 3.0
_LIST_TAP, _ENTER_TAP = 14, 6  # Once for a tile's rows, and for each panel.
_STAGE_VECTOR = 6
_NEAR_WORD, _FAR_WORD = 0.3, 0.45  # From the second cache level, and from beyond it.
_LEAST_GAIN = 1.02  # That is worth another kernel.
_LEAST_NARROWING_GAIN = 1.06  # Of drawn layers that promised less, half lost.
_LEAST_SHARE_SAVED, _LEAST_SAVING = 0.1, 20_000  # That is worth another dispatch too.

_MOST_SHALLOW_STEPS = 36
_LEAST_SHALLOW_ROWS = 512
_MOST_UNROLLED_STEPS = 4
_SMALL_TILE_RESULTS = 128

_FINISH_RESULT = 4  # Operations.
# Rows and weights that another workgroup reads again mostly wait in the cache, or arrive while it multiplies.
# One byte in so many counts. With fewer, the smallest networks slowed down on one core.
_HIDDEN_ROWS, _HIDDEN_WEIGHTS = 16, 32
_WINDOW_STEPS = 300  # To list the rows of a workgroup, and to stage the lines that it shares with its neighbours.
_TILE_STEPS = 20  # To find a tile's rows, once for all the panels of a workgroup.


class Problem(NamedTuple):
    """The sizes of a contraction, which are estimates where they are symbolic."""

    instruction: Instruction
    rows: int  # Of one matrix or image.
    columns: int
    runs: int
    length: int
    has_totals: bool = False  # Each sum has a companion that outlasts a block.
    groups: int = 1  # A workgroup solves so many such problems in turn.
    narrowing: int = 0  # Operations for each element of a row, if it is rounded to 16 bits.
    is_fixed: bool = True  # The weights are packed beforehand, as a unit that multiplies blocks needs them.

    @property
    def steps(self) -> int:
        return math.ceil(self.length / self.instruction.product.per_word)


@functools.lru_cache(maxsize=1024)
def choose_packing(target: Target, problem: Problem, *, along_depth: bool = False) -> Tile:
    """The shape of the panels. It suits many rows whatever their number is, so that all variants share the weights."""
    problem = problem._replace(rows=_MANY_ROWS)
    lanes = target.lanes(I32)
    if (unit := _unit_for(target, problem)) and unit.block:
        return unit.tile(1, (lanes,) * min(math.ceil(problem.columns / lanes), unit.block.vectors)).packing
    shapes = [problem.instruction.tile(1, widths) for widths in _panel_shapes(target, problem)]
    if along_depth and problem.instruction.multiply_add and problem.columns <= _MOST_DEPTH_COLUMNS:
        shapes += _depth_shapes(target, problem)
    candidates = [tile for shape in shapes for tile in itertools.islice(_tiles(target, problem, shape), _TALLEST)]
    return _cheapest(target, problem, candidates).packing


@functools.lru_cache(maxsize=1024)
def choose_tile(target: Target, problem: Problem, packing: Tile) -> Tile:
    """The cheapest tile for weights that are packed so."""
    if isinstance(packing, DepthTile):
        ragged = dataclasses.replace(packing, is_ragged=problem.steps % packing.lanes != 0)
        return _cheapest(target, problem, list(_tiles(target, problem, ragged)))
    if (unit := _unit_for(target, problem)) and unit.block:
        return dataclasses.replace(unit.tile(unit.block.rows, packing.widths), format=packing.format)
    best = _cheapest(target, problem, list(_tiles(target, problem, problem.instruction.tile(1, packing.widths))))
    panels = math.ceil(problem.columns / best.columns)
    wanted = problem.instruction.fewest_sums // (best.rows * len(best.widths)) if problem.rows == best.rows else 1
    has_byte_blocks = problem.has_totals and problem.instruction.product.per_word == WORD_BYTES
    if has_byte_blocks:
        wanted = 1  # The sums of a block wait for none before it, and a single stream of weights arrives fastest.
    most = max(min(wanted, _MOST_SPANNED_PANELS, panels), 1)
    span = min(range(most, 0, -1), key=lambda span: math.ceil(panels / span) * max(span, most - 0.5))
    # Only models that no cache holds have weights in blocks.
    is_far = has_byte_blocks or problem.columns * problem.runs * problem.length > target.l2_bytes // 8
    is_streamed = problem.rows == best.rows and is_far
    return dataclasses.replace(packing, rows=best.rows, span=span, streams=_STREAM_DISTANCE if is_streamed else 0)


def _unit_for(target: Target, problem: Problem) -> Instruction | None:
    if problem.has_totals or not problem.is_fixed:
        return None
    product, depth = problem.instruction.product, problem.runs * problem.length
    return instructions.choose_unit(target, product, rows=problem.rows, columns=problem.columns, depth=depth)


def _cheapest(target: Target, problem: Problem, candidates: list[Tile]) -> Tile:
    (rows, vectors), unusual = costs_of(target).usual_tile, costs_of(target).unusual_tile
    usual = rows, (target.lanes(problem.instruction.sum_type),) * vectors
    return min(
        candidates,
        key=lambda tile: cost(target, problem, tile) * (1 if (tile.rows, tile.widths) == usual else unusual),
    )


def cost(target: Target, problem: Problem, tile: Tile) -> float:
    """The time for the whole problem, in issue slots."""
    lanes = target.lanes(problem.instruction.sum_type)
    if isinstance(tile, DepthTile):
        vectors, width = tile.columns // tile.together, tile.lanes * tile.together
        sums, loads = tile.rows * vectors, tile.rows + vectors
        straddling = 2 * tile.rows * tile.lanes / lanes  # Loads that cross a cache line.
        step = max(sums * max(width / lanes, 0.6), loads, LATENCY) + LOAD * (loads + straddling)
        steps = math.ceil(problem.steps / tile.lanes)
        finish = _FOLD_VECTOR * sums * (1 - 1 / tile.lanes) + _FINISH_VECTOR * tile.rows * len(tile.widths)
    else:
        narrow = costs_of(target).narrow_vector
        slots = sum(1.0 if width == lanes else narrow for width in tile.widths)
        slots += -len(tile.widths) % problem.instruction.vectors_at_once
        loads = tile.rows + len(tile.widths)
        rows = tile.rows + -tile.rows % problem.instruction.rows_at_once + problem.instruction.decoding
        step = max(rows * slots, loads * min(slots, 1), problem.instruction.latency) + LOAD * loads
        steps, finish = problem.steps, _FINISH_VECTOR * tile.rows * len(tile.widths)
    if not holds_two_panels(target, problem, tile):
        step = max(step, _FAR_WORD * tile.columns * problem.steps / steps)
    elif problem.rows > tile.rows and problem.runs * problem.steps * tile.columns * WORD_BYTES > target.l1_bytes:
        step = max(step, _NEAR_WORD * tile.columns * problem.steps / steps)
    tiles = math.ceil(problem.rows / tile.rows) * math.ceil(problem.columns / tile.columns)
    return tiles * (problem.runs * steps * step * (lanes // target.lanes(I32)) + finish + _FINISH_TILE)


def holds_two_panels(target: Target, problem: Problem, tile: Tile) -> bool:
    """Whether the second cache level does. If not, each tile of rows waits for the weights anew."""
    return 2 * problem.runs * problem.steps * tile.columns * WORD_BYTES <= target.l2_bytes


def expands(target: Target, tile: Tile) -> bool:
    """Whether many rows gain from a decoded copy of the weights."""
    is_hidden = isinstance(tile.format, Halves) and costs_of(target).has_spare_units
    return not (tile.format.is_plain or tile.format.decodes_cheaply or is_hidden)


def gains_by_listing(target: Target, problem: Problem, tile: Tile, *, taps: int, needed: float, spared: float) -> bool:
    """Whether tiles should list their taps, if they then do that share of them and stage so many pixels less a row."""
    whole, tiles = cost(target, problem, tile), math.ceil(problem.rows / tile.rows)
    listing = tiles * taps * (_LIST_TAP + _ENTER_TAP * math.ceil(problem.columns / tile.columns))
    return (whole * needed + listing) * _LEAST_GAIN < whole + _staging_cost(target, problem, taps, spared)


def gains_by_staging_once(target: Target, problem: Problem, tile: Tile, *, taps: int, spared: float) -> bool:
    """Whether a dispatch of its own should stage whole images, if that spares so many pixels for each row."""
    saved = _staging_cost(target, problem, taps, spared)
    return saved > max(cost(target, problem, tile) * _LEAST_SHARE_SAVED, _LEAST_SAVING)


def _staging_cost(target: Target, problem: Problem, taps: int, pixels: float) -> float:
    return problem.rows * pixels * problem.runs * problem.steps / taps / target.lanes(I32) * _STAGE_VECTOR


@functools.lru_cache(maxsize=1024)
def gains_by_narrowing(target: Target, floats: Problem, narrow: Problem, needed: float) -> bool:
    """Whether 16-bit operands are faster, if in float32 only that share of the products would be `needed`.

    The rows have no say, so that the same weights give the same answers in a batch of any size.
    """
    rounding = costs_of(target).of_narrowing(target, floats.length, floats.columns, floats.runs)
    return (row_cost(target, narrow) + rounding) * _LEAST_NARROWING_GAIN < row_cost(target, floats) * needed


def row_cost(target: Target, problem: Problem) -> float:
    """Of one among many rows, on the best tile."""
    problem = problem._replace(rows=_MANY_ROWS)
    tile = choose_tile(target, problem, choose_packing(target, problem, along_depth=True))
    return cost(target, problem, tile) / _MANY_ROWS * problem.instruction.issues


def deserves_own_kernel(problem: Problem, tile: Tile) -> bool:
    """Whether a tile does so little that addresses and loop counts must be constants."""
    if isinstance(tile, BlockTile):
        return False
    is_rare = len(tile.widths) == 1 or problem.runs > 1  # Few other layers of a model would share its kernel.
    is_shallow = is_rare and problem.runs * problem.steps <= _MOST_SHALLOW_STEPS
    is_shallow |= problem.groups > 1 and problem.steps <= _MOST_SHALLOW_STEPS
    is_narrow = isinstance(tile, DepthTile) and problem.columns <= VERY_FEW_COLUMNS
    return is_narrow or (is_shallow and problem.rows * problem.groups >= _LEAST_SHALLOW_ROWS)


def unrolled(problem: Problem, tile: Tile) -> Tile:
    """For runs that are known to be as long as the problem's. Only small tiles feel the cost of their loop."""
    if tile.round_words > 1 and not problem.has_totals:
        return tile.unrolled_for(problem.length)
    if isinstance(tile, DepthTile) and deserves_own_kernel(problem, tile):
        rounds = problem.steps // tile.lanes
        return dataclasses.replace(tile, unroll=max(n for n in range(1, _MOST_UNROLLED_STEPS + 1) if rounds % n == 0))
    if tile.step_words > 1 or tile.rows == 1 or problem.has_totals or isinstance(tile, BlockTile):
        return tile
    is_small = tile.rows * tile.columns <= _SMALL_TILE_RESULTS
    most = _MOST_UNROLLED_STEPS if deserves_own_kernel(problem, tile) else 1 + is_small
    return dataclasses.replace(tile, unroll=max(n for n in range(1, most + 1) if problem.steps % n == 0))


def work_of(product: Product, multiply_adds: Dim, results: Dim, weight_bytes: Dim) -> Work:
    return Work(multiply_adds // product.per_word + _FINISH_RESULT * results, bytes=weight_bytes)


def _panel_shapes(target: Target, problem: Problem) -> Iterator[tuple[int, ...]]:
    lanes = target.lanes(problem.instruction.sum_type)
    shapes: list[tuple[int, ...]] = [(_NARROWEST_VECTOR,)]
    is_odd = math.ceil(problem.columns / lanes) % 2  # Otherwise narrower panels waste nothing either.
    for count in range(1, 1 + (costs_of(target).most_vectors if is_odd else _USUAL_MOST_VECTORS)):
        shapes.append((lanes,) * count)
        if lanes // 2 >= _NARROWEST_VECTOR:
            shapes.append((lanes,) * (count - 1) + (lanes // 2,))
    return (widths for widths in shapes if sum(widths[:-1]) < problem.columns)


def _tiles(target: Target, problem: Problem, shape: Tile) -> Iterator[Tile]:
    """Those whose operands fit the registers, the tallest first."""
    vectors, room = len(shape.widths), target.registers
    if isinstance(shape, DepthTile):  # One holds the mask of a ragged run, or the signs to flip.
        vectors, room = shape.columns // shape.together, room - 1
    for rows in range(min(_MOST_ROWS, problem.rows), 0, -1):
        if problem.instruction.registers(rows, vectors, has_totals=problem.has_totals) <= room:
            yield dataclasses.replace(shape, rows=rows)


def _depth_shapes(target: Target, problem: Problem) -> Iterator[DepthTile]:
    full, product = target.lanes(I32), problem.instruction.product
    if problem.columns <= VERY_FEW_COLUMNS:
        for lanes in dict.fromkeys((full, max(full // 2, _NARROWEST_VECTOR))):
            yield DepthTile(product, 1, (problem.columns,), lanes=lanes)
    if not costs_of(target).repeats_words or (problem.columns > full and problem.columns % full == 0):
        return
    for together in (1 << bits for bits in range(full.bit_length() - 1)):
        for columns in range(together, min(together * _MOST_DEPTH_VECTORS + 1, problem.columns + together), together):
            if columns >= problem.columns or columns % _NARROWEST_VECTOR == 0:
                widths = tuple(min(full, columns - first) for first in range(0, columns, full))
                yield DepthTile(product, 1, widths, lanes=full // together, together=together)


class Split(NamedTuple):
    """What one workgroup takes."""

    rows: int
    panels: int


def choose_split(target: Target, problem: Problem, tile: Tile, matrices: int, most_rows: int) -> Split:
    """A workgroup's weights stay in the cache."""
    tiles, panels = math.ceil(problem.rows / tile.rows), math.ceil(problem.columns / (tile.span * tile.columns))
    row_words, cache_bytes = max(problem.runs * problem.steps, 1), target.l2_bytes // 4
    operations = cost(target, problem, tile) * target.lanes(I32) * matrices * problem.groups
    if isinstance(tile, BlockTile) and (unit := _unit_for(target, problem)):
        operations, cache_bytes = operations / unit.gain, cache_bytes // 2  # It waits for what was not fetched ahead.
    rows, weights = matrices * problem.rows, matrices * problem.groups * problem.columns * row_words
    reading = Work(bytes=rows * problem.steps * WORD_BYTES // _HIDDEN_ROWS, steps=matrices * tiles * _TILE_STEPS)
    if isinstance(tile, BlockTile):
        reading = reading._replace(operations=2 * rows * row_words)  # A load and a store gather each word.
    reading = reading._replace(operations=reading.operations + rows * problem.length * problem.narrowing)
    decoding = problem.instruction.expanding if expands(target, tile) else 0
    setup = matrices * _WINDOW_STEPS if problem.runs > 1 else 0
    reading = reading._replace(steps=reading.steps + setup)
    rereading = Work(weights * decoding, bytes=weights * WORD_BYTES // _HIDDEN_WEIGHTS, steps=setup)
    across, down, _ = costs_of(target).split(
        Work(int(operations)),
        Cut(panels, cache_bytes // (row_words * WORD_BYTES * tile.span * tile.columns), reading),
        Cut(tiles, most_rows // tile.rows, rereading),
        Cut(matrices, most=1),
    )
    return Split(down * tile.rows, across * tile.span)
