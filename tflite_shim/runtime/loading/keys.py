"""Names for what the compiler makes. They depend on content alone, so that a cache survives a copy or a reinstall."""

from __future__ import annotations

import functools
import os
import sys

import numpy as np
import xxhash

import iree_core
from iree_core.hal.cpu import host_fingerprint
from iree_core.system.files import reachable, read_small

_WITHOUT_A_SAY = frozenset({"__pycache__", "bundles", "metadata", "system"})


def key(*parts: object) -> str:
    return xxhash.xxh3_64_hexdigest(ascii(parts).encode())


def build_key() -> str:
    """Names this compiler and what it compiles for. Code for a named target serves any CPU that can run it."""
    target = os.environ.get("TFLITE_SHIM_TARGET") or "host"
    return key(host_fingerprint() if target == "host" else target, imported_fingerprint, np.__version__)


def still_builds(build: str) -> bool:
    """Whether what is compiled now deserves this `build_key`.

    The compiler is imported on demand, so after an upgrade in place this process may run parts of two versions.
    """
    return build == build_key() and _fingerprint_with(len(sys.modules)) == imported_fingerprint


def was_upgraded() -> bool:
    return compiler_fingerprint() != imported_fingerprint


def compiler_fingerprint() -> str:
    """Changes with any source file that has a say in an entry of the cache. Without the sources, it is unique."""
    core, shim = os.path.dirname(iree_core.__file__), os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    digest = xxhash.xxh3_128()
    try:
        for folder in (core, *(os.path.join(shim, name) for name in ("file", "importer", "runtime/loading"))):
            _add_sources(digest, folder)
    except OSError:
        digest.update(os.urandom(16))
    return digest.hexdigest()


@functools.lru_cache(maxsize=1)
def _fingerprint_with(module_count: int) -> str:
    """Changed sources matter only once something has been imported."""
    return compiler_fingerprint()


def _add_sources(digest: xxhash.xxh3_128, folder: str) -> None:
    folder = reachable(folder)
    for name in sorted(os.listdir(folder)):
        path = folder + os.sep + name
        if name.endswith((".py", ".pyc")):
            digest.update(os.fsencode(name))
            digest.update(read_small(path))
        elif name.isidentifier() and name not in _WITHOUT_A_SAY and os.path.isdir(path):
            _add_sources(digest, path)


imported_fingerprint = compiler_fingerprint()
"""Taken now, and not at the first model, so that it describes the runtime that this process has imported."""
