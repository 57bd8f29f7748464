"""One subgraph as its caller sees it: shapes, buffers, and whether it is ready to run."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tflite_shim.runtime.interface import Entry, Shape
from tflite_shim.runtime.slots import Slot, new_slot
from tflite_shim.runtime.variants import Environment, Variant, Variants

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from iree_core.hal.commands import CommandBuffer
    from tflite_shim.runtime.program import Shapes


class Session:
    """It takes no lock: the interpreter does."""

    def __init__(self, environment: Environment, entry: Entry) -> None:
        self.environment, self.entry = environment, entry
        fed = {info.number: new_slot(info) for info in entry.inputs}
        self.inputs = [fed[info.number] for info in entry.inputs]
        self.variables = [
            Slot(info, environment.state_ref(f"tensor:{entry.subgraph}:{info.number}")) for info in entry.variables
        ]
        self.outputs = [new_slot(info) for info in entry.outputs]
        self.resizable = self.inputs + self.variables
        self.slots = {slot.info.number: slot for slot in self.outputs + self.resizable}
        self.ready = False
        self.allocated_shapes: Shapes | None = None
        self._variants = Variants(environment, entry, self.inputs, self.outputs)
        self._variant: Variant | None = None
        self._steady: CommandBuffer | None = None

    def resize(self, slot: Slot, shape: Shape) -> None:
        if shape != slot.shape:
            self.invalidate()
            slot.shape, slot.array = shape, None

    def invalidate(self) -> None:
        self.ready, self._steady = False, None

    def allocate(self) -> None:
        if self.ready:
            return
        shapes = tuple([slot.shape for slot in self.resizable])
        for slot in self.variables:
            slot.array = None
            slot.ref.resize(0)  # The module then gives it its initial contents.
        variant = self._variant = self._variants.allocate(shapes)
        for slot in self.resizable:
            slot.bind(slot.shape)
        for position, slot in enumerate(self.outputs):
            if position in variant.data_dependent:
                slot.array = None
            else:
                slot.bind(variant.output_shape(position))
        self.allocated_shapes, self.ready = shapes, True

    def write(self, slot: Slot, value: NDArray[Any]) -> None:
        slot.write(slot.checked(value))

    def invoke(self) -> None:
        if self._steady is not None:
            return self._steady.replay()
        variant = self._variant
        if variant is None or not self.ready:
            raise RuntimeError("Invoke called on model that is not ready. Call allocate_tensors() first.")
        changing = [
            (position, slot)
            for position, slot in enumerate(self.outputs)
            if position in variant.data_dependent or slot.info.type == "STRING"
        ]
        for _, slot in changing:
            slot.array = None
        steady = variant.invoke()
        for position, slot in changing:
            slot.bind(variant.output_shape(position))
        self._steady = None if changing else steady

    def reset_variables(self) -> None:
        self._steady = None
        if self._variant is not None:
            self._variant.reset_variables()
