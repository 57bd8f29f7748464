"""Operators that take parts of a tensor."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ops.movement import Slice
from iree_core.tuples import NamedTuple
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.layout import as_output, checked_axis, from_front, integer, is_wildcard, vector
from tflite_shim.importer.registry import converter


class _Range(NamedTuple):
    start: Dim
    size: Dim
    step: Dim = 1


@converter("SLICE")
def slice_(c: Conversion) -> Sequence[Value]:
    x, begin, size = c.inputs(3)
    starts, wanted = vector(c, begin, "begin", x.rank), vector(c, size, "size", x.rank)
    sizes = [
        dims.select(is_wildcard(c, count), extent - start, count)
        for extent, start, count in zip(x.shape, starts, wanted, strict=True)
    ]
    return c.finish(Slice.box(starts, sizes), x)


@converter("STRIDED_SLICE")
def strided_slice(c: Conversion) -> Value:
    ranges, shape = strided_ranges(c)
    return as_output(c, _take(c, c.input(0), ranges), shape)


def strided_ranges(c: Conversion) -> tuple[list[_Range], list[Dim]]:
    """What a STRIDED_SLICE takes along each axis, and the shape that it gives that."""
    x, begin, end, strides = c.inputs(4)
    begins = vector(c, begin, "begin")
    ends, steps = vector(c, end, "end", len(begins)), vector(c, strides, "strides", len(begins))
    ranges: list[_Range] = []
    shape: list[Dim] = []
    for entry in _entries(c, x, len(begins)):
        if entry is not None and _is_set(c.options.new_axis_mask, entry):
            shape.append(1)
            continue
        extent = x.shape[len(ranges)]
        if entry is None:
            ranges.append(_Range(0, extent))
        else:
            ranges.append(_range(c, entry, extent, begins[entry], ends[entry], steps[entry]))
        if entry is None or not _is_set(c.options.shrink_axis_mask, entry):
            shape.append(ranges[-1].size)
    return ranges, shape


def _is_set(mask: int, entry: int) -> bool:
    return bool(mask >> entry & 1)


def _entries(c: Conversion, x: Value, count: int) -> list[int | None]:
    """The entries of the index, with None for each axis that the ellipsis, written or implied, stands for."""
    ellipses = [entry for entry in range(count) if _is_set(c.options.ellipsis_mask, entry)]
    c.require(len(ellipses) <= 1, "there is more than one ellipsis")
    written = [entry for entry in range(count) if entry not in ellipses]
    indexed = sum(not _is_set(c.options.new_axis_mask, entry) for entry in written)
    c.require(indexed <= x.rank, "{} indices are too many for {}", indexed, x.type)
    gap = ellipses[0] if ellipses else count
    return [*written[:gap], *[None] * (x.rank - indexed), *written[gap:]]


def _range(c: Conversion, entry: int, extent: Dim, begin: Dim, end: Dim, step: Dim) -> _Range:
    options = c.options
    c.require(1 - dims.equal(step, 0), "stride value has to be non-zero")
    backwards = dims.less(step, 0)

    def clamped(index: Dim) -> Dim:
        if dims.bounds(index)[1] < 0:
            return dims.maximum(index + extent, -backwards)
        return dims.minimum(dims.maximum(from_front(index, extent), -backwards), extent - backwards)

    from_edge = _is_set(options.begin_mask, entry)
    start = backwards * (extent - 1) if from_edge else clamped(begin)
    if _is_set(options.shrink_axis_mask, entry):
        return _Range(start if from_edge or dims.is_static(start) else from_front(begin, extent), 1)
    if _is_set(options.end_mask, entry):
        stop = dims.select(backwards, -1, extent)
    else:
        stop = start + end if options.offset else clamped(end)
    distance = dims.maximum(dims.select(backwards, start - stop, stop - start), 0)
    return _Range(start, dims.ceil_div(distance, dims.maximum(step, -step)), step)


def _take(c: Conversion, x: Value, ranges: Sequence[_Range]) -> Value:
    if all(taken == (0, extent, 1) for taken, extent in zip(ranges, x.shape, strict=True)):
        return x
    return c.builder.add(Slice(*zip(*ranges, strict=True)), x)


@converter("REVERSE_V2")
def reverse(c: Conversion) -> Value:
    x, operand = c.inputs(2)
    axes = [checked_axis(c, axis, x.rank) for axis in vector(c, operand, "list of axes")]
    flips = [dims.any_of(*(dims.equal(axis, position) for axis in axes)) for position in range(x.rank)]
    ranges = [_Range(flip * (extent - 1), extent, 1 - 2 * flip) for flip, extent in zip(flips, x.shape, strict=True)]
    return as_output(c, _take(c, x, ranges))


@converter("SPLIT")
def split(c: Conversion) -> list[Value]:
    count = c.options.num_splits
    operand, x = c.inputs(2, outputs=count)
    axis = checked_axis(c, integer(c, operand, "axis"), x.rank)
    extent = dims.pick(x.shape, axis)
    c.require(count > 0 and dims.equal(extent % count, 0), "Not an even split: {} into {} parts", extent, count)
    parts = _cut(c, x, axis, [extent // count] * count)
    return [as_output(c, part, position=position) for position, part in enumerate(parts)]


@converter("SPLIT_V")
def split_v(c: Conversion) -> list[Value]:
    x, size_splits, operand = c.inputs(3, outputs=c.options.num_splits)
    wanted = vector(c, size_splits, "list of sizes", c.options.num_splits)
    axis = checked_axis(c, integer(c, operand, "axis"), x.rank)
    extent, wild = dims.pick(x.shape, axis), [is_wildcard(c, size) for size in wanted]
    c.require(dims.at_most(dims.total(wild), 1), "the sizes {} hold more than one -1", wanted)
    missing = extent - dims.total(wanted)
    sizes = [dims.select(is_wild, size + missing, size) for size, is_wild in zip(wanted, wild, strict=True)]
    c.require(dims.equal(dims.total(sizes), extent), "the sizes {} must sum to {}", wanted, extent)
    return [as_output(c, part, position=position) for position, part in enumerate(_cut(c, x, axis, sizes))]


@converter("UNPACK")
def unpack(c: Conversion) -> list[Value]:
    count = c.options.num
    (x,) = c.inputs(1, outputs=count)
    axis = c.axis(c.options.axis, x.rank)
    c.require(dims.equal(x.shape[axis], count), "cannot unpack axis {} of {} into {} parts", axis, x.type, count)
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    return [as_output(c, part, shape, position) for position, part in enumerate(_cut(c, x, axis, [1] * count))]


def _cut(c: Conversion, x: Value, axis: Dim, sizes: Sequence[Dim]) -> list[Value]:
    is_cut = [dims.equal(axis, position) for position in range(x.rank)]
    parts = []
    start: Dim = 0
    for size in sizes:
        extents = zip(is_cut, x.shape, strict=True)
        parts.append(_take(c, x, [_Range(cut * start, dims.select(cut, size, extent)) for cut, extent in extents]))
        start += size
    return parts
