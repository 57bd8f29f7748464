"""What importing any entry point needs to know of the whole model."""

from __future__ import annotations

from tflite_shim.file.records import Model
from tflite_shim.importer.resources import Resources


class Survey:
    """A caller that imports many entry points keeps one, or each would walk all the others."""

    def __init__(self, model: Model) -> None:
        kinds = {(each.name, each.is_custom): each for subgraph in model.subgraphs for each in subgraph.operators}
        self.kinds = list(kinds.values())
        """One operator of each."""
        self._model = model
        self._resources: Resources | None = None

    @property
    def resources(self) -> Resources:
        self._resources = self._resources or Resources(self._model)
        return self._resources
