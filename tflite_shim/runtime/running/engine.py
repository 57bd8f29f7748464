"""The tensors of a whole model, addressed as the file numbers them."""

from __future__ import annotations

import contextlib
import operator
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from iree_core.hal.device import Device
from tflite_shim.runtime import forks
from tflite_shim.runtime._fast_path import Lock, plain_shape
from tflite_shim.runtime.inspection.details import Details, operator_details, tensor_details
from tflite_shim.runtime.loading.interface import Entry, TensorInfo, describe_tensor
from tflite_shim.runtime.loading.program import Program
from tflite_shim.runtime.running.executor import Executor
from tflite_shim.runtime.running.linker import Linker
from tflite_shim.runtime.running.session import Session
from tflite_shim.runtime.running.shapes import check_strictly, checked_shape
from tflite_shim.runtime.running.slots import NO_DATA, Slot, new_slot

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from iree_core.hal.profiling import Profile
    from tflite_shim.file.records import Tensor
    from tflite_shim.runtime.inspection.intermediates import Intermediates
    from tflite_shim.runtime.running.handover import ResultPool


class Settings(NamedTuple):
    threads: int
    reference: bool
    preserve_all: bool
    compress_zero_points: bool


class Engine:
    """One model in use, with a session for each entry point. Only tensors that no session has need the parsed file."""

    def __init__(self, program: Program, settings: Settings) -> None:
        self.program, self.interface, self.settings = program, program.interface, settings
        self._loaded = program  # It still describes the tensors after constants have been set.
        self.linker, self.lock = Linker(Device(settings.threads)), Lock()
        self.sessions = {index: self._new_session(entry) for index, entry in program.interface.entries.items()}
        self.main = self.sessions[0]
        self._intermediates: dict[int, Intermediates] = {}
        self._results: ResultPool | None = None

    def NumNodes(self) -> int:  # Programs call these on TFLite's object of this place.
        return len(self.program.model.subgraphs[0].operators)

    def NodeName(self, index: int) -> Any:
        return self.operator_details(index)["op_name"]

    def NodeInputs(self, index: int) -> Any:
        return self.operator_details(index)["inputs"]

    def NodeOutputs(self, index: int) -> Any:
        return self.operator_details(index)["outputs"]

    def NumTensors(self, subgraph_index: int = 0) -> int:
        return self.tensor_count(subgraph_index)

    def operator_details(self, index: int) -> Details:
        return operator_details(self.program.model.subgraphs[0], operator.index(index))

    def invalidate_plans(self) -> None:
        for session in self.sessions.values():
            session.executor.invalidate()

    def allocate(self, session: Session) -> None:
        if session.variables and not session.ready:  # They start afresh, and may move.
            self.invalidate_plans()
        session.allocate()

    def reset_variables(self) -> None:
        self.invalidate_plans()
        for session in self.sessions.values():
            session.reset_variables()

    @contextlib.contextmanager
    def profiling(self) -> Iterator[Profile]:
        """Times every dispatch of the runs within it."""
        with self.lock, contextlib.ExitStack() as stack:
            with forks.importing:
                profile = stack.enter_context(self.linker.device.profile())
            self.invalidate_plans()
            yield profile

    def tensor_count(self, subgraph: int) -> int:
        count = self.interface.subgraph_count
        if not 0 <= operator.index(subgraph) < count:
            raise ValueError(f"Invalid subgraph index {subgraph} exceeds max subgraph index {count}")
        if subgraph in self.sessions:
            return self.sessions[subgraph].entry.tensor_count
        return len(self._loaded.model.subgraphs[subgraph].tensors)

    def slot(self, subgraph: int, index: int) -> Slot | None:
        """Checks both indices."""
        count = self.tensor_count(subgraph)
        if not 0 <= operator.index(index) < count:
            raise ValueError(f"Invalid tensor index {index} exceeds max tensor index {count}")
        return self.sessions[subgraph].slots.get(operator.index(index)) if subgraph in self.sessions else None

    def details(self, subgraph: int, index: int) -> Details:
        compress = self.settings.compress_zero_points
        if slot := self.slot(subgraph, index):
            return tensor_details(slot.info, slot.shape, None, compress)
        info, session = self._describe(subgraph, index), self.sessions.get(subgraph)
        propagated = not info.is_constant and session is not None and session.allocated_shapes is not None
        shape = self._intermediates_of(subgraph).shape(index) if propagated else None
        sparsity = self._stored(subgraph, index).sparsity
        return tensor_details(info, info.shape if shape is None else shape, sparsity, compress)

    def read(self, subgraph: int, index: int) -> Any:
        if slot := self.slot(subgraph, index):
            self.sessions[subgraph].note_read(slot)
            return slot.read()
        array = self._unslotted(subgraph, index)
        return array.copy() if array.ndim or array.dtype.hasobject else array[()]

    def view(self, index: int) -> Any:
        if slot := self.slot(0, index):
            self.main.recover_outputs()
            self.main.note_view(slot)
        array = slot.view() if slot else self._unslotted(0, index)
        if array.dtype.hasobject:
            raise ValueError(f"Tensor {index} holds strings, which cannot be viewed. Use get_tensor and set_tensor.")
        return self.main.lend(np.require(array, requirements="C"))

    def require_no_views(self) -> None:
        if self.main.has_views:
            raise RuntimeError(
                "There is at least 1 reference to internal data in the interpreter in the form of a numpy array or "
                "slice. Keep only the function that tensor() returns, not the arrays that it gives."
            )

    def write(self, subgraph: int, index: int, value: Any) -> None:
        if slot := self.slot(subgraph, index):
            self.sessions[subgraph].recover_outputs()
            return self.sessions[subgraph].write(slot, value)
        info = self._describe(subgraph, index)
        if info.is_constant:
            return self._write_constant(subgraph, info, value)
        # Published signatures name such tensors as inputs, and TFLite lets them be set and then overwrites them.
        stand_in = new_slot(info._replace(shape=tuple(self.details(subgraph, index)["shape"].tolist())))
        stand_in.checked(value)
        message = f"Setting tensor {index} has no effect: it is no input of the model."
        warnings.warn(message, RuntimeWarning, stacklevel=3)

    def resize(self, index: int, size: Any, strict: bool) -> None:
        if self.main.has_handed_over:
            self.main.recover_outputs()
        self._resize(0, index, size, strict)

    def _resize(self, subgraph: int, index: int, size: Any, strict: bool) -> None:
        session, shape = self.sessions[subgraph], plain_shape(size) or checked_shape(size)
        slot = session.slots.get(operator.index(index)) or self._stand_in(subgraph, operator.index(index))
        if strict:
            check_strictly(slot.info, slot.shape, shape)
        session.resize(slot, shape)

    def call(
        self, subgraph: int, inputs: dict[str, int], outputs: dict[str, int], values: dict[str, Any]
    ) -> dict[str, Any]:
        """Runs a signature, whose `inputs` and `outputs` give tensor indices by name."""
        session = self.sessions[subgraph]
        for name, value in values.items():
            self._resize(subgraph, inputs[name], value.shape, strict=False)
        self.allocate(session)
        large = self._hand_over(session, inputs, values)
        if large is None:
            for name, value in values.items():
                if not session.try_write(inputs[name], value):
                    self.write(subgraph, inputs[name], value)
            session.invoke()
            if session.has_views:  # They may be written at any time.
                for slot in session.inputs:
                    session.save(slot)
        results: dict[str, Any] = {}
        for name, index in outputs.items():
            if large and index in large:  # A tensor may have two names.
                result = large[index].copy() if any(large[index] is each for each in results.values()) else large[index]
            elif (result := session.try_read(index)) is None:
                result = self.read(subgraph, index)
            results[name] = result
        return results

    def _hand_over(self, session: Session, inputs: dict[str, int], values: dict[str, Any]) -> dict[int, Any] | None:
        """Runs, if there are large outputs and every value is a plain array for an input."""
        if not (large := session.outputs_to_hand_over()):
            return None
        with forks.importing:
            from tflite_shim.runtime.running.handover import ResultPool
        fed = {session.slots.get(inputs[name]): value for name, value in values.items()}
        if not all(
            slot and slot.is_input and type(x) is np.ndarray and x.dtype == slot.dtype for slot, x in fed.items()
        ):
            return None
        self._results = self._results or ResultPool()
        return session.run_and_hand_over(cast("dict[Slot, Any]", fed), large, self._results)

    def _write_constant(self, subgraph: int, info: TensorInfo, value: Any) -> None:
        with forks.importing:
            from tflite_shim.runtime.loading.edits import EditedProgram
        for session in self.sessions.values():
            session.recover_outputs()
        self.program = EditedProgram(self.program, subgraph, info.number, new_slot(info).checked(value))
        self._intermediates.clear()
        for session in self.sessions.values():
            session.plan, session.last_run = None, 0
            session.executor.load(self.program)

    def _stand_in(self, subgraph: int, index: int) -> Slot:
        """TFLite lets an intermediate tensor be resized, and then works out its real shape."""
        if not 0 <= index < self.tensor_count(subgraph):
            raise RuntimeError(f"tensor_index < context_.tensors_size && tensor_index >= 0 is not true of {index}.")
        if self._stored(subgraph, index).data is not None:
            raise RuntimeError("Attempting to resize a fixed-size tensor.")
        return Slot(self._describe(subgraph, index))

    def _new_session(self, entry: Entry) -> Session:
        if not (self.settings.preserve_all and entry.has_intermediates):
            keep_inputs = entry.has_intermediates and self.program.can_compile
            return Session(self.lock, Executor(self.linker, self.program, entry), keep_inputs)
        with forks.importing:
            from tflite_shim.file.dependencies import intermediates
        subgraph = self.program.model.subgraphs[entry.subgraph]
        kept = tuple(describe_tensor(subgraph, index) for index in intermediates(subgraph))
        return Session(self.lock, Executor(self.linker, self.program, entry._replace(outputs=entry.outputs + kept)))

    def _intermediates_of(self, subgraph: int) -> Intermediates:
        with forks.importing:
            from tflite_shim.runtime.inspection.intermediates import Intermediates
        if subgraph not in self._intermediates:
            self._intermediates[subgraph] = Intermediates(self.sessions[subgraph])
        return self._intermediates[subgraph]

    def _stored(self, subgraph: int, index: int) -> Tensor:
        return self.program.model.subgraphs[subgraph].tensors[index]

    def _describe(self, subgraph: int, index: int) -> TensorInfo:
        return describe_tensor(self._loaded.model.subgraphs[subgraph], operator.index(index))

    def _unslotted(self, subgraph: int, index: int) -> NDArray[Any]:
        with forks.importing:
            from tflite_shim.file.constants import constant_array, packed_values
        tensor = self._stored(subgraph, index)
        constant = packed_values(tensor) if tensor.sparsity else constant_array(tensor)
        if constant is not None:
            return constant
        if subgraph not in self.sessions or tensor.type in ("RESOURCE", "VARIANT"):
            raise ValueError(f"Tensor data is null: tensor {index} of subgraph {subgraph} has no value to read.")
        if not self.sessions[subgraph].last_run:
            raise ValueError(f"{NO_DATA}, and then invoke(): tensor {index} is an intermediate one.")
        self.sessions[subgraph].note_read(self.sessions[subgraph].other_results)
        value = self._intermediates_of(subgraph).read(operator.index(index))
        value.flags.writeable = False
        return value
