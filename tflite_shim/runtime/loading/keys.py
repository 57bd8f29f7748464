"""Names for what the compiler makes. They depend on content alone, so that a cache survives a copy or a reinstall."""

from __future__ import annotations

import functools
import os
import sys

import numpy as np
import xxhash

from iree_core.hal.cpu import host_fingerprint
from tflite_shim.runtime.loading.sources import Sources


def key(*parts: object) -> str:
    return xxhash.xxh3_64_hexdigest(ascii(parts).encode())


def build_key() -> str:
    """Names this compiler and what it compiles for. Code for a named target serves any CPU that can run it."""
    target = os.environ.get("TFLITE_SHIM_TARGET") or "host"
    return key(host_fingerprint() if target == "host" else target, imported_sources().fingerprint, np.__version__)


def still_builds(build: str) -> bool:
    """Whether what is compiled now deserves this `build_key`.

    The compiler is imported on demand, so after an upgrade in place this process may run parts of two versions.
    """
    return build == build_key() and not _was_upgraded_with(len(sys.modules))


def was_upgraded() -> bool:
    return imported_sources().refreshed().fingerprint != imported_sources().fingerprint


@functools.cache
def imported_sources() -> Sources:
    """Those that this process began with. If they are gone before its first model, it has a fingerprint of its own."""
    recalled = Sources.recall()
    sources = recalled.refreshed() if recalled else Sources.read()
    return Sources.unknown() if sources.changed_since_import() else sources


@functools.lru_cache(maxsize=1)
def _was_upgraded_with(module_count: int) -> bool:
    """Changed sources matter only once something has been imported."""
    return was_upgraded()
