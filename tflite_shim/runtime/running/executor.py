"""The one way to run an entry point: bind shapes and buffers into a plan, and run the plan."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from iree_core.errors import ShapeError
from iree_core.hal.buffers import Buffer
from iree_core.system import forks
from iree_core.vm.lists import VmList
from iree_core.vm.types import REF
from tflite_shim.runtime.loading.interface import Entry, Shapes
from tflite_shim.runtime.running.plans import Plan, Refs
from tflite_shim.runtime.running.variant import Variant
from tflite_shim.runtime.running.variants import Selection, Variants
from tflite_shim.runtime.running.workspace import Workspace

if TYPE_CHECKING:
    from tflite_shim.runtime.running.batching import Samples

MAX_PLANS = 128
MAX_ARENAS = 8
_IDLE_BYTES = 8 << 20
"""What plans may keep alive beyond those of the present shapes. Binding costs little beside a run on more."""
_MOST_PLANS_FOR_PRESENT_SHAPES = 4  # Callers take turns among a few sets of buffers, however large.

_held_bytes, _serial = operator.attrgetter("held_bytes"), operator.attrgetter("serial")


class Executor:
    """It takes no lock, and owns no input or output. Only the plan that was bound last may be run.

    A resizable buffer is sized by the plan, and keeps its memory while that plan is the last one bound. A buffer of
    fixed length must have the exact size. No output may overlap another tensor, unless its variant allows that.

    An exception may come between any two statements, so each takes a fact back before another makes it untrue.
    """

    def __init__(self, workspace: Workspace, entry: Entry) -> None:
        self.workspace, self.entry = workspace, entry
        self.has_strings = any(info.type == "STRING" for info in entry.inputs + entry.outputs)
        self._memory_of = _memory_of if self.has_strings else _serial
        self._variants = Variants(workspace, entry)
        self._plans: dict[tuple[object, ...], Plan] = {}  # The most recently bound last.
        self._holds_much = False  # Whether they may keep too much alive, once other shapes come.
        self._in_module: Plan | None = None  # The plan whose shapes its variant has now, and whose buffers are listed.
        self._inputs, self._outputs = VmList(REF), VmList(REF)
        self._listed: Refs | None = None  # What those two hold.
        self._with_arenas: list[Variant] = []  # The most recently used first.

    def invalidate(self) -> None:
        """Sends the next run of every plan through its module, as is needed when state has been reset or has moved."""
        for plan in (*self._plans.values(), self._in_module):
            if plan is not None:
                plan.commands = None
        self._plans, self._in_module = {}, None

    def bind(self, shapes: Shapes, refs: Refs) -> Plan:
        """`shapes` are those of the entry's resizable tensors."""
        plans, key = self._plans, (shapes, *map(self._memory_of, refs))
        plan = plans.pop(key, None)
        if plan is None:
            try:
                plan = self._new_plan(shapes, refs)
            except ShapeError as refusal:
                plan = self.split(shapes, refusal).plan(self.entry, refs)
                self._holds_much = True
            if self._holds_much:
                self._limit_memory(shapes)
            if len(plans) >= MAX_PLANS:
                del plans[next(iter(plans))]
        else:
            plan.is_reused = True
        plans[key] = plan  # If sizing has moved a buffer, this key never comes again.
        return plan

    def run(self, plan: Plan) -> None:
        if plan.try_replay():
            return
        variant = plan.variant
        if plan is not self._in_module:
            if plan.run_in_parts(self.run):
                return
            self._leave_module()
            variant.take(plan.shapes)
            self._allocate(plan)
        exports = variant.exports
        exports.main(self._inputs, self._outputs, variant.state)
        if not variant.data_dependent and self.workspace.device.active_profile is None:
            plan.commands = exports.steady_commands()

    def select(self, shapes: Shapes) -> Selection:
        """The variant for these shapes. No plan is bound afterwards."""
        self._leave_module()
        if self._variants.program is not self.workspace.program:
            del self._with_arenas[1:]  # One must stay, to reset the state.
            self._variants = Variants(self.workspace, self.entry)
        return self._variants.select(shapes)

    def split(self, shapes: Shapes, refusal: ShapeError) -> Samples:
        """Raises the refusal of these shapes, unless they are a batch that can run sample by sample."""
        count = len(self.entry.inputs) + len(self.entry.outputs)
        if self.has_strings:
            raise refusal
        with forks.importing:
            from tflite_shim.runtime.running import batching
        return batching.split(
            self.entry, shapes, refusal, lambda resized: self._new_plan(resized, [Buffer() for _ in range(count)])
        )

    def reset_variables(self) -> None:
        """State is shared, so every executor of the workspace must have been invalidated."""
        for variant in self._with_arenas:
            variant.reset_variables()

    def restart_variables(self) -> None:
        """Has the next plan give the entry's variable tensors their initial contents, as new shapes do in TFLite."""
        self.invalidate()
        for info in self.entry.variables:
            self.workspace.variable_ref(self.entry, info).resize(0)

    def _new_plan(self, shapes: Shapes, refs: Refs) -> Plan:
        present = self._in_module
        if present is not None and present.shapes == shapes and self._variants.program is self.workspace.program:
            self._leave_module()
            variant, output_shapes = present.variant, present.output_shapes
        else:
            variant, output_shapes = self.select(shapes)
        plan = Plan(variant, shapes, refs, output_shapes)
        self._allocate(plan)
        return plan

    def _allocate(self, plan: Plan) -> None:
        """Its variant must have taken its shapes."""
        variant, recent = plan.variant, self._with_arenas
        if not recent or recent[0] is not variant:
            self._with_arenas = [variant, *[other for other in recent if other is not variant]]
            if len(self._with_arenas) > MAX_ARENAS:
                self._with_arenas.pop().release_memory()
        if (refs := plan.refs) is not self._listed:
            count = len(self.entry.inputs)
            self._inputs.items[:], self._outputs.items[:], self._listed = refs[:count], refs[count:], refs
        variant.exports.allocate(self._inputs, self._outputs, variant.state)
        self._in_module = plan

    def _leave_module(self) -> None:
        """A plan borrows its module's command buffer. One that has come back before gets a copy to keep."""
        plan = self._in_module
        if plan is not None:
            borrowed, plan.commands = plan.commands, None
            if plan.is_reused and borrowed is not None:
                plan.held_bytes, plan.commands = borrowed.held_bytes, borrowed.copy()
                self._limit_memory(plan.shapes)
            self._in_module = None

    def _limit_memory(self, present: Shapes) -> None:
        """Counts what each plan holds, although plans share most of it, so it errs on the small side."""
        plans = self._plans
        self._holds_much = sum(map(_held_bytes, plans.values())) > _IDLE_BYTES
        if not self._holds_much:
            return
        room, spared = _IDLE_BYTES, 0
        for key, plan in reversed(list(plans.items())):
            if plan.shapes == present and spared < _MOST_PLANS_FOR_PRESENT_SHAPES:
                spared += 1
            elif (room := room - plan.held_bytes) < 0:
                plan.commands = None
                del plans[key]


def _memory_of(ref: Any) -> object:
    return getattr(ref, "serial", ref)
