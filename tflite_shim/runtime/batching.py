"""Batches for models whose RESHAPE has a batch of 1 baked in.

Each sample runs on its own, so the result is the stacked single results whatever the model does across its first axis.
"""

from __future__ import annotations

import math

from tflite_shim.runtime.dependencies import is_stateful
from tflite_shim.runtime.interface import Shape
from tflite_shim.runtime.program import Shapes
from tflite_shim.runtime.session import Session


class SampleLoop:
    """Stands in for a variant of `session`. Inputs that keep their batch of 1 are shared by all samples."""

    data_dependent = frozenset[int]()
    has_state = False

    def __init__(self, session: Session, single: Session, batched: list[int]) -> None:
        self.single, self._batched = single, batched
        self._inputs, self._outputs = session.inputs, session.outputs
        self._count = 0

    def serves(self, shapes: Shapes) -> bool:
        return _split(self.single, shapes) == (self._batched, self.single.allocated_shapes)

    def allocate(self, shapes: Shapes) -> None:
        self._count = shapes[self._batched[0]][0]
        output_shapes = map(self.output_shape, range(len(self._outputs)))
        unused = [position for position, slot in enumerate(self._inputs) if not slot.ref.length]
        for slot, shape in zip(self._inputs + self._outputs, (*shapes, *output_shapes), strict=True):
            slot.ref.resize(math.prod(shape) * slot.dtype.itemsize)
        for position in unused:  # The module has given the single sample any initial contents.
            self._inputs[position].bind(shapes[position])
            self._inputs[position].write(self.single.inputs[position].view())

    def stacked(self, shape: Shape) -> Shape:
        """A leading 1 is the batch axis; any other shape gets one."""
        return (self._count, *(shape[1:] if shape[:1] == (1,) else shape))

    def output_shape(self, position: int) -> Shape:
        return self.stacked(self.single.outputs[position].shape)

    def invoke(self) -> None:
        feeds = [(single.view(), slot.view()) for single, slot in zip(self.single.inputs, self._inputs, strict=True)]
        results = [
            (slot.view().reshape(self._count, *single.shape), single.view())
            for slot, single in zip(self._outputs, self.single.outputs, strict=True)
        ]
        for sample in range(self._count):
            for position, (target, source) in enumerate(feeds):
                target[...] = source[sample] if position in self._batched else source
            self.single.invoke()
            for target, source in results:
                target[sample] = source

    def reset_variables(self) -> None:
        self.single.reset_variables()


def sample_loop(session: Session, shapes: Shapes, failure: str) -> SampleLoop | None:
    """A loop for shapes that could not be allocated, if a baked batch explains that and the samples are independent."""
    program, split = session.environment.program, _split(session, shapes)
    if split is None or not program.can_compile or "failed to prepare" not in failure:
        return None
    batched, single_shapes = split
    # A target such as [1, -1] folds the batch into another axis, and then it is a later operator that fails.
    has_reshape = any(each.name == "RESHAPE" for each in program.model.subgraphs[session.entry.subgraph].operators)
    if "(RESHAPE)" not in failure and not (has_reshape and len(batched) == len(shapes)):
        return None
    if is_stateful(program.model, session.entry.subgraph) or any(
        s.info.type == "STRING" for s in session.slots.values()
    ):
        return None
    single = Session(session.environment, session.entry)
    for slot, shape in zip(single.inputs, single_shapes, strict=True):
        single.resize(slot, shape)
    try:
        single.allocate()
    except RuntimeError:
        return None
    return None if any(slot.array is None for slot in single.outputs) else SampleLoop(session, single, batched)


def _split(session: Session, shapes: Shapes) -> tuple[list[int], Shapes] | None:
    """The positions of the inputs whose batch of 1 has become the same other number, and the shapes of one sample."""
    batched = [
        position
        for position, (info, shape) in enumerate(zip(session.entry.inputs, shapes, strict=False))
        if info.shape[:1] == (1,) and len(shape) == len(info.shape) and shape[0] != 1
    ]
    if len({shapes[position][0] for position in batched}) != 1:
        return None
    return batched, tuple((1, *shape[1:]) if position in batched else shape for position, shape in enumerate(shapes))
