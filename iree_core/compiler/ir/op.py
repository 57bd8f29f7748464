"""The base of all operators."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir.inference import Inference
from iree_core.compiler.ir.types import TensorType
from iree_core.dtypes import Array


@frozen
class Op:
    """An operator with its attributes: numbers, strings, bytes, dims, dtypes, quantisations and tuples of them."""

    kernel: ClassVar[str] = ""
    """The NumPy kernel that defines it, as "module.function". It gets the fields as keywords, with dims as ints."""

    has_effects: ClassVar[bool] = False
    """It reads or writes state, so it is never folded, moved or dropped."""

    def infer(self, s: Inference, *operands: Any, **unused: Any) -> TensorType | Sequence[TensorType]:
        """Checks the operands' types (None for an omitted one) and gives the results'."""
        raise NotImplementedError

    def fold_symbolic(self, results: Sequence[TensorType], *operands: Any, **unused: Any) -> Sequence[Array] | None:
        """Computes small integer results from operands that are object arrays of dims, or gives None.

        This is what makes shape arithmetic free at run time.
        """
        return None

    @property
    def import_name(self) -> str:
        """The VM import that runs it when no generated code does."""
        return f"vmla.{self.kernel}"

    def attributes(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
