"""Chooses how a kernel walks the lines of a tensor, and how workgroups share them."""

from __future__ import annotations

from typing import Generic, NamedTuple, TypeVar

from iree_core.compiler.codegen.extents import Pushed
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim, Shape
from iree_core.compiler.kernels.reduction.lines import Columns, Lines, LongRows, ShortRows
from iree_core.compiler.machine.target import Target
from iree_core.dtypes import DType

_WORKGROUPS = 16
_LEAST_ELEMENTS_PER_WORKGROUP = 4096
_LONGEST_SHORT_ROW = 4
_INDEPENDENT_REGISTERS = 4  # Enough partial results to hide the latency of an addition.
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


def plan_lines(target: Target, extents: Extents, dtype: DType, *, light: bool = False) -> Walk[Lines]:
    """`dtype` is what the kernel computes in. A `light` kernel does so little per step that latency limits it."""
    outer, depth, inner = extents
    if inner != 1:
        return plan_columns(target, extents, dtype)
    if isinstance(depth, int) and 0 < depth <= _LONGEST_SHORT_ROW and outer != 1:
        lanes = fitting_lanes(outer, target.lanes(dtype))
        share, workgroups = _share(extents, lanes)
        return Walk(ShortRows(outer, share, depth, lanes), workgroups)
    registers = _INDEPENDENT_REGISTERS if light else 2
    while registers > 1 and dims.estimate(depth) < 2 * registers * target.lanes(dtype):
        registers //= 2
    return plan_long_rows(extents, registers * target.lanes(dtype))


def plan_long_rows(extents: Extents, most_lanes: int) -> Walk[LongRows]:
    share, workgroups = _share(extents)
    return Walk(LongRows(extents.outer, share, extents.depth, fitting_lanes(extents.depth, most_lanes)), workgroups)


def plan_columns(target: Target, extents: Extents, dtype: DType) -> Walk[Columns]:
    outer, depth, inner = extents
    register = target.lanes(dtype)
    share, workgroups = _share(extents)
    if not isinstance(inner, int) or inner % register:
        lanes = fitting_lanes(inner, 2 * register)
        ways = _INDEPENDENT_REGISTERS // dims.ceil_div(lanes, register)
        return Walk(
            Columns(
                outer,
                share,
                depth=depth,
                lanes=lanes,
                inner=inner,
                width=inner,
                whole_vectors=False,
                ways=dims.estimate(ways),
            ),
            workgroups,
        )
    registers = next(count for count in (_INDEPENDENT_REGISTERS, 2, 1) if inner % (count * register) == 0)
    lanes = registers * register
    least = _LEAST_ELEMENTS_PER_WORKGROUP // max(dims.estimate(depth), 1)
    width = dims.round_up(max(inner * dims.estimate(workgroups) // _WORKGROUPS, least, 1), lanes)
    ways = _INDEPENDENT_REGISTERS // registers
    lines = Columns(
        outer,
        share,
        depth=Pushed(depth),
        lanes=lanes,
        inner=Pushed(inner),
        width=Pushed(width),
        whole_vectors=True,
        ways=ways,
    )
    return Walk(lines, workgroups, dims.ceil_div(inner, width))


def fitting_lanes(extent: Dim, most: int) -> int:
    """The least power of two that covers the extent, up to `most`."""
    return min(most, 1 << max(extent - 1, 0).bit_length()) if isinstance(extent, int) else most


def _share(extents: Extents, multiple: int = 1) -> tuple[Dim | None, Dim]:
    """How many outer positions each workgroup takes, and the number of workgroups."""
    outer, depth, inner = extents
    if outer == 1:
        return None, 1
    least = _LEAST_ELEMENTS_PER_WORKGROUP // dims.maximum(depth * inner, 1) + 1
    share = dims.round_up(dims.maximum(dims.ceil_div(outer, _WORKGROUPS), least), multiple)
    workgroups = dims.ceil_div(outer, share)
    return None if workgroups == 1 else share, workgroups
