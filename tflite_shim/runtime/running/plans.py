"""What an executor makes of shapes and buffers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from iree_core.hal.buffers import Buffer
from iree_core.vm.lists import VmList
from iree_core.vm.types import REF
from tflite_shim.runtime._fast_path import FastPlan
from tflite_shim.runtime.loading.interface import Shape, Shapes

if TYPE_CHECKING:
    from tflite_shim.runtime.running.variants import Variant

Refs = Sequence[Any]
"""A buffer for each tensor of numbers, and a host value for each tensor of strings."""


class Plan(FastPlan):
    """An entry point with its shapes and buffers fixed. An output's shape is None until a run decides it."""

    def __init__(self, shapes: Shapes, inputs: Refs, outputs: Refs, output_shapes: list[Shape | None]) -> None:
        self.shapes, self.inputs, self.outputs, self.output_shapes = shapes, inputs, outputs, output_shapes
        self.decided_by_runs = [position for position, shape in enumerate(output_shapes) if shape is None]
        # Plans are found by address, so no other buffer may get these.
        self._memory = [ref.region for side in (inputs, outputs) for ref in side if type(ref) is Buffer]
        self.held_bytes = sum([region.memory.nbytes for region in self._memory])  # The memory that it keeps alive.
        self.uses = 1
        self.arrays: list[Any] | None = None  # Where its caller may keep views of the buffers.


class ModulePlan(Plan):
    """Runs through a variant's `_tflite_main`, or replays the `commands` that such a run has bound."""

    def __init__(self, variant: Variant, shapes: Shapes, inputs: Refs, outputs: Refs) -> None:
        self.variant = variant
        self.lists = VmList(REF, inputs), VmList(REF, outputs), variant.state
        variant.allocate(*self.lists)
        self._input_lengths = [(ref, ref.length) for ref in inputs if type(ref) is Buffer]
        unknown, shape_of = variant.data_dependent, variant.output_shape
        super().__init__(shapes, inputs, outputs, [None if i in unknown else shape_of(i) for i in range(len(outputs))])

    def restore(self) -> None:
        """Gives the module and the buffers this plan's sizes again, after they have served another."""
        for ref, length in self._input_lengths:  # Or an input that has been empty would get its initial contents.
            ref.resize(length)
        self.variant.take(self.shapes)
        self.variant.allocate(*self.lists)


class WrappingPlan(Plan):
    """Runs by way of another plan."""

    inner: Plan

    def run(self, run_inner: Callable[[Plan], None]) -> None:
        raise NotImplementedError
