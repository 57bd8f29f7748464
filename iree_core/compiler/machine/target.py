"""What kernel generators need to know about a CPU."""

from __future__ import annotations

import functools
import os
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from iree_core.compiler.frozen import frozen
from iree_core.hal.cpu import data_cache_bytes, host_architecture, host_features

_X86_V2 = frozenset({"sse4.2", "popcnt"})
_X86_V3 = _X86_V2 | {"avx", "avx2", "fma", "f16c", "bmi", "bmi2"}
_X86_V4 = _X86_V3 | {"avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512cd"}

# For each architecture level, best first: the features it requires, and those it uses where they exist.
_LEVELS = {
    "x86-64-v4": (_X86_V4, frozenset({"avx512vnni", "avx512vbmi", "amx-int8"})),
    "x86-64-v3": (_X86_V3, frozenset({"avxvnni"})),
    "x86-64-v2": (_X86_V2, frozenset[str]()),
    "aarch64": (frozenset({"neon"}), frozenset({"dotprod", "i8mm", "fullfp16"})),
}
TARGET_NAMES = ("host", *_LEVELS)


@frozen
class Target:
    """A CPU to generate code for. Only `features` decide which instructions appear; `cpu` merely tunes."""

    name: str
    triple: str
    cpu: str
    features: frozenset[str]
    l1_bytes: int = 32 << 10
    l2_bytes: int = 512 << 10
    allows_half: bool = False  # Whether the user accepts 16-bit operands in products of floats.

    @staticmethod
    def host() -> Target:
        """This machine, or the target that the environment variable `TFLITE_SHIM_TARGET` names."""
        return Target.named(os.environ.get("TFLITE_SHIM_TARGET") or "host")

    @staticmethod
    def named(name: str) -> Target:
        """One of `TARGET_NAMES`. A level may be followed by optional features, as in `aarch64+dotprod`."""
        if name == "host":
            return _detect_host()
        level, *extras = name.split("+")
        if level not in _LEVELS:
            raise ValueError(f"unknown target {name!r}; choose from {', '.join(TARGET_NAMES)}")
        required, optional = _LEVELS[level]
        if not optional.issuperset(extras):
            raise ValueError(f"unknown feature in target {name!r}; {level} accepts {sorted(optional)}")
        if level == "aarch64":
            return Target(name, "aarch64-unknown-linux-gnu", "generic", required.union(extras))
        return Target(name, "x86_64-unknown-linux-gnu", level, required.union(extras))

    def with_half(self, allowed: bool = True) -> Target:
        return replace(self, allows_half=allowed)

    @property
    def architecture(self) -> str:
        """Either "x86_64" or "aarch64"."""
        return self.triple.partition("-")[0]

    @property
    def is_x86(self) -> bool:
        return self.architecture == "x86_64"

    @functools.cached_property
    def vector_bytes(self) -> int:
        if "avx512f" in self.features:
            return 64
        return 32 if "avx2" in self.features else 16

    @functools.cached_property
    def registers(self) -> int:
        """The number of vector registers."""
        return 16 if self.is_x86 and "avx512f" not in self.features else 32

    @property
    def has_many_narrow_registers(self) -> bool:
        """Whether a cache line holds several vectors, and the registers a whole tile of them."""
        return self.vector_bytes == 16 and self.registers > 16

    @property
    def has_fma(self) -> bool:
        return "fma" in self.features or not self.is_x86

    @property
    def has_masks(self) -> bool:
        """Whether loading or storing part of a vector is as cheap as the whole, for any element type."""
        return "avx512bw" in self.features

    @property
    def has_word_masks(self) -> bool:
        """The same for elements of 32 bits or more."""
        return "avx2" in self.features

    @property
    def has_byte_tables(self) -> bool:
        """Whether a few instructions look up a whole vector of bytes in a table of 256."""
        return "avx512vbmi" in self.features or not self.is_x86

    @property
    def converts_halves(self) -> bool:
        """Whether one instruction turns float16 into float32."""
        return "f16c" in self.features or not self.is_x86

    @property
    def computes_halves(self) -> bool:
        """Whether float16 has arithmetic of its own."""
        return "fullfp16" in self.features

    @property
    def llvm_cpu(self) -> str:
        """One that brings no features of its own."""
        return "x86-64" if self.is_x86 else "generic"

    @property
    def llvm_features(self) -> frozenset[str]:
        """With those that suit the code to every system and CPU that may run it. On macOS, x18 is the system's."""
        if self.is_x86:
            return self.features
        return self.features.union(["reserve-x18"], [] if "dotprod" in self.features else ["fix-cortex-a53-835769"])

    @property
    def function_attributes(self) -> str:
        """The same on every system, so that one module file serves them all.

        Windows grows a stack one page at a time, and may overwrite what lies below its pointer. Apple's ABI has x29
        always address a frame record.
        """
        stack = 'noredzone "probe-stack"="inline-asm"' + ("" if self.is_x86 else ' "frame-pointer"="all"')
        return f'nounwind {stack} "tune-cpu"="{self.cpu}" "prefer-vector-width"="512"'

    def lanes(self, dtype: DTypeLike) -> int:
        """How many elements fill a vector register."""
        return self.vector_bytes // np.dtype(dtype).itemsize


@functools.cache
def _detect_host() -> Target:
    from llvmlite import binding  # Deferred: describing a target should not load LLVM.

    present = frozenset(host_features())
    for level, (required, optional) in _LEVELS.items():
        if required <= present:
            target = Target.named("+".join([level, *sorted(optional & present)]))
            return replace(
                target,
                cpu=binding.get_host_cpu_name(),
                l1_bytes=data_cache_bytes(1) or target.l1_bytes,
                l2_bytes=data_cache_bytes(2) or target.l2_bytes,
            )
    raise RuntimeError(f"cannot generate code for this {host_architecture()} CPU: x86-64-v2 or AArch64 is required")
