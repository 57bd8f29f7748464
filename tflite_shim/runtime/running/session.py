"""One subgraph as an interpreter's user sees it: its tensors, and whether it is ready to run."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from iree_core.hal.commands import replay_functions
from tflite_shim.runtime._fast_path import FastSession, FastSlot, Lock, thread_id, use_executor
from tflite_shim.runtime.loading.interface import Shape, Shapes
from tflite_shim.runtime.running.executor import Executor
from tflite_shim.runtime.running.plans import Plan
from tflite_shim.runtime.running.requests import Requests
from tflite_shim.runtime.running.slots import Slot, StringSlot, new_slot

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tflite_shim.runtime.running.handover import ResultPool

use_executor(*replay_functions())

_LEAST_HANDED_OVER = 32 << 10
_LEAST_HANDED_OVER_IN_ALL = 1 << 20  # Less is copied in the time that it takes to bind other buffers.


class Session(FastSession):
    """A caller of an executor that owns its buffers. `lock` is held, except around the inherited `try_` methods.

    With `keep_inputs`, the inputs of the last run stay available, so that its intermediates can be worked out.
    """

    def __init__(self, lock: Lock, executor: Executor, keep_inputs: bool = False) -> None:
        self.executor, self.entry = executor, executor.entry
        entry, state_ref = self.entry, executor.linker.state_ref
        fed = {info.number: new_slot(info) for info in entry.inputs}
        self.inputs = [fed[info.number] for info in entry.inputs]
        self.variables = [Slot(info, state_ref(f"tensor:{entry.subgraph}:{info.number}")) for info in entry.variables]
        self.outputs = [new_slot(info) for info in entry.outputs]
        self.resizable = self.inputs + self.variables
        # A constant that is an output is read from the file, where there is one.
        computed = [slot for slot in self.outputs if not (slot.info.is_constant and executor.program.can_compile)]
        slots = {slot.info.number: slot for slot in computed + self.resizable}
        for slot in self.inputs:
            slot.is_input, slot.keeps_previous = True, keep_inputs
        self.other_results = FastSlot()  # Stands for every tensor that has no slot.
        self.requests = Requests([*(slot for slot in slots.values() if not slot.is_input), self.other_results])
        super().__init__(lock, slots, self.requests.lost)
        self._has_strings = any(isinstance(slot, StringSlot) for slot in self.inputs + self.outputs)
        self._variable_inputs = [slot for slot in self.inputs if slot.info.is_variable]
        # Outputs that have been handed over must be computed again if they are asked for.
        self._may_hand_over = entry.is_stateless and not (
            self._has_strings or executor.program.interface.custom_operators
        )
        self._handed_over: list[Slot] = []
        self.ready = False
        self.allocated_shapes: Shapes | None = None

    def resize(self, slot: Slot, shape: Shape) -> None:
        if shape != slot.shape:
            self.unready()
            if slot.thread and slot.thread != thread_id():
                self.requests.before_write(slot)
            slot.shape, slot.array = shape, None

    def unready(self) -> None:
        self.ready, self.plan, self.last_run = False, None, 0

    def allocate(self) -> None:
        if self.ready:
            return
        for slot in self.variables:
            slot.array = None
            slot.ref.resize(0)  # The module then gives it its initial contents.
        shapes = tuple([slot.shape for slot in self.resizable])
        plan = self._bind(shapes)
        for slot in self._variable_inputs:
            slot.reset()
        self.allocated_shapes, self.ready, self.plan = shapes, True, plan

    def _bound_plan(self) -> Plan:
        if not self.ready or self.allocated_shapes is None:
            raise RuntimeError("Invoke called on model that is not ready. Call allocate_tensors() first.")
        return self.plan or self._bind(self.allocated_shapes)

    def invoke(self) -> None:
        if self.try_invoke():
            return
        plan = self._bound_plan()
        self.requests.before_invoke()
        self.plan, self.last_run, self.has_handed_over = plan, 0, False
        if self.try_invoke():
            return
        for position in plan.decided_by_runs:
            self.outputs[position].array = None
        self.executor.run(plan)
        if plan.decided_by_runs or self._has_strings:
            self._view_outputs(plan)
        self.count_run()

    def outputs_to_hand_over(self) -> list[Slot]:
        """Those that a caller who wants arrays of its own should get without a copy. The session must be ready."""
        if self.has_handed_over and self.last_run:
            return self._handed_over
        if not self._may_hand_over or self.has_views:
            return []
        sizes = {slot: slot.array.nbytes for slot in self.outputs if slot.array is not None}
        large = [
            slot for slot in sizes if sizes[slot] >= _LEAST_HANDED_OVER and self.slots.get(slot.info.number) is slot
        ]
        is_worth_it = sum(sizes[slot] for slot in large) >= _LEAST_HANDED_OVER_IN_ALL
        return large if is_worth_it and not self._bound_plan().decided_by_runs else []

    def run_and_hand_over(self, values: dict[Slot, Any], slots: list[Slot], pool: ResultPool) -> dict[int, Any]:
        """Sets the inputs and runs. Gives the values of `slots` by tensor index, and keeps no copy of them."""
        self.plan, self.last_run, self._handed_over, self.has_handed_over = None, 0, slots, True
        for slot in slots:
            slot.array = None
        for slot, value in values.items():
            self.write(slot, value)
        taken = dict(zip(slots, pool.take([(slot.dtype, slot.shape) for slot in slots]), strict=True))
        outputs = [taken[slot][0] if slot in taken else slot.ref for slot in self.outputs]
        shapes = tuple([slot.shape for slot in self.resizable])
        self.requests.before_invoke()
        self.executor.run(self.executor.bind(shapes, [slot.ref for slot in self.inputs], outputs))
        self.count_run()
        for slot in slots:
            self.stamp(slot)
        return {slot.info.number: array for slot, (_, array) in taken.items()}

    def recover_outputs(self) -> None:
        """Computes again what has been handed over. A user who needs that once gets copies from then on."""
        if self.has_handed_over and self.last_run:
            self._may_hand_over = False
            self.executor.run(self._bound_plan())
        self.has_handed_over = False

    def count_run(self) -> None:
        self.last_run = self.runs = self.runs + 1

    def write(self, slot: Slot, value: Any) -> None:
        array = slot.checked(value)
        if slot.is_input:
            self.requests.before_write(slot)
            self.stamp(slot)
        if self._is_unsaved(slot):
            slot.make_spare()
        if not self.try_write(slot.info.number, array):
            self.save(slot)
            slot.write(array)

    def note_read(self, slot: FastSlot) -> None:
        if self.has_handed_over and slot in self._handed_over:
            self.recover_outputs()
        if not slot.is_input:
            self.requests.before_read(slot)
            self.stamp(slot)

    def note_view(self, slot: Slot) -> None:
        """An input's view is for writing, and any other for reading."""
        if slot.is_input:
            self.requests.before_write(slot)
            self.stamp(slot)
            self.save(slot)
        self.note_read(slot)

    def stamp(self, slot: FastSlot) -> None:
        slot.thread, slot.stamp = thread_id(), self.runs

    def save(self, slot: Slot) -> None:
        """To be called before anything may overwrite an input."""
        if self._is_unsaved(slot):
            slot.copy_aside()
            slot.saved_run = self.last_run

    def last_inputs(self) -> list[NDArray[Any]]:
        return [slot.saved() if slot.saved_run == self.last_run else slot.view() for slot in self.inputs]

    def reset_variables(self) -> None:
        self.executor.reset_variables()
        for slot in self._variable_inputs:  # They live in the inputs' buffers.
            self.save(slot)
            slot.reset()

    def _is_unsaved(self, slot: Slot) -> bool:
        return slot.keeps_previous and self.last_run not in (0, slot.saved_run)

    def _bind(self, shapes: Shapes) -> Plan:
        plan = self.executor.bind(shapes, [slot.ref for slot in self.inputs], [slot.ref for slot in self.outputs])
        if plan.arrays is None:
            for slot, shape in zip(self.resizable, shapes, strict=True):
                slot.bind(shape)
            for position, (slot, output_shape) in enumerate(zip(self.outputs, plan.output_shapes, strict=True)):
                if position in plan.decided_by_runs or output_shape is None:
                    slot.array = None
                else:
                    slot.bind(output_shape)
            if not (plan.decided_by_runs or self._has_strings):
                plan.arrays = [(slot, slot.shape, slot.array) for slot in self.resizable + self.outputs]
        else:
            for slot, shape, array in plan.arrays:
                slot.shape, slot.array = shape, array
        return plan

    def _view_outputs(self, plan: Plan) -> None:
        for position, (slot, shape) in enumerate(zip(self.outputs, plan.output_shapes, strict=True)):
            if shape is not None and (position in plan.decided_by_runs or isinstance(slot, StringSlot)):
                slot.bind(shape)
