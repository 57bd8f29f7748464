"""Where code comes from: a .tflite file through the cache and the compiler, or a module file."""

from __future__ import annotations

import abc
import contextlib
import functools
import json
import mmap
import warnings
from collections.abc import Callable, Container, Iterator
from typing import IO, TYPE_CHECKING

import numpy as np

from iree_core import system
from iree_core.hal.cpu import host_architecture, host_features
from iree_core.system import forks
from iree_core.vm.context import translated
from iree_core.vm.module import Module
from iree_core.vm.module_format import is_module_file, load_module, write_module
from tflite_shim import cache
from tflite_shim.api.python_operators import registered
from tflite_shim.file.heads import read_head
from tflite_shim.file.paths import model_in, open_model
from tflite_shim.runtime.loading import interface
from tflite_shim.runtime.loading.arithmetic import FULL, HALF, Arithmetic, allows_half
from tflite_shim.runtime.loading.interface import Axes, Entry, Interface, Shapes
from tflite_shim.runtime.loading.keys import build_key, imported_sources, key, still_builds, was_upgraded
from tflite_shim.runtime.loading.model_file import ModelFile, map_entry, read_aligned
from tflite_shim.runtime.loading.weights import Pack, open_pack

if TYPE_CHECKING:
    from tflite_shim.file.records import Model
    from tflite_shim.importer.survey import Survey
    from tflite_shim.runtime.loading.pack_writer import PackIndex

PORTABLE_ATTRIBUTE = "tfl.portable"
_NAME_ATTRIBUTE, _PACKS_ATTRIBUTE, _ALLOWS_HALF_ATTRIBUTE = "tfl.cache_key", "tfl.weights", "tfl.allows_half"
_MOST_STORED_VARIANTS_TRIED = 256
_UPGRADED = "tflite-shim has been upgraded or changed since this process imported it, so it cannot compile. Restart it."
_NO_COMPILER = (
    "A .tflite file has to be compiled, and the compiler is not installed. Run `pip install llvmlite`, or run "
    "`tflite-shim compile` on another machine and load the .tfsm file that it makes."
)


class Code:
    """One variant of an entry point: the module's functions that start with `_tflite_<name>`, and their weights."""

    def __init__(self, module: Module, name: str, packs: list[Pack], key: str, *, is_static: bool = False) -> None:
        self.module, self.name, self.packs, self.key, self.is_static = module, name, packs, key, is_static


class Program(abc.ABC):
    """A model as immutable code. `shapes` are those of an entry's inputs, then of its variables."""

    interface: Interface
    can_compile: bool
    precision: str

    @property
    @abc.abstractmethod
    def model(self) -> Model:
        """The parsed .tflite file."""

    @abc.abstractmethod
    def content(self) -> bytes:
        """What `load_content` makes this program from."""

    def stored(self, entry: Entry, shapes: Shapes, dynamic: Axes | None, known: Container[str]) -> Iterator[Code]:
        """The code that exists and may serve these shapes, but for that with `known` keys.

        At half precision, a .tflite file has to be told the `dynamic` axes.
        """
        return iter(())

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        """To be held around any use of the compiler. What was missing may have been stored once it is entered."""
        with _heavy_work(), np.errstate(all="ignore"):  # Weights may hold anything.
            try:
                yield
            except (ImportError, AttributeError, TypeError) as error:
                if isinstance(error, ModuleNotFoundError) and (error.name or "").partition(".")[0] == "llvmlite":
                    raise RuntimeError(_NO_COMPILER) from None
                if was_upgraded():
                    raise RuntimeError(_UPGRADED) from error
                raise

    def compile(self, entry: Entry, shapes: Shapes, dynamic: Axes) -> Code:
        """Code that is symbolic in the `dynamic` axes, and serves these shapes or refuses them."""
        raise NotImplementedError


class ModelProgram(Program):
    """A .tflite file."""

    can_compile = True

    def __init__(self, file: ModelFile, arithmetic: Arithmetic, *, uses_cache: bool = True) -> None:
        self.file, self._uses_cache = file, uses_cache
        self._model: Model | None = None
        self._survey: Survey | None = None
        self._packs: PackIndex | None = None
        self._build = build_key()
        self._prefix = f"{file.digest}-{self._build}"
        name = self._prefix + cache.MODULE
        description = self._load(name) or self._describe(name)
        if uses_cache:
            imported_sources().remember(file.is_public)
        self.interface = interface.decode(description.attributes[interface.ATTRIBUTE])
        self.precision = arithmetic.settled(_ALLOWS_HALF_ATTRIBUTE in description.attributes, host_features())
        self._arithmetic = Arithmetic(arithmetic.reference, self.precision)

    @property
    def model(self) -> Model:
        # Not a `cached_property`: before Python 3.12 that holds a lock of its own, which a fork would not wait for.
        return self._model or self._read_model()

    def _read_model(self) -> Model:
        with _heavy_work():
            from tflite_shim.file.reader import read_model
            from tflite_shim.file.versions import check_operator_versions

            model = self._model or read_model(self.file.content())
            check_operator_versions(model)
            self._model = model
        return model

    def content(self) -> bytes:
        return self.file.content()[:]

    def uncached_twin(self, content: bytes) -> ModelProgram:
        return ModelProgram(ModelFile.of(content), self._arithmetic, uses_cache=False)

    def stored(self, entry: Entry, shapes: Shapes, dynamic: Axes | None, known: Container[str]) -> Iterator[Code]:
        if registered(self.interface.custom_operators):  # Only `compile` can tell their names.
            return
        static = self._name(entry, shapes, ((),) * len(shapes))
        if static not in known and (code := self._load_code(entry, static, is_static=True)):
            yield code
        for name in cache.entry_names(self._family(entry, shapes, dynamic), cache.MODULE)[:_MOST_STORED_VARIANTS_TRIED]:
            if name not in known and (code := self._load_code(entry, name, is_static=False)):
                yield code

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        with super().compiling(), cache.locked(self.file.digest):
            try:
                yield
            finally:
                self.file.release_pages()

    def compile(self, entry: Entry, shapes: Shapes, dynamic: Axes) -> Code:
        name, is_static = self._name(entry, shapes, dynamic), not any(dynamic)
        if not registered(self.interface.custom_operators) and (code := self._load_code(entry, name, is_static)):
            return code  # `stored` does not try every entry, nor see at once all that other processes write.
        from tflite_shim.runtime.loading import room

        room.for_compiler(with_llvm=not self._arithmetic.reference)
        from tflite_shim.runtime.loading import compilation, pack_writer

        self._survey = self._survey or compilation.Survey(self.model)
        imported = compilation.import_or_refuse(self.model, entry, shapes, dynamic, self._survey)
        if registered(self.interface.custom_operators):
            # A function cannot be hashed reliably, so what the user's shape rules answered enters the name.
            name = f"{self._prefix}-{key(name, compilation.shape_rule_results(imported))}{cache.MODULE}"
            if code := self._load_code(entry, name, is_static):
                return code
        self._packs = self._packs or pack_writer.PackIndex(self._prefix, self.file)
        weights = pack_writer.PackWriter(self._packs, self._keep)
        module = compilation.compile_variant(imported, self._arithmetic, weights)
        for function in range(len(module.functions)):  # Now, while forks wait, even if nothing is written.
            translated(module, function)
        packs = weights.packs
        module.attributes = {**module.attributes, _PACKS_ATTRIBUTE: " ".join(pack.name for pack in packs)}
        self._store(name, module)
        return Code(module, entry.name, packs, name, is_static=is_static)

    def _family(self, entry: Entry, shapes: Shapes, dynamic: Axes | None) -> str:
        """How the names of the symbolic variants that may stand in for each other start."""
        outputs, ranks = [info.number for info in entry.outputs], list(map(len, shapes))
        axes = dynamic if self.precision == HALF else None
        return f"{self._prefix}-{key(*self._arithmetic, entry.subgraph, outputs, ranks, axes)}"

    def _name(self, entry: Entry, shapes: Shapes, dynamic: Axes) -> str:
        family = self._family(entry, shapes, dynamic)
        return f"{family if any(dynamic) else self._prefix}-{key(family, shapes, dynamic)}{cache.MODULE}"

    def _describe(self, name: str) -> Module:
        """A module with no code, which only carries the interface."""
        with forks.importing:
            from tflite_shim.runtime.loading.description import describe_model
        attributes = {interface.ATTRIBUTE: interface.encode(describe_model(self.model))}
        if allows_half(self.model):
            attributes[_ALLOWS_HALF_ATTRIBUTE] = "1"
        description = Module("interface", attributes=attributes)
        self._store(name, description)
        return description

    def _load(self, name: str) -> Module | None:
        try:
            module = load_module(map_entry(name) or b"", trusted=True)
        except ValueError:
            return None
        return module if module.attributes.get(_NAME_ATTRIBUTE) == name else None

    def _load_code(self, entry: Entry, name: str, is_static: bool) -> Code | None:
        if (module := self._load(name)) is None:
            return None
        names = module.attributes[_PACKS_ATTRIBUTE].split()
        packs = [pack for name in names if (pack := open_pack(name, self.file))]
        return Code(module, entry.name, packs, name, is_static=is_static) if len(packs) == len(names) else None

    def _store(self, name: str, module: Module) -> None:
        module.attributes = {**module.attributes, _NAME_ATTRIBUTE: name}
        self._keep(name, functools.partial(write_module, module, python_code=True), sum(map(len, module.rodata)))

    def _keep(self, name: str, write: Callable[[IO[bytes]], None], size: int) -> None:
        if self._uses_cache and still_builds(self._build):
            cache.write_entry(name, write, size=size, is_public=self.file.is_public)


class ModuleProgram(Program):
    """A module that was compiled ahead of time. It needs neither the .tflite file nor the compiler."""

    can_compile = False

    def __init__(self, content: bytes | mmap.mmap, arithmetic: Arithmetic) -> None:
        if arithmetic.reference:
            raise ValueError("A compiled module cannot run on the reference kernels. Load the .tflite file.")
        self._content, self.module = content, load_module(content)
        if not self.module.attributes.keys() >= {interface.ATTRIBUTE, interface.TARGET_ATTRIBUTE}:
            raise ValueError("The module file does not describe a model: it was not made by `tflite-shim compile`.")
        self.interface = interface.decode(self.module.attributes[interface.ATTRIBUTE])
        _check_target(*json.loads(self.module.attributes[interface.TARGET_ATTRIBUTE]))
        self.precision = self.module.attributes.get(interface.PRECISION_ATTRIBUTE, FULL)
        _check_precision(self.precision, arithmetic.precision)
        _check_conventions(self.module)

    @property
    def model(self) -> Model:
        raise ValueError(
            "A compiled module keeps only inputs, outputs and variables. "
            "Load the .tflite file to reach operators, constants and intermediate tensors."
        )

    def content(self) -> bytes:
        return self._content[:]

    def stored(self, entry: Entry, shapes: Shapes, dynamic: Axes | None, known: Container[str]) -> Iterator[Code]:
        names = interface.variant_names(entry, self.module.exports)
        return (Code(self.module, name, [], name) for name in names if name not in known)


def load_path(path: str | bytes, arithmetic: Arithmetic) -> Program:
    with open_model(path) as stream:
        if is_module_file(read_head(stream)):
            return ModuleProgram(read_aligned(stream), arithmetic)
        return ModelProgram(ModelFile.read(stream), arithmetic)


def load_content(content: bytes, arithmetic: Arithmetic) -> Program:
    content = model_in(content)
    if is_module_file(content):
        return ModuleProgram(content, arithmetic)
    return ModelProgram(ModelFile.of(content), arithmetic)


@contextlib.contextmanager
def _heavy_work() -> Iterator[None]:
    """To be held around reading a file or compiling."""
    with forks.compiling:
        from tflite_shim.runtime.loading import collector, room

        room.for_imports()
        with collector.rare_collections():
            yield


def _check_conventions(module: Module) -> None:
    has_kernels = any(each.name == "hal.executable.create" for each in module.imports)
    if has_kernels and system.NEEDS_PORTABLE_KERNELS and PORTABLE_ATTRIBUTE not in module.attributes:
        raise ValueError(
            "The module was compiled by an earlier release, whose code is safe only on Linux. "
            "Compile it again from its .tflite file, with `tflite-shim compile`."
        )


def _check_precision(compiled: str, requested: str | None) -> None:
    """More precision than was asked for only costs time."""
    message = f"The module was compiled for {compiled} precision. Compile it again with --precision {requested}."
    if requested == FULL != compiled:
        raise ValueError(message)
    if requested == HALF != compiled:
        warnings.warn(message, RuntimeWarning, stacklevel=1)


def _check_target(name: str, architecture: str, features: list[str]) -> None:
    if architecture != host_architecture():
        problem = f"this CPU is {host_architecture()}"
    elif missing := sorted(set(features) - host_features()):
        problem = f"this CPU lacks {', '.join(missing)}"
    else:
        return
    raise ValueError(f"The module was compiled for {name}, but {problem}. Compile it with another --target.")
