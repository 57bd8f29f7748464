"""Exports models as a folder that `make` turns into libtensorflowlite_c, for Linux."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.emit.c import write_c_module, write_c_runtime
from iree_core.compiler.emit.c.syntax import identifier
from iree_core.compiler.machine.target import Target
from iree_core.hal import native
from iree_core.system.paths import LongPath
from tflite_shim.export import description
from tflite_shim.export.standalone import DynamicAxes, compile_standalone, read_source, target_for
from tflite_shim.runtime.loading import interface
from tflite_shim.runtime.loading.arithmetic import requested_precision

if TYPE_CHECKING:
    from iree_core.compiler.backend.kernel_compiler import KernelCompiler

_TEMPLATE = Path(__file__).parent / "template"
_SOURCE_LIST = "models/models.mk"


def export_library(
    models: Iterable[str | os.PathLike[str]],
    directory: str | os.PathLike[str],
    *,
    target: str = "host",
    dynamic: DynamicAxes = (),
    precision: str | None = None,
) -> None:
    """Writes nothing unless every one of the .tflite files in `models` can be exported. `dynamic` applies to each."""
    cpu, folder, axes = Target.named(target), LongPath(directory), list(dynamic)
    precision = requested_precision(precision)
    _check_folder(folder)
    exported = [_ExportedModel(Path(path), number, cpu, axes, precision) for number, path in enumerate(models)]
    if not exported:
        raise ValueError("There are no models to export.")
    for name in ("models", "kernels", "runtime"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    _write_text(folder / _SOURCE_LIST, "$(error This export is incomplete: run it again)\n")

    model_list = folder / "models/models.c"
    _write_text(model_list, description.list_models([each.prefix for each in exported], cpu.architecture))
    sources = [*_write_runtime(folder), model_list, *(path for each in exported for path in each.write_sources(folder))]
    kernels = dict.fromkeys(path for each in exported for path in each.write_kernels(folder))
    lists = [
        f"{name} =" + "".join(f" \\\n  {path.relative_to(folder).as_posix()}" for path in paths)
        for name, paths in (("SOURCES", sources), ("KERNELS", kernels))
    ]
    _write_text(folder / _SOURCE_LIST, "\n\n".join([f"ARCHITECTURE = {cpu.architecture}", *lists]) + "\n")


def _write_text(path: Path, text: str) -> None:
    """The same bytes on every system, since Linux builds them."""
    path.write_bytes(text.encode(errors="surrogateescape"))


def _check_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"Cannot export to '{folder}': it is not a folder.")
    if not (folder / _SOURCE_LIST).exists():
        for name in ("Makefile", "example.c"):
            if (folder / name).exists():
                raise ValueError(f"Cannot export to '{folder}': its {name} would be replaced. Choose another folder.")


def _write_runtime(folder: Path) -> list[Path]:
    """Copies all that is the same for every model, and gives the library's sources."""
    executor = [native.DIRECTORY / name for name in native.EXECUTOR_SOURCES + native.EXECUTOR_HEADERS]
    runtime = [*executor, *sorted((_TEMPLATE / "runtime").iterdir())]
    public = [_TEMPLATE / "Makefile", _TEMPLATE / "example.c", *(_TEMPLATE / "include").rglob("*.h")]
    places = {file: folder / file.relative_to(_TEMPLATE) for file in public}
    places |= {file: folder / "runtime" / file.name for file in runtime}
    for file, place in places.items():
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, place)
    copied = [folder / "runtime" / file.name for file in runtime if file.suffix == ".c"]
    return write_c_runtime(folder / "runtime") + copied


class _ExportedModel:
    def __init__(self, path: Path, number: int, target: Target, dynamic: DynamicAxes, precision: str | None) -> None:
        self.prefix = identifier(f"model{number}_{path.stem}")
        self._path, self._target = path, target
        self._objects: list[tuple[str, bytes]] = []
        self._content, self._model = read_source(path)
        target = target_for(self._model, target, precision)
        self._module = compile_standalone(self._model, target, dynamic, self._keep_kernels)
        self._refuse_numpy_operators()
        self._refuse_tensor_types()

    def write_sources(self, folder: Path) -> list[Path]:
        tables = folder / f"models/{self.prefix}_description.c"
        _write_text(
            tables, description.describe(self._path.name, self._content, self._model, self._module, self.prefix)
        )
        return [write_c_module(self._module, self.prefix, folder / "models"), tables]

    def write_kernels(self, folder: Path) -> list[Path]:
        """A kernel's symbol follows from its code, so models that share one write the same file."""
        from iree_core.compiler.backend.library import library_object
        from iree_core.compiler.backend.llvm import compile_ir

        target, query, objects = self._target, description.query_symbol(self.prefix), self._objects
        symbols = [symbol for symbol, _ in objects]
        table = library_object(
            self.prefix, target.triple, target.features, symbols, None, lambda ir: compile_ir(ir, target), query
        )
        files = {folder / f"kernels/{symbol}.o": content for symbol, content in (*objects, (query, table))}
        for path, content in files.items():
            path.write_bytes(content)
        return list(files)

    def _keep_kernels(self, compiler: KernelCompiler, kernels: Sequence[Kernel], target: Target) -> bytes:
        """The system's linker puts the kernels in the library, so the module holds only the name of their table."""
        self._objects = compiler.finish(kernels)
        return description.query_symbol(self.prefix).encode()

    def _refuse_numpy_operators(self) -> None:
        reflected = (function.attributes.get("tfl.numpy_operators", "[]") for function in self._module.functions)
        if names := sorted({name for text in reflected for name, *_ in json.loads(text)}):
            raise self._refusal(f"it needs operators that run only in Python: {', '.join(names)}")
        if not all(each.name.startswith("hal.") for each in self._module.imports):
            raise self._refusal("it uses strings or tables, which exist only in Python")

    def _refuse_tensor_types(self) -> None:
        for entry in interface.decode(self._module.attributes[interface.ATTRIBUTE]).entries.values():
            for info in entry.resizable + entry.outputs:
                if info.type not in description.TENSOR_TYPES:
                    raise self._refusal(f"the C library cannot pass {info.name!r}, a tensor of type {info.type}")

    def _refusal(self, reason: str) -> ValueError:
        return ValueError(f"Cannot export '{self._path}': {reason}. `tflite-shim compile` has no such limit.")
