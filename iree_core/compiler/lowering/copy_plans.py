"""Turns boxes of elements into the cheapest commands that copy them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from iree_core.compiler.codegen.extents import Pushed
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.kernels.movement.shuffled import Column, ShuffledCopy, Stream
from iree_core.compiler.kernels.movement.strided import Axis, JointMoves, Move, StridedCopy
from iree_core.compiler.kernels.movement.transposes import BAND
from iree_core.compiler.lowering.site import Site, numbered
from iree_core.compiler.machine.costs import MOST_WORKGROUPS, Work
from iree_core.compiler.ops.layouts import dot, strides_of
from iree_core.compiler.schedule.storage import View
from iree_core.tuples import NamedTuple

_MOST_MOVES = 16  # For one kernel, which bounds its size and its sources.
_DIVIDING_STEPS = 100  # For a workgroup to find its part.
_SHORTEST_SHARED_RUN_BYTES = 8192  # Each piece of a run starts new streams from memory.
_FEWEST_JOINT_ROWS = 16
_UNITS = (8, 4, 2, 1)
# Shuffling pays while rows are short, and while most of what is loaded is wanted.
_WIDEST_SHUFFLED_ROW, _WIDEST_SHUFFLED_ROW_BYTES = 8, 16
_MOST_LOADED_PER_WANTED = 4
_LONGEST_SHUFFLED_STEP = 8
_LONGEST_SHUFFLED_RUN_BYTES = 12


class Box(NamedTuple):
    """Elements of `source` and their places in the target, with the axes in the target's order."""

    source: Value
    source_offset: Dim
    target_offset: Dim
    axes: tuple[Axis[Dim], ...]

    @property
    def size(self) -> Dim:
        return dims.product(axis.extent for axis in self.axes)

    @property
    def is_contiguous(self) -> bool:
        return all(axis.source == axis.target == 1 for axis in _merged(self.axes))


def axes_of(extents: Iterable[Dim], source: Iterable[Dim], target: Iterable[Dim]) -> tuple[Axis[Dim], ...]:
    return tuple(itertools.starmap(Axis, zip(extents, source, target, strict=True)))


def workgroups_for(site: Site, result: Value) -> Dim:
    """For a kernel that divides the writing of a result by itself."""
    nbytes = result.type.nbytes
    share = site.costs.share(nbytes, copying(1), Work(steps=_DIVIDING_STEPS))
    return dims.minimum(dims.maximum(dims.ceil_div(nbytes, share), 1), MOST_WORKGROUPS)


def copying(nbytes: Dim) -> Work:
    return Work(bytes=2 * nbytes)


def shared_axis(extents: Sequence[Dim], workgroups: Dim) -> int | None:
    """The outermost axis that is long enough to keep all workgroups busy, or else the longest."""
    if workgroups == 1:
        return None
    enough = max(dims.estimate(workgroups), 8)
    return max(range(len(extents)), key=lambda axis: min(dims.estimate(extents[axis]), enough))


def widest_unit(nbytes: Iterable[Dim]) -> int:
    counts = list(nbytes)
    return next(unit for unit in _UNITS if all(count % unit == 0 for count in counts))


def contiguous_source(site: Site, box: Box) -> View:
    itemsize = box.source.dtype.itemsize
    offset = box.source_offset * dims.less(0, box.size)  # An empty box may start anywhere, but its view must not.
    return site.view(box.source).slice(offset * itemsize, box.size * itemsize)


def copy_boxes(site: Site, boxes: Sequence[Box], target: Value) -> None:
    """Fills `target` from boxes that cover each of its elements once."""
    boxes = [box for box in boxes if box.size != 0]
    if all(box.is_contiguous for box in boxes):
        for box in boxes:
            source = contiguous_source(site, box)
            site.copy(source, site.view(target).slice(box.target_offset * target.dtype.itemsize, source.length))
        return
    workgroups = workgroups_for(site, target)
    for first in range(0, len(boxes), _MOST_MOVES):
        batch = boxes[first : first + _MOST_MOVES]
        sources = list(dict.fromkeys(box.source for box in batch))
        shuffled = _shuffled_copy(batch, sources, workgroups) if len(batch) == len(boxes) else None
        kernel = shuffled or _strided_copy(batch, sources, workgroups)
        site.dispatch(kernel, [workgroups], reads=numbered("source", sources), writes={"result": target})


def _strided_copy(boxes: Sequence[Box], sources: Sequence[Value], workgroups: Dim) -> StridedCopy:
    depth, joint = _boxes_of_the_same_rows(boxes, workgroups)
    others = (box for box in boxes if not any(box is member for member in joint))
    moves = tuple(as_move(box, sources.index(box.source), workgroups) for box in others)
    if not joint:
        return StridedCopy(moves)
    loops = _merged_alike([box.axes[:depth] for box in joint])
    extents, itemsize = tuple(axis.extent for axis in loops[0]), joint[0].source.dtype.itemsize
    rows = JointMoves(
        extents,
        target_strides=tuple(axis.target * itemsize for axis in loops[0]),
        source_strides=tuple(tuple(axis.source * itemsize for axis in axes) for axes in loops),
        moves=tuple(as_move(box._replace(axes=box.axes[depth:]), sources.index(box.source), 1) for box in joint),
        shared_axis=shared_axis(extents, workgroups),
    )
    return StridedCopy(moves, rows)


def _boxes_of_the_same_rows(boxes: Sequence[Box], workgroups: Dim) -> tuple[int, list[Box]]:
    """Those that end in runs, and whose first so many axes are the largest one's. They come in the target's order."""

    def rows(box: Box, depth: int) -> list[tuple[Dim, Dim]]:
        return [(axis.extent, axis.target) for axis in box.axes[:depth]]

    runs = [box for box in boxes if box.axes and box.axes[-1].source in (0, 1) and box.axes[-1].target == 1]
    if len(runs) < 2:
        return 0, []
    largest = max(runs, key=lambda box: dims.estimate(box.size))
    for depth in range(len(largest.axes) - 1, 0, -1):
        if largest.axes[depth - 1].target == dims.product(axis.extent for axis in largest.axes[depth:]):
            continue  # Nothing lies between these rows.
        joint = [box for box in runs if len(box.axes) > depth and rows(box, depth) == rows(largest, depth)]
        count = dims.estimate(dims.product(axis.extent for axis in largest.axes[:depth]))
        if len(joint) > 1 and count >= max(dims.estimate(workgroups), _FEWEST_JOINT_ROWS):
            return depth, sorted(joint, key=lambda box: dims.estimate(box.target_offset))
    return 0, []


def as_move(box: Box, source: int, workgroups: Dim) -> Move:
    unit, (box,) = _in_widest_units([box])
    axes = box.axes or (Axis(1, 1, 1),)
    parts = [axis.extent // axis.granule for axis in axes]
    if axes[-1].source in (0, 1) and axes[-1].target == 1 and len(axes) > 1:
        parts[-1] = axes[-1].extent * unit // _SHORTEST_SHARED_RUN_BYTES
    elif any(axis.source == 1 for axis in axes[:-1]):  # A transposition is slow if its rows are cut short.
        parts[-1] = axes[-1].extent // BAND
    shared = shared_axis(parts, workgroups)
    # Slices that differ only in where they start, as the parts of a split do, share their kernel.
    return Move(
        source,
        unit,
        source_offset=Pushed(box.source_offset),
        target_offset=Pushed(box.target_offset),
        axes=axes,
        shared_axis=shared,
    )


def _merged(axes: Iterable[Axis[Dim]]) -> tuple[Axis[Dim], ...]:
    """The same walk in as few loops as possible."""
    return _merged_alike([axes])[0]


def _merged_alike(walks: Sequence[Iterable[Axis[Dim]]]) -> list[tuple[Axis[Dim], ...]]:
    """For walks that have the same extents, and keep them so."""
    merged: list[list[Axis[Dim]]] = [[] for _ in walks]
    for axes in zip(*walks, strict=True):
        if axes[0].extent == 1:
            continue
        continues = all(
            loops and (loops[-1].source, loops[-1].target) == (axis.source * axis.extent, axis.target * axis.extent)
            for loops, axis in zip(merged, axes, strict=True)
        )
        for loops, axis in zip(merged, axes, strict=True):
            loops.append(Axis(loops.pop().extent * axis.extent, axis.source, axis.target) if continues else axis)
    return list(map(tuple, merged))


def _in_widest_units(boxes: Sequence[Box]) -> tuple[int, list[Box]]:
    """Neighbours that always move together become one wider element. Gives its size in bytes."""
    itemsize = boxes[0].source.dtype.itemsize
    runs: list[Dim] = []
    outer: list[tuple[Axis[Dim], ...]] = []
    for box in boxes:
        axes = _merged(box.axes)
        has_run = bool(axes) and axes[-1].source == axes[-1].target == 1
        runs.append(axes[-1].extent if has_run else 1)
        outer.append(axes[:-1] if has_run else axes)
    offsets = [offset for box in boxes for offset in (box.source_offset, box.target_offset)]
    strides = [stride for axes in outer for axis in axes for stride in (axis.source, axis.target)]
    unit = widest_unit(count * itemsize for count in (*runs, *offsets, *strides))

    def scaled(count: Dim) -> Dim:
        return count * itemsize // unit

    def widened(box: Box, axes: Sequence[Axis[Dim]], run: Dim) -> Box:
        loops = [
            *(Axis(axis.extent, scaled(axis.source), scaled(axis.target)) for axis in axes),
            Axis(scaled(run), 1, 1),
        ]
        return Box(box.source, scaled(box.source_offset), scaled(box.target_offset), _merged(loops))

    return unit, list(map(widened, boxes, outer, runs))


def _shuffled_copy(boxes: Sequence[Box], sources: Sequence[Value], workgroups: Dim) -> ShuffledCopy | None:
    unit, boxes = _in_widest_units(boxes)
    depths = range(1, min(len(box.axes) for box in boxes) + 1)
    for depth in depths:
        if all(_has_short_rows(box, depth, boxes[0], unit) for box in boxes):
            break
    else:
        return None
    streams: list[Stream] = []
    columns: dict[int, Column] = {}
    for box in boxes:
        *strides, step = (axis.source for axis in box.axes[:depth])
        inner, first = box.axes[depth:], len(streams)
        for position in itertools.product(*(range(dims.estimate(axis.extent)) for axis in inner)):
            # Nearby elements share their loads; distant ones, such as the planes of an image, are streams apart.
            near = [index * _is_near(axis.source) for index, axis in zip(position, inner, strict=True)]
            offset, within = (dot(part, (axis.source for axis in inner)) for part in (position, near))
            source = sources.index(box.source)
            stream = Stream(source, Pushed(box.source_offset + offset - within), tuple(strides), dims.estimate(step))
            if stream not in streams[first:]:
                streams.append(stream)
            place = dims.estimate(box.target_offset + dot(position, (axis.target for axis in inner)))
            columns[place] = Column(streams.index(stream, first), dims.estimate(within))
    extents = tuple(axis.extent for axis in boxes[0].axes[:depth])
    row = tuple(column for _, column in sorted(columns.items()))
    return ShuffledCopy(unit, extents, tuple(streams), row, shared_axis(extents, workgroups))


def _is_near(stride: Dim, most: int = _LONGEST_SHUFFLED_STEP) -> bool:
    return isinstance(stride, int) and abs(stride) <= most


def _has_short_rows(box: Box, depth: int, first: Box, unit: int) -> bool:
    """Whether the first `depth` axes count all rows of the target, and the others pick a few fixed columns."""
    outer, inner = box.axes[:depth], box.axes[depth:]
    width, last = outer[-1].target, box.axes[-1]
    if not isinstance(width, int) or width > max(_WIDEST_SHUFFLED_ROW, _WIDEST_SHUFFLED_ROW_BYTES // unit):
        return False
    if not _is_near(outer[-1].source, max(_LONGEST_SHUFFLED_STEP, _MOST_LOADED_PER_WANTED * width)):
        return False
    fixed = [box.target_offset, *(number for axis in inner for number in (axis.extent, axis.target))]
    if not dims.is_static(*fixed) or dims.estimate(box.target_offset) >= width:
        return False
    if not inner and any(axis.source == 1 and axis.extent == last.source for axis in outer):
        return False  # A transposition reads each line once for all its rows.
    is_run = last.source in (0, 1) and last.target == 1
    if is_run and (not inner or dims.estimate(last.extent) * unit > _LONGEST_SHUFFLED_RUN_BYTES):
        return False
    extents = [axis.extent for axis in first.axes[:depth]]
    dense = [(extent, stride * width) for extent, stride in zip(extents, strides_of(extents), strict=True)]
    return [(axis.extent, axis.target) for axis in outer] == dense and width == first.axes[depth - 1].target
