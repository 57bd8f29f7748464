"""Quantisation and tensor descriptions, as the compiler and the NumPy kernels both see them."""

from __future__ import annotations

from iree_core.dtypes import U8, DType
from iree_core.tuples import NamedTuple


class Quantization(NamedTuple):
    """real = scale * (stored - zero point), with one pair in all or one per index along `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int = 0

    @property
    def per_channel(self) -> bool:
        return len(self.scales) > 1

    @property
    def scale(self) -> float:
        return self.scales[0]

    @property
    def zero_point(self) -> int:
        return self.zero_points[0]


class ArrayType(NamedTuple):
    """What a kernel is told about an operand or a result. A result dim that the kernel itself decides is -1."""

    dtype: DType
    shape: tuple[int, ...]
    quant: Quantization | None = None

    @property
    def scale(self) -> float:
        return self.quant.scale if self.quant else 0.0

    @property
    def zero_point(self) -> int:
        return self.quant.zero_point if self.quant else 0


OMITTED = ArrayType(U8, (0,))
