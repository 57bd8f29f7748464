"""A context: modules linked by import name and calling convention, and the values of their globals."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from types import CodeType, FunctionType
from typing import Any

from iree_core.vm.errors import Status, VmError
from iree_core.vm.instance import Instance
from iree_core.vm.intrinsics import NAMESPACE
from iree_core.vm.module import Import, Module, NativeFunction, NativeModule
from iree_core.vm.types import RefType


class Context:
    """Links `modules` in order, each against those before it, and runs their initializers.

    A context holds mutable state and takes no lock: use it from one thread at a time.
    """

    def __init__(self, instance: Instance, modules: Iterable[Module | NativeModule]) -> None:
        self.instance = instance
        self._modules: dict[str, _LinkedModule | NativeModule] = {}
        self._ref_types: list[RefType] = []
        for module in modules:
            if module.name in self._modules:
                raise VmError(Status.ALREADY_EXISTS, f"two modules are named {module.name!r}")
            if isinstance(module, NativeModule):
                self._modules[module.name] = module
                self._ref_types += [instance.register_type(*each) for each in module.ref_types.items()]
            else:
                imports = [self._link(declaration) for declaration in module.imports]
                self._modules[module.name] = _LinkedModule(instance, module, imports)

    def function(self, name: str) -> Callable[..., Any]:
        """An export of the last module, or `"<module>.<function>"` of any. It returns None, a result or a tuple."""
        last = next(reversed(self._modules.values()), None)
        found = (last and last.lookup(name)) or self._lookup(name)
        if found is None:
            raise VmError(Status.NOT_FOUND, f"no module exports a function {name!r}")
        return found[1]

    def read_global(self, name: str) -> Any:
        """The present value of a global, from the last module that has one of this name."""
        for linked in reversed(self._modules.values()):
            if isinstance(linked, _LinkedModule):
                for index, declaration in enumerate(linked.module.globals):
                    if declaration.name == name:
                        return linked.namespace[f"g{index}"]
        raise VmError(Status.NOT_FOUND, f"no module has a global {name!r}")

    def close(self) -> None:
        """Release the globals now, rather than at the next garbage collection. No function may be called afterwards."""
        for linked in self._modules.values():
            if isinstance(linked, _LinkedModule):
                linked.namespace.clear()
        self._modules.clear()
        while self._ref_types:
            self.instance.unregister_type(self._ref_types.pop())

    def _lookup(self, qualified_name: str) -> NativeFunction | None:
        module_name, _, name = qualified_name.partition(".")
        module = self._modules.get(module_name)
        return None if module is None else module.lookup(name)

    def _link(self, declaration: Import) -> Callable[..., Any]:
        found = self._lookup(declaration.name)
        if found is None:
            raise VmError(Status.NOT_FOUND, f"no earlier module provides the import {declaration.name!r}")
        convention, function = found
        if convention != declaration.convention:
            message = f"{declaration.name!r} is imported as {declaration.convention} but defined as {convention}"
            raise VmError(Status.INVALID_ARGUMENT, message)
        return function


class _LinkedModule:
    """A bytecode module's state: the namespace that its emitted functions have as their Python globals."""

    def __init__(self, instance: Instance, module: Module, imports: list[Callable[..., Any]]) -> None:
        self.module = module
        self.namespace = {**NAMESPACE, "instance": instance, "strings": module.strings, "rodata": module.rodata}
        self.namespace.update((f"import{index}", function) for index, function in enumerate(imports))
        self.namespace.update((f"g{index}", each.initial) for index, each in enumerate(module.globals))
        self.namespace.update((f"f{index}", self._stub(index)) for index in range(len(module.functions)))
        self._functions: dict[int, Callable[..., Any]] = {}
        if module.initializer is not None:
            self._function(module.initializer)()

    def lookup(self, name: str) -> NativeFunction | None:
        index = self.module.exports.get(name)
        return None if index is None else (self.module.functions[index].convention, self._function(index))

    def _function(self, index: int) -> Callable[..., Any]:
        if index not in self._functions:
            # Python specialises a code object for one namespace, so each context takes its own copy.
            code = translated(self.module, index).replace()
            self._functions[index] = self.namespace[f"f{index}"] = FunctionType(code, self.namespace)
        return self._functions[index]

    def _stub(self, index: int) -> Callable[..., Any]:
        """Stands in for a function until its first call."""
        return lambda *arguments: self._function(index)(*arguments)


def translated(module: Module, index: int) -> CodeType:
    """Each function of a module is translated to Python once."""
    code = module.python_code.get(index)
    if code is None:
        from iree_core.vm.python_emitter import compile_function  # A warm start does without it.

        code = module.python_code[index] = compile_function(module, index)
    return code
