"""Gives each target the kernel builder of its instruction set."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.codegen.builder import Builder
from iree_core.compiler.machine import instructions
from iree_core.compiler.machine.neon import NeonBuilder
from iree_core.compiler.machine.target import Target
from iree_core.compiler.machine.x86 import X86Builder


def builder_type(target: Target) -> type[Builder]:
    return X86Builder if target.is_x86 else NeonBuilder


def builder_for(target: Target, symbol: str, bindings: Sequence[str]) -> Builder:
    return builder_type(target)(symbol, target, bindings, instructions.multipliers(target))
