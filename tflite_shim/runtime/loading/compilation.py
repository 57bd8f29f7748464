"""The interpreter's only door to the compiler."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.entry import EntryPoint, RefusedShapes
from iree_core.compiler.machine.target import Target
from iree_core.compiler.pipeline import compile_module
from iree_core.errors import NeedsStaticShapes, ShapeError
from iree_core.vm.module import Module
from tflite_shim.api.python_operators import registered
from tflite_shim.file.records import Model
from tflite_shim.importer.entry import Request, import_entry
from tflite_shim.importer.python_operators import python_converters, shape_rule_results
from tflite_shim.importer.survey import Survey
from tflite_shim.runtime.loading.arithmetic import HALF, Arithmetic
from tflite_shim.runtime.loading.interface import Axes, Entry, Shape, Shapes

if TYPE_CHECKING:
    from iree_core.compiler.emit.resources import WeightStore

__all__ = ["Survey", "compile_variant", "import_or_refuse", "import_variant", "infer_shapes", "shape_rule_results"]


def import_variant(
    model: Model, entry: Entry, shapes: Shapes, dynamic: Axes | None = None, survey: Survey | None = None
) -> EntryPoint:
    outputs, survey = tuple(info.number for info in entry.outputs), survey or Survey(model)
    extra = python_converters(registered(each.name for each in survey.kinds if each.is_custom))
    return import_entry(model, Request(entry.name, entry.subgraph, shapes, dynamic, outputs), extra, survey)


def import_or_refuse(model: Model, entry: Entry, shapes: Shapes, dynamic: Axes, survey: Survey) -> EntryPoint:
    """For shapes that the model refuses, an entry point that refuses them too, and can be cached."""
    try:
        return import_variant(model, entry, shapes, dynamic, survey)
    except ShapeError as error:
        if any(dynamic) and not (isinstance(error, RefusedShapes) and error.breaks_a_check):
            with contextlib.suppress(ShapeError):  # An operator may need a constant that only static shapes give.
                import_variant(model, entry, shapes, None, survey)
                raise NeedsStaticShapes from error
        if isinstance(error, RefusedShapes):
            return error.refusal
        raise


def compile_variant(imported: EntryPoint, arithmetic: Arithmetic, weights: WeightStore | None = None) -> Module:
    target = None if arithmetic.reference else Target.host().with_half(arithmetic.precision == HALF)
    return compile_module([imported], target, weights=weights)


def infer_shapes(model: Model, entry: Entry, shapes: Shapes) -> dict[int, Shape]:
    """The shapes of the entry's outputs by tensor index, but for those that depend on data."""
    found = zip(entry.outputs, import_variant(model, entry, shapes).graph.outputs, strict=True)
    return {info.number: value.type.static_shape for info, value in found if dims.is_static(*value.shape)}
