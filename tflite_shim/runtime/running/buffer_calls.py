"""A subgraph as a `CompiledModel`'s user sees it: named tensors, in buffers that the user owns."""

from __future__ import annotations

import operator
from collections import Counter, defaultdict
from typing import TypeVar

from iree_core.errors import ShapeError
from iree_core.hal.buffers import Buffer
from iree_core.system import forks
from iree_core.tuples import NamedTuple
from tflite_shim.runtime.loading.interface import Entry, Shape, Shapes, Signature
from tflite_shim.runtime.running.executor import Executor
from tflite_shim.runtime.running.loans import Loan, is_passing
from tflite_shim.runtime.running.overlaps import unsafe_outputs
from tflite_shim.runtime.running.plans import Plan, Refs
from tflite_shim.runtime.running.ports import Named, Port, ports_of
from tflite_shim.runtime.running.variant import OutputShapes, Variant
from tflite_shim.runtime.running.variants import blames_sizes
from tflite_shim.runtime.running.workspace import Workspace, new_ref

PLACEHOLDER_KEY = "<placeholder signature>"
_MOST_REMEMBERED = 64

_T = TypeVar("_T")
_NOWHERE = Buffer()
_key, _form = operator.attrgetter("key"), operator.attrgetter("form")


class SignaturePorts(NamedTuple):
    key: str
    calls: BufferCalls
    inputs: list[Port]
    outputs: list[Port]
    input_indices: dict[str, int]  # By name.
    output_indices: dict[str, int]

    @classmethod
    def of(cls, key: str, calls: BufferCalls, inputs: Named, outputs: Named) -> SignaturePorts:
        sides = ports_of(inputs, calls.entry.inputs), ports_of(outputs, calls.entry.outputs)
        first, second = ({port.name: index for index, port in reversed(list(enumerate(side)))} for side in sides)
        return cls(key, calls, *sides, first, second)


class _Preview(NamedTuple):
    """What must be known before any buffer is bound."""

    variant: Variant
    output_shapes: OutputShapes
    in_place: set[tuple[int, int]]


class _Layout(NamedTuple):
    """How a signature runs on loans of given forms, wherever they lie. A place is an index into the loans."""

    shapes: Shapes
    lengths: list[int]  # By place: how much of the loan the tensor may take.
    updates: set[tuple[int, int]]  # The places of each output and input that may be one buffer.
    late: set[int]  # The places of the outputs that are computed aside in any case.


class _Call(NamedTuple):
    """How a signature runs on one list of loans."""

    shapes: Shapes
    refs: Refs
    passing: list[int]  # The places of the loans that it knows only by their form.
    copied_in: list[tuple[Buffer, int, int]]  # A buffer of our own, the place that it stands for, and the length.
    copied_out: list[tuple[Buffer, int, int]]
    late: list[tuple[int, Port]]  # The outputs that are computed aside, with their places among the loans.


class BufferCalls:
    """It serves the signatures of one subgraph, which share their shapes. The caller holds the model's lock."""

    def __init__(self, workspace: Workspace, entry: Entry) -> None:
        self.entry, self._executor = entry, Executor(workspace, entry)
        self._shapes = tuple(info.shape for info in entry.resizable)
        self._resizes: dict[int, Shape] = {}  # By position: what `_shapes` has yet to take in.
        self._has_file_shapes = True
        self._is_resized = False  # Since the last run.
        self._preview: tuple[Shapes, _Preview] | None = None
        # For what no port names, and for what cannot be used where the user has it.
        self._own = [new_ref(info.type == "STRING") for info in entry.inputs + entry.outputs]
        self._layouts: dict[tuple[object, ...], _Layout] = {}
        self._calls: dict[tuple[object, ...], _Call] = {}
        self._last: tuple[_Call, Plan] | None = None

    def input_shape(self, port: Port) -> Shape:
        return self._resizes.get(port.position, self._shapes[port.position])

    def output_shape(self, port: Port, *, may_compile: bool = True) -> Shape:
        """The file's shape stands in for one that a run decides."""
        if not may_compile and self._preview is None and self._has_file_shapes:
            return port.info.shape
        preview = self._present_preview()
        shape = None if preview is None else preview.output_shapes[port.position]
        return port.info.shape if shape is None else shape

    def is_all_generated_code(self) -> bool:
        preview = self._present_preview()
        return preview is not None and not preview.variant.uses_numpy

    def resize(self, port: Port, shape: Shape) -> None:
        if shape != self.input_shape(port):
            self._calls, self._last, self._is_resized, self._has_file_shapes = {}, None, True, False
            self._resizes[port.position] = shape

    def run(self, ports: SignaturePorts, loans: list[Loan]) -> list[Loan]:
        """`loans` are those of the inputs, then of the outputs. Gives them as they are after the run."""
        call = self._calls.get((ports.key, *map(_key, loans))) or self._new_call(ports, loans)
        for place in call.passing:
            loans[place].stay()
        last = self._last
        plan = last[1] if last is not None and last[0] is call else self._bind(call)
        for own, place, length in call.copied_in:
            own.memory[:length] = loans[place].memory[:length]
        self._executor.run(plan)
        for own, place, length in call.copied_out:
            loans[place].memory[:length] = own.memory[:length]
        return self._deliver(call, plan, loans.copy()) if call.late else loans

    def _bind(self, call: _Call) -> Plan:
        self._last = None
        if self.entry.variables and (self._is_resized or call.shapes != self._shapes):
            self._is_resized = True
            self._executor.restart_variables()
        plan = self._executor.bind(call.shapes, call.refs)
        self._shapes, self._is_resized, self._last = call.shapes, False, (call, plan)
        return plan

    def _new_call(self, ports: SignaturePorts, loans: list[Loan]) -> _Call:
        """A passing loan is copied, so that the call serves any other of its form. That must change no result."""
        outputs = loans[len(ports.inputs) :]
        if not self.entry.is_stateless:  # An input may hold state, which would be copied back over an output.
            _stay(loans)
        keys = [*map(_key, loans)]  # Once, since another thread's model may have a loan stay.
        if not all(map(is_passing, keys[len(ports.inputs) :])):  # Of outputs that overlap, the last must win.
            _stay(outputs)
            keys[len(ports.inputs) :] = map(_key, outputs)
        call = self._calls.get(key := (ports.key, *keys))
        passing = [place for place, each in enumerate(keys) if is_passing(each)]
        return call or _remember(self._calls, key, self._arrange(ports, loans, passing))

    def _arrange(self, ports: SignaturePorts, loans: list[Loan], passing: list[int]) -> _Call:
        layout = self._layouts.get(key := (ports.key, self._present_shapes(), *map(_form, loans)))
        layout = layout or _remember(self._layouts, key, self._lay_out(ports, loans))
        call, count, copied = _Call(layout.shapes, self._own.copy(), passing, [], [], []), len(ports.inputs), {*passing}
        buffers = [_NOWHERE if place in copied else loans[place].start(n) for place, n in enumerate(layout.lengths)]
        for place, port in enumerate(ports.inputs):
            if place in copied or not loans[place].is_aligned:  # Kernels may assume that each element is aligned.
                call.copied_in.append((self._own[port.position], place, layout.lengths[place]))
                if buffers[place].writable and not self.entry.is_stateless:
                    call.copied_out.append(call.copied_in[-1])
            else:
                call.refs[port.position] = buffers[place]
        late = layout.late | unsafe_outputs(buffers, count, layout.updates)
        for place, port in enumerate(ports.outputs, count):
            position = len(self.entry.inputs) + port.position
            if place in late or (late and place in copied):
                call.late.append((place, port))
            elif place in copied:
                call.copied_out.append((self._own[position], place, layout.lengths[place]))
            else:
                call.refs[position] = buffers[place]
        return call

    def _lay_out(self, ports: SignaturePorts, loans: list[Loan]) -> _Layout:
        """Checks that each loan suits its tensor."""
        inputs, resized = list(zip(ports.inputs, loans, strict=False)), list(self._shapes)
        for port, loan in inputs:
            resized[port.position] = port.shape_for(loan, resized[port.position])
        lengths = [port.length_in(loan, port.shape_for(loan, resized[port.position])) for port, loan in inputs]
        preview, late = self._preview_of(tuple(resized)), set()
        names = Counter(port.position for port in ports.outputs)
        for place, port in enumerate(ports.outputs, len(inputs)):
            loan, shape = loans[place], preview.output_shapes[port.position]
            length = port.length_in(loan, (0,) if shape is None else shape)
            lengths.append(len(loan.memory) if shape is None else length)
            if not loan.memory.flags.writeable:
                raise RuntimeError(f"The buffer for the output {port.name!r} is read-only.")
            if shape is None or not loan.is_aligned or names[port.position] > 1:
                late.add(place)
        return _Layout(tuple(resized), lengths, _updates(ports, preview), late)

    def _deliver(self, call: _Call, plan: Plan, loans: list[Loan]) -> list[Loan]:
        """Copies the late outputs in order. One whose shape data decides passes it on to its loan."""
        shapes = plan.shapes_after_run()
        for place, port in call.late:
            loan, shape = loans[place], shapes[port.position]
            size = port.byte_count(shape)
            if shape != loan.shape and plan.output_shapes[port.position] is None:
                grows = size > len(loan.memory) and loan.may_grow
                loan = loans[place] = port.new_loan(shape) if grows else loan.reshaped(shape)
            port.length_in(loan, shape)
            loan.memory[:size] = call.refs[len(self.entry.inputs) + port.position].memory[:size]
        return loans

    def _present_shapes(self) -> Shapes:
        if self._resizes:
            self._shapes, self._resizes = tuple(self._resizes.get(*each) for each in enumerate(self._shapes)), {}
        return self._shapes

    def _preview_of(self, shapes: Shapes) -> _Preview:
        known = self._preview
        is_known = known is not None and (known[0] is shapes or known[0] == shapes)
        self._preview = shapes, known[1] if known and is_known else _preview(self._executor, shapes)
        return self._preview[1]

    def _present_preview(self) -> _Preview | None:
        """None if the model does not fit the stand-in sizes that some input still has."""
        try:
            return self._preview_of(self._present_shapes())
        except RuntimeError as error:
            shaped = zip(self.entry.inputs, self._shapes, strict=False)
            if not blames_sizes(error) or not any(info.has_stand_in and s == info.shape for info, s in shaped):
                raise
            return None


def signature_ports(workspace: Workspace) -> dict[str, SignaturePorts]:
    """A model without signatures gets one, whose names are the tensors'."""
    program, found = workspace.program, {}
    entries, signatures = program.interface.entries, program.interface.signatures
    if not signatures:
        calls = BufferCalls(workspace, entries[0])
        inputs, outputs = ([(i.name, i.number) for i in side] for side in (entries[0].inputs, entries[0].outputs))
        return {PLACEHOLDER_KEY: SignaturePorts.of(PLACEHOLDER_KEY, calls, inputs, outputs)}
    by_subgraph: defaultdict[int, dict[str, Signature]] = defaultdict(dict)
    for key, signature in signatures.items():
        by_subgraph[signature.subgraph][key] = signature
    for subgraph, group in by_subgraph.items():
        entry = entries[subgraph]
        named = {index for signature in group.values() for index in signature.outputs.values()}
        if program.can_compile and (hidden := sorted(named - {info.number for info in entry.outputs})):
            with forks.importing:
                from tflite_shim.runtime.loading.description import describe_tensors
            entry = entry._replace(outputs=entry.outputs + describe_tensors(program.model, subgraph, hidden))
        calls = BufferCalls(workspace, entry)
        for key, signature in group.items():
            found[key] = SignaturePorts.of(key, calls, signature.inputs.items(), signature.outputs.items())
    return {key: found[key] for key in signatures}


def _preview(executor: Executor, shapes: Shapes) -> _Preview:
    try:
        variant, output_shapes = executor.select(shapes)
    except ShapeError as refusal:
        samples = executor.split(shapes, refusal)
        return _Preview(samples.single.variant, samples.output_shapes, set())
    return _Preview(variant, output_shapes, variant.in_place)


def _stay(loans: list[Loan]) -> None:
    for loan in loans:
        loan.stay()


def _remember(known: dict[tuple[object, ...], _T], key: tuple[object, ...], value: _T) -> _T:
    if len(known) >= _MOST_REMEMBERED:
        del known[next(iter(known))]
    known[key] = value
    return value


def _updates(ports: SignaturePorts, preview: _Preview) -> set[tuple[int, int]]:
    inputs = {port.position: place for place, port in enumerate(ports.inputs)}
    outputs = {port.position: place for place, port in enumerate(ports.outputs, len(ports.inputs))}
    return {(outputs[o], inputs[i]) for o, i in preview.in_place if o in outputs and i in inputs}
