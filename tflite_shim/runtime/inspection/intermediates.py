"""Tensors that compiled code fuses away or overwrites. They are worked out again, from the last run's inputs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from iree_core.errors import ShapeError
from tflite_shim.file.dependencies import intermediates, state_dependent
from tflite_shim.runtime._fast_path import Lock
from tflite_shim.runtime.loading.description import describe_tensors
from tflite_shim.runtime.loading.interface import Entry, Shape, Shapes
from tflite_shim.runtime.running.executor import Executor
from tflite_shim.runtime.running.session import Session
from tflite_shim.runtime.running.workspace import Workspace

if TYPE_CHECKING:
    from numpy.typing import NDArray

_MAX_SINGLED_OUT = 3
"""Whoever reads more tensors than this probably reads them all, so then one variant gives them all."""


class Intermediates:
    """A second session, whose outputs are the tensors asked for. Its state is its own, so reading advances none."""

    def __init__(self, session: Session) -> None:
        self._session, self._program = session, session.executor.workspace.program
        self._probe: Session | None = None
        self._probed_run = 0
        self._inferred: tuple[Shapes | None, dict[int, Shape]] = None, {}

    def read(self, index: int) -> NDArray[Any]:
        if self._probe is None or index not in self._probe.slots:
            workspace = Workspace(self._program, self._session.executor.workspace.device)
            self._probe, self._probed_run = Session(Lock(), Executor(workspace, self._entry_to_read(index))), 0
        if self._probed_run != self._session.last_run:
            self._run(self._probe)
            self._probed_run = self._session.last_run
        value: NDArray[Any] = self._probe.slots[index].view().copy()
        return value

    def shape(self, index: int) -> Shape | None:
        """The shape since the last allocation. None if data decides it, until it has been read."""
        session = self._session
        if self._probe is not None and index in self._probe.slots and 0 != self._probed_run == session.last_run:
            probed: Shape = self._probe.slots[index].shape
            return probed
        if session.allocated_shapes != self._inferred[0]:
            self._inferred = session.allocated_shapes, self._infer_shapes(session.allocated_shapes)
        return self._inferred[1].get(index)

    def _infer_shapes(self, shapes: Shapes) -> dict[int, Shape]:
        model = self._program.model
        entry = self._entry_for(intermediates(model, self._session.entry.subgraph))
        with self._program.compiling():
            from tflite_shim.runtime.loading.compilation import infer_shapes

            try:
                return infer_shapes(model, entry, shapes)
            except ShapeError as error:
                refusal = error
        try:
            samples = self._session.executor.split(shapes, refusal)
        except ShapeError:  # The inputs still have the file's stand-in sizes.
            return {}
        with self._program.compiling():
            single = infer_shapes(model, entry, samples.single.shapes)
        return {index: samples.stacked(shape) for index, shape in single.items()}

    def _entry_to_read(self, index: int) -> Entry:
        entry = self._session.entry
        if index in self._session.slots:  # An output that was handed over, for which there is code already.
            return entry
        model = self._program.model
        lost = state_dependent(model, entry.subgraph)
        if index in lost:
            raise ValueError(
                "Tensor data is null: the tensor depends on state that the last invoke has changed, so it cannot "
                "be worked out again. Create the interpreter with experimental_preserve_all_tensors=True to keep it."
            )
        wanted = {index, *(info.number for info in (self._probe.entry.outputs if self._probe else ()))}
        if len(wanted) > _MAX_SINGLED_OUT:
            wanted.update(set(intermediates(model, entry.subgraph)) - lost)
        return self._entry_for(wanted)

    def _entry_for(self, indices: Iterable[int]) -> Entry:
        entry = self._session.entry
        return entry._replace(outputs=describe_tensors(self._program.model, entry.subgraph, sorted(indices)))

    def _run(self, probe: Session) -> None:
        for slot, shape in zip(probe.resizable, self._session.allocated_shapes, strict=True):
            probe.resize(slot, shape)
        probe.executor.invalidate()
        probe.allocate()
        probe.reset_variables()
        for slot, value in zip(probe.inputs, self._session.last_inputs(), strict=True):
            slot.write(value)
        probe.invoke()
