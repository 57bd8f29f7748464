"""One subgraph as an interpreter's user sees it: its tensors, and whether it is ready to run."""

from __future__ import annotations

from collections.abc import Container
from typing import TYPE_CHECKING, Any

from iree_core.hal.buffers import Buffer
from tflite_shim.runtime._fast_path import FastSession, Lock, thread_id, try_bind
from tflite_shim.runtime.loading.interface import Shape, Shapes
from tflite_shim.runtime.running.executor import Executor
from tflite_shim.runtime.running.plans import Plan
from tflite_shim.runtime.running.requests import Requests
from tflite_shim.runtime.running.slots import Slot, new_slot
from tflite_shim.runtime.running.variants import blames_sizes

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Session(FastSession):
    """A caller of an executor that owns its buffers. `lock` is held, except around the inherited `try_` methods.

    The values that `kept_inputs` had in the last run stay available, so that its intermediates can be worked out.
    """

    def __init__(self, lock: Lock, executor: Executor, kept_inputs: Container[int] = ()) -> None:
        self.executor, self.entry = executor, executor.entry
        entry, workspace = self.entry, executor.workspace
        fed = {info.number: new_slot(info) for info in entry.inputs}
        self.inputs = [fed[info.number] for info in entry.inputs]
        self.variables = [Slot(info, workspace.variable_ref(entry, info)) for info in entry.variables]
        self.outputs = [new_slot(info) for info in entry.outputs]
        self.resizable = self.inputs + self.variables
        self._bound, self._shaped = self.inputs + self.outputs, self.resizable + self.outputs
        # A constant that is an output is read from the file, where there is one.
        computed = [slot for slot in self.outputs if not (slot.info.is_constant and workspace.program.can_compile)]
        for slot in self.inputs:
            slot.is_input, slot.keeps_previous = True, slot.info.number in kept_inputs
        self._gives_strings = any(info.type == "STRING" for info in entry.outputs)
        self.requests = Requests(lock)
        super().__init__(lock, {slot.info.number: slot for slot in computed + self.resizable}, self.requests.lost)
        self._variable_inputs = [slot for slot in self.inputs if slot.info.is_variable]
        self._stand_ins = [slot for slot in self.inputs if slot.info.has_stand_in]  # Those that were never resized.
        self.allocated_shapes: Shapes = ()
        self.is_allocated = False  # Whether it has ever been.
        self.knows_output_shapes = False  # Ahead of a run.
        self.keeps_outputs = bool(
            not entry.is_stateless or executor.has_strings or workspace.program.interface.custom_operators
        )
        """Whether no output may be handed over: a second run might differ, or the user has asked for one before."""
        self.handed_over: list[Slot] = []  # The outputs that the last run wrote elsewhere.

    def resize(self, slot: Slot, shape: Shape) -> None:
        if shape != slot.shape:
            if slot.thread:
                self.requests.before_write(self, slot)
            self.ready, self.plan, slot.shape, slot.array = False, None, shape, None

    def allocate(self) -> None:
        if self.ready:
            return
        self.last_run = 0
        if self.variables:
            for slot in self.variables:
                slot.array = None
            self.executor.restart_variables()
        if self._stand_ins:
            self._stand_ins = [slot for slot in self._stand_ins if slot.shape == slot.info.shape]
        shapes = tuple([slot.shape for slot in self.resizable])
        try:
            plan = self._bind(shapes)
        except RuntimeError as error:
            if not (self._stand_ins and blames_sizes(error)):
                raise
            plan = None  # The real sizes are yet to come. If they do not, an invoke meets the refusal again.
            self._allocate_inputs()
        for slot in self._variable_inputs:
            slot.reset()
        self.knows_output_shapes = plan is not None and not plan.variant.data_dependent
        self.allocated_shapes, self.is_allocated, self.ready, self.plan = shapes, True, True, plan

    def invoke(self) -> None:
        if not self.ready:
            raise RuntimeError("Invoke called on model that is not ready. Call allocate_tensors() first.")
        if self.requests.lost:
            self.requests.before_invoke(self)
        self.last_run = 0
        plan = self.plan = self.plan or self._bind(self.allocated_shapes)
        if self.knows_output_shapes and not self._gives_strings:
            self.executor.run(plan)
        else:
            for slot in self.outputs:
                slot.array = None
            self.executor.run(plan)
            _bind_slots(self.outputs, plan.shapes_after_run())
        self.count_run()

    def invoke_into(self, buffers: dict[Slot, Buffer]) -> None:
        """Runs with other memory for some outputs, which are then like intermediates. The session must be ready."""
        self.last_run, self.plan, self.handed_over = 0, None, list(buffers)
        for slot in self.inputs:
            slot.keeps_previous = True
        for slot in buffers:
            slot.array = None
        refs = [buffers.get(slot, slot.ref) for slot in self._bound]
        self.executor.run(self.executor.bind(self.allocated_shapes, refs))
        self.count_run()

    def write(self, slot: Slot, value: Any) -> None:
        array = slot.checked(value)
        if slot.array is None and slot in self.handed_over and self.ready:
            return slot.hold(array)
        slot.require_memory()
        self.claim(slot)
        if self._is_unsaved(slot):
            slot.make_spare()
        if not self.try_write(slot.info.number, array):
            self.save(slot)
            slot.write(array)

    def claim(self, slot: Slot) -> None:
        """To be called before this thread may overwrite a tensor."""
        if slot.is_input:
            self.requests.before_write(self, slot)
            slot.thread, slot.stamp = thread_id(), self.newest_run

    def save(self, slot: Slot) -> None:
        """To be called before anything may overwrite an input."""
        if self._is_unsaved(slot):
            slot.copy_aside()
            slot.saved_run = self.last_run

    def last_inputs(self) -> list[NDArray[Any]]:
        shaped = zip(self.inputs, self.allocated_shapes, strict=False)
        return [slot.saved() if slot.saved_run == self.last_run else slot.held(shape) for slot, shape in shaped]

    def reset_variables(self) -> None:
        self.executor.reset_variables()
        for slot in self._variable_inputs:  # They live in the inputs' buffers.
            if slot.array is not None:
                self.save(slot)
                slot.reset()

    def _is_unsaved(self, slot: Slot) -> bool:
        return slot.keeps_previous and self.last_run not in (0, slot.saved_run)

    def _bind(self, shapes: Shapes) -> Plan:
        if self.refs is None:
            self.refs = [slot.ref for slot in self._bound]
        plan = self.executor.bind(shapes, self.refs)
        _bind_slots(self._shaped, (*shapes, *plan.output_shapes))
        return plan

    def _allocate_inputs(self) -> None:
        for slot in self.outputs:
            slot.array = None
        for slot in self.inputs:
            if not slot.info.has_data:  # Or else only the module can give it its initial contents.
                slot.bind(slot.shape)


def _bind_slots(slots: list[Slot], shapes: tuple[Shape | None, ...]) -> None:
    """A plan has sized their buffers."""
    if not try_bind(slots, shapes):
        for slot, shape in zip(slots, shapes, strict=True):
            if shape is None:
                slot.array = None
            else:
                slot.bind(shape)
