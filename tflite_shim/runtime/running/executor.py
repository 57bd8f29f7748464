"""The one way to run an entry point: bind shapes and buffers into a plan, and run the plan."""

from __future__ import annotations

import operator

from iree_core.errors import ShapeError
from tflite_shim.runtime import forks
from tflite_shim.runtime.loading.interface import Entry, Shape, Shapes
from tflite_shim.runtime.loading.program import Program
from tflite_shim.runtime.running.linker import Linker
from tflite_shim.runtime.running.plans import ModulePlan, Plan, Refs, WrappingPlan
from tflite_shim.runtime.running.variants import Variant, Variants

MAX_PLANS = 32
_IDLE_BYTES = 8 << 20
"""What plans may keep alive beyond those of the present shapes. Binding costs little beside a run on more."""
_MOST_PLANS_FOR_PRESENT_SHAPES = 4  # Callers take turns among a few sets of buffers, however large.

_held_bytes = operator.attrgetter("held_bytes")


class Executor:
    """It takes no lock, and owns no input or output.

    A resizable buffer is sized by the plan, and keeps its memory while that plan is the last one bound. A buffer of
    fixed length must have the exact size, and may be shared between tensors.
    """

    def __init__(self, linker: Linker, program: Program, entry: Entry) -> None:
        self.linker, self.entry = linker, entry
        self._plans: dict[tuple[object, ...], Plan] = {}  # The most recently bound last.
        self._in_module: ModulePlan | None = None  # The plan whose shapes and buffers its variant has now.
        self._stateful: Variant | None = None
        self.load(program)

    def load(self, program: Program) -> None:
        """Takes code from this program from now on. Plans that were bound before must not be run again."""
        self.invalidate()
        self.program, self._variants = program, Variants(self.linker, program, self.entry)

    def invalidate(self) -> None:
        """Sends the next run of every plan through its module, as is needed when state has been reset or has moved."""
        plans, self._plans = [*self._plans.values(), self._in_module], {}
        self._in_module = None
        for plan in plans:
            while plan is not None:
                plan.commands = None
                plan = plan.inner if isinstance(plan, WrappingPlan) else None

    def bind(self, shapes: Shapes, inputs: Refs, outputs: Refs, *, may_overlap: bool = False) -> Plan:
        """`shapes` are those of the inputs, then of the variables."""
        plan = self._plans.pop(key := _key(shapes, inputs, outputs), None)
        if plan is None:
            plan = self._new_plan(shapes, inputs, outputs, may_overlap)
            key = _key(shapes, inputs, outputs)  # Sizing may have moved them.
            self._make_room(shapes)
        else:
            plan.uses += 1
        self._plans[key] = plan
        return plan

    def run(self, plan: Plan) -> None:
        if plan.commands is not None:
            return plan.commands.replay()
        if isinstance(plan, WrappingPlan):
            return plan.run(self.run)
        assert isinstance(plan, ModulePlan)
        if plan is not self._in_module:
            self._leave_module()
            plan.restore()
            self._in_module = plan
        variant = plan.variant
        variant.main(*plan.lists)
        for position in plan.decided_by_runs:
            plan.output_shapes[position] = variant.output_shape(position)
        if not plan.decided_by_runs and self.linker.device.active_profile is None:
            plan.commands = variant.steady_commands()
        return None

    def output_shapes(self, shapes: Shapes) -> list[Shape | None]:
        """What a caller must know to make buffers of its own. None stands for a shape that a run decides."""
        try:
            variant = self._select(shapes)
        except ShapeError as error:
            with forks.importing:
                from tflite_shim.runtime.running import batching
            return batching.split(self, shapes, error).output_shapes
        positions = range(len(self.entry.outputs))
        return [None if i in variant.data_dependent else variant.output_shape(i) for i in positions]

    def uses_numpy(self, shapes: Shapes) -> bool:
        return self._select(shapes).uses_numpy

    def reset_variables(self) -> None:
        """State is shared, so every executor of the linker must be invalidated too."""
        if self._stateful is not None:
            self._stateful.reset_variables()

    def new_module_plan(self, shapes: Shapes, inputs: Refs, outputs: Refs) -> ModulePlan:
        """A plan that is not cached, for a wrapper to hold."""
        variant = self._select(shapes)
        self._in_module = plan = ModulePlan(variant, shapes, inputs, outputs)
        if variant.state.items:
            self._stateful = variant
        return plan

    def _new_plan(self, shapes: Shapes, inputs: Refs, outputs: Refs, may_overlap: bool) -> Plan:
        if may_overlap:
            with forks.importing:
                from tflite_shim.runtime.running.overlaps import StagingPlan, unsafe_outputs
            if unsafe := unsafe_outputs(inputs, outputs, self._in_place(shapes)):
                return StagingPlan(
                    inputs, outputs, unsafe, lambda staged: self._new_plan(shapes, inputs, staged, False)
                )
        try:
            return self.new_module_plan(shapes, inputs, outputs)
        except ShapeError as error:
            with forks.importing:
                from tflite_shim.runtime.running import batching
            return batching.SamplePlan(self, batching.split(self, shapes, error), inputs, outputs)

    def _in_place(self, shapes: Shapes) -> set[tuple[int, int]]:
        try:
            return self._select(shapes).in_place
        except ShapeError:
            return set()

    def _select(self, shapes: Shapes) -> Variant:
        self._leave_module()
        return self._variants.select(shapes)

    def _leave_module(self) -> None:
        """A plan borrows its module's command buffer. One that has come back before gets a copy to keep."""
        plan = self._in_module
        if plan is not None and (borrowed := plan.commands) is not None:
            plan.commands = None
            if plan.uses > 1:
                plan.commands = borrowed.copy()
                plan.held_bytes = max(plan.held_bytes, borrowed.held_bytes)
        self._in_module = None

    def _make_room(self, shapes: Shapes) -> None:
        """Counts what each plan holds, although plans share most of it, so it errs on the small side."""
        plans = self._plans
        if len(plans) >= MAX_PLANS:
            del plans[next(iter(plans))]
        if sum(map(_held_bytes, plans.values())) <= _IDLE_BYTES:
            return
        room, spared = _IDLE_BYTES, 1
        for key, plan in reversed(list(plans.items())):
            if plan.shapes == shapes and spared < _MOST_PLANS_FOR_PRESENT_SHAPES:
                spared += 1
            elif (room := room - plan.held_bytes) < 0:
                del plans[key]


def _key(shapes: Shapes, inputs: Refs, outputs: Refs) -> tuple[object, ...]:
    return shapes, *[getattr(ref, "address", ref) for ref in (*inputs, *outputs)]
