"""One subgraph as its caller sees it: shapes, buffers, and whether it is ready to run."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from iree_core.hal.commands import replay_functions
from iree_core.vm.lists import VmList
from iree_core.vm.types import REF
from tflite_shim.runtime._fast_path import FastSession, use_executor
from tflite_shim.runtime.bindings import MAX_BINDINGS, Binding
from tflite_shim.runtime.environment import Environment
from tflite_shim.runtime.interface import Entry, Shape
from tflite_shim.runtime.slots import Slot, new_slot
from tflite_shim.runtime.variants import Variant, Variants

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from iree_core.hal.commands import CommandBuffer
    from tflite_shim.runtime.batching import SampleLoop
    from tflite_shim.runtime.program import Shapes

use_executor(*replay_functions())


class Session(FastSession):
    """The caller holds the environment's lock, except around the inherited `try_` methods, which take it themselves.

    With `keep_inputs`, the inputs of the last run stay available, so that its intermediates can be worked out.
    """

    def __init__(self, environment: Environment, entry: Entry, keep_inputs: bool = False) -> None:
        self.environment, self.entry = environment, entry
        fed = {info.number: new_slot(info) for info in entry.inputs}
        self.inputs = [fed[info.number] for info in entry.inputs]
        self.variables = [
            Slot(info, environment.state_ref(f"tensor:{entry.subgraph}:{info.number}")) for info in entry.variables
        ]
        self.outputs = [new_slot(info) for info in entry.outputs]
        self.resizable = self.inputs + self.variables
        # A constant that is an output is read from the file, where there is one.
        computed = [slot for slot in self.outputs if not (slot.info.is_constant and environment.program.can_compile)]
        super().__init__(environment.lock, {slot.info.number: slot for slot in computed + self.resizable})
        for slot in self.inputs:
            slot.keeps_previous = keep_inputs
        self.ready = False
        self.allocated_shapes: Shapes | None = None
        self.variant: Variant | SampleLoop | None = None
        self._input_refs, output_refs = (VmList(REF, [s.ref for s in side]) for side in (self.inputs, self.outputs))
        self._variants = Variants(environment, entry, self._input_refs, output_refs)
        self._sample_loop: SampleLoop | None = None
        self._bound_by_runs: list[tuple[int, Slot]] = []
        self._bindings: dict[Shapes, Binding] = {}
        self._module_is_behind = False  # A remembered binding is in use, and the module has not been told its shapes.

    @property
    def sample_loop(self) -> SampleLoop | None:
        """The loop that serves the allocated shapes, if they need one."""
        return self._sample_loop if self.variant is self._sample_loop and not self._module_is_behind else None

    def resize(self, slot: Slot, shape: Shape) -> None:
        if shape != slot.shape:
            self.invalidate()
            slot.shape, slot.array = shape, None

    def invalidate(self) -> None:
        if self.steady is not None and not self._module_is_behind:
            self._remember(self.steady)
        self.ready, self.steady, self.last_run = False, None, 0

    def allocate(self) -> None:
        if self.ready:
            return
        shapes = tuple([slot.shape for slot in self.resizable])
        binding = self._bindings.get(shapes)
        kept = [(slot, slot.array) for slot in self.inputs if slot.array is not None]  # Their memory may change.
        if binding is None:
            self._allocate_in_module(shapes)
        else:
            self._module_is_behind = True
            binding.restore()
            self.steady_address, self.steady = binding.commands.address, binding.commands
        for slot, array in kept:
            slot.write(array)
        self._reset_variable_inputs()
        self.allocated_shapes, self.ready = shapes, True

    def write(self, slot: Slot, value: Any) -> None:
        array = slot.checked(value)
        if self._is_unsaved(slot) and slot.is_large:
            self.steady = None
            slot.swap_buffers()
            slot.saved_run = self.last_run
            self._input_refs.items[:] = [each.ref for each in self.inputs]
        self.save(slot)
        slot.write(array)

    def save(self, slot: Slot) -> None:
        """To be called before anything may overwrite an input."""
        if self._is_unsaved(slot):
            slot.copy_aside()
            slot.saved_run = self.last_run

    def last_inputs(self) -> list[NDArray[Any]]:
        return [slot.saved() if slot.saved_run == self.last_run else slot.view() for slot in self.inputs]

    def invoke(self) -> None:
        if self.try_invoke():
            return
        if self._module_is_behind and self.ready:
            self._catch_up()
        variant = self.variant
        if variant is None or not self.ready:
            raise RuntimeError("Invoke called on model that is not ready. Call allocate_tensors() first.")
        self.last_run = 0
        for _, slot in self._bound_by_runs:
            slot.array = None
        steady = variant.invoke()
        for position, slot in self._bound_by_runs:
            slot.bind(variant.output_shape(position))
        self.count_run()
        if steady is not None and not self._bound_by_runs and self.environment.device.active_profile is None:
            self.steady_address, self.steady = steady.address, steady

    def leave_steady_state(self) -> None:
        """Sends the next run through the module."""
        self.steady = None
        if self._sample_loop is not None:
            self._sample_loop.single.leave_steady_state()

    def count_run(self) -> None:
        self.last_run = self.runs = self.runs + 1

    def reset_variables(self) -> None:
        if self.variant is not None and self.variant.has_state:
            self.steady = None
            self.variant.reset_variables()
        self._reset_variable_inputs()

    def _reset_variable_inputs(self) -> None:
        """A variable that is also an input lives in that input's buffer."""
        for slot in self.inputs:
            if slot.info.is_variable:
                slot.reset()

    def _is_unsaved(self, slot: Slot) -> bool:
        return slot.keeps_previous and self.last_run not in (0, slot.saved_run)

    def _remember(self, steady: CommandBuffer) -> None:
        if len(self._bindings) >= MAX_BINDINGS or self.variant is None or self.allocated_shapes is None:
            return
        slots = self.inputs + self.outputs
        if not self.variant.has_state and Binding.suits(steady, slots):
            self._bindings[self.allocated_shapes] = Binding(steady, slots)

    def _catch_up(self) -> None:
        kept = [(slot, slot.view()) for slot in self.inputs]
        self._allocate_in_module(tuple(slot.shape for slot in self.inputs))
        for slot, array in kept:
            slot.write(array)

    def _allocate_in_module(self, shapes: Shapes) -> None:
        for slot in self.variables:
            slot.array = None
            slot.ref.resize(0)  # The module then gives it its initial contents.
        variant = self._allocate_variant(shapes)
        if variant is not self.variant:
            self._adopt(variant)
        for slot in self.resizable:
            slot.bind(slot.shape)
        for position, slot in enumerate(self.outputs):
            if position in variant.data_dependent:
                slot.array = None
            else:
                slot.bind(variant.output_shape(position))
        self._module_is_behind = False

    def _adopt(self, variant: Variant | SampleLoop) -> None:
        self._bound_by_runs = [
            (position, slot)
            for position, slot in enumerate(self.outputs)
            if position in variant.data_dependent or slot.info.type == "STRING"
        ]
        self.variant = variant

    def _allocate_variant(self, shapes: Shapes) -> Variant | SampleLoop:
        loop = self._sample_loop
        if loop is None or not loop.serves(shapes):
            try:
                return self._variants.allocate(shapes)
            except RuntimeError as error:
                from tflite_shim.runtime.batching import sample_loop

                if (loop := sample_loop(self, shapes, str(error))) is None:
                    raise
                self._sample_loop = loop
        loop.allocate(shapes)
        return loop
