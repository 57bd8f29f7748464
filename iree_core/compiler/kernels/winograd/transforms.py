"""The three transforms of Winograd's algorithm, along one axis.

A patch of inputs and a filter are both taken to a few points, where they are merely multiplied. The points are zero,
pairs of opposite numbers, and infinity. The two of a pair share their even and their odd terms.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Vector
from iree_core.compiler.frozen import frozen
from iree_core.dtypes import Array
from iree_core.tuples import NamedTuple

# By the size of a patch. These round several times less than the customary 1 and 2, and their product saves multiplies.
_RADII = {4: (1.0,), 6: (2 / 3, 3 / 2)}
PATCH_SIZES = tuple(_RADII)


@frozen
class Transform:
    """Computes `outputs` results of a filter of `taps` from a patch of `size` inputs. Size 1 does nothing."""

    size: int
    taps: int

    @property
    def outputs(self) -> int:
        return self.size - self.taps + 1

    @property
    def _radii(self) -> tuple[float, ...]:
        return _RADII[self.size]

    def filter_matrix(self) -> Array:
        """`[point][tap]`."""
        if self.size == 1:
            return np.ones((1, 1))
        finite = [0.0, *(sign * radius for radius in self._radii for sign in (1, -1))]
        rows = [
            point ** np.arange(self.taps) / math.prod(point - other for other in finite if other != point)
            for point in finite
        ]
        return np.array([*rows, np.arange(self.taps) == self.taps - 1])

    def to_points(self, k: Builder, patch: Sequence[Vector]) -> list[Vector]:
        if self.size == 1:
            return list(patch)

        def vanishing_at(radii: Iterable[float], first: int) -> Vector:
            coefficients = np.atleast_1d(np.poly([radius**2 for radius in radii]))[::-1]
            return _combine(k, zip(coefficients.tolist(), patch[first::2], strict=False))

        values = [vanishing_at(self._radii, 0)]
        for radius in self._radii:
            others = [other for other in self._radii if other != radius]
            odd, even = vanishing_at(others, 1), vanishing_at(others, 2)
            values += [_combine(k, [(1.0, even), (sign * radius, odd)]) for sign in (1, -1)]
        return [*values, vanishing_at(self._radii, 1)]

    def from_points(self, k: Builder, products: Sequence[Vector]) -> list[Vector]:
        if self.size == 1:
            return list(products)
        at_zero, *paired, at_infinity = products
        pairs = list(zip(paired[::2], paired[1::2], strict=True))
        parities = [plus + minus for plus, minus in pairs], [plus - minus for plus, minus in pairs]
        terms = [
            [(radius**power, value) for radius, value in zip(self._radii, parities[power % 2], strict=True)]
            for power in range(self.outputs)
        ]
        terms[0].append((1.0, at_zero))
        terms[-1].append((1.0, at_infinity))
        return [_combine(k, row) for row in terms]


class Transforms(NamedTuple):
    down: Transform
    across: Transform

    @property
    def points(self) -> int:
        """How many products a patch takes."""
        return self.down.size * self.across.size

    @property
    def taps(self) -> int:
        return self.down.taps * self.across.taps


def _combine(k: Builder, terms: Iterable[tuple[float, Vector]]) -> Vector:
    """The weighted sum, with no multiplications by one."""
    (weight, total), *others = sorted(terms, key=lambda term: not math.isclose(term[0], 1))
    if not math.isclose(weight, 1):
        total *= weight
    for weight, value in others:
        if math.isclose(abs(weight), 1):
            total = total + value if weight > 0 else total - value
        else:
            total = k.fma(value, weight, total)
    return total
