"""Records a segment as a command buffer."""

from __future__ import annotations

from collections import defaultdict

from iree_core.compiler.emit.resources import Resources
from iree_core.compiler.ir.dims import Dim, Expr
from iree_core.compiler.schedule.commands import Command, Copy, Dispatch, Fill, Jump, Label
from iree_core.compiler.schedule.steps import Segment, accesses
from iree_core.compiler.schedule.storage import Kind, Storage, View
from iree_core.hal import recorder as hal_recorder
from iree_core.hal.recorder import Binding, Operand, Parameter, Recorder
from iree_core.vm.builder import GlobalHandle

_MAX_CONCURRENT_DISPATCHES = 8


class Recording:
    """The blob, the dims that its parameters stand for, and the storages behind its binding slots."""

    def __init__(self, segment: Segment, resources: Resources) -> None:
        self.parameters: dict[Expr, int] = {}
        self.slots: dict[Storage | GlobalHandle, int] = {}  # A global holds constants.
        self._resources, self._recorder = resources, Recorder()
        self._labels = defaultdict[Label, hal_recorder.Label](self._recorder.new_label)
        for job in jobs_of(segment):
            for command in job:
                self._record(command, barrier=command is job[0])
        self.blob = self._recorder.finish()

    def _record(self, command: Command, *, barrier: bool) -> None:
        recorder, label = self._recorder, label_of(command)
        bindings = [self._binding(view, writes) for view, writes in accesses(command)]
        match command:
            case Dispatch():
                origins = command.origins
                recorder.dispatch(
                    self._resources.entry_of(command.kernel),
                    [self._operand(count) for count in command.workgroups],
                    [self._operand(constant) for constant in command.constants],
                    bindings,
                    scratch=self._operand(command.scratch),
                    cost=self._operand(command.cost),
                    work=self._operand(command.work),
                    barrier=barrier,
                    label=label,
                    failure=" ".join([f"{command.failure}.", *(origin.failed_to("invoke") for origin in origins)]),
                )
            case Copy():
                recorder.copy(bindings[0], bindings[1], label or "copy")
            case Fill():
                recorder.fill(bindings[0], command.byte, label)
            case Label():
                recorder.place(self._labels[command])
            case Jump() if bindings:
                recorder.jump_if_zero(bindings[0], self._labels[command.target])
            case Jump():
                recorder.jump(self._labels[command.target])

    def _operand(self, dim: Dim) -> Operand:
        return Parameter(self.parameters.setdefault(dim, len(self.parameters))) if isinstance(dim, Expr) else int(dim)

    def _binding(self, view: View, writes: bool) -> Binding:
        is_constant = view.storage.kind is Kind.CONSTANT
        holder, base = self._resources.place_of(view.storage) if is_constant else (view.storage, 0)
        slot = self.slots.setdefault(holder, len(self.slots))
        return Binding(slot, self._operand(base + view.offset), self._operand(view.length), writes)


def jobs_of(segment: Segment) -> list[list[Command]]:
    """The commands, in runs that need not wait for each other."""
    jobs: list[list[Command]] = []
    for command in segment.commands:
        job = jobs[-1] if jobs else []
        has_room = 0 < len(job) < _MAX_CONCURRENT_DISPATCHES and isinstance(job[0], Dispatch)
        if has_room and isinstance(command, Dispatch) and not any(_conflict(command, other) for other in job):
            job.append(command)
        else:
            jobs.append([command])
    return jobs


def label_of(command: Command) -> str:
    return ", ".join(f"{origin.name} {origin.node}" for origin in command.origins)


def _conflict(a: Command, b: Command) -> bool:
    others = accesses(b)
    return any((writes or also) and view.may_overlap(other) for view, writes in accesses(a) for other, also in others)
