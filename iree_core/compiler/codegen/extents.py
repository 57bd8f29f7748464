"""Sizes in a kernel's specification, which may only be known at run time."""

from __future__ import annotations

from typing import TypeAlias

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir.dims import Dim, Expr


@frozen
class Pushed:
    """An extent that is passed at run time even if it is static, so that layers share one kernel."""

    dim: Dim


@frozen
class PushConstant:
    """Stands for a symbolic or pushed extent in the kernel that is compiled."""

    index: int


Extent: TypeAlias = int | Expr | Pushed | PushConstant
