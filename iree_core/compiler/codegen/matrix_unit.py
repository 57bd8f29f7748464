"""Intel's matrix unit, AMX: eight registers of 16 rows of 64 bytes, which instructions name by number."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Index, Pointer
from iree_core.dtypes import I8, U8

ROWS, ROW_BYTES = 16, 64

_REGISTERS = 8
_PALETTE, _ROW_BYTES_AT, _ROWS_AT = 1, 16, 48


class MatrixUnit:
    def __init__(self, k: Builder) -> None:
        self._k = k

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Afterwards the unit is released, so that the system need not save its registers."""
        configuration = np.zeros(64, U8)
        configuration[0] = _PALETTE
        configuration[_ROW_BYTES_AT : _ROW_BYTES_AT + 2 * _REGISTERS : 2] = ROW_BYTES
        configuration[_ROWS_AT : _ROWS_AT + _REGISTERS] = ROWS
        self._call("ldtilecfg", (), self._k.table(configuration))
        yield
        self._call("tilerelease", ())

    def clear(self, register: int) -> None:
        self._call("tilezero", (register,))

    def load(self, register: int, start: Pointer, row_pitch: Index) -> None:
        self._call("tileloadd64", (register,), start, row_pitch)

    def store(self, register: int, start: Pointer, row_pitch: Index) -> None:
        self._call("tilestored64", (register,), start, row_pitch)

    def multiply_add(self, sums: int, unsigned_rows: int, signed_columns: int) -> None:
        self._call("tdpbusd", (sums, unsigned_rows, signed_columns))

    def _call(self, name: str, registers: tuple[int, ...], *operands: Pointer | Index) -> None:
        k = self._k
        arguments = [k.constant(register, I8).llvm for register in registers]
        arguments += [(each if isinstance(each, Pointer) else k.value(each)).llvm for each in operands]
        k.call_for_effect(f"x86.{name}", arguments)
