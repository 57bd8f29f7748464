"""A module linked for one entry point, and the choice among the modules of one entry point."""

from __future__ import annotations

import contextlib
import json
import weakref
from array import array
from collections.abc import Callable

from iree_core.errors import NeedsStaticShapes
from iree_core.hal.commands import CommandBuffer
from iree_core.vm.errors import Status, VmError
from iree_core.vm.lists import VmList
from iree_core.vm.module import Module
from iree_core.vm.types import I64, REF
from tflite_shim.runtime.environment import Environment
from tflite_shim.runtime.interface import Entry, Shape, variant_names
from tflite_shim.runtime.program import Axes, Shapes

MAX_VARIANTS = 8


class Variant:
    """The exports of one module, called with a session's buffers."""

    def __init__(self, environment: Environment, module: Module, name: str, inputs: VmList, outputs: VmList) -> None:
        context, prefix = environment.link(module), f"_tflite_{name}"
        # A context is a reference cycle, and its arena should not wait for the garbage collector.
        weakref.finalize(self, context.close).atexit = False
        reflection = module.functions[module.exports[prefix]].attributes
        self.data_dependent = frozenset(json.loads(reflection["tfl.data_dependent"]))
        self._state = VmList(REF, [environment.state_ref(*slot) for slot in json.loads(reflection["tfl.state"])])
        self.has_state = bool(self._state.items)
        self._lists = inputs, outputs, self._state
        self._main = context.function(prefix)
        self._allocate = context.function(f"{prefix}_allocate")
        self._resize = context.function(f"{prefix}_resize_input_shape")
        self._query_output = context.function(f"{prefix}_query_output_shape")
        self._reset = context.function(f"{prefix}_reset_variables")
        self._steady: Callable[[], CommandBuffer | None] = context.function(f"{prefix}_steady_commands")
        self._shapes: dict[int, Shape] = {}
        self._extents = VmList(I64)

    def allocate(self, shapes: Shapes) -> None:
        """Sizes the buffers. FAILED_PRECONDITION means that the module was not compiled for these shapes."""
        extents = self._extents
        for position, shape in enumerate(shapes):
            if self._shapes.get(position) != shape:
                extents.items[:] = array("q", shape)
                self._resize(position, extents)
                self._shapes[position] = shape
        self._allocate(*self._lists)

    def output_shape(self, position: int) -> Shape:
        self._query_output(position, self._extents)
        return tuple(self._extents.items)

    def invoke(self) -> CommandBuffer | None:
        """Runs, and gives the command buffer whose replay is a whole invoke until the next allocation or reset."""
        self._main(*self._lists)
        return self._steady()

    def reset_variables(self) -> None:
        self._reset(self._state)


class Variants:
    """The first variant is static. Later ones are symbolic in the -1 axes and in all that have ever changed."""

    def __init__(self, environment: Environment, entry: Entry, inputs: VmList, outputs: VmList) -> None:
        self._environment, self._entry = environment, entry
        self._lists = inputs, outputs
        self._static: tuple[Shapes, Variant] | None = None
        self._symbolic: list[Variant] = []
        self._seen: dict[tuple[int, int], tuple[Shape, set[int]]] = {}  # By position and rank: shape, changed axes.

    def allocate(self, shapes: Shapes) -> Variant:
        """Finds or compiles a variant that serves `shapes`, and has it size the buffers."""
        if self._static is not None and self._static[0] == shapes:
            self._static[1].allocate(shapes)
            return self._static[1]
        can_compile = self._environment.program.can_compile
        if not (can_compile or self._symbolic):
            self._link_stored(shapes)
        for position, variant in enumerate(self._symbolic):
            try:
                variant.allocate(shapes)
            except VmError as error:
                if error.status is not Status.FAILED_PRECONDITION:
                    raise
                if not can_compile and variant is self._symbolic[-1]:
                    raise _cannot_serve(shapes, error) from None
            else:
                if position:
                    self._symbolic.insert(0, self._symbolic.pop(position))
                return variant
        return self._add(shapes)

    def _link_stored(self, shapes: Shapes) -> None:
        """A module that was compiled ahead of time holds all the variants that there will be."""
        module = self._environment.program.module(self._entry, shapes, self._dynamic_axes(shapes))
        names = variant_names(self._entry, module.exports)
        self._symbolic = [Variant(self._environment, module, name, *self._lists) for name in names]

    def _add(self, shapes: Shapes) -> Variant:
        dynamic, is_static = self._dynamic_axes(shapes), self._static is None
        module = self._compile(shapes, None if is_static else dynamic)
        variant = Variant(self._environment, module, self._entry.name, *self._lists)
        variant.allocate(shapes)
        if is_static:
            self._static = shapes, variant
        else:
            self._symbolic[:] = variant, *self._symbolic[: MAX_VARIANTS - 2]
        for position, (shape, axes) in enumerate(zip(shapes, dynamic, strict=True)):
            self._seen[position, len(shape)] = shape, set(axes)
        return variant

    def _compile(self, shapes: Shapes, dynamic: Axes | None) -> Module:
        """Some models only compile for static shapes, such as one that works out a rank from them in floats."""
        program = self._environment.program
        if dynamic is not None:
            with contextlib.suppress(NeedsStaticShapes):
                return program.module(self._entry, shapes, dynamic)
        return program.module(self._entry, shapes, ((),) * len(shapes))

    def _dynamic_axes(self, shapes: Shapes) -> Axes:
        dynamic = []
        for position, (info, shape) in enumerate(zip(self._entry.inputs + self._entry.variables, shapes, strict=True)):
            unseen = (info.shape, info.dynamic_axes) if len(shape) == len(info.shape) else (shape, set())
            before, axes = self._seen.get((position, len(shape)), unseen)
            dynamic.append(tuple(axis for axis, dim in enumerate(shape) if axis in axes or dim != before[axis]))
        return tuple(dynamic)


def _cannot_serve(shapes: Shapes, error: VmError) -> RuntimeError:
    cause = str(error).rstrip(".")
    return RuntimeError(
        f"The compiled module cannot serve the input shapes {[list(shape) for shape in shapes]}: {cause}. "
        "Compile it with those axes dynamic, or load the .tflite file."
    )
