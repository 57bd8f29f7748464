"""One module in a VM context, as one entry point sees it."""

from __future__ import annotations

import json
import weakref
from collections.abc import Callable

from iree_core.errors import Origin, ShapeError
from iree_core.hal.commands import CommandBuffer
from iree_core.vm.errors import Status, VmError
from iree_core.vm.lists import VmList
from iree_core.vm.types import I64, REF
from tflite_shim.runtime.loading.interface import Axes, Entry, Shape, Shapes
from tflite_shim.runtime.loading.program import Code
from tflite_shim.runtime.running.workspace import Workspace

OutputShapes = list[Shape | None]
"""None stands for a shape that a run decides."""


class Variant:
    """The module's exports."""

    def __init__(self, workspace: Workspace, entry: Entry, code: Code, own_axes: Axes | None) -> None:
        self.code, self._workspace, self._prefix = code, workspace, f"_tflite_{code.name}"
        self.own_axes = own_axes  # Of the shapes that it may serve, if that is limited.
        self._reflection = reflection = code.module.functions[code.module.exports[self._prefix]].attributes
        self.data_dependent: list[int] = json.loads(reflection["tfl.data_dependent"])
        self._no_shapes: OutputShapes = [None] * len(entry.outputs)
        self._known_early = sorted(set(range(len(entry.outputs))).difference(self.data_dependent))
        self.state = VmList(REF, [workspace.state_ref(*slot) for slot in json.loads(reflection["tfl.state"])])
        self._extents = VmList(I64)
        self.refusal = ""  # Why it did not take the last shapes that it was offered.
        self.exports = _Exports(workspace, code)

    @property
    def in_place(self) -> set[tuple[int, int]]:
        """The positions of each output and input that may be one buffer."""
        return {(output, source) for output, source in json.loads(self._reflection.get("tfl.in_place", "[]"))}

    @property
    def uses_numpy(self) -> bool:
        return bool(json.loads(self._reflection["tfl.numpy_operators"]))

    def take(self, shapes: Shapes) -> OutputShapes | None:
        """Has the module calculate its shapes. None if it was not compiled for these; an error if the model fails."""
        exports, extents, found = self.exports, self._extents, self._no_shapes.copy()
        items, position = extents.items, 0
        try:
            for shape in shapes:
                del items[:]
                items.fromlist([*shape])
                exports.resize(position, extents)
                position += 1
            for position in self._known_early:
                exports.query_output(position, extents)
                found[position] = tuple(items)
            if not self._known_early:
                exports.query_output(0, extents)
        except VmError as error:
            if error.status is Status.FAILED_PRECONDITION:
                self.refusal = str(error)
                return None
            if error.status is Status.INVALID_ARGUMENT:
                raise ShapeError(str(error), self._refusing_operator()) from None
            if error.status is not Status.OUT_OF_RANGE:  # Which says only that there is no output.
                raise
        return found

    def output_shape(self, position: int) -> Shape:
        self.exports.query_output(position, self._extents)
        return tuple(self._extents.items)

    def reset_variables(self) -> None:
        self.exports.context.function(f"{self._prefix}_reset_variables")(self.state)

    def release_memory(self) -> None:
        """Gives up the arena, and forgets the shapes."""
        self.exports = _Exports(self._workspace, self.code)

    def _refusing_operator(self) -> Origin | None:
        origins = json.loads(self._reflection.get("tfl.checking_operators", "[]"))
        number = self.exports.context.function(f"{self._prefix}_refusing_operator")() if origins else -1
        return Origin(*origins[number]) if number >= 0 else None


class _Exports:
    """A context, and those of its functions that are called often."""

    def __init__(self, workspace: Workspace, code: Code) -> None:
        context, prefix = workspace.new_context(code), f"_tflite_{code.name}"
        # A context is a reference cycle, and its arena should not wait for the garbage collector.
        weakref.finalize(self, context.close).atexit = False
        self.context, self.main = context, context.function(prefix)
        self.allocate = context.function(f"{prefix}_allocate")
        self.steady_commands: Callable[[], CommandBuffer | None] = context.function(f"{prefix}_steady_commands")
        self.resize = context.function(f"{prefix}_resize_input_shape")
        self.query_output = context.function(f"{prefix}_query_output_shape")
