"""Which kernels a `CompiledModel` runs."""

import enum


class CpuKernelMode(enum.IntEnum):
    """`REFERENCE` runs the NumPy kernels. The others all run generated code."""

    DELEGATE = 0
    XNNPACK = 0
    REFERENCE = 1
    BUILTIN = 2
