"""Chooses how a kernel walks the lines of a tensor, and how workgroups share them."""

from __future__ import annotations

import math
from typing import Generic, TypeVar

from iree_core.compiler.codegen.extents import Pushed
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim, Shape
from iree_core.compiler.kernels.reduction.lines import (
    MOST_GROUPED_DEPTH,
    Columns,
    GroupedRows,
    Lines,
    LongRows,
    ShortRows,
)
from iree_core.compiler.lowering.extents import typical
from iree_core.compiler.machine.costs import Cut, Work, costs_of
from iree_core.compiler.machine.target import Target
from iree_core.dtypes import F32, DType
from iree_core.tuples import NamedTuple

_ELEMENT_OPERATIONS = 8  # Between a sum and a softmax.
_LONGEST_SHORT_ROW, _LONGEST_SHORT_FOLD = 8, 4  # Longer rows that are only folded go in groups.
_INDEPENDENT_REGISTERS = 4  # Enough partial results to hide the latency of an addition.
_GROUPED_ROWS = 8
_L = TypeVar("_L", bound=Lines, covariant=True)


class Extents(NamedTuple):
    outer: Dim
    depth: Dim
    inner: Dim = 1

    @staticmethod
    def around(shape: Shape, first: int, stop: int) -> Extents:
        """The axes from `first` up to `stop` make the depth."""
        return Extents(dims.product(shape[:first]), dims.product(shape[first:stop]), dims.product(shape[stop:]))

    @staticmethod
    def of_rows(shape: Shape) -> Extents:
        return Extents.around(shape, len(shape) - 1, len(shape))


class Walk(Generic[_L]):
    def __init__(self, lines: _L, *workgroups: Dim) -> None:
        self.lines, self.workgroups = lines, workgroups


def plan_folds(target: Target, extents: Extents, dtype: DType) -> Walk[Lines]:
    """For a kernel that only folds, in lanes of `dtype`. Latency and memory limit it."""
    outer, depth, inner = extents
    if inner != 1:
        return plan_columns(target, extents, dtype, target.registers // 2)
    if isinstance(depth, int) and _LONGEST_SHORT_FOLD < depth <= MOST_GROUPED_DEPTH:
        together = min(_GROUPED_ROWS, outer) if isinstance(outer, int) and outer else _GROUPED_ROWS
        share, workgroups = _share(target, extents, together)
        return Walk(GroupedRows(outer, share, depth, fitting_lanes(depth, target.lanes(dtype)), together), workgroups)
    return plan_lines(target, extents, dtype, _INDEPENDENT_REGISTERS)


def plan_lines(target: Target, extents: Extents, dtype: DType, registers: int = 2) -> Walk[Lines]:
    """`dtype` is what the kernel computes in. A step along a row takes up to so many `registers`."""
    outer, depth, inner = extents
    if inner != 1:
        return plan_columns(target, extents, dtype)
    if isinstance(depth, int) and 0 < depth <= _LONGEST_SHORT_ROW and outer != 1:
        lanes = fitting_lanes(outer, target.lanes(dtype))
        share, workgroups = _share(target, extents, lanes)
        return Walk(ShortRows(outer, share, depth, lanes), workgroups)
    while registers > 1 and dims.estimate(depth) < 2 * registers * target.lanes(dtype):
        registers //= 2
    return plan_long_rows(target, extents, registers * target.lanes(dtype))


def plan_scans(target: Target, extents: Extents, dtype: DType) -> Walk[Columns | GroupedRows]:
    """For a kernel that takes the steps of a line in order. Rows go side by side, so that none waits for its last."""
    outer, depth, inner = extents
    if inner != 1:
        return plan_columns(target, extents, dtype)
    together = min(_INDEPENDENT_REGISTERS, typical(outer))
    share, workgroups = _share(target, extents, together)
    return Walk(GroupedRows(outer, share, depth, 1, together), workgroups)


def plan_long_rows(target: Target, extents: Extents, most_lanes: int) -> Walk[LongRows]:
    share, workgroups = _share(target, extents)
    return Walk(LongRows(extents.outer, share, extents.depth, fitting_lanes(extents.depth, most_lanes)), workgroups)


def plan_columns(
    target: Target, extents: Extents, dtype: DType, most_registers: int = _INDEPENDENT_REGISTERS
) -> Walk[Columns]:
    """Each strip of columns is another pass over the tensor, so they are as few as the registers allow."""
    outer, depth, inner = extents
    register = target.lanes(dtype)
    share, workgroups = _share(target, extents)
    if isinstance(inner, int) and inner > most_registers * register:
        options = most_registers, most_registers // 2
        lanes = register * min(options, key=lambda count: math.ceil(inner / (count * register)) * (count + 1))
    else:
        lanes = fitting_lanes(inner, (most_registers if isinstance(inner, int) else 2) * register)
    ways = math.ceil(_INDEPENDENT_REGISTERS / math.ceil(lanes / register))
    if not isinstance(inner, int) or inner < lanes:
        return Walk(Columns(outer, share, depth, lanes, inner, width=inner, whole_vectors=False, ways=ways), workgroups)
    work, outer_parts = _work(typical(outer) * typical(depth) * inner), Cut(dims.estimate(workgroups), most=1)
    width = costs_of(target).split(work, Cut(math.ceil(inner / lanes)), outer_parts)[0] * lanes
    lines = Columns(outer, share, Pushed(depth), lanes, Pushed(inner), Pushed(width), whole_vectors=True, ways=ways)
    return Walk(lines, workgroups, dims.ceil_div(inner, width))


def fitting_lanes(extent: Dim, most: int) -> int:
    """The least power of two that covers the extent, up to `most`."""
    return min(most, 1 << max(extent - 1, 0).bit_length()) if isinstance(extent, int) else most


def _work(elements: Dim) -> Work:
    return Work(_ELEMENT_OPERATIONS * elements, bytes=F32.itemsize * elements)


def _share(target: Target, extents: Extents, multiple: int = 1) -> tuple[Dim | None, Dim]:
    """How many outer positions each workgroup takes, and the number of workgroups."""
    outer, depth, inner = extents
    if outer == 1:
        return None, 1
    share = costs_of(target).share(outer, _work(depth * inner), multiple=multiple)
    workgroups = dims.ceil_div(outer, share)
    return None if workgroups == 1 else share, workgroups
