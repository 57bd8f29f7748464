"""The tensors of a whole model, addressed as the file numbers them."""

from __future__ import annotations

import operator
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from iree_core.system import forks
from tflite_shim.runtime.details import Details, tensor_details
from tflite_shim.runtime.running.session import Session
from tflite_shim.runtime.running.shapes import check_strictly, checked_shape
from tflite_shim.runtime.running.slots import Slot, new_slot
from tflite_shim.runtime.running.workspace import Workspace

if TYPE_CHECKING:
    from tflite_shim.runtime.inspection.inner_tensors import InnerTensors


class Tensors:
    """Only those that no session has need the parsed file."""

    def __init__(self, workspace: Workspace, sessions: dict[int, Session], compress_zero_points: bool) -> None:
        self._workspace, self._sessions, self._compress_zero_points = workspace, sessions, compress_zero_points
        self._loaded = workspace.program  # It still describes the tensors after constants have been set.
        self._inner_tensors: InnerTensors | None = None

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
        inner = self._inner()
        info, sparsity = inner.describe(subgraph, index), inner.stored(subgraph, index).sparsity
        return tensor_details(info, inner.shape(subgraph, info), sparsity, self._compress_zero_points)

    def read(self, subgraph: int, index: int) -> Any:
        if slot := self._slot(subgraph, index):
            self._before_read(self._sessions[subgraph], slot)
            return slot.read()
        array = self._inner().value(subgraph, index)
        return array.copy() if array.ndim or array.dtype.hasobject else array[()]

    def view(self, index: int) -> Any:
        main, slot = self._sessions[0], self._slot(0, index)
        if slot:
            self._before_read(main, slot)
        array = slot.view() if slot else self._inner().value(0, index)
        if array.dtype.hasobject:
            raise ValueError(f"Tensor {index} holds strings, which cannot be viewed. Use get_tensor and set_tensor.")
        if slot:  # An input's view is for writing.
            main.claim(slot)
            main.save(slot)
        return main.lend(np.require(array, requirements="C"))

    def write(self, subgraph: int, index: int, value: Any) -> None:
        if slot := self._slot(subgraph, index):
            return self._sessions[subgraph].write(slot, value)
        inner = self._inner()
        info = inner.describe(subgraph, index)
        if info.is_constant:
            array = new_slot(info).checked(value)
            self.fill_outputs()
            return inner.set_constant(subgraph, info.number, array)
        # Published signatures name such tensors as inputs, and TFLite lets them be set and then overwrites them.
        new_slot(info._replace(shape=inner.shape(subgraph, info))).checked(value)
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
        session = self._sessions.get(operator.index(subgraph))
        count, index = session.entry.tensor_count if session else self.count(subgraph), operator.index(index)
        if not 0 <= index < count:
            raise ValueError(f"Invalid tensor index {index} exceeds max tensor index {count}")
        return session.slots.get(index) if session else None

    def _inner(self) -> InnerTensors:
        if self._inner_tensors is None:
            with forks.importing:
                from tflite_shim.runtime.inspection.inner_tensors import InnerTensors
            self._inner_tensors = InnerTensors(self._workspace, self._sessions)
        return self._inner_tensors

    def _before_read(self, session: Session, slot: Slot) -> None:
        if not slot.is_input:
            session.requests.before_read(session)
        if slot in session.handed_over:
            self._fill(session, slot)

    def _fill(self, session: Session, slot: Slot) -> None:
        if slot.array is None and session.last_run:
            slot.hold(self._inner().intermediates_of(session).read(slot.info.number))
            session.keeps_outputs = True

    def _resizable_intermediate(self, subgraph: int, index: int) -> Slot:
        """TFLite lets an intermediate tensor be resized, and then works out its real shape."""
        if not 0 <= index < self.count(subgraph):
            raise RuntimeError(f"tensor_index < context_.tensors_size && tensor_index >= 0 is not true of {index}.")
        if self._inner().stored(subgraph, index).data is not None:
            raise RuntimeError("Attempting to resize a fixed-size tensor.")
        return Slot(self._inner().describe(subgraph, index))
