"""The kernel that maps a recipe over broadcast tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.codegen.pointers import LINE_BYTES
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.elementwise.recipe import Evaluator, Recipe, cost_of
from iree_core.compiler.machine.target import Target
from iree_core.dtypes import F32, U8
from iree_core.tuples import NamedTuple

_HEAVY = 16  # From this cost on, code size matters more than the overhead of the loop.
_HEAVIEST_IN_PAIRS = 32
_HIDES_MASKS = 64  # From this cost on, masking every vector is better than a second copy of the code for the last.
_TRIVIAL = 3
_LEAST_FETCHING = 8  # In a longer recipe, the CPU does not look far enough ahead to hide a miss.
_BYTES_AHEAD = 8192
_FEWEST_PACKED_LANES = 16


def vector_lanes(recipe: Recipe, target: Target) -> int:
    narrowest = min(dtype.itemsize for dtype in (recipe.dtype, *recipe.operands))
    lookups = sum(step.kind == "lookup" for step in recipe.steps)
    light = sum(cost_of(step.kind) for step in recipe.steps if step.kind not in ("lookup", "cast")) < _HEAVY
    if target.has_many_narrow_registers and recipe.cost <= _HEAVIEST_IN_PAIRS and not (light and narrowest < 4):
        return 2 * target.lanes(F32)  # Two chains of dependent instructions, for the small cores that issue in order.
    # A lookup costs the same for a whole register of bytes. So does narrowing, where no masked store does it.
    packs = recipe.steps[-1].kind.startswith("pack")
    if light and (lookups or packs or not target.has_masks or recipe.cost <= _TRIVIAL):
        return target.vector_bytes // min(narrowest, F32.itemsize)
    return target.lanes(F32)


class Placement(NamedTuple):
    """Where a tensor starts in its binding, and its strides along all axes but the columns, in elements."""

    offset: Extent
    strides: tuple[Extent, ...]


@frozen
class Map(Kernel):
    """Applies a recipe to its operands, for a result whose shape is `extents`.

    The last two axes are rows and columns, and all before them number planes. Workgroups take `blocks` of
    (columns, rows, planes). Columns are static only if rows are short; a vector then holds several if it can.
    """

    recipe: Recipe
    extents: tuple[Extent, ...]
    varies: tuple[tuple[bool, ...], ...]  # For each operand and axis: False where it is broadcast.
    blocks: tuple[Extent, Extent, Extent]
    whole_vectors: bool  # Whether rows are known to leave no partial vector.
    placements: tuple[Placement, ...] = ()  # Of the operands and the result, unless all are dense.

    def emit(self, k: Builder) -> None:
        *outer, rows, columns = extents = [k.extent(extent) for extent in self.extents]
        tensors = [k.binding(f"operand{index}", dtype) for index, dtype in enumerate(self.recipe.operands)]
        tensors.append(k.binding("result", self.recipe.dtype))
        plane = _Plane(k, self, rows, columns)
        if self.placements:
            tensors = [tensor + k.extent(place.offset) for tensor, place in zip(tensors, self.placements, strict=True)]
            strides = [list(map(k.extent, place.strides)) for place in self.placements]
        else:
            strides = [_dense_strides(extents, varies) for varies in (*self.varies, (True,) * len(extents))]
        with k.loop(*self.block(k, 2, math.prod(outer))) as index:
            position = _unravel(index, outer)
            starts = [
                tensor + sum(at * step for at, step in zip(position, steps, strict=False))
                for tensor, steps in zip(tensors, strides, strict=True)
            ]
            if plane.packs_rows:
                plane.emit_packed(starts[:-1], starts[-1])
            else:
                plane.emit_rows(starts, [steps[-1] for steps in strides])

    def block(self, k: Builder, axis: int, extent: Index) -> tuple[Index, Index]:
        """This workgroup's range along one axis of the grid."""
        if isinstance(extent, int) and extent == 1:
            return 0, 1
        size = k.extent(self.blocks[axis])
        start = k.workgroup(axis) * size
        return start, k.min(start + size, extent)


class _Plane:
    def __init__(self, k: Builder, spec: Map, rows: Index, columns: Index) -> None:
        self._k, self._spec, self._rows, self._columns = k, spec, rows, columns
        self._lanes = vector_lanes(spec.recipe, k.target)
        packed_lanes = max(self._lanes, _FEWEST_PACKED_LANES)
        self.packs_rows = isinstance(columns, int) and 2 * columns <= packed_lanes and not spec.placements
        self._lanes = packed_lanes if self.packs_rows else self._lanes
        self._evaluator = Evaluator(k, spec.recipe)
        self._parameters = self._evaluator.load_parameters(self._lanes)
        self._selects = any(step.kind == "select" for step in spec.recipe.steps)
        self._varies = [varies[-2:] for varies in spec.varies]

    def _store(self, result: Pointer, operands: Sequence[Vector], live: Index) -> None:
        value = self._evaluator.evaluate(operands, live, self._parameters)
        result.store(0, value.astype(result.dtype), live)

    def emit_rows(self, tensors: Sequence[Pointer], row_strides: Sequence[Index]) -> None:
        k, lanes, columns = self._k, self._lanes, self._columns
        start, stop = (0, columns) if isinstance(columns, int) else self._spec.block(k, 0, columns)
        with k.loop(*self._spec.block(k, 1, self._rows)) as row:
            *sources, result_line = (tensor + row * step for tensor, step in zip(tensors, row_strides, strict=True))
            lines = [
                line if by_column else line.broadcast(0, lanes)
                for line, (_, by_column) in zip(sources, self._varies, strict=True)
            ]

            def emit_vector(column: Index, live: Index) -> None:
                width = 1 << (live - 1).bit_length() if isinstance(live, int) else lanes
                operands = [
                    line.load(column, width, live) if isinstance(line, Pointer) else k.slice(line, 0, width)
                    for line in lines
                ]
                if self._selects:  # LLVM would load only the lanes that are chosen, once it knows which.
                    operands = [k.opaque(x) if x.dtype == F32 else x for x in operands]
                if self._spec.recipe.cost >= _LEAST_FETCHING:
                    for line in (*lines, result_line):
                        if isinstance(line, Pointer):
                            _fetch_ahead(line + column, width)
                self._store(result_line + column, operands, live)

            always_masked = k.target.has_masks and self._spec.recipe.cost >= _HIDES_MASKS and isinstance(stop, Vector)
            if self._spec.whole_vectors or always_masked:
                with k.loop(start, stop, lanes) as column:
                    emit_vector(column, lanes if self._spec.whole_vectors else stop - column)
            else:
                for column, live in k.chunks(stop - start, lanes, start):
                    emit_vector(column, live)

    def emit_packed(self, sources: Sequence[Pointer], result: Pointer) -> None:
        """Each vector holds as many whole rows as fit."""
        k, lanes, columns = self._k, self._lanes, self._columns
        assert isinstance(columns, int)
        group = lanes // columns
        row_of_lane = [min(lane // columns, group - 1) for lane in range(lanes)]
        column_of_lane = [lane % columns for lane in range(lanes)]
        fixed = {
            index: k.shuffle(source.load(0, lanes, columns), column_of_lane)
            if by_column
            else source.broadcast(0, lanes)
            for index, (source, (by_row, by_column)) in enumerate(zip(sources, self._varies, strict=True))
            if not by_row
        }
        start, stop = self._spec.block(k, 1, self._rows)
        for row, count in k.chunks(stop - start, group, start):
            operands = []
            for index, (source, (_, by_column)) in enumerate(zip(sources, self._varies, strict=True)):
                if index in fixed:
                    operands.append(fixed[index])
                elif by_column:
                    operands.append(source.load(row * columns, lanes, count * columns))
                else:
                    operands.append(k.shuffle(source.load(row, lanes, count), row_of_lane))
            self._store(result + row * columns, operands, count * columns)


def _fetch_ahead(start: Pointer, lanes: int) -> None:
    for offset in range(0, lanes * start.dtype.itemsize, LINE_BYTES):
        start.view(U8).prefetch(offset + _BYTES_AHEAD)


def _dense_strides(extents: Sequence[Index], varies: Sequence[bool]) -> list[Index]:
    """Along all axes but the columns."""
    strides: list[Index] = []
    size: Index = 1
    for extent, moves in zip(extents[::-1], varies[::-1], strict=True):
        strides.insert(0, size if moves else 0)
        size = size * extent if moves else size
    return strides[:-1]


def _unravel(index: Index, extents: Sequence[Index]) -> list[Index]:
    position: list[Index] = []
    for extent in extents[:0:-1]:
        position.insert(0, index % extent)
        index //= extent
    return [index, *position] if extents else []
