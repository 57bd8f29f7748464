"""Chooses the invokes of a comparison."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from iree_core.dtypes import Array
from iree_core.tuples import NamedTuple
from tflite_shim.commands.inputs.ports import PerInput, Ports
from tflite_shim.commands.measurement.driver import Invocation
from tflite_shim.commands.measurement.invocations import invocation_for
from tflite_shim.interpreter import Interpreter


class Case(NamedTuple):
    """Consecutive invokes of one entry point at one set of shapes."""

    ports: Ports
    invocations: list[Invocation]

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        return tuple(value.shape for value in self.invocations[0].inputs.values())


def plan_cases(
    interpreter: Interpreter,
    samples: Sequence[PerInput[Array]],
    shapes: Sequence[PerInput[Sequence[int]]],
    invokes: int,
    seed: int,
    signature: str | None,
) -> Iterator[Case]:
    """The chosen signature or the main graph at each set of shapes. If none is chosen, each signature follows.

    One of the `samples` is repeated for all invokes, with seeded values for the inputs that it lacks. Of several, each
    has one invoke, from the model's initial state.

    A signature on the main graph keeps its last inputs. Among several, it stands for the main graph too. Those
    that save or restore are left out, since they have no path.
    """
    rng, first = np.random.default_rng(seed), _without_unwritten_outputs(Ports.of(interpreter, signature))
    keys = interpreter.get_signature_list() if signature is None else ()
    others = [_without_unwritten_outputs(Ports.of(interpreter, key)) for key in keys]
    others = [ports for ports in others if not ports.may_use_files]
    twin = next((ports for ports in others if _gives_all_of(ports, first)), None)
    if twin and len(others) > 1 and not shapes and not samples:
        first, others = twin, [ports for ports in others if ports is not twin]
    afresh = len(samples) > 1
    for wanted in shapes or [()]:
        ports = first.resized(wanted)
        feeds = [ports.feeds(rng, each) for each in (samples if afresh else [next(iter(samples), ())] * invokes)]
        for _, alike in itertools.groupby(feeds, lambda values: [value.shape for value in values]):
            yield _case(ports, alike, afresh)
    shares_inputs = any(ports.subgraph == 0 for ports in others)
    indices = [details["index"] for details in first.inputs]
    last = [dict(zip(indices, each, strict=True)) if shares_inputs else {} for each in feeds]
    last = [
        each
        for each, values in zip(last, feeds, strict=True)
        if all(a.shape == b.shape for a, b in zip(values, feeds[-1], strict=True))
    ]
    del feeds
    for ports in others:
        if ports.outputs or ports.subgraph != 0:
            yield _case(ports, (ports.feeds(rng, _kept(ports, known)) for known in last), afresh)


def _case(ports: Ports, feeds: Iterable[list[Array]], afresh: bool) -> Case:
    return Case(ports, [invocation_for(ports, each)._replace(afresh=afresh and ports.has_state) for each in feeds])


def _kept(ports: Ports, known: Mapping[int, Array]) -> dict[int, Array]:
    """The values that the main graph had for a signature's inputs, by their positions."""
    indices = [details["index"] for details in ports.inputs] if ports.subgraph == 0 else []
    return {position: known[index] for position, index in enumerate(indices) if index in known}


def _gives_all_of(signature: Ports, main: Ports) -> bool:
    def tensors(ports: Ports) -> set[int]:
        return {details["index"] for details in (*ports.inputs, *ports.outputs)}

    return signature.subgraph == main.subgraph and tensors(signature) >= tensors(main)


def _without_unwritten_outputs(ports: Ports) -> Ports:
    """TFLite gives whatever its memory held for an output that nothing writes."""
    if (graph := ports.graph) is None:
        return ports
    written = {*graph.inputs, *(index for operator in graph.operators for index in operator.outputs)}
    written.update(i for i, tensor in enumerate(graph.tensors) if tensor.data is not None or tensor.is_variable)
    return dataclasses.replace(ports, outputs=[each for each in ports.outputs if each["index"] in written])
