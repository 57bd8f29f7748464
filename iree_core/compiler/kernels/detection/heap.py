"""A binary heap that orders equal keys as the GNU C++ library does, because that decides LiteRT's ties."""

from __future__ import annotations

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.dtypes import F32, I32, I64

ENTRY_BYTES = 8


class Heap:
    """Float keys with integer owners. The largest key is on top."""

    def __init__(self, k: Builder, memory: Pointer, size: int = 0) -> None:
        self._k, self._keys, self._owners = k, memory.view(F32), memory.view(I32) + 1
        self.size = k.variable(size)

    def __getitem__(self, position: Index) -> tuple[Vector, Vector]:
        return self._key(position), self._owners.load(2 * position).astype(I64)

    def __setitem__(self, position: Index, entry: tuple[Vector, Index]) -> None:
        self._keys.store(2 * position, entry[0])
        self._owners.store(2 * position, self._k.value(entry[1]).astype(I32))

    def push(self, key: Vector, owner: Index) -> None:
        self._rise(self.size.value, 0, key, owner)
        self.size.value += 1

    def pop(self) -> tuple[Vector, Vector]:
        top = self[0]
        self.size.value -= 1
        self.replace(0, *self[self.size.value])
        return top

    def replace(self, top: Index, key: Vector, owner: Index) -> None:
        """Moves the hole at `top` all the way down, and lets the entry rise from there."""
        k, size, hole = self._k, self.size.value, self._k.variable(top)
        with k.while_(lambda: 2 * hole.value + 1 < size):
            left = 2 * hole.value + 1
            right = k.min(left + 1, size - 1)
            child = k.select(self._key(right) < self._key(left), left, right)
            self[hole.value] = self[child]
            hole.value = child
        self._rise(hole.value, top, key, owner)

    def _rise(self, start: Vector, top: Index, key: Vector, owner: Index) -> None:
        k, hole = self._k, self._k.variable(start)

        def parent() -> Vector:
            return k.max(hole.value - 1, 0) >> 1

        with k.while_(lambda: (hole.value > top) & (self._key(parent()) < key)):
            self[hole.value] = self[parent()]
            hole.value = parent()
        self[hole.value] = key, owner

    def _key(self, position: Index) -> Vector:
        return self._keys.load(2 * position)
