"""Runs each operator alone on TFLite's own inputs, so that errors cannot add up."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from iree_core.dtypes import Array
from tflite_shim.commands.comparison import metrics
from tflite_shim.commands.comparison.report import LayerReport
from tflite_shim.file.records import Model, Operator, Subgraph, Tensor
from tflite_shim.runtime.loading import compilation, interface
from tflite_shim.runtime.loading.arithmetic import Arithmetic
from tflite_shim.runtime.loading.interface import Axes, Entry, Shapes
from tflite_shim.runtime.loading.program import Code, Program
from tflite_shim.runtime.running.engine import Engine, Settings

# Kernel sets quantise the activations of a dynamic-range operator in different ways.
_DYNAMIC_RANGE_SHARE = 0.05
_INT16_STEPS = 8


class _OneOperator(Program):
    """A model that exists only as records. It is compiled afresh and never cached."""

    can_compile = True

    def __init__(self, model: Model) -> None:
        self._model, self.interface = model, interface.describe_model(model)

    @property
    def model(self) -> Model:
        return self._model

    def content(self) -> bytes:
        raise TypeError("an operator that was cut out of a model has no file")

    def compile(self, entry: Entry, shapes: Shapes, dynamic: Axes) -> Code:
        imported = compilation.import_variant(self._model, entry, shapes, dynamic)
        return Code(compilation.compile_variant(imported, Arithmetic()), entry.name, packs=[], key="")


def computed_tensors(graph: Subgraph) -> list[int]:
    """The inputs and the operators' results."""
    indices = [*graph.inputs, *(index for operator in graph.operators for index in operator.outputs)]
    return [index for index in indices if graph.tensors[index].type != "RESOURCE"]


def compare_layers(model: Model, theirs: Mapping[int, Array], progress: Callable[[str], None]) -> Iterator[LayerReport]:
    """`theirs` has TFLite's `computed_tensors` after its first invoke, when variable tensors started from zero."""
    graph = model.subgraphs[0]
    # Each constant, with the operators that unpack it. Those are checked through the operator that uses the weights.
    weights: dict[int, tuple[Operator, ...]] = {
        index: () for index, tensor in enumerate(graph.tensors) if tensor.data is not None and index not in graph.inputs
    }
    # TFLite does not compute the results of a loop that nothing reads.
    needed = {*graph.outputs, *(index for operator in graph.operators for index in operator.inputs)}
    for node, operator in enumerate(graph.operators):
        operands = [index for index in dict.fromkeys(operator.inputs) if index >= 0]
        chain = (*(step for index in operands for step in weights.get(index, ())), operator)
        fed = [index for index in operands if index not in weights and not graph.tensors[index].is_variable]
        if operator.name in ("DEQUANTIZE", "DENSIFY") and weights.keys() >= set(operands):
            weights.update(dict.fromkeys(operator.outputs, chain))
            continue
        progress(f"layer {node + 1} of {len(graph.operators)}")
        name = graph.tensors[operator.outputs[0]].name if operator.outputs else ""
        outputs = tuple(index for index in operator.outputs if index in needed)
        if not outputs or any(graph.tensors[index].type == "RESOURCE" for index in (*operands, *outputs)):
            yield LayerReport(node, operator.name, name, skipped="it works on state, or nothing reads it")
        elif not all(index in theirs for index in (*fed, *outputs)):
            yield LayerReport(node, operator.name, name, skipped="TFLite does not show its tensors")
        else:
            try:
                results = _run_alone(model, chain, {index: theirs[index] for index in fed}, outputs)
            except (RuntimeError, ValueError) as problem:
                yield LayerReport(node, operator.name, name, skipped=f"it cannot run alone: {problem}")
            else:
                error, allowed = _worst_error(graph, operator, results, theirs)
                yield LayerReport(node, operator.name, name, error, allowed, error <= allowed)


def _worst_error(
    graph: Subgraph, operator: Operator, results: Mapping[int, Array], theirs: Mapping[int, Array]
) -> tuple[float, float]:
    """The error and the allowance, in real values, of the worst output."""
    found = []
    for index, ours in results.items():
        scale = _scale(graph.tensors[index])
        allowed = metrics.rounding_floor(theirs[index], (_INT16_STEPS if ours.itemsize > 1 else 1) if scale else 0)
        if ours.dtype.kind == "f" and any(_is_quantized_weight(graph.tensors[i]) for i in operator.inputs if i >= 0):
            allowed *= _DYNAMIC_RANGE_SHARE / metrics.FLOAT_FLOOR
        found.append((metrics.distance(ours, theirs[index]).largest * (scale or 1), allowed * (scale or 1)))
    return max(found, key=lambda pair: (pair[0] > pair[1], pair[0]))


def _run_alone(
    model: Model, operators: tuple[Operator, ...], fed: Mapping[int, Array], outputs: tuple[int, ...]
) -> dict[int, Array]:
    """Runs a graph of just `operators`."""
    graph = model.subgraphs[0]
    tensors, inputs = list(graph.tensors), list[int]()
    for position, (index, value) in enumerate(fed.items()):
        # Later integer operands are shapes and axes. As constants they pick the kernels that the whole model uses.
        is_shape = position > 0 and value.dtype.kind == "i" and value.itemsize >= 4 and value.size > 0
        data = memoryview(value.tobytes()) if is_shape else None
        tensors[index] = tensors[index]._replace(shape=value.shape, shape_signature=None, data=data)
        inputs += [] if is_shape else [index]
    alone = graph._replace(tensors=tuple(tensors), operators=operators, inputs=tuple(inputs), outputs=outputs)
    program = _OneOperator(model._replace(subgraphs=(alone, *model.subgraphs[1:]), signatures=()))
    engine = Engine(program, Settings(threads=1, reference=False, preserve_all=False, compress_zero_points=False))
    engine.main.allocate()
    for index in inputs:
        engine.tensors.write(0, index, fed[index])
    engine.main.invoke()
    return {index: np.asarray(engine.tensors.read(0, index)) for index in outputs}


def _scale(tensor: Tensor) -> float:
    quantized = tensor.quantization is not None and "INT" in tensor.type
    return float(tensor.quantization.scales.max(initial=0)) if quantized and tensor.quantization else 0.0


def _is_quantized_weight(tensor: Tensor) -> bool:
    return tensor.data is not None and tensor.quantization is not None and "INT" in tensor.type
