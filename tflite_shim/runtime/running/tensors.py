"""The tensors of a whole model, addressed as the file numbers them."""

from __future__ import annotations

import operator
import warnings
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np

from tflite_shim.file.composites import decompositions, inner_number
from tflite_shim.file.constants import constant_array, packed_values
from tflite_shim.runtime.element_types import element_type
from tflite_shim.runtime.inspection.details import Details, tensor_details
from tflite_shim.runtime.inspection.intermediates import Intermediates
from tflite_shim.runtime.loading.edits import EditedProgram
from tflite_shim.runtime.loading.interface import TensorInfo, describe_tensor
from tflite_shim.runtime.running.session import Session
from tflite_shim.runtime.running.shapes import check_strictly, checked_shape
from tflite_shim.runtime.running.slots import NO_DATA, Slot, new_slot
from tflite_shim.runtime.running.workspace import Workspace

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tflite_shim.file.records import StoredTensor


class Tensors:
    """Only those that no session has need the parsed file."""

    def __init__(self, workspace: Workspace, sessions: dict[int, Session], compress_zero_points: bool) -> None:
        self._workspace, self._sessions, self._compress_zero_points = workspace, sessions, compress_zero_points
        self._loaded = workspace.program  # It still describes the tensors after constants have been set.
        self._intermediates: dict[Session, Intermediates] = {}
        self._callers: dict[int, list[Session]] | None = None  # By a composite's subgraph.

    def count(self, subgraph: int) -> int:
        count = self._loaded.interface.subgraph_count
        if not 0 <= operator.index(subgraph) < count:
            raise ValueError(f"Invalid subgraph index {subgraph} exceeds max subgraph index {count}")
        if subgraph in self._sessions:
            return self._sessions[subgraph].entry.tensor_count
        return len(self._loaded.model.subgraphs[subgraph].tensors)

    def details(self, subgraph: int, index: int) -> Details:
        if slot := self._slot(subgraph, index):
            return tensor_details(slot.info, slot.shape, None, self._compress_zero_points)
        info, shape, (session, number) = self._describe(subgraph, index), None, self._owner(subgraph, index)
        if session is not None and number in session.slots:
            shape = session.slots[number].shape
        elif session is not None and session.is_allocated and not info.is_constant:
            shape = self._intermediates_of(session).shape(number)
        sparsity = self._stored(subgraph, index).sparsity
        return tensor_details(info, info.shape if shape is None else shape, sparsity, self._compress_zero_points)

    def read(self, subgraph: int, index: int) -> Any:
        if slot := self._slot(subgraph, index):
            self._before_read(self._sessions[subgraph], slot)
            return slot.read()
        array = self._unslotted(subgraph, index)
        return array.copy() if array.ndim or array.dtype.hasobject else array[()]

    def view(self, index: int) -> Any:
        main, slot = self._sessions[0], self._slot(0, index)
        if slot:
            self._before_read(main, slot)
        array = slot.view() if slot else self._unslotted(0, index)
        if array.dtype.hasobject:
            raise ValueError(f"Tensor {index} holds strings, which cannot be viewed. Use get_tensor and set_tensor.")
        if slot:  # An input's view is for writing.
            main.claim(slot)
            main.save(slot)
        return main.lend(np.require(array, requirements="C"))

    def write(self, subgraph: int, index: int, value: Any) -> None:
        if slot := self._slot(subgraph, index):
            return self._sessions[subgraph].write(slot, value)
        info = self._describe(subgraph, index)
        if info.is_constant:
            return self._write_constant(subgraph, info, value)
        # Published signatures name such tensors as inputs, and TFLite lets them be set and then overwrites them.
        new_slot(info._replace(shape=tuple(self.details(subgraph, index)["shape"].tolist()))).checked(value)
        message = f"Setting tensor {index} has no effect: it is no input of the model."
        warnings.warn(message, RuntimeWarning, stacklevel=3)

    def resize(self, subgraph: int, index: int, size: Any, strict: bool = False) -> None:
        session, shape = self._sessions[subgraph], checked_shape(size)
        slot = session.slots.get(operator.index(index)) or self._resizable_intermediate(subgraph, operator.index(index))
        if strict:
            check_strictly(slot.info, slot.shape, shape)
        session.resize(slot, shape)

    def fill_outputs(self) -> None:
        """Gives every output its value, for a caller that cannot have it worked out later."""
        for session in self._sessions.values():
            for slot in session.handed_over:
                self._fill(session, slot)

    def _slot(self, subgraph: int, index: int) -> Slot | None:
        """Checks both indices."""
        count = self.count(subgraph)
        if not 0 <= operator.index(index) < count:
            raise ValueError(f"Invalid tensor index {index} exceeds max tensor index {count}")
        return self._sessions[subgraph].slots.get(operator.index(index)) if subgraph in self._sessions else None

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

    def _before_read(self, session: Session, slot: Slot) -> None:
        if not slot.is_input:
            session.requests.before_read(session)
        if slot in session.handed_over:
            self._fill(session, slot)

    def _fill(self, session: Session, slot: Slot) -> None:
        if slot.array is None and session.last_run:
            slot.hold(self._intermediates_of(session).read(slot.info.number))
            session.keeps_outputs = True

    def _write_constant(self, subgraph: int, info: TensorInfo, value: Any) -> None:
        edited = EditedProgram(self._workspace.program, subgraph, info.number, new_slot(info).checked(value))
        self.fill_outputs()
        self._intermediates.clear()
        for session in self._sessions.values():
            session.plan, session.last_run = None, 0
            session.executor.invalidate()
        self._workspace.program = edited

    def _resizable_intermediate(self, subgraph: int, index: int) -> Slot:
        """TFLite lets an intermediate tensor be resized, and then works out its real shape."""
        if not 0 <= index < self.count(subgraph):
            raise RuntimeError(f"tensor_index < context_.tensors_size && tensor_index >= 0 is not true of {index}.")
        if self._stored(subgraph, index).data is not None:
            raise RuntimeError("Attempting to resize a fixed-size tensor.")
        return Slot(self._describe(subgraph, index))

    def _intermediates_of(self, session: Session) -> Intermediates:
        if session not in self._intermediates:
            self._intermediates[session] = Intermediates(session)
        return self._intermediates[session]

    def _stored(self, subgraph: int, index: int) -> StoredTensor:
        return self._workspace.program.model.subgraphs[subgraph].tensors[index]

    def _describe(self, subgraph: int, index: int) -> TensorInfo:
        return describe_tensor(self._loaded.model.subgraphs[subgraph], operator.index(index))

    def _unslotted(self, subgraph: int, index: int) -> NDArray[Any]:
        tensor, (session, number) = self._stored(subgraph, index), self._owner(subgraph, index)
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
        value = kept.view().copy() if kept else self._intermediates_of(session).read(number)
        value.flags.writeable = False
        return value
