"""One signature as a `CompiledModel`'s user sees it: named tensors, in buffers that the user owns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from iree_core.hal.buffers import Buffer
from tflite_shim.file.tensor_types import STORED_BITS
from tflite_shim.runtime.loading.interface import Entry, Shape, Signature, TensorInfo, describe_tensor
from tflite_shim.runtime.loading.program import Program
from tflite_shim.runtime.running.executor import Executor
from tflite_shim.runtime.running.linker import Linker, new_ref
from tflite_shim.tensor_buffer import TensorBuffer

_LITERT_TYPES = {name: name.lower() for name, bits in STORED_BITS.items() if bits >= 8}


class Port(NamedTuple):
    """An input or an output under the name that a signature gives it."""

    name: str
    position: int  # Among the entry's inputs or outputs.
    info: TensorInfo

    @property
    def dtype(self) -> str:
        return _LITERT_TYPES.get(self.info.type, "unknown")

    def byte_count(self, shape: Shape) -> int:
        if self.info.type not in _LITERT_TYPES:
            raise RuntimeError(f"No TensorBuffer can hold the {self.info.type} tensor {self.name!r}. Use Interpreter.")
        return math.prod(shape) * STORED_BITS[self.info.type] // 8


class BufferCalls:
    """Ports are in the order of the subgraph's tensors, as in LiteRT. The caller holds the model's lock."""

    def __init__(self, linker: Linker, program: Program, entry: Entry, signature: Signature | None) -> None:
        outputs = (
            [(info.name, info.number) for info in entry.outputs] if signature is None else signature.outputs.items()
        )
        inputs = [(info.name, info.number) for info in entry.inputs] if signature is None else signature.inputs.items()
        if intermediates := sorted({index for _, index in outputs} - {info.number for info in entry.outputs}):
            subgraph = program.model.subgraphs[entry.subgraph] if program.can_compile else None
            extra = [describe_tensor(subgraph, index) for index in intermediates] if subgraph else []
            entry = entry._replace(outputs=(*entry.outputs, *extra))
        self._executor = Executor(linker, program, entry)
        self.inputs, self.outputs = _ports(list(inputs), entry.inputs), _ports(list(outputs), entry.outputs)
        self._shapes = [info.shape for info in entry.inputs + entry.variables]
        self._pinned: set[int] = set()  # The inputs that were resized outright, and no longer follow their buffers.
        self._output_shapes: list[Shape | None] | None = None
        # For what no port names, and for outputs whose size a run decides.
        self._own_inputs, self._own_outputs = (
            [new_ref(info.type == "STRING") for info in side] for side in (entry.inputs, entry.outputs)
        )
        self._is_stored = True

    def input_shape(self, port: Port) -> Shape:
        return self._shapes[port.position]

    def output_shape(self, port: Port, *, may_compile: bool = True) -> Shape:
        """The file's shape stands in for one that a run decides."""
        if not may_compile and self._is_stored and self._output_shapes is None:
            return port.info.shape
        shape = self._known_output_shapes()[port.position]
        return port.info.shape if shape is None else shape

    def uses_numpy(self) -> bool:
        return self._executor.uses_numpy(tuple(self._shapes))

    def resize(self, port: Port, shape: Shape) -> None:
        self._pinned.add(port.position)
        self._set_shape(port, shape)

    def run(self, inputs: Sequence[TensorBuffer], outputs: Sequence[TensorBuffer]) -> None:
        if not all(isinstance(buffer, TensorBuffer) for buffer in (*inputs, *outputs)):
            raise TypeError("A CompiledModel runs on TensorBuffers. See TensorBuffer.create_from_host_memory.")
        for port, buffer in zip(self.inputs, inputs, strict=True):
            if buffer._shape != self._shapes[port.position] and self._follows(port, buffer._shape):
                self._set_shape(port, buffer._shape)
        shapes, refs = self._known_output_shapes(), (self._own_inputs.copy(), self._own_outputs.copy())
        for port, buffer in zip(self.inputs, inputs, strict=True):
            refs[0][port.position] = _fitted(buffer, port, self._shapes[port.position])
        late = []
        for port, buffer in zip(self.outputs, outputs, strict=True):
            shape = shapes[port.position]
            if shape is None or refs[1][port.position] is not self._own_outputs[port.position]:
                late.append((port, buffer))
                _fitted(buffer, port, (0,))
            else:
                refs[1][port.position] = _fitted(buffer, port, shape)
        plan = self._executor.bind(tuple(self._shapes), *refs, may_overlap=True)
        self._executor.run(plan)
        for port, buffer in late:
            _deliver(refs[1][port.position], port, plan.output_shapes[port.position] or (), buffer)

    def _known_output_shapes(self) -> list[Shape | None]:
        if self._output_shapes is None:
            self._output_shapes = self._executor.output_shapes(tuple(self._shapes))
        return self._output_shapes

    def _set_shape(self, port: Port, shape: Shape) -> None:
        if shape != self._shapes[port.position]:
            self._output_shapes, self._is_stored = None, False
            self._shapes[port.position] = shape

    def _follows(self, port: Port, shape: Shape) -> bool:
        """Whether the input takes the shape of its buffer, as it does in LiteRT along axes that are marked -1."""
        allowed = port.info.shape_signature or port.info.shape
        fits = len(shape) == len(allowed) and all(
            dim in (-1, extent) for dim, extent in zip(allowed, shape, strict=True)
        )
        return fits and port.position not in self._pinned


def _ports(named: list[tuple[str, int]], tensors: Sequence[TensorInfo]) -> list[Port]:
    positions: dict[int, list[int]] = {}
    for position, info in enumerate(tensors):
        positions.setdefault(info.number, []).append(position)
    ports = []
    for name, index in named:
        if places := positions.get(index):
            position = places.pop(0) if len(places) > 1 else places[0]
            ports.append(Port(name, position, tensors[position]))
    return sorted(ports, key=lambda port: port.position)


def _fitted(buffer: TensorBuffer, port: Port, shape: Shape) -> Buffer:
    """The start of the buffer's memory, of just the tensor's size."""
    memory = buffer.capsule
    if buffer._dtype != port.dtype:
        raise RuntimeError(f"{port.name!r} is {port.dtype}, but its buffer holds {buffer._dtype}.")
    if (size := port.byte_count(shape)) > memory.length:
        raise RuntimeError(
            f"The buffer for {port.name!r} is too small: it has {memory.length} bytes, and the shape {list(shape)} "
            f"needs {size}. After a resize, create new buffers."
        )
    return memory if size == memory.length else memory.view(0, size)


def _deliver(result: Buffer, port: Port, shape: Shape, buffer: TensorBuffer) -> None:
    """A buffer that a model has made grows as it must."""
    size = port.byte_count(shape)
    if size > buffer.capsule.length and not buffer._is_borrowed:
        buffer._memory = Buffer(size).view(0, size)
    _fitted(buffer, port, shape).copy_from(result.view(0, size))
    buffer._shape = shape
