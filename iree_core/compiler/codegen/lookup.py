"""Functions of one byte, by table."""

from __future__ import annotations

import functools
import operator

from iree_core.compiler.codegen.builder import Builder, Pointer, Vector
from iree_core.dtypes import I8, U8

_ROW = 16
_FEWEST_SHUFFLED_LANES = 16  # Fewer are faster one by one.
_FEWEST_NEON_LANES = 8


def lookup_bytes(k: Builder, table: Pointer, indices: Vector) -> Vector:
    """`table[indices]` for a table of 256 bytes, indexed by the unsigned bits of each 8-bit lane."""
    if indices.lanes == 1:
        return table.load(indices.view(U8))
    if "neon" in k.target.features and indices.lanes >= _FEWEST_NEON_LANES:
        method = _by_neon_tables
    elif "avx512vbmi" in k.target.features:
        method = _by_permutes
    elif indices.lanes >= _FEWEST_SHUFFLED_LANES:
        method = _by_row_shuffles
    else:
        return table.gather(indices.view(U8))
    return k.by_register(functools.partial(method, k, table.view(U8)), indices.view(U8)).view(table.dtype)


def _by_permutes(k: Builder, table: Pointer, indices: Vector) -> Vector:
    wide = k.slice(indices, 0, 64)
    low, high = (
        k.intrinsic("x86.avx512.vpermi2var.qi.512", U8, 64, table.load(at, 64), wide, table.load(at + 64, 64))
        for at in (0, 128)
    )
    return k.slice(k.select(wide.view(I8) < 0, high, low), 0, indices.lanes)


def _by_row_shuffles(k: Builder, table: Pointer, indices: Vector) -> Vector:
    lanes = indices.lanes
    name = {16: "ssse3.pshuf.b.128", 32: "avx2.pshuf.b", 64: "avx512.pshuf.b.512"}[lanes]
    found = []
    for start in range(0, 256, _ROW):
        row = k.shuffle(table.load(start, _ROW), [lane % _ROW for lane in range(lanes)])
        # Indices of other rows get their top bit set, for which the shuffle yields zero.
        found.append(k.intrinsic(f"x86.{name}", U8, lanes, row, k.saturating_add(indices ^ start, 0x80 - _ROW)))
    return functools.reduce(operator.or_, found)


def _by_neon_tables(k: Builder, table: Pointer, indices: Vector) -> Vector:
    found = []
    for start in range(0, 256, 4 * _ROW):
        rows = [table.load(start + row * _ROW, _ROW) for row in range(4)]
        found.append(k.intrinsic("aarch64.neon.tbl4.v16i8", U8, _ROW, *rows, indices - start))  # Or else zero.
    return functools.reduce(operator.or_, found)
