"""How the rows of a contraction lie once they are rounded to 16 bits."""

from __future__ import annotations

import numpy as np

from iree_core.compiler.codegen.extents import Pushed
from iree_core.compiler.codegen.pointers import LINE_BYTES
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.kernels.contraction.narrowed_rows import Narrower, Slots
from iree_core.compiler.machine.target import Target
from iree_core.compiler.schedule.storage import View
from iree_core.dtypes import F32, Array, DType
from iree_core.tuples import NamedTuple


class Narrowing(NamedTuple):
    """Rows of so many `runs` of this `length` become elements of `dtype`."""

    dtype: DType
    runs: int
    length: Dim
    balance: View | None = None

    @property
    def depth(self) -> Dim:
        return self.runs * (self.length + self.length % 2)

    @property
    def reads(self) -> dict[str, View]:
        return {"balance": self.balance} if self.balance else {}

    def joined(self, weights: Array, filler: int = 0) -> Array:
        """`[column][run][element]` weights as one run, to match the rows."""
        if weights.shape[2] % 2:
            weights = np.pad(weights, ((0, 0), (0, 0), (0, 1)), constant_values=filler)
        return weights.reshape(len(weights), 1, -1)

    def pitch(self, target: Target) -> Dim:
        pair = 2 * target.lanes(F32)
        return dims.round_up(self.depth - self.length - self.length % 2 + dims.round_up(self.length, pair), pair)

    def narrower(self, target: Target, rows: int, together: int, *, has_any_rows: bool) -> tuple[Narrower, Dim]:
        """For blocks of up to so many rows. It comes with the size of a slot."""
        rows, pitch = rows + -rows % together, self.pitch(target)
        first_row = dims.round_up(rows * F32.itemsize, LINE_BYTES)
        size = dims.round_up(first_row + rows * pitch * self.dtype.itemsize, LINE_BYTES)
        rest = self.length % (2 * target.lanes(F32))
        slots = Slots(self.dtype, Pushed(size), Pushed(first_row), Pushed(pitch))
        whole = self.length - rest
        looped = whole if whole in (0, 2 * target.lanes(F32)) else Pushed(whole)
        return Narrower(slots, together, looped, rest, self.balance is not None, has_any_rows), size
