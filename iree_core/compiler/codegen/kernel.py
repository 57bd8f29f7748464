"""What a kernel is, and how run-time extents reach it."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir.dims import Dim, Expr
from iree_core.compiler.ir.fields import replace_leaves

if TYPE_CHECKING:
    from iree_core.compiler.codegen.builder import Builder


@frozen
class Pushed:
    """An extent that is passed at run time even if it is static, so that layers share one kernel."""

    dim: Dim


@frozen
class PushConstant:
    """Stands for a symbolic or pushed extent in the kernel that is compiled."""

    index: int


Extent: TypeAlias = int | Expr | Pushed | PushConstant


@frozen
class Kernel:
    """The specification of one entry point. Equal specifications share their code."""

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
