"""Tensor types."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from functools import cached_property
from typing import cast

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim, Shape
from iree_core.dtypes import I8, NIBBLES, DType, dtype_name
from iree_core.tuples import NamedTuple
from iree_core.vmla.types import Quantization


class Element(NamedTuple):
    """A tensor type without its shape."""

    dtype: DType
    quant: Quantization | None = None


@frozen
class TensorType:
    """A dense, row-major tensor."""

    dtype: DType
    shape: Shape
    quant: Quantization | None = None

    @property
    def element(self) -> Element:
        return Element(self.dtype, self.quant)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @cached_property
    def size(self) -> Dim:
        return dims.product(self.shape)

    @property
    def nbytes(self) -> Dim:
        return self.size * self.dtype.itemsize

    @property
    def is_static(self) -> bool:
        return dims.is_static(*self.shape)

    @property
    def static_shape(self) -> tuple[int, ...]:
        if not self.is_static:
            raise TypeError(f"{self} is not static")
        return cast("tuple[int, ...]", self.shape)

    @property
    def on_host(self) -> bool:
        """Strings and resources are Python objects, which no buffer can hold."""
        return self.dtype.hasobject

    @property
    def scale(self) -> float:
        return self.quant.scale if self.quant else 0.0

    @property
    def zero_point(self) -> int:
        return self.quant.zero_point if self.quant else 0

    @property
    def unpacked(self) -> TensorType:
        """The int8 tensor that one of `NIBBLES` stands for. Any other is itself."""
        return TensorType(I8, (*self.shape[:-1], 2 * self.shape[-1]), self.quant) if self.dtype == NIBBLES else self

    def with_shape(self, shape: Iterable[Dim]) -> TensorType:
        return dataclasses.replace(self, shape=tuple(shape))

    def __repr__(self) -> str:
        return f"{dtype_name(self.dtype)}{list(self.shape)}"
