"""Turns the nodes of an entry point into commands and VM steps."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.ir.checks import Check, CompileError, DependsOnData, Message
from iree_core.compiler.ir.contents import Contents
from iree_core.compiler.ir.dims import Expr
from iree_core.compiler.ir.entry import EntryPoint
from iree_core.compiler.ir.graph import Graph, Node, Value
from iree_core.compiler.ir.types import TensorType
from iree_core.compiler.lowering.site import Derived, Site, lowerings_of
from iree_core.compiler.machine.target import Target
from iree_core.compiler.ops import core
from iree_core.compiler.schedule import control_flow
from iree_core.compiler.schedule.commands import Command, Copy, Dispatch
from iree_core.compiler.schedule.copy_elision import elide_copies
from iree_core.compiler.schedule.steps import Block, HostCall, LoadSymbols, Resize, RunOnce, group_into_segments
from iree_core.compiler.schedule.storage import Kind, Storage, View
from iree_core.compiler.schedule.updates import CarriedUpdates
from iree_core.dtypes import I64, RESOURCE, U8

KernelListener = Callable[[Kernel], None]
"""Hears of each kernel as soon as a lowering has chosen it."""


@dataclass(eq=False, repr=False)
class StateSlot:
    """A variable, a host value, or else the flag of a `Once`."""

    key: str
    storage: Storage
    variable: core.Variable | None = None


@dataclass(eq=False, repr=False)
class Schedule:
    entry: EntryPoint
    steps: Block = field(default_factory=list)
    inputs: list[Storage] = field(default_factory=list)
    outputs: list[Storage] = field(default_factory=list)
    state: dict[str, StateSlot] = field(default_factory=dict)
    initializers: dict[Storage, Block] = field(default_factory=dict)  # For the inputs that start with contents.


def schedule_entry(entry: EntryPoint, target: Target | None, on_kernel: KernelListener | None = None) -> Schedule:
    """Without a target, every operator runs on its NumPy kernel."""
    schedule = Schedule(entry)
    scheduler = Scheduler(schedule, target, on_kernel)
    for variable in entry.variables:
        scheduler.variable(variable)
    for position, value in enumerate(entry.graph.inputs):
        schedule.inputs.append(scheduler.storage_for(value.type, Kind.INPUT, position))
        scheduler.views[value] = schedule.inputs[-1].whole()
    for position, constant in entry.initial_inputs.items():
        scheduler.add_initializer(schedule.inputs[position], constant)
    scheduler.add_graph(entry.graph)
    for position, value in enumerate(entry.graph.outputs):
        schedule.outputs.append(scheduler.storage_for(value.type, Kind.OUTPUT, position))
        scheduler.move(value.type, scheduler.view(value), schedule.outputs[-1])
    elide_copies(schedule.steps)
    group_into_segments(schedule.steps)
    return schedule


class Scheduler:
    def __init__(self, schedule: Schedule, target: Target | None, on_kernel: KernelListener | None) -> None:
        self.steps = schedule.steps
        self.views: dict[Value, View] = {}
        self._schedule, self._target, self._on_kernel = schedule, target, on_kernel
        self._bound: set[Expr] = set()
        self._derived: Derived = {}

    @staticmethod
    def storage_for(tensor: TensorType, kind: Kind = Kind.TRANSIENT, position: int = 0) -> Storage:
        return Storage(0 if tensor.on_host else tensor.nbytes, kind, position, on_host=tensor.on_host)

    def view(self, value: Value) -> View:
        if value not in self.views:
            if value.constant is None:
                raise CompileError(f"internal error: {value} is used before it is computed")
            if value.type.on_host:
                return self._unpack_strings(value)  # Not remembered: this block may not run before the next use.
            self.views[value] = Storage.of(Contents.of(value.constant)).whole()
        return self.views[value]

    def move(self, tensor: TensorType, source: View, target: Storage) -> None:
        if tensor.on_host:
            node = Node(core.Reshape(tensor.shape), (Value(tensor),), (Value(tensor),))
            self.steps.append(HostCall(node, (source,), (target,)))
        else:
            self.steps.append(Copy((source,), (View(target, 0, source.length),)))

    def variable(self, variable: core.Variable) -> Storage:
        if variable.input is None:
            return self._state(variable.key, Storage(variable.type.nbytes, mutable=True), variable)
        storage = self._schedule.inputs[variable.input]
        storage.mutable = True
        return storage

    def add_initializer(self, storage: Storage, constant: Value) -> None:
        with self.block() as block:
            source = self.view(constant)
            if storage.on_host:
                node = Node(core.AssignIfUnset(), (Value(TensorType(RESOURCE, ())), constant), ())
                block.append(HostCall(node, (storage.whole(), source), ()))
            else:
                block += [Resize(storage, source.length), Copy((source,), (View(storage, 0, source.length),))]
        group_into_segments(block)
        self._schedule.initializers[storage] = block

    @contextlib.contextmanager
    def block(self, symbols: Iterable[Expr] = ()) -> Iterator[Block]:
        """Directs new steps into a block of their own, in which `symbols` are bound."""
        outer = self.steps, self._bound, self._derived
        self.steps, self._bound, self._derived = [], self._bound.union(symbols), {}
        yield self.steps
        self.steps, self._bound, self._derived = outer

    def add_graph(self, graph: Graph, updates: CarriedUpdates | None = None) -> None:
        waiting = self._add_ready_checks(graph.checks)
        for position, node in enumerate(graph.nodes):
            if updates is None or self._target is None or not updates.place(node, position):
                self._add_node(node)
            if updates is not None:
                updates.note(node.outputs)
            if node.symbols:
                self._bound.update(node.symbols)
                waiting = self._add_ready_checks(waiting)

    def _add_ready_checks(self, checks: Sequence[Check]) -> list[Check]:
        """Gives the rest. Only waived ones may never be ready."""
        waiting: list[Check] = []
        for check in checks:
            ready = all(symbol.hint is not None or symbol in self._bound for symbol in check.condition.symbols)
            (self.steps if ready else waiting).append(check)
        return waiting

    def _add_node(self, node: Node) -> None:
        match node.op:
            case core.Reshape():
                self.views[node.output] = self.view(node.operands[0])
            case core.ReadBack():
                self.steps.append(LoadSymbols(self.view(node.operands[0]), node.operands[0].dtype, node.symbols))
            case core.ReadVariable(variable):
                self.move(variable.type, self.variable(variable).whole(), self._define(node.output))
            case core.AssignVariable(variable):
                self.move(variable.type, self.view(node.operands[0]), self.variable(variable))
            case core.Resource(key):
                self.views[node.output] = self._state(key, Storage(0, on_host=True)).whole()
            case core.Once(key):
                with self.block() as block:
                    self.add_graph(node.regions[0])
                self.steps.append(RunOnce(self._state(key, Storage(1)), block))
            case core.While():
                control_flow.add_loop(self, node)
            case core.Switch():
                control_flow.add_switch(self, node)
            case _:
                self._add_computation(node)

    def _add_computation(self, node: Node) -> None:
        if not node.has_effects and all(value.size == 0 and not value.type.on_host for value in node.outputs):
            for value in node.outputs:
                self._define(value)
        elif self._lower(node):
            return
        elif node.parts:
            for part in node.parts:
                self._add_node(part)
        elif node.op.kernel:
            operands = tuple(self.view(value) if value else None for value in node.inputs)
            self.steps.append(HostCall(node, operands, tuple(map(self._define, node.outputs))))
        else:
            raise CompileError(str(Message("nothing can run {}", (type(node.op).__name__,), node.origin)))

    def _lower(self, node: Node) -> bool:
        if self._target is None or any(value.type.on_host for value in (*node.operands, *node.outputs)):
            return False
        if node.symbols:
            return False
        for lower in lowerings_of(type(node.op)):
            site = Site(node, self._target, self._schedule.entry.assumptions, self.views, self._derived)
            try:
                if not lower(site, node, node.op):
                    continue
            except DependsOnData:
                continue
            self.views.update(site.views)
            self._derived.update(site.new_derived)
            self.steps += site.commands
            self._announce_kernels(site.commands)
            return True
        return False

    def _announce_kernels(self, commands: Iterable[Command]) -> None:
        for command in commands:
            if self._on_kernel and isinstance(command, Dispatch):
                self._on_kernel(command.kernel)

    def _define(self, value: Value) -> Storage:
        storage = self.storage_for(value.type)
        self.views[value] = storage.whole()
        return storage

    def _state(self, key: str, storage: Storage, variable: core.Variable | None = None) -> Storage:
        slots = self._schedule.state
        storage.kind, storage.position = Kind.STATE, len(slots)
        return slots.setdefault(key, StateSlot(key, storage, variable)).storage

    def _unpack_strings(self, value: Value) -> View:
        strings = list(np.ravel(np.asarray(value.constant)))
        text = Value.of(np.frombuffer(b"".join(strings), U8))
        offsets = Value.of(np.array([0, *itertools.accumulate(map(len, strings))], I64))
        result = self.storage_for(value.type)
        node = Node(core.UnpackStrings(), (text, offsets), (Value(value.type),))
        self.steps.append(HostCall(node, (self.view(text), self.view(offsets)), (result,)))
        return result.whole()
