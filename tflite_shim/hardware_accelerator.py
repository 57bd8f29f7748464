"""The kinds of processor that `CompiledModel` can be asked for. Only the CPU is served."""

import enum


class HardwareAccelerator(enum.IntFlag):
    CPU = 1
    GPU = 2
    NPU = 4
