"""A model whose constants the user has set."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tflite_shim.file.constants import stored_bytes, with_data
from tflite_shim.file.tensor_types import NUMPY_TYPES
from tflite_shim.runtime.loading.interface import Axes, Entry, Shapes
from tflite_shim.runtime.loading.program import Code, ModelProgram, Program

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tflite_shim.file.records import Model

_USER_DEFINED = 2


class EditedProgram(Program):
    """Constants are compiled in, so this is another file. It is made when first needed, and its code is not kept."""

    can_compile = True

    def __init__(self, earlier: Program, subgraph: int, index: int, value: NDArray[Any]) -> None:
        original = earlier._original if isinstance(earlier, EditedProgram) else earlier
        assert isinstance(original, ModelProgram)
        self._original: ModelProgram = original
        self._twin: ModelProgram | None = None
        self.interface, self.precision = original.interface, original.precision
        self._edits: dict[tuple[int, int], bytes] = dict(earlier._edits) if isinstance(earlier, EditedProgram) else {}
        self._edits.pop((subgraph, index), None)  # Tensors may share their data, so the order matters.
        tensor = original.model.subgraphs[subgraph].tensors[index]
        if value.dtype.isbuiltin == _USER_DEFINED:  # Such as bfloat16, which a file's reader holds as its bits.
            value = value.view(NUMPY_TYPES[tensor.type])
        self._edits[subgraph, index] = stored_bytes(tensor, value)

    @property
    def _edited(self) -> ModelProgram:
        if self._twin is None:
            subgraphs = self._original.model.subgraphs
            edits = [(subgraphs[subgraph].tensors[index], data) for (subgraph, index), data in self._edits.items()]
            self._twin = self._original.uncached_twin(with_data(self._original.file.content(), edits))
        return self._twin

    @property
    def model(self) -> Model:
        return self._edited.model

    def content(self) -> bytes:
        return self._edited.content()

    def compile(self, entry: Entry, shapes: Shapes, dynamic: Axes) -> Code:
        return self._edited.compile(entry, shapes, dynamic)
