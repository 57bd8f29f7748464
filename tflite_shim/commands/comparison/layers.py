"""Runs each operator alone on TFLite's own inputs, so that errors cannot add up."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

from iree_core.dtypes import Array
from tflite_shim.commands.comparison import metrics
from tflite_shim.commands.comparison.excerpts import Excerpts
from tflite_shim.commands.comparison.report import LayerReport
from tflite_shim.file.records import Operator, StoredTensor, Subgraph

# Kernel sets quantise the activations of a dynamic-range operator in different ways.
_DYNAMIC_RANGE_SHARE = 0.05
_INT16_STEPS = 8


def compare_layers(
    excerpts: Excerpts, theirs: Mapping[int, Array], progress: Callable[[str], None]
) -> Iterator[LayerReport]:
    """`theirs` has TFLite's computed tensors after its first invoke, when variable tensors started from zero."""
    graph = excerpts.graph
    # TFLite does not compute the results of a loop that nothing reads.
    needed = {*graph.outputs, *(index for operator in graph.operators for index in operator.inputs)}
    for node, operator in excerpts.layers():
        progress(f"layer {node + 1} of {len(graph.operators)}")
        name = graph.tensors[operator.outputs[0]].name if operator.outputs else ""
        fed, outputs = excerpts.activations(operator), tuple(index for index in operator.outputs if index in needed)
        if not outputs or any(graph.tensors[index].type == "RESOURCE" for index in (*fed, *outputs)):
            yield LayerReport(node, operator.name, name, skipped="it works on state, or nothing reads it")
        elif not all(index in theirs for index in (*fed, *outputs)):
            yield LayerReport(node, operator.name, name, skipped="TFLite does not show its tensors")
        else:
            try:
                results = excerpts.run({index: theirs[index] for index in fed}, outputs)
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


def _scale(tensor: StoredTensor) -> float:
    quantized = tensor.quantization is not None and "INT" in tensor.type
    return float(tensor.quantization.scales.max(initial=0)) if quantized and tensor.quantization else 0.0


def _is_quantized_weight(tensor: StoredTensor) -> bool:
    return tensor.data is not None and tensor.quantization is not None and "INT" in tensor.type
