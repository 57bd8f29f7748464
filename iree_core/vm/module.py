"""Modules: of bytecode, which are immutable and shared by every context that links them, or of Python callables."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import CodeType
from typing import Any

from iree_core.tuples import NamedTuple
from iree_core.vm.buffers import VmBuffer
from iree_core.vm.types import Type

RODATA_ALIGNMENT = 64

NativeFunction = tuple[str, Callable[..., Any]]
"""A calling convention, such as `"rI_r"`, and the callable.

The callable takes positional arguments, and returns None, one result or a tuple of results. Results are trusted:
integers must be Python ints that fit their type. It fails by raising, usually a `VmError`.
"""


class Import(NamedTuple):
    name: str
    """`"<module>.<function>"`, split at the first dot."""
    convention: str


class Global(NamedTuple):
    name: str
    type: Type
    initial: int | float | None


class Function(NamedTuple):
    name: str
    convention: str
    exported: bool
    attributes: Mapping[str, str]
    registers: str
    """One calling-convention letter for each register. The parameters come first."""
    bytecode: bytes | memoryview


class Module:
    """Made by `ModuleBuilder.build` or `load_module`. A function is verified and translated when it is first used."""

    def __init__(
        self,
        name: str,
        *,
        attributes: Mapping[str, str],
        imports: tuple[Import, ...] = (),
        globals: tuple[Global, ...] = (),
        rodata: tuple[VmBuffer, ...] = (),
        strings: tuple[str, ...] = (),
        functions: tuple[Function, ...] = (),
        initializer: int | None = None,
        python_code: Mapping[int, CodeType] | None = None,
    ) -> None:
        self.name = name
        self.attributes = attributes
        self.imports = imports
        self.globals = globals
        self.rodata = rodata
        self.strings = strings
        self.functions = functions
        self.initializer = initializer
        self.exports = {function.name: index for index, function in enumerate(functions) if function.exported}
        """The index in `functions` of each exported name."""
        self.python_code = dict(python_code or {})
        """By function: what `context.translated` has made, or a file has brought."""

    def __repr__(self) -> str:
        return f"<vm module {self.name!r} with {len(self.functions)} functions>"


class NativeModule:
    """A named set of native functions: a mapping, or a resolver that finds each by name when first imported.

    A context that links it registers its `ref_types` with the instance.
    """

    def __init__(
        self,
        name: str,
        functions: Mapping[str, NativeFunction] | Callable[[str], NativeFunction | None],
        ref_types: Mapping[str, type] | None = None,
    ) -> None:
        self.name, self.ref_types = name, ref_types or {}
        self._resolve = functions.get if isinstance(functions, Mapping) else functions

    def lookup(self, name: str) -> NativeFunction | None:
        """The function that bytecode imports as `"<module name>.<name>"`."""
        return self._resolve(name)
