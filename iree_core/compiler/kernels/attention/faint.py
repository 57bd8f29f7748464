"""Proves that keys behind a mask such as -1e4 have no effect on the result, at the cost of reading them once."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

from iree_core.compiler.codegen.builder import Builder, Pointer, Vector
from iree_core.compiler.kernels.attention.base import AttentionKernel, KeyLists, each_run
from iree_core.dtypes import F32, I32

_VANISHING = -110.0  # Its power is zero in float32, even as a subnormal.
_ROUNDING_ROOM = 1.01


def may_count(k: Builder, kernel: AttentionKernel, lists: KeyLists, largest: Sequence[Vector]) -> Vector:
    """They do not if their values are finite, and beside the `largest` scores a bound on theirs has a power of zero."""
    highest = lists.faint_level.load(0)
    if kernel.masking and kernel.masking.mode == "add":
        reach = _largest_norm(k, kernel) * _largest_element(k, kernel, "keys", kernel.depth, lists.faint)
        highest += reach * (max(abs(kernel.cap or 0), 1) * _ROUNDING_ROOM)
    counts = ~(_largest_element(k, kernel, "values", kernel.value_depth, lists.faint) < math.inf)
    for top in largest:
        counts |= k.any(~((highest - top) * kernel.beta < _VANISHING))
    return counts


def _largest_norm(k: Builder, kernel: AttentionKernel) -> Vector:
    """At least the sum of the magnitudes of each scaled query of the workgroup."""
    queries, lanes = kernel.matrix(k, "queries"), k.target.lanes(F32)
    largest = k.variable(k.constant(0, F32, lanes))
    with k.loop(*kernel.queries.share(k)) as query:
        total = k.variable(k.constant(0, F32, lanes))
        for channel, live in k.chunks(kernel.depth, lanes):
            total.value += abs(queries.row(query).load(channel, lanes, live) * kernel.scale)
        largest.value = _larger(k, largest.value, total.value)
    return k.reduce(largest.value, operator.add)


def _largest_element(k: Builder, kernel: AttentionKernel, name: str, depth: int, keys: Pointer) -> Vector:
    """In magnitude, among those keys or their values."""
    matrix, by_key = kernel.matrix(k, name), kernel.stack(name).column_stride == 1
    lanes = k.target.lanes(F32) if by_key or kernel.stack(name).row_stride == 1 else 1
    largest = k.variable(k.constant(0, F32, lanes))
    with each_run(k, keys) as (start, end):
        part = matrix._replace(start=matrix.row(start))
        part, lines, length = (part, end - start, depth) if by_key else (part.transposed(), depth, end - start)
        with k.loop(lines) as line:
            for offset, live in k.chunks(length, lanes):
                values = part.row(line).load(offset * part.column_stride, lanes, live)
                largest.value = _larger(k, largest.value, values)
    return k.reduce(largest.value, lambda a, b: _larger(k, a, b))


def _larger(k: Builder, a: Vector, b: Vector) -> Vector:
    """Of a magnitude and that of `b`. As an integer, a NaN is larger than any number."""
    return k.max(a.view(I32), abs(b).view(I32)).view(F32)
