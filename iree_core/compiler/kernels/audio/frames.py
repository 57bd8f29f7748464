"""Turns the rows of a workgroup's frames into vectors that hold one element of each, and back."""

from __future__ import annotations

from collections.abc import Iterator

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.dtypes import F64


class Columns:
    """An array of vectors."""

    def __init__(self, start: Pointer, lanes: int) -> None:
        self._start, self._lanes = start, lanes

    def __getitem__(self, index: Index) -> Vector:
        return self._start.load(index * self._lanes, self._lanes)

    def __setitem__(self, index: Index, vector: Vector) -> None:
        self._start.store(index * self._lanes, vector)

    def after(self, count: Index) -> Pointer:
        return self._start + count * self._lanes


class Frames:
    """The frames of this workgroup along axis 0. Lanes past the last frame repeat it."""

    def __init__(self, k: Builder, count: Index) -> None:
        self._k, self.lanes = k, k.target.lanes(F64)
        self._rows = [k.min(k.workgroup() * self.lanes + lane, count - 1) for lane in range(self.lanes)]

    def load(self, first: Pointer, stride: Index, length: int) -> Iterator[tuple[Index, Vector]]:
        """Each column with its position. Zeros follow up to a whole number of vectors."""
        k, rows = self._k, [first + row * stride for row in self._rows]
        for start, live in k.chunks(length, self.lanes):
            for offset, column in enumerate(k.transpose([row.load(start, self.lanes, live) for row in rows])):
                yield start + offset, column

    def store(self, first: Pointer, columns: Columns, length: int) -> None:
        """Writes dense rows. `columns` is read up to a whole number of vectors."""
        k, rows = self._k, [first + row * length for row in self._rows]
        for start, live in k.chunks(length, self.lanes):
            pieces = k.transpose([columns[start + offset] for offset in range(self.lanes)])
            for row, piece in zip(rows, pieces, strict=True):
                row.store(start, piece, live)
