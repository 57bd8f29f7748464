"""The interpreter's only door to the compiler."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from iree_core.compiler.codegen.target import Target
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.entry import EntryPoint
from iree_core.compiler.pipeline import LibraryBuilder, build_library, compile_module
from iree_core.vm.module import Module
from tflite_shim.file.records import Model
from tflite_shim.importer.entry import Request, import_entry
from tflite_shim.importer.python_operators import python_converters, shape_rule_results
from tflite_shim.python_operators import registered
from tflite_shim.runtime import interface
from tflite_shim.runtime.interface import Entry, Shape
from tflite_shim.runtime.program import Axes, Shapes

__all__ = ["compile_standalone", "compile_variant", "import_variant", "infer_shapes", "shape_rule_results"]


def import_variant(model: Model, entry: Entry, shapes: Shapes, dynamic: Axes | None = None) -> EntryPoint:
    outputs = tuple(info.number for info in entry.outputs)
    extra = python_converters(registered(interface.custom_operators(model)))
    return import_entry(model, Request(entry.name, entry.subgraph, shapes, dynamic, outputs), extra)


def compile_variant(imported: EntryPoint, reference: bool) -> Module:
    return compile_module([imported], None if reference else Target.host())


def infer_shapes(model: Model, entry: Entry, shapes: Shapes) -> dict[int, Shape]:
    """The shapes of the entry's outputs by tensor index, but for those that depend on data."""
    found = zip(entry.outputs, import_variant(model, entry, shapes).graph.outputs, strict=True)
    return {info.number: value.type.static_shape for info, value in found if dims.is_static(*value.shape)}


def compile_standalone(
    model: Model,
    target: Target,
    *,
    dynamic: Mapping[tuple[int, int], Iterable[int]] | None = None,
    shapes: Mapping[tuple[int, int], Shape] | None = None,
    attributes: Mapping[str, str] | None = None,
    library_builder: LibraryBuilder = build_library,
) -> Module:
    """One module with every entry point and the model's interface: what `Interpreter` loads from a .tfsm file.

    The axes that the file marks with -1 are symbolic. `dynamic` adds more and `shapes` replaces stored shapes, both
    by (subgraph, tensor index) of an input or a variable.
    """
    described, imported = interface.describe_model(model), []
    for subgraph, entry in described.entries.items():
        inputs, variables = (
            tuple(info._replace(shape=(shapes or {}).get((subgraph, info.number), info.shape)) for info in side)
            for side in (entry.inputs, entry.variables)
        )
        described.entries[subgraph] = entry._replace(inputs=inputs, variables=variables)
        resizable = inputs + variables
        axes = (info.dynamic_axes.union((dynamic or {}).get((subgraph, info.number), ())) for info in resizable)
        imported.append(import_variant(model, entry, tuple(info.shape for info in resizable), tuple(map(tuple, axes))))
    attributes = {**(attributes or {}), interface.ATTRIBUTE: interface.encode(described)}
    return compile_module(imported, target, attributes, library_builder)
