"""Where modules come from: a .tflite file through the cache and the compiler, or a module file."""

from __future__ import annotations

import abc
import functools
import json
import mmap
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from iree_core.hal.cpu import host_architecture, host_features
from iree_core.vm.module import Module
from iree_core.vm.module_format import MAGIC, is_module_file, load_module, write_module
from tflite_shim import cache
from tflite_shim.python_operators import registered
from tflite_shim.runtime import interface
from tflite_shim.runtime.interface import Entry, Interface, Shape
from tflite_shim.runtime.model_file import ModelFile, map_entry, open_model, read_aligned

if TYPE_CHECKING:
    from tflite_shim.file.records import Model

Shapes = tuple[Shape, ...]
Axes = tuple[tuple[int, ...], ...]


class Program(abc.ABC):
    """Immutable, so that copies of an interpreter can share it."""

    interface: Interface
    can_compile: bool

    @property
    @abc.abstractmethod
    def model(self) -> Model:
        """The parsed .tflite file."""

    @abc.abstractmethod
    def content(self) -> bytes:
        """What `load_content` makes this program from."""

    @abc.abstractmethod
    def module(self, entry: Entry, shapes: Shapes, dynamic: Axes) -> Module:
        """A module for `entry`. `shapes` and their `dynamic` axes are those of its inputs, then of its variables."""


class ModelProgram(Program):
    """A .tflite file. With `reference`, its modules run on the NumPy kernels alone."""

    can_compile = True

    def __init__(self, file: ModelFile, reference: bool) -> None:
        self._file, self._reference = file, reference
        copy_is_missing = file.is_in_memory
        description = _cached_module(cache.key(file.digest), self._describe)
        self.interface = interface.decode(description.attributes[interface.ATTRIBUTE])
        if copy_is_missing:
            file.keep_copy()

    @functools.cached_property
    def model(self) -> Model:
        from tflite_shim.file.reader import read_model
        from tflite_shim.file.versions import check_operator_versions

        model = read_model(self.content())
        check_operator_versions(model)
        return model

    def content(self) -> bytes:
        return self._file.content()

    def module(self, entry: Entry, shapes: Shapes, dynamic: Axes) -> Module:
        def compile_variant() -> Module:
            from tflite_shim.runtime import compilation

            imported = compilation.import_variant(self.model, entry, shapes, dynamic)
            return compilation.compile_variant(imported, self._reference)

        variant = entry.subgraph, shapes, dynamic, [info.number for info in entry.outputs]
        key = cache.key(self._file.digest, self._reference, variant, self._python_shapes(entry, shapes, dynamic))
        return _cached_module(key, compile_variant)

    def _python_shapes(self, entry: Entry, shapes: Shapes, dynamic: Axes) -> str:
        """A function cannot be hashed reliably, so the user's shape rules are run and their answers enter the key."""
        if not registered(self.interface.custom_operators):
            return ""
        from tflite_shim.runtime import compilation

        return compilation.shape_rule_results(compilation.import_variant(self.model, entry, shapes, dynamic))

    def _describe(self) -> Module:
        """A module with no code, which only carries the interface."""
        attributes = {interface.ATTRIBUTE: interface.encode(interface.describe_model(self.model))}
        return Module(
            "interface",
            attributes=attributes,
            imports=(),
            globals=(),
            rodata=(),
            strings=(),
            functions=(),
            initializer=None,
        )


class ModuleProgram(Program):
    """A module that was compiled ahead of time. It needs neither the .tflite file nor the compiler."""

    can_compile = False

    def __init__(self, content: bytes | mmap.mmap, reference: bool) -> None:
        if reference:
            raise ValueError("A compiled module cannot run on the reference kernels. Load the .tflite file.")
        self._content, self._module = content, load_module(content)
        if not self._module.attributes.keys() >= {interface.ATTRIBUTE, interface.TARGET_ATTRIBUTE}:
            raise ValueError("The module file does not describe a model: it was not made by `tflite-shim compile`.")
        self.interface = interface.decode(self._module.attributes[interface.ATTRIBUTE])
        _check_target(*json.loads(self._module.attributes[interface.TARGET_ATTRIBUTE]))

    @property
    def model(self) -> Model:
        raise ValueError(
            "A compiled module keeps only inputs, outputs and variables. "
            "Load the .tflite file to reach operators, constants and intermediate tensors."
        )

    def content(self) -> bytes:
        return self._content[:]

    def module(self, entry: Entry, shapes: Shapes, dynamic: Axes) -> Module:
        return self._module


def load_path(path: str | bytes, reference: bool) -> Program:
    with open_model(path) as stream:
        if is_module_file(os.pread(stream.fileno(), len(MAGIC), 0)):
            return ModuleProgram(read_aligned(stream), reference)
        return ModelProgram(ModelFile.read(stream), reference)


def load_content(content: bytes, reference: bool) -> Program:
    if is_module_file(content):
        return ModuleProgram(content, reference)
    return ModelProgram(ModelFile.of(content), reference)


def _check_target(name: str, architecture: str, features: list[str]) -> None:
    if architecture != host_architecture():
        problem = f"this CPU is {host_architecture()}"
    elif missing := sorted(set(features) - host_features()):
        problem = f"this CPU lacks {', '.join(missing)}"
    else:
        return
    raise ValueError(f"The module was compiled for {name}, but {problem}. Compile it with another --target.")


def _cached_module(key: str, build: Callable[[], Module]) -> Module:
    name = f"{key}.tfsm"
    if (content := map_entry(name)) is not None:
        try:
            module = load_module(content, trusted=True)
        except ValueError:
            pass
        else:
            if module.attributes.get("tfl.cache_key") == key:
                return module
    module = build()
    module.attributes = {**module.attributes, "tfl.cache_key": key}
    cache.write_entry(name, functools.partial(write_module, module, python_code=True))
    return module
