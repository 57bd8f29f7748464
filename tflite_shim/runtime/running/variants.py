"""A module linked for one entry point, and the choice among the modules of one entry point."""

from __future__ import annotations

import contextlib
import functools
import json
import weakref
from array import array
from collections.abc import Callable

from iree_core.errors import NeedsStaticShapes, Origin, ShapeError
from iree_core.hal.commands import CommandBuffer
from iree_core.vm.errors import Status, VmError
from iree_core.vm.lists import VmList
from iree_core.vm.types import I64, REF
from tflite_shim.runtime.loading.interface import Axes, Entry, Shape, Shapes
from tflite_shim.runtime.loading.program import Code, Program
from tflite_shim.runtime.running.linker import Linker

MAX_VARIANTS = 8


class Variant:
    """The exports of one module."""

    def __init__(self, linker: Linker, code: Code) -> None:
        self.key, self.is_static = code.key, code.is_static
        self._context, self._prefix = context, prefix = linker.link(code), f"_tflite_{code.name}"
        # A context is a reference cycle, and its arena should not wait for the garbage collector.
        weakref.finalize(self, context.close).atexit = False
        self._reflection = reflection = code.module.functions[code.module.exports[prefix]].attributes
        self.data_dependent = frozenset(json.loads(reflection["tfl.data_dependent"]))
        self.state = VmList(REF, [linker.state_ref(*slot) for slot in json.loads(reflection["tfl.state"])])
        self.main = context.function(prefix)
        self.allocate = context.function(f"{prefix}_allocate")
        self.steady_commands: Callable[[], CommandBuffer | None] = context.function(f"{prefix}_steady_commands")
        self._resize = context.function(f"{prefix}_resize_input_shape")
        self._query_output = context.function(f"{prefix}_query_output_shape")
        self._extents = VmList(I64)
        self.refusal = ""  # Why it did not take the last shapes that it was offered.

    @property
    def in_place(self) -> set[tuple[int, int]]:
        """The positions of each output and input that may be one buffer."""
        return {(output, source) for output, source in json.loads(self._reflection.get("tfl.in_place", "[]"))}

    @property
    def uses_numpy(self) -> bool:
        return bool(json.loads(self._reflection["tfl.numpy_operators"]))

    def take(self, shapes: Shapes) -> bool:
        """Has the module calculate its shapes. False if it was not compiled for these; an error if the model fails."""
        extents = self._extents
        try:
            for position, shape in enumerate(shapes):
                extents.items[:] = array("q", shape)
                self._resize(position, extents)
            self._query_output(0, extents)
        except VmError as error:
            if error.status is Status.FAILED_PRECONDITION:
                self.refusal = str(error)
                return False
            if error.status is Status.INVALID_ARGUMENT:
                raise ShapeError(str(error), self._refusing_operator()) from None
            if error.status is not Status.OUT_OF_RANGE:  # Which says only that there is no output.
                raise
        return True

    def output_shape(self, position: int) -> Shape:
        self._query_output(position, self._extents)
        return tuple(self._extents.items)

    def reset_variables(self) -> None:
        self._context.function(f"{self._prefix}_reset_variables")(self.state)

    def _refusing_operator(self) -> Origin | None:
        origins = json.loads(self._reflection.get("tfl.checking_operators", "[]"))
        number = self._context.function(f"{self._prefix}_refusing_operator")() if origins else -1
        return Origin(*origins[number]) if number >= 0 else None


class Variants:
    """The first that is compiled is static. Later ones are symbolic in the -1 axes and in all that have changed."""

    def __init__(self, linker: Linker, program: Program, entry: Entry) -> None:
        self._linker, self._program, self._entry = linker, program, entry
        self._first: tuple[Shapes, Variant] | None = None
        self._others: list[Variant] = []  # The most recently used first.
        self._seen: dict[tuple[int, int], tuple[Shape, set[int]]] = {}  # By position and rank: shape, changed axes.

    def select(self, shapes: Shapes) -> Variant:
        """Finds or compiles a variant that has taken `shapes`."""
        if self._first is not None and self._first[0] == shapes and self._first[1].take(shapes):
            return self._first[1]
        for position, variant in enumerate(self._others):
            if variant.take(shapes):
                if position and self._program.can_compile:  # A module file's variants have their own order.
                    self._others.insert(0, self._others.pop(position))
                return variant
        tried = {variant.key for variant in self._others}
        found = self._find_stored(shapes, tried)
        if found is None and not self._program.can_compile:
            raise _cannot_serve(shapes, self._others[-1].refusal)
        if found is None:
            with self._program.compiling():
                found = self._find_stored(shapes, tried) or self._compile(shapes)
        for position, (shape, axes) in enumerate(zip(shapes, self._dynamic_axes(shapes), strict=True)):
            self._seen[position, len(shape)] = shape, set(axes)
        return found

    def _find_stored(self, shapes: Shapes, tried: set[str]) -> Variant | None:
        for code in self._program.stored(self._entry, shapes, tried):
            tried.add(code.key)
            if variant := self._adopt(code, shapes):
                return variant
        return None

    def _compile(self, shapes: Shapes) -> Variant:
        dynamic, static = self._dynamic_axes(shapes), ((),) * len(shapes)
        compile_for = functools.partial(self._program.compile, self._entry, shapes)
        code = None
        if not self._seen and any(dynamic):
            # Only a symbolic variant can remember a refusal, for other sizes and for later processes.
            with contextlib.suppress(ShapeError):
                code = compile_for(static)
        try:
            code = code or compile_for(dynamic)
        except NeedsStaticShapes:  # Such as a model that works out a rank from its shapes in floats.
            code = compile_for(static)
        variant = self._adopt(code, shapes)
        assert variant is not None, "a variant takes or refuses the shapes that it was compiled for"
        return variant

    def _adopt(self, code: Code, shapes: Shapes) -> Variant | None:
        """Keeps the code if it decides on these shapes, either way. A module file's variants are all kept."""
        variant = Variant(self._linker, code)
        try:
            takes = variant.take(shapes)
        except ShapeError:
            self._keep(variant)
            raise
        if takes and variant.is_static and self._first is None:
            self._first = shapes, variant
        elif takes or not self._program.can_compile:
            self._keep(variant)
        return variant if takes else None

    def _keep(self, variant: Variant) -> None:
        if self._program.can_compile:
            self._others = [variant, *self._others[: MAX_VARIANTS - 2]]
        else:
            self._others.append(variant)

    def _dynamic_axes(self, shapes: Shapes) -> Axes:
        dynamic = []
        for position, (info, shape) in enumerate(zip(self._entry.inputs + self._entry.variables, shapes, strict=True)):
            unseen = (info.shape, info.dynamic_axes) if len(shape) == len(info.shape) else (shape, set())
            before, axes = self._seen.get((position, len(shape)), unseen)
            dynamic.append(tuple(axis for axis, dim in enumerate(shape) if axis in axes or dim != before[axis]))
        return tuple(dynamic)


def _cannot_serve(shapes: Shapes, cause: str) -> RuntimeError:
    return RuntimeError(
        f"The compiled module cannot serve the input shapes {[list(shape) for shape in shapes]}: {cause.rstrip('.')}. "
        "Compile it with those axes dynamic, or load the .tflite file."
    )
