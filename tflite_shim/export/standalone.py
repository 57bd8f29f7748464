"""Compiles a whole model into one module that needs neither the .tflite file nor the compiler."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.machine.target import Target
from iree_core.compiler.pipeline import build_library, emit_module, kernel_compiler
from iree_core.vm.module import Module
from iree_core.vm.module_format import is_module_file
from tflite_shim.export.coverage import plan_variants
from tflite_shim.file.paths import open_model
from tflite_shim.file.reader import read_model
from tflite_shim.file.records import Model
from tflite_shim.file.versions import check_operator_versions
from tflite_shim.runtime.loading import interface
from tflite_shim.runtime.loading.arithmetic import FULL, HALF, Arithmetic, allows_half
from tflite_shim.runtime.loading.description import describe_model
from tflite_shim.runtime.loading.interface import Entry, Interface, TensorInfo
from tflite_shim.runtime.loading.program import PORTABLE_ATTRIBUTE

if TYPE_CHECKING:
    from iree_core.compiler.backend.kernel_compiler import KernelCompiler

DynamicAxes = Iterable[tuple[str | int, int]]
"""Pairs of an input and an axis. An input is a tensor's name, a name in a signature, or a position."""


def read_source(path: str | os.PathLike[str]) -> tuple[bytes, Model]:
    with open_model(path) as stream:
        content = stream.read()
    if is_module_file(content):
        raise ValueError(f"'{path}' is already a compiled module. Give the .tflite file that it was made from.")
    model = read_model(content)
    check_operator_versions(model)
    return content, model


def target_for(model: Model, cpu: Target, precision: str | None) -> Target:
    """With the precision that was requested, or else with that which the file has on such a CPU."""
    return cpu.with_half(Arithmetic(precision=precision).settled(allows_half(model), cpu.features) == HALF)


def compile_standalone(
    model: Model,
    target: Target,
    dynamic: DynamicAxes = (),
    library_builder: Callable[[KernelCompiler, Sequence[Kernel], Target], bytes] = build_library,
) -> Module:
    """The axes that the file marks with -1 are symbolic, and so are those in `dynamic`."""
    described = describe_model(model)
    for name, axis in dynamic:
        _mark_dynamic(described, name, axis)
    attributes = {
        interface.ATTRIBUTE: interface.encode(described),
        interface.TARGET_ATTRIBUTE: json.dumps([target.name, target.architecture, sorted(target.features)]),
        interface.PRECISION_ATTRIBUTE: HALF if target.allows_half else FULL,
        PORTABLE_ATTRIBUTE: "true",
    }
    schedules = []
    with kernel_compiler(target) as compiler:
        for entry in described.entries.values():
            for number, schedule in enumerate(plan_variants(model, entry, target, compiler.start)):
                schedule.entry.name = interface.variant_name(entry, number)
                schedules.append(schedule)
        return emit_module(schedules, target, attributes, functools.partial(library_builder, compiler))


def _mark_dynamic(described: Interface, name: str | int, axis: int) -> None:
    for subgraph, index in _find_inputs(described, name):
        entry = described.entries[subgraph]
        inputs = tuple(_with_dynamic_axis(info, axis) if info.number == index else info for info in entry.inputs)
        described.entries[subgraph] = entry._replace(inputs=inputs)


def _find_inputs(described: Interface, name: str | int) -> list[tuple[int, int]]:
    """The subgraph and tensor index of every input that goes by `name`."""
    entries: list[Entry] = list(described.entries.values())
    named = [(info.name, (entry.subgraph, info.number)) for entry in entries for info in entry.inputs]
    for signature in described.signatures.values():
        named += [(key, (signature.subgraph, index)) for key, index in signature.inputs.items()]
    by_position = [(0, info.number) for position, info in enumerate(entries[0].inputs) if str(position) == str(name)]
    if found := [place for key, place in named if key == name] or by_position:
        return found
    raise ValueError(f"The model has no input {name!r}. Its inputs are {list(dict(named))}.")


def _with_dynamic_axis(info: TensorInfo, axis: int) -> TensorInfo:
    rank = len(info.shape)
    if not -rank <= axis < rank:
        raise ValueError(f"The input {info.name!r} has the shape {list(info.shape)}, so it has no axis {axis}.")
    dynamic = {axis % rank, *info.dynamic_axes}
    return info._replace(shape_signature=tuple(-1 if i in dynamic else extent for i, extent in enumerate(info.shape)))
