"""Batches for models whose RESHAPE has a batch of 1 baked in.

Each sample runs on its own, so the result is the stacked single results whatever the model does across its first axis.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from iree_core.errors import ShapeError
from iree_core.tuples import NamedTuple
from tflite_shim.file.tensor_types import NUMPY_TYPES
from tflite_shim.runtime.loading.interface import Entry, Shape, Shapes
from tflite_shim.runtime.running.plans import Plan, Refs
from tflite_shim.runtime.running.variant import OutputShapes

_TRIAL_SIZE = 3  # A batch of 2 that is folded into another axis may broadcast by chance.


class Samples(NamedTuple):
    """How shapes divide. Inputs that keep their batch of 1 are shared by all samples."""

    number: int
    batched: list[int]  # The positions of the inputs that have one item for each sample.
    shapes: Shapes
    single: Plan

    def stacked(self, shape: Shape) -> Shape:
        """A leading 1 is the batch axis; any other shape gets one."""
        return (self.number, *(shape[1:] if shape[:1] == (1,) else shape))

    @property
    def output_shapes(self) -> OutputShapes:
        return [None if shape is None else self.stacked(shape) for shape in self.single.output_shapes]

    def plan(self, entry: Entry, refs: Refs) -> Plan:
        return _SamplePlan(entry, self, refs)


def split(entry: Entry, shapes: Shapes, refusal: ShapeError, new_plan: Callable[[Shapes], Plan]) -> Samples:
    """Raises the refusal of these shapes, unless a baked batch explains it and the samples are independent."""
    batched = [
        position
        for position, (info, shape) in enumerate(zip(entry.inputs, shapes, strict=False))
        if info.shape[:1] == (1,) and len(shape) == len(info.shape) and shape[0] != 1
    ]
    numbers = {shapes[position][0] for position in batched}
    at_reshape = refusal.origin is not None and refusal.origin.name == "RESHAPE"
    # A target such as [1, -1] folds the batch into another axis, and then it is a later operator that fails.
    after_reshape = entry.has_reshape and len(batched) == len(shapes)
    if len(numbers) != 1 or not (at_reshape or after_reshape) or not entry.is_stateless:
        raise refusal

    def plan_for(size: int) -> Plan | None:
        resized = tuple((size, *shape[1:]) if position in batched else shape for position, shape in enumerate(shapes))
        try:
            return new_plan(resized)
        except RuntimeError:
            return None

    # An axis that takes other sizes has a limit, as tokens have in a table of positions, and is no baked batch.
    is_open = any(0 in entry.inputs[position].dynamic_axes for position in batched)
    if plan_for(_TRIAL_SIZE) is not None or (is_open and not at_reshape and plan_for(2) is not None):
        raise refusal
    single = plan_for(1)
    if single is None or single.variant.data_dependent:
        raise refusal
    return Samples(numbers.pop(), batched, shapes, single)


class _SamplePlan(Plan):
    """Runs by way of the plan for one sample."""

    def __init__(self, entry: Entry, samples: Samples, refs: Refs) -> None:
        super().__init__(samples.single.variant, samples.shapes, refs, samples.output_shapes)
        self._samples, single, count = samples, samples.single, len(entry.inputs)
        shapes = [*single.shapes[:count], *(shape or () for shape in single.output_shapes)]
        self._ones = [
            ref.array(NUMPY_TYPES[info.type], shape)
            for ref, info, shape in zip(single.refs, entry.inputs + entry.outputs, shapes, strict=True)
        ]
        self._whole_shapes = [*samples.shapes[:count], *((samples.number, *shape) for shape in shapes[count:])]
        self._count, self.held_bytes = count, sum(one.nbytes for one in self._ones)
        new_inputs = [position for position in range(count) if not refs[position].length]
        for ref, one, shape in zip(refs, self._ones, self._whole_shapes, strict=True):
            ref.resize(math.prod(shape) * one.itemsize)
        wholes = self._wholes()
        for position in new_inputs:  # The module has given the single sample any initial contents.
            wholes[position][...] = self._ones[position]

    def run_in_parts(self, run: Callable[[Plan], None]) -> bool:
        samples, pairs = self._samples, list(zip(self._ones, self._wholes(), strict=True))
        feeds = [(*pair, position in samples.batched) for position, pair in enumerate(pairs[: self._count])]
        for sample in range(samples.number):
            for one, whole, is_batched in feeds:
                one[...] = whole[sample] if is_batched else whole
            run(samples.single)
            for one, whole in pairs[self._count :]:
                whole[sample] = one
        return True

    def _wholes(self) -> list[np.ndarray]:
        """Made for each run, since the caller may take the memory back."""
        tensors = zip(self._whole_shapes, self._ones, self.refs, strict=True)
        return [np.ndarray(shape, one.dtype, ref.memory) for shape, one, ref in tensors]
