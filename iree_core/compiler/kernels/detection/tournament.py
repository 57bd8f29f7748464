"""Takes scores best first, without sorting them."""

from __future__ import annotations

import itertools
import math

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.dtypes import F32, I32, I64

OUT = -math.inf
"""The score of what does not compete."""

_FAN = 16


def _level_sizes(count: int) -> list[int]:
    sizes = [count]
    while sizes[-1] > 1 or len(sizes) == 1:
        sizes.append(max(math.ceil(sizes[-1] / _FAN), 1))
    return sizes


def tournament_bytes(count: int) -> int:
    return (sum(_level_sizes(count)[1:]) * _FAN + 1) * F32.itemsize


class Tournament:
    """A tree whose every node holds the best of its children. Its leaves are the `count` scores at `memory`."""

    def __init__(self, k: Builder, memory: Pointer, count: int) -> None:
        self._k, self._levels = k, [memory]
        for size, groups in itertools.pairwise(_level_sizes(count)):
            self._levels.append(self._levels[-1] + groups * _FAN)
            children, parents = self._levels[-2:]
            children.store(size, k.constant(OUT, F32, _FAN), groups * _FAN - size)
            with k.loop(groups) as group:
                self._replay(children, parents, group)

    def best(self) -> Vector:
        return self._levels[-1].load()

    def take_best(self) -> Index:
        """Removes the best score, the first of equal ones, and gives its position."""
        k, best = self._k, self.best()
        path: list[Index] = [0]
        for level in reversed(self._levels[:-1]):
            hits = level.load(path[-1] * _FAN, _FAN) == best
            path.append(path[-1] * _FAN + k.reduce(k.select(hits, k.iota(_FAN, I32), _FAN - 1), k.min).astype(I64))
        self._levels[0].store(path[-1], k.constant(OUT, F32))
        for (children, parents), group in zip(itertools.pairwise(self._levels), reversed(path[:-1]), strict=True):
            self._replay(children, parents, group)
        return path[-1]

    def _replay(self, children: Pointer, parents: Pointer, group: Index) -> None:
        parents.store(group, self._k.reduce(children.load(group * _FAN, _FAN), self._k.max))
