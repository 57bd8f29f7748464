"""Intel's matrix unit, AMX: eight registers of 16 rows of 64 bytes, which instructions name by number."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Index, Pointer
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.products import WORD_BYTES
from iree_core.compiler.frozen import frozen
from iree_core.compiler.machine.tile import BlockTile, EvenRows, Lookahead, fetcher
from iree_core.dtypes import I8, U8

_REGISTERS, _ROWS, _ROW_BYTES = 8, 16, 64
_STEPS = _ROW_BYTES // WORD_BYTES
_FIRST_OF_ROWS, _FIRST_OF_WEIGHTS = 4, 6  # The sums of 32 rows and 32 columns fill the registers before these.
_PALETTE, _ROW_BYTES_AT, _ROWS_AT = 1, 16, 48
_FEWEST_FETCHES, _MOST_FETCHES = 8, 32


@frozen
class AmxTile(BlockTile):
    mnemonic: str = ""  # Of the instruction that multiplies.

    @contextmanager
    def in_use(self, k: Builder) -> Iterator[None]:
        """Afterwards the unit is released, so that the system need not save its registers."""
        configuration = np.zeros(64, U8)
        configuration[0] = _PALETTE
        configuration[_ROW_BYTES_AT : _ROW_BYTES_AT + 2 * _REGISTERS : 2] = _ROW_BYTES
        configuration[_ROWS_AT : _ROWS_AT + _REGISTERS] = _ROWS
        _call(k, "ldtilecfg", (), k.table(configuration))
        yield
        _call(k, "tilerelease", ())

    def fetches_for(self, tiles: int) -> int:
        return max(_MOST_FETCHES >> (tiles.bit_length() - 1), _FEWEST_FETCHES)

    def multiply_block(
        self, k: Builder, rows: EvenRows, weights: Pointer, sums: Pointer, ahead: Lookahead | None, fetches: Extent
    ) -> None:
        columns = self.columns
        for is_whole in k.branches(rows.live > _ROWS):
            places = [(half, vector) for half in range(1 + is_whole) for vector in range(len(self.widths))]
            count = k.extent(fetches)
            fetch = fetcher(k, ahead and ahead._replace(step_bytes=ahead.step_bytes * _STEPS // count), 1)
            for register in range(len(places)):
                _call(k, "tilezero", (register,))
            with k.loop(0, rows.size, _ROW_BYTES) as offset:
                for register, (half, vector) in enumerate(places):
                    if vector == 0:
                        start = rows.start + (half * _ROWS * rows.pitch + offset)
                        _call(k, "tileloadd64", (_FIRST_OF_ROWS + half,), start, rows.pitch)
                    if half == 0:
                        start = weights.view(U8) + (offset * columns + vector * _ROW_BYTES)
                        _call(k, "tileloadd64", (_FIRST_OF_WEIGHTS + vector,), start, columns * WORD_BYTES)
                    _call(k, self.mnemonic, (register, _FIRST_OF_ROWS + half, _FIRST_OF_WEIGHTS + vector))
                with k.loop(0, count if ahead else _FEWEST_FETCHES, _FEWEST_FETCHES):
                    for _ in range(_FEWEST_FETCHES):
                        fetch()
            for register, (half, vector) in enumerate(places):
                _call(
                    k,
                    "tilestored64",
                    (register,),
                    sums + (half * _ROWS * columns + vector * _STEPS),
                    columns * WORD_BYTES,
                )


def _call(k: Builder, name: str, registers: tuple[int, ...], *operands: Pointer | Index) -> None:
    arguments = [k.constant(register, I8).llvm for register in registers]
    arguments += [(each if isinstance(each, Pointer) else k.value(each)).llvm for each in operands]
    k.call_for_effect(f"x86.{name}", arguments)
