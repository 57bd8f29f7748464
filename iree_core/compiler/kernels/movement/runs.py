"""Pieces that all data-movement kernels use: loop nests, their division among workgroups, and contiguous runs."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.machine.costs import costs_of

_MOST_UNROLLED_VECTORS = 4


def share(k: Builder, extent: Index, granule: int = 1) -> tuple[Index, Index]:
    """This workgroup's start and count. It gets whole granules, and the last one also what is left over."""
    position, workgroups, granules = k.workgroup(), k.workgroup_count(), extent // granule
    start, stop = ((index * granules).truncated_quotient(workgroups) * granule for index in (position, position + 1))
    return start, k.select(position + 1 == workgroups, extent, stop) - start


@contextlib.contextmanager
def nest(k: Builder, extents: Sequence[Index]) -> Iterator[list[Index]]:
    with contextlib.ExitStack() as loops:
        yield [loops.enter_context(k.loop(extent)) for extent in extents]


def offset_of(position: Sequence[Index], strides: Sequence[Index]) -> Index:
    offset: Index = 0
    for index, stride in zip(position, strides, strict=True):
        offset = offset + index * stride
    return offset


def copy_run(k: Builder, source: Pointer, target: Pointer, count: Index) -> None:
    shortest = costs_of(k.target).string_bytes
    for is_long in k.branches(shortest is not None and count * source.dtype.itemsize >= shortest):
        if is_long:
            k.copy_string(source, target, count * source.dtype.itemsize)
        else:
            _write_run(k, target, count, source.load)


def fill_run(k: Builder, value: Vector, target: Pointer, count: Index) -> None:
    _write_run(k, target, count, lambda offset, lanes, live: k.broadcast(value, lanes))


def _write_run(k: Builder, target: Pointer, count: Index, read: Callable[[Index, int, Index | None], Vector]) -> None:
    lanes = k.target.lanes(target.dtype)
    if not isinstance(count, int):
        for offset, live in k.chunks(count, lanes):
            target.store(offset, read(offset, lanes, live), live)
        return
    if not count:
        return
    # A last vector that overlaps its neighbour is cheaper than a masked one.
    lanes = min(lanes, 1 << (count.bit_length() - 1))
    last = count - lanes
    if count <= _MOST_UNROLLED_VECTORS * lanes:
        for start in range(0, last, lanes):
            target.store(start, read(start, lanes, None))
    else:
        with k.loop(0, last, lanes) as offset:
            target.store(offset, read(offset, lanes, None))
    target.store(last, read(last, lanes, None))
