"""Chooses the invokes of a comparison."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from iree_core.vmla.types import Array
from tflite_shim.inputs.ports import PerInput, Ports
from tflite_shim.interpreter import Interpreter
from tflite_shim.measurement.driver import Step
from tflite_shim.measurement.steps import step_for


class Case(NamedTuple):
    """Consecutive invokes of one entry point at one set of shapes."""

    ports: Ports
    steps: list[Step]

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        return tuple(value.shape for value in self.steps[0].inputs.values())


def plan_cases(
    interpreter: Interpreter,
    inputs: PerInput[Array],
    shapes: Sequence[PerInput[Sequence[int]]],
    invokes: int,
    seed: int,
) -> Iterator[Case]:
    """The main graph at each set of shapes, then each signature. One on the main graph keeps its last inputs."""
    rng, main = np.random.default_rng(seed), _without_unwritten_outputs(Ports.of(interpreter))
    for wanted in shapes or [()]:
        ports = main.resized(wanted)
        last = Case(ports, [step_for(ports, ports.feeds(rng, inputs)) for _ in range(invokes)])
        yield last
    for key in interpreter.get_signature_list():
        ports = _without_unwritten_outputs(Ports.of(interpreter, key))
        steps = []
        for step in last.steps:
            known = step.inputs if ports.subgraph == 0 else {}
            kept = {i: known[each["index"]] for i, each in enumerate(ports.inputs) if each["index"] in known}
            steps.append(step_for(ports, ports.feeds(rng, kept)))
        if ports.outputs or ports.subgraph != 0:
            yield Case(ports, steps)


def _without_unwritten_outputs(ports: Ports) -> Ports:
    """TFLite gives whatever its memory held for an output that nothing writes."""
    if (graph := ports.graph) is None:
        return ports
    written = {*graph.inputs, *(index for operator in graph.operators for index in operator.outputs)}
    written.update(i for i, tensor in enumerate(graph.tensors) if tensor.data is not None or tensor.is_variable)
    return dataclasses.replace(ports, outputs=[each for each in ports.outputs if each["index"] in written])
