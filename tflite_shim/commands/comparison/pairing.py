"""Finds which inputs and outputs of two twins belong together, and lets each learn from the other's metadata."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from iree_core.tuples import NamedTuple
from tflite_shim.commands.inputs.ports import Ports
from tflite_shim.commands.inputs.quantization import is_quantized, tensor_details
from tflite_shim.commands.inputs.scaling import onto, real_range
from tflite_shim.commands.subject import Subject
from tflite_shim.file.metadata.records import Metadata, Normalization, TensorMetadata
from tflite_shim.runtime.details import Details


class Pairing(NamedTuple):
    """Maps positions in one model to those in the other."""

    inputs: dict[int, int]
    outputs: dict[int, int]

    @staticmethod
    def of(ours: Ports, theirs: Ports) -> Pairing:
        """Converters keep neither the order of the tensors nor always their names."""
        if len(ours.inputs) != len(theirs.inputs):
            raise ValueError(
                f"the models are no twins: one has {len(ours.inputs)} input(s), the other {len(theirs.inputs)}"
            )
        tests = (_same_name_and_shape, _same_shape)
        return Pairing(
            _pairs(ours.inputs, theirs.inputs, (*tests, lambda a, b: True)),
            _pairs(ours.outputs, theirs.outputs, tests),
        )


def with_shared_metadata(ours: Subject, theirs: Subject, pairing: Pairing) -> tuple[Subject, Subject, set[int]]:
    """A float model says nothing of the values that it expects, but the range of its quantised twin does.

    Also gives the positions of our inputs whose scaling is taken from such a range.
    """
    backwards = Pairing(*({b: a for a, b in each.items()} for each in pairing))
    own, other = _borrowed(ours, theirs, pairing), _borrowed(theirs, ours, backwards)
    inputs, guessed = (dict(own.inputs), dict(other.inputs)), set()
    for mine, its in pairing.inputs.items():
        indices = ours.ports.inputs[mine]["index"], theirs.ports.inputs[its]["index"]
        stated = [side.get(index, TensorMetadata()) for side, index in zip(inputs, indices, strict=True)]
        scaling = next(filter(None, map(_stated_scaling, reversed(stated))), None)
        if scaling is None and (scaling := _quantized_range(ours.ports, mine) or _quantized_range(theirs.ports, its)):
            guessed.add(mine)
        for side, index, each in zip(inputs, indices, stated, strict=True):
            side[index] = each if _stated_scaling(each) else dataclasses.replace(each, normalization=scaling)
    return (
        dataclasses.replace(ours, metadata=dataclasses.replace(own, inputs=inputs[0])),
        dataclasses.replace(theirs, metadata=dataclasses.replace(other, inputs=inputs[1])),
        guessed,
    )


def _pairs(
    ours: Sequence[Details], theirs: Sequence[Details], tests: Sequence[Callable[[Details, Details], bool]]
) -> dict[int, int]:
    pairs: dict[int, int] = {}
    for test in tests:
        for mine, details in enumerate(ours):
            free = (its for its, other in enumerate(theirs) if its not in pairs.values() and test(details, other))
            if mine not in pairs and (its := next(free, None)) is not None:
                pairs[mine] = its
    return dict(sorted(pairs.items()))


def _same_shape(ours: Details, theirs: Details) -> bool:
    return bool(ours["shape"].tolist() == theirs["shape"].tolist())


def _same_name_and_shape(ours: Details, theirs: Details) -> bool:
    mine, other = (str(each["name"]).removesuffix("_int8") for each in (ours, theirs))
    return mine == other and _same_shape(ours, theirs)


def _borrowed(subject: Subject, lender: Subject, pairing: Pairing) -> Metadata:
    """The subject's metadata or, if it has none, the lender's."""
    stated = lender.metadata
    has_own = subject.metadata.inputs or subject.metadata.outputs
    if has_own and not (subject.metadata.yolo and stated.yolo and not subject.metadata.files):
        return subject.metadata

    def moved(tensors: Mapping[int, TensorMetadata], pairs: Mapping[int, int], side: str) -> dict[int, TensorMetadata]:
        own, lent = ([each["index"] for each in getattr(model.ports, side)] for model in (subject, lender))
        return {own[mine]: tensors[lent[its]] for mine, its in pairs.items() if lent[its] in tensors}

    inputs, outputs = moved(stated.inputs, pairing.inputs, "inputs"), moved(stated.outputs, pairing.outputs, "outputs")
    return dataclasses.replace(stated, inputs=inputs, outputs=outputs or subject.metadata.outputs)


def _stated_scaling(stated: TensorMetadata) -> Normalization | None:
    return stated.normalization or (onto(*stated.value_range) if stated.value_range else None)


def _quantized_range(ports: Ports, position: int) -> Normalization | None:
    """Of an input of bytes, or of a float one that is quantised at once."""
    details, graph = ports.inputs[position], ports.graph
    for operator in graph.operators if graph and not is_quantized(details) else ():
        if graph and operator.name == "QUANTIZE" and operator.inputs == (ports.inputs[position]["index"],):
            details = tensor_details(graph.tensors[operator.outputs[0]])
    return onto(*real_range(details)) if is_quantized(details) and np.dtype(details["dtype"]).itemsize == 1 else None
