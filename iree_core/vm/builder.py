"""Builds bytecode modules.

For example:

    module = ModuleBuilder("example")
    f = module.add_function("total", "r_I", exported=True)
    (numbers,) = f.parameters
    total = f.variable(I64, 0)
    with f.for_range(f.list_size(numbers)) as i:
        number = f.list_get(numbers, i, I64)
        f.fail_if(f.emit("lt", number, 0), Status.INVALID_ARGUMENT, "element {} is negative", i)
        f.emit("checked_add", total, number, into=total)
    f.return_(total)
    total_of = Context(Instance(), [module.build()]).function("total")
"""

from __future__ import annotations

from typing import Any

import numpy as np

from iree_core.vm.buffers import VmBuffer
from iree_core.vm.function_builder import Argument, FunctionBuilder, GlobalHandle, ImportHandle, Label, RodataHandle
from iree_core.vm.intrinsics import convert
from iree_core.vm.module import RODATA_ALIGNMENT, Global, Import, Module
from iree_core.vm.types import REF, Type, parse_convention

__all__ = ["Argument", "FunctionBuilder", "GlobalHandle", "ImportHandle", "Label", "ModuleBuilder", "RodataHandle"]


class ModuleBuilder:
    def __init__(self, name: str) -> None:
        self.name = name
        self.attributes: dict[str, str] = {}
        self._imports: dict[str, ImportHandle] = {}
        self._globals: dict[str, Global] = {}
        self._rodata: list[VmBuffer] = []
        self._strings: dict[str, int] = {}
        self._functions: dict[str, FunctionBuilder] = {}
        self._initializer: FunctionBuilder | None = None

    def import_function(self, name: str, convention: str) -> ImportHandle:
        """Declare `"<module>.<function>"`. Importing it again gives the same handle."""
        parse_convention(convention)
        handle = self._imports.setdefault(name, ImportHandle(len(self._imports), convention))
        if handle.convention != convention:
            raise ValueError(f"{name!r} is imported as both {handle.convention} and {convention}")
        return handle

    def add_global(self, name: str, type_: Type, initial: float = 0) -> GlobalHandle:
        """A ref global starts as null."""
        if name in self._globals:
            raise ValueError(f"there already is a global {name!r}")
        self._globals[name] = Global(name, type_, None if type_ is REF else convert(initial, type_))
        return GlobalHandle(len(self._globals) - 1, type_)

    def add_rodata(self, content: Any) -> RodataHandle:
        """Add contiguous bytes-like `content`. If it is aligned it is not copied, and must not change afterwards."""
        self._rodata.append(VmBuffer(_aligned(VmBuffer(content).data).toreadonly()))
        return RodataHandle(len(self._rodata) - 1)

    def add_function(self, name: str, convention: str, *, exported: bool = False) -> FunctionBuilder:
        """Functions may be filled in any order, and called before they are filled."""
        if name in self._functions:
            raise ValueError(f"there already is a function {name!r}")
        function = FunctionBuilder(name, convention, exported, len(self._functions), self._strings)
        self._functions[name] = function
        return function

    def initializer(self) -> FunctionBuilder:
        """The function that each context runs once, when it is made. Every call gives the same builder."""
        if self._initializer is None:
            self._initializer = self.add_function("__init", "v_v")
        return self._initializer

    def build(self) -> Module:
        functions = tuple(function.build() for function in self._functions.values())  # This can add strings.
        return Module(
            self.name,
            attributes=dict(self.attributes),
            imports=tuple(Import(name, handle.convention) for name, handle in self._imports.items()),
            globals=tuple(self._globals.values()),
            rodata=tuple(self._rodata),
            strings=tuple(self._strings),
            functions=functions,
            initializer=None if self._initializer is None else self._initializer.index,
        )


def _aligned(data: memoryview) -> memoryview:
    source = np.frombuffer(data, np.uint8)
    if source.ctypes.data % RODATA_ALIGNMENT == 0:
        return data
    storage = np.empty(len(data) + RODATA_ALIGNMENT, np.uint8)
    copy = storage[-storage.ctypes.data % RODATA_ALIGNMENT :][: len(data)]
    copy[:] = source
    return copy.data
