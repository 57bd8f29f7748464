"""Loads the modules that register rules, lowerings or converters."""

from __future__ import annotations

import functools
import importlib


@functools.cache
def load_package(name: str) -> None:
    """Imports every module of a package, in alphabetical order."""
    import pkgutil  # No compile needs it.

    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
        importlib.import_module(module.name)
