"""Runs some operators of a graph alone, on values that are given for their inputs."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from iree_core.dtypes import Array
from tflite_shim.file.records import Model, Operator
from tflite_shim.interpreter import Interpreter
from tflite_shim.runtime.loading import compilation
from tflite_shim.runtime.loading.arithmetic import Arithmetic
from tflite_shim.runtime.loading.description import describe_model
from tflite_shim.runtime.loading.interface import Axes, Entry, Shapes
from tflite_shim.runtime.loading.program import Code, Program
from tflite_shim.runtime.running.engine import Engine

_UNPACKERS = ("DEQUANTIZE", "DENSIFY")


class _Excerpt(Program):
    """A model that exists only as records. It is compiled afresh and never cached."""

    can_compile = True

    def __init__(self, model: Model, precision: str) -> None:
        self._model, self.interface, self.precision = model, describe_model(model), precision

    @property
    def model(self) -> Model:
        return self._model

    def content(self) -> bytes:
        raise TypeError("operators that were cut out of a model have no file")

    def compile(self, entry: Entry, shapes: Shapes, dynamic: Axes) -> Code:
        imported = compilation.import_variant(self._model, entry, shapes, dynamic)
        module = compilation.compile_variant(imported, Arithmetic(precision=self.precision))
        return Code(module, entry.name, packs=[], key="")


class Excerpts:
    """Those of one subgraph. They run with the options of the interpreter that has the model."""

    def __init__(self, interpreter: Interpreter, subgraph: int) -> None:
        engine = interpreter._interpreter
        self._model, self._precision, self._settings = engine.program.model, engine.program.precision, engine.settings
        self.graph = graph = self._model.subgraphs[subgraph]
        self._makers = {index: node for node, operator in enumerate(graph.operators) for index in operator.outputs}
        self._weights = {index for index, each in enumerate(graph.tensors) if each.data is not None} - {*graph.inputs}
        for operator in graph.operators:
            if operator.name in _UNPACKERS and self._weights.issuperset(operator.inputs):
                self._weights.update(operator.outputs)

    def layers(self) -> Iterable[tuple[int, Operator]]:
        """The operators and their nodes, but for those that unpack weights, which go with the ones that use them."""
        numbered = enumerate(self.graph.operators)
        return (
            (node, each) for node, each in numbered if not (each.outputs and self._weights.issuperset(each.outputs))
        )

    def activations(self, operator: Operator) -> list[int]:
        """Its inputs, but for weights and variables."""
        operands = (index for index in dict.fromkeys(operator.inputs) if index >= 0 and index not in self._weights)
        return [index for index in operands if not self.graph.tensors[index].is_variable]

    def computed_tensors(self) -> list[int]:
        """The inputs and the layers' results."""
        indices = [*self.graph.inputs, *(index for _, operator in self.layers() for index in operator.outputs)]
        return [index for index in indices if self.graph.tensors[index].type != "RESOURCE"]

    def run(self, fed: Mapping[int, Array], outputs: Collection[int]) -> dict[int, Array]:
        """Runs just the operators that lead from `fed` to `outputs`. Raises ValueError if they need other inputs."""
        tensors, inputs = list(self.graph.tensors), list[int]()
        for position, (index, value) in enumerate(fed.items()):
            # Later integer operands are shapes and axes. As constants they pick the kernels that the whole model uses.
            is_shape = position > 0 and value.dtype.kind == "i" and value.itemsize >= 4 and value.size > 0
            data = memoryview(value.tobytes()) if is_shape else None
            tensors[index] = tensors[index]._replace(shape=value.shape, shape_signature=None, data=data)
            inputs += [] if is_shape else [index]
        alone = self.graph._replace(
            tensors=tuple(tensors), operators=self._between(fed, outputs), inputs=tuple(inputs), outputs=tuple(outputs)
        )
        model = self._model._replace(subgraphs=(alone, *self._model.subgraphs[1:]), signatures=())
        engine = Engine(_Excerpt(model, self._precision), self._settings)
        engine.main.allocate()
        for index in inputs:
            engine.tensors.write(0, index, fed[index])
        engine.main.invoke()
        return {index: np.asarray(engine.tensors.read(0, index)) for index in outputs}

    def _between(self, fed: Collection[int], outputs: Collection[int]) -> tuple[Operator, ...]:
        nodes, wanted = set[int](), list(outputs)
        while wanted:
            if (index := wanted.pop()) in fed:
                continue
            if index in self.graph.inputs:
                raise ValueError("it depends on other tensors too")
            if (node := self._makers.get(index)) is not None and node not in nodes:
                nodes.add(node)
                wanted += self.graph.operators[node].inputs
        return tuple(self.graph.operators[node] for node in sorted(nodes))
