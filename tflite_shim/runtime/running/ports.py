"""A signature's tensors as a `CompiledModel` names them, and which buffers suit them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from iree_core.hal.buffers import allocate
from iree_core.tuples import NamedTuple
from tflite_shim.file.tensor_types import STORED_BITS
from tflite_shim.runtime.loading.interface import Shape, TensorInfo
from tflite_shim.runtime.running.loans import Loan

_LITERT_TYPES = {name: name.lower() for name, bits in STORED_BITS.items() if bits >= 8}

Named = Iterable[tuple[str, int]]
"""Names, each with the index of its tensor."""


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

    def new_loan(self, shape: Shape) -> Loan:
        return Loan(allocate(self.byte_count(shape))[0], self.dtype, shape, may_grow=True)

    def shape_for(self, loan: Loan, present: Shape) -> Shape:
        """The shape in which this input uses the whole buffer. As in LiteRT, it follows along axes marked -1."""
        given, allowed = loan.shape, self.info.shape_signature or ()
        if given == present:
            return present
        pairs = zip(allowed, given, strict=False)
        if -1 in allowed and len(given) == len(allowed) and all(dim in (-1, extent) for dim, extent in pairs):
            return given
        # Where the buffer is flat, or differs only by extents of 1, its elements cannot mean anything else.
        if _squeezed(given) == _squeezed(present) or given == (math.prod(present),):
            return present
        follows = f", and follows buffers of the shape {list(allowed)}" if -1 in allowed else ""
        raise RuntimeError(
            f"Input tensor shape mismatch: the buffer for {self.name!r} has the shape {list(given)}, but the input has "
            f"{list(present)}{follows}. Reshape the array, or resize the input and create new buffers."
        )

    def length_in(self, loan: Loan, shape: Shape) -> int:
        """The bytes that the tensor takes at the start of the loan, which must suit it."""
        size = self.byte_count(shape)
        if loan.dtype != self.dtype:
            raise RuntimeError(f"{self.name!r} is {self.dtype}, but its buffer holds {loan.dtype}.")
        if size > len(loan.memory):
            raise RuntimeError(
                f"The buffer for {self.name!r} is too small: it has {len(loan.memory)} bytes, and the shape "
                f"{list(shape)} needs {size}. After a resize, create new buffers."
            )
        return size


def ports_of(named: Named, tensors: Sequence[TensorInfo]) -> list[Port]:
    """In the order of the subgraph's tensors, as in LiteRT."""
    positions: dict[int, list[int]] = {}
    for position, info in enumerate(tensors):
        positions.setdefault(info.number, []).append(position)
    ports = []
    for name, index in named:
        if places := positions.get(index):
            position = places.pop(0) if len(places) > 1 else places[0]
            ports.append(Port(name, position, tensors[position]))
    return sorted(ports, key=lambda port: port.position)


def _squeezed(shape: Shape) -> list[int]:
    return [extent for extent in shape if extent != 1]
