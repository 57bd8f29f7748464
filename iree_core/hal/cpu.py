"""What the host CPU can run, found without LLVM."""

from __future__ import annotations

from functools import cache

from iree_core.hal._native import ffi, lib


def host_architecture() -> str:
    """Either "x86_64" or "aarch64"."""
    return str(ffi.string(lib.hal_cpu_architecture()), "ascii")


@cache
def host_features() -> frozenset[str]:
    """The features that both the CPU and the system support, under LLVM's names."""
    return frozenset(str(ffi.string(lib.hal_cpu_features()), "ascii").split(","))


def data_cache_bytes(level: int) -> int:
    """The size of one core's data cache of this level, or 0 if the system does not tell."""
    return int(lib.hal_data_cache_bytes(level))


def host_fingerprint() -> str:
    """A short name, safe in a path, that hosts share if they can run the same code."""
    # Reducing by a prime is hash enough here, and needs no import.
    digest = int.from_bytes(ffi.string(lib.hal_cpu_features()), "little") % (2**48 - 59)
    return f"{host_architecture()}-{digest:012x}"
