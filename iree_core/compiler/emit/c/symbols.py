"""The C names of a module's functions, imports and globals."""

from __future__ import annotations

import re

from iree_core.compiler.emit.c.syntax import identifier
from iree_core.vm.module import Module

_FIXED_NAMES = ("module", "state_t", "create", "destroy", "rodata", "rodata_bytes", "attributes", "exports", "needs")


class Symbols:
    """Everything that a module defines starts with `prefix`, so that several modules link into one library."""

    def __init__(self, module: Module, prefix: str) -> None:
        if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", prefix) or prefix == "vm":
            raise ValueError(f"{prefix!r} cannot be the prefix of C names")
        self.prefix = prefix
        self.imports = [_import_symbol(each.name) for each in module.imports]
        if len(set(self.imports)) < len(self.imports):
            raise ValueError(f"two imports of {module.name!r} have the same C name")
        self.import_modules = [each.name.partition(".")[0] for each in module.imports]
        self.dependencies = sorted(set(self.import_modules))
        self.globals = [f"g{index}_{identifier(each.name)}" for index, each in enumerate(module.globals)]
        self._taken = {*self.imports, *(f"{prefix}_{name}" for name in _FIXED_NAMES)}
        self.functions = [self.unique(each.name) for each in module.functions]

    def unique(self, name: str) -> str:
        symbol = f"{self.prefix}_{identifier(name)}"
        while symbol in self._taken:
            symbol += "_"
        self._taken.add(symbol)
        return symbol

    def dependency_field(self, module_name: str) -> str:
        """The member of the state struct that holds the state of an imported module."""
        return f"d{self.dependencies.index(module_name)}_{identifier(module_name)}"


def _import_symbol(name: str) -> str:
    """`hal.buffer.resize` is `hal_buffer_resize`."""
    if not re.fullmatch(r"[A-Za-z]\w*(\.\w+)+", name, re.ASCII):
        raise ValueError(f"the import {name!r} has no C name")
    return identifier(name)
