"""Emits the VM code that runs an entry point's steps."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler import limits
from iree_core.compiler.emit.recording import Recording
from iree_core.compiler.emit.resources import Resources
from iree_core.compiler.emit.shapes import DimEmitter, DimGlobals
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.checks import Check
from iree_core.compiler.ir.dims import Dim, Expr
from iree_core.compiler.ir.fields import replace_leaves
from iree_core.compiler.schedule import steps
from iree_core.compiler.schedule.storage import Kind, Storage, View
from iree_core.vm.builder import FunctionBuilder, GlobalHandle, Label
from iree_core.vm.bytecode import Register
from iree_core.vm.errors import Status
from iree_core.vm.types import I64, REF
from iree_core.vmla.module import KERNEL_CONVENTION
from iree_core.vmla.site import RunTimeDim, encode_site


class BodyEmitter:
    """Fills `function(inputs, outputs, state)`. What depends on input shapes alone is left for the caller to emit."""

    def __init__(self, function: FunctionBuilder, resources: Resources, symbols: DimGlobals) -> None:
        self.early_parameters: list[tuple[GlobalHandle, list[Expr]]] = []
        self.buffers: dict[Storage, GlobalHandle] = {}
        self.command_buffers: dict[steps.Segment, GlobalHandle] = {}
        self._f, self._resources, self._symbols = function, resources, symbols
        self._lists = dict(zip((Kind.INPUT, Kind.OUTPUT, Kind.STATE), function.parameters, strict=True))

    def emit(self, block: steps.Block) -> None:
        for step in block:
            self._emit_step(step, DimEmitter(self._f, self._symbols))

    def _emit_step(self, step: steps.Step, shapes: DimEmitter) -> None:
        f, call = self._f, self._resources.call
        match step:
            case steps.Segment():
                self._execute(step, shapes)
            case steps.HostCall():
                self._call_host(step, shapes)
            case Check():
                shapes.check(step)
            case steps.Resize():
                resize_buffer(f, self._resources, self._ref(step.storage), step.size, shapes)
            case steps.LoadSymbols():
                self._load_symbols(step, shapes)
            case steps.BindSymbols():
                for symbol, value in [(symbol, shapes.value(dim)) for symbol, dim in step.values.items()]:
                    f.store(self._symbols[symbol], value)
            case steps.Choice():
                self._choose(self._load(step.selector, shapes), step.blocks)
            case steps.Loop():
                with f.loop() as loop:
                    self.emit(step.condition)
                    f.branch_unless(self._load(step.flag, shapes), loop.exit)
                    self.emit(step.body)
            case steps.RunOnce():
                with f.unless(call(f, "hal.buffer.length", self._ref(step.flag))):
                    self.emit(step.block)
                    call(f, "hal.buffer.resize", self._ref(step.flag), 1)

    def _choose(self, selector: Register, blocks: Sequence[steps.Block]) -> None:
        end = Label()
        for number, block in enumerate(blocks[:-1]):
            with self._f.if_(self._f.emit("eq", selector, number)):
                self.emit(block)
                self._f.branch(end)
        self.emit(blocks[-1])
        self._f.place(end)

    def _execute(self, segment: steps.Segment, shapes: DimEmitter) -> None:
        f, resources, start = self._f, self._resources, self._resources.initializer
        recording = Recording(segment, resources)
        executable, blob = start.load(resources.executable), resources.rodata(recording.blob)
        commands = resources.add_ref("commands", resources.call(start, "hal.command_buffer.create", executable, blob))
        parameters = resources.add_ref("parameters", start.new_list(I64, len(recording.parameters)))
        table = start.new_list(REF, len(recording.slots))
        bindings = f.load(resources.add_ref("bindings", table))
        self.command_buffers[segment] = commands
        if all(dim.hint is not None for dim in recording.parameters):
            self.early_parameters.append((parameters, list(recording.parameters)))
        else:
            store_dims(f, f.load(parameters), list(recording.parameters), shapes)
        for storage, slot in recording.slots.items():
            if not isinstance(storage, Storage):
                start.list_set(table, slot, start.load(storage))
            elif storage.kind is Kind.TRANSIENT:
                start.list_set(table, slot, start.load(self._global(storage)))
            else:
                f.list_set(bindings, slot, self._ref(storage))
        for storage in dict.fromkeys(view.storage for view, writes in steps.accesses(segment) if writes):
            if dims.hint(storage.size) is None and not storage.sized_by_steps:
                resize_buffer(f, resources, self._ref(storage), storage.size, shapes)
        resources.call(f, "hal.command_buffer.execute", f.load(commands), f.load(parameters), bindings)

    def _call_host(self, step: steps.HostCall, shapes: DimEmitter) -> None:
        f, resources, node = self._f, self._resources, step.node
        passed: dict[Expr, int] = {}

        def number(dim: Expr) -> RunTimeDim | int:
            return RunTimeDim(passed.setdefault(dim, len(passed))) if dim.symbols.isdisjoint(node.symbols) else -1

        views = [view and view.resolved() for view in step.operands]
        operands = tuple(
            (value.dtype, value.shape, value.type.quant, self._offset(view)) if value and view else None
            for value, view in zip(node.inputs, views, strict=True)
        )
        results = tuple((value.dtype, value.shape, value.type.quant) for value in node.outputs)
        attributes = tuple(node.op.attributes().items())
        operands, results, attributes = replace_leaves((operands, results, attributes), Expr, number)
        places = {dim: (i, axis) for i, value in enumerate(node.outputs) for axis, dim in enumerate(value.shape)}
        encoded = encode_site(operands, results, dict(attributes), [places[s] for s in node.symbols], node.origin)
        site = resources.call(resources.initializer, "vmla.site.create", resources.rodata(encoded))

        numbers = f.load(
            resources.add_ref("dims", resources.initializer.new_list(I64, len(passed) + len(node.symbols)))
        )
        store_dims(f, numbers, list(passed), shapes)
        f.call(
            resources.module.import_function(node.op.import_name, KERNEL_CONVENTION),
            f.load(resources.add_ref("site", site)),
            numbers,
            self._list_of([view and view.storage for view in views]),
            self._list_of(step.results),
        )
        for position, symbol in enumerate(node.symbols, len(passed)):
            f.store(self._symbols[symbol], f.list_get(numbers, position, I64))

    def _list_of(self, storages: Sequence[Storage | None]) -> Register:
        """It is made once. Only what the caller passes is put in at each call."""
        start = self._resources.initializer
        refs = start.new_list(REF, len(storages))
        loaded = self._f.load(self._resources.add_ref("refs", refs))
        for slot, storage in enumerate(storages):
            if storage is not None and storage.kind in self._lists:
                self._f.list_set(loaded, slot, self._ref(storage))
            elif storage is not None:
                start.list_set(refs, slot, start.load(self._global(storage)))
        return loaded

    def _load_symbols(self, step: steps.LoadSymbols, shapes: DimEmitter) -> None:
        width = step.dtype.itemsize
        for position, symbol in enumerate(step.symbols):
            value = self._load(step.source.slice(position * width, width), shapes)
            if step.dtype.kind == "u" and width < 8:
                value = self._f.emit("and", value, (1 << 8 * width) - 1)
            self._f.store(self._symbols[symbol], value)

    def _load(self, scalar: View, shapes: DimEmitter) -> Register:
        view = scalar.resolved()
        arguments = self._ref(view.storage), shapes.value(self._offset(view)), dims.estimate(view.length)
        loaded: Register = self._resources.call(self._f, "hal.buffer.load", *arguments)
        return loaded

    def _offset(self, view: View) -> Dim:
        is_constant = view.storage.kind is Kind.CONSTANT
        return view.offset + (self._resources.place_of(view.storage).offset if is_constant else 0)

    def _ref(self, storage: Storage) -> Register:
        if storage.kind in self._lists:
            return self._f.list_get(self._lists[storage.kind], storage.position, REF)
        return self._f.load(self._global(storage))

    def _global(self, storage: Storage) -> GlobalHandle:
        resources = self._resources
        if storage.kind is Kind.CONSTANT:
            return resources.place_of(storage).buffer
        if storage not in self.buffers:
            create = "vmla.host_value.create" if storage.on_host else "hal.buffer.allocate"
            self.buffers[storage] = resources.add_ref("buffer", resources.call(resources.initializer, create))
        return self.buffers[storage]


def store_dims(f: FunctionBuilder, numbers: Register, values: Sequence[Dim], shapes: DimEmitter) -> None:
    for position, dim in enumerate(values):
        f.list_set(numbers, position, shapes.value(dim), I64)


def resize_buffer(f: FunctionBuilder, resources: Resources, buffer: Register, size: Dim, shapes: DimEmitter) -> None:
    length = shapes.value(size)
    if dims.at_most(size, limits.MAX_BUFFER_BYTES) != 1:
        message = f"these shapes need a buffer of {{}} bytes, and the limit is {limits.MAX_BUFFER_BYTES}"
        f.fail_if(f.emit("gt", length, limits.MAX_BUFFER_BYTES), Status.RESOURCE_EXHAUSTED, message, length)
    resources.call(f, "hal.buffer.resize", buffer, length)
