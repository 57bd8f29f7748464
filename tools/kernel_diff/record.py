"""Writes down what this checkout's compiler makes of some models, without running LLVM.

Each commit runs its own copy of this file, so only what it reads and writes has to stay the same.
"""

import functools
import gzip
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import xxhash

from iree_core.compiler.backend.llvm import kernel_ir, kernel_symbol
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.ir.entry import EntryPoint
from iree_core.compiler.machine.target import Target
from iree_core.compiler.pipeline import plan
from iree_core.compiler.schedule.commands import Dispatch
from iree_core.compiler.schedule.steps import Segment, accesses, walk_steps
from iree_core.compiler.schedule.storage import Storage
from tflite_shim.file.reader import read_model
from tflite_shim.file.records import Model
from tflite_shim.runtime.loading.compilation import import_variant
from tflite_shim.runtime.loading.description import describe_model


def variants(model: Model) -> Iterator[tuple[str, EntryPoint]]:
    """Each entry point with the file's shapes, and again with the axes that the file leaves open as symbols."""
    for entry in describe_model(model).entries.values():
        tensors = (*entry.inputs, *entry.variables)
        shapes, axes = tuple(x.shape for x in tensors), tuple(tuple(sorted(x.dynamic_axes)) for x in tensors)
        yield entry.name, import_variant(model, entry, shapes)
        if any(axes):
            yield f"symbolic {entry.name}", import_variant(model, entry, shapes, axes)


@functools.cache
def stored_code(kernel: Kernel, target: Target, folder: Path) -> str:
    """The hash of a kernel's LLVM text, under which it is kept. Its name is left out."""
    with np.errstate(all="ignore"):
        text = kernel_ir(kernel, target).replace(kernel_symbol(kernel), "kernel").encode()
    path = folder / xxhash.xxh3_64_hexdigest(text)
    if not path.exists():
        path.write_bytes(gzip.compress(text, 1))
    return path.name


def dispatches(name: str, entry: EntryPoint, target: Target, code: Path) -> Iterator[dict[str, str]]:
    storages: dict[Storage, int] = {}
    segments = (step for step in walk_steps(plan(entry, target).steps) if isinstance(step, Segment))
    for command in (each for segment in segments for each in segment.commands if isinstance(each, Dispatch)):
        views = [view for view, _ in accesses(command)]
        constants = (view.storage.contents.make() for view in views if view.storage.contents)
        yield {
            "operators": f"{name}: {', '.join(f'{origin.name} {origin.node}' for origin in command.origins)}",
            "code": stored_code(command.kernel, target, code),
            "constants": " ".join(map(xxhash.xxh3_64_hexdigest, constants)),
            "bindings": str([(storages.setdefault(view.storage, len(storages)), *view[1:]) for view in views]),
            "launch": f"{command.workgroups} of {command.constants}, scratch {command.scratch}, cost {command.cost}",
        }


def record(path: str, target: str, code: Path) -> list[dict[str, str]]:
    try:
        found = variants(read_model(Path(path).read_bytes()))
        return [each for name, entry in found for each in dispatches(name, entry, Target.named(target), code)]
    except Exception as error:  # A refusal is a result too, and so is a fault of the commit under test.
        return [{"operators": "all", "error": f"{type(error).__name__}: {error}"}]


def main() -> None:
    """Reads the folder for code, and a list of (model, target, file to write), as JSON."""
    code, jobs = json.load(sys.stdin)
    for model, target, result in jobs:
        partial = Path(f"{result}.partial")
        partial.write_text(json.dumps(record(model, target, Path(code))), "utf-8")
        partial.replace(result)


if __name__ == "__main__":
    main()
