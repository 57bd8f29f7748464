"""Names for what the compiler makes. They depend on content alone, so that a cache survives a copy or a reinstall."""

from __future__ import annotations

import functools
import os

import numpy as np
import xxhash

import iree_core
import tflite_shim
from iree_core.hal.cpu import host_fingerprint

_LARGEST_READ = 1 << 16


def key(*parts: object) -> str:
    return xxhash.xxh3_64_hexdigest(ascii(parts).encode())


def build_key() -> str:
    """Names this compiler and what it compiles for. Code for a named target serves any CPU that can run it."""
    target = os.environ.get("TFLITE_SHIM_TARGET") or "host"
    return key(host_fingerprint() if target == "host" else target, compiler_fingerprint(), np.__version__)


@functools.cache
def compiler_fingerprint() -> str:
    """Changes with any source file that has a say in an entry of the cache."""
    core, shim = (os.path.dirname(package.__file__ or "") for package in (iree_core, tflite_shim))
    digest = xxhash.xxh3_128()
    for folder in (core, *(os.path.join(shim, name) for name in ("file", "importer", "runtime/loading"))):
        _add_sources(digest, folder)
    return digest.hexdigest()


def _add_sources(digest: xxhash.xxh3_128, folder: str) -> None:
    """With descriptors, not file objects: every start pays for these few hundred reads."""
    directory = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in sorted(os.listdir(directory)):
            if name.endswith((".py", ".pyc")):
                digest.update(os.fsencode(name))
                source = os.open(name, os.O_RDONLY, dir_fd=directory)
                while len(chunk := os.read(source, _LARGEST_READ)) == _LARGEST_READ:
                    digest.update(chunk)
                digest.update(chunk)
                os.close(source)
            elif name.isidentifier() and name != "__pycache__" and os.path.isdir(path := f"{folder}/{name}"):
                _add_sources(digest, path)
    finally:
        os.close(directory)
