"""The tensors that no session has: constants and intermediates. They need the parsed file."""

from __future__ import annotations

import operator
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from tflite_shim.file.composites import decompositions, inner_number
from tflite_shim.file.constants import constant_array, packed_values
from tflite_shim.file.records import StoredTensor
from tflite_shim.runtime.element_types import element_type
from tflite_shim.runtime.inspection.intermediates import Intermediates
from tflite_shim.runtime.loading.description import describe_tensor
from tflite_shim.runtime.loading.edits import EditedProgram
from tflite_shim.runtime.loading.interface import Shape, TensorInfo
from tflite_shim.runtime.running.session import Session
from tflite_shim.runtime.running.slots import NO_DATA, Slot
from tflite_shim.runtime.running.workspace import Workspace

if TYPE_CHECKING:
    from numpy.typing import NDArray


class InnerTensors:
    def __init__(self, workspace: Workspace, sessions: dict[int, Session]) -> None:
        self._workspace, self._sessions = workspace, sessions
        self._loaded = workspace.program  # It still describes the tensors after constants have been set.
        self._intermediates: dict[Session, Intermediates] = {}
        self._callers: dict[int, list[Session]] | None = None  # By a composite's subgraph.

    def stored(self, subgraph: int, index: int) -> StoredTensor:
        return self._workspace.program.model.subgraphs[subgraph].tensors[index]

    def describe(self, subgraph: int, index: int) -> TensorInfo:
        return describe_tensor(self._loaded.model.subgraphs[subgraph], operator.index(index))

    def shape(self, subgraph: int, info: TensorInfo) -> Shape:
        shape, (session, number) = None, self._owner(subgraph, info.number)
        if session is not None and number in session.slots:
            shape = session.slots[number].shape
        elif session is not None and session.is_allocated and not info.is_constant:
            shape = self.intermediates_of(session).shape(number)
        return info.shape if shape is None else shape

    def value(self, subgraph: int, index: int) -> NDArray[Any]:
        tensor, (session, number) = self.stored(subgraph, index), self._owner(subgraph, index)
        constant = packed_values(tensor) if tensor.sparsity else constant_array(tensor)
        if constant is not None:
            return constant if constant.dtype.hasobject else constant.view(element_type(tensor.type))
        if session is None or tensor.type in ("RESOURCE", "VARIANT"):
            cause = "Only a signature's tensors and its composites' are kept" if session is None else "It is a handle"
            raise ValueError(f"Tensor data is null: tensor {index} of subgraph {subgraph} has no value. {cause}.")
        if not session.last_run:
            raise ValueError(f"{NO_DATA}, and then invoke(): tensor {index} is an intermediate one.")
        session.requests.before_read(session)
        kept: Slot | None = session.slots.get(number)
        value = kept.view().copy() if kept else self.intermediates_of(session).read(number)
        value.flags.writeable = False
        return value

    def set_constant(self, subgraph: int, index: int, value: NDArray[Any]) -> None:
        edited = EditedProgram(self._workspace.program, subgraph, index, value)
        self._intermediates.clear()
        for session in self._sessions.values():
            session.plan, session.last_run = None, 0
            session.executor.invalidate()
        self._workspace.program = edited

    def intermediates_of(self, session: Session) -> Intermediates:
        if session not in self._intermediates:
            self._intermediates[session] = Intermediates(session)
        return self._intermediates[session]

    def _owner(self, subgraph: int, index: int) -> tuple[Session | None, int]:
        """The session that computes a tensor, and its number there. In a composite, that is the last to have run."""
        if subgraph in self._sessions:
            return self._sessions[subgraph], operator.index(index)
        if self._callers is None:
            model, callers = self._loaded.model, defaultdict(list)
            for each, session in self._sessions.items():
                for decomposition in decompositions(model, model.subgraphs[each].operators):
                    callers[decomposition].append(session)
            self._callers = callers
        last = max(self._callers.get(subgraph, ()), key=lambda each: (each.newest_run, each.is_allocated), default=None)
        return last, inner_number(subgraph, operator.index(index))
