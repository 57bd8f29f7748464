"""A subgraph as a `CompiledModel`'s user sees it: named tensors, in buffers that the user owns."""

from __future__ import annotations

import operator
from collections import Counter, defaultdict
from typing import NamedTuple

from iree_core.errors import ShapeError
from iree_core.hal.buffers import Buffer
from tflite_shim.runtime.loading.interface import Entry, Shape, Shapes, Signature, describe_tensors
from tflite_shim.runtime.running.executor import Executor, Preview
from tflite_shim.runtime.running.loans import Loan
from tflite_shim.runtime.running.overlaps import unsafe_outputs
from tflite_shim.runtime.running.plans import Plan, Refs
from tflite_shim.runtime.running.ports import Port, ports_of
from tflite_shim.runtime.running.workspace import Workspace, new_ref

PLACEHOLDER_KEY = "<placeholder signature>"
_MOST_CALLS = 16

_buffer = operator.attrgetter("buffer")


class SignaturePorts(NamedTuple):
    key: str
    calls: BufferCalls
    inputs: list[Port]
    outputs: list[Port]


class _Call(NamedTuple):
    """How a signature runs on one list of loans."""

    shapes: Shapes
    refs: Refs
    copied_in: list[tuple[Buffer, Buffer]]  # Each target and source.
    copied_out: list[tuple[Buffer, Buffer]]
    late: list[tuple[int, Port]]  # The outputs that are computed aside, with their places among the loans.


class BufferCalls:
    """It serves the signatures of one subgraph, which share their shapes. The caller holds the model's lock."""

    def __init__(self, workspace: Workspace, entry: Entry) -> None:
        self.entry, self._executor = entry, Executor(workspace, entry)
        self._file_shapes = self._shapes = tuple(info.shape for info in entry.resizable)
        self._is_resized = False  # Since the last run.
        self._preview: tuple[Shapes, Preview] | None = None
        # For what no port names, and for what cannot be used where the user has it.
        self._own = [new_ref(info.type == "STRING") for info in entry.inputs + entry.outputs]
        self._calls: dict[tuple[object, ...], _Call] = {}
        self._last: tuple[_Call, Plan] | None = None

    def input_shape(self, port: Port) -> Shape:
        return self._shapes[port.position]

    def output_shape(self, port: Port, *, may_compile: bool = True) -> Shape:
        """The file's shape stands in for one that a run decides."""
        if not may_compile and self._preview is None and self._shapes == self._file_shapes:
            return port.info.shape
        preview = self._present_preview()
        shape = None if preview is None else preview.output_shapes[port.position]
        return port.info.shape if shape is None else shape

    def is_all_generated_code(self) -> bool:
        preview = self._present_preview()
        return preview is not None and not preview.variant.uses_numpy

    def resize(self, port: Port, shape: Shape) -> None:
        if shape != self._shapes[port.position]:
            shapes = (*self._shapes[: port.position], shape, *self._shapes[port.position + 1 :])
            self._calls, self._last, self._is_resized, self._shapes = {}, None, True, shapes

    def run(self, ports: SignaturePorts, loans: list[Loan]) -> list[Loan]:
        """`loans` are those of the inputs, then of the outputs. Gives them as they are after the run."""
        call = self._calls.get(key := (ports.key, *map(_buffer, loans)))
        if call is None:
            if len(self._calls) >= _MOST_CALLS:
                self._calls = {}
            call = self._calls[key] = self._arrange(ports, loans)
        last = self._last
        plan = last[1] if last is not None and last[0] is call else self._bind(call)
        for target, source in call.copied_in:
            target.copy_from(source)
        self._executor.run(plan)
        for target, source in call.copied_out:
            target.copy_from(source)
        return self._deliver(call, plan, loans.copy()) if call.late else loans

    def _bind(self, call: _Call) -> Plan:
        self._last = None
        if self.entry.variables and (self._is_resized or call.shapes != self._shapes):
            self._is_resized = True
            self._executor.restart_variables()
        plan = self._executor.bind(call.shapes, call.refs)
        self._shapes, self._is_resized, self._last = call.shapes, False, (call, plan)
        return plan

    def _arrange(self, ports: SignaturePorts, loans: list[Loan]) -> _Call:
        inputs, count, resized = list(zip(ports.inputs, loans, strict=False)), len(ports.inputs), list(self._shapes)
        for port, loan in inputs:
            resized[port.position] = port.shape_for(loan, resized[port.position])
        call = _Call(shapes := tuple(resized), self._own.copy(), [], [], [])
        buffers = [port.fitted(loan, port.shape_for(loan, shapes[port.position])) for port, loan in inputs]
        for (port, loan), buffer in zip(inputs, buffers, strict=True):
            call.refs[port.position] = ref = buffer if loan.is_aligned else Buffer(buffer.length)
            if ref is not buffer:  # Kernels may assume that each element is aligned.
                call.copied_in.append((ref, buffer))
                if buffer.writable and not self.entry.is_stateless:  # An input may hold state.
                    call.copied_out.append((buffer, ref))
        preview = self._preview_of(shapes)
        for port, loan in zip(ports.outputs, loans[count:], strict=True):
            shape = preview.output_shapes[port.position]
            fitted = port.fitted(loan, (0,) if shape is None else shape)
            buffers.append(loan.buffer if shape is None else fitted)
            if not loan.buffer.writable:
                raise RuntimeError(f"The buffer for the output {port.name!r} is read-only.")
        unsafe = unsafe_outputs(buffers, count, _updates(ports, preview))
        names = Counter(port.position for port in ports.outputs)
        for place, port in enumerate(ports.outputs, count):
            is_sized = preview.output_shapes[port.position] is not None
            if is_sized and loans[place].is_aligned and place not in unsafe and names[port.position] == 1:
                call.refs[len(self.entry.inputs) + port.position] = buffers[place]
            else:
                call.late.append((place, port))
        return call

    def _deliver(self, call: _Call, plan: Plan, loans: list[Loan]) -> list[Loan]:
        """Copies the late outputs in order. One whose shape data decides passes it on to its loan."""
        shapes = plan.shapes_after_run()
        for place, port in call.late:
            loan, shape = loans[place], shapes[port.position]
            size = port.byte_count(shape)
            if shape != loan.shape and plan.output_shapes[port.position] is None:
                grows = size > loan.buffer.length and loan.may_grow
                loan = loans[place] = port.new_loan(shape) if grows else loan.reshaped(shape)
            port.fitted(loan, shape)
            loan.buffer.memory[:size] = call.refs[len(self.entry.inputs) + port.position].memory[:size]
        return loans

    def _preview_of(self, shapes: Shapes) -> Preview:
        if self._preview is None or self._preview[0] != shapes:
            self._preview = shapes, self._executor.preview(shapes)
        return self._preview[1]

    def _present_preview(self) -> Preview | None:
        """None if the model does not fit the stand-in sizes that some input still has."""
        try:
            return self._preview_of(self._shapes)
        except ShapeError as refusal:
            shaped = zip(self.entry.inputs, self._shapes, strict=False)
            if refusal.holds_for_any_size or not any(info.has_stand_in and s == info.shape for info, s in shaped):
                raise
            return None


def signature_ports(workspace: Workspace) -> dict[str, SignaturePorts]:
    """A model without signatures gets one, whose names are the tensors'."""
    program, found = workspace.program, {}
    entries, signatures = program.interface.entries, program.interface.signatures
    if not signatures:
        calls = BufferCalls(workspace, entries[0])
        sides = [
            ports_of([(i.name, i.number) for i in side], side) for side in (calls.entry.inputs, calls.entry.outputs)
        ]
        return {PLACEHOLDER_KEY: SignaturePorts(PLACEHOLDER_KEY, calls, *sides)}
    by_subgraph: defaultdict[int, dict[str, Signature]] = defaultdict(dict)
    for key, signature in signatures.items():
        by_subgraph[signature.subgraph][key] = signature
    for subgraph, group in by_subgraph.items():
        entry = entries[subgraph]
        named = {index for signature in group.values() for index in signature.outputs.values()}
        if program.can_compile and (hidden := sorted(named - {info.number for info in entry.outputs})):
            entry = entry._replace(outputs=entry.outputs + describe_tensors(program.model, subgraph, hidden))
        calls = BufferCalls(workspace, entry)
        for key, (_, inputs, outputs) in group.items():
            sides = [ports_of(inputs.items(), entry.inputs), ports_of(outputs.items(), entry.outputs)]
            found[key] = SignaturePorts(key, calls, *sides)
    return {key: found[key] for key in signatures}


def _updates(ports: SignaturePorts, preview: Preview) -> set[tuple[int, int]]:
    """The places among the loans of each output and input that may be one buffer."""
    inputs = {port.position: place for place, port in enumerate(ports.inputs)}
    outputs = {port.position: place for place, port in enumerate(ports.outputs, len(ports.inputs))}
    return {(outputs[o], inputs[i]) for o, i in preview.in_place if o in outputs and i in inputs}
