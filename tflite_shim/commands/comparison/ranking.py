"""Ranks a model's layers by the error that each adds, beside a twin that is more exact.

Each layer gets the twin's own input to it, so that errors cannot add up. Where the layer's input is quantised, the
twin's layer gets the rounded values too: that loss belongs to the layer before.
"""

from __future__ import annotations

import contextlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from iree_core.dtypes import Array
from iree_core.tuples import NamedTuple
from tflite_shim import interpreter as our_module
from tflite_shim.commands.comparison import metrics
from tflite_shim.commands.comparison.conditions import Side
from tflite_shim.commands.comparison.excerpts import Excerpts
from tflite_shim.commands.comparison.report import LayerReport
from tflite_shim.commands.inputs.quantization import dequantize, is_quantized, quantize, tensor_details
from tflite_shim.commands.measurement.driver import Driver, Invocation
from tflite_shim.file.records import Operator

_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")
_FOLDED = ("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "ADD", "MUL")  # A converter may fold these into a layer.
_NEAR = 0.25  # Where the structures differ, a tensor with this relative error is taken to be the same.


class _Result(NamedTuple):
    """A tensor of the model, the matched tensors that it was computed from, and the layers in between."""

    value: Array
    sources: frozenset[int]
    nodes: tuple[int, ...] = ()


def rank_layers(
    model: Excerpts,
    reference: Side,
    subgraph: int,
    invocation: Invocation,
    inputs: Mapping[int, int],
    progress: Callable[[str], None],
) -> list[LayerReport]:
    """The worst first. The subgraph and the invoke are the reference's; `inputs` maps the model's to its."""
    driver = Driver(our_module, reference.load(1, experimental_preserve_all_tensors=True))
    driver.run(invocation)
    twins = Excerpts(driver.interpreter, subgraph)
    values = driver.tensors(twins.computed_tensors(), subgraph)
    ranking, found = _Ranking(model, twins, values), dict[int, LayerReport]()
    for index, twin in inputs.items():
        ranking.match(index, twin)
    for node, operator in model.layers():
        progress(f"layer {node + 1} of {len(model.graph.operators)}")
        try:
            found[node] = ranking.report(node, skipped="it has no counterpart, so it counts with a later layer")
            for layer in sorted(ranking.measure(node, operator), key=lambda each: each.added_error or 0):
                found[node] = ranking.report(node, skipped=f"it counts with node {layer.node}")
                found[layer.node] = layer
        except (RuntimeError, ValueError) as problem:
            found[node] = ranking.report(node, skipped=f"it cannot be ranked: {problem}")
    return sorted(found.values(), key=lambda each: (each.added_error is None, -(each.added_error or 0)))


class _Ranking:
    def __init__(self, model: Excerpts, reference: Excerpts, values: Mapping[int, Array]) -> None:
        self._model, self._reference, self._values = model, reference, values
        self._readers, self._twin_readers = _readers(model), _readers(reference)
        self._twins: dict[int, int] = {}
        self._results: dict[int, _Result] = {}

    def report(self, node: int, **findings: Any) -> LayerReport:
        operator = self._model.graph.operators[node]
        name = self._model.graph.tensors[operator.outputs[0]].name if operator.outputs else ""
        return LayerReport(node, operator.name, name, **findings)

    def match(self, index: int, twin: int) -> None:
        """From now on the tensor has its twin's values."""
        self._twins[index] = twin
        self._results[index] = _Result(
            _converted(self._values[twin], self._reference, twin, self._model, index), frozenset([index])
        )

    def measure(self, node: int, operator: Operator) -> Iterator[LayerReport]:
        """A report for each real-valued result that has a twin."""
        operands = self._model.activations(operator)
        if not operator.outputs or not all(index in self._results for index in operands):
            self._match_by_name(operator.outputs)
            raise ValueError("it works on state")
        before = [self._results[index] for index in operands]
        sources = frozenset[int]().union(*(each.sources for each in before))
        nodes = (*dict.fromkeys(earlier for each in before for earlier in each.nodes), node)
        try:
            results = self._model.run({index: self._results[index].value for index in operands}, operator.outputs)
        except (RuntimeError, ValueError):
            self._match_by_name(operator.outputs)
            raise
        for index, value in results.items():
            self._results[index] = result = _Result(value, sources, nodes)
            if (twin := self._find_twin(index, operator, result)) is None:
                continue
            self.match(index, twin)
            details = tensor_details(self._model.graph.tensors[index])
            if value.dtype.kind != "f" and not is_quantized(details):
                raise ValueError("its result is no real number")
            ours, theirs = _real(value, self._model, index), self._expected(twin, sources)
            error = metrics.largest_gap(ours, theirs)
            yield self.report(
                max(reversed(nodes), key=self._weight_count), max_error=error, added_error=_relative(ours, theirs)
            )

    def _find_twin(self, index: int, operator: Operator, result: _Result) -> int | None:
        """By the structure of the graphs; where those differ, by its name or else by its values."""
        ours = _real(result.value, self._model, index)

        def nearest(candidates: Iterable[int], limit: float = math.inf) -> int | None:
            fitting = [each for each in candidates if each in self._values and self._values[each].shape == ours.shape]
            errors = {each: _relative(ours, _real(self._values[each], self._reference, each)) for each in fitting}
            return min((each for each in fitting if errors[each] <= limit), key=errors.__getitem__, default=None)

        if (twin := nearest(self._counterparts(index, result))) is not None:
            return None if self._is_folded_later(index, twin) else twin
        if operator.name in _CONVERSIONS and operator.inputs[0] in self._twins:
            return self._twins[operator.inputs[0]]
        unused = sorted(self._values.keys() - self._twins.values())
        twin = nearest(self._namesakes(index, unused), limit=1)
        return nearest(unused, _NEAR) if twin is None else twin

    def _counterparts(self, index: int, result: _Result) -> Iterator[int]:
        """The results of the twin's layers of the same kind that read the same tensors, and what folds into them."""
        names, read = {self._model.graph.operators[node].name for node in result.nodes}, self._twins_of(result.sources)
        followers = {each.name for each in self._readers[index]}
        for layer in self._twin_readers[min(read)] if read else ():
            if layer.name in names and set(self._reference.activations(layer)) == read:
                yield from layer.outputs
                for follower in self._twin_readers[layer.outputs[0]]:
                    yield from follower.outputs if follower.name in _FOLDED and follower.name not in followers else ()

    def _is_folded_later(self, index: int, twin: int) -> bool:
        """Whether the twin's layer includes the operator that follows this one."""
        followers = self._readers[index]
        if len(followers) != 1 or followers[0].name not in _FOLDED or len(self._model.activations(followers[0])) != 1:
            return False
        return all(each.name != followers[0].name for each in self._twin_readers[twin])

    def _expected(self, twin: int, sources: frozenset[int]) -> Array:
        fed = {
            self._twins[each]: _converted(
                self._results[each].value, self._model, each, self._reference, self._twins[each]
            )
            for each in sorted(sources)
        }
        value = fed.get(twin, self._values[twin])
        if twin not in fed and not all(np.array_equal(each, self._values[index]) for index, each in fed.items()):
            with contextlib.suppress(RuntimeError, ValueError):
                value = self._reference.run(fed, [twin])[twin]
        return _real(value, self._reference, twin)

    def _twins_of(self, indices: Iterable[int]) -> set[int]:
        return {self._twins[index] for index in indices}

    def _namesakes(self, index: int, candidates: Iterable[int]) -> list[int]:
        name = self._model.graph.tensors[index].name
        return [each for each in candidates if name and self._reference.graph.tensors[each].name == name]

    def _match_by_name(self, indices: Iterable[int]) -> None:
        """Lets the layers after one that cannot run go on."""
        for index in indices:
            for twin in self._namesakes(index, self._values)[:1]:
                self.match(index, twin)

    def _weight_count(self, node: int) -> int:
        """Of several operators that count as one layer, that with the weights stands for it."""
        graph = self._model.graph
        operator = graph.operators[node]
        weights = set(operator.inputs) - {*self._model.activations(operator), -1}
        return sum(math.prod(graph.tensors[index].shape) for index in weights)


def _readers(excerpts: Excerpts) -> defaultdict[int, list[Operator]]:
    readers: defaultdict[int, list[Operator]] = defaultdict(list)
    for _, operator in excerpts.layers():
        for index in excerpts.activations(operator) if operator.outputs else ():
            readers[index].append(operator)
    return readers


def _real(value: Array, excerpts: Excerpts, index: int) -> Array:
    details = tensor_details(excerpts.graph.tensors[index])
    return dequantize(value, details).astype(np.float32) if value.dtype.kind == "f" or is_quantized(details) else value


def _converted(value: Array, source: Excerpts, index: int, target: Excerpts, twin: int) -> Array:
    """The same real values, as the other graph stores them."""
    real = _real(value, source, index)
    return quantize(real, tensor_details(target.graph.tensors[twin])) if real.dtype.kind == "f" else real


def _relative(ours: Array, theirs: Array) -> float:
    """The RMS error as a share of the RMS value."""
    error = metrics.distance(ours, theirs).rms
    size = math.sqrt(np.square(metrics.magnitudes(theirs)).sum() / max(theirs.size, 1))
    return error / size if size else float(error > 0)
