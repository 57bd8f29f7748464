"""Wraps a scheduled graph in the functions that a module exports for it."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterator, Sequence

from iree_core.compiler.emit.body import BodyEmitter, resize_buffer, store_dims
from iree_core.compiler.emit.resources import Resources
from iree_core.compiler.emit.shapes import DimEmitter, DimGlobals
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Expr, Shape
from iree_core.compiler.schedule import steps
from iree_core.compiler.schedule.in_place import outputs_in_place
from iree_core.compiler.schedule.scheduler import Schedule
from iree_core.compiler.schedule.storage import Storage
from iree_core.vm.builder import FunctionBuilder
from iree_core.vm.bytecode import Register
from iree_core.vm.errors import Status
from iree_core.vm.types import I32, I64, REF


def wrap_entry_point(schedule: Schedule, resources: Resources) -> None:
    _Wrapper(schedule, resources).emit()


class _Wrapper:
    def __init__(self, schedule: Schedule, resources: Resources) -> None:
        self._schedule, self._entry, self._resources = schedule, schedule.entry, resources
        self._prefix = f"_tflite_{schedule.entry.name}"
        self._symbols = DimGlobals(resources.module, self._prefix)
        self._shapes_dirty = resources.module.add_global(f"{self._prefix}_shapes_dirty", I32, 1)
        self._buffers_dirty = resources.module.add_global(f"{self._prefix}_buffers_dirty", I32, 1)
        self._steady = resources.module.add_global(f"{self._prefix}_steady", REF)
        self._refusing = resources.module.add_global(f"{self._prefix}_refusing", I32, -1)
        origins = (check.message.origin for check in self._entry.assumptions.checks.values())
        self._checking = {origin: number for number, origin in enumerate(dict.fromkeys(filter(None, origins)))}
        self._calculate_shapes = self._function("_calculate_shapes", "v_v", exported=False)
        self._size_buffers = self._function("_size_buffers", "rr_v", exported=False)

    def emit(self) -> None:
        body = self._emit_main()
        self._emit_calculate_shapes(body)
        self._emit_size_buffers(body)
        self._emit_allocate()
        self._emit_resize()
        self._emit_query("input", self._entry.resizable_shapes)
        self._emit_query("output", [value.shape for value in self._entry.graph.outputs])
        self._emit_reset()
        f = self._function("_steady_commands", "v_r")
        f.return_(f.load(self._steady))
        f = self._function("_refusing_operator", "v_i")
        f.return_(f.load(self._refusing))

    def _function(self, suffix: str, convention: str, *, exported: bool = True) -> FunctionBuilder:
        return self._resources.module.add_function(self._prefix + suffix, convention, exported=exported)

    def _update_shapes(self, f: FunctionBuilder) -> None:
        """Even a call that returns at once takes time for each register, and there may be thousands of queries."""
        with f.if_(f.load(self._shapes_dirty)):
            f.call(self._calculate_shapes)

    def _emit_main(self) -> BodyEmitter:
        f = self._function("", "rrr_r")
        _, outputs, state = f.parameters
        f.attributes.update(self._entry.attributes, **self._reflection())
        self._update_shapes(f)
        f.call(self._size_buffers, outputs, state)
        body = BodyEmitter(f, self._resources, self._symbols)
        body.emit(self._schedule.steps)
        match [step for step in self._schedule.steps if not isinstance(step, steps.RunOnce)]:
            case [steps.Segment() as whole_invoke]:
                f.store(self._steady, f.load(body.command_buffers[whole_invoke]))
        f.return_(outputs)
        return body

    def _reflection(self) -> dict[str, str]:
        outputs, all_steps = self._entry.graph.outputs, steps.walk_steps(self._schedule.steps)
        on_host = (step.node.origins for step in all_steps if isinstance(step, steps.HostCall))
        reflected = {
            "state": [[slot.key, slot.storage.on_host] for slot in self._schedule.state.values()],
            "data_dependent": [i for i in range(len(outputs)) if self._depends_on_data(i)],
            "in_place": outputs_in_place(self._schedule.steps),
            "checking_operators": list(self._checking),
            "numpy_operators": list(dict.fromkeys(origin for origins in on_host for origin in origins)),
        }
        return {f"tfl.{name}": json.dumps(value) for name, value in reflected.items()}

    def _depends_on_data(self, output: int) -> bool:
        return output in self._entry.output_ranks or None in map(dims.hint, self._entry.graph.outputs[output].shape)

    def _emit_calculate_shapes(self, body: BodyEmitter) -> None:
        f = self._calculate_shapes
        with f.unless(f.load(self._shapes_dirty)):
            f.return_()
        shapes = DimEmitter(f, self._symbols)
        for check in self._entry.assumptions.checks.values():
            origin = -1 if check.message.origin is None else self._checking[check.message.origin]
            shapes.check(check, functools.partial(f.store, self._refusing, origin))
        for parameters, values in body.early_parameters:
            store_dims(f, f.load(parameters), values, shapes)
        f.store(self._buffers_dirty, 1)
        f.store(self._shapes_dirty, 0)

    def _emit_size_buffers(self, body: BodyEmitter) -> None:
        """The caller's buffers may have been changed by anyone; the module's own only by a resize."""
        f = self._size_buffers
        outputs, state = f.parameters
        shapes = DimEmitter(f, self._symbols)
        self._size_listed(f, outputs, self._schedule.outputs, shapes)
        for slot in self._schedule.state.values():
            if slot.variable is not None:
                buffer, size = f.list_get(state, slot.storage.position, REF), shapes.value(slot.storage.size)
                self._resources.call(f, "hal.buffer.ensure", buffer, size, slot.variable.fill)
        with f.unless(f.load(self._buffers_dirty)):
            f.return_()
        for storage, variable in body.buffers.items():
            if _is_sized_early(storage):
                resize_buffer(f, self._resources, f.load(variable), storage.size, shapes)
        f.store(self._buffers_dirty, 0)

    def _size_listed(self, f: FunctionBuilder, refs: Register, storages: list[Storage], shapes: DimEmitter) -> None:
        for storage in filter(_is_sized_early, storages):
            resize_buffer(f, self._resources, f.list_get(refs, storage.position, REF), storage.size, shapes)

    def _emit_allocate(self) -> None:
        f = self._function("_allocate", "rrr_v")
        inputs, outputs, state = f.parameters
        self._update_shapes(f)
        body = BodyEmitter(f, self._resources, self._symbols)
        for storage, block in self._schedule.initializers.items():
            if storage.on_host:
                body.emit(block)
            else:
                with f.unless(self._resources.call(f, "hal.buffer.length", f.list_get(inputs, storage.position, REF))):
                    body.emit(block)
        self._size_listed(f, inputs, self._schedule.inputs, DimEmitter(f, self._symbols))
        f.call(self._size_buffers, outputs, state)

    def _emit_resize(self) -> None:
        f, shapes = self._function("_resize_input_shape", "ir_v"), self._entry.resizable_shapes
        position, wanted = f.parameters
        fixed = Status.FAILED_PRECONDITION
        for number in _cases(f, position, range(len(shapes))):
            shape = shapes[number]
            rank, problem = f.list_size(wanted), f"the module was compiled for input {number} to have"
            f.fail_if(f.emit("ne", rank, len(shape)), fixed, f"{problem} rank {len(shape)}, not {{}}", rank)
            extents = [f.list_get(wanted, axis, I64) for axis in range(len(shape))]
            for axis, (dim, extent) in enumerate(zip(shape, extents, strict=True)):
                if isinstance(dim, Expr):
                    f.fail_if(f.emit("lt", extent, 0), Status.INVALID_ARGUMENT, "dimension {} is negative", extent)
                else:
                    f.fail_if(f.emit("ne", extent, dim), fixed, f"{problem} {dim} in axis {axis}, not {{}}", extent)
            # First, so that an interrupt never leaves a dim changed and the flag clear.
            f.store(self._shapes_dirty, 1)
            f.store(self._steady, None)
            for dim, extent in zip(shape, extents, strict=True):
                if isinstance(dim, Expr):
                    f.store(self._symbols[dim], extent)
        f.fail(Status.OUT_OF_RANGE, "there is no input {}", position)

    def _emit_query(self, side: str, shapes: Sequence[Shape]) -> None:
        f = self._function(f"_query_{side}_shape", "ir_v")
        position, found = f.parameters
        if side == "output":
            self._update_shapes(f)
        for number in _cases(f, position, range(len(shapes))):
            f.list_resize(found, len(shapes[number]))
            store_dims(f, found, shapes[number], DimEmitter(f, self._symbols))
            if side == "output" and number in self._entry.output_ranks:
                f.list_resize(found, f.load(self._symbols[self._entry.output_ranks[number]]))
        f.fail(Status.OUT_OF_RANGE, f"there is no {side} {{}}", position)

    def _emit_reset(self) -> None:
        f, call = self._function("_reset_variables", "r_v"), self._resources.call
        for slot in self._schedule.state.values():
            ref = f.list_get(f.parameters[0], slot.storage.position, REF)
            if slot.variable is not None:
                call(f, "hal.buffer.fill", ref, slot.variable.fill)
            elif slot.storage.on_host:
                call(f, "vmla.host_value.clear", ref)
            else:
                call(f, "hal.buffer.resize", ref, 0)
        f.store(self._steady, None)


def _is_sized_early(storage: Storage) -> bool:
    return not storage.on_host and dims.hint(storage.size) is not None


def _cases(f: FunctionBuilder, position: Register, numbers: range) -> Iterator[int]:
    """Emits a binary search for `position`. What the caller emits for a number is followed by a return."""
    if len(numbers) > 1:
        middle = len(numbers) // 2
        with f.temporaries(), f.if_(f.emit("lt", position, numbers[middle])):
            yield from _cases(f, position, numbers[:middle])
        yield from _cases(f, position, numbers[middle:])
    elif numbers:
        with f.temporaries(), f.if_(f.emit("eq", position, numbers[0])):
            yield numbers[0]
            f.return_()
