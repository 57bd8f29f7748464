"""How a `CompiledModel` uses the CPU."""

from __future__ import annotations

from dataclasses import dataclass

from tflite_shim.cpu_kernel_mode import CpuKernelMode

__all__ = ["CpuKernelMode", "CpuOptions"]


@dataclass
class CpuOptions:
    """`num_threads` below 1 means one. Of what tunes XNNPACK, only the flag FORCE_FP16, 4, has an effect."""

    num_threads: int = 0
    kernel_mode: CpuKernelMode | None = None
    enable_ynnpack: bool = False
    xnnpack_flags: int | None = None
    xnnpack_weight_cache_path: str = ""
