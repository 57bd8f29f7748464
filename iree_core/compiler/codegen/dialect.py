"""What differs between the LLVMs of the llvmlite releases that we accept. Generators write for the newest.

numba pins one release of llvmlite, so an environment that holds both has no choice of it.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from iree_core.compiler.codegen.llvm_text import LlvmValue

if TYPE_CHECKING:
    from llvmlite import binding

_SPLAT_CONSTANTS_SINCE = 18
_NEW_INTRINSIC_SIGNATURES_SINCE = 22


@functools.cache
def llvm_version() -> int:
    from llvmlite import binding  # Deferred: importing the generators should not load LLVM.

    return int(binding.llvm_version_info[0])


def create_context() -> binding.ContextRef:
    """A context with untyped pointers, which llvmlite 0.44 makes only if asked."""
    from llvmlite.binding import context, ffi

    create = ffi.lib.LLVMPY_ContextCreate
    return context.ContextRef(create(True) if create.argtypes else create())


def splat_text(scalar: LlvmValue, lanes: int) -> str:
    """A vector constant with `scalar` in every lane."""
    if llvm_version() >= _SPLAT_CONSTANTS_SINCE:
        return f"splat ({scalar.typed})"
    return f"<{', '.join([scalar.typed] * lanes)}>"


def has_new_intrinsics() -> bool:
    """Whether intrinsics take operands in their true types, and masked accesses no alignment."""
    return llvm_version() >= _NEW_INTRINSIC_SIGNATURES_SINCE


def intrinsic_arguments(name: str, arguments: Sequence[LlvmValue]) -> Sequence[LlvmValue]:
    """The arguments of the intrinsic `llvm.<name>`, as this LLVM takes them."""
    if has_new_intrinsics() or not name.startswith("masked."):
        return arguments
    after_address = 2 if name.startswith(("masked.store", "masked.scatter")) else 1
    return [*arguments[:after_address], LlvmValue("i32", "1"), *arguments[after_address:]]
