"""Makes sure of address space before steps that would not raise MemoryError without it, but end the process."""

from __future__ import annotations

import functools
import sys

import numpy as np

from iree_core.system.memory import require_room

_IMPORT_BYTES, _BLAS_BYTES, _LLVM_BYTES = 16 << 20, 48 << 20, 192 << 20


def for_imports() -> None:
    require_room(_IMPORT_BYTES, "compiling")


def for_compiler(*, with_llvm: bool) -> None:
    _take_blas_buffer()
    if with_llvm and "llvmlite.binding" not in sys.modules:
        require_room(_LLVM_BYTES, "loading the compiler")


@functools.cache
def _take_blas_buffer() -> None:
    """OpenBLAS allocates it at its first use, which would otherwise be in the middle of packing weights."""
    require_room(_BLAS_BYTES, "compiling")
    np.linalg.inv(np.eye(2))
