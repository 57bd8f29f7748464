"""What a kernel is, and how run-time extents reach it."""

from __future__ import annotations

from iree_core.compiler.codegen.builder import Builder
from iree_core.compiler.codegen.extents import PushConstant, Pushed
from iree_core.compiler.frozen import frozen_with_keywords
from iree_core.compiler.ir.dims import Dim, Expr
from iree_core.compiler.ir.fields import replace_leaves


@frozen_with_keywords
class Kernel:
    """The specification of one entry point. Equal specifications share their code."""

    bindings: tuple[str, ...] = ()  # Their names, in order. The dispatch fills them in.

    def emit(self, k: Builder) -> None:
        """Emits the work of one workgroup."""
        raise NotImplementedError


def extract_push_constants(kernel: Kernel) -> tuple[Kernel, list[Dim]]:
    """The kernel with its run-time extents numbered, and their values."""
    values: list[Dim] = []
    numbered: dict[Expr, PushConstant] = {}

    def push(extent: Expr | Pushed) -> PushConstant:
        # Pushed extents never share a number: that they are equal in one layer says nothing of the next.
        if isinstance(extent, Expr) and extent in numbered:
            return numbered[extent]
        constant = PushConstant(len(values))
        values.append(extent.dim if isinstance(extent, Pushed) else extent)
        if isinstance(extent, Expr):
            numbered[extent] = constant
        return constant

    return replace_leaves(kernel, (Expr, Pushed), push), values
