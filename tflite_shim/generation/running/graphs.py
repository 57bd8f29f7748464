"""The signatures of a bundle's models, and the memory that they run on."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from iree_core.hal.buffers import Buffer
from iree_core.tuples import NamedTuple
from tflite_shim.compiled_model import CompiledModel
from tflite_shim.environment import Environment
from tflite_shim.runtime.loading.arithmetic import Arithmetic, requested_precision
from tflite_shim.runtime.loading.interface import Shape, TensorInfo
from tflite_shim.runtime.loading.program import load_path
from tflite_shim.tensor_buffer import TensorBuffer

_TYPES = ("bool", "int8", "uint8", "int16", "int32", "int64", "float16", "float32")


class Unsupported(ValueError):
    """A clause on why a signature cannot generate text."""


class Form(NamedTuple):
    """The shape has -1 where the caller decides."""

    dtype: str
    shape: Shape

    def __str__(self) -> str:
        return f"{self.dtype} {list(self.shape)}"

    def sized(self, extent: int) -> Form:
        return Form(self.dtype, tuple(extent if dim == -1 else dim for dim in self.shape))


class BoundArray:
    """Zeroed memory, as an array and as a buffer."""

    def __init__(self, name: str, form: Form) -> None:
        if form.dtype not in _TYPES:
            raise Unsupported(f"its tensor {name!r} has the type {form.dtype}")
        self.form, dtype = form, np.dtype(form.dtype)
        self.array = Buffer(math.prod(form.shape) * dtype.itemsize).array(dtype, form.shape)
        self.buffer = TensorBuffer.create_from_host_memory(self.array)


class Graph(NamedTuple):
    """A signature."""

    model: CompiledModel
    key: str
    inputs: dict[str, Form]
    outputs: dict[str, Form]


class Call:
    """A signature with memory for each of its tensors."""

    def __init__(self, graph: Graph, inputs: Mapping[str, BoundArray], outputs: Mapping[str, BoundArray]) -> None:
        self._graph, self._shapes = graph, {name: tensor.form.shape for name, tensor in inputs.items()}
        self._inputs, self._outputs = ({name: each.buffer for name, each in side.items()} for side in (inputs, outputs))

    def compile(self) -> None:
        model, key, forms, _ = self._graph
        for name, shape in self._shapes.items():
            if shape != forms[name].shape:
                model.resize_input_tensor_by_name(key, name, shape)
        model.get_output_buffer_requirements(0, model.get_signature_index(key))

    def run(self) -> None:
        self._graph.model.run_by_name(self._graph.key, self._inputs, self._outputs)


class Models:
    """Those of a bundle, by role. Each is loaded when it is first needed, so one for pictures never is."""

    def __init__(self, paths: Mapping[str, str], threads: int) -> None:
        self.paths, self._threads = paths, threads
        self._graphs: dict[str, list[Graph]] = {}

    def graphs(self, role: str) -> list[Graph]:
        """Empty if there is no such model."""
        if role not in self._graphs:
            self._graphs[role] = _load(self.paths[role], self._threads) if role in self.paths else []
        return self._graphs[role]


def _load(path: str, threads: int) -> list[Graph]:
    # CompiledModel's own details do not tell which dims are dynamic.
    program = load_path(path, Arithmetic(precision=requested_precision()))
    model, graphs = CompiledModel(program, threads, Environment.create()), []
    for key in model.get_signature_list():
        signature = program.interface.signatures.get(key)
        entry = program.interface.entries[signature.subgraph if signature else 0]
        forms = {info.number: _form(info) for info in entry.inputs + entry.outputs}
        inputs, outputs = (
            {name: forms.get(each["index"]) or Form(each["dtype"], tuple(each["shape"])) for name, each in side.items()}
            for side in (model.get_input_tensor_details(key), model.get_output_tensor_details(key))
        )
        graphs.append(Graph(model, key, inputs, outputs))
    return graphs


def _form(info: TensorInfo) -> Form:
    return Form(info.type.lower(), info.shape_signature or info.shape)
