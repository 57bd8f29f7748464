"""Values that are no tensors, such as lists. They exist only while a model is imported, as bundles of tensors."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar, Protocol

import numpy as np

from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ir.types import TensorType

VARIANT = np.dtype([("variant", object)])


class Packing(Protocol):
    """Which tensors carry a bundle out of a branch or around a loop. Packings compare by value."""

    def union(self, other: Packing, horizon: int) -> Packing:
        """One that suits the bundles of both, and speaks of no symbol whose serial number is past the horizon."""

    def parts(self, bundle: Value) -> list[Value]: ...

    def joined(self, parts: Iterator[Value]) -> Bundle:
        """Undoes `parts`, taking as many as it gave."""


class Bundle(Value):
    """It is never an operand of a node."""

    kind: ClassVar[str]

    def __init__(self, packing: Packing) -> None:
        super().__init__(TensorType(VARIANT, ()))
        self.packing = packing

    @property
    def length(self) -> Dim:
        """How many items it holds."""
        return 1

    def zeroed(self) -> Bundle:
        """The same shapes, holding zeros."""
        raise NotImplementedError
