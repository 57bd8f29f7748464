"""An operator that only NumPy runs, and about which no rule needs to know anything."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.inference import Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import TensorType


@frozen
class NumPyCall(Op):
    """Calls the kernel `name`. Whoever adds it has checked the operands and worked out the `shapes` of the results.

    A string among the extents names one that the kernel decides.
    """

    name: str
    keywords: tuple[tuple[str, Any], ...]
    shapes: tuple[tuple[Dim | str, ...], ...]

    @property
    def kernel(self) -> str:  # type: ignore[override]
        return self.name

    def infer(self, s: Inference, *operands: TensorType | None) -> Sequence[TensorType]:
        names = dict.fromkeys(dim for shape in self.shapes for dim in shape if isinstance(dim, str))
        decided = {name: s.data_dependent() for name in names}
        shapes = ([decided[dim] if isinstance(dim, str) else dim for dim in shape] for shape in self.shapes)
        return [s.result(shape, index) for index, shape in enumerate(shapes)]

    def attributes(self) -> dict[str, Any]:
        return dict(self.keywords)


@frozen
class NumPyCallWithEffects(NumPyCall):
    has_effects = True
