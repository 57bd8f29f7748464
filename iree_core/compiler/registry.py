"""Loads the modules that register lowerings or converters."""

from __future__ import annotations

import functools
import importlib
import pkgutil

_ON_DEMAND = "on_demand"


@functools.cache
def load_package(name: str) -> None:
    """Imports every module of a package, in alphabetical order, but for those that are loaded on demand."""
    for module in pkgutil.iter_modules(importlib.import_module(name).__path__):
        if module.name != _ON_DEMAND:
            (load_package if module.ispkg else importlib.import_module)(f"{name}.{module.name}")


def load_on_demand(package: str, module: str) -> None:
    importlib.import_module(f"{package}.{_ON_DEMAND}.{module}")
